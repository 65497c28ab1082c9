"""A Lark grammar means what it means in Lark."""

import random
import re

import lark
import pytest

from engine import DecodingError
from engine.constraints import Automaton, Constraint
from tests.engine.constraints.grammars import languages, random_lark, random_regex, texts

TEXTS = texts("ab ", 4)


def rule(text):
    return Constraint.parse({"type": "grammar", "text": text})


def parses(parser, text):
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    except RuntimeError as error:
        return "multiple start symbol items" in str(error)  # Lark has parsed it in two ways
    return True


@pytest.mark.parametrize("seed", range(3))
def test_a_terminal_ends_where_the_match_of_pythons_regex_ends(seed):
    chance, compared = random.Random(seed), 0
    for _ in range(120):
        pattern = f"a(?:{random_regex(chance)})"
        ours, warnings = languages(
            f"start: T /[ab ]/~{(left := chance.randint(1, 2))}\nT: /{pattern}/", "lark"
        )
        if any("dynamic_complete" in each for each in warnings):
            continue
        matches = {f"a{text}": re.match(pattern, f"a{text}") for text in TEXTS}
        expected = [
            text for text, found in matches.items() if found and found.end() == len(text) - left
        ]
        assert ours or not expected, pattern
        for language in ours:
            assert [text for text in matches if language.may_stop(text.encode())] == expected, (
                pattern
            )
        compared += bool(expected)
    assert compared > 50


@pytest.mark.parametrize("seed", range(3))
def test_random_grammars_agree_with_lark(seed):
    chance, compared = random.Random(seed), 0
    while compared < 12:
        text = random_lark(chance)
        ours, warnings = languages(text, "lark")
        if not ours or "dynamic_complete" in " ".join(warnings):
            continue
        parser = lark.Lark(text, ambiguity="forest")
        expected = [each for each in TEXTS if parses(parser, each)]
        for language in ours:
            assert [each for each in TEXTS if language.may_stop(each.encode())] == expected, text
        compared += bool(expected)


@pytest.mark.parametrize(
    ("text", "samples"),
    [
        (
            'start: STRING ("," STRING)*\n%import common.ESCAPED_STRING -> STRING',
            ['"a\\"b","c\\\\"', '"a"b"', '"a\\"', '"a\nb"', '"é"'],
        ),
        (
            "start: CNAME SIGNED_NUMBER\n%import common (CNAME, SIGNED_NUMBER, WS, C_COMMENT)\n"
            "%ignore WS\n%ignore C_COMMENT",
            [" x /* a */ -1.5e3 /**/\n", "x1", "x 1", "x /* a */ */ 1", "x+.5"],
        ),
        ('start: "select"i /\\w+/\n%ignore " "', ["SeLeCT ñ٣", "ſelect a", "select -"]),  # noqa: RUF001
        ('start: "1".."3"~2..3 ["x" | "y"]', ["12", "123y", "1", "1234"]),
        (
            "start: STRING+\n%import python.STRING\n%import common.WS\n%ignore WS",
            ["r'a' \"\"", '"""', '"" "a"', "'a\\''"],
        ),
    ],
)
def test_larks_own_terminals_and_operators_are_kept(text, samples):
    grammar, parser = rule(text), lark.Lark(text)
    expected = [parses(parser, each) for each in samples]
    assert {*expected} == {True, False}
    assert [grammar.check(each).accepted for each in samples] == expected
    assert [each.status == "valid" for each in grammar.validity(samples)] == expected
    assert grammar.compiled().warnings == ()


def test_a_grammar_with_only_repeats_has_an_automaton():
    grammar = rule('start: pair ("," pair)*\npair: /[a-z]+/ "=" /[0-9]+/')
    assert isinstance(grammar.compiled().language, Automaton)


