"""What the studies share."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from typing import TypeVar

from engine.api import Engine
from engine.loop import Stream
from engine.recipe import Recipe
from engine.trace import Trace

T = TypeVar("T")
# It yields the share that is done, and returns its answer. Closing it stops its runs.
Study = Generator[float, None, T]


def complete(study: Study[T]) -> T:
    """The answer of `study`, for a caller with no use for its progress."""
    while True:
        try:
            next(study)
        except StopIteration as end:
            answer: T = end.value
            return answer


def together(
    engine: Engine,
    recipes: Sequence[Recipe],
    start: float = 0,
    end: float = 1,
    finished: Callable[[int, Trace], None] | None = None,
) -> Study[list[Trace]]:
    """The traces of `recipes`, run in shared passes, as the share goes from `start` to `end`.

    `finished` hears of each run that reached its end, also when the study is closed early.
    """
    streams: list[Stream] = []
    try:
        with ExitStack() as lanes:
            streams += [lanes.enter_context(engine.stream(recipe)) for recipe in recipes]
            longest = max((recipe.max_tokens for recipe in recipes), default=1)
            for steps in zip_longest(*streams):
                written = min(step.position for step in steps if step)
                yield start + (end - start) * written / longest
    finally:
        traces = [stream.trace for stream in streams]
        for number, trace in enumerate(traces):
            if finished and trace.finish not in (None, "cancelled"):
                finished(number, trace)
    return traces
