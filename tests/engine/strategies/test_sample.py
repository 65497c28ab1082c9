"""Sampling and greedy decoding against a plain loop over transformers' forward pass."""

import math

import numpy as np
import pytest
import torch

from engine import Engine, apply_chain
from tests import tiny
from tests.engine.models import oracle

GREEDY = {"type": "greedy"}


@pytest.fixture(scope="module")
def source(tiny_model):
    return oracle.plain(tiny_model)


@pytest.mark.parametrize("family", ["llama", "gpt2", "mamba"])
def test_greedy_equals_generate(tmp_path, recipe, family):
    folder, chain = tiny.save(tmp_path, family), [{"type": "penalties", "repetition": 1.3}]
    trace = Engine("cpu").run(recipe(model=folder, chain=chain, strategy=GREEDY))
    prompt = torch.tensor([trace.prompt_tokens])
    ids = oracle.plain(folder).generate(
        prompt, max_new_tokens=12, do_sample=False, repetition_penalty=1.3
    )
    assert trace.tokens == ids[0, prompt.shape[1] :].tolist()
    assert trace.text == tiny.tokenizer().decode(trace.tokens, skip_special_tokens=True)


def test_sampling_equals_the_chain_on_plain_passes(engine, recipe, source):
    chain = [{"type": "penalties", "presence": 1}, {"type": "xtc"}, {"type": "top_p"}]
    trace = engine.run(recipe(chain=chain, seed=5))
    assert len(trace.choices) == 12
    for position, choice in enumerate(trace.choices):
        prompt, output = trace.prompt_tokens, trace.tokens[:position]
        logits = oracle.alone(source, prompt + output)[0]
        expected = apply_chain(chain, logits, prompt, output, seed=5)
        assert choice.token == choice.picked == expected.token
        assert choice.prob == pytest.approx(expected.probs[choice.token], abs=1e-4)
        assert choice.logprob == pytest.approx(logits.log_softmax(0)[choice.token].item(), abs=1e-4)


def test_three_ways_to_be_greedy_agree(engine, recipe):
    chains = [[{"type": "temperature", "value": 0}], [{"type": "top_k", "k": 1}]]
    greedy, *others = engine.compare([recipe(strategy=GREEDY), *(recipe(chain=c) for c in chains)])
    assert [other.tokens for other in others] == [greedy.tokens] * 2


def test_a_penalty_is_really_applied(engine, recipe):
    chains = [[{"type": "penalties", "repetition": value}] for value in (1, 5)]
    off, on = engine.compare([recipe(strategy=GREEDY, chain=chain) for chain in chains])
    assert len(set(off.tokens)) < len(set(on.tokens)) == 12


def test_mirostat_carries_mu_through_a_run(engine, recipe):
    trace = engine.run(recipe(chain=[{"type": "mirostat", "tau": 2, "eta": 0.3}]))
    expected = [4.0]
    for choice in trace.choices[:-1]:
        expected.append(expected[-1] - 0.3 * (-math.log2(choice.prob) - 2))
    recorded = [choice.table.columns[-1].readings["mu"] for choice in trace.choices]
    assert len(recorded) == 12
    np.testing.assert_allclose(recorded, expected)


def test_a_step_that_allows_nothing_is_a_dead_end(engine, recipe):
    [best] = engine.run(recipe(strategy=GREEDY, max_tokens=1)).tokens
    ban = {"type": "logit_bias", "bias": [{"id": best, "shift": "-inf"}]}
    trace = engine.run(recipe(chain=[{"type": "top_k", "k": 1}, ban]))
    assert (trace.finish, trace.tokens, trace.text) == ("dead_end", [], "")
    assert "Top-k 1 left 1 of 384; then Logit bias left 0 of 1" in trace.warnings[-1]
    assert [choice.token for choice in trace.choices] == [None]


def test_min_tokens_holds_the_end_token_back(engine, recipe):
    eager = {"type": "logit_bias", "bias": [{"id": tiny.END, "shift": 100}]}
    trace = engine.run(recipe(chain=[eager, {"type": "min_tokens", "n": 3}]))
    assert (trace.finish, trace.tokens.index(tiny.END)) == ("stop", 3)
