import itertools
import random
import re

import numpy as np
import pytest
from outlines_core import Index
from outlines_core import Vocabulary as Tokens

from engine import LIMITS, DecodingError
from engine.constraints import Constraint, Diagram
from engine.constraints.base import forget_compiled
from engine.constraints.diagram import equivalent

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
        ("ab(?=c)", "lookahead is not supported, at character 3"),
        ("/a(?<!b)/i", "lookbehind is not supported, at character 3"),
        (r"(a)\1", "backreference is not supported, at character 4"),
        ("a)|(b", "closes nothing, at character 2"),
        ("a(b", "never closed, at character 2"),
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
