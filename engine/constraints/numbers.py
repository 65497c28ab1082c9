"""Finding JSON's numbers in a minimal automaton, by their shape.

A number has up to eight states, and four of them each repeat every edge that may follow it. Drawn
as it is, that tangles everything around it.
"""

from collections import defaultdict
from dataclasses import dataclass

from engine.constraints.ranges import Ranges, merged

# By state: what leads to each target. That is a set of characters, or the name of a number.
Moves = dict[int, dict[int, Ranges | str]]
_DIGITS = "0123456789"


@dataclass(frozen=True)
class Shape:
    """An automaton whose first state is its start."""

    moves: dict[str, dict[str, str]]
    finals: tuple[str, ...]


_SIGNED = {
    "start": {"minus": "-", "zero": "0", "whole": _DIGITS[1:]},
    "minus": {"zero": "0", "whole": _DIGITS[1:]},
}
SHAPES = {
    "‹number›": Shape(
        {
            **_SIGNED,
            "zero": {"point": ".", "e": "Ee"},
            "whole": {"whole": _DIGITS, "point": ".", "e": "Ee"},
            "point": {"fraction": _DIGITS},
            "fraction": {"fraction": _DIGITS, "e": "Ee"},
            "e": {"sign": "+-", "exponent": _DIGITS},
            "sign": {"exponent": _DIGITS},
            "exponent": {"exponent": _DIGITS},
        },
        ("whole", "zero", "fraction", "exponent"),
    ),
    "‹integer›": Shape({**_SIGNED, "zero": {}, "whole": {"whole": _DIGITS}}, ("whole", "zero")),
}


def _states_of(shape: Shape, start: int, moves: Moves, finals: set[int]) -> dict[str, int] | None:
    """The state for each of the shape's, if it is there from `start` on, with one way to go on."""
    found, rests = {"start": start}, {}
    for name, leaving in shape.moves.items():
        targets = {taken: target for target, taken in moves[found[name]].items()}
        for to, chars in leaving.items():
            target = targets.pop(merged((ord(char), ord(char)) for char in chars), None)
            if target is None or found.setdefault(to, target) != target:
                return None
        rests[name] = (targets, found[name] in finals)
    after = rests[shape.finals[0]]
    is_exact = all(
        rests[name] == (after if name in shape.finals else ({}, False)) for name in [*found][1:]
    )
    return found if is_exact and len(set(found.values())) == len(found) else None


def fold_numbers(moves: Moves, finals: set[int]) -> dict[int, tuple[int, bool]]:
    """Makes each number one edge, in place. Its complete states become the one at the edge's end.

    Returns, for each state within a number, that end and whether the number is complete there.
    """
    sources = defaultdict(set)
    for state, leaving in moves.items():
        for target in leaving:
            sources[target].add(state)
    within: dict[int, tuple[int, bool]] = {}
    first = next(iter(moves))
    for name, shape in SHAPES.items():
        starts = defaultdict(set)  # an array's first and later items share their number's states
        for state in moves:
            if found := _states_of(shape, state, moves, finals):
                starts[tuple(found.items())[1:]].add(state)
        for named, entries in starts.items():
            states, inner = dict(named), {state for _, state in named}
            end = states[shape.finals[0]]
            has_other_entries = any(sources[state] - inner - entries for state in inner)
            if has_other_entries or inner & {first, *entries, *within}:
                continue
            for state in (*entries, end):
                moves[state] = {to: taken for to, taken in moves[state].items() if to not in inner}
            for state in entries:
                moves[state][end] = name
            for state in inner - {end}:
                del moves[state]
            within |= {state: (end, own in shape.finals) for own, state in named}
    return within
