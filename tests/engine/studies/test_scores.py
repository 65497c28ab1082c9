"""A sweep's figures, on texts that are given, against the libraries and against worked cases."""

import csv
import io
import statistics

import numpy as np
import pytest
import sacrebleu
from rouge_score.rouge_scorer import RougeScorer
from scipy import stats

from engine import DecodingError, Recipe, Sweep, vote
from engine.studies import Axes, Samples, remarks
from engine.studies.answers import AnswerKey
from engine.studies.intervals import bootstrap, mean_of_totals, wilson
from engine.studies.judging import Sampled
from engine.texts.numerals import as_number

DRAW = Recipe(prompt="-")
GREEDY = DRAW.replace(strategy={"type": "greedy"})
WORDS = ["the", "a", "cat", "dog", "sat", "ran", "on", "Mat", "home", "today,", "12", "well."]


def run(prompt, seed, text, finish="stop", setting="draw", seconds=1.0):
    return Sampled(setting, prompt, seed, text, finish, {"mean_logprob": -1.0, "seconds": seconds})


def sweep_of(rows, texts, **options):
    """`texts` has, for each prompt, the text of each seed."""
    runs = [run(p, s, text) for p, each in enumerate(texts) for s, text in enumerate(each)]
    prompts = [{"prompt": "-", **row} for row in rows]
    return Sweep({"draw": DRAW}, prompts, range(len(texts[0])), runs, **options)


def corpus(prompts, seeds):
    """References, every third prompt having two, and texts that are damaged copies of them."""
    random = np.random.default_rng(1)

    def damaged(text):
        rate = random.uniform(0, 0.6)
        kept = [word for word in text.split() if random.random() > 0.1]
        return " ".join(random.choice(WORDS) if random.random() < rate else w for w in kept)

    first = [" ".join(random.choice(WORDS, random.integers(4, 20))) for _ in range(prompts)]
    references = [[each, damaged(each)] if n % 3 == 0 else [each] for n, each in enumerate(first)]
    return references, [[damaged(each) for _ in range(seeds)] for each in first]


def streams(references):
    return [[each[n] if n < len(each) else None for each in references] for n in range(2)]


@pytest.mark.parametrize("seeds", [1, 3])
def test_bleu_chrf_and_rouge_are_the_libraries_own(seeds):
    references, texts = corpus(30, seeds)
    texts[1][0] = ""
    sweep = sweep_of([{"references": each} for each in references], texts)
    (found,), flat = sweep.summary(), [text for each in texts for text in each]
    repeated = [each for each in references for _ in range(seeds)]
    scorer = RougeScorer(["rougeL"])
    rouge = [
        scorer.score_multi(r, t)["rougeL"].fmeasure for r, t in zip(repeated, flat, strict=True)
    ]
    assert (found.bleu.mean, found.chrf.mean, found.rouge_l.mean) == pytest.approx(
        (
            sacrebleu.corpus_bleu(flat, streams(repeated)).score,
            sacrebleu.corpus_chrf(flat, streams(repeated)).score,
            statistics.fmean(rouge),
        ),
        rel=1e-12,
    )
    for row, text, given in zip(
        csv.DictReader(io.StringIO(sweep.csv())), flat, repeated, strict=True
    ):
        assert float(row["bleu"]) == pytest.approx(sacrebleu.sentence_bleu(text, given).score)
        assert float(row["chrf"]) == pytest.approx(sacrebleu.sentence_chrf(text, given).score)


@pytest.mark.parametrize(("name", "metric"), [("bleu", sacrebleu.BLEU), ("chrf", sacrebleu.CHRF)])
def test_a_corpus_interval_is_as_wide_as_sacrebleus(name, metric):
    references, texts = corpus(100, 1)
    (found,) = sweep_of([{"references": each} for each in references], texts).summary()
    theirs = metric().corpus_score([each[0] for each in texts], streams(references), 2000)
    ours = getattr(found, name)
    assert (ours.high - ours.low) / 2 == pytest.approx(theirs._ci, rel=0.1)
    assert (ours.high + ours.low) / 2 == pytest.approx(theirs._mean, abs=float(theirs._ci) / 10)


