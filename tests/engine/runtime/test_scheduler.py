"""Runs that share the scheduler: their passes, their cancelling and their failures."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from engine import DecodingError
from engine.extend import Stage
from engine.runtime import scheduler

LONG = {"prompt": "zq" * 100, "chat": False}


@pytest.fixture
def breaks(registry):
    """A chain that fails at the third token."""

    class Breaks(Stage):
        type: str = "breaks"

        def apply(self, logits, at):
            return logits * (np.nan if at.position == 2 else 1)

    return [Breaks()]


def test_lanes_read_their_prompt_once_and_share_the_other_passes(cold, recipe, passes):
    traces = cold.compare([recipe(seed=seed) for seed in range(3)])
    assert [count for each in passes for count in each if count > 1] == [
        len(traces[0].prompt_tokens)
    ]
    assert [len(each) for each in passes] == [1, *[3] * 11, 2]
    assert [trace.passes for trace in traces] == [12] * 3
    assert traces[0].timeline[1].runs == 3


def test_a_long_prompt_is_read_in_chunks_while_another_run_writes(cold, recipe, passes):
    alone = cold.run(recipe(**LONG))
    cold.registry.prefix_cache.forget()
    writer = cold.stream(recipe(max_tokens=40))
    next(writer)
    passes.clear()
    with writer, cold.stream(recipe(**LONG)) as reader:
        next(reader)
        assert passes == [[1, scheduler.CHUNK_SHARED]] * 4 + [[1, 200 - 4 * scheduler.CHUNK_SHARED]]
        assert len(writer.trace.tokens) == 6
        trace = reader.finish()
    assert (trace.tokens, trace.passes) == (alone.tokens, 12)
    assert [each.kind for each in trace.timeline] == ["prefill"] * 5 + ["decode"] * 11


def test_many_threads_get_what_each_would_get_alone(engine, recipe):
    recipes = [recipe(seed=n % 4, prompt="Hello " * (1 + n % 3)) for n in range(24)]
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(engine.run, recipes, timeout=120))
    assert [t.tokens for t in together] == [engine.run(each).tokens for each in recipes]


@pytest.mark.parametrize("taken", [0, 3])
def test_cancelling_keeps_what_was_written_and_makes_no_more_passes(cold, recipe, passes, taken):
    stream = cold.stream(recipe())
    tokens = [next(stream).tokens[0] for _ in range(taken)]
    stream.cancel()
    assert list(stream) == []
    assert (stream.trace.finish, stream.trace.tokens, len(passes)) == ("cancelled", tokens, taken)


def test_cancelling_a_finished_run_changes_nothing(engine, recipe):
    stream = engine.stream(recipe())
    trace = stream.finish()
    stream.cancel()
    assert stream.trace == trace


def test_another_thread_can_cancel_in_the_middle_of_a_pass(cold, model, recipe, monkeypatch):
    stream, inside, forward = cold.stream(recipe(max_tokens=200)), threading.Event(), model.forward

    def until_cancelled(requests):
        inside.set()
        while not stream._job.cancelled:
            threading.Event().wait(0.001)
        return forward(requests)

    monkeypatch.setattr(model, "forward", until_cancelled)
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(stream.finish)
        inside.wait(60)
        stream.cancel()
    assert (result.result().finish, result.result().passes) == ("cancelled", 1)


def test_a_dropped_stream_takes_no_part_in_later_passes(cold, recipe, passes):
    next(cold.stream(recipe()))
    cold.run(recipe(seed=2))
    assert [len(each) for each in passes] == [1] * 13


def test_a_lane_goes_on_when_the_run_reading_its_prompt_is_cancelled(cold, recipe):
    expected = cold.run(recipe(**LONG)).tokens
    cold.registry.prefix_cache.forget()
    writer, reader, waiter = (cold.stream(each) for each in [recipe(), *[recipe(**LONG)] * 2])
    with writer:
        next(writer)
        assert (reader.trace.passes, reader.trace.tokens, waiter.trace.passes) == (1, [], 0)
        reader.cancel()
        assert waiter.finish().tokens == expected


def test_a_failure_reaches_its_own_run_only(cold, recipe, breaks):
    broken = cold.stream(recipe(chain=breaks))
    assert cold.run(recipe(prompt="Hello")).finish == "length"
    with pytest.raises(DecodingError, match="after Breaks hold NaN"):
        broken.finish()
    assert len(broken.trace.tokens) == 2


def test_a_failed_comparison_leaves_no_lane_running(cold, recipe, passes, breaks):
    with pytest.raises(DecodingError) as caught:
        cold.compare([recipe(chain=breaks), recipe()])
    passes.clear()
    cold.run(recipe())
    assert passes == [[1]] * 12
    assert "NaN" in str(caught.value)


def test_an_interrupt_leaves_the_engine_usable(cold, model, recipe):
    def interrupt(requests):
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "forward", interrupt)
        with pytest.raises(KeyboardInterrupt):
            cold.run(recipe())
    assert cold.run(recipe()).finish == "length"
