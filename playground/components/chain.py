"""The chain editor: one card for each stage, with controls built from its class."""

import functools
from typing import Any

from markupsafe import Markup

from engine import LIMITS, Stage
from playground.components import controls
from playground.components.cards import card, note
from playground.markup import Action, join, problem, put, slot, tag

CHAIN = "recipe.chain"


def layout() -> Markup:
    families: dict[str, dict[str, Action]] = {}
    for stage in Stage.registry.values():
        add = {"push": [CHAIN, _defaults(stage)], "select": "ui.stage", "focus": "last-stage"}
        families.setdefault(stage.family, {})[stage.title()] = add
    adder = controls.menu("+ Add a sampler", families, cls="adder")
    return join(slot("chain", "chain"), problem("chain"), adder)


def _defaults(stage: type[Stage]) -> dict[str, Any]:
    """Every field, so that each control has one to bind to. A required one starts empty."""
    given = stage.model_construct(type=stage.model_fields["type"].default).model_dump(mode="json")
    return {name: given.get(name, "") for name in stage.model_fields} | stage.suggested


def cards(chain: Any) -> Markup:
    """Built from the stages' types alone, so that it stands while a value is wrong."""
    entries = chain[: LIMITS.stages + 8] if isinstance(chain, list) else []
    known = [
        _card(index, len(entries), Stage.registry[entry["type"]], entry)
        for index, entry in enumerate(entries)
        if isinstance(entry, dict) and str(entry.get("type")) in Stage.registry
    ]
    return join(known or card(note("No samplers: the model's own distribution is used.")))


def _card(index: int, count: int, stage: type[Stage], entry: dict[str, Any]) -> Markup:
    path, title = f"{CHAIN}.{index}", stage.title()

    def move(sign: str, to: int, name: str) -> Markup:
        action = {"move": [CHAIN, index, to], "select": "ui.stage", "focus": f"{name}-{to}"}
        return controls.button(
            sign,
            action,
            cls="icon",
            aria_label=f"Move {title} {name}",
            title=f"Move {name}",
            aria_disabled=None if 0 <= to < count else "true",
            data_key=f"{name}-{index}",
        )

    remove = {"remove": [CHAIN, index], "select": "ui.stage"}
    head = tag(
        "div",
        controls.checkbox(f"{path}.enabled", tag("b", title), title="Switch on or off"),
        move("↑", index - 1, "earlier"),
        move("↓", index + 1, "later"),
        controls.button("✕", remove, cls="icon", aria_label=f"Remove {title}", title="Remove"),
        cls="stage-head",
    )
    fields = [
        _control(f"{path}.{name}", name, f"{title} {name}", schema, entry.get(name))
        for name, schema in _parameters(stage).items()
    ]
    return card(
        head,
        fields,
        tag("p", stage.help(), cls="help"),
        problem(f"chain.{index}"),
        cls="stage",
        tabindex=-1,
        data_key="last-stage" if index == count - 1 else None,
        role="group",
        aria_label=title,
        data_touch=put(stage=index),
        data_class={"selected": ["ui.stage", index]},
    )


@functools.cache
def _parameters(stage: type[Stage]) -> dict[str, dict[str, Any]]:
    properties = stage.model_json_schema()["properties"]
    return {name: schema for name, schema in properties.items() if name not in Stage.model_fields}


def _control(path: str, name: str, label: str, schema: dict[str, Any], value: Any) -> Markup:
    name, help, kind = name.replace("_", " "), schema.get("description"), schema.get("type")
    if "enum" in schema:
        options = {option: str(option) for option in schema["enum"]}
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
        return controls.field(path, name, controls.text(path), help)
    if schema.get("items", {}).get("type") == "string":
        lines = controls.area(path, "lines", rows=4)
        return controls.field(path, f"{name}, one a line", lines, help)
    if schema.get("items", {}).get("$ref", "").endswith("/Bias"):
        return _biases(path, value if isinstance(value, list) else [])
    return controls.field(path, f"{name}, as JSON", controls.text(path, "json"), help)


def _span(schema: dict[str, Any]) -> tuple[float, float, float] | None:
    """The slider that the class asks for, or else one over its valid range."""
    if "slider" in schema:
        low, high, step = schema["slider"]
        return low, high, step
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    high = schema.get("maximum", schema.get("exclusiveMaximum"))
    if low is None or high is None:
        return None
    step = 1 if schema["type"] == "integer" else (high - low) / 100
    return low + step * ("minimum" not in schema), high - step * ("maximum" not in schema), step


def _biases(path: str, entries: list[Any]) -> Markup:
    rows = []
    for index, entry in enumerate(entries[:1024]):
        at = f"{path}.{index}"
        if isinstance(entry, dict) and entry.get("text") is None:
            which = controls.number(f"{at}.id", aria_label="Token id", placeholder="id")
        else:
            which = controls.text(
                f"{at}.text", "escaped", aria_label="Token text", placeholder="text"
            )
        shift = controls.number(f"{at}.shift", aria_label="Shift")
        remove = controls.button("✕", {"remove": [path, index]}, cls="icon", aria_label="Remove")
        rows += [tag("div", which, shift, remove, cls="bias"), problem(controls.field_of(at))]
    adders = [
        controls.button("+ by text", {"push": [path, {"text": " the", "shift": -5}]}, cls="link"),
        controls.button("+ by id", {"push": [path, {"id": 0, "shift": -5}]}, cls="link"),
    ]
    hint = tag("p", "A leading space counts. A shift of -inf bans.", cls="help")
    return join(rows, tag("div", adders, cls="tools"), hint)
