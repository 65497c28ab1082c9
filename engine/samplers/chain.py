"""Stages in a row: what they make of one step's logits, and the state that they carry on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import AfterValidator, BeforeValidator, SerializeAsAny, TypeAdapter

from engine.errors import DecodingError, quoted
from engine.limits import LIMITS, at_most
from engine.samplers.maths import Array, Row, bounded, log_softmax, softmax, support, weights
from engine.samplers.rng import MAX_SEED, draw
from engine.samplers.stage import Context, Stage
from engine.samplers.top_logprobs import TopLogprobs
from engine.vocabulary import Vocabulary


def _few_enough(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    at_most(len(stages), LIMITS.stages, "stages")
    return stages


Stages = Annotated[
    tuple[Annotated[SerializeAsAny[Stage], BeforeValidator(Stage.parse)], ...],
    AfterValidator(_few_enough),
]
_STAGES: TypeAdapter[tuple[Stage, ...]] = TypeAdapter(Stages)


@dataclass(frozen=True)
class Chain:
    """The enabled stages at one place on a path. It is immutable, so a fork just shares it."""

    stages: tuple[Stage, ...]
    states: tuple[Any, ...]
    context: Context
    top_logprobs: TopLogprobs | None = None  # set where the logits are only a server's top ones

    @classmethod
    def start(
        cls,
        stages: Sequence[Stage],
        context: Context,
        width: int,
        mask: Stage | None = None,
        top_logprobs: TopLogprobs | None = None,
    ) -> "Chain":
        """The chain before the first token, for logits `width` wide. `mask` goes first."""
        for index, stage in enumerate(stages):
            try:
                if stage.enabled:
                    stage.check(context, width)
            except DecodingError as error:
                place = f"chain.{index}.{error.field}".rstrip(".")
                raise DecodingError(f"{stage.title()}: {error}", place) from None
        enabled = tuple(stage for stage in (mask, *stages) if stage is not None and stage.enabled)
        return cls(enabled, tuple(stage.start() for stage in enabled), context, top_logprobs)

    @property
    def masked(self) -> bool:
        return bool(self.stages) and self.stages[0].type == "mask"

    @property
    def partial(self) -> bool:
        """Whether the logits are a server's log-probabilities, of its likeliest tokens only."""
        return self.top_logprobs is not None

    @property
    def stateful(self) -> bool:
        return any(state is not None for state in self.states)

    def context_of(self, index: int) -> Context:
        state = self.states[index]
        return self.context if state is None else replace(self.context, state=state)

    def moved(self, tokens: Iterable[int]) -> "Chain":
        """The chain after `tokens`, with every state left as it is."""
        output = (*self.context.output, *tokens)
        return replace(self, context=replace(self.context, output=output))

    def apply_mask(self, logits: Array) -> Array:
        """`logits` without the tokens that the constraint rules out. No sampler runs."""
        return self.stages[0].apply(logits, self.context) if self.masked else logits

    def apply(self, logits: Row) -> "Outcome":
        last, left = _checked(np.array(logits, dtype=np.float64), "The logits")
        columns = [last]
        for index, stage in enumerate(self.stages):
            if left:
                result = np.asarray(stage.apply(last, self.context_of(index)), dtype=np.float64)
                if result.shape != last.shape:
                    raise DecodingError(f"{stage.title()} must return {len(last):,} logits.")
                if stage.restores_tokens and self.masked:
                    result = np.where(columns[1] > -np.inf, result, -np.inf)
                if result is not last:
                    last, left = _checked(result, f"The logits after {stage.title()}")
            columns.append(last)
        return Outcome(self, tuple(columns))


def _checked(logits: Array, what: str) -> tuple[Array, bool]:
    """`logits` as a column, and whether a token is left in it."""
    logits.flags.writeable = False
    if not (top := support(logits).top) < np.inf:
        raise DecodingError(f"{what} hold NaN or +inf.")
    logits = bounded(logits)
    logits.flags.writeable = False
    return logits, top > -np.inf


