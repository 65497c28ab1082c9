"""HTML in which every string is text, and the attributes that assets/js/ gives a meaning to."""

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

from markupsafe import Markup, escape

from playground.ui.actions import SaveImage

Child: TypeAlias = "str | float | Iterable[Child] | None"

_VOID = {"input", "br", "link", "wbr"}
to_json = json.JSONEncoder(
    separators=(",", ":"), allow_nan=False, default=lambda value: value.as_json()
).encode


def tag(element: str, *children: Child, **attributes: Any) -> Markup:
    """An element. `cls` is the class, `_` becomes `-`, and a sequence or a dict becomes JSON."""
    written = []
    for key, value in attributes.items():
        if value is None or value is False:
            continue
        name = "class" if key == "cls" else key.rstrip("_").replace("_", "-")
        if value is True:
            written.append(f" {name}")
        elif isinstance(value, float):
            written.append(f' {name}="{value:g}"')
        else:
            text = to_json(value) if isinstance(value, dict | list | tuple) else value
            written.append(f' {name}="{escape(text)}"')
    closing = "" if element in _VOID else f"{join(children)}</{element}>"
    return Markup(f"<{element}{''.join(written)}>{closing}")


def join(*children: Child) -> Markup:
    return Markup("".join(map(_written, children)))


def _written(child: Child) -> str:
    if child is None:
        return ""
    if isinstance(child, str) or not isinstance(child, Iterable):
        return escape(f"{child:g}" if isinstance(child, float) else child)
    return "".join(map(_written, child))


def slot(name: str, cls: str = "", **attributes: Any) -> Markup:
    """The place of the panel `name`.

    With the class `follows` it is dimmed while the main picture is ahead of it.
    """
    if "scrolls" in cls:  # so that the keyboard can scroll it
        attributes = {"tabindex": 0, **attributes}
    return tag("div", data_panel=name, cls=cls or None, **attributes)


def figure(name: str, label: str, cls: str = "") -> Markup:
    """The place of a panel that is a drawing or a chart, with the buttons that save it."""
    plot = slot(name, "plot")
    frame = tag("div", plot, cls="chart", role="group", aria_label=label, tabindex=0)
    saves = [
        tag("button", kind.upper(), type="button", data_action=[SaveImage(name, kind)])
        for kind in ("svg", "png")
    ]
    return tag(
        "div",
        frame,
        tag("div", saves, cls="saves", role="group", aria_label=f"Save: {label}"),
        cls=f"figure {cls}".strip(),
    )


def problem(*fields: str) -> Markup:
    """A place for what is wrong with these fields, or with any field under them."""
    return tag("p", cls="problem", role="alert", data_problem=fields)
