"""Other settings tried on a finished run's stored logits. No model is called."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import InstanceOf

from engine.constraints.budget import Budget
from engine.constraints.mask import Mask
from engine.errors import DecodingError, quoted, validated
from engine.limits import LIMITS
from engine.records.choice import Choice
from engine.records.obstacle import Obstacle
from engine.records.recipe import Recipe
from engine.records.trace import Trace
from engine.runtime.plan import refuse_whole_vocabulary
from engine.samplers.chain import Chain, Outcome, token_ids
from engine.samplers.maths import Row, percent, rank_of, without
from engine.samplers.rng import gumbel
from engine.samplers.stage import Context
from engine.samplers.top_logprobs import TopLogprobs
from engine.strategies.score import Score
from engine.vocabulary import Vocabulary, visible


class MissingLogits(DecodingError, LookupError):
    """A row is not stored. Running the recipe with the output as its `prefix` rebuilds it."""

    def __init__(self, *args: object) -> None:
        """The one argument is the position."""
        LookupError.__init__(self, *args)
        self.field = "logits"

    def __str__(self) -> str:
        return (
            f"The logits at position {', '.join(map(str, self.args))} are not stored. Pass a dict "
            "as `logits` to the run. Under a constraint, Replay also needs the vocabulary."
        )


@dataclass(frozen=True)
class Replay:
    """`trace`'s tokens, judged by the chain, the seed and the strategy of `settings`."""

    trace: Trace
    logits: Mapping[int, Row]
    settings: Recipe
    vocabulary: Vocabulary | None = None  # a constraint needs it, but where `masks` has the answer
    masks: Mapping[int, Any] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "settings", Recipe.model_validate(self.settings))
        if not isinstance(self.trace, Trace):
            raise DecodingError(f"Expected a trace; got {quoted(self.trace)}.", "trace")
        if not isinstance(self.logits, Mapping):
            message = f"Expected the dict that the run filled; got {quoted(self.logits)}."
            raise DecodingError(message, "logits")
        if self.vocabulary is not None:
            object.__setattr__(self, "vocabulary", Vocabulary.of(self.vocabulary))

    def _row(self, position: int) -> Row:
        has_mask = self.vocabulary or position in (self.masks or ())
        if (row := self.logits.get(position)) is None or (
            self.settings.constraint and not has_mask
        ):
            raise MissingLogits(position)
        if not 0 <= position < len(self._choices):
            raise MissingLogits(position)
        highest = max(self._choices[position].table.tokens, default=0)
        if not (isinstance(row, np.ndarray) and row.ndim == 1 and highest < len(row)):
            raise DecodingError(f"Row {position} does not hold this run's logits.", "logits")
        return without(row, self._choices[position].without)

    @cached_property
    def _choices(self) -> list[Choice]:
        return self.trace.choices

    def _start(self, width: int) -> Chain:
        trace = self.trace
        seed = trace.recipe.seed if self.settings.seed is None else self.settings.seed
        prompt, ends = tuple(trace.prompt_tokens), tuple(trace.end_tokens)
        context = trace.opening.applied(Context(prompt, (), seed or 0, ends, self.vocabulary))
        refuse_whole_vocabulary(self.settings, trace.model.name, trace.model.top)
        mask = Mask.of(self.settings.constraint, self.masks)
        return Chain.start(
            self.settings.chain, context, width, mask, TopLogprobs.of(trace.model.top)
        )

    @validated
    def at(self, position: int) -> Outcome:
        """The distribution at one output position, through every stage."""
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
        masks = Budget(LIMITS.compile_seconds)
        for position, choice in enumerate(self.trace.choices):
            assert chain is not None
            with masks.active():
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

    def obstacles(self) -> Iterator[Obstacle | None]:
        """For each token in turn, what keeps these settings from writing it, if anything does."""
        judge = Score(under=self.settings.strategy)
        for token, outcome in zip(self.trace.tokens, self, strict=False):
            yield judge.obstacle(outcome, token)


@validated
def why_not(outcome: InstanceOf[Outcome], token: int, picked: int | None) -> str:
    """Which stage removed `token`, or else why `picked` was taken over it."""
    chain, columns = outcome.chain, outcome.columns
    token_ids([token], len(outcome.logits), "token")
    token_ids([] if picked is None else [picked], len(outcome.logits), "picked")
    if columns[0][token] == -np.inf:
        if chain.context.is_healing:
            lead = visible(chain.context.lead)
            return f"Token healing allows only tokens that begin with {lead}, the prompt's last."
        unlisted = (
            f"The server lists only its {outcome.kept[0]} likeliest tokens, and not this one."
        )
        return unlisted if chain.partial else "The model gives it no probability."
    if removal := outcome.removal(token):
        return removal
    standing = "about " if outcome.exact_from == len(columns) else ""
    standing += f"{percent(outcome.probs[token])}, at rank {rank_of(outcome.logits, token):,}"
    if chain.stages or chain.partial:
        standing += f" (the model gave it {percent(outcome.model_probs[token])})"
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
