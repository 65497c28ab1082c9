import random
import re
from collections import Counter
from fractions import Fraction

import pytest

from engine import DecodingError
from engine.samplers.blackboard_tree import BlackboardTree

TREE = """\
the 0.6
  cat 0.5
    sleeps 0.6
    purrs 0.4
  dog 0.4
    sleeps 0.9
    barks 0.1
a 0.4
  bird 0.9
    sings 0.8
    flies 0.2"""


def searched(text, width):
    board = BlackboardTree.read(text)
    return [[[*map(board.text, part)] for part in step] for step in board.beam_search(width)]


def test_a_search_worked_by_hand():
    assert searched(TREE, 2) == [
        [["the", "a"], []],
        [["a bird", "the cat"], ["the dog"]],  # 0.36, 0.30 and 0.24
        [["a bird sings", "the cat sleeps"], ["the cat purrs", "a bird flies"]],
    ]
    assert searched(TREE, 1)[-1][0] == ["the cat sleeps"]


def test_a_text_that_ends_keeps_its_place_and_a_tie_goes_to_the_earlier_line():
    assert searched("end 0.5\nb 0.5\n c 0.5\n d 0.5", 2)[-1] == [["b c"], ["b d"]]
    text = "a 0.3\n b 0.7\n  c 0.1\nx 0.7\n y 0.1\n  z 0.3\n  w 0.7"
    assert searched(text, 2)[-1] == [["x y w", "a b c"], ["x y z"]]


@pytest.mark.parametrize("seed", range(5))
def test_masking_and_the_true_conditional_agree_with_drawing(seed):
    chance, board = random.Random(seed), BlackboardTree.read(TREE)
    allowed = sorted(chance.sample(board.leaves, 3))
    texts = [board.text(leaf) for leaf in allowed]

    def draw(masked):
        node = 0
        while options := board.children(node):
            if masked:
                options = [n for n in options if any(t.startswith(board.text(n)) for t in texts)]
            weights = [board.nodes[n].conditional for n in options]
            if not masked and chance.random() > sum(weights):
                return None  # a token that the tree leaves out
            (node,) = chance.choices(options, weights)
        return node

    under_mask, free = (Counter(draw(masked) for _ in range(8000)) for masked in (True, False))
    valid = sum(free[leaf] for leaf in allowed)
    for leaf in allowed:
        assert board.masked(allowed)[leaf].joint == pytest.approx(under_mask[leaf] / 8000, abs=0.02)
        assert board.true_conditional(allowed)[leaf] == pytest.approx(free[leaf] / valid, abs=0.04)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + TREE.replace("\n", " \r\n\r\n"),
        TREE.replace("  ", "\t"),
        TREE.replace("  ", "\xa0\xa0"),
        "  " + TREE.replace("\n", "\n  "),
        TREE.replace("0.", "0,"),
        re.sub(r"(?m)^( *)", r"\1- ", TREE).join(["```\n", "\n```"]),
        re.sub(r"(?m)^( *)", r"\1•\t", TREE),
        TREE.replace("    ", "│   └── ").replace("\n  ", "\n├── "),
        TREE.replace("  ", "\t").replace(" ", "\t"),
        TREE.replace("  ", ",").replace(" ", ","),
        TREE.replace("  ", ";").replace(" 0.", ";0,"),
        re.sub(r"(0\.\d)", r"(\1)", TREE),
        TREE.replace("the 0.6", "the: 60 %").replace("cat 0.5", "cat 1/2"),
    ],
)
def test_it_reads_what_people_paste(text):
    assert BlackboardTree.read(text) == BlackboardTree.read(TREE)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (" \n", "at least one"),
        ("a 0.5\n    b 0.5\n  c 0.5", "Line 3: its indent"),
        ("a 0.5\n\tb 0.5\n  c 0.5", "Line 3: its indent"),
        ("a 0.6\n\nb 0.6", "Line 3: .* add up to 1.2"),
        ("a 0.2\na 0.2", "twice"),
        ("a 0.5\n  b 0.5\n   c 0.5", "Line 3: it is indented by one space more"),
        ("a 0.5\n  b 0.5, c 0.4", "Line 2: .* more than one probability"),
        ("a 0.6 0.6\n  b 0.5 0.3", "more than one probability"),
        ("<eos> 0.5\n  b 0.5", "which ends a text"),
        ("a -0.69", "logarithm, write 0.502"),
        ("a 50", "from 0.000001 to 1"),
        ("a 0", "from 0.000001 to 1"),
        ("0.5", "needs a name"),
        ("a", "not a name and a probability"),
        ("a 0.01\n" * 41, "over the limit"),
    ],
)
def test_a_mistake_is_named(text, said):
    with pytest.raises(DecodingError, match=said):
        BlackboardTree.read(text)


@pytest.mark.parametrize("texts", ["", "the cat", "the cat sings"])
def test_an_allowed_text_must_be_a_whole_one(texts):
    with pytest.raises(DecodingError, match="'the cat sleeps'"):
        BlackboardTree.read(TREE).find(texts)


def test_rounded_probabilities_may_add_up_to_a_little_over_1():
    assert len(BlackboardTree.read("\n".join(f"{name} 0.17" for name in "abcdef")).leaves) == 6


def test_allowed_texts_may_be_a_pasted_list_or_begin_with_a_dash():
    board = BlackboardTree.read("- 0.5\n  b 1\nb 0.3\nc 0.2")
    assert [*map(board.text, board.find("- b\n• c"))] == ["- b", "c"]


def test_a_branch_that_stops_early_without_the_end_token_is_unfinished():
    board = BlackboardTree.read("A 0.5\n  B 0.4\n  <eos> 0.1\nC 0.2\n<eos> 0.1")
    assert [*map(board.text, board.unfinished)] == ["C"]
    assert BlackboardTree.read("A 0.5\n  B 0.4\nC 0.2").unfinished == []


@pytest.mark.parametrize("seed", range(30))
def test_a_search_with_many_ties_agrees_with_one_in_exact_fractions(seed):
    chance, lines, exact = random.Random(seed), [], {}

    def grow(text, joint):
        for name in "abc"[: chance.randint(2 if not text else 0, 3) * (len(text) < 3)]:
            tenths = chance.randint(1, 3)
            lines.append(f"{'  ' * len(text)}{name} 0.{tenths}")
            exact[text + name] = joint * Fraction(tenths, 10)
            grow(text + name, exact[text + name])

    grow("", Fraction(1))
    width = chance.randint(1, 4)
    beams, ended, expected = [""], 0, []
    while following := [text for text in exact if text[:-1] in beams]:
        beams = sorted(following, key=lambda text: -exact[text])[: width - ended]
        ended += sum(text + "a" not in exact for text in beams)
        expected.append([" ".join(text) for text in beams])
    assert [kept for kept, _ in searched("\n".join(lines), width)] == expected
