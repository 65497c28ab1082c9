"""Paths that earlier runs have read, kept so that a new run computes only what differs."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

from engine.limits import LIMITS
from engine.models.tree import Model, Node, Tree


@dataclass(frozen=True)
class _Entry:
    tree: Tree
    tokens: tuple[int, ...]
    slots: tuple[int, ...]


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


class Prefixes:
    """Bounded in bytes; the oldest path goes first."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._lock = threading.Lock()

    def remember(self, tree: Tree, leaf: Node) -> None:
        """Offer the path to `leaf`, which has been scored and will not be released."""
        path = leaf.path()
        new = _Entry(tree, tuple(n.token for n in path), tuple(n.slot for n in path))
        with self._lock:
            self._entries = [
                old
                for old in self._entries
                if old.tree.model is not tree.model or old.tokens != new.tokens[: len(old.tokens)]
            ]
            self._entries.append(new)
            while sum(entry.tree.memory.nbytes for entry in self._entries) > LIMITS.prefix_bytes:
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
            memory = self._entries[best].tree.memory.gather(matches[best])
        tree = Tree(model, memory)
        return tree, tree.extend(tokens[: len(matches[best])], None) if memory else []

    def forget(self, model: Model | None = None) -> None:
        """Drop the paths of one model, or of all."""
        with self._lock:
            self._entries = [e for e in self._entries if model and e.tree.model is not model]
