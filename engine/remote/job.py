"""A run in a worker, as seen from here. It builds the trace from the worker's deltas."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from engine.decoding.history import LogitRows, drop_rows_from
from engine.models.spec import ModelInfo
from engine.records.steps import Pass, Step
from engine.records.trace import Trace
from engine.remote.messages import Delta, Lane
from engine.runtime.plan import Plan
from engine.runtime.trace_builder import STOPPED, Status, TraceBuilder


@dataclass(frozen=True)
class _Update:
    status: Status
    steps: list[Step]
    passes: list[Pass]
    logits: dict[int, bytes]


class RemoteJob:
    """The worker runs ahead, and its updates wait here until the stream's owner asks for a step.

    One thread calls `lane` and `receive`; any may call the rest.
    """

    def __init__(
        self, plan: Plan, info: ModelInfo, logits: LogitRows | None, send: Callable[[], None]
    ) -> None:
        self.plan, self._logits, self._send = plan, logits, send
        self.cancelled = False
        self.error: BaseException | None = None
        self._newest = Status(info, [*info.notes, *plan.warnings])  # that the worker has sent
        self.builder = TraceBuilder(plan, self._newest)
        self._changed = threading.Condition()
        self._arrived: deque[_Update | BaseException] = deque()
        self._received = 0  # steps
        self._to_skip = 0  # steps that a new worker repeats
        self._lost_seconds = 0.0  # that lost workers took
        self._losses: list[str] = []

    @property
    def done(self) -> bool:
        return self.error is not None or self.builder.status.finish is not None

    @property
    def wanted(self) -> bool:
        """Whether the worker still owes it something."""
        return not self.cancelled and self._newest.finish is None

    def lane(self, again: bool) -> Lane:
        """Its part of an order, which goes `again` after a worker was lost.

        A resumable strategy goes on from its text. Any other restarts, and takes the same steps.
        """
        recipe, tokens = self.plan.recipe, tuple(self._newest.tokens)
        resumes = recipe.strategy.resumable and len(tokens) > len(recipe.prefix)
        self._to_skip = len(tokens) if resumes else self._received
        self._lost_seconds = self._newest.seconds
        if again:
            self._losses.append(
                f"A worker was lost after {len(tokens):,} tokens, and another went on from there."
            )
        if resumes:
            recipe = recipe.model_copy(update={"prefix": tokens})
        return Lane(
            recipe=recipe.model_dump_json(),
            prompt=list(self.plan.prompt),
            replies=list(recipe.constraint.compiled().replies) if recipe.constraint else [],
            logits=self._logits is not None,
        )

    def receive(self, message: Delta) -> None:
        delta, late = Trace.model_validate_json(message["news"]), self._lost_seconds
        fresh = delta.steps[self._to_skip :]
        self._to_skip = max(0, self._to_skip - len(delta.steps))
        if not fresh and (delta.steps or not delta.finish):
            return
        if not self._received:  # a worker adds what it measured, such as a drafter's costs
            self.builder.recipe = self.plan.recipe.model_copy(
                update={"strategy": delta.recipe.strategy}
            )
        self._received += len(fresh)
        self._newest = replace(
            Status.of(delta), warnings=delta.warnings + self._losses, seconds=delta.seconds + late
        )
        steps = [step.model_copy(update={"seconds": step.seconds + late}) for step in fresh]
        passes = [each.model_copy(update={"start": each.start + late}) for each in delta.timeline]
        self.deliver(_Update(self._newest, steps, passes, message["logits"]))

    def deliver(self, arrival: _Update | BaseException) -> None:
        with self._changed:
            self._arrived.append(arrival)
            self._changed.notify_all()

    def drive(self, until: Callable[[], bool]) -> None:
        if not self.cancelled:
            self._send()
        with self._changed:
            while not until():
                if self.cancelled:
                    status = replace(self.builder.status, finish="cancelled", finish_detail=STOPPED)
                    self.builder.update(status)
                    self._changed.notify_all()
                elif self._arrived:
                    self._take(self._arrived.popleft())
                else:
                    self._changed.wait()

    def _take(self, arrival: _Update | BaseException) -> None:
        if isinstance(arrival, BaseException):
            self.error = arrival
            return
        self.builder.timeline += arrival.passes
        self.builder.update(arrival.status, arrival.steps)
        if self._logits is not None and arrival.steps:
            drop_rows_from(self._logits, min(step.position for step in arrival.steps))
            for position, data in arrival.logits.items():
                self._logits[position] = np.frombuffer(data, np.float32).copy()
