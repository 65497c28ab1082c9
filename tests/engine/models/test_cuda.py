"""The CUDA path. Its padding, static cache and fallback are tested without CUDA too."""

import random
from functools import partial

import pytest
import torch

from engine import Engine
from engine.models import ModelInfo, ModelSpec
from engine.models.backends import cuda, linear
from engine.models.tree import Request, Tree
from tests import tiny
from tests.engine.models import oracle

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no cuda device")


class Replayed(cuda.GraphedModel):
    """Like a graph, it runs what it was first given, and overwrites the same results."""

    replays = 0

    def capture(self, body):
        results = body()

        def replay():
            self.replays += 1
            return [old.copy_(new) for old, new in zip(results, body(), strict=True)]

        return replay


def replayed(folder, kind=Replayed):
    info = ModelInfo(
        name=folder, revision=None, device="cpu", dtype="float32", path="fast", weights=""
    )
    plain = partial(linear.plain, dtype=torch.float32, device="cpu")
    return kind(ModelSpec.load(folder), info, oracle.plain(folder).requires_grad_(False), plain)


def one_request_a_pass(model):
    """A pass that several requests share uses no graph."""
    forward = model.forward
    model.forward = lambda requests: [forward([request])[0] for request in requests]
    return model


@pytest.mark.parametrize(("family", "config"), [("mistral", {"sliding_window": 3}), ("qwen3", {})])
def test_every_node_scores_as_its_own_path(tmp_path, family, config):
    model = replayed(folder := tiny.save(tmp_path, family, **config))
    oracle.assert_scores_trees(model, folder, 1e-4)
    oracle.assert_scores_trees(one_request_a_pass(model), folder, 1e-4)
    assert (model.replays, model.failure) == (8, None)


def test_runs_that_take_turns_and_outgrow_the_cache_keep_their_tokens(
    engine, tiny_model, tiny_eagle, recipe, monkeypatch
):
    monkeypatch.setattr(cuda, "WIDTHS", (32, 48))
    graphed = Engine("cpu")
    graphed.registry.put(model := replayed(tiny_model))
    eagle = {"type": "speculative", "drafter": {"type": "eagle", "heads": tiny_eagle}, "nodes": 5}
    beam = {"type": "beam", "beams": 3}
    first, *others = [
        recipe(max_tokens=40, **own) for own in ({}, {"strategy": eagle}, {"strategy": beam})
    ]
    stream = graphed.stream(first)
    next(stream), next(stream)
    shared = graphed.run(recipe(prompt="Hi", max_tokens=3))
    found = [stream.finish(), shared, *map(graphed.run, others)]
    expected = map(engine.run, [first, shared.recipe, *others])
    assert [trace.tokens for trace in found] == [trace.tokens for trace in expected]
    assert (model.replays > 30, model.failure) == (True, None)


def test_where_capturing_fails_every_pass_runs_eagerly(engine, tiny_model, recipe):
    class Failing(Replayed):
        def capture(self, body):
            raise RuntimeError("no capture here")

    graphed = Engine("cpu")
    graphed.registry.put(replayed(tiny_model, Failing))
    assert graphed.run(recipe()).tokens == engine.run(recipe()).tokens
    assert graphed.run(recipe()).warnings == ["CUDA graphs are off: no capture here"]


@pytest.mark.gpu
@needs_cuda
@pytest.mark.parametrize("dtype", oracle.TOLERANCE)
@pytest.mark.parametrize(
    ("family", "config"),
    [("mistral", {"sliding_window": 3, "head_dim": 128}), ("qwen3", {"head_dim": 24})],
    ids=["mistral", "qwen3"],
)
def test_real_graphs_score_every_node_as_its_own_path(tmp_path, family, config, dtype):
    model = oracle.load(folder := tiny.save(tmp_path, family, **config), "cuda", dtype)
    oracle.assert_scores_trees(one_request_a_pass(model), folder, oracle.TOLERANCE[dtype])

    # A long chain, read in passes of several sizes.
    tree, source, tip, rng = Tree(model), oracle.plain(folder), None, random.Random(0)
    for count in (65, 65, 30, 65, 13, 1, 7):
        nodes = tree.extend([rng.randrange(3, tiny.WIDTH) for _ in range(count)], tip)
        (scores,), tip = model.forward([Request(tree, nodes)]), nodes[-1]
        expected = oracle.alone(source, [node.token for node in tip.path()])[0]
        oracle.assert_close(scores.logits[-1], expected, oracle.TOLERANCE[dtype])
    assert model.failure is None


@pytest.mark.gpu
@needs_cuda
def test_real_graphs_give_the_cpus_tokens(engine, tiny_model, tiny_eagle, recipe):
    gpu = Engine("cuda", "float32", heads=[tiny_eagle])
    for strategy in (
        {"type": "sample"},
        {"type": "speculative", "drafter": {"type": "auto"}, "nodes": 64},
    ):
        assert gpu.run(recipe(strategy=strategy)).tokens == engine.run(recipe()).tokens
    assert gpu.registry.model(tiny_model).failure is None
