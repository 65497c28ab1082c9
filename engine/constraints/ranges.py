"""Sets of characters, as ranges of code points."""

import itertools
from collections.abc import Iterable

Ranges = tuple[tuple[int, int], ...]  # both ends included, in order
LAST = 0x10FFFF
_SURROGATES = (0xD800, 0xDFFF)


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    found: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if found and low <= found[-1][1] + 1:
            found[-1] = (found[-1][0], max(high, found[-1][1]))
        else:
            found.append((low, high))
    return tuple(found)


def outside(ranges: Iterable[tuple[int, int]]) -> Ranges:
    """The characters that are in none of `ranges`. A surrogate is no character."""
    edges = [(-1, -1), *merged([*ranges, _SURROGATES]), (LAST + 1, LAST + 1)]
    return tuple((a + 1, b - 1) for (_, a), (b, _) in itertools.pairwise(edges) if b > a + 1)
