"""The server's cache of runs: traces and their logits, each within a byte budget."""

from collections import ChainMap
from collections.abc import Iterator, MutableMapping, Sequence

from engine import LIMITS, DecodingError
from engine.accounts import Claim
from engine.extend import Row
from engine.strategies import Population
from playground.runs.fair_cache import Entry, FairCache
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
    details = (step.detail for step in steps)
    columns += sum(len(each.particles) for each in details if isinstance(each, Population)) // 4
    return min(LIMITS.trace_bytes, 2_000 * columns + 500 * len(run.trace.pieces) + 10_000)


def all_logits_fit(width: int, positions: int) -> bool:
    """Whether a run's logits, in float32, leave room for other runs'."""
    return 4 * width * positions < LIMITS.logit_bytes / 2


def leading_rows(width: int) -> int:
    """How many rows of a scored text are stored, so that two such texts leave room for others."""
    return max(1, LIMITS.logit_bytes // 3 // (4 * width))


class RunStore:
    def __init__(self) -> None:
        self._pinned: dict[str, StoredRun] = {}
        self._runs: FairCache[None, StoredRun] = FairCache(LIMITS.trace_bytes)
        self._rows: FairCache[int, Row] = FairCache(LIMITS.logit_bytes)

    def logits_of(self, id: str, only_leading: bool = False) -> MutableMapping[int, Row]:
        """With `only_leading`, a row past the `leading_rows` is dropped as it is put in."""
        return _Rows(id, self._rows, only_leading)

    def copy_logits(self, source: str, target: str, count: int | None = None) -> None:
        """Give `target` the rows of `source`, or its first `count`. They take no more memory."""
        rows = self.logits_of(target)
        for position in self._rows.keys(source):
            is_wanted = count is None or position < count
            if is_wanted and (row := self._rows.get(source, position)) is not None:
                rows[position] = row

    def has_room(self, width: int, positions: int) -> bool:
        """Whether the active visitor could keep this many rows, beside those of the others."""
        return 4 * width * positions <= self._rows.room()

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

    def put(self, *runs: StoredRun) -> None:
        self._runs.put({(run.id, None): Entry(run, _trace_bytes(run), run.trace) for run in runs})

    def put_together(self, runs: Sequence[StoredRun]) -> None:
        """Runs that are of use only if none evicts another."""
        if (size := sum(map(_trace_bytes, runs))) > self._runs.capacity:
            raise DecodingError(
                f"These traces would take {size:,} bytes in memory, over the limit of "
                f"{self._runs.capacity:,}. Open fewer at a time."
            )
        with Claim().active():  # a route knows no visitor, so each file counts as one
            self.put(*runs)

    def get(self, id: str | None) -> StoredRun | None:
        return self._pinned.get(id or "") or self._runs.get(id or "", None)

    def require(self, *ids: str) -> list[StoredRun]:
        found = {id: run for id in ids if (run := self.get(id))}
        if missing := [id for id in ids if id not in found]:
            raise RunMissing(*missing)
        return [found[id] for id in ids]


class _Rows(MutableMapping[int, Row]):
    """One run's part of the shared store. Any row may be gone by the time it is asked for."""

    def __init__(self, id: str, rows: FairCache[int, Row], only_leading: bool) -> None:
        self._id, self._rows, self._only_leading = id, rows, only_leading

    def __getitem__(self, position: int) -> Row:
        if (row := self._rows.get(self._id, position)) is None:
            raise KeyError(position)
        return row

    def __setitem__(self, position: int, row: Row) -> None:
        if not (self._only_leading and position >= leading_rows(len(row))):
            self._rows.put({(self._id, position): Entry(row, row.nbytes, row)})

    def __delitem__(self, position: int) -> None:
        self._rows.remove(self._id, position)

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows.keys(self._id))

    def __len__(self) -> int:
        return len(self._rows.keys(self._id))

    def clear(self) -> None:
        for position in self:
            del self[position]
