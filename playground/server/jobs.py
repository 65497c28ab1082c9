"""Jobs: each works in a thread, on its visitor's account, and is reported as it goes."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from engine import LIMITS, DecodingError, Engine, accounts
from engine.accounts import Account, Claim, Withdrawn
from playground.features.base.drawing import explain
from playground.runs.queue import AdmissionQueue
from playground.runs.run import new_id
from playground.runs.shared import SharedWork, Stopped
from playground.runs.store import RunStore
from playground.runs.task import REPORT_SECONDS, Task

UNREAD_SECONDS = 10.0  # after which a job whose reports nobody reads makes way
_FIRST_SECONDS, _SLOWEST_SECONDS = 0.03, 3.0  # until the first report, and between two
_REMEMBERED_VISITORS = 10_000
_UNREAD = "Nobody was reading this job's progress while others needed the model, so it was stopped."


@dataclass(frozen=True)
class Caller:
    """One open page or one client. Its address says nothing, since a class may share one."""

    session: str = field(default_factory=new_id)
    has_unread: Callable[[], bool] = lambda: False  # reports that it was sent and has not fetched


@dataclass(eq=False)
class _Watch:
    """A job that needs a model."""

    account: Account
    queue: AdmissionQueue
    read_at: float  # when its caller last had nothing left to read
    is_read: bool = False  # whether that was so at the latest look


class Jobs:
    def __init__(self, engine: Engine, store: RunStore) -> None:
        self.tasks: dict[str, Task] = {}
        self._engine, self._store, self._shared = engine, store, SharedWork(engine)
        self._accounts: LRUCache[str, Account] = LRUCache(_REMEMBERED_VISITORS)
        self._watches: set[_Watch] = set()
        self._lock = threading.Lock()

    def task(self, id: str, caller: Caller) -> Task:
        with self._lock:
            account = self._accounts.setdefault(caller.session, Account())
        return Task(self._engine, self._store, self._shared, id, Claim(account), pace=self.pace)

    @property
    def is_crowded(self) -> bool:
        return len(self._watches) > LIMITS.running_jobs

    def pace(self) -> float:
        """Seconds between reports. Drawing takes cores from the model, so a crowd gets fewer."""
        count = len(self._watches)
        slower = max(1, (1 + min(count, LIMITS.running_jobs)) / 2, count / 8)
        return min(_SLOWEST_SECONDS, REPORT_SECONDS * slower)

    async def reports(
        self, task: Task, work: Callable[[], None], model: str | None, caller: Caller
    ) -> AsyncGenerator[dict[str, Any], None]:
        """Reports until `work` is done. It counts towards the queue of `model`, if one is named.

        Closing the generator, as a closed page does, stops the work. Waiting here holds none of
        the server's threads, which the views need.
        """
        loop, over = asyncio.get_running_loop(), asyncio.Event()
        watch = _Watch(task.claim.account, self._shared.queue_for(model or ""), accounts.now())

        def notice_the_end() -> None:
            with suppress(RuntimeError):  # the server has shut down
                loop.call_soon_threadsafe(over.set)

        def guarded() -> None:
            try:
                with task.running():
                    if model is not None:
                        self._enter(watch)
                    work()
            except (Stopped, Withdrawn):
                pass
            except Exception as error:
                task.problems = explain(error, task.known)
            finally:
                with self._lock:
                    self._watches.discard(watch)
                task.ended.set()
                notice_the_end()

        async def pause(seconds: float) -> None:
            with suppress(TimeoutError):
                await asyncio.wait_for(over.wait(), seconds)

        task.on_over, self.tasks[task.id] = notice_the_end, task
        # With this context, in which ZeroGPU finds the visitor.
        threading.Thread(target=copy_context().run, args=[guarded], daemon=True).start()
        try:
            await pause(self.pace() / 3 if self.is_crowded else _FIRST_SECONDS)
            while not task.over:
                yield task.report(done=False)
                over.clear()
                if not task.over:
                    await pause(self.pace())
                if not (task.stopped or task.over) and self._must_make_way(watch, caller):
                    task.problems = explain(DecodingError(_UNREAD))
                    _stop_in_a_thread(task)
            yield task.report(done=True)
        finally:
            if self.tasks.get(task.id) is task:
                del self.tasks[task.id]
            if not task.ended.is_set():
                _stop_in_a_thread(task)

    def stop(self, id: str) -> None:
        if task := self.tasks.get(id):
            task.stop()

    def _enter(self, watch: _Watch) -> None:
        with self._lock:
            others = [each for each in self._watches if each.queue is watch.queue]
            own = sum(each.account is watch.account for each in others)
            if len(others) >= LIMITS.running_jobs + LIMITS.waiting_jobs:
                raise DecodingError(
                    f"The queue is full, with {LIMITS.waiting_jobs} waiting. Try again in a moment."
                )
            if own >= LIMITS.running_jobs + LIMITS.waiting_jobs // 2:
                raise DecodingError(f"You have {own} jobs in the queue. Wait for some to end.")
            self._watches.add(watch)

    def _must_make_way(self, watch: _Watch, caller: Caller) -> bool:
        """A program may fetch its answer late. That does no harm until a reader needs the model."""
        watch.is_read = not caller.has_unread()
        if watch.is_read:
            watch.read_at = accounts.now()
        if watch.is_read or accounts.now() - watch.read_at <= UNREAD_SECONDS:
            return False
        with self._lock:
            return any(each.is_read and each.queue is watch.queue for each in self._watches)


def _stop_in_a_thread(task: Task) -> None:
    """Stopping waits for a pass, and the event loop may not."""
    threading.Thread(target=task.stop, daemon=True).start()
