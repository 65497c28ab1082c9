"""The models in memory: loaded on demand, and unloaded when another needs the room."""

import threading
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from engine.errors import DecodingError, quoted
from engine.limits import LIMITS
from engine.memory import give_back
from engine.models.card import Card
from engine.models.hub import Progress, out_of_memory, silent
from engine.models.prefixes import Prefixes
from engine.models.server import Server, ServerModel
from engine.models.tree import Model

if TYPE_CHECKING:
    from engine.models.loading import Loader

_HEADROOM = 1.2  # for caches, activations and the copies made while loading


class Shelf:
    def __init__(
        self,
        device: str | None,
        dtype: str | None,
        fast: bool,
        offered: Sequence[str] | None,
        in_use: Callable[[Model], bool],
        servers: Sequence[Server] = (),
    ) -> None:
        self.servers = {server.label: server for server in servers}
        if len(self.servers) < len(servers):
            raise DecodingError("Two servers have the same name. Give each its own.", "server")
        self.offered = None if offered is None else tuple(dict.fromkeys([*offered, *self.servers]))
        self.prefixes = Prefixes()
        self._settings = (device, dtype, fast)
        self._in_use = in_use
        self._cards: dict[str, Card] = {}
        self._models: dict[str, tuple[Model, int]] = {}  # with their bytes; least recent first
        self._card_lock = threading.Lock()
        self._load_lock = threading.Lock()  # held for a whole load
        self._lock = threading.Lock()

    @cached_property
    def loader(self) -> "Loader":
        with self._card_lock:  # transformers' lazy imports do not survive two threads at once
            from engine.models.loading import Loader

        return Loader.on(*self._settings)

    def card(self, name: str) -> Card:
        if self.offered is not None and name not in self.offered:
            listed = ", ".join(self.offered)
            raise DecodingError(f"Unknown model {quoted(name)}. Choose from: {listed}.", "model")
        if name not in self._cards:
            with self._card_lock:
                if name not in self._cards:
                    server = self.servers.get(name)
                    self._cards[name] = server.card() if server else Card.load(name)
        return self._cards[name]

    def card_at_hand(self, name: str) -> Card | None:
        return self._cards.get(name)

    def model_at_hand(self, name: str) -> Model | None:
        with self._lock:
            return self._models[name][0] if name in self._models else None

    def model(self, name: str, progress: Progress = silent) -> Model:
        with self._lock:
            if name in self._models:
                self._models[name] = self._models.pop(name)
                return self._models[name][0]
        progress("Reading the tokenizer", None)
        card = self.card(name)
        if server := self.servers.get(name):
            progress("Asking the server", None)
            connected = ServerModel(card, server)
            with self._lock:
                return self._models.setdefault(name, (connected, 0))[0]
        with self._load_lock:
            return self.model_at_hand(name) or self._load(card, progress)

    def put(self, model: Model) -> None:
        """Hold a model that was built in memory. It is never unloaded."""
        with self._lock:
            self._cards[model.card.name], self._models[model.card.name] = model.card, (model, 0)

    def _load(self, card: Card, progress: Progress) -> Model:
        size = self.loader.bytes_needed(card)
        self._make_room(card.name, size)
        try:
            model = self.loader.load(card, progress)
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
            message = f"Memory ran out while loading {card.name}. Choose a smaller model."
            raise DecodingError(message, "model") from None
        finally:
            give_back()
        with self._lock:
            self._models[card.name] = (model, size)
        return model

    def _make_room(self, name: str, size: int) -> None:
        with self._lock:
            room = self.loader.free_bytes() / _HEADROOM
            if LIMITS.model_bytes is not None:
                room = min(
                    room, LIMITS.model_bytes - sum(held for _, held in self._models.values())
                )
            idle = {
                key: held for key, (m, held) in self._models.items() if held and not self._in_use(m)
            }
            if size > room + sum(idle.values()):
                raise DecodingError(
                    f"{name} needs {size / 1e6:,.0f} MB of memory, and there is room for "
                    f"{max(0, room + sum(idle.values())) / 1e6:,.0f} MB. Choose a smaller model.",
                    "model",
                )
            for key, held in idle.items():
                if size > room:
                    self.prefixes.forget(self._models.pop(key)[0])
                    room += held
        give_back()
