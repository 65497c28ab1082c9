"""Building a grammar's states ahead of a run: to find dead ends, and for a finite automaton."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from engine.constraints.grammars.earley import Recognizer, State
from engine.constraints.grammars.network import reachable
from engine.constraints.ranges import LAST

Runs = tuple[tuple[int, int, int], ...]  # the first, the last, and the state that they lead to
# For each length in UTF-8: its first code point, its last, and the high bits of its first byte.
_UTF_8 = ((0, 0x7F, 0), (0x80, 0x7FF, 0xC0), (0x800, 0xFFFF, 0xE0), (0x10000, LAST, 0xF0))


def explore(recognizer: Recognizer, most_states: int, most_work: int) -> bool:
    """Build states, nearest first. Returns whether those were all."""
    for state in recognizer.states:  # the list grows
        if state.number > most_states or recognizer.work > most_work:
            return False
        recognizer.moves(state)
    return True


def dead_ends(recognizer: Recognizer) -> list[State]:
    """The states from which it is certain that no text can be finished."""
    sources = defaultdict(set)
    for state in recognizer.states:
        for target in (state.moves or {}).values():
            sources[target].add(state)
    hopeful = [state for state in recognizer.states if state.accepting or state.moves is None]
    live = set(reachable(hopeful, sources.__getitem__))
    return [state for state in recognizer.states if state not in live]


def byte_automaton(recognizer: Recognizer, most_states: int) -> dict[str, Any] | None:
    """The arguments of an `Automaton` for a recognizer that is explored to its end."""
    network, states = recognizer.network, recognizer.states
    intervals = defaultdict(list)
    for (low, after), member in zip(
        itertools.pairwise([*network.bounds, LAST + 1]), network.classes, strict=True
    ):
        intervals[member].append((low, after - 1))
    edges: list[Runs] = [() for _ in states]

    @functools.cache
    def inside_a_character(runs: Runs, more: int) -> int:
        """The state that reads `more` continuation bytes, whose bits make a number in `runs`."""
        if not more:
            return runs[0][2]
        edges.append(tuple(next_byte(runs, more - 1, 0x80)))
        return len(edges)

    def next_byte(runs: Runs, more: int, marker: int) -> Iterator[tuple[int, int, int]]:
        size, rests = 64**more, defaultdict(list)
        for low, high, target in runs:
            for byte in range(low // size, high // size + 1):
                base = byte * size
                rests[byte].append((max(low - base, 0), min(high - base, size - 1), target))
        each = ((b, inside_a_character(tuple(rest), more)) for b, rest in rests.items())
        return _joined((marker + byte, marker + byte, target) for byte, target in each)

    for state in states:
        moves = (state.moves or {}).items()
        runs = [*_joined(iter(sorted((*r, to.number) for m, to in moves for r in intervals[m])))]
        for more, (first, last, marker) in enumerate(_UTF_8):
            part = [
                (max(a, first), min(b, last), to) for a, b, to in runs if a <= last and b >= first
            ]
            edges[state.number - 1] += (*next_byte(tuple(part), more, marker),)
        if len(edges) > most_states:
            return None
    return {"edges": edges, "finals": [s.number for s in states if s.accepting], "pattern": ""}


def _joined(runs: Iterator[Any]) -> Iterator[tuple[int, int, int]]:
    """Neighbours that lead to the same state, as one run."""
    found: list[tuple[int, int, int]] = []
    for low, high, target in runs:
        if found and found[-1][1:] == (low - 1, target):
            low = found.pop()[0]
        found.append((low, high, target))
    return iter(found)
