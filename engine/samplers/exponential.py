"""e^x over a whole vocabulary, which is the most expensive part of a step.

numpy has no vectorised exp in float64 without AVX-512, and its own takes about a twentieth of a
small model's step. This one is a table and a polynomial, in additions and multiplications that C
rounds as numpy does. So a compiled copy can stand in for it, and no bit of any result changes.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Weigh = Callable[[Array, float], tuple[Array, Array]]

STEPS = 128  # entries of the table for each unit of x
LOWEST = -708  # from here down the result is 0, a little before float64 runs out
LANES = 256  # running sums, each of every 256th value, so that the order of additions is fixed
TABLE = np.append(np.exp(np.arange(0, LOWEST * STEPS, -1) / STEPS), 0.0)
_BLOCK = 8192  # values at a time, so that numpy's temporaries stay in the cache
_TAYLOR = tuple(1 / math.factorial(power) for power in range(5, -1, -1))


def _exp(x: Array) -> Array:
    """e^x = e^(−k / STEPS) × e^r, where r is so small that six terms of its series are exact."""
    k = np.rint(x * -STEPS)
    r = x + k * (1 / STEPS)
    result = np.full_like(r, _TAYLOR[0])
    for coefficient in _TAYLOR[1:]:
        result *= r
        result += coefficient
    result *= TABLE.take(k.astype(np.intp), mode="clip")
    return result


def in_numpy(logits: Array, top: float) -> tuple[Array, Array]:
    """The values, and [2, LANES] running sums of them and of them × (logits − top)."""
    # Padded to whole rows of lanes with LOWEST, whose value is 0.
    shifted = np.full(math.ceil(len(logits) / LANES) * LANES, float(LOWEST))
    np.subtract(logits, top, out=shifted[: len(logits)])
    values = np.empty_like(np.maximum(shifted, LOWEST, out=shifted))
    for start in range(0, len(shifted), _BLOCK):
        values[start : start + _BLOCK] = _exp(shifted[start : start + _BLOCK])
    shifted *= values
    sums = [terms.reshape(-1, LANES).sum(axis=0) for terms in (values, shifted)]
    return values[: len(logits)], np.array(sums)


_implementation: Weigh = in_numpy


def weigh(logits: Array, top: float) -> tuple[Array, float, float]:
    """e^(logits − top), their sum, and their sum weighted by logits − top."""
    values, sums = _implementation(np.ascontiguousarray(logits, np.float64), top)
    total, moment = sums.sum(axis=1).tolist()
    return values, total, moment


def offer(compiled: Weigh) -> bool:
    """Use `compiled` from now on, if it gives the same bits. Some compilers fuse the arithmetic."""
    global _implementation
    probe = 3.7 - np.geomspace(1e-9, 1e3, 4099)
    if same := all(map(np.array_equal, compiled(probe, 3.7), in_numpy(probe, 3.7))):
        _implementation = compiled
    return same
