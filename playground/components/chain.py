"""The chain editor: one card for each stage, with controls built from its class."""

from typing import Any

from markupsafe import Markup

from engine import LIMITS
from engine.extend import Stage
from playground.components import controls, fields
from playground.components.cards import card, note
from playground.markup import Action, join, problem, put, slot, tag

CHAIN = "recipe.chain"


def layout() -> Markup:
    return join(slot("chain", "chain"), problem("chain"), adder(CHAIN))


def adder(path: str) -> Markup:
    families: dict[str, dict[str, Action]] = {}
    for stage in Stage.registry.values():
        new = fields.defaults(stage) | stage.suggested
        add = {"push": [path, new], "select": "ui.stage", "focus": "last-stage"}
        families.setdefault(stage.family, {})[stage.title()] = add
    return controls.menu("+ Add a sampler", families, cls="adder")


def cards(chain: Any, path: str = CHAIN) -> Markup:
    """Built from the stages' types alone, so that it stands while a value is wrong."""
    entries = chain[: LIMITS.stages + 8] if isinstance(chain, list) else []
    known = [
        _card(path, index, len(entries), Stage.registry[entry["type"]], entry)
        for index, entry in enumerate(entries)
        if isinstance(entry, dict) and str(entry.get("type")) in Stage.registry
    ]
    return join(known or card(note("No samplers: the model's own distribution is used.")))


def _card(chain: str, index: int, count: int, stage: type[Stage], entry: dict[str, Any]) -> Markup:
    path, title = f"{chain}.{index}", stage.title()

    def move(sign: str, to: int, name: str) -> Markup:
        action = {"move": [chain, index, to], "select": "ui.stage", "focus": f"{name}-{to}"}
        return controls.button(
            sign,
            action,
            cls="icon",
            aria_label=f"Move {title} {name}",
            title=f"Move {name}",
            aria_disabled=None if 0 <= to < count else "true",
            data_key=f"{name}-{index}",
        )

    remove = {"remove": [chain, index], "select": "ui.stage"}
    head = tag(
        "div",
        controls.checkbox(f"{path}.enabled", tag("b", title), title="Switch on or off"),
        move("↑", index - 1, "earlier"),
        move("↓", index + 1, "later"),
        controls.button("✕", remove, cls="icon", aria_label=f"Remove {title}", title="Remove"),
        cls="stage-head",
    )
    own = [
        fields.control(f"{path}.{name}", name, f"{title} {name}", schema, entry.get(name))
        for name, schema in fields.parameters(stage).items()
    ]
    return card(
        head,
        own,
        tag("p", stage.help(), cls="help"),
        problem(controls.field_of(path)),
        cls="stage",
        tabindex=-1,
        data_key="last-stage" if index == count - 1 else None,
        role="group",
        aria_label=title,
        data_touch=put(stage=index),
        data_class={"selected": ["ui.stage", index]},
    )