@pytest.mark.parametrize(("right", "count"), [(0, 5), (3, 10), (81, 263), (7, 7), (1, 1)])
def test_wilsons_interval_is_scipys(right, count):
    theirs = stats.binomtest(right, count).proportion_ci(method="wilson")
    ours = wilson(right / count, count)
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs))


def test_intervals_cover_the_truth_where_texts_of_a_prompt_or_a_seed_are_alike():
    random, trials, means, shares = np.random.default_rng(0), 300, 0, 0
    for _ in range(trials):
        effects = random.normal(size=(40, 1)) + 0.1 * random.normal(size=(1, 4))
        values = effects + 0.5 * random.normal(size=(40, 4))
        mean = bootstrap(np.stack([values, np.ones_like(values)], axis=2), mean_of_totals)
        share = wilson((values > 0).mean(), 40)
        means += mean.low <= 0 <= mean.high
        shares += share.low <= 0.5 <= share.high
    assert 0.92 < means / trials < 0.99
    assert shares / trials > 0.95


def test_accuracy_and_the_vote_of_a_worked_case():
    texts = [["It is 12.", "12.0", "13"], ["5", "1,200", "no idea"], ["Lyon", "Lyon", "In Paris!"]]
    golds = [{"answer": 12}, {"answer": "So\n#### 1200"}, {"answer": "Paris"}, {}]
    sweep = sweep_of(golds, [*texts, ["a", "b", "c"]])
    (found,) = sweep.summary()
    assert dict(found.accuracy) == pytest.approx(dict(wilson(4 / 9, 3)))
    assert found.vote_accuracy == wilson((1 + 0.5 + 0) / 3, 3)  # won, tied and lost
    assert "Only prompts with a gold answer count for the accuracies: 3 of 4." in remarks(
        sweep, [found]
    )
    (row,) = csv.DictReader(io.StringIO(sweep.summary_csv()))
    assert [float(row[f"accuracy{end}"]) for end in ("", "_low", "_high")] == [
        *dict(found.accuracy).values()
    ]


def test_texts_that_were_cut_off_do_not_outvote_the_one_that_ended():
    texts = ["To add 7", "First take 7", "We have 7", "7 + 5 is 12"]
    rows = [
        run(0, seed, text, "stop" if "12" in text else "length") for seed, text in enumerate(texts)
    ]
    sweep = Sweep({"draw": DRAW}, [{"prompt": "7 + 5?", "answer": 12}], range(4), rows)
    (found,) = sweep.summary()
    assert (found.vote_accuracy.mean, found.accuracy.mean, found.cut_off) == (1, 0.25, 3)
    assert remarks(sweep, [found])[0].startswith("3 of 4 texts were cut off")
    assert Samples(texts=texts, branches=[], cut_off=[0, 1, 2]).vote("last number") == [("12", 1)]


def test_after_a_stop_only_complete_rounds_count_and_prompts_weigh_equally():
    rows = [run(p, 0, str(p), setting="greedy", seconds=p) for p in (0, 1, 2)]
    rows += [run(0, 0, "0", seconds=0), run(0, 1, "0", seconds=0), run(1, 0, "1", seconds=1)]
    prompts = [{"prompt": "-", "answer": 0, "reference": "0"}] * 3
    sweep = Sweep({"greedy": GREEDY, "draw": DRAW}, prompts, range(2), rows)
    found = sweep.summary()
    assert [(each.runs, each.prompts) for each in found] == [(2, 2), (3, 2)]
    assert {(s.accuracy.mean, s.rouge_l.mean, s.seconds) for s in found} == {(0.5, 0.5, 0.5)}
    assert "after 6 of 9 runs. Only the 3 complete rounds are averaged" in remarks(sweep, found)[0]
    averaged = [row["averaged"] for row in csv.DictReader(io.StringIO(sweep.csv()))]
    assert averaged == [*"110111"]
    assert sweep.diversities()[:3] == [0, None, None]  # only the first prompt got two seeds


