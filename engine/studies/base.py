"""What the studies share."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack
from typing import TypeVar

from engine.api import Engine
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


def together(engine: Engine, recipes: Sequence[Recipe], share: float) -> Study[list[Trace]]:
    """The traces of `recipes`, run in shared passes."""
    with ExitStack() as lanes:
        streams = [lanes.enter_context(engine.stream(recipe)) for recipe in recipes]
        for stream in streams:
            for _ in stream:
                yield share
    return [stream.trace for stream in streams]
