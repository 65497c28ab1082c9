"""One job's work on the model, and what it has to report."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

from engine import Engine, Recipe, Stream, Trace, accounts
from engine.accounts import Claim
from engine.errors import Problem
from engine.studies import Study
from playground.runs import writing
from playground.runs.private import without_paths
from playground.runs.run import SavedRun, StoredRun
from playground.runs.shared import (
    Produce,
    SharedWork,
    Stopped,
    Work,
    aside_message,
    waiting_message,
)
from playground.runs.store import RunStore, all_logits_fit
from playground.ui.actions import Set

__all__ = ["REPORT_SECONDS", "Stopped", "Task"]

REPORT_SECONDS = 0.2
T = TypeVar("T")


@dataclass
class Task:
    """One job's progress. The browser sees only the latest report, so each one is complete."""

    engine: Engine
    store: RunStore
    shared: SharedWork
    id: str
    claim: Claim
    known: str = ""  # all that the visitor sent. A path in it is no secret of the server's.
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
    unfinished: Any = None  # see `study`
    pace: Callable[[], float] = lambda: REPORT_SECONDS
    on_over: Callable[[], None] = lambda: None  # it is called when `over` may have changed
    ended: threading.Event = field(default_factory=threading.Event)
    woken: threading.Event = field(default_factory=threading.Event)  # by the work that it follows
    # Changes to the page's state, and what the browser is to keep, by id. They change together.
    _outcome: tuple[dict[str, Any], dict[str, Any]] = field(default_factory=lambda: ({}, {}))
    _streams: list[Stream] = field(default_factory=list)
    _work: Work[Any] | None = None
    _place: ExitStack = field(default_factory=ExitStack)
    _has_place: bool = False

    @property
    def over(self) -> bool:
        return self.ended.is_set() or (self.stopped and not self.working)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Runs and cache entries that are made meanwhile count as this visitor's."""
        with self.claim.active(), self._place:
            yield

    def wait(self, place: int) -> None:
        if self.stopped:
            raise Stopped
        self.progress(waiting_message(place))

    def progress(self, message: str, share: float | None = None) -> None:
        self.message, self.share = message, share

    def show(
        self,
        changes: Set | None = None,
        runs: Sequence[StoredRun] = (),
        files: Mapping[str, Any] | None = None,
    ) -> None:
        """Store `runs`, and have the browser keep them and `files`, and make `changes`."""
        self.store.put(*runs)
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

    def take_turn(self, model: str) -> None:
        """Wait for a place in `model`'s queue, and hold it until the job ends."""
        if not self._has_place:
            self._place.enter_context(self.shared.queue_for(model).turn(self.wait))
            self._has_place, self.claim.served_at = True, accounts.now()

    def start(self, recipe: Recipe, logits: Any = None) -> Stream:
        """A run for this job alone."""
        self.prepare(recipe)
        self.take_turn(recipe.model)
        self.progress(writing.first_message(recipe.constraint is not None))
        self._streams.append(stream := self.engine.stream(recipe, logits))
        if self.stopped:
            stream.cancel()
        return stream

    def study(
        self,
        recipe: Recipe,
        message: str,
        study: Study[T],
        key: Hashable = None,
        *,
        fills: T | None = None,
        is_reusable: Callable[[T], bool] = lambda answer: True,
    ) -> T:
        """The answer of `study`, which runs `recipe`'s models.

        `key` holds all that the answer depends on beside `message` and `recipe`. With one, visitors
        who ask the same question under the same seed share the work, and `study` may never start.
        If it `fills` in its answer as it goes, `unfinished` becomes that of whoever does the work.
        """
        self.prepare(recipe)

        def produce(work: Work[list[T]]) -> Generator[list[T], None, None]:
            work.unfinished = fills
            with closing(study):
                while not work.stopped:
                    try:
                        work.progress("", float(next(study)))
                    except StopIteration as end:
                        yield [end.value]
                        return

        self.progress(message)
        same = None if key is None else self._key([recipe], message, key)
        with self._following(same, recipe.model, produce) as work:
            deque(self._updates(work), maxlen=0)
        self.unfinished = work.unfinished
        if work.error is not None and work.done:
            raise work.error
        if work.latest is None:
            raise Stopped
        if is_reusable(work.latest[0]):
            self.shared.keep(work)
        else:
            self.shared.withhold(work)
        return work.latest[0]

    def write(
        self, orders: Sequence[SavedRun], message: str = "Writing"
    ) -> Iterator[list[StoredRun]]:
        """Run `orders` in shared passes. Yields them a few times a second, and at the end.

        Visitors who order the same runs with the same seeds share the work.
        """
        recipes = [order.recipe for order in orders]
        for recipe in recipes:
            self.prepare(recipe)
        self.progress(message)
        key = self._key(recipes, *(order.steps for order in orders))
        produce = partial(writing.write, self.engine, self.store, orders, self.pace)
        with self._following(key, recipes[0].model, produce) as work:
            for written in self._updates(work):
                if all(trace.finish for trace in written.traces):
                    continue  # it is shown once the work has ended, and its logits are final
                yield self._runs(orders, written.traces, written.logit_ids)
            streams, went_on, last = work.streams, not work.done, work.latest
            if last and went_on:  # for the others. This visitor gets it as far as it has come.
                last = last._replace(traces=[stream.stopped_trace for stream in streams])
        error = None if went_on else work.error
        self.stopped |= error is not None  # what has been written so far is kept, as after Stop
        if last:
            for order, trace, id in zip(orders, *last, strict=True):
                if not went_on:
                    self.store.logits_of(order.id).clear()
                    self.store.copy_logits(id, order.id)
                elif trace.recipe.strategy.resumable:  # a search's rows may be of a later text
                    self.store.copy_logits(id, order.id, len(trace.tokens))
            runs = self._runs(orders, last.traces, [order.id for order in orders])
            yield runs if self.stopped else [replace(run, made_by=work) for run in runs]
        if error is not None:
            raise error

    def _runs(
        self, orders: Sequence[SavedRun], traces: Sequence[Trace], logit_ids: Sequence[str]
    ) -> list[StoredRun]:
        self.steps = sum(len(trace.steps) for trace in traces)
        return [
            StoredRun(
                order.id,
                self.without_paths(trace),
                self.store.logits_of(id),
                frozenset(order.forced),
                order.stepped,
                order.companion,
            )
            for order, trace, id in zip(orders, traces, logit_ids, strict=True)
        ]

    def without_paths(self, trace: Trace) -> Trace:
        warnings = [without_paths(warning, self.known) for warning in trace.warnings]
        return (
            trace if warnings == trace.warnings else trace.model_copy(update={"warnings": warnings})
        )

    def _key(self, recipes: Sequence[Recipe], *more: Hashable) -> Hashable:
        """None for runs that no other visitor can ask for, since their seed has yet to be drawn."""
        if any(recipe.seed is None for recipe in recipes):
            return None
        # A model that is saved again gets a new spec.
        specs = (id(self.engine.spec(model)) for recipe in recipes for model in recipe.models)
        return (*(recipe.model_dump_json() for recipe in recipes), *specs, *more)

    @contextmanager
    def _following(self, key: Hashable, model: str, produce: Produce[T]) -> Iterator[Work[T]]:
        self._place.close()  # the work takes a place of its own
        self._has_place = False
        with self.shared.following(self, key, model, produce) as work:
            self._work = work
            try:
                yield work
            finally:
                self._work, self.share = None, work.share

    def _updates(self, work: Work[T]) -> Iterator[T]:
        """The latest that `work` has to show, until it ends or goes on for others only."""
        shown = None
        while True:
            self.woken.clear()
            if work.done or (self.stopped and not work.stopped):
                return
            work.stop_if_unwanted()
            if (latest := work.latest) is not None and latest is not shown:
                yield (shown := latest)
            self.woken.wait()

    def rebuild_logits(self, run: StoredRun, cursor: int) -> None:
        """Bring back a run's logits with one pass over its tokens."""
        tokens, recipe = run.trace.tokens, run.trace.recipe
        # Where they cannot all be kept, end at the one on show, so that it is the last to go.
        width = self.engine.spec(recipe.model).width
        fits = all_logits_fit(width, len(tokens)) and self.store.has_room(width, len(tokens))
        count = len(run.choices) if fits else cursor + 1
        self.take_turn(recipe.model)
        if all(position in run.logits for position in range(count)):
            return  # all visitors have the same recorded example, and another has rebuilt it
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
        self.woken.set()
        self.on_over()
        for stream in self._streams[:]:
            stream.cancel()

    def report(self, done: bool) -> dict[str, Any]:
        changes, kept = self._outcome
        work = self._work
        message, share = work.status if work else (aside_message(self.claim), self.share)
        return {
            "id": self.id,
            "message": message or self.message,
            "share": share,
            "pace": self.pace(),
            "steps": self.steps,
            "changes": changes,
            "kept": kept,
            "problems": [list(problem) for problem in self.problems],
            "done": done,
        }