def test_a_vote_is_plotted_at_the_cost_of_all_its_texts():
    (found,) = sweep_of([{"answer": 1}], [["1", "1", "2"]]).summary()
    costs = [
        Axes(metric, "seconds").point(found)[0].mean for metric in ("accuracy", "vote_accuracy")
    ]
    assert costs == [1, 3]


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        *[(each, "1200") for each in ("1,200", "$1,200.00", "1 200", "1’200", "1.2E+03", "1200.")],
        *[("2,5 %", "2.5"), ("0,125", "0.125"), ("1.234,5", "1234.5"), ("1.234.567", "1234567")],
        *[
            ("−3", "-3"),
            ("-$3", "-3"),
            (".5", "0.5"),
            ("\uff11\uff12", "12"),
            ("12,34,567", "1234567"),
        ],
        *[(each, None) for each in ("3/4", "12 apples", "1, 2", "1e999", "")],
    ],
)
def test_a_gold_number_is_read_as_people_write_it(answer, number):
    assert as_number(answer) == number


@pytest.mark.parametrize(
    ("answers", "extractor", "right", "wrong"),
    [
        (["New York", "NYC"], "automatic", "It is new york.", "It is York"),
        (["New York", "NYC"], "automatic", "In NYC", "NYC is not it"),
        (["3/4"], "automatic", "So 3/4.", "So 4."),
        (["-0.5"], "automatic", "It is −.50 metres", "It is 0.5"),
        (["True"], "first word", "true, since", "Not true"),
        (["12"], "last line", "Sum:\n12.", "12\nor 13"),
    ],
)
def test_an_answer_is_found_and_compared(answers, extractor, right, wrong):
    key = AnswerKey(answers, extractor, 1)
    assert [key.extract(text) in key.accepted for text in (right, wrong)] == [True, False]


@pytest.mark.parametrize(
    ("extractor", "words"),
    [
        ("last number", "'New York', is not a number"),
        ("last word", "one word"),
        ("x", "Choose from"),
    ],
)
def test_an_extractor_that_could_never_be_right_is_refused_before_the_run(extractor, words):
    with pytest.raises(DecodingError, match=words):
        Sweep({"draw": DRAW}, [{"prompt": "-", "answer": "New York"}], [0], extractor=extractor)


