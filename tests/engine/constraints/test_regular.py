import itertools
import random
import re

import numpy as np
import pytest
from llguidance import LLMatcher, LLTokenizer
from outlines_core import Index
from outlines_core import Vocabulary as Tokens

from engine import LIMITS, DecodingError
from engine.constraints import Constraint, Diagram, formal
from engine.constraints.base import forget_compiled
from engine.constraints.diagram import equivalent
from engine.constraints.elimination import regex_of
from engine.constraints.matching import compiled
from engine.constraints.runs import pruned
from engine.constraints.tasks import regular as regular_tasks
from engine.constraints.tasks.regular import with_assertions

TEXTS = ["".join(each) for n in range(5) for each in itertools.product("abé", repeat=n)]


def language(pattern):
    return Constraint.parse({"type": "regex", "pattern": pattern}).compiled().language


def random_pattern(chance, depth=3):
    if not depth:
        return chance.choice(["a", "b", "é", ".", "[ab]", "[^a]", r"\w", r"\W", "ab"])
    first, second = (random_pattern(chance, chance.randrange(depth)) for _ in range(2))
    repeat = chance.choice(["*", "+", "?", "+?", "{2}", "{,2}", "{1,3}"])
    return chance.choice(
        [
            first + second,
            f"{first}|{second}",
            f"({first}){repeat}{second}",
            f"({first}|){second}",
            f"(?:{first}){repeat}",
        ]
    )


@pytest.mark.parametrize("seed", range(60))
def test_acceptance_equals_fullmatch_and_the_drawing_agrees(seed):
    pattern = random_pattern(random.Random(seed))
    automaton = language(pattern)
    diagram = Diagram(automaton)
    for text in TEXTS:
        matches = bool(re.fullmatch(pattern, text, re.ASCII))
        assert automaton.check(text).accepted == matches, (pattern, text)
        if automaton.read(text.encode()) == len(text.encode()):
            assert (diagram.walk(text.encode()).node in diagram.finals) == matches
    classes = [0] + [1 + (s in automaton.finals) for s in range(1, len(automaton.table))]
    for _ in automaton.table:  # Moore's refinement, as an oracle for Hopcroft's
        rows = np.column_stack([classes, np.array(classes)[automaton.table]])
        classes = np.unique(rows, axis=0, return_inverse=True)[1].ravel().tolist()
    ours = equivalent(automaton)[1:]
    assert len(set(ours)) == len(set(classes[1:])) == len(set(zip(ours, classes[1:], strict=True)))


def asserting_pattern(chance, depth=3, anchors=()):
    if not depth:
        return chance.choice([random_pattern(chance, 1), ".*", ".", r"\b", r"\B.", *anchors])
    first, second = (asserting_pattern(chance, chance.randrange(depth), anchors) for _ in range(2))
    ahead = asserting_pattern(chance, chance.randrange(depth), ("^", "$", "a$"))
    repeat = chance.choice(["*", "+", "?", "{2}", "{,2}", "{2,}"])
    return chance.choice(
        [
            f"(?={ahead}){first}.*",
            f"(?!{ahead})(?:{first})",
            f"{first}(?!{ahead}){second}",
            f"({first}|{second}){repeat}",
            f"(?:{first}){second}",
        ]
    )


def test_assertions_mean_what_they_do_in_python():
    chance = random.Random(0)
    for _ in range(300):
        pattern = asserting_pattern(chance)
        found, checker = with_assertions(5000, pattern), compiled(pattern)
        runs = pruned(found["edges"], found["finals"])
        again = regex_of(found["edges"], found["finals"])
        again = "(?!)" if again is None else again
        again = re.compile(re.sub(r"\\x\{(\w+)\}", lambda code: rf"\U{code[1]:0>8}", again))
        # Before Python 3.14, `re` never matches \B in the empty text.
        oracle = re.compile(pattern.replace(r"\B", r"(?!\b)"), re.ASCII)
        for text in TEXTS:
            state = 1
            for byte in text.encode():
                state = next((to for low, high, to in runs[state] if low <= byte <= high), 0)
            verdicts = [state in found["finals"], again.fullmatch(text), checker.fullmatch(text)]
            assert set(map(bool, verdicts)) == {bool(oracle.fullmatch(text))}, (pattern, text)


@pytest.mark.parametrize(("longest", "backend"), [(12, "outlines-core"), (20_000, "llguidance")])
def test_leading_lookaheads_are_enforced_at_any_size(longest, backend):
    pattern = rf"^(?=.*\d)(?=.*[A-Z])(?!.*aa|a.$)\w{{3,{longest}}}$"
    found = Constraint.parse({"type": "regex", "pattern": pattern}).compiled()
    assert found.backend == backend
    for text in map("".join, itertools.product(["a", "B", "1", "-", ""], repeat=4)):
        assert found.language.check(text).accepted == bool(re.fullmatch(pattern, text)), text
    assert found.language.read(b"Baa") == 2


