"""Runs kept for the page to look at: traces and their logits, each within a byte budget."""

import secrets
import threading
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

from cachetools import LRUCache

from engine import LIMITS, Recipe, Trace
from engine.extend import Row
from engine.vocabulary import Piece, Vocabulary


@dataclass(frozen=True)
class StoredRun:
    id: str
    trace: Trace
    logits: MutableMapping[int, Row]
    recorded: bool = False  # bundled with the app or opened from a file, not made here
    fork: int = 0  # where it parts from the run that it came from
    given: frozenset[int] = frozenset()  # positions that the visitor forced, here or in a parent
    stepped: bool = False  # its length is that of a press of Step, not a limit that was set
    masks: Mapping[int, Any] | None = None  # of a recorded run, for use before its tokenizer loads
    beside: str | None = None  # the greedy run that a search is drawn against
    bundled: bool = False

    @property
    def edition(self) -> tuple[str, int, str | None]:
        """It changes whenever the trace does."""
        return self.id, len(self.trace.steps), self.trace.finish

    def written(self, position: int) -> bytes:
        """The text before `position`."""
        tokens = (t for t in self.trace.tokens[:position] if t not in self.trace.end_tokens)
        return b"".join(piece.data for piece in map(self.piece, tokens) if not piece.special)

    def piece(self, token: int, vocabulary: Vocabulary | None = None) -> Piece:
        """A token's bytes; its id stands in where no tokenizer is loaded to say."""
        if vocabulary is not None:
            return vocabulary.piece(token)
        return self.trace.pieces.get(token) or Piece(hex=f"#{token}".encode().hex(), special=True)


def same_settings(was: Recipe, now: Recipe) -> bool:
    """Whether `now` picks tokens as `was` did. With no seed of its own it takes the other's."""
    return (was.chain, was.strategy) == (now.chain, now.strategy) and now.seed in (None, was.seed)


def _trace_bytes(run: StoredRun) -> int:
    """An estimate, from the measured size of the Python objects in a table."""
    columns = sum(
        len(choice.table.columns) + 1 for step in run.trace.steps for choice in step.choices
    )
    columns += sum(len(step.search.hypotheses) for step in run.trace.steps if step.search) // 2
    columns += sum(len(step.round.nodes) for step in run.trace.steps if step.round) // 2
    return min(LIMITS.trace_bytes, 2_000 * columns + 500 * len(run.trace.pieces) + 10_000)


class Runs:
    """A run's id cannot be guessed, so only the visitor who made it can reach it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._recorded: dict[str, StoredRun] = {}
        self._runs: LRUCache[str, StoredRun] = LRUCache(LIMITS.trace_bytes, _trace_bytes)
        self._results = LRUCache[str, tuple[object, int]](
            LIMITS.trace_bytes / 4, lambda kept: kept[1]
        )
        self._rows: LRUCache[tuple[str, int], Row] = LRUCache(
            LIMITS.logit_bytes, lambda row: min(row.nbytes, LIMITS.logit_bytes)
        )

    def new_id(self) -> str:
        return secrets.token_urlsafe(16)

    def logits_of(self, id: str) -> MutableMapping[int, Row]:
        return _Rows(id, self._rows, self._lock)

    def add_recorded(
        self, id: str, trace: Trace, logits: dict[int, Row], masks: Mapping[int, Any] | None = None
    ) -> None:
        self._recorded[id] = StoredRun(
            id,
            trace,
            ChainMap(self.logits_of(id), logits),
            recorded=True,
            bundled=True,
            masks=masks,
            beside=f"{id}-greedy",
        )

    def keep(self, result: object, size: int) -> str:
        """Hold what a study found, which takes about `size` bytes."""
        id = self.new_id()
        with self._lock:
            self._results[id] = (result, min(size, int(self._results.maxsize)))
        return id

    def result(self, id: str) -> object:
        with self._lock:
            return self._results.get(id, (None, 0))[0]

    def put(self, run: StoredRun) -> None:
        with self._lock:
            self._runs[run.id] = run

    def get(self, id: str | None) -> StoredRun | None:
        with self._lock:
            return self._recorded.get(id or "") or self._runs.get(id or "")


class _Rows(MutableMapping[int, Row]):
    """One run's part of the shared store. Any row may be gone by the time it is asked for."""

    def __init__(
        self, id: str, rows: LRUCache[tuple[str, int], Row], lock: "threading.Lock"
    ) -> None:
        self._id, self._rows, self._lock = id, rows, lock

    def __getitem__(self, position: int) -> Row:
        with self._lock:
            return self._rows[self._id, position]

    def __setitem__(self, position: int, row: Row) -> None:
        with self._lock:
            self._rows[self._id, position] = row

    def __delitem__(self, position: int) -> None:
        with self._lock:
            del self._rows[self._id, position]

    def __iter__(self) -> Iterator[int]:
        with self._lock:
            return iter([position for id, position in self._rows if id == self._id])

    def __len__(self) -> int:
        return sum(1 for _ in self)
