"""The settings that every tab shares, as they are typed, and their way to and from a recipe.

A conversation is typed in up to three places: its earlier turns, the prompt box and the prefill.
"""

import json
from collections.abc import Mapping
from typing import Any

from engine import Recipe
from engine.extend import Frozen, Stage
from engine.models import one_turn
from engine.records import Message

# The fields of a recipe that say what the model reads, and all those that the tabs share.
PROMPT_FIELDS = ("messages", "prompt", "system", "chat", "tools", "thinking", "date", "heal")
SHARED = ("model", *PROMPT_FIELDS, "max_tokens", "stop", "seed", "chain")


class Exchange(Frozen):
    """What the card for other engines' requests holds."""

    request: str = ""
    answer: str = ""
    read_as: str | None = None  # None leaves the engine to be told from the request
    write_for: str = "vllm"
    form: str | None = None  # None takes the engine's first


class Settings(Frozen):
    """The shape alone. A value may be half typed, and then the recipe says what is wrong."""

    model: str
    messages: tuple[Message, ...]  # those before the prompt
    prompt: str
    prefill: str | None  # None while the page shows no box for it
    system: str | None
    chat: bool
    tools: str  # as JSON
    thinking: bool | None
    date: str | None
    heal: bool
    max_tokens: int
    stop: tuple[str, ...]
    seed: int | None
    chain: tuple[Stage, ...]
    exchange: Exchange


def recipe_fields(typed: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a recipe that `typed` stands for. Nothing is checked."""
    fields = {name: value for name, value in typed.items() if name not in ("prefill", "exchange")}
    earlier, prefill = typed.get("messages") or [], typed.get("prefill")
    if not isinstance(earlier, list) or not (earlier or prefill):
        return fields
    *system, question = one_turn(typed.get("prompt") or "", typed.get("system"))
    messages = [*system, *earlier]
    if str(question["content"]).strip():
        messages.append(question)
    if prefill:
        messages.append({"role": "assistant", "content": prefill})
    return {**fields, "messages": messages, "prompt": "", "system": None}


def typed_fields(recipe: Recipe) -> dict[str, Any]:
    """`recipe`'s shared fields, as the page holds them."""
    fields = recipe.model_dump(mode="json", include={*SHARED})
    tools = json.dumps(fields["tools"], indent=1, ensure_ascii=False) if recipe.tools else ""
    fields |= {"tools": tools, "prefill": None, "heal": recipe.heal}
    turns = fields["messages"]

    def take_last(role: str) -> str | None:
        """The last turn's text, if a plain box can hold all of that turn."""
        if not (turns and turns[-1].keys() == {"role", "content"} and turns[-1]["role"] == role):
            return None
        return str(turns.pop()["content"]) if turns[-1]["content"].strip() else None

    if turns:
        fields["prefill"] = take_last("assistant")
        fields["prompt"] = take_last("user") or ""
    return fields
