"""A run as its caller sees it: an iterator over its steps."""

from collections.abc import Callable
from typing import Protocol

from engine.records.steps import Step
from engine.records.trace import Trace
from engine.runtime.plan import Plan
from engine.runtime.trace_builder import TraceBuilder, as_stopped


class Driver(Protocol):
    def drive(self, until: Callable[[], bool]) -> None: ...


class AnyJob(Protocol):
    """A `Job`, or a `RemoteJob` that stands for one in another process."""

    plan: Plan
    builder: TraceBuilder
    cancelled: bool
    error: BaseException | None

    @property
    def done(self) -> bool: ...


class Stream:
    """A run's steps as they are taken. Leaving a `with` block, or dropping it, cancels the run."""

    def __init__(self, scheduler: Driver, job: AnyJob) -> None:
        self._scheduler = scheduler
        self._job = job
        self._taken = 0

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Step:
        job, steps = self._job, self._job.builder.steps
        self._scheduler.drive(lambda: job.done or self._taken < len(steps))
        if self._taken < len(steps):
            self._taken += 1
            return steps[self._taken - 1]
        if job.error is not None:
            raise job.error
        raise StopIteration

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *details: object) -> None:
        self.cancel()

    def __del__(self) -> None:
        self._job.cancelled = True

    def cancel(self) -> None:
        """Stop within one pass. Any thread may call it; it returns once the run has ended."""
        self._job.cancelled = True
        self._scheduler.drive(lambda: self._job.done)

    def finish(self) -> Trace:
        """Run to the end."""
        with self:
            for _ in self:
                pass
        return self.trace

    @property
    def max_tokens(self) -> int:
        """The most tokens that the run can have."""
        return self._job.plan.start.room

    @property
    def trace(self) -> Trace:
        """What has happened so far."""
        return self._job.builder.trace()

    @property
    def stopped_trace(self) -> Trace:
        """What `trace` would be after `cancel`. The run goes on."""
        return as_stopped(self.trace)

    def delta(self, first_step: int, first_pass: int) -> Trace:
        """`trace` from this step and this pass on, with its output not yet validated."""
        return self._job.builder.delta(first_step, first_pass)
