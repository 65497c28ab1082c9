"""A front and a worker in one process, with every message pickled on its way."""

import itertools
import pickle

import numpy as np
import pytest

from engine import DecodingError, Engine
from engine.remote import RemoteEngine, serve
from engine.remote.engine import WorkerLost

HOT = [{"type": "temperature", "value": 1.3}, {"type": "mirostat"}]
KINDS = {
    "sample": {"chain": HOT},
    "forced": {"prefix": [300, 301]},
    "constraint": {"constraint": {"type": "regex", "pattern": "[a-z ]{40}"}},
    "beam": {"strategy": {"type": "beam", "beams": 3}},
    "backtrack": {"strategy": {"type": "backtrack", "phrases": ["e"]}},
    "guidance": {"strategy": {"type": "guidance", "negative": "The cat", "scale": 2}},
    "dola": {"strategy": {"type": "dola"}},
    "best_of": {"strategy": {"type": "best_of", "by": "mbr"}},
    "watermark": {"chain": [{"type": "watermark", "scheme": "synthid"}]},
    "healing": {"prompt": "Why is the s", "chat": False, "heal": True},
    "speculative": {
        "strategy": {"type": "speculative", "drafter": {"type": "lookup"}, "accept": "ratio"}
    },
}


class Workers:
    """Each call has an engine of its own. The first few die, after `lives` messages each."""

    def __init__(self, *lives):
        self.lives, self.orders = list(lives), []

    def __call__(self, order):
        life = self.lives.pop(0) if self.lives and "lanes" in order else None
        self.orders += [order] if "lanes" in order else []
        messages = serve(Engine("cpu"), pickle.loads(pickle.dumps(order)))
        for message in itertools.islice(messages, life):
            yield pickle.loads(pickle.dumps(message))
        if life is not None:
            raise WorkerLost


def untimed(trace):
    steps = [step.model_dump(exclude={"seconds", "split"}) for step in trace.steps]
    return trace.text, trace.finish, trace.constraint, trace.pieces, steps


@pytest.mark.parametrize("lives", [(), (4,), (0, 3, 5)], ids=["whole", "lost", "lost thrice"])
@pytest.mark.parametrize("kind", KINDS)
def test_a_run_in_workers_is_the_run_made_here(engine, recipe, kind, lives):
    own, rows, expected = recipe(**KINDS[kind]), {}, {}
    trace = RemoteEngine(Workers(*lives)).run(own, rows)
    assert untimed(trace) == untimed(engine.run(own, expected))
    assert rows.keys() == expected.keys()
    assert all(np.array_equal(rows[at], expected[at]) for at in rows)
    assert sum("worker was lost" in warning for warning in trace.warnings) == len(lives)


@pytest.mark.parametrize("lives", [(), (1,)], ids=["whole", "lost"])
def test_a_text_scored_in_workers_is_the_text_scored_here(engine, recipe, lives):
    text = "z" * 200  # a worker sends each chunk of it in one message, and this has two
    trace = RemoteEngine(Workers(*lives)).score(text, recipe(chain=HOT))
    expected = engine.score(text, recipe(chain=HOT))
    assert (untimed(trace), trace.verdict) == (untimed(expected), expected.verdict)
    assert sum("worker was lost" in warning for warning in trace.warnings) == len(lives)


def test_the_costs_that_a_worker_measured_reach_the_trace(recipe, free_nodes):
    strategy = {"type": "speculative", "drafter": {"type": "auto"}, "nodes": 3}
    trace = RemoteEngine(Workers(4)).run(recipe(strategy=strategy))
    assert trace.recipe.strategy.drafter.costs.verify == (1.0,) * 4
    assert trace.recipe.prefix == ()


def test_a_new_worker_is_given_the_tokens_already_sent(recipe):
    workers = Workers(4)
    trace = RemoteEngine(workers).run(recipe())
    assert (
        f'"prefix":{trace.tokens[:4]}'.replace(" ", "") in workers.orders[1]["lanes"][0]["recipe"]
    )


def test_exact_speculation_goes_on_from_its_text(engine, recipe):
    own = recipe(strategy={"type": "speculative", "drafter": {"type": "auto"}}, max_tokens=30)
    assert RemoteEngine(Workers(4)).run(own).tokens == engine.run(recipe(max_tokens=30)).tokens


def test_lanes_go_in_one_call(engine, recipe):
    workers, lanes = Workers(), [recipe(seed=seed) for seed in range(3)]
    traces = RemoteEngine(workers).compare(lanes)
    assert [trace.tokens for trace in traces] == [engine.run(lane).tokens for lane in lanes]
    assert [len(order["lanes"]) for order in workers.orders] == [3]


def test_a_bad_recipe_costs_no_call_and_endless_losses_are_reported(recipe):
    workers = Workers(0, 0, 0, 0)
    with pytest.raises(DecodingError, match="token ids run"):
        RemoteEngine(workers).run(recipe(prefix=[9999]))
    assert workers.orders == []
    with pytest.raises(DecodingError, match="4 workers in turn were lost"):
        RemoteEngine(workers).run(recipe())


def test_cancelling_keeps_what_was_shown(engine, recipe):
    with RemoteEngine(Workers()).stream(recipe()) as stream:
        next(stream), next(stream)
    assert (stream.trace.finish, stream.trace.tokens) == (
        "cancelled",
        engine.run(recipe()).tokens[:2],
    )
