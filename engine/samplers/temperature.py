"""Stages that sharpen or flatten the whole distribution."""

import math

import numpy as np

from engine.options import parameter
from engine.samplers.maths import Array, alive, best, entropy, keep, ranked, softmax
from engine.samplers.stage import Context, Criterion, Stage


def scaled(logits: Array, temperature: float) -> Array:
    """z / T. At 0 only the best token stays."""
    if temperature == 0:
        return keep(logits, best(logits, 1))
    with np.errstate(over="ignore"):
        result = logits / temperature
        # Shift only to avoid overflow: a later repetition penalty depends on the signs.
        return result if np.isfinite(result.max()) else (logits - logits.max()) / temperature


def _not_the_best(token: int, logits: Array) -> str:
    return (
        f"a temperature of 0 keeps only the best logit, {logits.max():.2f}, "
        f"and this one is {logits[token]:.2f}"
    )


class Temperature(Stage):
    """Sharpens the distribution below 1 and flattens it above 1; 0 is greedy.

    The new logit is z_i / T, where T is the temperature, `value` (Ackley, Hinton and Sejnowski,
    1985).
    """

    name = "Temperature"
    family = "Reshape"
    reads = "ratio"
    type: str = "temperature"
    value: float = parameter(0.8, "Every logit is divided by it.", (0, 3, 0.01), ge=0, le=100)

    def apply(self, logits: Array, at: Context) -> Array:
        return scaled(logits, self.value)

    def reason(self, token: int, logits: Array, at: Context) -> str:
        return _not_the_best(token, logits)


class DynamicTemperature(Stage):
    """Raises the temperature where the model is unsure.

    The temperature is low + (high - low) × (H / ln N)^exponent, as in llama.cpp. N is the number of
    tokens left, low is max(0, `value` - `range`), and high is `value` + `range`.
    """

    name = "Dynamic temperature"
    family = "Reshape"
    reads = "all"
    type: str = "dynamic_temperature"
    value: float = parameter(1.0, "The middle temperature.", (0, 3, 0.01), ge=0, le=100)
    range: float = parameter(0.5, "How far it may move either way.", (0, 2, 0.01), ge=0, le=100)
    exponent: float = parameter(
        1.0, "Higher keeps the temperature lower.", (0, 4, 0.05), ge=0, le=100
    )

    def effective(self, logits: Array) -> float:
        count = len(alive(logits))
        if self.range == 0:
            return self.value
        if count == 1:
            return 1.0
        low, high = max(0.0, self.value - self.range), self.value + self.range
        doubt = entropy(softmax(logits)) / math.log(count)
        return low + (high - low) * math.pow(doubt, self.exponent)

    def apply(self, logits: Array, at: Context) -> Array:
        return scaled(logits, self.effective(logits))

    def readings(self, logits: Array, at: Context) -> dict[str, float]:
        return {"temperature": self.effective(logits)}

    def reason(self, token: int, logits: Array, at: Context) -> str:
        return _not_the_best(token, logits)


class Smoothing(Stage):
    """Evens out the likeliest tokens, and pushes the unlikely ones further down.

    This is quadratic sampling, as in text-generation-webui. With d = z_i - z_max, the new logit is
    z_max - factor × (3 - curve) × d² / 2 + factor × (curve - 1) × d³ / 2. A `curve` over 3 can
    change the order of the tokens.
    """

    name = "Smoothing"
    family = "Reshape"
    reads = "ratio"
    type: str = "smoothing"
    factor: float = parameter(0.3, "Higher is sharper; 0 is off.", (0, 3, 0.01), ge=0, le=100)
    curve: float = parameter(1.0, "Higher cuts the tail harder.", (1, 3, 0.05), ge=1, le=10)

    def apply(self, logits: Array, at: Context) -> Array:
        if self.factor == 0:
            return logits
        tokens, top = alive(logits), logits.max()
        gap = logits[tokens] - top
        bent = (self.curve - 1) * gap**3 - (3 - self.curve) * gap**2
        result = logits.copy()
        result[tokens] = top + self.factor * bent / 2
        return result

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens = ranked(logits)
        change = self.apply(logits, at)[tokens] - logits[tokens]
        caption = (
            f"Logits raised: {np.count_nonzero(change > 0):,}. "
            f"Logits lowered: {np.count_nonzero(change < 0):,}."
        )
        return Criterion("change in logit", tokens, change, caption)
