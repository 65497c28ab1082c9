"""Sets of characters, and short names for them."""

import itertools
from collections.abc import Iterable

from engine.vocabulary import visible

Ranges = tuple[tuple[int, int], ...]  # code points, both ends included, in order
_LAST = 0x10FFFF
_SURROGATES = (0xD800, 0xDFFF)
_CONTROLS = ((0, 0x1F), (0x7F, 0x9F))
_NON_ASCII = ((0xA0, 0xD7FF), (0xE000, _LAST))
_LISTED = 12


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    found: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if found and low <= found[-1][1] + 1:
            found[-1] = (found[-1][0], max(high, found[-1][1]))
        else:
            found.append((low, high))
    return tuple(found)


def _outside(ranges: Iterable[tuple[int, int]]) -> Ranges:
    edges = [(-1, -1), *merged([*ranges, _SURROGATES]), (_LAST + 1, _LAST + 1)]
    return tuple((a + 1, b - 1) for (_, a), (b, _) in itertools.pairwise(edges) if b > a + 1)


def single(ranges: Ranges) -> str | None:
    return chr(ranges[0][0]) if len(ranges) == 1 and ranges[0][0] == ranges[0][1] else None


def shown(code: int) -> str:
    return visible(chr(code).encode())


def _listed(ranges: Ranges) -> str:
    words = [
        " ".join(map(shown, range(low, high + 1)))
        if high - low < 2
        or (high < 127 and not (chr(low) + chr(high)).isalnum() and high - low < 4)
        else f"{shown(low)}-{shown(high)}"
        for low, high in ranges[:_LISTED]
    ]
    return " ".join(words) + (" …" if len(ranges) > _LISTED else "")


def describe(ranges: Ranges) -> str:
    """As in `x`, `[0-9 a-f]` or `any except " \\`."""
    if single(ranges) is not None:
        return shown(ranges[0][0])
    if (
        any(_outside([*ranges, *_outside(_NON_ASCII)]))
        and sum(b - a for a, b in ranges) < _LAST / 2
    ):
        return f"[{_listed(ranges)}]"
    missing, printable = _outside(ranges), _outside([*ranges, *_CONTROLS])
    if not missing:
        return "any"
    if missing[0][0] == 0 and missing[0][1] >= 8:
        return f"any except {_listed(printable)} controls".replace("  ", " ")
    return f"any except {_listed(missing)}"
