"""Paths that earlier runs have read, kept so that a new run computes only what differs."""

import operator
import threading
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from weakref import WeakSet

from engine.errors import validated
from engine.limits import LIMITS
from engine.models.tree import Model, Node, Tree


@dataclass(frozen=True)
class _Entry:
    tree: Tree
    tokens: tuple[int, ...]
    slots: tuple[int, ...]


@validated
def common_length(first: Iterable[Hashable], second: Iterable[Hashable]) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))


class PrefixCache:
    """Bounded in bytes; the oldest path goes first."""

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
                if old.tree.model is not tree.model or old.tokens != new.tokens[: len(old.tokens)]
            ]
            self._entries.append(new)
            while sum(entry.tree.cache.nbytes for entry in self._entries) > LIMITS.prefix_bytes:
                del self._entries[0]

    def open(self, model: Model, tokens: Sequence[int]) -> tuple[Tree, list[Node]]:
        """A new tree that already holds as many of `tokens` as an earlier one has scored."""
        with self._lock:
            matches = [
                entry.slots[: common_length(entry.tokens, tokens)]
                if entry.tree.model is model
                else ()
                for entry in self._entries
            ]
            best = max(range(len(matches)), key=lambda index: len(matches[index]), default=None)
            if best is None or not matches[best]:
                return Tree(model), []
            cache = self._entries[best].tree.cache.gather(matches[best])
        tree = Tree(model, cache)
        return tree, tree.extend(tokens[: len(matches[best])], None) if cache else []

    def retire(self, model: Model) -> None:
        """Drop a replaced model's paths, and take none from its last runs, so that it is freed."""
        self._retired.add(model)
        self.forget(model)

    def forget(self, model: Model | None = None) -> None:
        """Drop the paths of one model, or of all."""
        with self._lock:
            self._entries = [e for e in self._entries if model and e.tree.model is not model]
