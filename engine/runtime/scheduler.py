"""The scheduler: it batches the requests of many runs into one pass for each model."""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakSet

from engine import accounts
from engine.accounts import Claim, Withdrawn, active_claim
from engine.decoding.run import Run
from engine.errors import DecodingError
from engine.models import device_lock
from engine.models.hub import out_of_memory
from engine.models.tree import Model, Request
from engine.runtime.fair_share import Turn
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
        self._pausing = 0  # threads that wait to pause it
        self._driving = 0  # threads that wait for a step
        self._was_paused = False  # since the last turn. Pauses and turns alternate.
        self._has_newcomer = False  # another visitor has come during this turn, which then ends

    def track(self, run: Run) -> None:
        """Count `run`'s models as in use while it lives, so also while others are loading."""
        with self._changed:
            self._runs.add(run)

    def submit(self, *jobs: Job) -> None:
        with self._changed:
            present = {job.claim.account for job in self._jobs}
            self._has_newcomer |= any(job.claim.account not in present for job in jobs)
            self._jobs += jobs

    def uses(self, model: Model) -> bool:
        with self._changed:
            return any(model in run.models for run in self._runs)

    def end_cancelled(self) -> None:
        """End the runs whose streams were dropped, so that they pin no model."""
        self.drive(lambda: not any(job.cancelled for job in self._jobs))

    @contextmanager
    def paused(self) -> Iterator[None]:
        """No turn is taken meanwhile, so that passes can be timed. It counts as work done."""
        with self._changed:
            self._pausing += 1
            self._changed.wait_for(lambda: not (self._busy or (self._was_paused and self._driving)))
            self._pausing, self._busy, self._was_paused = self._pausing - 1, True, True
        try:
            with _charged(active_claim()):
                yield
        finally:
            with self._changed:
                self._busy = False
                self._changed.notify_all()

    def drive(self, until: Callable[[], bool]) -> None:
        while True:
            with self._changed:
                self._driving += 1
                try:
                    self._changed.wait_for(lambda: until() or self._may_take_a_turn())
                finally:
                    self._driving -= 1
                if until():
                    if self._pausing:
                        self._changed.notify_all()
                    return
                self._busy, jobs = True, self._jobs[:]
                self._was_paused = self._has_newcomer = False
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

    def _may_take_a_turn(self) -> bool:
        return not self._busy and (self._was_paused or not self._pausing)

    def _turn(self, jobs: list[Job]) -> None:
        if unwanted := [job for job in jobs if job.cancelled or job.claim.withdrawn]:
            for job in unwanted:
                if job.cancelled:
                    job.cancel()
                else:
                    job.end(Withdrawn())
            return
        now = time.perf_counter()
        jobs = [job for job in jobs if job.rests_until <= now] or jobs
        turn = Turn(jobs)
        for candidate in turn.candidates():
            job = _reader_of_the_prompt(candidate, jobs) or candidate
            if not job.pending:
                _resume(job)
                if self._has_newcomer:
                    return
            if job.pending:
                turn.take(job)
        turn.close()
        waiting = [job for job in jobs if job in turn.chosen]
        _one_pass_a_model(waiting)
        for job in waiting:
            if not (job.pending or self._has_newcomer):  # or else a later turn resumes it
                _resume(job)


class _Scheduled(NamedTuple):
    job: Job
    pending: Pending
    chunk: Request


def _one_pass_a_model(waiting: list[Job]) -> None:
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


def _one_pass(model: Model, batch: list[_Scheduled]) -> None:
    """Its time is charged to the accounts in proportion to their nodes."""
    for job, _, chunk in batch:
        if model.needs_encoding(chunk.tree) and not job.done:
            with _charged(job.claim), _failing(job):
                job.encode(chunk.tree)
    if not (batch := [each for each in batch if not each.job.done]):
        return
    start, charged_from = time.perf_counter(), accounts.now()
    answers = model.forward([each.chunk for each in batch])
    span, runs = (start, time.perf_counter()), len({each.job for each in batch})
    a_node = (accounts.now() - charged_from) / max(1, sum(len(each.chunk.nodes) for each in batch))
    for (job, pending, chunk), scores in zip(batch, answers, strict=True):
        job.claim.account.charge(a_node * len(chunk.nodes))
        with _failing(job):
            job.receive(pending, chunk, scores, span, runs)


def _resume(job: Job) -> None:
    if not job.done:
        with _charged(job.claim), _failing(job):
            job.resume()


@contextmanager
def _charged(claim: Claim) -> Iterator[None]:
    start = accounts.now()
    try:
        yield
    finally:
        claim.account.charge(accounts.now() - start)


def _reader_of_the_prompt(job: Job, jobs: list[Job]) -> Job | None:
    """Another run that is reading `job`'s prompt. It gets `job`'s turn, and `job` its cache."""
    if job.started:
        return None
    prompt = job.plan.start.chain.context.prompt
    for other in jobs:
        # Every run scores the last prompt token for itself, so that one is not worth the wait.
        is_reading = other.prefill and other.prefill.nodes[0].depth < len(prompt) - 1
        if (
            is_reading
            and other.info is job.info
            and other.plan.start.chain.context.prompt == prompt
        ):
            return other
    return None


@contextmanager
def _failing(*jobs: Job) -> Iterator[None]:
    """An error ends these jobs and is raised to their owners. The others go on."""
    try:
        yield
    except Exception as error:
        failure: Exception = error
        if out_of_memory(error):
            failure = DecodingError("Memory ran out. Try a shorter text or a smaller model.")
        if isinstance(failure, DecodingError):  # or its traceback would keep the KV caches alive
            traceback.clear_frames(error.__traceback__)
        for job in jobs:
            if not job.done:
                job.end(failure)
