"""The turns before the prompt and the prefill after it. Neither shows until there is one."""

import json
from collections.abc import Mapping
from typing import Any, get_args

from markupsafe import Markup

from engine import Recipe
from engine.models import one_turn
from engine.records import Role
from playground.runs.run import StoredRun
from playground.ui import controls
from playground.ui.actions import Action, Focus, Job, Push, Remove
from playground.ui.cards import count
from playground.ui.labels import fitted
from playground.ui.markup import join, problem, slot, tag
from playground.ui.settings import recipe_fields
from playground.ui.state import RECIPE, set_recipe

TURNS, PREFILL = RECIPE / "messages", RECIPE / "prefill"
_ROLES = {role: role.capitalize() for role in get_args(Role)}


def turns_slot() -> Markup:
    return join(slot("turns", "turns", data_show=[TURNS / 0]), problem("messages"))


def prefill_row() -> Markup:
    box = controls.area(
        PREFILL,
        placeholder="The start of the answer. The model goes on from it.",
        data_enter=[Job("generate")],
        data_key="prefill",
    )
    remove = controls.button(
        "✕", set_recipe(prefill=None), cls="icon", aria_label="Remove the prefill"
    )
    labelled = tag("label", tag("span", "Prefill"), box)
    return tag("div", labelled, remove, cls="turn prefill", data_hide=[PREFILL, None])


def adders() -> Markup:
    """The buttons that begin a conversation."""
    prefill = set_recipe(prefill=""), Focus("prefill")
    return join(
        _turn_adder("user", data_hide=[TURNS / 0]),
        controls.button("+ Add a prefill", *prefill, cls="link", data_show=[PREFILL, None]),
    )


def _turn_adder(role: str, **attributes: Any) -> Markup:
    add = Push(TURNS, {"role": role, "content": ""}), Focus("last-turn")
    return controls.button("+ Add a turn", *add, cls="link", **attributes)


def outline(given: Any) -> list[dict[str, Any]]:
    """All that `turns` depends on: each turn without its text."""
    listed = given if isinstance(given, list) else []
    return [{**turn, "content": None} if isinstance(turn, dict) else {} for turn in listed]


def turns(given: Any) -> Markup | None:
    if not (listed := outline(given)):
        return None
    rows = [_turn(index, turn, index == len(listed) - 1) for index, turn in enumerate(listed)]
    next_role = "assistant" if listed[-1].get("role") == "user" else "user"
    hint = f"{count(len(rows), 'earlier turn')}. The prompt below is the user's next message."
    return join(
        tag("div", tag("div", rows), cls="turn-list", role="group", aria_label="Earlier turns"),
        tag("div", _turn_adder(next_role), tag("span", hint, cls="help"), cls="tools"),
    )


def _turn(index: int, turn: dict[str, Any], is_last: bool) -> Markup:
    path, name = TURNS / index, f"turn {index + 1}"
    others = {key: value for key, value in turn.items() if key not in ("role", "content")}
    text = controls.area(
        path / "content", aria_label=name.capitalize(), data_key="last-turn" if is_last else None
    )
    said = fitted(json.dumps(others, ensure_ascii=False), 300)
    return tag(
        "div",
        controls.select(path / "role", f"Role of {name}", _ROLES),
        tag("div", text, tag("code", said, cls="help") if others else None),
        controls.button("✕", Remove(TURNS, index), cls="icon", aria_label=f"Remove {name}"),
        cls="turn",
    )


def _holds_the_turns(typed: Mapping[str, Any], recipe: Recipe) -> bool:
    """Whether the page has `recipe`'s conversation, whatever is in its prompt box."""
    for prompt in (recipe.question, ""):
        fields = recipe_fields({**typed, "prompt": prompt})
        if (
            fields.get("messages") or one_turn(prompt, fields.get("system"))
        ) == recipe.conversation:
            return True
    return False


def reply_button(run: StoredRun, typed: Mapping[str, Any]) -> Markup | None:
    """It makes the run's prompt and answer earlier turns. It never overwrites other turns."""
    recipe, messages = run.trace.recipe, run.trace.recipe.conversation
    if not _holds_the_turns(typed, recipe):
        return None
    if messages[-1]["role"] == "assistant":
        messages[-1]["content"] += run.trace.text
    else:
        messages.append({"role": "assistant", "content": run.trace.text})
    changes = set_recipe(messages=messages, system=None, prefill=None, chat=True)
    if typed.get("prompt") == recipe.question:  # anything else is the next question, typed ahead
        changes |= set_recipe(prompt="")
    actions: list[Action] = [changes, Focus("prompt")]
    about = "Continue as a conversation, with this answer as a turn"
    return controls.button("Reply", *actions, cls="link", title=about, data_key="reply")
