"""The one index for prompt lookup: where the text's ending has occurred before."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LENGTHS = (12, 8, 5, 3, 2, 1)  # of the n-grams that are indexed
_LONGEST_MATCH = 32


class Continuation(NamedTuple):
    """The token that most often followed an n-gram, and whether no other ever did."""

    token: int
    n: int
    unanimous: bool


class NgramIndex:
    def __init__(self) -> None:
        self.tokens: list[int] = []
        self._followers: dict[tuple[int, ...], list[int]] = defaultdict(list)  # their positions

    def extend(self, tokens: Iterable[int]) -> None:
        for token in tokens:
            for n in LENGTHS:
                if n <= len(self.tokens):
                    self._followers[tuple(self.tokens[-n:])].append(len(self.tokens))
            self.tokens.append(token)

    def _matches(self, drafted: Sequence[int] = ()) -> tuple[int, list[int]]:
        """The longest indexed n for which the ending occurred, and where, the latest first."""
        ending = (*self.tokens[-LENGTHS[0] :], *drafted)
        for n in LENGTHS:
            if n <= len(ending) and (positions := self._followers.get(ending[-n:])):
                return n, positions[::-1]
        return 0, []

    def longest_match(self) -> tuple[int, int]:
        """The length of the longest ending that also occurs earlier, and where it last ended."""
        (n, ends), tokens, best = self._matches(), self.tokens, (0, 0)
        for end in ends:
            length = n
            while (
                length < min(end, _LONGEST_MATCH)
                and tokens[end - 1 - length] == tokens[-1 - length]
            ):
                length += 1
            if length > best[0]:
                best = (length, end)
            if length == _LONGEST_MATCH:
                break
        return best

    def continuation(self, drafted: Sequence[int] = ()) -> Continuation | None:
        """What follows the text and then `drafted`. A tie goes to the latest."""
        n, positions = self._matches(drafted)
        counts = Counter(self.tokens[position] for position in positions)
        return Continuation(counts.most_common(1)[0][0], n, len(counts) == 1) if counts else None
