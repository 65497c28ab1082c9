"""The chain editor: one card for each stage, with controls built from its class."""

from collections.abc import Sequence
from typing import Any

from markupsafe import Markup

from engine import LIMITS
from engine.extend import Stage
from playground.ui import controls, fields
from playground.ui.actions import Action, Focus, Move, Push, Remove, Set
from playground.ui.cards import card, note
from playground.ui.markup import join, problem, slot, tag
from playground.ui.paths import Path
from playground.ui.state import CHAIN, STAGE


def layout() -> Markup:
    return join(slot("chain", "chain"), problem("chain"), adder(CHAIN))


def adder(path: Path) -> Markup:
    families: dict[str, dict[str, Sequence[Action]]] = {}
    for stage in Stage.registry.values():
        new = fields.defaults(stage) | stage.suggested
        add = Push(path, new, STAGE), Focus("last-stage")
        families.setdefault(stage.family, {})[stage.title()] = add
    return controls.menu("+ Add a sampler", families, cls="adder")


def cards(chain: Any, path: Path = CHAIN) -> Markup:
    """Built from the stages' types alone, so that it stands while a value is wrong."""
    entries = chain[: LIMITS.stages + 8] if isinstance(chain, list) else []
    every = [_card(path, index, len(entries), entry) for index, entry in enumerate(entries)]
    return join(every or card(note("No samplers: the model's own distribution is used.")))


def outline(chain: Any) -> object:
    """All that `cards` depends on."""
    if not isinstance(chain, list) or not all(isinstance(entry, dict) for entry in chain):
        return chain
    return [
        [value for value in entry.values() if not isinstance(value, int | float)] for entry in chain
    ]


def _card(chain: Path, index: int, count: int, entry: Any) -> Markup:
    kind = str(entry.get("type")) if isinstance(entry, dict) else ""
    stage: type[Stage] | None = Stage.registry.get(kind)
    path, title = chain / index, stage.title() if stage else kind
    remove = controls.button(
        "✕",
        Remove(chain, index, STAGE),
        cls="icon",
        aria_label=f"Remove {title}",
        title="Remove",
        data_key=f"remove-{index}",
    )
    if stage is None:  # work that was kept from a server with a plug-in
        return card(
            tag("div", tag("b", title), remove, cls="spread"), problem(path.field), cls="stage"
        )

    def move(sign: str, to: int, name: str) -> Markup:
        return controls.button(
            sign,
            Move(chain, index, to, STAGE),
            Focus(f"{name}-{to}"),
            cls="icon",
            aria_label=f"Move {title} {name}",
            title=f"Move {name}",
            aria_disabled=None if 0 <= to < count else "true",
            data_key=f"{name}-{index}",
        )

    head = tag(
        "div",
        controls.checkbox(path / "enabled", tag("b", title), title="Switch on or off"),
        move("↑", index - 1, "earlier"),
        move("↓", index + 1, "later"),
        remove,
        cls="stage-head",
    )
    parameters = [
        fields.control(path / name, name, f"{title} {name}", schema, entry.get(name))
        for name, schema in fields.parameters(stage).items()
    ]
    return card(
        head,
        parameters,
        tag("p", stage.help(), cls="help"),
        problem(path.field),
        cls="stage",
        tabindex=-1,
        data_key="last-stage" if index == count - 1 else None,
        role="group",
        aria_label=title,
        data_touch=[Set({STAGE: index})],
        data_class={"selected": [STAGE, index]},
    )
