"""Buttons, and inputs that are bound to a path in the browser's state.

No value is written into the HTML: the browser fills it in. So a panel of controls stays the same
text while it is used.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from playground.ui.actions import Action, Command, Copy, Export, Set, Toggle
from playground.ui.markup import Child, problem, tag
from playground.ui.paths import Path
from playground.ui.state import JOB, PAGE


def button(label: Child, *actions: Action, **attributes: Any) -> Markup:
    return tag("button", label, type="button", data_action=actions, **attributes)


def copy_button(label: str, action: Copy | Export, **attributes: Any) -> Markup:
    """It says "Copied" for a moment afterwards."""
    done = [PAGE / "copied", type(action).__name__]
    words = tag("span", label, data_hide=done), tag("span", "Copied", data_show=done)
    return button(words, action, **attributes)


def text(path: Path, codec: str = "text", **attributes: Any) -> Markup:
    return tag(
        "input", type="text", data_bind=path, data_as=codec, spellcheck="false", **attributes
    )


def area(path: Path, codec: str = "text", **attributes: Any) -> Markup:
    return tag(
        "textarea", data_bind=path, data_as=codec, **{"rows": 1, "dir": "auto", **attributes}
    )


def code(path: Path, field: str, codec: str = "text", **attributes: Any) -> Markup:
    """A box for source text. It marks the "line L, column C" of a problem with `field`."""
    before, place, after = tag("span"), tag("span", cls="culprit"), tag("span")
    lines = tag("div", tag("span")), tag("div", before, place, after, cls="faulty")
    return tag(
        "div",
        tag("div", lines, cls="underlay", aria_hidden="true", dir="ltr", hidden=True),
        area(path, codec, cls="code", spellcheck="false", rows=2, dir="ltr", **attributes),
        tag("button", type="button", cls="link", hidden=True),
        data_code=field,
    )


def number(path: Path, optional: bool = False, **attributes: Any) -> Markup:
    """A text box, so that what was typed stays as it is when it is no number."""
    codec = "optional-number" if optional else "number"
    return text(path, codec, cls="number", inputmode="decimal", **attributes)


def checkbox(path: Path, label: Child, **attributes: Any) -> Markup:
    box = tag("input", type="checkbox", data_bind=path, data_as="checked")
    return tag("label", box, label, cls="check", **attributes)


def toggle(path: Path, label: str, **attributes: Any) -> Markup:
    return button(label, Toggle(path), data_pressed=[path, True], **attributes)


def select(path: Path, label: str, options: Mapping[Any, str], **attributes: Any) -> Markup:
    items = [tag("option", name, value=json.dumps(value)) for value, name in options.items()]
    return tag("select", items, data_bind=path, data_as="json", aria_label=label, **attributes)


def choice(path: Path, label: str, options: Mapping[str, str], current: Any) -> Markup:
    """A `select` of objects, given as JSON. One that is not among them is listed too."""
    listed = any(json.loads(text) == current for text in options)
    every = options if listed else {**options, json.dumps(current): "As it was set"}
    items = [tag("option", name, value=text) for text, name in every.items()]
    return tag("select", items, data_bind=path, data_as="json", aria_label=label)


def menu(label: str, groups: Mapping[str, Mapping[str, Sequence[Action]]], cls: str) -> Markup:
    """A list of actions that unfolds. A `select` would take one at each press of an arrow key."""
    items = [
        tag("div", tag("h3", group), [button(name, *actions) for name, actions in entries.items()])
        for group, entries in groups.items()
    ]
    return tag(
        "details", tag("summary", label), tag("div", items, cls="entries"), cls=f"menu {cls}"
    )


def segments(path: Path, label: str, options: Mapping[Any, str]) -> Markup:
    buttons = [
        button(name, Set({path: value}), data_pressed=[path, value])
        for value, name in options.items()
    ]
    return tag("div", buttons, cls="segments", role="group", aria_label=label)


def slider(
    path: Path,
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
    return tag("div", box, track, problem(field or path.field), cls="slider", title=help)


def field(
    path: Path, name: str, control: Markup, help: str | None = None, cls: str = "stack"
) -> Markup:
    label = tag("label", tag("span", name), control, cls=cls, title=help)
    return tag("div", label, problem(path.field), cls="field")


def job_status(*jobs: str) -> Markup:
    """The progress, Stop and the errors of these jobs, to stand beside what starts them."""
    running = tag(
        "div",
        tag("span", data_text=JOB / "message"),
        tag("progress", aria_label="Progress"),
        button("Stop", Command("stop"), aria_label="Stop this", data_show=[JOB / "stoppable"]),
        cls="job",
        data_show=[JOB / "name", *jobs],
    )
    failed = tag("p", cls="problem", role="alert", data_problem=(), data_jobs=jobs)
    return tag("div", running, failed, cls="job-status")