@dataclass(frozen=True)
class Outcome:
    """One step through a chain. `columns` holds the model's logits, then those after each stage."""

    chain: Chain
    columns: tuple[Array, ...]

    @property
    def logits(self) -> Array:
        return self.columns[-1]

    @cached_property
    def probs(self) -> Array:
        """The distribution that is drawn from; all zero at a dead end."""
        return softmax(self.logits)

    def prob(self, token: int) -> float:
        """`probs[token]`, without the others."""
        if self.logits[token] == -np.inf:
            return 0.0
        weighted = weights(self.logits)
        place = token if weighted.ids is None else weighted.ids.searchsorted(token)
        return float(weighted.values[place] / weighted.total)

    @property
    def model_probs(self) -> Array:
        """The distribution before the chain."""
        return np.exp(self.columns[0]) if self.chain.partial else softmax(self.columns[0])

    @property
    def logprobs(self) -> Array:
        """ln `probs`, as a new array. Without samplers, a server's are exact as they come."""
        if self.chain.partial and not self.chain.stages:
            return self.logits.copy()
        return log_softmax(self.logits)

    @cached_property
    def kept(self) -> list[int]:
        return [support(column).kept for column in self.columns]

    @property
    def exact_from(self) -> int:
        """The first column that is the same as it would be with the whole vocabulary."""
        top = self.chain.top_logprobs
        return top.exact_from(self.chain.stages, self.kept) if top else 0

    @property
    def dead_end(self) -> str | None:
        """When nothing is left: which stages removed what."""
        if self.kept[-1]:
            return None
        cuts = [
            f"{stage.label} left {after:,} of {before:,}"
            for stage, before, after in zip(
                self.chain.stages, self.kept, self.kept[1:], strict=False
            )
            if after < before
        ]
        return f"No token is allowed: {'; then '.join(cuts) or 'every logit is -inf'}."

    def remover(self, token: int) -> int | None:
        """The place in the chain of the stage that removed `token` for good, if one did."""
        present = [index for index, column in enumerate(self.columns) if column[token] > -np.inf]
        return present[-1] if present and present[-1] < len(self.chain.stages) else None

    def removal(self, token: int) -> str:
        """That stage's reason, as a sentence; empty if there is none."""
        if (index := self.remover(token)) is None:
            return ""
        stage = self.chain.stages[index]
        reason = stage.reason(token, self.columns[index], self.chain.context_of(index))
        return f"{stage.title()} removed it: {reason}."

    @cached_property
    def token(self) -> int | None:
        """The draw for this seed and position; None at a dead end."""
        return self.draw()

    def draw(self, sample: int = 0) -> int | None:
        """The seeded draw. Each `sample` is independent of the others, and 0 gives `token`."""
        if not _whole(sample, MAX_SEED):
            raise DecodingError(f"sample must be a whole number from 0; got {quoted(sample)}.")
        if not support(self.logits).kept:
            return None
        at = self.chain.context
        return draw(self.logits, at.seed, at.position, sample=int(sample))

    @property
    def argmax(self) -> int | None:
        return int(self.logits.argmax()) if support(self.logits).kept else None

    def after(self, token: int) -> Chain:
        """The chain once `token` is written. A stage that removed it keeps its state."""
        steps = zip(
            self.chain.stages, self.chain.states, self.columns, self.columns[1:], strict=False
        )
        states = tuple(
            stage.advance(state, token, before, after)
            if after[token] > -np.inf or stage.advances_on_every_token
            else state
            for stage, state, before, after in steps
        )
        return replace(self.chain.moved([token]), states=states)


def apply_chain(
    chain: Iterable[Stage | dict[str, Any]],
    logits: ArrayLike,
    prompt: Iterable[int] = (),
    output: Iterable[int] = (),
    seed: int = 0,
    end_tokens: Iterable[int] = (),
    tokenizer: Any = None,
) -> Outcome:
    """Run `chain` on one row of logits, with no model.

    A stage with state gets it by replaying `output` as earlier draws from the same logits.
    """
    stages = _STAGES.validate_python(chain)
    try:
        # numpy cannot read a tensor that is in bfloat16, on a GPU or part of a graph.
        tensor: Any = logits
        row = np.asarray(tensor.tolist() if hasattr(tensor, "detach") else logits, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise DecodingError(f"logits must be numbers; got {quoted(logits)}.", "logits") from None
    if row.ndim != 1 or not len(row):
        raise DecodingError(f"logits must be one row of numbers; got shape {row.shape}.", "logits")
    if not _whole(seed, MAX_SEED):
        message = f"seed must be a whole number from 0 to {MAX_SEED}; got {quoted(seed)}."
        raise DecodingError(message, "seed")
    context = Context(
        prompt=token_ids(prompt, len(row), "prompt"),
        seed=int(seed),
        end_tokens=token_ids(end_tokens, len(row), "end_tokens"),
        vocabulary=None if tokenizer is None else Vocabulary.of(tokenizer),
    )
    current = Chain.start(stages, context, len(row))
    for token in token_ids(output, len(row), "output"):
        current = current.apply(row).after(token) if current.stateful else current.moved([token])
    return current.apply(row)


def token_ids(tokens: Iterable[int], width: int, field: str) -> tuple[int, ...]:
    """`tokens`, once each is known to be an id under `width`."""
    try:
        given = list(tokens)
    except TypeError:
        message = f"{field} must be a list of token ids; got {quoted(tokens)}."
        raise DecodingError(message, field) from None
    for token in given:
        if not _whole(token, width - 1):
            raise DecodingError(
                f"{field} holds {quoted(token)}, but token ids run from 0 to {width - 1}.", field
            )
    return tuple(map(int, given))


def _whole(value: Any, most: int) -> bool:
    try:
        return bool(0 <= int(value) <= most and value == int(value))
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return False
