"""The server's cache of runs: traces and their logits, each within a byte budget."""

import threading
from collections import ChainMap
from collections.abc import Iterator, MutableMapping, Sequence

from cachetools import LRUCache

from engine import LIMITS, DecodingError
from engine.extend import Row
from playground.runs.recordings import Recording
from playground.runs.run import StoredRun


class RunMissing(LookupError):
    """The cache lacks the runs whose ids are the arguments. The browser has what rebuilds them."""


def _trace_bytes(run: StoredRun) -> int:
    """An estimate, from the measured size of the Python objects in a table."""
    steps = run.trace.steps
    # The steps of a search share the choices that their texts have in common.
    tables = {id(choice.table): choice.table for step in steps for choice in step.choices}
    columns = sum(len(table.columns) + 1 for table in tables.values())
    columns += sum(len(step.search.hypotheses) for step in steps if step.search) // 2
    columns += sum(len(step.round.nodes) for step in steps if step.round) // 2
    return min(LIMITS.trace_bytes, 2_000 * columns + 500 * len(run.trace.pieces) + 10_000)


def all_logits_fit(width: int, positions: int) -> bool:
    """Whether a run's logits, in float32, leave room for other runs'."""
    return 4 * width * positions < LIMITS.logit_bytes / 2


def leading_rows(width: int) -> int:
    """How many rows of a scored text are stored, so that two such texts leave room for others."""
    return max(1, LIMITS.logit_bytes // 3 // (4 * width))


class RunStore:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pinned: dict[str, StoredRun] = {}
        self._runs: LRUCache[str, StoredRun] = LRUCache(LIMITS.trace_bytes, _trace_bytes)
        self._rows: LRUCache[tuple[str, int], Row] = LRUCache(
            LIMITS.logit_bytes, lambda row: min(row.nbytes, LIMITS.logit_bytes)
        )

    def logits_of(self, id: str, only_leading: bool = False) -> MutableMapping[int, Row]:
        """With `only_leading`, a row past the `leading_rows` is dropped as it is put in."""
        return _Rows(id, self._rows, self._lock, only_leading)

    def add_recorded(self, recording: Recording) -> None:
        trace, logits, masks = recording.load()
        run = StoredRun(
            recording.id,
            trace,
            ChainMap(self.logits_of(recording.id), logits),
            companion=recording.companion,
            origin="recorded example",
            masks=masks,
        )
        self.pin(run)

    def pin(self, run: StoredRun) -> None:
        """Hold it outside the budget, so that it is never evicted."""
        self._pinned[run.id] = run

    def put(self, run: StoredRun) -> None:
        with self._lock:
            self._runs[run.id] = run

    def put_together(self, runs: Sequence[StoredRun]) -> None:
        """Runs that are of use only if none evicts another."""
        if (size := sum(map(_trace_bytes, runs))) > self._runs.maxsize:
            raise DecodingError(
                f"These traces would take {size:,} bytes in memory, over the limit of "
                f"{self._runs.maxsize:,}. Open fewer at a time."
            )
        for run in runs:
            self.put(run)

    def get(self, id: str | None) -> StoredRun | None:
        with self._lock:
            return self._pinned.get(id or "") or self._runs.get(id or "")

    def require(self, *ids: str) -> list[StoredRun]:
        found = {id: run for id in ids if (run := self.get(id))}
        if missing := [id for id in ids if id not in found]:
            raise RunMissing(*missing)
        return [found[id] for id in ids]


class _Rows(MutableMapping[int, Row]):
    """One run's part of the shared store. Any row may be gone by the time it is asked for."""

    def __init__(
        self,
        id: str,
        rows: LRUCache[tuple[str, int], Row],
        lock: "threading.Lock",
        only_leading: bool,
    ) -> None:
        self._id, self._rows, self._lock, self._only_leading = id, rows, lock, only_leading

    def __getitem__(self, position: int) -> Row:
        with self._lock:
            return self._rows[self._id, position]

    def __setitem__(self, position: int, row: Row) -> None:
        if self._only_leading and position >= leading_rows(len(row)):
            return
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
