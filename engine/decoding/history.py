"""What was recorded along a path, and which of it belongs to the text on show."""

from __future__ import annotations

from collections.abc import MutableMapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from engine.limits import LIMITS
from engine.records.choice import Choice
from engine.samplers.maths import Row

LogitRows = MutableMapping[int, Row]  # by output position


@dataclass(eq=False)
class History:
    """A path's last choice, linked to the ones before it. Forks share what they have in common."""

    position: int
    choice: Choice | None  # None where a strategy keeps the record itself
    previous: History | None = field(repr=False)


def diverge(old: History | None, new: History | None) -> tuple[list[History], list[History]]:
    """The entries that only `old` has and those that only `new` has, each in output order."""
    dropped, added = [], []
    while old is not new:
        if new and (old is None or new.position >= old.position):
            added.append(new)
            new = new.previous
        elif old:
            dropped.append(old)
            old = old.previous
    return dropped[::-1], added[::-1]


def drop_rows_from(rows: LogitRows, position: int) -> None:
    for stale in [held for held in rows if isinstance(held, int) and held >= position]:
        rows.pop(stale, None)


class LogitsRecorder:
    """Keeps a caller's `rows` equal to the logits of the text on show.

    A row waits here until its token is part of that text, and returns here if the token is taken
    back. It goes when no path holds its token any more, or when more than `LIMITS.logit_bytes`
    are waiting.
    """

    def __init__(self, rows: LogitRows, forced: int) -> None:
        self._rows = rows
        self._waiting: WeakKeyDictionary[History, Row] = WeakKeyDictionary()
        self._early: dict[
            int, tuple[int, ...]
        ] = {}  # rows stored ahead, and the tokens before each
        self._shown: History | None = None
        drop_rows_from(rows, forced)  # they are left over from another text

    def offer(self, entry: History, logits: Row) -> None:
        self._waiting[entry] = logits.copy()  # a view would pin its whole batch
        while len(self._waiting) > max(1, LIMITS.logit_bytes // logits.nbytes):
            del self._waiting[next(iter(self._waiting))]

    def store_early(self, before: tuple[int, ...], logits: Row) -> None:
        """Store a row past the end of the text on show. It stays only if that text comes to fit."""
        if self._shown is None or len(before) > self._shown.position:
            self._rows[len(before)], self._early[len(before)] = logits.copy(), before

    def show(self, history: History | None, tokens: tuple[int, ...]) -> None:
        dropped, added = diverge(self._shown, history)
        for entry in dropped:
            if (row := self._rows.pop(entry.position, None)) is not None:
                self._waiting[entry] = row
        for entry in added:
            row, early = self._waiting.pop(entry, None), self._early.pop(entry.position, None)
            if early == tokens[: entry.position] and entry.position in self._rows:
                continue
            if row is not None:
                self._rows[entry.position] = row
            elif early is not None:
                self._rows.pop(entry.position, None)
        self._shown = history

    def close(self, finished: bool) -> None:
        """A run that was stopped keeps the rows of the forced tokens that it did not reach."""
        for position in self._early:
            self._rows.pop(position, None)
        self._early.clear()
        if finished:
            drop_rows_from(self._rows, self._shown.position + 1 if self._shown else 0)
