"""Two sources of guesses that need no training, and how they are mixed with a trained one.

Each knows only its own run, so none tells a visitor of another's text.
"""

import math
from collections.abc import Sequence

import numpy as np

from engine.drafters.ngrams import NgramIndex
from engine.drafters.tree import DraftProbs
from engine.samplers.maths import Row, best

# How often the token that followed a matching n-gram follows again, by n: where its earlier
# matches disagree, and where they agree. Counted on the 135M model's answers to training prompts.
_HIT_RATES = {
    12: (0.41, 0.94),
    8: (0.38, 0.84),
    5: (0.33, 0.77),
    3: (0.34, 0.66),
    2: (0.23, 0.54),
    1: (0.14, 0.28),
}
_PRIOR_TRIALS = 12  # that many of the run's trials weigh as much as those rates
_RECYCLED_TOKENS = 4

# These were fitted on the 135M model's answers to prompts that were held out from training.
# Token recycling's share of the mixture, without and with a trained drafter:
_RECYCLING_ALONE, _RECYCLING_BESIDE_TRAINED = 0.55, 0.33
# A logistic regression for lookup's token, on the log-odds from lookup and from the mixture:
_LOOKUP_WEIGHT, _MIXTURE_WEIGHT, _INTERCEPT = 0.9, 0.2, 0.35


class CalibratedLookup:
    """Prompt lookup (Saxena, 2023), with the rate at which such a match has been right."""

    def __init__(self) -> None:
        self._index = NgramIndex()
        self._hits = {
            (n, unanimous): rates[unanimous] * _PRIOR_TRIALS
            for n, rates in _HIT_RATES.items()
            for unanimous in (False, True)
        }
        self._trials = dict.fromkeys(self._hits, _PRIOR_TRIALS)

    def read(self, prompt: Sequence[int], output: Sequence[int]) -> None:
        """Catch up with the text. Each new output token is one more trial of a match."""
        self._index.extend(prompt[len(self._index.tokens) :])
        for token in output[len(self._index.tokens) - len(prompt) :]:
            if match := self._index.continuation():
                self._hits[match.n, match.unanimous] += match.token == token
                self._trials[match.n, match.unanimous] += 1
            self._index.extend([token])

    def next_tokens(self, drafted: Sequence[int]) -> DraftProbs:
        if (match := self._index.continuation(drafted)) is None:
            return {}
        kind = (match.n, match.unanimous)
        return {match.token: self._hits[kind] / self._trials[kind]}


class TokenRecycling:
    """Token recycling (Luo et al., 2024): the model's latest favourites after each token.

    Every node that a pass has scored adds to it, the rejected ones too.
    """

    def __init__(self) -> None:
        self._after: dict[int, DraftProbs] = {}

    def update(self, token: int, logits: Row) -> None:
        ids = best(logits, _RECYCLED_TOKENS)
        odds = np.exp(logits[ids] - logits[ids].max())
        pairs = zip(ids.tolist(), (odds / odds.sum()).tolist(), strict=True)
        self._after[token] = dict(sorted(pairs, key=lambda pair: -pair[1]))

    def next_tokens(self, token: int) -> DraftProbs:
        return self._after.get(token, {})


def mixture(
    trained: DraftProbs, trained_source: str, lookup: DraftProbs, recycled: DraftProbs
) -> dict[int, tuple[float, str]]:
    """Each token's probability to come next, and the source that speaks most for it.

    The trained drafter and token recycling are mixed linearly. Lookup then sets the probability of
    its one token, and the others are scaled to share what is left.
    """
    share = _RECYCLING_BESIDE_TRAINED if trained else _RECYCLING_ALONE
    trained_share = 1 - share if recycled else 1
    mixed = {token: (q * trained_share, trained_source) for token, q in trained.items()}
    for token, q in recycled.items():
        before, source = mixed.get(token, (0.0, ""))
        mixed[token] = (before + share * q, source if before > share * q else "recycling")

    for token, hit_rate in lookup.items():
        before, source = mixed.get(token, (0.0, ""))
        after = hit_rate
        if trained:
            log_odds = _LOOKUP_WEIGHT * _log_odds(hit_rate) + _MIXTURE_WEIGHT * _log_odds(before)
            after = 1 / (1 + math.exp(-log_odds - _INTERCEPT))
        scale = (1 - after) / max(1 - before, 1e-3)
        mixed = {other: (q * scale, by) for other, (q, by) in mixed.items()}
        mixed[token] = (after, source if before > hit_rate else "lookup")
    return mixed


def _log_odds(p: float) -> float:
    p = min(max(p, 0.01), 0.99)
    return math.log(p / (1 - p))
