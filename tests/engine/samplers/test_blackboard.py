import pytest

from engine import Blackboard, DecodingError
from engine.extend import Stage


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("cat 0.5\ndog 0.25\nowl 0.25", "cat dog owl"),
        ("\ufeffcat: 50%\r\n\r\n dog=25 %\r\nowl\t1/4\r\n", "cat dog owl"),
        ("cat 0,5; dog 0,25; owl 0,25", "cat dog owl"),
        ("cat,0.5\ndog,0.25\nowl,.25", "cat dog owl"),
        ("cat 2, dog 1, owl 1", "cat dog owl"),
        ("[0.5,0.25, 2.5e-1]", "t1 t2 t3"),
        ("cat 0.5 dog 0.25 owl:0.25", "cat dog owl"),
        ("2 1\n1", "t1 t2 t3"),
        ("0.5 0.25 0.25", "t1 t2 t3"),
        ("3.5: 0.5\n3.14: 0.25\n1: 0.25", "3.5 3.14 1"),
        ("1 50\n2 25\n3 25", "1 2 3"),
        ("cat 50\n2 25\nowl 25", "cat 2 owl"),
        ("1: 50, 2: 25, 3: 25", "1 2 3"),
        ("7 0.5\n猫 0.25\n=1+1 0.25", "7 猫 =1+1"),
    ],
)
def test_it_reads_what_people_type(text, names):
    board = Blackboard.read(text)
    assert [name.decode() for name in board.vocabulary.data] == names.split()
    assert board.run([]).probs == pytest.approx([0.5, 0.25, 0.25])


@pytest.mark.parametrize(
    "text", ["route 66 0.3\nlane 0.7", "route 66 30% lane 70%", "route 66: 30\nlane 70"]
)
def test_a_name_may_end_in_a_number(text):
    board = Blackboard.read(text)
    assert board.vocabulary.data == [b"route 66", b"lane"]
    assert board.run([]).probs == pytest.approx([0.3, 0.7])


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "at least one"),
        ("a 0\nb 0", "at least one"),
        ("cat", "not a name and a probability"),
        ("a -0.1", "no probability"),
        ("a 1,000", "in two ways"),
        ("1 50", "'1: 50' for one token, or '1, 50' for two"),
        ("route 66 30\ncat 70", "'route 66: 30' for one token"),
        ("GPT 3.5 0.4\nGPT 4 0.6", "'GPT 3.5: 0.4' for one token"),
        ("3.14 0.5\n2.71 0.5", "'3.14: 0.5' for one token"),
        ("1 50\n2 30\n3.5 20", "'3.5: 20' for one token"),
        ("1 0.5 2 0.3 3 0.2", "'1: 0.5' for one token"),
        ("1,000 0.5\n2,000 0.5", "'1,000' can be read in two ways"),
        ("a 1/0", "no probability"),
        ("a 1e999", "no probability"),
        ("a 0.5\na 0.5", "twice"),
        ("0.1 " * 51, "over the limit"),
    ],
)
def test_bad_entries_are_named(text, said):
    with pytest.raises(DecodingError, match=said):
        Blackboard.read(text)


def test_every_sampler_runs_on_it():
    board = Blackboard.read("the 0.5, cat 0.3, end 0.2")
    for kind, stage in Stage.registry.items():
        assert board.run(
            [{"type": kind, **stage.suggested}], "cat the"
        ).probs.sum() == pytest.approx(1)
    assert board.run([{"type": "min_tokens"}]).probs == pytest.approx([0.625, 0.375, 0])
    assert board.run([{"type": "no_repeat_ngram", "n": 2}], "the, cat, the").probs[1] == 0
    with pytest.raises(DecodingError, match="'dog' is not on the blackboard"):
        board.run([], "dog")
