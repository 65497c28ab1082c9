"""Short names for sets of characters."""

from engine.constraints.ranges import LAST, Ranges, outside
from engine.vocabulary import visible

_CONTROLS = ((0, 0x1F), (0x7F, 0x9F))
_NON_ASCII = ((0xA0, 0xD7FF), (0xE000, LAST))
_LISTED = 12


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
    if any(outside([*ranges, *outside(_NON_ASCII)])) and sum(b - a for a, b in ranges) < LAST / 2:
        return f"[{_listed(ranges)}]"
    missing, printable = outside(ranges), outside([*ranges, *_CONTROLS])
    if not missing:
        return "any"
    if missing[0][0] == 0 and missing[0][1] >= 8:
        return f"any except {_listed(printable)} controls".replace("  ", " ")
    return f"any except {_listed(missing)}"
