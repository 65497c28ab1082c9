"""95% intervals for a figure that was measured over prompts and seeds."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from engine.options import Frozen
from engine.samplers.maths import Array

_RESAMPLES = 1000
_Z = NormalDist().inv_cdf(0.975)


class Estimate(Frozen):
    """A figure and its 95% interval. For BLEU and chrF, `mean` is the corpus score."""

    mean: float
    low: float
    high: float


def wilson(share: float, count: int) -> Estimate:
    """Wilson's (1927) score interval, which keeps its width when all or none are right."""
    spread = _Z**2 / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    low, high = max(0.0, centre - half), min(1.0, centre + half)
    return Estimate(mean=share, low=min(low, share), high=max(high, share))


def bootstrap(statistics: Array, score: Callable[[Array], float]) -> Estimate | None:
    """`score` of the summed `statistics`, with its percentile interval.

    `statistics` is [prompts, seeds, sufficient statistics], with NaN where there is no text. Runs
    of one prompt, or of one seed, are alike, so whole prompts and whole seeds are resampled: the
    pigeonhole bootstrap (Owen, 2007). With one seed it is Koehn's (2004) resampling of sentences.
    """
    known = np.isfinite(statistics[:, :, 0])
    if not known.any():
        return None
    filled = np.ix_(known.any(axis=1), known.any(axis=0))
    values, known = np.where(known[..., None], statistics, 0)[filled], known[filled]
    random = np.random.default_rng(0)
    prompts, seeds = (random.multinomial(n, [1 / n] * n, _RESAMPLES) for n in known.shape)
    totals = np.einsum("rp,psk,rs->rk", prompts, values, seeds, optimize=True)
    texts = np.einsum("rp,ps,rs->r", prompts, known.astype(float), seeds, optimize=True)
    low, high = np.quantile([score(total) for total in totals[texts > 0]], [0.025, 0.975])
    whole = score(values.sum(axis=(0, 1)))
    return Estimate(mean=whole, low=min(low, whole), high=max(high, whole))


def mean_of_totals(totals: Array) -> float:
    """The `score` of a mean, whose sufficient statistics are [value, 1]."""
    return float(totals[0] / totals[1])
