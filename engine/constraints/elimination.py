"""From an automaton back to a regex, by eliminating its states. It runs in the child."""

from collections.abc import Sequence

from engine.constraints.ranges import Ranges, merged, outside
from engine.constraints.runs import START, Runs, characters, pruned

_LONGEST = 100_000  # characters of a regex; it can grow exponentially with the states
_BEFORE, _AFTER = -1, -2


def regex_of(edges: Sequence[Runs], finals: Sequence[int]) -> str | None:
    """A regex with no assertion for the same texts; None if there are none."""
    ways, ends = _minimal(pruned(edges, finals), set(finals))
    out = {state: {to: _set(ranges) for to, ranges in each.items()} for state, each in ways.items()}
    for state in ends:
        out[state][_AFTER] = ""
    out[_BEFORE] = {START: ""}
    into: dict[int, set[int]] = {state: set() for state in (*out, _AFTER)}
    for state, each in out.items():
        for to in each:
            into[to].add(state)

    def growth(state: int) -> int:
        """How much text is written when each way in is joined to each way out."""
        entering = sum(len(out[source][state]) for source in into[state])
        return entering * len(out[state]) + sum(map(len, out[state].values())) * len(into[state])

    left = set(ways)
    while left:
        left.remove(state := min(sorted(left), key=growth))
        leaving = out.pop(state)
        loop = f"(?:{leaving.pop(state)})*" if state in leaving else ""
        for to in leaving:
            into[to].remove(state)
        for source in sorted(into[state] - {state}):
            entering = out[source].pop(state)
            for to, onward in leaving.items():
                way = entering + loop + onward
                out[source][to] = f"(?:{out[source][to]}|{way})" if to in out[source] else way
                into[to].add(source)
                if len(out[source][to]) > _LONGEST:
                    raise MemoryError
    return out[_BEFORE].get(_AFTER)


def _minimal(runs: list[Runs], finals: set[int]) -> tuple[dict[int, dict[int, Ranges]], set[int]]:
    """Over whole characters, with equivalent states merged by Moore's refinement."""
    steps, order = {START: characters(runs, START)}, [START]
    for state in order:
        for *_, to in steps[state]:
            if to not in steps:
                steps[to] = characters(runs, to)
                order.append(to)
    block, count = {state: int(state in finals) for state in order}, 0

    def ways(state: int) -> dict[int, Ranges]:
        found: dict[int, list[tuple[int, int]]] = {}
        for low, high, to in steps[state]:
            found.setdefault(block[to], []).append((low, high))
        return {to: merged(ranges) for to, ranges in found.items()}

    while True:
        first: dict[object, int] = {}  # a block is named after its first state
        block = {s: first.setdefault((block[s], frozenset(ways(s).items())), s) for s in order}
        if len(first) == count:
            return {state: ways(state) for state in first.values()}, finals & {*first.values()}
        count = len(first)


def _set(ranges: Ranges) -> str:
    def written(ranges: Ranges) -> str:
        return "".join(
            rf"\x{{{low:x}}}" + (rf"-\x{{{high:x}}}" if high > low else "") for low, high in ranges
        )

    if not (others := outside(ranges)):
        return "(?s:.)"
    return min(f"[{written(ranges)}]", f"[^{written(others)}]", key=len)