def test_the_final_check_finds_a_wrong_translation(monkeypatch):
    monkeypatch.setattr(formal, "joined", lambda parts: "mistranslated")
    rule = Constraint.parse({"type": "regex", "pattern": "as (it was )?written"})
    assert rule.check("mistranslated").accepted
    statuses = [each.status for each in rule.validity(["mistranslated", "as written"])]
    assert statuses == ["invalid", "valid"]


@pytest.mark.parametrize(
    "pattern", [r"[0-9]+(\.[0-9]+)?", "[a-z]+( [a-z]+)*", "1|10|100", "[😨é]+ the", r"[\s\S]{1,4}"]
)
def test_masks_equal_those_of_outlines_own_index(vocabulary, pattern):
    tokens = {text: [id] for id, text in enumerate(vocabulary.texts) if text} | {b"\xff\xfe": [900]}
    index = Index(
        rf"(?-u:\xff\xfe)(?:{pattern})\z|".replace(r"(?-u:\xff\xfe)", "zq"),
        Tokens(901, {**{k: v for k, v in tokens.items() if v != [900]}, b"zq": [900]}),
    )
    automaton, chance = language(pattern), random.Random(0)
    for _ in range(8):
        state, output = index.get_next_state(index.get_initial_state(), 900), []
        for _ in range(10):
            theirs = sorted(token for token in index.get_allowed_tokens(state) or () if token < 900)
            assert np.flatnonzero(automaton.next_tokens(vocabulary, output)).tolist() == theirs
            if not theirs:
                break
            output.append(chance.choice(theirs))
            state = index.get_next_state(state, output[-1])


@pytest.mark.parametrize(
    ("pattern", "passes", "fails"),
    [
        (r"^\d+$", "12", "٣"),
        (r"^a$|^(b|c$)", "b", "ab"),
        ("/^ab[/]$/gi\n", "AB/", "/ab/"),
        (r'r"\d{3}"', "123", 'r"123"'),
        ("`^a+$ `", "aa", "aa "),
        (r'Regex(r"\d{2}")', "12", 'Regexr"12"'),
        ("DATE = re.compile(pattern='[0-9]-')", "1-", "1"),
        ('re.compile(\n    r"""a"b""",\n)', 'a"b', '""a"b""'),
        (r'pattern = r"\d"', "1", 'pattern = r"1"'),
        ('print("a")', 'print"a"', "a"),
        (r"a{e}\x{41}[\u{e9}]", "a{e}Aé", "b{e}Aé"),
        (r"[^\d\p{Lu}][\p{Lu}\d-]", "٣É", "a٣"),
        (r"[[:alpha:]]\p{L}", "aé", "éé"),
        (r"/(?!É)(?=.*\d$)\S+/i", "a1", "é1"),
        (r"(?=a$)a\n?", "a", "a\n"),
        (r"é\b\w", "éa", "éé"),
        ("/usr/bin/", "/usr/bin/", "usr/bin"),
        ("\ufeff```regex\r\na+ \r\n```\r\n", "aa ", "aa"),
        (r"[\w-.]+\/{x}", "a-./{x}", "é/{x}"),
        ("(?x) a b # why\n c", "abc", "a b c"),
        (r"(?P<n>\p{L})(?#note)[[:digit:]][a&&b[]", "é1&", "11a"),
        (r"(?i)\w\S", "Ké", "\u212aé"),
        (r"\x41\u00e9\.\t\Z", "Aé.\t", "Aéx\t"),
    ],
)
def test_patterns_work_as_they_are_pasted(engine, pattern, passes, fails):
    rule = Constraint.parse({"type": "regex", "pattern": pattern})
    assert [engine.check(rule, text).accepted for text in (passes, fails)] == [True, False]
    assert [each.status for each in rule.validity([passes, fails])] == ["valid", "invalid"]


