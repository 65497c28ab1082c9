"""How likely a model found a text: its perplexity, its ranks and its least likely tokens."""

import bisect
import math

from engine.options import Frozen
from engine.records.trace import Trace

RANK_BINS = (1, 10, 100, 1000)  # the highest rank in each, as in GLTR (Gehrmann et al., 2019)
RANK_LABELS = ("1", "2–10", "11–100", "101–1,000", "over 1,000")


def rank_bin(rank: int) -> int:
    return bisect.bisect_left(RANK_BINS, rank)


class Likelihood(Frozen):
    """Under the model alone. Only `bits` and `bits_per_byte` compare across tokenizers."""

    tokens: int
    perplexity: float  # exp(−mean ln p)
    bits: float  # −Σ log₂ p
    bits_per_byte: float | None  # of the text in UTF-8; None where it has none
    ranks: tuple[int, ...]  # how many tokens fall in each of `RANK_LABELS`
    least_likely: tuple[int, ...]  # positions, the least likely first

    @classmethod
    def of(cls, trace: Trace, listed: int = 10) -> "Likelihood":
        """`trace` has at least one token."""
        choices, ranks = trace.choices, [0] * len(RANK_LABELS)
        # A token with no probability at all counts as the least that a float can hold.
        nats = [700.0 if each.logprob is None else abs(each.logprob) for each in choices]
        for choice in choices:
            ranks[rank_bin(choice.rank or 1)] += 1
        bits, size = sum(nats) / math.log(2), len(trace.text.encode())
        return cls(
            tokens=len(choices),
            perplexity=math.exp(min(700, sum(nats) / len(nats))),
            bits=bits,
            bits_per_byte=bits / size if size else None,
            ranks=tuple(ranks),
            least_likely=tuple(sorted(range(len(nats)), key=lambda at: -nats[at])[:listed]),
        )
