"""Other settings tried on a finished run's stored logits. No model is called."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from engine.constraints.mask import Mask
from engine.models.vocabulary import Vocabulary
from engine.plan import refuse_whole_vocabulary
from engine.recipe import Recipe
from engine.samplers.chain import Chain, Outcome
from engine.samplers.known import Known
from engine.samplers.luck import gumbel
from engine.samplers.maths import Row, percent, rank_of, softmax, without
from engine.samplers.stage import Context
from engine.steps import Choice
from engine.trace import Trace


class MissingLogits(LookupError):
    """A row is not stored. Running the recipe with the output as its `prefix` rebuilds it."""


@dataclass(frozen=True)
class Replay:
    """`trace`'s tokens, judged by the chain, the seed and the strategy of `settings`."""

    trace: Trace
    logits: Mapping[int, Row]
    settings: Recipe
    vocabulary: Vocabulary | None = None  # a constraint needs it, but where `masks` has the answer
    masks: Mapping[int, Any] | None = None

    def _row(self, position: int) -> Row:
        blind = (
            self.settings.constraint and not self.vocabulary and position not in (self.masks or ())
        )
        if (row := self.logits.get(position)) is None or blind:
            raise MissingLogits(position)
        return without(row, self._choices[position].without)

    @cached_property
    def _choices(self) -> list[Choice]:
        return self.trace.choices

    def _start(self, width: int) -> Chain:
        trace = self.trace
        seed = trace.recipe.seed if self.settings.seed is None else self.settings.seed
        prompt, ends = tuple(trace.prompt_tokens), tuple(trace.end_tokens)
        context = Context(prompt, (), seed or 0, ends, self.vocabulary)
        refuse_whole_vocabulary(self.settings, trace.model.name, trace.model.top)
        first = Mask.of(self.settings.constraint, self.masks) or Known.of(trace.model.top)
        return Chain.start(self.settings.chain, context, width, first)

    def at(self, position: int) -> Outcome:
        row = self._row(position)
        chain = self._start(len(row))
        if not chain.stateful:
            return chain.moved(self.trace.tokens[:position]).apply(row)
        for earlier, token in enumerate(self.trace.tokens[:position]):
            chain = chain.apply(self._row(earlier)).after(token)
        return chain.apply(row)

    def __iter__(self) -> Iterator[Outcome]:
        """The outcome at each position in turn."""
        chain = self._start(len(self._row(0))) if self.trace.steps else None
        for position, choice in enumerate(self.trace.choices):
            assert chain is not None
            outcome = chain.apply(self._row(position))
            yield outcome
            if choice.token is not None:
                chain = outcome.after(choice.token)

    def first_change(self, keep: Container[int] | None = None) -> tuple[int, int | None] | None:
        """The first position that these settings would fill differently, and with what.

        Positions in `keep` are no change: by default, those that were forced against the draw.
        """
        choices = self.trace.choices
        if keep is None:
            keep = {position for position, c in enumerate(choices) if c.token != c.picked}
        for position, (choice, outcome) in enumerate(zip(choices, self, strict=True)):
            picked = self.settings.strategy.pick(outcome)
            if position not in keep and picked != choice.token:
                return position, picked
        return None


def why_not(outcome: Outcome, token: int, picked: int | None) -> str:
    """Which stage removed `token`, or else why `picked` was taken over it."""
    chain, columns = outcome.chain, outcome.columns
    if columns[0][token] == -np.inf:
        unlisted = (
            f"The server lists only its {outcome.kept[0]} likeliest tokens, and not this one."
        )
        return unlisted if chain.partial else "The model gives it no probability."
    for index, stage in enumerate(chain.stages):
        if columns[index + 1][token] == -np.inf:
            reason = stage.reason(token, columns[index], chain.context_of(index))
            return f"{stage.title()} removed it: {reason}."
    standing = "about " * (outcome.exact_from == len(columns))
    standing += f"{percent(outcome.probs[token])}, at rank {rank_of(outcome.logits, token):,}"
    if chain.stages:
        own = np.exp(columns[0]) if chain.partial else softmax(columns[0])
        standing += f" (the model gave it {percent(own[token])})"
    if picked is None or token == picked:
        return f"These settings do take it: it has {standing}."
    kept = f"No stage removed it: it has {standing}."
    if picked != outcome.token:
        return (
            f"{kept} Greedy takes rank 1."
            if picked == outcome.argmax
            else f"{kept} The strategy preferred another."
        )
    pair = np.array([token, picked])
    logprobs = outcome.logits[pair] - outcome.logits[picked] + np.log(outcome.probs[picked])
    noise = gumbel(chain.context.seed, chain.context.position, pair)
    score, winner = logprobs + noise
    return (
        f"{kept} With this seed its ln p + noise is {logprobs[0]:.2f} {noise[0]:+.2f} = "
        f"{score:.2f}, "
        f"under the winner's {winner:.2f}."
    )
