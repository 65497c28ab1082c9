"""Randomness that belongs to a position: Philox, keyed by seed and stream, counted by position."""

from enum import IntEnum
from typing import cast

import numpy as np

from engine.samplers.maths import Array, Ids, best, weights

MAX_SEED = 2**53 - 1  # the largest integer that survives JSON in a browser
_FEW = 32
_LEADERS = 128


class RngStream(IntEnum):
    """Independent streams. The numbers are part of what a saved seed means."""

    DRAW = 0
    COIN = 1
    DRAFT = 2
    ACCEPT = 3
    RESIDUAL = 4
    STRATEGY = 5  # for a strategy's other random choices, such as resampling


def generator(seed: int, position: int, stream: RngStream, sample: int = 0) -> np.random.Generator:
    """`sample` tells independent draws at one position apart. Plain decoding is sample 0."""
    counter = [0, 0, sample, position]
    return np.random.Generator(np.random.Philox(key=[seed, stream], counter=counter))


def _skipping(source: np.random.Generator, ids: Ids) -> Array:
    """The same values, without making those between: each step of Philox's counter gives four."""
    bits, blocks, at = cast(np.random.Philox, source.bit_generator), {}, 0
    for block in sorted({id // 4 for id in ids.tolist()}):
        bits.advance(block - at)
        blocks[block], at = source.random(4), block + 1
    return np.array([blocks[id // 4][id % 4] for id in ids.tolist()])


def gumbel(
    seed: int, position: int, ids: Ids, stream: RngStream = RngStream.DRAW, sample: int = 0
) -> Array:
    """Gumbel noise for `ids`. A token's value does not depend on which others are asked for."""
    source = generator(seed, position, stream, sample)
    uniform = _skipping(source, ids) if len(ids) <= _FEW else source.random(int(ids.max()) + 1)[ids]
    return _as_gumbel(uniform)


def _as_gumbel(uniform: Array) -> Array:
    noise: Array = -np.log(-np.log(np.maximum(uniform, np.finfo(np.float64).tiny)))
    return noise


def contenders(logits: Array, seed: int, position: int) -> dict[int, float]:
    """The tokens that can win this draw after any temperature or cut by rank, with their noise.

    Such stages keep the order of the logits. So a token can win only if its noise is higher than
    that of every token ranked before it, which is true of about ln N of N tokens.
    """
    uniform = generator(seed, position, RngStream.DRAW).random(len(logits))
    # A token behind the leaders must beat all of them, and few do. Only those few are sorted.
    leaders = best(logits, _LEADERS)
    lucky = np.flatnonzero(uniform > uniform[leaders].max(initial=0))
    ids = np.union1d(leaders, lucky[logits[lucky] > -np.inf])
    ids = ids[np.argsort(-logits[ids], kind="stable")]
    found = ids[np.diff(np.maximum.accumulate(uniform[ids]), prepend=-1) > 0].tolist()
    return dict(zip(found, _as_gumbel(uniform[found]).tolist(), strict=True))


def draw(
    logits: Array, seed: int, position: int, stream: RngStream = RngStream.DRAW, sample: int = 0
) -> int:
    """Gumbel-max: argmax(logits + noise) is a draw from softmax(logits)."""
    weighted = weights(logits)
    ids = np.arange(len(logits)) if weighted.ids is None else weighted.ids
    if len(ids) == 1:
        return int(ids[0])
    scores = logits[ids] - weighted.top + gumbel(seed, position, ids, stream, sample)
    return int(ids[scores.argmax()])
