"""An automaton for people to read: over characters, minimised, with its literal runs folded."""

from collections import defaultdict
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import numpy as np

from engine.constraints.characters import describe, single
from engine.constraints.language import split
from engine.constraints.ranges import Ranges, merged
from engine.constraints.regular import START, Automaton

_SPACE = ((32, 32),)
OPTIONAL_SPACE = "·?"
Moves = dict[int, dict[int, Ranges]]  # by state: the characters that lead to each target


def equivalent(automaton: Automaton) -> list[int]:
    """For each state, a number shared by those that admit the same texts (Hopcroft, 1971)."""
    table = automaton.table
    letters = {column.tobytes(): column for column in table.T}.values()
    sources: list[list[tuple[int, int]]] = [[] for _ in table]
    for letter, column in enumerate(letters):
        for state in np.flatnonzero(column).tolist():
            sources[column[state]].append((letter, state))
    block_of = [int(state in automaton.finals) for state in range(len(table))]
    blocks = [{s for s in range(START, len(table)) if block_of[s] == kind} for kind in (0, 1)]
    waiting = {0, 1}
    while waiting:
        entering = defaultdict(list)
        for letter, state in (pair for target in blocks[waiting.pop()] for pair in sources[target]):
            entering[letter].append(state)
        for states in entering.values():
            touched = defaultdict(set)
            for state in states:
                touched[block_of[state]].add(state)
            for number, part in touched.items():
                if len(part) < len(blocks[number]):
                    blocks[number] -= part
                    blocks.append(part)
                    for state in part:
                        block_of[state] = len(blocks) - 1
                    smaller = number in waiting or len(part) <= len(blocks[number])
                    waiting.add(len(blocks) - 1 if smaller else number)
    return block_of


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    parts: tuple[str, ...]  # what each step along it takes

    @property
    def label(self) -> str:
        return "".join(self.parts)


@dataclass
class Walk:
    """Where a text leads: a node, or else so many parts along an edge."""

    node: int | None = 0
    along: tuple[int, int] | None = None
    steps: list[tuple[int, int] | None] = field(
        default_factory=list
    )  # each character's edge and part


class Diagram:
    """Node 0 is the start. `OPTIONAL_SPACE` in a label stands for a state of its own."""

    def __init__(self, automaton: Automaton) -> None:
        self._table = automaton.table
        self._state = equivalent(automaton)
        moves, finals = self._over_characters(automaton)
        self.states = len(moves)
        spaced = self._fold_spaces(moves, finals)
        entries = defaultdict(list)
        for outgoing in moves.values():
            for target, ranges in outgoing.items():
                entries[target].append(ranges)

        def inner(state: int) -> bool:
            ways = [*entries[state], *moves[state].values()]
            alone = len(entries[state]) == len(moves[state]) == 1 and state not in finals
            return alone and state != self._state[START] and None not in map(single, ways)

        self._node = {state: n for n, state in enumerate(s for s in moves if not inner(s))}
        self.finals = {self._node[state] for state in finals if state in self._node}
        self.edges: list[Edge] = []
        self._part: dict[tuple[int, int], tuple[int, int]] = {}
        for source, number in self._node.items():
            for target in moves[source]:
                state, parts = source, list[str]()
                while True:
                    self._part[state, target] = (len(self.edges), len(parts))
                    parts.append(
                        OPTIONAL_SPACE * (state in spaced) + describe(moves[state][target])
                    )
                    if target in self._node:
                        break
                    state, target = target, next(iter(moves[target]))
                self.edges.append(Edge(number, self._node[target], tuple(parts)))

    @classmethod
    def of(cls, automaton: Automaton) -> "Diagram":
        if automaton not in _DRAWN:
            _DRAWN[automaton] = cls(automaton)
        return _DRAWN[automaton]

    def __len__(self) -> int:
        return len(self._node)

    def _over_characters(self, automaton: Automaton) -> tuple[Moves, set[int]]:
        moves: Moves = {}
        order, seen = [START], {self._state[START]}
        for state in order:
            targets = defaultdict(list)
            for first, last, target in automaton.characters(state):
                targets[self._state[target]].append((first, last))
                if self._state[target] not in seen:
                    seen.add(self._state[target])
                    order.append(target)
            moves[self._state[state]] = {
                target: merged(ranges) for target, ranges in targets.items()
            }
        return moves, {self._state[state] for state in automaton.finals}

    def _fold_spaces(self, moves: Moves, finals: set[int]) -> set[int]:
        """JSON's optional spaces would double the nodes. Returns the states that may take one."""
        entries: dict[int, int] = defaultdict(int, {self._state[START]: 1})
        for target in (target for outgoing in moves.values() for target in outgoing):
            entries[target] += 1
        twin = {}
        for state, outgoing in moves.items():
            after = next((target for target, ranges in outgoing.items() if ranges == _SPACE), state)
            others = {target: ranges for target, ranges in outgoing.items() if target != after}
            if (
                after != state
                and entries[after] == 1
                and moves[after] == others
                and not finals & {state, after}
            ):
                twin[after] = state
        for after, state in twin.items():
            del moves[after], moves[state][after]
        self._state = [twin.get(state, state) for state in self._state]
        return set(twin.values())

    def walk(self, data: bytes) -> Walk:
        """Over the whole characters of `data`, which the automaton admits."""
        walk, state = Walk(), START
        for char in split(data)[0].decode():
            before = self._state[state]
            for byte in char.encode():
                state = self._table.item(state, byte)
            # An optional space moves nowhere.
            walk.steps.append(step := self._part.get((before, self._state[state])))
            if step is not None:
                walk.node = self._node.get(self._state[state])
                walk.along = (step[0], step[1] + 1) if walk.node is None else None
        return walk


_DRAWN: WeakKeyDictionary[Automaton, Diagram] = WeakKeyDictionary()
