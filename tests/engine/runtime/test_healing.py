"""Token healing, against a scan of the vocabulary and plain passes."""

import re

import numpy as np
import pytest
import torch

from engine import DecodingError, Replay, Trace, why_not
from tests import tiny
from tests.engine.models import oracle


@pytest.fixture
def healed(recipe):
    return lambda **changes: recipe(
        **{"prompt": "Why is the s", "chat": False, "heal": True, **changes}
    )


def test_the_first_token_writes_the_prompts_last_again(engine, healed, tiny_model):
    rows, tokenizer = {}, tiny.tokenizer()
    trace = engine.run(healed(), rows)
    *kept, last = tokenizer.encode("Why is the s")
    fitting = [id for id in range(tiny.WIDTH) if tokenizer.decode([id]).startswith(" s")]
    assert (tokenizer.decode([last]), len(fitting) > 2) == (" s", True)
    with torch.inference_mode():
        logits = oracle.plain(tiny_model)(torch.tensor([kept + trace.tokens])).logits[0]
    replay = Replay(trace, rows, trace.recipe)
    assert np.flatnonzero(replay.at(0).probs).tolist() == fitting
    oracle.assert_close(
        replay.at(0).probs[fitting], logits[len(kept) - 1, fitting].softmax(0), 1e-4
    )
    oracle.assert_close(rows[1], logits[len(kept)], 1e-4)
    assert "Why is the s" + trace.text == tokenizer.decode(kept + trace.tokens)
    assert "".join(trace.to_frame().text) == trace.text
    assert "Token healing allows only tokens that begin with ·s" in why_not(replay.at(0), 70, None)
    assert Trace.model_validate_json(trace.model_dump_json()) == trace
    for position in (0, 2):
        assert np.array_equal(engine.logits_at(trace, position), rows[position])


@pytest.mark.parametrize(
    "kind", ["beam", "smc", "best_of", "dola", "backtrack", "contrastive_search"]
)
def test_every_strategy_is_healed_and_held_to_the_constraint(engine, healed, kind):
    rule = {"type": "regex", "pattern": "(ky|ea|tory) [a-c]"}
    trace = engine.run(healed(constraint=rule, strategy={"type": kind}))
    assert trace.pieces[trace.tokens[0]].data.startswith(b" s")
    assert re.fullmatch(rule["pattern"], trace.text)


def test_a_stop_string_does_not_match_the_part_that_was_in_the_prompt(engine, healed):
    assert len(engine.run(healed(stop=[" s"], strategy={"type": "greedy"})).tokens) > 1


def test_a_scored_text_joins_the_prompts_last_token(engine, healed):
    trace = engine.score("ky blue", healed())
    assert (trace.pieces[trace.tokens[0]].data, trace.text, trace.warnings) == (
        b" sky",
        "ky blue",
        [],
    )


def test_a_prefill_is_healed(engine, recipe):
    messages = [{"role": "user", "content": "Why?"}, {"role": "assistant", "content": "The s"}]
    assert engine.run(recipe(prompt="", messages=messages, heal=True)).opening.lead == b" s"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"chat": True}, "the chat template ends the prompt"),
        ({"prompt": "The cat<|im_end|>"}, "the prompt ends in a special token"),
        ({"prompt": "a"}, "the prompt is a single token"),
    ],
)
def test_a_prompt_that_cannot_be_healed_is_left_as_it_is_with_a_warning(
    engine, healed, changes, cause
):
    trace = engine.run(healed(**changes))
    assert f"Token healing is not used, because {cause}" in trace.warnings[0]
    assert trace.tokens == engine.run(healed(**changes, heal=False)).tokens


def test_a_forced_first_token_must_heal(engine, healed):
    with pytest.raises(DecodingError, match="the first token must begin with ·s"):
        engine.plan(healed(prefix=[70]))
