"""An engine that checks recipes here, and has a worker run them."""

import contextvars
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from engine.decoding.history import LogitRows
from engine.errors import DecodingError, validated
from engine.limits import ModelName
from engine.models.hub import Progress, silent
from engine.models.spec import DEFAULT_MODEL, ModelInfo
from engine.remote.job import RemoteJob
from engine.remote.messages import LoadOrder, Message, RunOrder, WorkOrder
from engine.runtime.engine import Engine
from engine.runtime.plan import Plan
from engine.runtime.stream import Stream

Call = Callable[
    [WorkOrder], Generator[Message, None, None]
]  # `worker.serve`, in some other process
_ATTEMPTS = 4


class WorkerLost(Exception):
    """A `Call` raises it when its worker has died and another may be had."""


class RemoteEngine(Engine):
    """It loads no weights. Runs that a thread starts before it asks for a step go in one call.

    `ready` are the models that the workers hold already. `settings` are those of `Engine`.
    """

    def __init__(self, call: Call, ready: Sequence[ModelInfo] = (), **settings: Any) -> None:
        super().__init__(**settings)
        self._call, self._ready = call, {info.name: info for info in ready}
        self._unsent = threading.local()
        self._lock = threading.Lock()

    @validated
    def load(self, model: ModelName = DEFAULT_MODEL, progress: Progress = silent) -> ModelInfo:
        if model in self.registry.servers:
            return super().load(model, progress)
        progress("Reading the tokenizer", None)
        self.spec(model)
        if model not in self._ready:
            progress("A worker is loading the model", None)
            self._persist(lambda again: LoadOrder(load=model), partial(self._loaded, model))
        return self._ready[model]

    def add_model(self, name: str, model: Any, tokenizer: Any) -> ModelInfo:
        raise DecodingError(
            "Workers cannot reach a model in this process. Save it with save_pretrained, and give "
            "its folder as the model.",
            "model",
        )

    def _loaded(self, model: str, message: Message) -> bool:
        if "info" in message:
            self._ready[model] = ModelInfo.model_validate_json(message["info"])
        return True

    def loaded(self, model: str) -> ModelInfo | None:
        known = self.registry.loaded_spec(model) and self._ready.get(model)
        return known or super().loaded(model)

    def start(self, runs: Sequence[tuple[Plan, LogitRows | None]]) -> list[Stream]:
        batch: list[RemoteJob] = getattr(self._unsent, "batch", None) or []
        self._unsent.batch, streams = batch, []
        for plan, logits in runs:
            if plan.recipe.model in self.registry.servers:
                streams += super().start([(plan, logits)])
                continue
            job = RemoteJob(plan, self.load(plan.recipe.model), logits, partial(self._send, batch))
            with self._lock:
                batch[:] = [*(each for each in batch if each.wanted), job]
            streams.append(Stream(job, job))
        return streams

    def _send(self, batch: list[RemoteJob]) -> None:
        with self._lock:
            jobs, batch[:] = batch[:], []
        if jobs:
            # ZeroGPU finds the visitor, whose quota pays, in a context variable.
            follow = partial(contextvars.copy_context().run, self._follow, jobs)
            threading.Thread(target=follow, daemon=True).start()

    def _follow(self, jobs: list[RemoteJob]) -> None:
        def order(again: bool) -> RunOrder | None:
            jobs[:] = [job for job in jobs if job.wanted]
            return RunOrder(lanes=[job.lane(again) for job in jobs]) if jobs else None

        def receive(message: Message) -> bool:
            if "lane" in message and (job := jobs[message["lane"]]).wanted:
                job.receive(message)
            return not all(job.cancelled for job in jobs)

        try:
            self._persist(order, receive)
            failure: Exception = DecodingError("The worker ended before the run did. Try again.")
        except Exception as error:
            failure = error
        for job in jobs:
            if job.wanted:
                job.deliver(failure)

    def _persist(
        self, order: Callable[[bool], WorkOrder | None], receive: Callable[[Message], bool]
    ) -> None:
        """Pass on one call's messages while `receive` wants more; if its worker dies, another's."""
        for attempt in range(_ATTEMPTS):
            if (asked := order(attempt > 0)) is None:
                return
            try:
                with closing(self._call(asked)) as messages:
                    for message in messages:
                        if "error" in message:
                            raise DecodingError(*message["error"])
                        if not receive(message):
                            break
            except WorkerLost:
                continue
            return
        raise DecodingError(f"{_ATTEMPTS} workers in turn were lost on this run. Try again later.")