def test_only_the_authors_names_are_among_the_rules_around_a_text():
    text = (
        'start: many{item}\nmany{x}: x ("," x)*\n?item: INT\n  | "[" start "]"\n%import common.INT'
    )
    language = rule(text).compiled().language
    around = ["start", "many{item}", "item"]
    assert language.rules_around(b"1,[2,3") == [[*around, *around, "INT"]]
    assert language.rules_around(b"1,[") == [around]
    assert language.sources["item"] == 'INT\n  | "[" start "]"'


@pytest.mark.parametrize(
    ("text", "passes", "warning"),
    [
        ('start: WORD "x"\nWORD: /[a-z]+/', "abx", "terminal WORD takes all that it can"),
        ('start: "<" start ">" | /.+/ "!"', "<a!>", "terminal /.+/ in start takes all that it can"),
        ('start: "xab" T\nT: /(?<=ab)c/', "xabc", "terminal T looks behind"),
        ('start: "a" GAP "b"\nGAP: / */', "ab", "terminal GAP can match an empty text"),
        ("start: A\nA: /[[:alpha:] ]+/", "Cats are", "terminal A has a POSIX class"),
        ('start: "a"{2,3}', "aaa", "llguidance's dialect"),
        ('start: "n=" %json {"type": "integer"}', "n=3", "llguidance's dialect"),
        ("start: A\nA: /a{1,900000}/", "aaa", "A takes it past the limit"),
    ],
)
def test_a_difference_from_lark_is_a_warning_that_names_the_rule(text, passes, warning):
    grammar = rule(text)
    assert grammar.check(passes).accepted
    assert grammar.validity([passes])[0].status != "invalid"
    assert warning in " ".join(grammar.compiled().warnings)


@pytest.mark.parametrize(
    ("text", "refused", "warning"),
    [
        ('start: "(" (start | TEXT)+ ")"\nTEXT: /[^(]+/', "(a)", "TEXT also takes the ')'"),
        ('start: /[^\\n]{1,500}/ "."', "Hi.", "in start also takes the '.'"),
        ("start: /yes|yes please|no/", "yes please", "never takes 'yes please'"),
        ("start: N\nN: /[0-9]+|[0-9]+[.][0-9]+/", "1.5", "N stops after '0'"),
        ("start: A B\nA: /[a-z]+/\nB: /(?<!xx)[a-z]!|[?]/", "ab!", "B looks behind"),
    ],
)
def test_a_surprise_of_larks_is_kept_and_pointed_out(text, refused, warning):
    grammar = rule(text)
    assert not parses(lark.Lark(text), refused)
    assert not grammar.check(refused).accepted
    assert grammar.validity([refused])[0].status == "invalid"
    assert warning in " ".join(grammar.compiled().warnings)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('start: a\na: b\nb: "x" ) "y"', "line 3, column 8"),
        ('\n```lark\nstart: a\na: "x" @\n```', "line 4, column 8: '@' cannot stand here"),
        ('start: "nope" a\na: "x" nope', "line 2, column 8: Rule 'nope' used but not defined"),
        ("start: A\nA: /[a/", "line 2, column 1: The terminal A is not a regex"),
        ('start: a\na: "x"\na: "y"', "line 3, column 1: Rule 'a' defined more than once"),
        ("start: A\nA: /(a)\\1/", "The terminal A has a backreference"),
        ("start: A\n%declare A", "The terminal A has no pattern"),
        ("start: A\n%import .secret.A", "only Lark's own grammars"),
        ("start: A\n%import secret.A", "only Lark's own grammars"),
        ('start: a\na: "C:\\users"', "line 2, column 5: A backslash here begins no escape"),
        ('start: "a".."zz"', "line 1, column 8: A range needs one character"),
        ('start:\u00a0"a"', "line 1, column 7: The invisible character U+00A0"),
        ('top: "a"', "no rule named start"),
        ('start: "a" start', "No text can match it"),
        ('\n\nstart: %json {"type": "integer"} nope', "line 3, column"),
    ],
)
def test_a_fault_is_named_at_the_place_where_it_was_typed(text, said):
    with pytest.raises(DecodingError) as caught:
        rule(text).compiled()
    assert said in str(caught.value)
