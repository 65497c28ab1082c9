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
        ("cat;0,5\ndog;0,25\nowl;0,25\n;;", "cat dog owl"),
        ('"cat","0,5"\n"dog","0,25"\n"owl","0,25"', "cat dog owl"),
        ("cat,0.5,\n,,\ndog,0.25,\nowl,0.25,", "cat dog owl"),
        ("1;50\n2;25\n3;25", "1 2 3"),
        ("1,0.5\n2,0.25\n3,0.25", "1 2 3"),
        ("0,5\n0,25\n0,25", "t1 t2 t3"),
        ("| name | p |\n|:--|--:|\n| cat | 0.5 |\n| dog | 0.25 |\n| 3 | 0.25 |", "cat dog 3"),
        ("```text\n- **cat**: 0.5\n- dog \u2013 0.25\n- owl (0.25)\n```", "cat dog owl"),
        ("1. cat 0.5\n2. dog 0.25\n3. 7 0.25", "cat dog 7"),
        ("•\tcat 50\xa0%\n•\tdog\u200b 25\u202f%\n•\towl 1 / 4", "cat dog owl"),
        ("); 0.5\n&amp; 0.25\nowl; 0.25", "); &amp; owl"),
        (", 0.5\n- 0.25\n: 0.25", ", - :"),
        ('" 0,5\n"b" 0,25\n<b> 0,25', '" "b" <b>'),
        ("猫\uff1a0.5\n狗\uff1a 0.25\n鸟 0.25", "猫 狗 鸟"),
        ("7 0.5\n猫 0.25\n=1+1 0.25", "7 猫 =1+1"),
    ],
)
def test_it_reads_what_people_type(text, names):
    board = Blackboard.read(text)
    assert [name.decode() for name in board.vocabulary.data] == names.split()
    assert board.run([]).probs == pytest.approx([0.5, 0.25, 0.25])


@pytest.mark.parametrize(
    "text",
    [
        "route 66 0.3\nlane 0.7",
        "route 66 30% lane 70%",
        "route 66: 30\nlane 70",
        "route 66\t30\nlane\t70",
        "route 66,30\nlane,70",
        "route 66,0.3\nlane,0.7",
        "route 66, 0.3\nlane, 0.7",
        "route 66,3E-01\nlane,7E-01",
        "route 66;0,3\nlane;0,7",
        "route 66 - 0.3\nlane - 0.7",
    ],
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
        ("1\t50", "'1: 50' for one token"),
        ("1 50\n2 30\n20", "'1: 50' for one token"),
        ("1,50\n2,30", "'1: 50' for a name and a number, or '1.50'"),
        ("1, 50\n2, 30", "Write a colon for the comma"),
        ("50,30,20", "Put a space after each comma"),
        ("top 10 list 0.3", "Put a colon before 0.3"),
        ("cat 0.5\n1\tdog\t0.5", "Line 2: '1 dog 0.5' has a number too many"),
        ("cat\t12\t0.6\ndog\t8\t0.4", "a number too many"),
        ("10:30 0.5\n11:30 0.5", "a number too many"),
        ("token\tp\ncat\t0.5", "Line 1: .* column headings"),
        ("Table 1\ncat 0.5\ndog 0.5", "looks like a title"),
        ("cat 0.5\ndog 0.5\nTotal 1", "looks like the sum"),
        ("cat 50%\ndog 50", "'dog 50' has no % sign"),
        ("cat \u22120.92", "logarithm, write 0.399"),
        ("**- **", "not a name and a probability"),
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


@pytest.mark.parametrize("name", ["End", "EOS", "<eos>", "</s>"])
def test_the_end_token_has_the_names_that_textbooks_give_it(name):
    board = Blackboard.read(f"a 0.3\nb 0.1\n{name} 0.6")
    assert board.run([{"type": "min_tokens"}]).probs == pytest.approx([0.75, 0.25, 0])
