"""An automaton for people to read: over characters, minimised, with its literal runs folded."""

import functools
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from engine.constraints.characters import describe, single
from engine.constraints.language import split
from engine.constraints.numbers import Moves, fold_numbers
from engine.constraints.ranges import Ranges
from engine.constraints.regular import START, Automaton
from engine.constraints.sandbox import Sandbox, TooLarge
from engine.constraints.tasks.drawings import MOST_EDGES, equivalent, minimal

__all__ = ["OPTIONAL_SPACE", "Diagram", "Edge", "Walk", "equivalent"]

_SPACE = ((32, 32),)
OPTIONAL_SPACE = "·?"
_QUICK = 15_000  # transitions over bytes. An automaton with more is minimised in the child process.


@dataclass(frozen=True)
class Edge:
    source: int
    target: int
    parts: tuple[str, ...]  # what each step along it takes

    @property
    def label(self) -> str:
        return "".join(self.parts)


@dataclass
class Number:
    """One that a text holds, whole or in part, from its character `start` on."""

    name: str
    start: int
    text: str = ""


@dataclass
class Walk:
    """Where a text leads: a node, or else so many parts along an edge."""

    node: int | None = 0
    along: tuple[int, int] | None = None
    # Each character's edge and part.
    steps: list[tuple[int, int] | None] = field(default_factory=list)
    number: Number | None = None  # the latest that was drawn as one edge


def _minimal(automaton: Automaton) -> dict[str, Any]:
    runs, finals = automaton.runs, sorted(automaton.finals)
    if np.count_nonzero(automaton.table) <= _QUICK:
        found = minimal(runs, finals)
    else:
        try:
            found = Sandbox().run("drawings.minimal", runs=runs, finals=finals)
        except TooLarge:
            raise TooLarge("It takes too long to minimise, so it is not drawn.") from None
    if found is None:
        raise TooLarge(
            f"It has over {MOST_EDGES:,} edges, or too many sets of characters, so it is not drawn."
        )
    return found


def _fold_spaces(moves: Moves, finals: set[int]) -> dict[tuple[int, int], int]:
    """JSON's optional spaces would double the nodes, so they are taken out of `moves`.

    A space is optional if all that may follow it may also come without it. Returns how many may
    come before the edge from a state to a target.
    """
    spaces: dict[tuple[int, int], int] = defaultdict(int)
    for state in reversed(moves):  # of two spaces in a row, the second goes first
        leaving = moves[state]
        after = next((target for target, taken in leaving.items() if taken == _SPACE), None)
        if after is None or after in moves[after] or finals & {state, after}:
            continue
        if moves[after].items() <= leaving.items():
            del leaving[after]
            spaces.update({(state, target): spaces[after, target] + 1 for target in moves[after]})
    reached = dict.fromkeys([next(iter(moves)), *(to for each in moves.values() for to in each)])
    for state in moves.keys() - reached:
        del moves[state]
    return spaces


class Diagram:
    """Node 0 is the start. `OPTIONAL_SPACE` in a label stands for a state of its own.

    A JSON number is one edge, such as `‹number›`. An automaton that is too large to draw raises
    `TooLarge`.
    """

    def __init__(self, automaton: Automaton) -> None:
        found = _minimal(automaton)
        self._table = automaton.table
        self._state: list[int] = found["blocks"]
        sets: list[Ranges] = [tuple((low, high) for low, high in each) for each in found["sets"]]
        moves: Moves = {s: {to: sets[n] for to, n in leaving} for s, leaving in found["moves"]}
        finals = {self._state[state] for state in automaton.finals}
        self.states = len(moves)
        self._in_number = fold_numbers(moves, finals)
        self._fold_literals(moves, finals, _fold_spaces(moves, finals))

    def _fold_literals(
        self, moves: Moves, finals: set[int], spaces: dict[tuple[int, int], int]
    ) -> None:
        """A state with one character in and one out becomes a part of an edge."""
        entries = defaultdict(list)
        for outgoing in moves.values():
            for target, taken in outgoing.items():
                entries[target].append(taken)

        def inner(state: int) -> bool:
            ways = [*entries[state], *moves[state].values()]
            alone = len(entries[state]) == len(moves[state]) == 1 and state not in finals
            is_literal = all(not isinstance(way, str) and single(way) is not None for way in ways)
            return alone and state != self._state[START] and is_literal

        described = functools.cache(describe)
        self._node = {state: n for n, state in enumerate(s for s in moves if not inner(s))}
        self.finals = {self._node[state] for state in finals if state in self._node}
        self.edges: list[Edge] = []
        self._part: dict[tuple[int, int], tuple[int, int]] = {}
        for source, number in self._node.items():
            for target in moves[source]:
                state, parts = source, list[str]()
                while True:
                    self._part[state, target] = (len(self.edges), len(parts))
                    taken = moves[state][target]
                    label = taken if isinstance(taken, str) else described(taken)
                    parts.append(OPTIONAL_SPACE * spaces[state, target] + label)
                    if target in self._node:
                        break
                    state, target = target, next(iter(moves[target]))
                self.edges.append(Edge(number, self._node[target], tuple(parts)))

    @classmethod
    def of(cls, automaton: Automaton) -> "Diagram":
        """Made once for each automaton, however many requests ask at the same time."""
        with _DRAWING.setdefault(automaton, threading.Lock()):
            if automaton not in _DRAWN:
                try:
                    _DRAWN[automaton] = cls(automaton)
                except TooLarge as error:
                    _DRAWN[automaton] = str(error)
        if isinstance(found := _DRAWN[automaton], str):
            raise TooLarge(found)
        return found

    def __len__(self) -> int:
        return len(self._node)

    def walk(self, data: bytes) -> Walk:
        """Over the whole characters of `data`, which the automaton admits."""
        walk, byte_state = Walk(), START
        drawn = self._state[START]  # an optional space or a further digit does not move it
        for char in split(data)[0].decode():
            was_in_number = self._state[byte_state] in self._in_number
            for byte in char.encode():
                byte_state = self._table.item(byte_state, byte)
            state = self._state[byte_state]
            target, is_complete = self._in_number.get(state, (state, True))
            goes_on = was_in_number and state in self._in_number
            walk.steps.append(
                step := walk.steps[-1] if goes_on else self._part.get((drawn, target))
            )
            if step is None:
                continue
            drawn = target
            walk.node = self._node.get(target) if is_complete else None
            walk.along = (step[0], step[1] + is_complete) if walk.node is None else None
            if state in self._in_number:
                if walk.number is None or not goes_on:
                    name = self.edges[step[0]].label.replace(OPTIONAL_SPACE, "")
                    walk.number = Number(name, len(walk.steps) - 1)
                walk.number.text += char
        return walk


_DRAWN: WeakKeyDictionary[Automaton, Diagram | str] = WeakKeyDictionary()
_DRAWING: "WeakKeyDictionary[Automaton, threading.Lock]" = WeakKeyDictionary()
