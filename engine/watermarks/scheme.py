"""What a watermarking scheme is, and the two laws that its evidence follows in unmarked text."""

import math
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from engine.samplers.maths import Array, log_total
from engine.samplers.stage import Context, Criterion


class Evidence(NamedTuple):
    """One token's score. Tokens with the same `source` are not independent evidence."""

    position: int
    score: float
    source: Hashable


class Scheme(ABC):
    @abstractmethod
    def apply(self, logits: Array, at: Context) -> Array: ...

    @abstractmethod
    def criterion(self, logits: Array, at: Context) -> Criterion: ...

    @abstractmethod
    def evidence(self, tokens: Sequence[int], width: int) -> Iterator[Evidence]:
        """For each token that has enough tokens before it."""

    @property
    @abstractmethod
    def by_chance(self) -> tuple[float, float]:
        """The mean and the variance of a token's score in unmarked text."""

    @abstractmethod
    def p_value(self, total: float, count: int) -> float:
        """The chance that `count` unmarked tokens score at least `total` together."""


def _log_factorials(count: int) -> Array:
    """ln 0!, ln 1!, ..., ln count!"""
    return np.cumsum(np.log(np.arange(count + 1).clip(1)))


def binomial_tail(successes: int, trials: int, chance: float) -> float:
    """P(at least `successes`)."""
    k, log_factorial = np.arange(successes, trials + 1), _log_factorials(trials)
    ways = log_factorial[trials] - log_factorial[k] - log_factorial[trials - k]
    terms = ways + k * math.log(chance) + (trials - k) * math.log1p(-chance)
    return min(1.0, math.exp(log_total(terms)))


def gamma_tail(total: float, count: int) -> float:
    """P(a sum of `count` unit exponentials ≥ `total`), which is P(Poisson(`total`) < `count`)."""
    terms = np.arange(count) * math.log(total) - total - _log_factorials(count - 1)
    return min(1.0, math.exp(log_total(terms)))
