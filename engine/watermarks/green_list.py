"""The green list (Kirchenbauer et al., 2023), with the lists that transformers makes on a CPU.

The tokens before a position seed a shuffle of the vocabulary. Its first part is green, and green
tokens gain a bias. A marked text then has more green tokens than chance would give it.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.samplers.maths import Array, BoolArray, percent, ranked, softmax
from engine.samplers.stage import Context, Criterion
from engine.watermarks.scheme import Evidence, Scheme, binomial_tail

_TABLE_SIZE = 1_000_003
_TRIED = 40  # of the likeliest tokens, where each candidate seeds its own list


def _shuffled(count: int, seed: int) -> NDArray[np.int64]:
    import torch

    return torch.randperm(count, generator=torch.Generator().manual_seed(seed)).numpy()


@functools.lru_cache(2)
def _hash_table(key: int) -> NDArray[np.int64]:
    return _shuffled(_TABLE_SIZE, key) + 1


@functools.lru_cache(2048)
def _packed_list(seed: int, width: int, size: int) -> NDArray[np.uint8]:
    is_green = np.zeros(width, np.bool_)
    is_green[_shuffled(width, seed)[:size]] = True
    return np.packbits(is_green)


@dataclass(frozen=True)
class GreenList(Scheme):
    key: int
    ratio: float
    bias: float
    hashes_itself: bool  # whether the candidate is the last of the tokens that seed its list
    context_width: int

    def _seed(self, tokens: Sequence[int]) -> int:
        if not self.hashes_itself:
            return self.key * tokens[-1] % (2**64 - 1)
        hashes = _hash_table(self.key)[np.array(tokens[-self.context_width :]) % _TABLE_SIZE]
        return int((self.key * hashes * hashes[-1]).min()) % (2**64 - 1)

    def _list(self, seed: int, width: int) -> BoolArray:
        packed = _packed_list(seed, width, int(width * self.ratio))
        return np.unpackbits(packed, count=width).view(np.bool_)

    def _green(self, logits: Array, at: Context) -> BoolArray:
        before, width = at.prompt + at.output, len(logits)
        is_green = np.zeros(width, np.bool_)
        if len(before) < self.context_width:
            return is_green
        if not self.hashes_itself:
            return self._list(self._seed(before), width)
        for token in ranked(logits, _TRIED).tolist():
            seed = self._seed([*before[-self.context_width :], token])
            is_green[token] = self._list(seed, width)[token]
        return is_green

    def apply(self, logits: Array, at: Context) -> Array:
        return np.where(self._green(logits, at), logits + self.bias, logits)

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, is_green = ranked(logits, 24), self._green(logits, at)
        before, after = (softmax(each)[is_green].sum() for each in (logits, self.apply(logits, at)))
        caption = f"The green tokens had {percent(before)} together, and now have {percent(after)}."
        return Criterion(
            "gain in logit", tokens, np.where(is_green[tokens], self.bias, 0.0), caption
        )

    def evidence(self, tokens: Sequence[int], width: int) -> Iterator[Evidence]:
        """1 for a green token, and 0 for any other."""
        for end in range(self.context_width, len(tokens) + 1):  # of the tokens that seed a list
            position = end - 1 if self.hashes_itself else end
            if position == len(tokens):
                return
            token = tokens[position]
            seed = self._seed(tokens[end - self.context_width : end])
            yield Evidence(position, float(self._list(seed, width)[token]), (seed, token))

    @property
    def by_chance(self) -> tuple[float, float]:
        return self.ratio, self.ratio * (1 - self.ratio)

    def p_value(self, total: float, count: int) -> float:
        return binomial_tail(round(total), count, self.ratio)
