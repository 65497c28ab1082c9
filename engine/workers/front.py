"""An engine that checks recipes here, and has a worker run them."""

import contextvars
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from engine.api import Engine
from engine.errors import DecodingError
from engine.loop import Stream
from engine.models.card import DEFAULT_MODEL, ModelInfo
from engine.models.hub import Progress, silent
from engine.plan import Plan
from engine.strategies.run import LogitRows
from engine.workers.mirror import Mirror
from engine.workers.worker import Plain

Call = Callable[[Plain], Generator[Plain, None, None]]  # `worker.serve`, in some other process
_ATTEMPTS = 4


class WorkerLost(Exception):
    """A `Call` raises it when its worker has died and another may be had."""


class Front(Engine):
    """It loads no weights. Runs that a thread starts before it asks for a step go in one call.

    `ready` are the models that the workers hold already. `settings` are those of `Engine`.
    """

    def __init__(self, call: Call, ready: Sequence[ModelInfo] = (), **settings: Any) -> None:
        super().__init__(**settings)
        self._call, self._ready = call, {info.name: info for info in ready}
        self._unsent = threading.local()
        self._lock = threading.Lock()

    def load(self, model: str = DEFAULT_MODEL, progress: Progress = silent) -> ModelInfo:
        if model in self.shelf.servers:
            return super().load(model, progress)
        progress("Reading the tokenizer", None)
        self.card(model)
        if model not in self._ready:
            progress("A worker is loading the model", None)
            self._persist(lambda again: {"load": model}, partial(self._loaded, model))
        return self._ready[model]

    def _loaded(self, model: str, message: Plain) -> bool:
        self._ready[model] = ModelInfo.model_validate_json(message["info"])
        return True

    def loaded(self, model: str) -> ModelInfo | None:
        known = self.shelf.card_at_hand(model) and self._ready.get(model)
        return known or super().loaded(model)

    def start(self, runs: Sequence[tuple[Plan, LogitRows | None]]) -> list[Stream]:
        batch: list[Mirror] = getattr(self._unsent, "batch", None) or []
        self._unsent.batch, streams = batch, []
        for plan, logits in runs:
            if plan.recipe.model in self.shelf.servers:
                streams += super().start([(plan, logits)])
                continue
            mirror = Mirror(plan, self.load(plan.recipe.model), logits, partial(self._send, batch))
            with self._lock:
                batch[:] = [*(each for each in batch if each.wanted), mirror]
            streams.append(Stream(mirror, mirror))
        return streams

    def _send(self, batch: list[Mirror]) -> None:
        with self._lock:
            mirrors, batch[:] = batch[:], []
        if mirrors:
            # ZeroGPU finds the visitor, whose quota pays, in a context variable.
            follow = partial(contextvars.copy_context().run, self._follow, mirrors)
            threading.Thread(target=follow, daemon=True).start()

    def _follow(self, mirrors: list[Mirror]) -> None:
        def order(again: bool) -> Plain | None:
            mirrors[:] = [mirror for mirror in mirrors if mirror.wanted]
            return {"lanes": [mirror.order(again) for mirror in mirrors]} if mirrors else None

        def receive(message: Plain) -> bool:
            if (mirror := mirrors[message["lane"]]).wanted:
                mirror.receive(message)
            return not all(mirror.cancelled for mirror in mirrors)

        try:
            self._persist(order, receive)
            failure: Exception = DecodingError("The worker ended before the run did. Try again.")
        except Exception as error:
            failure = error
        for mirror in mirrors:
            if mirror.wanted:
                mirror.deliver(failure)

    def _persist(
        self, order: Callable[[bool], Plain | None], receive: Callable[[Plain], bool]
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
