"""Controls built from the fields of a stage's or a strategy's class."""

import functools
from typing import Any

from markupsafe import Markup

from engine.extend import Stage
from engine.options import Option
from playground.ui import controls
from playground.ui.actions import Push, Remove
from playground.ui.markup import join, problem, tag
from playground.ui.paths import Path

_WIDEST_TRACK = 1e6  # a wider range is that of a key or a seed, which gets only a box


def defaults(kind: type[Option]) -> dict[str, Any]:
    """Every field, so that each control has one to bind to. A required one starts empty."""
    given = kind.model_construct(type=kind.model_fields["type"].default).model_dump(mode="json")
    return {name: given.get(name, "") for name in kind.model_fields}


@functools.cache
def parameters(kind: type[Option]) -> dict[str, dict[str, Any]]:
    properties = kind.model_json_schema()["properties"]
    return {name: schema for name, schema in properties.items() if name not in Stage.model_fields}


def control(path: Path, name: str, label: str, schema: dict[str, Any], value: Any) -> Markup:
    drawn, owner = _control(path, name, label, schema, value), path.text.rpartition(".")[0]
    for other, values in schema.get("only", {}).items():
        drawn = tag("div", drawn, cls="field", data_show=[f"{owner}.{other}", *values])
    return drawn


def _control(path: Path, name: str, label: str, schema: dict[str, Any], value: Any) -> Markup:
    name, help, kind = name.replace("_", " "), schema.get("description"), schema.get("type")
    if "enum" in schema:
        options = {option: str(option).lower().replace("_", " ") for option in schema["enum"]}
        return controls.field(path, name, controls.select(path, label, options), help, "spread")
    if kind == "boolean":
        return controls.checkbox(path, name, title=help)
    if kind in ("number", "integer") and (span := _span(schema)):
        return controls.slider(path, name, span, label, help)
    kinds = {option.get("type") for option in schema.get("anyOf", [schema])}
    if kinds & {"number", "integer"}:
        optional = "null" in kinds
        box = controls.number(path, optional, placeholder="all" if optional else None)
        return controls.field(path, name, box, help, "spread")
    if kind == "string":
        return controls.field(path, name, controls.area(path, rows=2), help)
    if schema.get("items", {}).get("type") == "string":
        lines = controls.area(path, "lines", rows=4)
        return controls.field(path, f"{name}, one a line", lines, help)
    if schema.get("items", {}).get("$ref", "").endswith("/Bias"):
        return _biases(path, value if isinstance(value, list) else [])
    named = [word for option in schema.get("anyOf", ()) for word in option.get("enum", ())]
    ready = controls.segments(path, label, {word: str(word).capitalize() for word in named})
    title = "or a list, such as [2, 4]" if named else f"{name}, as JSON"
    return join(
        ready if named else None, controls.field(path, title, controls.text(path, "json"), help)
    )


def _span(schema: dict[str, Any]) -> tuple[float, float, float] | None:
    """The slider that the class asks for, or else one over its valid range."""
    if "slider" in schema:
        low, high, step = schema["slider"]
        return low, high, step
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is None or high is None or high - low > _WIDEST_TRACK:
        return None
    step = 1 if schema["type"] == "integer" else (high - low) / 100
    return low + step * ("minimum" not in schema), high - step * ("maximum" not in schema), step


def _biases(path: Path, entries: list[Any]) -> Markup:
    rows = []
    for index, entry in enumerate(entries[:1024]):
        at = path / index
        if isinstance(entry, dict) and entry.get("text") is None:
            which = controls.number(at / "id", aria_label="Token id", placeholder="id")
        else:
            which = controls.text(
                at / "text", "escaped", aria_label="Token text", placeholder="text"
            )
        shift = controls.number(at / "shift", aria_label="Shift")
        remove = controls.button("✕", Remove(path, index), cls="icon", aria_label="Remove")
        rows += [tag("div", which, shift, remove, cls="bias"), problem(at.field)]
    adders = [
        controls.button("+ by text", Push(path, {"text": " the", "shift": -5}), cls="link"),
        controls.button("+ by id", Push(path, {"id": 0, "shift": -5}), cls="link"),
    ]
    hint = tag("p", "A leading space counts. A shift of -inf bans.", cls="help")
    return join(rows, tag("div", adders, cls="tools"), hint)
