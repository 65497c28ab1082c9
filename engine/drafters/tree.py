"""The one builder of draft trees. It grows where the text is likeliest to go.

This is EAGLE-2's method (Li et al., 2024). A node's value is the product of the draft probabilities
on its path, which estimates the chance that it is accepted. The nodes of highest value are
expanded, all nodes are ranked again, and so on. No child is worth more than its parent, so the best
nodes always form a tree, and it is the tree with the most accepted tokens to expect.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from engine.drafters.base import ROOT, DraftRequest, Guess
from engine.records.speculation import Shortlist

SHOWN = 5  # of a source's guesses, in the trace
T = TypeVar("T")
DraftProbs = dict[int, float]  # next tokens with their probabilities, the likeliest first
Proposals = Mapping[int, tuple[float, str]]  # next tokens, each with its probability and source


@dataclass(eq=False, slots=True)
class Candidate:
    """A node that may get a place in the tree."""

    tokens: tuple[int, ...]  # from the root, which is the token just chosen
    parent: Candidate | None = None
    source: str = ""
    q: float = 1.0  # its draft probability, given its parent
    value: float = 1.0  # the product of `q` along its path
    expanded: bool = False

    @property
    def depth(self) -> int:
        return len(self.tokens) - 1


@dataclass(frozen=True)
class DraftTree:
    root: Candidate
    nodes: list[Candidate]  # by falling value, so parents come first
    had_candidates: bool

    @property
    def guesses(self) -> list[Guess]:
        places: dict[Candidate | None, int] = {node: at for at, node in enumerate(self.nodes)}
        return [Guess(n.tokens[-1], places.get(n.parent, ROOT), n.source, n.q) for n in self.nodes]


# It gets the leaves to expand and the size of the tree so far, and proposes children for each.
Expand = Callable[[Sequence[Candidate], int], Sequence[Proposals]]


def grow_tree(
    request: DraftRequest, expand: Expand, size: Callable[[Sequence[Candidate]], int] = len
) -> DraftTree:
    """`size` says how many of the best candidates are worth a node."""
    root = Candidate(request.chain.context.output[-1:])
    best: list[Candidate] = []
    nodes: list[Candidate] = []
    leaves = [root]
    while leaves:
        floor = best[-1].value if len(best) == request.nodes else 0.0
        for leaf, proposals in zip(leaves, expand(leaves, len(nodes)), strict=True):
            leaf.expanded = True
            allowed = _allowed(request, proposals) if leaf is root else proposals
            best += [
                Candidate((*leaf.tokens, token), leaf, source, q, leaf.value * q)
                for token, (q, source) in allowed.items()
                if leaf.value * q >= floor
            ]
        best = heapq.nsmallest(request.nodes, best, key=lambda each: (-each.value, each.depth))
        nodes = best[: size(best)]
        # A child of the node in the budget's last place could get no place itself.
        parents = nodes[: request.nodes - 1]
        leaves = [node for node in parents if not node.expanded and node.depth < request.depth]
    return DraftTree(root, nodes, bool(best))


def _allowed(request: DraftRequest, first: Mapping[int, T]) -> Mapping[int, T]:
    """The first guesses that the constraint allows. Deeper masks would cost more than they save."""
    chain = request.chain
    if not (chain.masked and first):
        return first
    width = max(len(chain.context.vocabulary_for("constraint")), max(first) + 1)
    masked = chain.apply_mask(np.zeros(width))
    return {token: proposal for token, proposal in first.items() if masked[token] == 0}


def shortlist(source: str, probs: DraftProbs) -> Shortlist:
    return Shortlist(source=source, tokens=[*probs][:SHOWN], probs=[*probs.values()][:SHOWN])
