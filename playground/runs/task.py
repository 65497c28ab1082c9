"""One job's work on the model, and what it has to report."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, TypeVar

from engine import Engine, Recipe, Step, Stream, Trace
from engine.errors import Problem
from engine.studies import Study
from playground.runs.run import SavedRun, StoredRun
from playground.runs.store import RunStore, all_logits_fit
from playground.ui.actions import Set

REPORT_SECONDS = 0.2
T = TypeVar("T")


class Stopped(Exception):
    """The visitor stopped a job that has nothing to show until its end."""


@dataclass
class Task:
    """One job's progress. The browser sees only the latest report, so each one is complete."""

    engine: Engine
    store: RunStore
    id: str
    saved: Mapping[str, SavedRun] = field(default_factory=dict)  # the browser's runs of this tab
    position: int = 0  # of the token that was clicked, if one was
    token: int = 0
    kept: Mapping[str, Any] = field(default_factory=dict)  # its files and runs of this tab, by id
    message: str = ""
    share: float | None = None
    problems: list[Problem] = field(default_factory=list)
    stopped: bool = False
    working: bool = False  # False while it only waits for a model, which nothing can interrupt
    steps: int = 0  # taken so far, by all of its runs
    pace: Callable[[], float] = lambda: REPORT_SECONDS
    ended: threading.Event = field(default_factory=threading.Event)
    # Changes to the page's state, and what the browser is to keep, by id. They change together.
    _outcome: tuple[dict[str, Any], dict[str, Any]] = field(default_factory=lambda: ({}, {}))
    _streams: list[Stream] = field(default_factory=list)

    @property
    def over(self) -> bool:
        return self.ended.is_set() or (self.stopped and not self.working)

    def wait(self, place: int) -> None:
        if self.stopped:
            raise Stopped
        self.progress(f"Waiting: you are number {place} in the queue")

    def progress(self, message: str, share: float | None = None) -> None:
        self.message, self.share = message, share

    def show(
        self,
        changes: Set | None = None,
        runs: Sequence[StoredRun] = (),
        files: Mapping[str, Any] | None = None,
    ) -> None:
        """Store `runs`, and have the browser keep them and `files`, and make `changes`."""
        for run in runs:
            self.store.put(run)
        kept = {run.id: run.saved().model_dump(mode="json") for run in runs}
        changed, earlier = self._outcome
        self._outcome = (
            changed | (changes.as_json()["values"] if changes else {}),
            earlier | kept | dict(files or {}),
        )

    def load(self, model: str) -> None:
        self.engine.load(model, self.progress)

    def prepare(self, recipe: Recipe) -> None:
        """Check `recipe` before any weights load, then load them."""
        if not all(map(self.engine.loaded, recipe.models)):
            self.progress("Reading the tokenizer")
            self.engine.plan(recipe)
            for model in recipe.models:
                self.load(model)
        if self.stopped:
            raise Stopped
        self.working = True

    def start(self, recipe: Recipe, logits: Any = None) -> Stream:
        self.prepare(recipe)
        self.progress("Compiling the constraint" if recipe.constraint else "Reading the prompt")
        self._streams.append(stream := self.engine.stream(recipe, logits))
        if self.stopped:
            stream.cancel()
        return stream

    def study(self, recipe: Recipe, message: str, study: Study[T]) -> T:
        """The answer of `study`, which runs `recipe`'s models."""
        self.prepare(recipe)
        with closing(study):
            while not self.stopped:
                try:
                    self.progress(message, float(next(study)))
                except StopIteration as end:
                    answer: T = end.value
                    return answer
        raise Stopped

    def write(
        self, orders: Sequence[SavedRun], message: str = "Writing"
    ) -> Iterator[list[StoredRun]]:
        """Run `orders` in shared passes. Yields them a few times a second, and at the end."""
        for order in orders:
            self.prepare(order.recipe)
        streams, due = list[Stream](), 0.0

        def so_far(traces: Sequence[Trace]) -> Iterator[list[StoredRun]]:
            if len(traces) == len(orders) and all(trace.steps for trace in traces):
                self.steps = sum(len(trace.steps) for trace in traces)
                pairs = zip(orders, streams, strict=True)
                length = sum(order.steps or stream.max_tokens for order, stream in pairs)
                self.progress(message, min(1, sum(len(trace.tokens) for trace in traces) / length))
                yield [
                    StoredRun(
                        order.id,
                        trace,
                        self.store.logits_of(order.id),
                        frozenset(order.forced),
                        order.stepped,
                        order.companion,
                    )
                    for order, trace in zip(orders, traces, strict=True)
                ]

        try:
            with ExitStack() as running:
                for order in orders:
                    # The verdict on a scored text needs its first rows more than its last.
                    is_scored = order.recipe.strategy.given_text is not None
                    stream = self.start(order.recipe, self.store.logits_of(order.id, is_scored))
                    streams.append(running.enter_context(stream))
                for _ in zip_longest(*map(_at_most, streams, (order.steps for order in orders))):
                    if self.stopped:
                        break
                    if time.monotonic() > due:
                        yield from so_far([stream.trace for stream in streams])
                        due = time.monotonic() + self.pace() * min(2, len(orders))
        except Exception:
            self.stopped = True  # what has been written so far is kept, as after Stop
            yield from so_far([_ended_by_an_error(stream.trace) for stream in streams])
            raise
        yield from so_far([stream.trace for stream in streams])

    def rebuild_logits(self, run: StoredRun, cursor: int) -> None:
        """Bring back a run's logits with one pass over its tokens."""
        tokens, recipe = run.trace.tokens, run.trace.recipe
        # Where they cannot all be kept, end at the one on show, so that it is the last to go.
        fits = all_logits_fit(self.engine.spec(recipe.model).width, len(tokens))
        count = len(run.choices) if fits else cursor + 1
        plain = Recipe.model_fields["strategy"].default
        reading = recipe.replace(
            prefix=tokens[:count],
            max_tokens=count,
            chain=[],
            stop=[],
            constraint=None,
            strategy=recipe.strategy if recipe.strategy.replaces_logits else plain,
        )
        with self.start(reading, run.logits) as stream:
            self.progress("Rebuilding the logits")
            stream.finish()

    def stop(self) -> None:
        self.stopped = True
        for stream in self._streams[:]:
            stream.cancel()

    def report(self, done: bool) -> dict[str, Any]:
        changes, kept = self._outcome
        return {
            "id": self.id,
            "message": self.message,
            "share": self.share,
            "steps": self.steps,
            "changes": changes,
            "kept": kept,
            "problems": [list(problem) for problem in self.problems],
            "done": done,
        }


def _ended_by_an_error(trace: Trace) -> Trace:
    ending = {"finish": "cancelled", "finish_detail": "An error ended it here."}
    return trace if trace.finish else trace.model_copy(update=ending)


def _at_most(stream: Stream, steps: int | None) -> Iterator[Step]:
    for count, step in enumerate(stream, 1):
        if count == steps:
            stream.cancel()
        yield step
