"""Drafting with a smaller model that shares the target's tokens (Leviathan et al., 2023)."""

import numpy as np
from pydantic import Field

from engine.drafters.base import Draft, Drafter, Drafting, Guess, Order, Proposing, Supplies
from engine.errors import DecodingError
from engine.limits import Text
from engine.models.card import DEFAULT_MODEL, Card
from engine.models.prefixes import Prefixes, common_length
from engine.models.tree import Model, Node, Prefill, Request, Tree
from engine.samplers.luck import draw
from engine.samplers.maths import Row, ranked
from engine.steps import Shortlist


class DraftModel(Drafter):
    """A small model writes a chain of guesses, through the recipe's samplers.

    It draws them if `sampled`, and takes its best otherwise. It stops early once the product of
    its probabilities falls under `confidence`.
    """

    title = "A draft model"
    type: str = "model"
    model: Text = Field(DEFAULT_MODEL, min_length=1)
    sampled: bool = True
    confidence: float = Field(0.1, ge=0, le=1)

    @property
    def helpers(self) -> tuple[str, ...]:
        return (self.model,)

    def check(self, target: Card, supplies: Supplies) -> None:
        same_tokens(target, supplies.shelf.card(self.model))

    def start(self, target: Model, supplies: Supplies) -> Drafting:
        return _Writing(
            self, supplies.shelf.model(self.model), target.card.width, supplies.shelf.prefixes
        )


def same_tokens(target: Card, other: Card) -> None:
    if (token := target.vocabulary.first_difference(other.vocabulary)) is not None:
        ours, theirs = (card.vocabulary.piece(token).label for card in (target, other))
        raise DecodingError(
            f"{other.name} and {target.name} have different tokens: "
            f"id {token} is {theirs} in the one and {ours} in the other.",
            "model",
        )


def resized(logits: Row, width: int) -> Row:
    """Two models may pad one vocabulary to different widths."""
    return np.pad(logits[:width], (0, max(0, width - len(logits))), constant_values=-np.inf)


class _Writing(Drafting):
    def __init__(self, settings: DraftModel, model: Model, width: int, prefixes: Prefixes) -> None:
        self.settings, self.model, self.width, self.prefixes = settings, model, width, prefixes
        self.models = (model,)
        self.about = f"{model.card.name} writes a chain of guesses, one small pass for each."
        self.tree: Tree | None = None
        self.path: list[Node] = []  # what it has scored, the last draft included

    def _catch_up(self, tokens: tuple[int, ...]) -> Request:
        """Drop what was rejected, and read what the target wrote in its place."""
        if self.tree is None:
            self.tree, self.path = self.prefixes.open(self.model, tokens[:-1])
        del self.path[common_length([node.token for node in self.path], tokens[:-1]) :]
        self.tree.keep(*self.path[-1:])
        new = self.tree.extend(tokens[len(self.path) :], self.path[-1] if self.path else None)
        return (Prefill if len(new) > 2 else Request)(self.tree, new, logits=1)

    def propose(self, order: Order) -> Proposing:
        chain, card = order.chain, self.model.card
        tokens = chain.context.prompt + chain.context.output
        if max(tokens) >= card.width or len(tokens) >= (card.context or np.inf):
            return Draft(remark="The text no longer fits the draft model.")
        guesses: list[Guess] = []
        shortlists, confidence = [], 1.0
        for step in range(min(order.nodes, order.depth, (card.context or 1 << 30) - len(tokens))):
            request = self._catch_up(tokens)
            scores = yield request
            self.path += request.nodes
            outcome, source = (
                chain.apply(resized(scores.logits[0], self.width)),
                f"draft {step + 1}",
            )
            if (token := outcome.argmax) is None:
                break
            probs, drawn_from = outcome.probs, None
            if self.settings.sampled and order.luck is not None:
                at = chain.context
                token, drawn_from = draw(outcome.logits, at.seed, at.position, order.luck), probs
            guesses.append(Guess(token, step - 1, source, float(probs[token]), drawn_from))
            top = ranked(outcome.logits, 5)
            shortlists.append(
                Shortlist(source=source, tokens=top.tolist(), probs=probs[top].tolist())
            )
            confidence *= probs[token]
            if confidence < self.settings.confidence or token in chain.context.end_tokens:
                break
            chain, tokens = outcome.after(token), (*tokens, token)
        return Draft(guesses, shortlists)

    def close(self) -> None:
        if self.tree is not None and self.path:
            self.prefixes.remember(self.tree, self.path[-1])
