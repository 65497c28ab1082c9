"""A draft tree that grows where the text is likeliest to go (EAGLE-2; Li et al., 2024)."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from engine.drafters.base import ROOT, Drafting, Guess, Order
from engine.steps import Shortlist

Advice = dict[int, float]  # next tokens with their probabilities, the likeliest first
T = TypeVar("T")
SHOWN = 5  # of a source's guesses, in the trace


@dataclass(eq=False, slots=True)
class Branch:
    """`chance` is the product of the probabilities on the way here."""

    tokens: tuple[int, ...]  # from the root, which is the token just chosen
    parent: Branch | None = None
    source: str = ""
    q: float = 1.0
    chance: float = 1.0
    grown: bool = False

    @property
    def depth(self) -> int:
        return len(self.tokens) - 1

    def child(self, token: int, q: float, source: str) -> Branch:
        return Branch((*self.tokens, token), self, source, q, self.chance * q)


def likeliest(branches: Sequence[Branch], count: int) -> list[Branch]:
    """No child is likelier than its parent, so these form a tree, with parents first."""
    return heapq.nsmallest(count, branches, key=lambda branch: (-branch.chance, branch.depth))


def legal(order: Order, first: dict[int, T]) -> dict[int, T]:
    """Of the first guesses, those that the constraint allows."""
    chain = order.chain
    if not (chain.masked and first):
        return first
    words = chain.context.vocabulary_for("constraint")
    masked = chain.stages[0].apply(np.zeros(max(len(words), max(first) + 1)), chain.context)
    return {token: each for token, each in first.items() if masked[token] == 0}


def guesses(branches: Sequence[Branch]) -> list[Guess]:
    places: dict[Branch | None, int] = {branch: at for at, branch in enumerate(branches)}
    return [Guess(b.tokens[-1], places.get(b.parent, ROOT), b.source, b.q) for b in branches]


def shortlist(source: str, advice: Advice) -> Shortlist:
    return Shortlist(source=source, tokens=[*advice][:SHOWN], probs=[*advice.values()][:SHOWN])


class Advising(Drafting):
    """A trained drafter at work, which can say what follows any branch."""

    deepest: int  # the depth of its last guesses
    steps: bool  # whether each depth costs it another pass of its own

    def advise(self, order: Order, branches: Sequence[Branch]) -> list[Advice]:
        """A round starts with the root alone. After it come children of advised branches."""
        raise NotImplementedError

    def source(self, depth: int) -> str:
        """What to call its guesses at this depth."""
        raise NotImplementedError