@pytest.mark.parametrize(
    ("gold", "right", "wrong"),
    [
        ("-1/2", ["It is -1/2", r"$-\frac{1}{2}$", "−0.5", "-½"], ["It is 1/2", "-2", "1 - 1/2"]),
        ("1/2", ["So 1/2.", "0.50", "1 / 2"], ["The answer is -1/2", "is 1.2", "2 1/2", "1/0"]),
        (r"\dfrac{1}{3}", ["1/3", "2/6"], ["0.333", "3"]),
        ("2", ["4/2", "x^3 = 2", "2 m^3"], ["The answer is 1/2.", "3^2", "√2", "1:2", "1/1/2"]),
        ("2,5", ["Es ist 2,5.", "2.5", "2½"], ["Es ist 5.", "At (2,5)", "1,2,5"]),
        ("5", ["3\u20135", "3-5", "1,2,5", "3%-5%", "7 minus 5"], ["Es ist 2,5.", "minus 5"]),
        ("-5", ["The answer is \u20135", "答案是-5", "x=-5"], ["3\u20135", "- 5"]),
        ("1000", ["It is 1 000.", "1{,}000", "1e3", "1.000,0"], ["1.000", "1, 000"]),
        ("x = -3", ["So x=−3.", "x = -3.0"], ["x = 3", "x > -3", "-x = -3"]),
        ("x + 1", ["It is x+1"], ["x - 1", "x/1", "x*1", "2x + 1"]),
        ("-2x", ["It is -2x"], ["2x", "-2"]),
        ("(2, 5)", ["At (2,5)."], ["2.5", "(2, -5)"]),
        (["-4", "minus four"], ["It is -4 degrees", "Minus four."], ["It is 4", "four"]),
        ("C++", ["It is **C++**."], ["It is C#", "It is C"]),
        ("C", ["It is (C)."], ["It is C#", "It is C++", "It is C-."]),
        ("+", ["The sign is +."], ["The sign is -."]),
        ("10:30", ["At 10:30."], ["At 10.30", "30"]),
        ("O'Brien", ["It is O’Brien"], ["It is Brien"]),
        ("New York", ["new-york", "*New York*"], ["York"]),
        ("Café", ["Cafe\u0301"], ["Cafe"]),
        ("दिल्ली", ["यह दिल्ली।"], ["दाल्ला"]),
    ],
)
def test_signs_fractions_and_marks_are_part_of_an_answer(gold, right, wrong):
    judged = sweep_of([{"answer": gold}], [[*right, *wrong]]).judged()
    assert [text.row.text for text in judged if text.correct] == right


@pytest.mark.parametrize("extractor", ["first word", "last word", "last line", "whole text"])
def test_every_extractor_keeps_different_answers_apart(extractor):
    texts = ["-5", "5", "1/2", "1.2", "C++", "C#", "C"]
    assert vote([*texts, "5.0", "**c**"], extractor) == [
        *[("5", 2), ("c", 2)],
        *[(answer, 1) for answer in ("-5", "0.5", "1.2", "c++", "c#")],
    ]


@pytest.mark.parametrize(
    ("text", "reference", "score"),
    [
        ("दिल्ली", "दाल्ला", 0),
        ("मेरा काम", "मेरा नाम", 0.5),
        ("ปู", "ปี", 0),
        ("Cafe\u0301 d’or", "café d'or", 1),
        ("東京abc", "東 京 abc", 1),
        ("a x b y c", "a b c", 0.75),  # a subsequence may have gaps
    ],
)
def test_rouge_compares_whole_words_in_any_script(text, reference, score):
    (found,) = sweep_of([{"reference": reference}], [[text]]).summary()
    assert found.rouge_l.mean == pytest.approx(score)


@pytest.mark.parametrize(
    ("field", "given", "cause"),
    [
        ("answer", "??", "no word, number or mathematical sign"),
        ("answer", {"a": 1}, 'an object with no "value", "aliases" or "text"'),
        ("answer", [[1]], "must be text, a number, or a list of those"),
        ("answer", "\ud800", "not valid Unicode"),
        ("reference", [{"a": 1}], "must be text, a number, or a list of those"),
    ],
)
def test_what_cannot_be_judged_against_is_left_out_with_its_cause(field, given, cause):
    sweep = sweep_of([{field: "1"}, {field: given}, {field: given}], [["1"], ["2"], ["3"]])
    (found,) = sweep.summary()
    assert (found.accuracy or found.rouge_l).mean == 1
    (said,) = [each for each in remarks(sweep, [found]) if cause in each]
    assert said.startswith(f"The {field} of prompt 2, ")
    assert said.endswith(f"the {field}s of 2 prompts were left out.")


def test_no_cell_of_the_csv_is_a_formula():
    sweep = sweep_of([{"answer": "=a", "reference": "@b"}, {"answer": -5}], [["+c"], ["So -5"]])
    first, second = csv.DictReader(io.StringIO(sweep.csv()))
    assert [first[name] for name in ("gold_answer", "reference", "text")] == ["'=a", "'@b", "'+c"]
    assert [second[name] for name in ("gold_answer", "answer", "correct")] == ["-5", "-5", "1"]
