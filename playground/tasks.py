"""One job's work on the model, and what it has to report."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any, TypeVar

from engine import LIMITS, Engine, Recipe, Step, Stream, Trace
from engine.errors import Problem
from engine.studies import Study
from playground.protocol import JobRequest
from playground.runs import Runs, StoredRun

REPORT_SECONDS = 0.2
_BRANCHES = 100
T = TypeVar("T")


@dataclass(frozen=True)
class RunRequest:
    """A run to make. It takes the logits of its forced tokens from `parent`."""

    recipe: Recipe
    cursor: int = 0
    parent: StoredRun | None = None
    extends: bool = False  # it only adds to `parent`, and so takes its place among the branches
    forces: bool = False  # the token at `cursor` is the visitor's
    stepped: bool = False
    steps: int | None = None  # stop after this many, and show nothing before
    place: int | None = None  # the cursor to open on, in a tab whose cursor is no position


class Stopped(Exception):
    """The visitor stopped a job that has nothing to show until its end."""


@dataclass
class Task:
    """One job's progress. The browser sees only the latest report, so each one is complete."""

    engine: Engine
    runs: Runs
    request: JobRequest
    message: str = ""
    share: float | None = None
    changes: dict[str, Any] = field(default_factory=dict)  # to the tab's state, made once
    action: dict[str, Any] | None = None  # for the browser to take at the end
    problems: list[Problem] = field(default_factory=list)
    stopped: bool = False
    working: bool = False  # False while it only waits for a model, which nothing can interrupt
    tokens: int = 0
    pace: Callable[[], float] = lambda: REPORT_SECONDS
    ended: threading.Event = field(default_factory=threading.Event)
    _streams: list[Stream] = field(default_factory=list)

    @property
    def over(self) -> bool:
        return self.ended.is_set() or (self.stopped and not self.working)

    def wait(self, place: int) -> None:
        if self.stopped:
            raise Stopped
        self.progress(f"Waiting: you are number {place} in line")

    def progress(self, message: str, share: float | None = None) -> None:
        self.message, self.share = message, share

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
        return self._stream(recipe, logits)

    def _stream(self, recipe: Recipe, logits: Any) -> Stream:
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

    def make(self, order: RunRequest) -> None:
        """Run `order`, keeping its trace up to date for the views."""
        id, forced = self.runs.new_id(), len(order.recipe.prefix)
        logits, parent = self.runs.logits_of(id), order.parent
        reusable = parent and not parent.trace.recipe.strategy.replaces_logits
        for position in range(forced) if reusable else ():
            if parent and (row := parent.logits.get(position)) is not None:
                logits[position] = row
        fork = parent.fork if parent and order.extends else order.cursor
        given = {at for at in parent.given if at < order.cursor} if parent else set()
        given |= {order.cursor} if order.forces else set()
        # It replaces a run that it repeats or only adds to. Anything else stays reachable.
        branches = [
            old.id
            for old in map(self.runs.get, self.request.ui.get("branches", []))
            if old
            and (old.recorded or not (_repeats(order, old) or (order.extends and old is parent)))
        ] + [id]

        with self.start(order.recipe, logits) as stream:
            for trace in self.follow(stream, order.steps):
                # Until it has caught up with its parent, the page goes on showing the parent.
                behind = max(
                    order.cursor, len(parent.trace.tokens) if parent and order.extends else 0
                )
                ahead = len(trace.choices) > behind and not order.steps
                if ahead or (trace.finish and trace.steps):
                    self.runs.put(
                        StoredRun(id, trace, logits, False, fork, frozenset(given), order.stepped)
                    )
                    self.tokens = len(trace.tokens)
                    self.progress("Writing", self.tokens / order.recipe.max_tokens)
                    cursor = order.place or min(order.cursor, len(trace.choices) - 1)
                    self.changes = {"run": id, "cursor": cursor, "branches": branches[-_BRANCHES:]}

    def make_together(
        self,
        recipes: Mapping[str, Recipe],
        changes: dict[str, Any],
        steps: int | None = None,
        beside: Mapping[str, str] | None = None,
        stepped: bool = False,
    ) -> None:
        """Run `recipes`, by id, in shared passes with one seed; for at most `steps` steps each."""
        for recipe in recipes.values():
            self.prepare(recipe)
        first = next(iter(recipes.values()))
        seed, due = self.engine.plan(first).recipe.seed, 0.0
        self.progress("Reading the prompt")

        def show() -> None:
            traces = {id: stream.trace for id, stream in streams.items()}
            if all(trace.steps for trace in traces.values()):
                for id, trace in traces.items():
                    logits, other = self.runs.logits_of(id), (beside or {}).get(id)
                    self.runs.put(
                        StoredRun(id, trace, logits, stepped=stepped or bool(steps), beside=other)
                    )
                self.changes, self.tokens = changes, sum(len(t.steps) for t in traces.values())
                self.progress("Writing", self.tokens / len(traces) / first.max_tokens)

        with ExitStack() as lanes:
            streams = {
                id: lanes.enter_context(
                    self._stream(recipe.replace(seed=seed), self.runs.logits_of(id))
                )
                for id, recipe in recipes.items()
            }
            for _ in zip_longest(*(_at_most(stream, steps) for stream in streams.values())):
                if self.stopped:
                    break
                if not steps and time.monotonic() > due:
                    show()
                    due = time.monotonic() + 2 * self.pace()
        show()

    def follow(self, stream: Stream, steps: int | None = None) -> Iterator[Trace]:
        """The trace a few times a second, and once more at the end."""
        due = 0.0
        for step in _at_most(stream, steps):
            if step.seconds >= due:
                due = step.seconds + self.pace()
                yield stream.trace
        yield stream.trace

    def rebuild(self, run: StoredRun, cursor: int) -> None:
        """Bring back a run's logits with one pass over its tokens."""
        tokens = run.trace.tokens
        # Where they cannot all be kept, end at the one on show, so that it is the last to go.
        fits = (
            4 * self.engine.spec(run.trace.recipe.model).width * len(tokens)
            < LIMITS.logit_bytes / 2
        )
        count = len(run.trace.choices) if fits else cursor + 1
        own = run.trace.recipe.strategy
        recipe = run.trace.recipe.replace(
            prefix=tokens[:count],
            max_tokens=count,
            chain=[],
            constraint=None,
            strategy=own if own.replaces_logits else {"type": "greedy"},
        )
        with self.start(recipe, run.logits) as stream:
            self.progress("Rebuilding the logits")
            for _ in self.follow(stream):
                pass

    def stop(self) -> None:
        self.stopped = True
        for stream in self._streams[:]:
            stream.cancel()

    def report(self, done: bool) -> dict[str, Any]:
        return {
            "id": self.request.id,
            "message": self.message,
            "share": self.share,
            "tokens": self.tokens,
            "changes": self.changes,
            "action": self.action,
            "problems": [list(problem) for problem in self.problems],
            "done": done,
        }


def _at_most(stream: Stream, steps: int | None) -> Iterator[Step]:
    for count, step in enumerate(stream, 1):
        if count == steps:
            stream.cancel()
        yield step


def _repeats(order: RunRequest, run: StoredRun) -> bool:
    return order.recipe == run.trace.recipe
