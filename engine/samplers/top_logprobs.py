"""Logits of which only the top is known, as a model server gives them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from engine.samplers.maths import Array, weights
from engine.samplers.stage import Stage


@dataclass(frozen=True)
class TopLogprobs:
    """Says that a row holds the log-probabilities of its `count` likeliest tokens, and else -inf.

    A softmax of such a row shares the probability of the unknown tokens among the known ones.
    """

    count: int

    @classmethod
    def of(cls, count: int | None) -> "TopLogprobs | None":
        return None if count is None else cls(count)

    @staticmethod
    def known_mass(logprobs: Array) -> float:
        """The probability that the listed tokens hold together."""
        weighted = weights(logprobs)
        return min(1.0, weighted.total * math.exp(weighted.top))

    @staticmethod
    def exact_from(stages: Sequence[Stage], kept: Sequence[int]) -> int:
        """The first column that the unknown tokens could not change; `kept` counts each column.

        That is the one after a cut among the known tokens, if no stage up to there looked at more
        than their order and their ratios.
        """
        for column, stage in enumerate(stages, 1):
            if stage.reads != "ratio":
                break
            if kept[column] < kept[0]:
                return column
        return len(kept)
