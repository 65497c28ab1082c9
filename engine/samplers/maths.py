"""Distributions over the whole vocabulary, in float64. A removed token has logit -inf."""

import math
import weakref
from decimal import Decimal

import numpy as np
from numpy.typing import NDArray

from engine.errors import DecodingError, quoted
from engine.samplers import exponential

Array = NDArray[np.float64]
Row = NDArray[np.floating]  # logits as a model gives them
Ids = NDArray[np.intp]
BoolArray = NDArray[np.bool_]

# Logits arrive in float32, so a value this close to a cut is on it: 0.5 + 0.3 reaches 0.8.
ROUNDING = 1e-7

_GROUPS = 512
_HUGE = 1e100  # its square, summed over a vocabulary, is still finite


def bounded(logits: Array) -> Array:
    """The same distribution, in numbers small enough for any stage."""
    left = support(logits)
    if left.is_bounded:
        return logits
    with np.errstate(over="ignore"):
        shifted = logits - left.top if abs(left.top) > _HUGE / 2 else logits
    return keep(np.maximum(shifted, -_HUGE), logits > -np.inf)


def log_total(logits: Row) -> float:
    """ln Σ exp(logits), in their own precision."""
    top = logits.max()
    return float(top) + float(np.log(np.exp(logits - top).sum()))


def log_softmax(logits: Array) -> Array:
    if _is_a_column(logits):
        weighted = weights(logits)
        return logits - weighted.top - float(np.log(weighted.total))
    shifted: Array = logits - logits.max()
    return shifted - float(np.log(np.exp(shifted).sum()))


class Support:
    """The tokens that are left, and the highest logit. A NaN makes `top` NaN."""

    def __init__(self, logits: Array) -> None:
        self.ids: Ids | None = None  # listed only where that saves work; None stands for all ids
        self.top, lowest = float(logits.max(initial=-np.inf)), logits.min(initial=np.inf)
        self.kept, has_huge_negative = len(logits), lowest < -_HUGE
        if lowest == -np.inf:
            is_left = logits > -np.inf
            self.kept = int(np.count_nonzero(is_left))
            if 2 * self.kept <= len(logits):
                self.ids = np.flatnonzero(is_left)
            listed = logits if self.ids is None else logits[self.ids]
            has_huge_negative = np.count_nonzero(listed >= -_HUGE) < self.kept
        self.is_bounded = self.top <= _HUGE and not has_huge_negative
        self.weights: Weights | None = None  # once they are asked for


class Weights:
    """exp(logit − top) for each of `ids`, which is 0 for a removed token."""

    def __init__(self, logits: Array, left: Support | None = None) -> None:
        left = left or Support(logits)
        self.ids, self.kept, self.top = left.ids, left.kept, left.top
        remaining = logits if self.ids is None else logits[self.ids]
        # `moment` is Σ values × (logit − top), from which the entropy follows.
        self.values, self.total, self.moment = exponential.weigh(remaining, self.top)

    @property
    def log_total(self) -> float:
        """ln Σ exp(logits)."""
        return self.top + math.log(self.total)


_SHARED: dict[int, Support] = {}


def _is_a_column(logits: Array) -> bool:
    return not logits.flags.writeable and logits.base is None


def support(logits: Array) -> Support:
    """A chain's columns are read-only, so its stages, its draw and its record share one each."""
    if not _is_a_column(logits):
        return Support(logits)
    if id(logits) not in _SHARED:
        _SHARED[id(logits)] = Support(logits)
        weakref.finalize(logits, _SHARED.pop, id(logits), None)
    return _SHARED[id(logits)]


def weights(logits: Array) -> Weights:
    left = support(logits)
    left.weights = left.weights or Weights(logits, left)
    return left.weights


def softmax(logits: Array) -> Array:
    """Probabilities; all zero when every token has been removed."""
    if not (isinstance(logits, np.ndarray) and logits.ndim == 1 and logits.dtype.kind in "fiu"):
        raise DecodingError(f"Expected one row of logits; got {quoted(logits)}.", "logits")
    weighted = weights(logits)
    if weighted.ids is None:
        return weighted.values / weighted.total
    probs = np.zeros_like(logits)
    probs[weighted.ids] = weighted.values / weighted.total
    return probs


def entropy(probs: Array) -> float:
    """In nats."""
    positive = probs[probs > 0]
    return max(0.0, float(-(positive * np.log(positive)).sum()))


def alive(logits: Array) -> Ids:
    return np.flatnonzero(logits > -np.inf)


def keep(logits: Array, which: BoolArray | Ids) -> Array:
    """`logits` with every other token removed."""
    kept = np.full_like(logits, -np.inf)
    kept[which] = logits[which]
    return kept


def without(logits: Row, tokens: tuple[int, ...]) -> Row:
    if tokens:
        logits = logits.copy()
        logits[list(tokens)] = -np.inf
    return logits


def resized(logits: Row, width: int) -> Row:
    """`logits` cut or padded to `width`. Two models may pad one vocabulary differently."""
    return np.pad(logits[:width], (0, max(0, width - len(logits))), constant_values=-np.inf)


def best(scores: Row, count: int) -> Ids:
    """The ids of the `count` highest scores above -inf, in no order. Ties go to the lower id."""
    floor = -np.inf
    if count <= _GROUPS <= len(scores):
        # `count` groups reach this score, so nothing under it matters. It spares a full partition.
        groups = scores[: len(scores) // _GROUPS * _GROUPS].reshape(-1, _GROUPS)
        floor = np.sort(groups.max(axis=0))[-count]
    ids = np.flatnonzero(scores >= floor if floor > -np.inf else scores > floor)
    if count >= len(ids):
        return ids
    values = scores[ids]
    edge = np.partition(values, -count)[-count]
    above = np.flatnonzero(values > edge)
    chosen: Ids = np.concatenate([above, np.flatnonzero(values == edge)[: count - len(above)]])
    return ids[chosen]


def ranked(scores: Row, count: int | None = None) -> Ids:
    """Ids by falling score, without the removed ones. Ties go to the lower id."""
    ids = best(scores, len(scores) if count is None else count)
    # Two quick sorts take a third of the time of one stable sort: by score, then within ties.
    ids = ids[np.argsort(-scores[ids])]
    level = np.cumsum(np.diff(scores[ids], prepend=np.inf) != 0)
    order: Ids = np.sort(level * len(scores) + ids) % len(scores)
    return order


def rank_of(scores: Row, token: int) -> int:
    """The place of `token` in `ranked`, from 1."""
    ahead = np.count_nonzero(scores[:token] >= scores[token])
    return int(ahead + np.count_nonzero(scores[token:] > scores[token])) + 1


def count_reaching(masses: Array, target: float) -> int:
    """How many leading `masses` it takes for their sum to reach `target`; at least one."""
    return min(int(np.searchsorted(np.cumsum(masses), target - ROUNDING)) + 1, len(masses))


def percent(probability: float) -> str:
    """A probability for reading. Only 0 reads as 0% and only 1 as 100%."""
    if not isinstance(probability, float | int | np.number):
        raise DecodingError(f"Expected a probability; got {quoted(probability)}.", "probability")
    value = probability * 100
    if value in (0, 100):
        return f"{value:.0f}%"
    if value >= 99.95:
        return ">99.9%"
    if value >= 1:
        return f"{value:.1f}%"
    if 0 < value < 1e-6:
        return "<0.000001%"
    return f"{Decimal(f'{value:.1e}'):f}%"  # two significant figures, with no exponent
