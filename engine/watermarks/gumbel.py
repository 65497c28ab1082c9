"""The Gumbel watermark (Aaronson, 2022).

It is an ordinary Gumbel-max draw, whose noise comes from the key and the last few tokens in place
of the seed. Whoever has the key can see that the chosen tokens were unusually lucky.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from engine.samplers.maths import Array, Ids, alive, keep, log_softmax, ranked
from engine.samplers.rng import gumbel
from engine.samplers.stage import Context, Criterion
from engine.watermarks.scheme import Evidence, Scheme, gamma_tail


def digest(*numbers: int) -> int:
    """A hash of 48 bits."""
    text = " ".join(map(str, numbers))
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=6).digest())


@dataclass(frozen=True)
class Gumbel(Scheme):
    key: int
    context_width: int

    def _contexts(self, tokens: Sequence[int]) -> list[tuple[int, ...]]:
        """Before each token, and after the last. The start is padded with −1."""
        padded = (-1,) * self.context_width + tuple(tokens)
        return [padded[start : start + self.context_width] for start in range(len(tokens) + 1)]

    def _noise(self, context: tuple[int, ...], tokens: Ids) -> Array:
        return gumbel(self.key, digest(*context), tokens)

    def _scores(self, logits: Array, at: Context) -> Array | None:
        """None for a context that came before: the same noise again would make the text loop."""
        *earlier, context = self._contexts(at.output)
        if context in earlier:
            return None
        scores, tokens = log_softmax(logits), alive(logits)
        scores[tokens] += self._noise(context, tokens)
        return scores

    def apply(self, logits: Array, at: Context) -> Array:
        scores = self._scores(logits, at)
        return logits if scores is None else keep(logits, np.array([scores.argmax()]))

    def criterion(self, logits: Array, at: Context) -> Criterion:
        quantity = "ln p + the key's noise"
        if (scores := self._scores(logits, at)) is None:
            caption = "This context came before, so the draw is left to the seed."
            return Criterion(quantity, np.zeros(0, np.intp), [], caption)
        tokens = ranked(scores, 24)
        return Criterion(quantity, tokens, scores[tokens], "The highest wins the draw.")

    def evidence(self, tokens: Sequence[int], width: int) -> Iterator[Evidence]:
        """−ln(1 − u), where u is the uniform number behind the token's noise."""
        for position, context in enumerate(self._contexts(tokens)[:-1]):
            (noise,) = self._noise(context, np.array([tokens[position]]))
            yield Evidence(position, -math.log(-math.expm1(-math.exp(-noise))), context)

    @property
    def by_chance(self) -> tuple[float, float]:
        return 1.0, 1.0

    def p_value(self, total: float, count: int) -> float:
        return gamma_tail(total, count)
