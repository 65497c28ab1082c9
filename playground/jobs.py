"""Jobs: each takes its turn, works in a thread, and is reported to the browser as it goes."""

import asyncio
import logging
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from typing import Any

from pydantic import ValidationError

from engine import DecodingError, Engine, problems
from engine.errors import Problem
from playground.protocol import JobRequest
from playground.queue import AdmissionQueue
from playground.runs import Runs
from playground.tasks import REPORT_SECONDS, Stopped, Task

_LOOK_SECONDS = 0.03


class Jobs:
    def __init__(self, engine: Engine, runs: Runs) -> None:
        self._engine, self._runs = engine, runs
        self._tasks: dict[str, Task] = {}
        self.queue = AdmissionQueue()
        self._server_queues = {name: AdmissionQueue() for name in engine.registry.servers}

    def pace(self) -> float:
        """Seconds between reports. Drawing takes cores from the model, so a crowd gets fewer."""
        return REPORT_SECONDS * max(1, (1 + self.queue.running) / 2)

    def run(self, request: JobRequest, work: Callable[[Task], None]) -> Iterator[dict[str, Any]]:
        """Reports until `work` is done. Closing the iterator, as a closed page does, stops it."""
        with self._started(request, work) as task:
            while not task.over:
                yield task.report(done=False)
                task.ended.wait(self.pace())
            yield task.report(done=True)

    async def reports(
        self, request: JobRequest, work: Callable[[Task], None]
    ) -> AsyncGenerator[dict[str, Any], None]:
        """`run`, holding none of the server's threads, which the sliders need."""
        with self._started(request, work) as task:
            await asyncio.sleep(_LOOK_SECONDS)
            while not task.over:
                yield task.report(done=False)
                due = time.monotonic() + self.pace()
                while not task.over and time.monotonic() < due:
                    await asyncio.sleep(_LOOK_SECONDS)
            yield task.report(done=True)

    @contextmanager
    def _started(self, request: JobRequest, work: Callable[[Task], None]) -> Iterator[Task]:
        task = Task(self._engine, self._runs, request, pace=self.pace)

        # A slow server must not keep the visitors of other models waiting.
        queue = self._server_queues.get(str(request.recipe.get("model")), self.queue)

        def guarded() -> None:
            try:
                # Every page that opens asks for a load, which shares no pass.
                with nullcontext() if request.name == "load" else queue.turn(task.wait):
                    work(task)
            except Stopped:
                pass
            except Exception as error:
                task.problems = explain(error)
            finally:
                task.ended.set()

        self._tasks[request.id] = task
        # With this context, in which ZeroGPU finds the visitor.
        threading.Thread(target=copy_context().run, args=[guarded], daemon=True).start()
        try:
            yield task
        finally:
            self._tasks.pop(request.id, None)
            if not task.ended.is_set():  # stopping waits for a pass, and this thread may not
                threading.Thread(target=task.stop, daemon=True).start()

    def stop(self, id: str) -> None:
        if task := self._tasks.get(id):
            task.stop()


def explain(error: Exception) -> list[Problem]:
    """Bad input is the visitor's to mend; anything else is logged for the operator too."""
    if isinstance(error, DecodingError | ValidationError):
        return problems(error)
    logging.getLogger(__name__).error("Unexpected failure", exc_info=error)
    return [Problem("", f"That failed with {type(error).__name__}. The server's log has more.")]
