"""Stages that steer towards a target, with state carried from draw to draw."""

import math
from typing import Literal

import numpy as np

from engine.options import parameter
from engine.samplers.maths import Array, alive, best, keep, log_softmax, rank_of, ranked, softmax
from engine.samplers.stage import Context, Criterion, Stage


def _surprise(logits: Array) -> Array:
    """In bits."""
    return -log_softmax(logits) / math.log(2)


class Mirostat(Stage):
    """Adjusts its cutoff to keep the average surprise near tau bits.

    The cutoff, mu, starts at 2 × `tau`. After each draw, `eta` × (s - `tau`) is subtracted from it,
    where s is the drawn token's surprise in bits among the tokens that were kept. Version 2 keeps
    the tokens whose surprise is at most mu. Version 1 fits Zipf's law to the probabilities, and
    uses it to turn mu into a k for top-k (Basu et al., 2021, in llama.cpp's form).
    """

    name = "Mirostat"
    family = "Adapt"
    needs_draw = True
    reads = "all"
    type: str = "mirostat"
    version: Literal[1, 2] = parameter(2, "1 uses top-k; 2 cuts by surprise directly.")
    tau: float = parameter(5.0, "The target surprise, in bits.", (0, 10, 0.05), ge=0, le=100)
    eta: float = parameter(0.1, "How fast the cutoff, mu, adapts.", (0, 1, 0.01), ge=0, le=10)

    @property
    def label(self) -> str:
        return f"Mirostat {self.version}, tau {self.tau:g}"

    def start(self) -> float:
        return 2 * self.tau

    def count(self, logits: Array, mu: float) -> int:
        if self.version == 2:
            return max(1, int(np.count_nonzero(_surprise(logits) <= mu)))
        return max(1, min(_zipf_count(logits, mu), len(alive(logits))))

    def apply(self, logits: Array, at: Context) -> Array:
        return keep(logits, best(logits, self.count(logits, at.state)))

    def advance(self, state: float, token: int, before: Array, after: Array) -> float:
        return state - self.eta * (float(_surprise(after)[token]) - self.tau)

    def readings(self, logits: Array, at: Context) -> dict[str, float]:
        return {"mu": at.state, "tau": self.tau}

    def reason(self, token: int, logits: Array, at: Context) -> str:
        if self.version == 2:
            return f"its surprise, {_surprise(logits)[token]:.2f} bits, is over mu = {at.state:.2f}"
        return (
            f"mu = {at.state:.2f} gives k = {self.count(logits, at.state):,}, "
            f"and it is at rank {rank_of(logits, token):,}"
        )

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens = ranked(logits)
        caption = f"mu = {at.state:.2f} admits the first {self.count(logits, at.state):,}."
        cut = at.state if self.version == 2 else None
        return Criterion("surprise, bits", tokens, _surprise(logits)[tokens], caption, cut)


def _zipf_count(logits: Array, mu: float) -> int:
    """k = (e 2^mu / (1 - V^-e))^(1/s), for the Zipf exponent s = 1 + e of the best 100 tokens."""
    top, width = logits[ranked(logits, 100)], len(logits)
    if len(top) == 1:
        return 1
    steps = np.diff(np.log(np.arange(1, len(top) + 1)))
    exponent = float(steps @ -np.diff(top) / (steps @ steps))
    if exponent == 0:  # a flat distribution has no head to keep
        return width
    excess = exponent - 1
    factor = excess / -math.expm1(-excess * math.log(width)) if excess else 1 / math.log(width)
    log_k = (math.log(factor) + mu * math.log(2)) / exponent
    return width if log_k >= math.log(width) else int(math.exp(log_k))


class AdaptiveP(Stage):
    """Favours tokens near a target probability. Put a truncation sampler before it.

    It keeps a moving average m of the probabilities that the drawn tokens had before this stage. At
    each step it aims at the probability a = 2 × `target` - m, limited to between 0 and 1. With x =
    |p_i - a| / 0.3, the new logit is 5 - 10 x² / (1 + x), as in llama.cpp.
    """

    name = "Adaptive-p"
    family = "Adapt"
    needs_draw = True
    type: str = "adaptive_p"
    target: float = parameter(
        0.5, "The average probability wanted for drawn tokens.", (0, 1, 0.01), ge=0, le=1
    )
    decay: float = parameter(
        0.9, "Higher gives older draws more weight in the average.", (0, 0.99, 0.01), ge=0, le=0.99
    )

    def start(self) -> float:
        return self.target

    def aim(self, mean: float) -> float:
        return min(1.0, max(0.0, 2 * self.target - mean))

    def apply(self, logits: Array, at: Context) -> Array:
        distance = np.abs(softmax(logits) - self.aim(at.state)) / 0.3
        return keep(5 - 10 * distance**2 / (1 + distance), logits > -np.inf)

    def advance(self, state: float, token: int, before: Array, after: Array) -> float:
        return self.decay * state + (1 - self.decay) * float(softmax(before)[token])

    def readings(self, logits: Array, at: Context) -> dict[str, float]:
        return {"aim": self.aim(at.state), "mean": at.state}

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, aim = ranked(logits), self.aim(at.state)
        caption = f"The mean so far is {at.state:.2f}, so tokens near {aim:.2f} are favoured."
        return Criterion("probability", tokens, softmax(logits)[tokens], caption, aim)
