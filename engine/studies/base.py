"""What the studies share."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from typing import TypeVar

from engine.errors import DecodingError, quoted
from engine.records.recipe import Recipe
from engine.records.trace import Trace
from engine.runtime.engine import Engine
from engine.runtime.stream import Stream

T = TypeVar("T")
# It yields the share that is done, and returns its answer. Closing it stops its runs.
Study = Generator[float, None, T]


def complete(study: Study[T]) -> T:
    """The answer of `study`, for a caller with no use for its progress."""
    if not isinstance(study, Iterator):
        raise DecodingError(f"Expected a study, such as race(...); got {quoted(study)}.", "study")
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
