"""Stages that sharpen or flatten the whole distribution."""

import math

import numpy as np

from engine.options import parameter
from engine.samplers.maths import Array, alive, best, entropy, keep, softmax
from engine.samplers.stage import Context, Stage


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
    """Sharpens below 1 and flattens above it; 0 is greedy.

    z / T (Ackley, Hinton and Sejnowski, 1985).
    """

    name = "Temperature"
    family = "Reshape"
    reads = "ratio"
    type: str = "temperature"
    value: float = parameter(0.8, "The divisor T of every logit.", (0, 3, 0.01), ge=0, le=100)

    def apply(self, logits: Array, at: Context) -> Array:
        return scaled(logits, self.value)

    def reason(self, token: int, logits: Array, at: Context) -> str:
        return _not_the_best(token, logits)


class DynamicTemperature(Stage):
    """Runs hotter where the model is unsure.

    T = low + (high - low) (H / ln N)^exponent over the N tokens left, with low and high at
    value ∓ range, as in llama.cpp.
    """

    name = "Dynamic temperature"
    family = "Reshape"
    reads = "all"
    type: str = "dynamic_temperature"
    value: float = parameter(1.0, "The middle temperature.", (0, 3, 0.01), ge=0, le=100)
    range: float = parameter(0.5, "How far T may move either way.", (0, 2, 0.01), ge=0, le=100)
    exponent: float = parameter(1.0, "Higher stays cool for longer.", (0, 4, 0.05), ge=0, le=100)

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
