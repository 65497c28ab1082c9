"""Reranking, against double loops over sacrebleu and plain passes."""

import statistics

import pytest
from pydantic import ValidationError
from sacrebleu import sentence_chrf

from engine import Recipe
from engine.texts.agreement import pairwise_chrf


def best_of(by, n=5, **more):
    return {"type": "best_of", "n": n, "by": by, **more}


def test_pairwise_chrf_is_sacrebleus():
    texts = [
        "Das Haus ist klein.",
        "Das Haus ist klein.",
        "Ein Haus",
        "",
        "ß",
        "猫が好き",
        " a  b ",
    ]
    expected = [[sentence_chrf(h, [r]).score for r in texts] for h in texts]
    assert pairwise_chrf(texts) == [pytest.approx(row) for row in expected]


@pytest.mark.parametrize("seed", range(3))
def test_mbr_keeps_the_text_with_the_highest_mean_chrf(engine, recipe, seed):
    trace = engine.run(recipe(seed=seed, strategy=best_of("mbr")))
    texts = [each.text for each in trace.steps[-1].detail.candidates]
    means = [statistics.fmean(sentence_chrf(h, [r]).score for r in texts) for h in texts]
    assert (len(set(texts)), trace.text) == (5, texts[means.index(max(means))])
    assert texts[0] == engine.run(recipe(seed=seed)).text
    assert trace.passes <= 12
    trace.check()


@pytest.mark.parametrize("penalty", [0, 1])
def test_log_probability_is_the_models_own(engine, recipe, penalty):
    hot = [{"type": "temperature", "value": 2}]
    trace = engine.run(recipe(chain=hot, strategy=best_of("logprob", length_penalty=penalty)))
    total = sum(choice.logprob for choice in engine.score(trace.tokens, recipe()).choices)
    scores = [each.score for each in trace.steps[-1].detail.candidates]
    assert max(scores) == pytest.approx(total / len(trace.tokens) ** penalty, abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_vote_keeps_the_commonest_answer(engine, recipe, seed):
    rule = {"type": "regex", "pattern": "[a-z]{2} [1-3]"}
    trace = engine.run(
        recipe(seed=seed, constraint=rule, strategy=best_of("vote", 9, answer="last number"))
    )
    found = trace.steps[-1].detail
    digits = [each.text[-1] for each in found.candidates]
    assert digits.count(trace.text[-1]) == max(map(digits.count, digits))
    assert found.agreement[0] == tuple(100 * (digit == digits[0]) for digit in digits)
    assert "the most votes" in trace.reason(0)


def test_a_vote_with_no_answer_says_so(engine, recipe):
    rule = {"type": "regex", "pattern": "[x-z]{3}"}
    trace = engine.run(recipe(constraint=rule, strategy=best_of("vote", answer="last number")))
    assert trace.warnings == ["No text has a last number to vote with, so the likeliest is kept."]
    assert trace.reason(0).count("it has the highest log-probability") == 1


def test_the_reason_says_when_a_likelier_text_was_cut_off(engine, recipe):
    rule = {"type": "regex", "pattern": "[a-z ]{1,12}"}
    trace = engine.run(recipe(max_tokens=5, constraint=rule, strategy=best_of("logprob", 24)))
    found = trace.steps[-1].detail
    assert trace.finish == "stop"
    assert max(found.candidates, key=lambda each: each.score).finish == "length"
    assert "among the texts that reached a valid end" in trace.reason(0)


def test_equal_draws_are_warned_of(engine, recipe):
    trace = engine.run(
        recipe(chain=[{"type": "watermark", "scheme": "gumbel"}], strategy=best_of("mbr"))
    )
    assert trace.warnings == ["All 5 draws gave the same text, so there was nothing to rank."]


def test_the_stored_logits_and_the_streamed_text_are_the_winners(engine, recipe):
    rows, scored = {}, {}
    stream = engine.stream(recipe(strategy=best_of("mbr")), rows)
    assert "".join(step.text for step in stream) == stream.trace.text
    engine.score(stream.trace.tokens, recipe(), scored)
    assert [rows[at].tolist() for at in sorted(rows)] == [row.tolist() for row in scored.values()]


def test_the_number_of_candidates_is_limited():
    with pytest.raises(ValidationError, match="33 candidates is over the limit of 32"):
        Recipe(prompt="a", strategy=best_of("mbr", 33))
