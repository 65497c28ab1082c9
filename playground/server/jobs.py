"""Jobs: each takes its turn, works in a thread, and is reported to the browser as it goes."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import nullcontext
from contextvars import copy_context
from typing import Any

from engine import Engine
from playground.features.base.drawing import explain
from playground.runs.task import REPORT_SECONDS, Stopped, Task
from playground.server.queue import AdmissionQueue

_LOOK_SECONDS = 0.03


class Jobs:
    def __init__(self, engine: Engine) -> None:
        self.tasks: dict[str, Task] = {}
        self.queue = AdmissionQueue()
        # A slow server must not keep the visitors of other models waiting.
        self._server_queues = {name: AdmissionQueue() for name in engine.registry.servers}

    def pace(self) -> float:
        """Seconds between reports. Drawing takes cores from the model, so a crowd gets fewer."""
        return REPORT_SECONDS * max(1, (1 + self.queue.running) / 2)

    async def reports(
        self, task: Task, work: Callable[[], None], model: str | None
    ) -> AsyncGenerator[dict[str, Any], None]:
        """Reports until `work` is done. It waits in the queue for `model`, if one is named.

        Closing the generator, as a closed page does, stops the work. Waiting here holds none of
        the server's threads, which the views need.
        """
        queue = self._server_queues.get(model or "", self.queue)

        def guarded() -> None:
            try:
                with nullcontext() if model is None else queue.turn(task.wait):
                    work()
            except Stopped:
                pass
            except Exception as error:
                task.problems = explain(error)
            finally:
                task.ended.set()

        task.pace, self.tasks[task.id] = self.pace, task
        # With this context, in which ZeroGPU finds the visitor.
        threading.Thread(target=copy_context().run, args=[guarded], daemon=True).start()
        try:
            await asyncio.sleep(_LOOK_SECONDS)
            while not task.over:
                yield task.report(done=False)
                due = time.monotonic() + self.pace()
                while not task.over and time.monotonic() < due:
                    await asyncio.sleep(_LOOK_SECONDS)
            yield task.report(done=True)
        finally:
            self.tasks.pop(task.id, None)
            if not task.ended.is_set():  # stopping waits for a pass, and this thread may not
                threading.Thread(target=task.stop, daemon=True).start()

    def stop(self, id: str) -> None:
        if task := self.tasks.get(id):
            task.stop()
