"""Two sources of guesses that need no training. Each knows only its own run."""

from collections.abc import Sequence

import numpy as np

from engine.drafters.growth import Advice
from engine.samplers.maths import Row, best

# How often the token that followed a match of this length follows again: where the matches
# disagree, and where they agree. Counted on the 135M model's answers to its training prompts.
_FOLLOWS = {
    12: (0.41, 0.94),
    8: (0.38, 0.84),
    5: (0.33, 0.77),
    3: (0.34, 0.66),
    2: (0.23, 0.54),
    1: (0.14, 0.28),
}
_PRIOR_TRIALS = 12  # how many of the run's own trials weigh as much as those rates
_RECYCLED = 4


class Echoes:
    """Prompt lookup for any branch, with a measure of how far to believe it."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self._text: list[int] = []
        self._after: dict[tuple[int, ...], dict[int, int]] = {}  # counts, the latest token first
        self._trials = {
            (length, agree): [rates[agree] * _PRIOR_TRIALS, _PRIOR_TRIALS]
            for length, rates in _FOLLOWS.items()
            for agree in (False, True)
        }
        self._prompt = len(prompt)
        for token in prompt:
            self._add(token)

    def read(self, output: Sequence[int]) -> None:
        for token in output[len(self._text) - self._prompt :]:
            if match := self._match(()):
                trials = self._trials[match[1]]
                trials[:] = trials[0] + (match[0] == token), trials[1] + 1
            self._add(token)

    def _add(self, token: int) -> None:
        for length in (length for length in _FOLLOWS if length <= len(self._text)):
            counts = self._after.get(ending := tuple(self._text[-length:]), {})
            self._after[ending] = {token: counts.pop(token, 0) + 1, **counts}
        self._text.append(token)

    def _match(self, drafted: Sequence[int]) -> tuple[int, tuple[int, bool]] | None:
        ending = (*self._text[-max(_FOLLOWS) :], *drafted)
        for length in _FOLLOWS:
            if length <= len(ending) and (counts := self._after.get(ending[-length:])):
                return max(counts, key=counts.__getitem__), (length, len(counts) == 1)
        return None

    def advise(self, drafted: Sequence[int]) -> Advice:
        """What followed the longest match of the text and `drafted`."""
        if (match := self._match(drafted)) is None:
            return {}
        hits, trials = self._trials[match[1]]
        return {match[0]: hits / trials}


class Recycled:
    """Token recycling (Luo et al., 2024): the model's latest favourites after each token.

    Every node that a pass has scored adds to it, the rejected ones too.
    """

    def __init__(self) -> None:
        self._after: dict[int, Advice] = {}

    def note(self, token: int, logits: Row) -> None:
        ids = best(logits, _RECYCLED)
        odds = np.exp(logits[ids] - logits[ids].max())
        pairs = zip(ids.tolist(), (odds / odds.sum()).tolist(), strict=True)
        self._after[token] = dict(sorted(pairs, key=lambda pair: -pair[1]))

    def advise(self, token: int) -> Advice:
        return self._after.get(token, {})
