"""Drafting with a smaller model that shares the target's tokens (Leviathan et al., 2023)."""

import numpy as np
from pydantic import Field

from engine.drafters.base import Draft, Drafter, Drafting, DraftRequest, Guess, Proposing, Resources
from engine.drafters.links import next_link
from engine.limits import Text
from engine.models.prefix_cache import PrefixCache, common_length
from engine.models.spec import DEFAULT_MODEL, ModelSpec
from engine.models.tree import Model, Node, Prefill, Request, Tree
from engine.samplers.maths import resized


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

    def check(self, target: ModelSpec, resources: Resources) -> None:
        target.require_same_tokens(resources.registry.spec(self.model))

    def start(self, target: Model, resources: Resources) -> Drafting:
        return DraftModelProposer(
            self,
            resources.registry.model(self.model),
            target.spec.width,
            resources.registry.prefix_cache,
        )


class DraftModelProposer(Drafting):
    def __init__(
        self, settings: DraftModel, model: Model, width: int, prefix_cache: PrefixCache
    ) -> None:
        self.settings, self.model, self.width, self.prefix_cache = (
            settings,
            model,
            width,
            prefix_cache,
        )
        self.models = (model,)
        self.about = f"{model.spec.name} writes a chain of guesses, one small pass for each."
        self.tree: Tree | None = None
        self.path: list[Node] = []  # what it has scored, the last draft included

    def _catch_up(self, tokens: tuple[int, ...], source: tuple[int, ...]) -> Request:
        """Drop what was rejected, and read what the target wrote in its place."""
        if self.tree is None:
            self.tree, self.path = self.prefix_cache.open(self.model, tokens[:-1], source)
        del self.path[common_length([node.token for node in self.path], tokens[:-1]) :]
        self.tree.keep(*self.path[-1:])
        new = self.tree.extend(tokens[len(self.path) :], self.path[-1] if self.path else None)
        return (Prefill if len(new) > 2 else Request)(self.tree, new, logits=1)

    def propose(self, request: DraftRequest) -> Proposing:
        chain, spec = request.chain, self.model.spec
        tokens = chain.context.prompt + chain.context.output
        if max(tokens + chain.context.source) >= spec.width or len(tokens) >= (
            spec.context or np.inf
        ):
            return Draft(remark="The text no longer fits the draft model.")
        guesses: list[Guess] = []
        shortlists, confidence = [], 1.0
        for step in range(
            min(request.nodes, request.depth, (spec.context or 1 << 30) - len(tokens))
        ):
            catch_up = self._catch_up(tokens, chain.context.source)
            scores = yield catch_up
            self.path += catch_up.nodes
            outcome = chain.apply(resized(scores.logits[0], self.width))
            stream = request.stream if self.settings.sampled else None
            if (link := next_link(outcome, step, f"draft {step + 1}", stream)) is None:
                break
            guesses.append(link.guess)
            shortlists.append(link.shortlist)
            token, confidence = link.guess.token, confidence * outcome.prob(link.guess.token)
            if confidence < self.settings.confidence or token in chain.context.end_tokens:
                break
            chain, tokens = outcome.after(token), (*tokens, token)
        return Draft(guesses, shortlists)

    def close(self) -> None:
        if self.tree is not None and self.path:
            self.prefix_cache.remember(self.tree, self.path[-1])