@pytest.mark.parametrize(
    ("pattern", "said"),
    [
        ("ab(?=c)", "No text can match"),
        ("(?=a)+a", "nothing to repeat at character 6"),
        ("(?m)(?=a$)a", "flag m is not supported for a lookahead's anchor, at character 9"),
        (r"(?=a)\w{1,20000}\b", "remove the word boundary at character 17"),
        (r"(?=a)a(?!b)\w{1,20000}", "remove the lookahead at character 7"),
        (r"(?=.{1,253}$)((?!.*--)[a-z-]{1,63}\.)+", "remove the lookahead at character 15"),
        (r"(?=.{1,253}$)((?!-)[a-z-]{1,63}\.)+(?!ab)[a-z]+", "lookahead at character 36"),
        ('re.compile(r"a+", re.I)', "call of re.compile cannot be read"),
        (r'x = new RegExp("\\d")', "call of RegExp cannot be read.* at character 9"),
        ('r"a(b"', r"character 4 \(line 1, column 4\)"),
        ("\ufeff\r\n```regex\r\n\r\n(?x) a\r\n  b**\r\n```", "repeat at line 5, column 5: '\\*'"),
        ('Regex(\n  r"a[")', "never closed, at line 2, column 6"),
        ("/a(?<!b)/i", "lookbehind is not supported, at character 3"),
        (r"(a)\1", "backreference is not supported, at character 4"),
        ("a)|(b", "closes nothing, at character 2"),
        ("a(b", "never closed, at character 2"),
        ("(" * 251 + ")" * 251, "over 250 deep, at character 251"),
        ("a[b", "never closed, at character 2"),
        ("[a-z&&[^a]]", "intersection of sets is not supported, at character 5"),
        ("a**", "nothing to repeat at character 3"),
        ("[z-a]", "backwards, at character 2"),
        ("a{3,2}", "impossible bounds, at character 2"),
        ("a$b", "anchor inside the text is not supported, at character 2"),
        ("(^a)+", "at character 2"),
        (r"a\q", "unknown escape at character 2"),
        (r"\p{Nope}", "no such class of characters, at character 1"),
        ("\n", "empty"),
        (r"[^\s\S]", "No text can match"),
    ],
)
def test_a_bad_pattern_is_reported_with_its_place(pattern, said):
    with pytest.raises(DecodingError, match=said) as caught:
        language(pattern)
    assert caught.value.field == "constraint.pattern"


def test_check_names_the_first_rejected_character(engine):
    rule = {"type": "regex", "pattern": r"é+-\d{2}"}
    found = engine.check(rule, "éé-4è")
    assert (found.accepted, found.position, found.character, found.expected) == (
        False,
        4,
        "è",
        "[0-9]",
    )
    short = engine.check(rule, "é")
    assert (short.position, short.character, short.expected) == (1, None, "[- é]")


def test_literal_runs_and_optional_spaces_are_folded():
    diagram = Diagram(language(r'\{ ?"n" ?: ?[^"\\]+"'))
    assert next(edge.label for edge in diagram.edges) == '{·?"n"·?:'
    assert diagram.walk(b'{ "').along == (0, 2)
    choice = Diagram(language("positive|negative|neutral"))
    assert (choice.states, len(choice)) == (16, 4)


@pytest.mark.parametrize(
    ("pattern", "text"),
    [("(a|b)*a(a|b){24}", "a" * 25), (r"[\s\S]{1,5000}", "é\n" * 2500)],
    ids=["exponential", "long"],
)
def test_a_huge_automaton_is_built_as_it_is_needed(engine, pattern, text):
    rule = {"type": "regex", "pattern": pattern}
    assert engine.check(rule, text).accepted
    assert not engine.check(rule, text + "c").accepted


def test_running_out_of_memory_ends_only_the_child(engine, monkeypatch):
    monkeypatch.setattr(LIMITS, "compile_bytes", 1_000_000)
    with pytest.raises(DecodingError, match=r"within the limits of 5 s and 1 MB"):
        language("out of memory")
    monkeypatch.undo()
    forget_compiled()
    assert language("out of memory").check("out of memory").accepted


def test_a_host_name_with_a_lookahead_in_each_label_is_enforced():
    pattern = r"^(?=.{1,253}$)((?!-)[a-zA-Z0-9-]{1,63}\.)+[a-zA-Z]{2,63}$"
    language = Constraint.parse({"type": "regex", "pattern": pattern}).compiled().language
    texts = ["a.bc", "-a.bc", "a.-b.cd", "a-.b-c.de", "a" * 64 + ".bc", "a." * 125 + "abc"]
    for text in [*texts, "a." * 126 + "ab"]:
        assert language.may_stop(text.encode()) == bool(re.fullmatch(pattern, text)), text


def test_lookaheads_that_are_written_as_intersections_are_those_of_re():
    chance, written = random.Random(0), 0
    texts = ["".join(each) for n in range(6) for each in itertools.product("ab", repeat=n)]
    pieces = ["a", "[ab]", "[ab]{2}", "b?", "[ab]+", "(a|bb)", "a*b"]

    def guarded():
        looks = [f"(?{chance.choice('=!')}{chance.choice(pieces)})" for _ in range(2)]
        return "".join(looks[: chance.choice([0, 1, 1, 2])]) + chance.choice(pieces)

    for _ in range(150):
        repeat = chance.choice(["", "+", "*", "?", "{2}", "{0}"])
        pattern = f"^{guarded()}({guarded()}|{guarded()}){repeat}$"
        if terminal := regular_tasks.as_terminal(1000, pattern).get("terminal"):
            written += 1
            matcher = LLMatcher(LLTokenizer("byte"), f"start: T\nT: {terminal}", log_level=0)
            assert not matcher.is_error(), pattern
            for text in texts:
                walker = matcher.deep_copy()
                passes = walker.consume_tokens(list(text.encode())) and walker.is_accepting()
                assert passes == bool(re.fullmatch(pattern, text)), (pattern, text)
    assert written > 30
