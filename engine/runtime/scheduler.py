"""The scheduler: it batches the requests of all runs into one pass for each model."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakSet

from engine.decoding.run import Run
from engine.errors import DecodingError
from engine.models import device_lock
from engine.models.hub import out_of_memory
from engine.models.tree import Model, Request
from engine.runtime.job import Job, Pending

# Prompt tokens in one pass: many when nobody is kept waiting, few beside runs that are writing.
CHUNK_ALONE = 256
CHUNK_SHARED = 48


class Scheduler:
    """It has no thread of its own: whoever waits for a step takes the next turn, for everyone."""

    def __init__(self) -> None:
        self._jobs: list[Job] = []
        self._runs: WeakSet[Run] = WeakSet()
        self._changed = threading.Condition()
        self._busy = False
        self._pausing = 0  # threads that wait to pause it, and go before the next turn

    def track(self, run: Run) -> None:
        """Count `run`'s models as in use while it lives, so also while others are loading."""
        with self._changed:
            self._runs.add(run)

    def submit(self, *jobs: Job) -> None:
        with self._changed:
            self._jobs += jobs

    def uses(self, model: Model) -> bool:
        with self._changed:
            return any(model in run.models for run in self._runs)

    def end_cancelled(self) -> None:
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
                models = (model for job in jobs if job.run for model in job.run.models)
                with device_lock.using(*(model.info.device for model in models)):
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
        now = time.perf_counter()
        jobs = [job for job in jobs if job.rests_until <= now] or jobs
        for job in jobs:
            if not job.pending and not _shares_a_prompt_being_read(job, jobs):
                with _failing(job):
                    job.resume()
        waiting = [job for job in jobs if job.pending]
        readers = sum(job.prefill is not None for job in waiting)
        size = (CHUNK_ALONE if readers == len(waiting) else CHUNK_SHARED) // max(1, readers)
        batches: dict[Model, list[_Scheduled]] = {}
        for job in waiting:
            for pending in (each for each in job.pending if each.unserved):
                chunk = pending.next_chunk(max(8, size))
                batches.setdefault(chunk.tree.model, []).append(_Scheduled(job, pending, chunk))
        for model, batch in batches.items():
            with _failing(*(each.job for each in batch)):
                _one_pass(model, [each for each in batch if not each.job.done])


class _Scheduled(NamedTuple):
    job: Job
    pending: Pending
    chunk: Request


def _one_pass(model: Model, batch: list[_Scheduled]) -> None:
    if not batch:
        return
    start = time.perf_counter()
    answers = model.forward([each.chunk for each in batch])
    span, runs = (start, time.perf_counter()), len({each.job for each in batch})
    for (job, pending, chunk), scores in zip(batch, answers, strict=True):
        with _failing(job):
            job.receive(pending, chunk, scores, span, runs)


def _shares_a_prompt_being_read(job: Job, jobs: list[Job]) -> bool:
    """If so it waits, and then takes the prompt from the other run's cache."""
    prompt = job.plan.start.chain.context.prompt
    return any(
        other.info is job.info and other.plan.start.chain.context.prompt == prompt
        for other in jobs
        # Every run scores the last prompt token for itself, so that one is not worth the wait.
        if other.prefill and other.prefill.nodes[0].depth < len(prompt) - 1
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
