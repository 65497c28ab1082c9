"""Paths that earlier runs have read, kept so that a new run computes only what differs."""

import operator
import threading
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from weakref import WeakSet

from engine import accounts
from engine.accounts import Account, Holding, active_claim, next_to_lose
from engine.errors import validated
from engine.limits import LIMITS
from engine.models.tree import Model, Node, Tree


@dataclass(eq=False)
class _Entry:
    tree: Tree
    tokens: tuple[int, ...]
    slots: tuple[int, ...]
    owner: Account = field(default_factory=lambda: active_claim().account)
    used_at: float = field(default_factory=lambda: accounts.now())

    def is_for(self, model: Model, source: tuple[int, ...]) -> bool:
        """An encoder reads both ways, so nothing carries over to another source."""
        return self.tree.model is model and self.tree.source == source


@validated
def common_length(first: Iterable[Hashable], second: Iterable[Hashable]) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))


class PrefixCache:
    """Bounded in bytes. A visitor who holds more than their share loses their oldest path first."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._retired: WeakSet[Model] = WeakSet()
        self._lock = threading.Lock()

    def remember(self, tree: Tree, leaf: Node) -> None:
        """Offer the path to `leaf`, which has been scored and will not be released."""
        if tree.model in self._retired:
            return
        path = leaf.path()
        new = _Entry(tree, tuple(n.token for n in path), tuple(n.slot for n in path))
        with self._lock:
            self._entries = [
                old
                for old in self._entries
                if not old.is_for(tree.model, tree.source)
                or old.tokens != new.tokens[: len(old.tokens)]
            ]
            self._entries.append(new)
        self.trim()

    def trim(self) -> None:
        """Come back within the limit. A tree goes on growing after its prompt was offered."""
        with self._lock:
            while sum(entry.tree.cache.nbytes for entry in self._entries) > LIMITS.prefix_bytes:
                self._entries.remove(self._next_to_go())

    def _next_to_go(self) -> _Entry:
        """The newest stays if it can, since other runs may be waiting for that prompt."""
        earlier = self._entries[:-1]
        largest = max(self._entries, key=lambda entry: entry.tree.cache.nbytes)
        if largest.tree.cache.nbytes > LIMITS.prefix_bytes:
            return largest
        holdings = {entry.owner: Holding(entry.owner) for entry in earlier}
        for entry in self._entries:
            if held := holdings.get(entry.owner):
                held.nbytes += entry.tree.cache.nbytes
                held.used_at = max(held.used_at, entry.used_at)
        owner = next_to_lose(holdings.values(), LIMITS.prefix_bytes).account
        return next(entry for entry in earlier if entry.owner is owner)

    def open(
        self, model: Model, tokens: Sequence[int], source: tuple[int, ...] = ()
    ) -> tuple[Tree, list[Node]]:
        """A new tree that already holds as many of `tokens` as an earlier one has scored.

        If an earlier one had this `source`, it also holds what the encoder made of that.
        """
        with self._lock:
            lengths = {
                entry: common_length(entry.tokens, tokens)
                for entry in self._entries
                if entry.is_for(model, source)
            }
            best = max(lengths, key=lengths.__getitem__, default=None)
            if best is None or not (lengths[best] or source):
                return Tree(model, source=source), []
            best.used_at = accounts.now()
            cache = best.tree.cache.gather(best.slots[: lengths[best]])
        tree = Tree(model, cache, source)
        return tree, tree.extend(tokens[: lengths[best]], None) if cache else []

    def retire(self, model: Model) -> None:
        """Drop a replaced model's paths, and take none from its last runs, so that it is freed."""
        self._retired.add(model)
        self.forget(model)

    def forget(self, model: Model | None = None) -> None:
        """Drop the paths of one model, or of all."""
        with self._lock:
            self._entries = [e for e in self._entries if model and e.tree.model is not model]
