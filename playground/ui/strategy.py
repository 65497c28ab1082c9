"""The controls of a strategy and of a ready constraint, wherever a tab keeps them."""

import json
from collections.abc import Sequence
from typing import Any, get_args

from markupsafe import Markup

from engine.extend import Drafter, ModelName, Strategy
from playground.ui import controls, fields, presets
from playground.ui.actions import Action, Focus, Set
from playground.ui.labels import model_names
from playground.ui.markup import join, problem, tag
from playground.ui.paths import Path


def plain() -> list[str]:
    return [name for name, kind in Strategy.registry.items() if kind.model_construct().is_plain]


def plain_first(names: Sequence[str]) -> list[str]:
    """Of `names`, those that write a text."""
    kinds = {name: Strategy.registry[name].model_construct() for name in names}
    writers = [name for name, kind in kinds.items() if kind.offered and kind.given_text is None]
    return list(dict.fromkeys([*plain(), *writers]))


def nearest_plain(strategy: Strategy) -> Strategy:
    """The plain strategy that picks a token as `strategy` does."""
    kinds: list[Strategy] = [Strategy.registry[name]() for name in plain()]
    return next(kind for kind in kinds if kind.takes_best == strategy.takes_best)


def usual(kind: str, **changes: Any) -> dict[str, Any]:
    return {**fields.defaults(Strategy.registry[kind]), **changes}


def editor(path: Path, strategy: Any, kinds: Sequence[str], models: Sequence[str]) -> Markup:
    """Like a stage's card, it depends on the type alone."""
    kind = Strategy.registry.get(str(strategy.get("type"))) if isinstance(strategy, dict) else None
    chosen = strategy["type"] if kind else None
    titles = {name: Strategy.registry[name].title or name for name in kinds}
    in_sight = [name for name in kinds if name in plain() or name == chosen]
    buttons = [
        controls.button(
            titles[name],
            Set({} if name == chosen else {path: usual(name)}),
            data_pressed=[path / "type", name],
            data_key=f"strategy-{name}",
        )
        for name in in_sight
    ]
    others: dict[str, Sequence[Action]] = {
        titles[name]: [Set({path: usual(name)}), Focus(f"strategy-{name}")]
        for name in kinds
        if name not in in_sight
    }
    chooser = join(
        tag("div", buttons, cls="chooser", role="group", aria_label="Strategy"),
        controls.menu("More strategies ▾", {"Strategies": others}, "ready") if others else None,
    )
    parameters = [
        _control(path, kind, name, strategy.get(name), models)
        for name in (fields.parameters(kind) if kind else ())
    ]
    help = tag("p", (kind.__doc__ or "").partition("\n")[0], cls="help") if parameters else None
    return join(chooser if len(kinds) > 1 else None, parameters, help, problem(path.field))


def _control(strategy: Path, kind: Any, name: str, value: Any, models: Sequence[str]) -> Markup:
    path, label = strategy / name, name.replace("_", " ").capitalize()
    declared = kind.model_fields[name]
    if get_args(ModelName)[-1] in declared.metadata:
        return controls.field(path, name, controls.select(path, label, model_names(models)))
    if declared.annotation is Drafter:
        drafters = {json.dumps(fields.defaults(d)): d.title for d in Drafter.registry.values()}
        return controls.field(path, name, controls.choice(path, label, drafters, value))
    return fields.control(path, name, label, fields.parameters(kind)[name], value)


def constraint_picker(path: Path, current: Any) -> Markup:
    """The ready examples, and whatever came from another tab."""
    options = {
        "null": "None",
        **{json.dumps(row["constraint"]): row["title"] for row in presets.CONSTRAINTS},
    }
    return controls.field(path, "constraint", controls.choice(path, "Constraint", options, current))
