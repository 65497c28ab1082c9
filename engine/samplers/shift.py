"""Stages that move or ban a few chosen tokens and leave the rest alone."""

from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, field_serializer, model_validator

from engine.errors import DecodingError, quoted
from engine.limits import Text
from engine.options import Frozen, parameter
from engine.samplers.maths import Array, alive, keep, percent, ranked, softmax
from engine.samplers.stage import Context, Criterion, Stage


class Shift(Stage):
    """Draws the tokens that it touched: how far they moved, or what the banned ones had."""

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, after = alive(logits), self.apply(logits, at)
        touched = ranked(keep(logits, tokens[after[tokens] != logits[tokens]]))
        change = after[touched] - logits[touched]
        if np.isinf(change).any():
            probs = softmax(logits)[touched]
            banned = np.isinf(change)
            caption = f"Banned here: {banned.sum():,}, with {percent(probs[banned].sum())} in all."
            return Criterion("probability before", touched, probs, caption, log_scale=True)
        caption = f"Logits moved here: {len(touched):,}."
        return Criterion("change in logit", touched, change, caption)


class Bias(Frozen):
    """A shift for one token. Text of several tokens shifts its last one after the others."""

    id: int | None = Field(None, ge=0)
    text: Text | None = Field(None, min_length=1)
    shift: float = Field(le=1e6, allow_inf_nan=True)

    @model_validator(mode="after")
    def _names_one_token(self) -> Self:
        if (self.id is None) == (self.text is None):
            raise DecodingError("Give either `id` or `text`.")
        return self

    @field_serializer("shift", when_used="json")
    def _spell_a_ban(self, shift: float) -> float | str:
        return "-inf" if shift == -np.inf else shift

    def tokens(self, at: Context) -> tuple[int, ...]:
        if self.id is not None:
            return (self.id,)
        return tuple(at.vocabulary_for("bias").spell(self.text or ""))


class LogitBias(Shift):
    """Adds a fixed amount to the logits of chosen tokens.

    Each entry has a `shift` and either a `text` or an `id`. A shift of "-inf" bans the token, and
    several shifts for one token add up. For a text of several tokens, only the last token is
    shifted, and only directly after the others.
    """

    name = "Logit bias"
    family = "Steer"
    suggested: ClassVar[dict[str, Any]] = {"bias": [{"text": " the", "shift": -5}]}
    type: str = "logit_bias"
    bias: tuple[Bias, ...] = parameter(
        (), "The tokens, by text or id, each with its shift.", max_length=1024
    )

    def check(self, at: Context, width: int) -> None:
        for entry in self.bias:
            if not 0 <= max(entry.tokens(at), default=-1) < width:
                named = quoted(entry.text or entry.id)
                raise DecodingError(f"{named} is no token: ids run from 0 to {width - 1}.", "bias")

    def apply(self, logits: Array, at: Context) -> Array:
        seen, result = at.prompt + at.output, logits.copy()
        for entry in self.bias:
            *lead, token = entry.tokens(at)
            if not lead or seen[-len(lead) :] == tuple(lead):
                result[token] += entry.shift
        return result

    def reason(self, token: int, logits: Array, at: Context) -> str:
        return f"its logit, {logits[token]:.2f}, is shifted by −inf"


class MinTokens(Shift):
    """Bans the end tokens until n tokens have been written."""

    name = "Minimum length"
    family = "Steer"
    type: str = "min_tokens"
    n: int = parameter(16, "The fewest tokens to write.", (0, 256, 1), ge=0)

    def apply(self, logits: Array, at: Context) -> Array:
        result = logits.copy()
        if at.position < self.n:
            result[list(at.end_tokens)] = -np.inf
        return result

    def reason(self, token: int, logits: Array, at: Context) -> str:
        return f"it ends the run, and only {at.position:,} of {self.n:,} tokens are written"
