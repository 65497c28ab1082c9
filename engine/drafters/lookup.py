"""Prompt lookup (Saxena, 2023): guess that the text repeats what followed the same words before."""

from collections.abc import Sequence

import numpy as np

from engine.drafters.base import Draft, Drafter, Drafting, Guess, Order, Supplies
from engine.models.tree import Model

_LONGEST_MATCH = 32
_DRAFT_PER_MATCH = 2  # a longer match is better evidence, so it earns a longer draft


class Lookup(Drafter):
    """Copies what followed the longest earlier match of the text's ending."""

    title = "Prompt lookup"
    type: str = "lookup"

    def start(self, target: Model, supplies: Supplies) -> Drafting:
        return _Copying()


def longest_match(tokens: Sequence[int]) -> tuple[int, int]:
    """The length of the longest ending that also occurs earlier, and where it last ended."""
    text = np.array(tokens)
    ends, length = np.arange(1, len(text)), 0
    while length < _LONGEST_MATCH:
        inside = ends[ends > length]
        longer = inside[text[inside - 1 - length] == text[-1 - length]]
        if not len(longer):
            break
        ends, length = longer, length + 1
    return length, int(ends[-1]) if length else 0


class _Copying(Drafting):
    about = "Lookup copies what followed the longest earlier match, two tokens for each matched."

    def propose(self, order: Order) -> Draft:
        tokens = [*order.chain.context.prompt, *order.chain.context.output]
        length, end = longest_match(tokens)
        guesses = []
        for step in range(min(order.nodes, order.depth, _DRAFT_PER_MATCH * length)):
            tokens.append(tokens[end + step])  # a copy may run on into itself
            guesses.append(Guess(tokens[-1], step - 1, "lookup"))
        if not length:
            return Draft(
                remark="The last token has not appeared before, so there is nothing to copy."
            )
        ending = "token matches" if length == 1 else f"{length} tokens match"
        return Draft(guesses, remark=f"The last {ending} earlier text.")
