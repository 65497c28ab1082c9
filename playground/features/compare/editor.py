"""The list of lanes, the selected one's controls, and the presets."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from engine import LIMITS, read_prompts
from engine.extend import Strategy
from playground.features.compare.state import CompareScene, CompareState, lane_of, title
from playground.ui import chain, controls, presets, strategy
from playground.ui.actions import Action, Job, Push, Remove
from playground.ui.cards import card, note
from playground.ui.markup import join, problem, slot, tag
from playground.ui.state import set_prompt

TASKS = read_prompts(presets.FOLDER / "tasks.json")
LANES, SELECTED = CompareState.at("lanes"), CompareState.at("lane")


def added(lane: Mapping[str, Any]) -> Push:
    return Push(LANES, lane, SELECTED)


def layout() -> Markup:
    tasks: dict[str, Sequence[Action]] = {
        row["title"]: [
            set_prompt(row["prompt"]),
            CompareState.put(lane=0, lanes=[lane_of(each) for each in row["lanes"]]),
            Job("generate"),
        ]
        for row in TASKS
    }
    usual: dict[str, Sequence[Action]] = {
        row["title"]: [added(lane_of(row["lanes"][0]))] for row in TASKS
    }
    lanes = card(
        tag("h2", "Lanes"),
        slot("lane-list", "fields"),
        problem("lanes"),
        controls.menu("Task presets ▾", {"A prompt and its lanes": tasks}, cls="ready"),
        controls.menu("+ Add a lane", {"Settings that suit": usual}, cls="ready"),
        cls="fields",
    )
    return join(lanes, slot("lane", "chain"))


def lane_list(scene: CompareScene) -> Markup:
    lanes, rows = scene.ui.lanes, []
    for number, (lane, recipe) in enumerate(zip(lanes, scene.lane_recipes, strict=True)):
        name = lane.name or (title(recipe) if recipe else "…")
        if not lane.name and lane.seed is not None:
            name += f", seed {lane.seed}"
        select = controls.button(
            [tag("b", str(number + 1)), tag("span", name)],
            CompareState.put(lane=number),
            data_pressed=[SELECTED, number],
            data_key=f"lane-{number}",
        )
        remove = controls.button(
            "✕",
            Remove(LANES, number, SELECTED),
            cls="icon",
            aria_label=f"Remove lane {number + 1}",
            aria_disabled="true" if len(lanes) <= 2 else None,
            data_key=f"remove-lane-{number}",
        )
        rows.append(tag("div", select, remove, cls="lane-row"))
    too_many = note(f"At most {LIMITS.lanes} lanes can run. Remove some.")
    return join(rows, too_many if len(lanes) > LIMITS.lanes else None)


def lane_controls(scene: CompareScene) -> Markup:
    number = scene.ui.selected
    lane, path = scene.ui.lanes[number], LANES / number
    kinds = strategy.plain_first(list(Strategy.registry))
    seed = controls.number(path / "seed", optional=True, placeholder="shared")
    settings = card(
        tag("h2", f"Lane {number + 1}"),
        controls.text(path / "name", placeholder="Its name", aria_label="Lane name"),
        strategy.editor(path / "strategy", lane.strategy, kinds, scene.host.models),
        strategy.constraint_picker(path / "constraint", lane.constraint),
        controls.field(path / "seed", "its own seed", seed, cls="spread"),
        cls="fields",
    )
    stages = path / "chain"
    return join(
        settings, chain.cards(lane.chain, stages), problem(stages.field), chain.adder(stages)
    )
