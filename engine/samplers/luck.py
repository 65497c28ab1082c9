"""Randomness that belongs to a position: Philox, keyed by seed and stream, counted by position."""

from enum import IntEnum

import numpy as np

from engine.samplers.maths import Array, Ids, alive

MAX_SEED = 2**53 - 1  # the largest integer that survives JSON in a browser


class Luck(IntEnum):
    """Independent streams. The numbers are part of what a saved seed means."""

    DRAW = 0
    COIN = 1
    DRAFT = 2
    ACCEPT = 3
    RESIDUAL = 4


def generator(seed: int, position: int, stream: Luck) -> np.random.Generator:
    return np.random.Generator(np.random.Philox(key=[seed, stream], counter=[0, 0, 0, position]))


def gumbel(seed: int, position: int, ids: Ids, stream: Luck = Luck.DRAW) -> Array:
    """Gumbel noise for `ids`. A token's value does not depend on which others are asked for."""
    uniform = generator(seed, position, stream).random(int(ids.max()) + 1)[ids]
    noise: Array = -np.log(-np.log(np.maximum(uniform, np.finfo(np.float64).tiny)))
    return noise


def draw(logits: Array, seed: int, position: int, stream: Luck = Luck.DRAW) -> int:
    """Gumbel-max: argmax(logits + noise) is a draw from softmax(logits)."""
    ids = alive(logits)
    if len(ids) == 1:
        return int(ids[0])
    scores = logits[ids] - logits.max() + gumbel(seed, position, ids, stream)
    return int(ids[scores.argmax()])
