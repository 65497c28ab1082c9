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


def beginning_with(start: bytes) -> tuple[int, int] | None:
    """The first and the last character whose UTF-8 begins with `start` and goes on, if any does."""
    size = 2 if start[0] < 0xE0 else 3 if start[0] < 0xF0 else 4
    if start[0] < 0xC2 or len(start) >= size or any(byte >> 6 != 2 for byte in start[1:]):
        return None
    code = start[0] & (0xFF >> size)
    for byte in start[1:]:
        code = code << 6 | byte & 0x3F
    free = 6 * (size - len(start))
    low = max(code << free, (0x80, 0x800, 0x10000)[size - 2])
    high = min(((code + 1) << free) - 1, 0xD7FF if start[0] == 0xED else LAST)
    return (low, high) if low <= high else None
