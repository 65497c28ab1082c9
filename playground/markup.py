"""HTML in which every string is text, and the attributes that assets/js/ gives a meaning to."""

import json
from collections.abc import Iterable
from typing import Any, TypeAlias

from markupsafe import Markup, escape

Child: TypeAlias = "str | Iterable[Child] | None"
Action = dict[str, Any]

_VOID = {"input", "br"}


def tag(element: str, *children: Child, **attributes: Any) -> Markup:
    """An element. `cls` is the class, `_` becomes `-`, and a list or a dict becomes JSON."""
    written = []
    for key, value in attributes.items():
        if value is None or value is False:
            continue
        name = "class" if key == "cls" else key.rstrip("_").replace("_", "-")
        text = json.dumps(value) if isinstance(value, dict | list) else value
        written.append(f" {name}" if value is True else f' {name}="{escape(text)}"')
    closing = "" if element in _VOID else f"{join(children)}</{element}>"
    return Markup(f"<{element}{''.join(written)}>{closing}")


def join(*children: Child) -> Markup:
    parts = (escape(c) if isinstance(c, str) else join(*c) for c in children if c is not None)
    return Markup("".join(parts))


def put(**values: Any) -> Action:
    """The action that sets fields of the tab's own state."""
    return {"set": {f"ui.{key}": value for key, value in values.items()}}


def job(name: str, **arguments: Any) -> Action:
    """The action that starts work on the model."""
    return {"job": {"name": name, **arguments}}


def slot(name: str, cls: str = "", **attributes: Any) -> Markup:
    """A place that a view fills with HTML."""
    if "scrolls" in cls:  # so that the keyboard can scroll it
        attributes = {"tabindex": 0, **attributes}
    return tag("div", data_panel=name, cls=cls or None, **attributes)


def chart(name: str, label: str) -> Markup:
    """A place that a view fills with a figure."""
    plot = tag("div", data_panel=name, cls="plot")
    frame = tag("div", plot, cls="chart", role="group", aria_label=label, tabindex=0)
    saves = [
        tag("button", kind.upper(), type="button", data_action={"image": [name, kind]})
        for kind in ("svg", "png")
    ]
    return tag(
        "div",
        frame,
        tag("div", saves, cls="saves", role="group", aria_label=f"Save: {label}"),
        cls="figure",
    )


def problem(*fields: str) -> Markup:
    """A place for what is wrong with these fields, or with any field under them."""
    return tag("p", cls="problem", role="alert", data_problem=list(fields))
