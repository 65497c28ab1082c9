"""Drawings as SVG, measured in pixels from the top left.

Colours come from the classes in assets/css/drawings.css, so one drawing suits both themes. An
element with a `key` is the same element from one state to the next, and so glides between them.
"""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from playground.ui.actions import Action
from playground.ui.markup import Child, tag

Point = tuple[float, float]


def drawing(width: float, height: float, *children: Child, **attributes: Any) -> Markup:
    """`data_focus` is a point to scroll to, and `data_caption` the lines under its export."""
    return tag("svg", children, cls="drawing", width=width, height=height, **attributes)


def at(x: float, y: float) -> str:
    """The style that places an element. A `transform` would get a layer of its own to glide."""
    return f"translate:{x:.1f}px {y:.1f}px"


def text(x: float, y: float, words: Child, cls: str = "") -> Markup:
    """Centred on `y`. It starts at `x`, unless its class is `end` or `middle`."""
    return tag("text", words, cls=cls or None, style=at(x, y))


def box(x: float, y: float, width: float, height: float, cls: str) -> Markup:
    """From `x`, and centred on `y`."""
    return tag("rect", cls=cls, x=x, y=y - height / 2, width=max(0.0, width), height=height)


def line(points: Sequence[Point], cls: str, key: str | None = None, **attributes: Any) -> Markup:
    route = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
    return tag("path", d=route, cls=f"edge {cls}", data_key=key, **attributes)


def item(
    key: str,
    tip: str,
    *children: Child,
    actions: Sequence[Action] = (),
    cls: str = "",
    **attributes: Any,
) -> Markup:
    """A part that the pointer and the keyboard can reach. `tip` appears beside it."""
    return tag(
        "g",
        children,
        cls=f"item {cls}".strip(),
        role="button" if actions else "img",
        tabindex=-1,
        aria_label=tip,
        data_key=key,
        data_action=list(actions) or None,
        **attributes,
    )
