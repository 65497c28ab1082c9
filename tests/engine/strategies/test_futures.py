"""The tree of futures, against a search with one plain pass for each node."""

import heapq

import pytest
import torch
from pydantic import ValidationError

from engine import Recipe
from tests import tiny
from tests.engine.models import oracle

CHAIN = [{"type": "temperature", "value": 0.7}, {"type": "top_k", "k": 5}]


@torch.inference_mode()
def best_first(model, context, under=(), prob=1.0):
    """Every continuation of `under` with its probability, the likeliest first."""
    frontier = [(-prob, under)]
    while frontier:
        negated, tokens = heapq.heappop(frontier)
        if tokens != under:
            yield tokens, -negated
        if tiny.END not in tokens:
            top = (model(torch.tensor([[*context, *tokens]])).logits[0, -1] / 0.7).topk(5)
            for token, p in zip(top.indices.tolist(), top.values.softmax(0).tolist(), strict=True):
                heapq.heappush(frontier, (negated * p, (*tokens, token)))


def paths(trace):
    tree = trace.steps[-1].detail
    return {tree.tokens_to(n): node.path_prob for n, node in enumerate(tree.nodes)}


def test_it_holds_the_likeliest_continuations_and_grows_under_a_node(engine, recipe, tiny_model):
    own = recipe(chain=CHAIN, prefix=[300], max_tokens=40)
    trace = engine.run(own | {"strategy": {"type": "futures", "nodes": 16}})
    model, context = oracle.plain(tiny_model), [*trace.prompt_tokens, 300]
    search = best_first(model, context)
    expected = dict(next(search) for _ in range(16))
    assert paths(trace) == pytest.approx(expected, rel=1e-3)
    assert trace.passes < 12

    clicked = list(expected)[5]
    grown = engine.run(own | {"strategy": {"type": "futures", "nodes": 16, "grow": [clicked, [9]]}})
    search = (
        each
        for each in best_first(model, context, clicked, expected[clicked])
        if each[0] not in expected
    )
    assert paths(grown) == pytest.approx(
        expected | dict([next(search) for _ in range(16)]), rel=1e-3
    )
    grown.check()


def test_under_a_constraint_its_whole_texts_hold_all_the_probability(engine, recipe):
    rule = {"type": "choice", "options": ["a", "b"]}
    trace = engine.run(recipe(constraint=rule, strategy={"type": "futures"}))
    ends = [node.path_prob for node in trace.steps[-1].detail.nodes if node.ends]
    assert trace.warnings == []
    assert (len(ends), sum(ends)) == (2, pytest.approx(1))


def test_its_size_is_limited():
    with pytest.raises(ValidationError, match="204 nodes in a tree of futures is over the limit"):
        Recipe(prompt="a", strategy={"type": "futures", "grow": [[1]] * 16})
