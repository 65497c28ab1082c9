"""Running recipes side by side, and taking their traces as they grow."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from typing import NamedTuple

from engine import Engine, Step, Stream, Trace
from playground.runs.run import SavedRun, new_id
from playground.runs.shared import Work
from playground.runs.store import RunStore


class Written(NamedTuple):
    traces: Sequence[Trace]
    logit_ids: Sequence[str]  # under which the store has each run's logits. No visitor knows them.


def write(
    engine: Engine,
    store: RunStore,
    orders: Sequence[SavedRun],
    pace: Callable[[], float],
    work: Work[Written],
) -> Generator[Written, None, None]:
    """Yields every `pace` seconds once each run has a step, and at the end, also after an error."""
    ids, streams, due = [new_id() for _ in orders], work.streams, 0.0

    def so_far(traces: Sequence[Trace]) -> Iterator[Written]:
        if len(traces) == len(orders) and all(trace.steps for trace in traces):
            pairs = zip(orders, streams, strict=True)
            length = sum(order.steps or stream.max_tokens for order, stream in pairs)
            work.progress("", min(1, sum(len(trace.tokens) for trace in traces) / length))
            yield Written(traces, ids)

    try:
        with ExitStack() as running:
            for order, id in zip(orders, ids, strict=True):
                recipe = order.recipe
                # The verdict on a scored text needs its first rows more than its last.
                logits = store.logits_of(id, recipe.strategy.given_text is not None)
                store.copy_logits(order.id, id)  # those of its prefix, if a parent had them
                work.progress(first_message(order.recipe.constraint is not None))
                streams.append(running.enter_context(engine.stream(recipe, logits)))
                if work.stopped:
                    streams[-1].cancel()
            for _ in zip_longest(*map(_at_most, streams, (order.steps for order in orders))):
                if work.stopped:
                    break
                if time.monotonic() > due:
                    yield from so_far([stream.trace for stream in streams])
                    due = time.monotonic() + pace() * min(2, len(orders))
    except Exception:
        yield from so_far([_ended_by_an_error(stream.trace) for stream in streams])
        raise
    yield from so_far([stream.trace for stream in streams])


def first_message(has_constraint: bool) -> str:
    return "Compiling the constraint" if has_constraint else "Reading the prompt"


def _ended_by_an_error(trace: Trace) -> Trace:
    ending = {"finish": "cancelled", "finish_detail": "An error ended it here."}
    return trace if trace.finish else trace.model_copy(update=ending)


def _at_most(stream: Stream, steps: int | None) -> Iterator[Step]:
    for count, step in enumerate(stream, 1):
        if count == steps:
            stream.cancel()
        yield step
