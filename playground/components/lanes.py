"""The lanes of a comparison: their editor, their texts and their figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from engine import LIMITS, Recipe, metrics
from engine.extend import Frozen, Strategy
from engine.models import common_length
from engine.studies import DEFINITIONS
from playground import examples
from playground.components import chain, controls, strategy
from playground.components.cards import card, note, table
from playground.components.strip import as_read, token_span
from playground.markup import Action, job, join, problem, put, tag
from playground.runs import StoredRun

PATH = "tabs.compare.lanes"
_FIGURES = {
    "mean_logprob": ("mean log-probability", ".2f"),
    "perplexity": ("perplexity", ",.2f"),
    "repetition": ("repetition", ".0%"),
    "type_token_ratio": ("type-token ratio", ".2f"),
    "distinct_2": ("distinct 2-grams", ".2f"),
    "distinct_3": ("distinct 3-grams", ".2f"),
    "mean_kept": ("mean tokens kept", ",.1f"),
    "passes": ("passes", ","),
    "seconds": ("seconds", ".2f"),
}


class Lane(Frozen):
    """As typed. With no name of its own it is named by its settings."""

    name: str = ""
    strategy: Any
    chain: Any = ()
    constraint: Any = None


def lane_of(given: Mapping[str, Any], name: str = "") -> dict[str, Any]:
    """Valid settings as a lane, with every field filled in for its controls."""
    own = {key: given[key] for key in ("strategy", "chain") if key in given}
    full = Recipe.model_validate({"prompt": "-", **own}).model_dump(
        mode="json", include={"strategy", "chain"}
    )
    return {"name": name, **full, "constraint": given.get("constraint")}


def title(recipe: Recipe) -> str:
    stages = [stage.label for stage in recipe.chain if stage.enabled]
    just_draws = recipe.strategy.is_plain and not recipe.strategy.takes_best
    way = [] if stages and just_draws else [recipe.strategy.label.capitalize()]
    return ", ".join([*way, *stages, *([recipe.constraint.title] if recipe.constraint else [])])


def added(lane: dict[str, Any]) -> Action:
    return {"push": [PATH, lane], "select": "tabs.compare.lane", "set": {"tab": "compare"}}


def sender(settings: Mapping[str, Any]) -> Markup:
    """For the other tabs: their settings as a new lane."""
    try:
        return controls.button(
            "Add these settings to Compare", added(lane_of(settings)), cls="link"
        )
    except ValueError:
        return join()


def presets() -> Markup:
    tasks = {
        row["title"]: {
            "set": {
                "recipe.prompt": row["prompt"],
                "recipe.chat": True,
                "ui.lane": 0,
                "ui.lanes": [lane_of(each) for each in row["lanes"]],
            },
            **job("generate"),
        }
        for row in examples.TASKS
    }
    usual = {row["title"]: added(lane_of(row["lanes"][0])) for row in examples.TASKS}
    return join(
        controls.menu("Task presets ▾", {"A prompt and its lanes": tasks}, cls="ready"),
        controls.menu("+ Add a lane", {"Settings that suit": usual}, cls="ready"),
    )


def editor(
    lanes: Sequence[Lane], titles: Sequence[str], selected: int, models: Sequence[str]
) -> tuple[Markup, Markup]:
    """The list of lanes, and the selected one's controls."""
    rows = [
        tag(
            "div",
            controls.button(
                [tag("b", str(number + 1)), tag("span", name)],
                put(lane=number),
                data_pressed=["ui.lane", number],
                data_key=f"lane-{number}",
            ),
            controls.button(
                "✕",
                {"remove": ["ui.lanes", number], "select": "ui.lane"},
                cls="icon",
                aria_label=f"Remove lane {number + 1}",
                aria_disabled="true" if len(lanes) <= 2 else None,
            ),
            cls="lane-row",
        )
        for number, name in enumerate(titles)
    ]
    over = (
        note(f"At most {LIMITS.lanes} lanes can run. Remove some.")
        if len(lanes) > LIMITS.lanes
        else None
    )
    lane, path = lanes[selected], f"ui.lanes.{selected}"
    own = card(
        tag("h2", f"Lane {selected + 1}"),
        controls.text(f"{path}.name", placeholder="Its name", aria_label="Lane name"),
        strategy.editor(
            f"{path}.strategy",
            lane.strategy,
            list(dict.fromkeys([*strategy.plain(), *Strategy.registry])),
            models,
        ),
        strategy.constraint_picker(f"{path}.constraint", lane.constraint),
        cls="fields",
    )
    stages = f"{path}.chain"
    return join(rows, over), join(
        own,
        chain.cards(lane.chain, stages),
        problem(controls.field_of(stages)),
        chain.adder(stages),
    )


def parting(runs: Sequence[StoredRun]) -> int | None:
    """The first position at which two lanes hold different tokens."""
    outputs = [run.trace.tokens for run in runs]
    found = [
        at for a in outputs for b in outputs if (at := common_length(a, b)) < min(len(a), len(b))
    ]
    return min(found, default=None)


def text(runs: Sequence[StoredRun], number: int, name: str, opener: Action) -> Markup:
    """Marked where the lanes first part, and where this one leaves the last of the others."""
    run, others = runs[number], [*runs[:number], *runs[number + 1 :]]
    trace = run.trace
    shared = max((common_length(trace.tokens, each.trace.tokens) for each in others), default=0)
    titles = {shared: "From here this lane is alone", parting(runs): "The lanes part here"}
    tokens = [
        token_span(
            run,
            id,
            "own" * (position < shared) + " parts" * (position in titles),
            titles.get(position, f"Token {position + 1}"),
            data_action=put(cursor=position),
            data_class={"current": ["ui.cursor", position]},
        )
        for position, id in enumerate(trace.tokens)
    ]
    validity = trace.constraint and trace.constraint.validity
    ending = [trace.finish_detail, f" It is {validity.status}." if validity else ""]
    return card(
        tag(
            "div",
            tag("h2", f"{number + 1} {name}", title=title(trace.recipe)),
            controls.button("Open", opener, cls="link", aria_label=f"Open lane {number + 1}"),
            cls="spread",
        ),
        tag(
            "div",
            tokens,
            cls="strip",
            dir="auto",
            tabindex=0,
            role="group",
            aria_label=f"Lane {number + 1}",
        ),
        as_read(run),
        note(ending),
        cls="lane",
    )


def figures(runs: Sequence[StoredRun], names: Sequence[str]) -> Markup:
    found = [metrics(run.trace) for run in runs]
    rows = [
        [
            tag("details", tag("summary", label), note(DEFINITIONS[key]), title=DEFINITIONS[key]),
            *("–" if own[key] is None else format(own[key], style) for own in found),
        ]
        for key, (label, style) in _FIGURES.items()
    ]
    return table(
        ["click for its definition", *(f"{n} {name}" for n, name in enumerate(names, 1))], rows
    )
