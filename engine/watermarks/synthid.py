"""SynthID Text (Dathathri et al., 2024), with transformers' hash and table.

Each key gives every token a bit g, which depends on the tokens before it. For each key in turn two
draws play a match, and the one with the higher g wins. That tournament has a closed form, so no
draw is made here. Over all keys, the distribution is the model's own.
"""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from engine.samplers.maths import Array, BoolArray, alive, ranked, softmax
from engine.samplers.stage import Context, Criterion
from engine.watermarks.scheme import Evidence, Scheme, binomial_tail

_MULTIPLIER = 6364136223846793005


@functools.lru_cache(4)
def _bits(size: int, seed: int) -> BoolArray:
    import torch

    return (
        torch.randint(0, 2, (size,), generator=torch.Generator().manual_seed(seed)).bool().numpy()
    )


def _hashed(
    start: NDArray[np.int64], parts: Iterable[int | NDArray[np.int64]]
) -> NDArray[np.int64]:
    """A linear congruential hash, which wraps around in 64 bits."""
    for part in parts:
        start = (start + part) * _MULTIPLIER + 1
    return start


@dataclass(frozen=True)
class SynthID(Scheme):
    keys: tuple[int, ...]
    context_width: int
    history: int  # a context that came within this many steps is not marked again
    table_size: int
    table_seed: int

    def _g_values(
        self, context: Sequence[int], tokens: Sequence[int] | NDArray[np.intp]
    ) -> BoolArray:
        """[keys, tokens]."""
        keys = np.array(self.keys, np.int64)[:, None]
        hashes = _hashed(np.ones(1, np.int64), [*context, np.asarray(tokens, np.int64), keys])
        g_values: BoolArray = _bits(self.table_size, self.table_seed)[hashes % self.table_size]
        return g_values

    def _context(self, at: Context) -> tuple[int, ...] | None:
        """None for a repeated one. The output follows zeros, and not the prompt."""
        padded, width = (0,) * self.context_width + at.output, self.context_width
        context, recent = (
            padded[at.position :],
            range(max(0, at.position - self.history), at.position),
        )
        return (
            None if any(padded[start : start + width] == context for start in recent) else context
        )

    def apply(self, logits: Array, at: Context) -> Array:
        if (context := self._context(at)) is None:
            return logits
        tokens = alive(logits)
        probs, gain = softmax(logits)[tokens], np.ones(len(tokens))
        for g in self._g_values(context, tokens):
            # p × (1 + g − Σ p g). Summing the losers keeps 1 − Σ p g exact where it is tiny.
            gain *= g + (probs * gain * ~g).sum()
        marked = logits.copy()
        with np.errstate(divide="ignore"):
            marked[tokens] += np.log(gain)
        return marked

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, quantity = ranked(logits, 24), "share of keys with g = 1"
        if (context := self._context(at)) is None:
            return Criterion(
                quantity, tokens[:0], [], "This context came before, so it is not marked."
            )
        caption = "A token above the line tends to win its matches, and so gains probability."
        return Criterion(
            quantity, tokens, self._g_values(context, tokens).mean(axis=0), caption, 0.5
        )

    def evidence(self, tokens: Sequence[int], width: int) -> Iterator[Evidence]:
        """The share of the keys that give the token g = 1."""
        for position in range(self.context_width, len(tokens)):
            context = tuple(tokens[position - self.context_width : position])
            g_values = self._g_values(context, [tokens[position]])
            yield Evidence(position, float(g_values.mean()), context)

    @property
    def by_chance(self) -> tuple[float, float]:
        """The table's share of ones is not quite a half, which a long text would show."""
        ones = float(_bits(self.table_size, self.table_seed).mean())
        return ones, ones * (1 - ones) / len(self.keys)

    def p_value(self, total: float, count: int) -> float:
        keys = len(self.keys)
        return binomial_tail(round(total * keys), count * keys, self.by_chance[0])
