"""The inside of an edge such as ‹number›, which opens out while the text is there."""

import re

from markupsafe import Markup

from playground.features.constrain.rows import Progress
from playground.ui.markup import tag

_PARTS = {
    "sign": "-?",
    "whole part": "0|[1-9][0-9]*",
    "fraction": r"(\.[0-9]+)?",
    "exponent": "([eE][+-]?[0-9]+)?",
}
_SO_FAR = re.compile(r"(-?)([0-9]*)([.0-9]*)(.*)")


def opened(progress: Progress) -> Markup | None:
    """The number's parts with what each holds, from its first token to the one that follows it."""
    number, written = progress.after.number, len(progress.before.steps)
    if number is None or number.start + len(number.text) < written:
        return None
    found = _SO_FAR.fullmatch(number.text)
    assert found is not None
    boxes = []
    for group, (name, pattern) in enumerate(
        [*_PARTS.items()][: 2 if "int" in number.name else 4], 1
    ):
        earlier = max(0, written - number.start - found.start(group))
        past, now = found[group][:earlier], found[group][earlier:]
        text = tag("code", past, tag("b", now), cls="written")
        state = "now" if now else "past" if past else None
        boxes.append(tag("span", tag("small", name), tag("code", pattern), text, cls=state))
    return tag("div", tag("b", f"Inside {number.name}"), boxes, cls="opened")
