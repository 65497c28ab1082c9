"""The one loop: it gathers what every run wants into one pass for each model."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol
from weakref import WeakSet

from engine.errors import DecodingError
from engine.job import Job
from engine.models.hub import out_of_memory
from engine.models.tree import Model, Request
from engine.steps import Step
from engine.strategies.run import Run
from engine.trace import Trace

# Prompt tokens in one pass: many when nobody is kept waiting, few beside runs that are writing.
CHUNK_ALONE = 256
CHUNK_SHARED = 48


class Loop:
    """It has no thread of its own: whoever waits for a step takes the next turn, for everyone."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._runs: WeakSet[Run] = WeakSet()
        self._changed = threading.Condition()
        self._busy = False
        self._pausing = 0  # threads that wait to pause it, and go before the next turn

    def expect(self, run: Run) -> None:
        """Count `run`'s models as in use while it lives, so also while others are loading."""
        with self._changed:
            self._runs.add(run)

    def submit(self, *jobs: Job) -> None:
        with self._changed:
            self._jobs += jobs

    def uses(self, model: Model) -> bool:
        with self._changed:
            return any(model in run.models for run in self._runs)

    def sweep(self) -> None:
        """End the runs whose streams were dropped, so that they pin no model."""
        self.drive(lambda: not any(job.cancelled for job in self._jobs))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No turn is taken meanwhile, so that passes can be timed."""
        with self._changed:
            self._pausing += 1
            self._changed.wait_for(lambda: not self._busy)
            self._pausing, self._busy = self._pausing - 1, True
        try:
            yield
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()

    def drive(self, until: Callable[[], bool]) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: until() or not (self._busy or self._pausing))
                if until():
                    return
                self._busy, jobs = True, self._jobs[:]
            try:
                self._turn(jobs)
            except BaseException as error:  # Ctrl-C may leave any of them half advanced
                for job in jobs:
                    if not job.done:
                        job.end(error)
                raise
            finally:
                with self._changed:
                    self._busy = False
                    self._jobs = [job for job in self._jobs if not job.done]
                    self._changed.notify_all()

    def _turn(self, jobs: list[Job]) -> None:
        if cancelled := [job for job in jobs if job.cancelled]:
            for job in cancelled:
                job.cancel()
            return
        for job in jobs:
            if job.request is None and not _shares_a_prompt_being_read(job, jobs):
                with _failing(job):
                    job.resume()
        passes: dict[Model, list[tuple[Job, Request]]] = {}
        waiting = [job for job in jobs if job.request is not None]
        readers = sum(job.reading for job in waiting)
        size = (CHUNK_ALONE if readers == len(waiting) else CHUNK_SHARED) // max(1, readers)
        for job in waiting:
            chunk = job.next_chunk(max(8, size))
            passes.setdefault(chunk.tree.model, []).append((job, chunk))
        for model, wishes in passes.items():
            with _failing(*(job for job, _ in wishes)):
                _one_pass(model, wishes)


def _one_pass(model: Model, wishes: list[tuple[Job, Request]]) -> None:
    start = time.perf_counter()
    answers = model.grow([request for _, request in wishes])
    end = time.perf_counter()
    for (job, request), scores in zip(wishes, answers, strict=True):
        with _failing(job):
            job.receive(request, scores, start, end, len(wishes))


def _shares_a_prompt_being_read(job: Job, jobs: list[Job]) -> bool:
    """If so it waits, and then takes the prompt from the other run's cache."""
    prompt = job.plan.start.chain.context.prompt
    return any(
        other.info is job.info and other.plan.start.chain.context.prompt == prompt
        for other in jobs
        # Every run scores the last prompt token for itself, so that one is not worth the wait.
        if other.request and other.reading and other.request.nodes[0].depth < len(prompt) - 1
    )


@contextmanager
def _failing(*jobs: Job) -> Iterator[None]:
    """An error ends these jobs and is raised to their owners. The others go on."""
    try:
        yield
    except Exception as error:
        failure: Exception = error
        if out_of_memory(error):
            failure = DecodingError("Memory ran out. Try a shorter text or a smaller model.")
        for job in jobs:
            if not job.done:
                job.end(failure)


class Driver(Protocol):
    def drive(self, until: Callable[[], bool]) -> None: ...


class Work(Protocol):
    """A `Job`, or what stands for one that runs in another process."""

    steps: list[Step]
    cancelled: bool
    error: BaseException | None

    @property
    def done(self) -> bool: ...

    def trace(self) -> Trace: ...

    def news(self, first_step: int, first_pass: int) -> Trace: ...


class Stream:
    """A run's steps as they are taken. Leaving a `with` block, or dropping it, cancels the run."""

    def __init__(self, loop: Driver, job: Work) -> None:
        self._loop = loop
        self._job = job
        self._taken = 0

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Step:
        job = self._job
        self._loop.drive(lambda: job.done or self._taken < len(job.steps))
        if self._taken < len(job.steps):
            self._taken += 1
            return job.steps[self._taken - 1]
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
        self._loop.drive(lambda: self._job.done)

    def finish(self) -> Trace:
        """Run to the end."""
        with self:
            for _ in self:
                pass
        return self.trace

    @property
    def trace(self) -> Trace:
        """What has happened so far."""
        return self._job.trace()

    def news(self, first_step: int, first_pass: int) -> Trace:
        """`trace` without the steps and passes before these, and with its output unjudged."""
        return self._job.news(first_step, first_pass)
