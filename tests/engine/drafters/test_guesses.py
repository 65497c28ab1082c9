import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import DecodingError
from engine.drafters.ngrams import NgramIndex
from engine.drafters.tree import grow_tree
from engine.extend import Context, DraftRequest
from engine.samplers.chain import Chain
from tests import tiny


@given(st.integers(0, 999), st.integers(1, 40))
def test_a_draft_tree_holds_the_likeliest_paths(seed, budget):
    rows = -np.sort(-np.random.default_rng(seed).dirichlet([0.5] * 4, size=3))
    every = [p for depth in (1, 2, 3) for p in itertools.product(*rows[:depth])]
    request = DraftRequest(Chain((), (), Context(output=(0,))), budget, 3, None)

    def expand(leaves, tree_size):
        return [{t: (q, "") for t, q in enumerate(rows[leaf.depth])} for leaf in leaves]

    values = []
    for guess in grow_tree(request, expand).guesses:
        values.append(guess.q * (values[guess.parent] if guess.parent >= 0 else 1))
    assert values == pytest.approx(sorted(map(math.prod, every), reverse=True)[:budget])
    floored = grow_tree(request, expand, lambda best: sum(node.value >= 0.1 for node in best))
    assert len(floored.nodes) == sum(value >= 0.1 for value in values)


@given(st.lists(st.integers(0, 2), min_size=1, max_size=25), st.integers(1, 4))
def test_lookup_finds_the_longest_and_latest_match(tokens, repeats):
    tokens = tokens * repeats
    matches = [
        (n, end)
        for end in range(1, len(tokens))
        for n in range(1, min(end, 32) + 1)
        if tokens[end - n : end] == tokens[-n:]
    ]
    index = NgramIndex()
    index.extend(tokens)
    assert index.longest_match() == max(matches, default=(0, 0))


def test_a_longer_match_earns_a_longer_draft(engine, recipe):
    def drafted(forced):
        chain = [{"type": "logit_bias", "bias": [{"id": 203, "shift": 99}]}]
        strategy = {"type": "speculative", "drafter": {"type": "lookup"}, "nodes": 20}
        trace = engine.run(
            recipe(
                prefix=[*range(200, 212), *forced], chain=chain, strategy=strategy, max_tokens=30
            )
        )
        return [node.token for node in next(s.round for s in trace.steps if s.round).nodes]

    assert drafted([]) == [204, 205]
    assert drafted([201, 202]) == [204, 205, 206, 207, 208, 209]


def drafting(model, **settings):
    return {"type": "speculative", "drafter": {"type": "model", "model": model, **settings}}


def test_a_sampled_draft_shares_the_targets_noise(engine, recipe, tiny_model):
    trace = engine.run(recipe(max_tokens=17, strategy=drafting(tiny_model, confidence=0)))
    assert [len(step.tokens) for step in trace.steps] == [1, 8, 8]
    assert (trace.passes, [each.kind for each in trace.timeline].count("draft")) == (3, 14)


@pytest.mark.parametrize("swap", [False, True])
def test_padding_is_no_difference_in_tokens(engine, recipe, tiny_model, tmp_path, swap):
    pair = [tiny_model, tiny.save(tmp_path, vocab_size=tiny.WIDTH + 64)]
    target, draft = pair[::-1] if swap else pair
    plain = recipe(model=target, max_tokens=30)
    assert engine.run(plain | {"strategy": drafting(draft)}).tokens == engine.run(plain).tokens


def test_other_tokens_of_the_same_count_are_refused(engine, recipe, tmp_path):
    file = Path(tiny.save(tmp_path), "tokenizer.json")
    stored = json.loads(file.read_text())
    ids = stored["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    file.write_text(json.dumps(stored))
    with pytest.raises(DecodingError, match="is b in the one and a in the other") as caught:
        engine.plan(recipe(strategy=drafting(str(tmp_path))))
    assert caught.value.field == "strategy.drafter.model"


def test_a_draft_model_with_a_short_context_falls_silent(engine, recipe, tmp_path):
    short = tiny.save(tmp_path, "gpt2", max_position_embeddings=32)
    trace = engine.run(recipe(max_tokens=30, strategy=drafting(short, confidence=0)))
    assert trace.tokens == engine.run(recipe(max_tokens=30)).tokens
    assert "no longer fits" in trace.steps[-2].round.remark
