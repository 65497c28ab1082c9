"""Inputs bound to a path in the browser's state.

No value is written into the HTML: the browser fills it in. So a panel of controls stays the same
text while it is used, and is never replaced in the middle of a drag.
"""

import json
from collections.abc import Mapping
from typing import Any

from markupsafe import Markup

from playground.markup import Action, Child, problem, tag


def button(label: Child, action: Action, **attributes: Any) -> Markup:
    return tag("button", label, type="button", data_action=action, **attributes)


def text(path: str, codec: str = "text", **attributes: Any) -> Markup:
    return tag(
        "input", type="text", data_bind=path, data_as=codec, spellcheck="false", **attributes
    )


def area(path: str, codec: str = "text", **attributes: Any) -> Markup:
    return tag(
        "textarea", data_bind=path, data_as=codec, **{"rows": 1, "dir": "auto", **attributes}
    )


def number(path: str, optional: bool = False, **attributes: Any) -> Markup:
    """A text box, so that what was typed stays as it is when it is no number."""
    codec = "optional-number" if optional else "number"
    return text(path, codec, cls="number", inputmode="decimal", **attributes)


def checkbox(path: str, label: Child, **attributes: Any) -> Markup:
    box = tag("input", type="checkbox", data_bind=path, data_as="checked")
    return tag("label", box, label, cls="check", **attributes)


def toggle(path: str, label: str, **attributes: Any) -> Markup:
    return button(label, {"toggle": path}, data_pressed=[path, True], **attributes)


def select(path: str, label: str, options: Mapping[Any, str], **attributes: Any) -> Markup:
    items = [tag("option", name, value=json.dumps(value)) for value, name in options.items()]
    return tag("select", items, data_bind=path, data_as="json", aria_label=label, **attributes)


def choice(path: str, label: str, options: Mapping[str, str], current: Any) -> Markup:
    """A `select` of objects, given as JSON. One that is not among them is listed too."""
    own = (
        {}
        if any(json.loads(text) == current for text in options)
        else {json.dumps(current): "As it was set"}
    )
    items = [tag("option", name, value=text) for text, name in {**options, **own}.items()]
    return tag("select", items, data_bind=path, data_as="json", aria_label=label)


def menu(label: str, groups: Mapping[str, Mapping[str, Action]], cls: str) -> Markup:
    """A list of actions that unfolds. A `select` would take one at each press of an arrow key."""
    items = [
        tag("div", tag("h3", group), [button(name, action) for name, action in entries.items()])
        for group, entries in groups.items()
    ]
    return tag(
        "details", tag("summary", label), tag("div", items, cls="entries"), cls=f"menu {cls}"
    )


def segments(path: str, label: str, options: Mapping[Any, str]) -> Markup:
    buttons = [
        button(name, {"set": {path: value}}, data_pressed=[path, value])
        for value, name in options.items()
    ]
    return tag("div", buttons, cls="segments", role="group", aria_label=label)


def slider(
    path: str,
    name: str,
    span: tuple[float, float, float],
    label: str,
    help: str | None = None,
    field: str = "",
) -> Markup:
    """A track for the useful range, and a box for any value."""
    low, high, step = (f"{value:.10g}" for value in span)
    track = tag(
        "input",
        type="range",
        min=low,
        max=high,
        step=step,
        data_bind=path,
        data_as="number",
        aria_label=label,
    )
    box = tag("label", tag("span", name), number(path, aria_label=f"{label}, typed"), cls="spread")
    return tag("div", box, track, problem(field or field_of(path)), cls="slider", title=help)


def field(
    path: str, name: str, control: Markup, help: str | None = None, cls: str = "stack"
) -> Markup:
    label = tag("label", tag("span", name), control, cls=cls, title=help)
    return tag("div", label, problem(field_of(path)), cls="field")


def field_of(path: str) -> str:
    """The recipe's name for the field at a path of the state."""
    return path.partition(".")[2]
