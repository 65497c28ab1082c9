"""The controls of a strategy and of a ready constraint, wherever a tab keeps them."""

import json
from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from engine.extend import Drafter, Strategy
from playground import examples
from playground.components import controls, fields
from playground.components.header import model_names
from playground.markup import join, problem, tag


def plain() -> list[str]:
    return [name for name, kind in Strategy.registry.items() if kind.model_construct().is_plain]


def token_by_token() -> list[str]:
    """The strategies whose steps need no view of their own. The plain ones come first."""
    others = [name for name, kind in Strategy.registry.items() if kind.step_detail is None]
    return list(dict.fromkeys([*plain(), *others]))


def usual(kind: str, **changes: Any) -> dict[str, Any]:
    return {**fields.defaults(Strategy.registry[kind]), **changes}


def editor(path: str, strategy: Any, kinds: Sequence[str], models: Sequence[str]) -> Markup:
    """Like a stage's card, it depends on the type alone."""
    kind = Strategy.registry.get(str(strategy.get("type"))) if isinstance(strategy, dict) else None
    chosen = strategy["type"] if kind else None
    buttons = [
        controls.button(
            Strategy.registry[name].title or name,
            {} if name == chosen else {"set": {path: usual(name)}},
            data_pressed=[f"{path}.type", name],
            data_key=f"strategy-{name}",
        )
        for name in kinds
    ]
    own = []
    for name, schema in (fields.parameters(kind) if kind else {}).items():
        at, label = f"{path}.{name}", f"{name.replace('_', ' ').capitalize()}"
        if name == "amateur":
            own.append(controls.field(at, name, controls.select(at, label, model_names(models))))
        elif name == "drafter":
            drafters = {
                json.dumps(fields.defaults(each)): each.title for each in Drafter.registry.values()
            }
            own.append(
                controls.field(at, name, controls.choice(at, label, drafters, strategy.get(name)))
            )
        else:
            own.append(fields.control(at, name, label, schema, strategy.get(name)))
    help = tag("p", (kind.__doc__ or "").partition("\n")[0], cls="help") if kind and own else None
    chooser = (
        tag("div", buttons, cls="chooser", role="group", aria_label="Strategy")
        if len(buttons) > 1
        else None
    )
    return join(chooser, own, help, problem(controls.field_of(path)))


def constraint_picker(path: str, current: Any) -> Markup:
    """The ready examples, and whatever came from another tab."""
    options = {
        "null": "None",
        **{json.dumps(row["constraint"]): row["title"] for row in examples.CONSTRAINTS},
    }
    return controls.field(path, "constraint", controls.choice(path, "Constraint", options, current))
