"""Choosing which guesses get a node."""

import heapq
from collections.abc import Sequence

from engine.drafters.base import ROOT, Guess
from engine.steps import Shortlist


def best_first(levels: Sequence[Shortlist], budget: int, floor: float = 0) -> list[Guess]:
    """The `budget` paths with the highest product of probabilities, one level for each depth.

    That product is the chance that a path is accepted if the levels are independent, so this tree
    has the most accepted tokens to expect. After a node, only its next sibling and its first
    child can be the best that is left. Paths under `floor` are left out.
    """
    guesses: list[Guess] = []
    frontier: list[tuple[float, int, int, int, float]] = []

    def offer(parent: int, depth: int, rank: int, above: float) -> None:
        if depth < len(levels) and rank < len(levels[depth].tokens):
            heapq.heappush(
                frontier, (-above * levels[depth].probs[rank], depth, parent, rank, above)
            )

    offer(ROOT, 0, 0, 1.0)
    while frontier and len(guesses) < budget and -frontier[0][0] >= floor:
        cost, depth, parent, rank, above = heapq.heappop(frontier)
        level = levels[depth]
        guesses.append(Guess(level.tokens[rank], parent, level.source, level.probs[rank]))
        offer(parent, depth, rank + 1, above)
        offer(len(guesses) - 1, depth + 1, 0, -cost)
    return guesses
