"""The costly half of drawing an automaton: minimising it, and reading it by characters."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

from engine.constraints.ranges import Ranges, merged
from engine.constraints.runs import START, Runs, characters

# What is left to do with the result takes time in proportion to these.
MOST_EDGES, _MOST_RANGES = 12_000, 20_000


class ByteAutomaton(Protocol):
    @property
    def runs(self) -> Sequence[Runs]: ...

    @property
    def finals(self) -> Collection[int]: ...


class _Given(NamedTuple):
    runs: Sequence[Runs]
    finals: Collection[int]


def equivalent(automaton: ByteAutomaton) -> list[int]:
    """For each state, a number shared by those that admit the same texts (Hopcroft, 1971)."""
    runs = automaton.runs
    # The bytes between two cuts lead the same way from every state, so they are one letter.
    cuts = sorted({cut for first, last, _ in itertools.chain(*runs) for cut in (first, last + 1)})
    letter_at = {cut: letter for letter, cut in enumerate(cuts)}
    sources: list[list[tuple[range, int]]] = [[] for _ in runs]
    for state, leaving in enumerate(runs):
        for first, last, target in leaving:
            sources[target].append((range(letter_at[first], letter_at[last + 1]), state))
    block_of = [int(state in automaton.finals) for state in range(len(runs))]
    blocks = [{s for s in range(START, len(runs)) if block_of[s] == kind} for kind in (0, 1)]
    waiting = {0, 1}
    while waiting:
        entering = defaultdict(list)
        for letters, state in (pair for each in blocks[waiting.pop()] for pair in sources[each]):
            for letter in letters:
                entering[letter].append(state)
        for states in dict.fromkeys(map(tuple, entering.values())):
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


def minimal(runs: Sequence[Runs], finals: Sequence[int]) -> dict[str, Any] | None:
    """The minimal automaton over characters; None if it is too large to draw.

    `blocks` gives each byte state its state there. `moves` lists those states from the start
    outwards, each with its targets and the index in `sets` of the characters that lead to them.
    """
    blocks = equivalent(_Given(runs, set(finals)))
    sets: dict[Ranges, int] = {}
    moves, edges, order, seen = [], 0, [START], {blocks[START]}
    for state in order:
        targets = defaultdict(list)
        for first, last, target in characters(runs, state):
            targets[blocks[target]].append((first, last))
            if blocks[target] not in seen:
                seen.add(blocks[target])
                order.append(target)
        leaving = [(to, sets.setdefault(merged(each), len(sets))) for to, each in targets.items()]
        moves.append((blocks[state], leaving))
        if (edges := edges + len(leaving)) > MOST_EDGES:
            return None
    if sum(map(len, sets)) > _MOST_RANGES:
        return None
    return {"blocks": blocks, "moves": moves, "sets": list(sets)}
