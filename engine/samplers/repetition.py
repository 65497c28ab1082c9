"""Stages that work against repeating earlier text."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from engine.limits import Text
from engine.options import parameter
from engine.samplers.maths import Array
from engine.samplers.shift import Shift
from engine.samplers.stage import Context


def _last(tokens: tuple[int, ...], window: int | None) -> tuple[int, ...]:
    return tokens if window is None else tokens[max(0, len(tokens) - window) :]


def repeat_lengths(tokens: Sequence[int]) -> dict[int, int]:
    """For each token that would extend a repeat: the longest ending of `tokens` it once followed.

    The Z-algorithm on the reversed sequence, in linear time.
    """
    back = tokens[::-1]
    match = [0] * len(back)
    left = right = 0
    longest: dict[int, int] = {}
    for start in range(1, len(back)):
        length = min(right - start, match[start - left]) if start < right else 0
        while start + length < len(back) and back[length] == back[start + length]:
            length += 1
        match[start] = length
        if start + length > right:
            left, right = start, start + length
        if length > longest.get(back[start - 1], 0):
            longest[back[start - 1]] = length
    return longest


class Penalties(Shift):
    """Lowers the logits of tokens that have already appeared.

    The logit of such a token is divided by `repetition` if it is positive, and multiplied by it
    otherwise (Keskar et al., 2019). Then c × `frequency` + `presence` is subtracted, where c is the
    number of times that the token has appeared.
    """

    name = "Penalties"
    family = "Penalise"
    suggested: ClassVar[dict[str, Any]] = {"repetition": 1.2}
    type: str = "penalties"
    repetition: float = parameter(
        1.0, "Above 1 discourages repeats; 1 is off.", (0.5, 2, 0.01), ge=0.01, le=100
    )
    frequency: float = parameter(
        0.0, "Subtracted for each appearance.", (-2, 2, 0.01), ge=-100, le=100
    )
    presence: float = parameter(
        0.0, "Subtracted once if the token has appeared.", (-2, 2, 0.01), ge=-100, le=100
    )
    window: int | None = parameter(None, "How many recent tokens count; null is all.", ge=0)
    include_prompt: bool = parameter(True, "Whether the prompt counts.")

    @property
    def label(self) -> str:
        """It names the penalties that are on."""
        strengths = {"frequency": self.frequency, "presence": self.presence}
        added = [f"{name} {value:g}" for name, value in strengths.items() if value]
        if not added:
            return super().label
        if self.repetition == 1 and len(added) == 1:
            name, value = added[0].split()
            return f"{name.capitalize()} penalty {value}"
        factor = [f"repetition {self.repetition:g}"] if self.repetition != 1 else []
        return f"Penalties ({', '.join([*factor, *added])})"

    def apply(self, logits: Array, at: Context) -> Array:
        seen = _last(at.prompt + at.output if self.include_prompt else at.output, self.window)
        tokens, counts = np.unique(np.array(seen, dtype=np.intp), return_counts=True)
        old, result = logits[tokens], logits.copy()
        scaled = np.where(old > 0, old / self.repetition, old * self.repetition)
        result[tokens] = scaled - counts * self.frequency - self.presence
        return result


class DRY(Shift):
    """Lowers the logit of a token that would continue a repeated sequence.

    DRY stands for Don't Repeat Yourself (Weidmann, 2024). Suppose that the last L tokens also
    appeared earlier, in the prompt or the output, and that L ≥ `allowed_length`. The token that
    followed them there loses multiplier × base^(L - allowed_length) from its logit. L counts only
    the tokens after the last of the `breakers`, and a token that contains a breaker is not
    penalised.
    """

    name = "DRY"
    family = "Penalise"
    type: str = "dry"
    multiplier: float = parameter(
        0.8, "The penalty for the shortest repeat; 0 is off.", (0, 5, 0.05), ge=0, le=100
    )
    base: float = parameter(
        1.75, "Each further token multiplies the penalty by this.", (1, 4, 0.05), ge=1, le=100
    )
    allowed_length: int = parameter(
        2, "Extending a repeat of this many tokens is penalised.", (1, 10, 1), ge=1
    )
    window: int | None = parameter(None, "How many recent tokens count; null is all.", ge=0)
    breakers: tuple[Text, ...] = parameter(
        ("\n", ":", '"', "*"), "Strings that a repeat cannot span.", max_length=64
    )

    def check(self, at: Context, width: int) -> None:
        if any(self.breakers):
            at.vocabulary_for("breakers")

    def since_breaker(self, tokens: Sequence[int], at: Context) -> int:
        """How many of `tokens` come wholly after the last breaker, which may span tokens."""
        if not any(self.breakers):
            return len(tokens)
        pieces = [at.vocabulary_for("breakers").bytes_of(token) for token in tokens]
        text, marks = b"".join(pieces), [mark.encode() for mark in self.breakers if mark]
        end = max((text.rfind(mark) + len(mark) for mark in marks if mark in text), default=0)
        starts = np.cumsum([0, *map(len, pieces)])[:-1]
        return int(np.count_nonzero(starts >= end))

    def apply(self, logits: Array, at: Context) -> Array:
        window = _last(at.prompt + at.output, self.window)
        reach, result = self.since_breaker(window, at), logits.copy()
        # llama.cpp stops the growth where float32 would overflow.
        steepest = math.floor(88.7228 / math.log(self.base)) if self.base > 1 else 0
        for token, length in repeat_lengths(window).items():
            excess = min(length, reach) - self.allowed_length
            if excess >= 0 and self.since_breaker([token], at):
                result[token] -= self.multiplier * self.base ** min(excess, steepest)
        return result


class NoRepeatNgram(Shift):
    """Prevents any sequence of n tokens from appearing twice.

    Sequences in the prompt count too (Paulus, Xiong and Socher, 2018).
    """

    name = "No-repeat n-gram"
    family = "Penalise"
    type: str = "no_repeat_ngram"
    n: int = parameter(3, "The length of the sequence; 0 is off.", (1, 10, 1), ge=0)

    def apply(self, logits: Array, at: Context) -> Array:
        seen, result = at.prompt + at.output, logits.copy()
        if self.n == 1:
            result[list(seen)] = -np.inf
        elif self.n > 1:
            repeats = repeat_lengths(seen).items()
            result[[token for token, length in repeats if length >= self.n - 1]] = -np.inf
        return result

    def reason(self, token: int, logits: Array, at: Context) -> str:
        if self.n == 1:
            return "it has appeared before, and n is 1"
        return f"it would complete a run of {self.n} tokens that has appeared before"
