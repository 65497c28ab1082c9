"""The controls of speculation: the drafter, its node budget and the acceptance rule."""

from collections.abc import Sequence
from typing import Literal, cast

from markupsafe import Markup

from engine import LIMITS, Engine
from engine.drafters import train_command
from engine.extend import Drafter
from engine.strategies import RuleName
from playground.components import controls
from playground.components.cards import card, note
from playground.components.header import model_names, short_name
from playground.markup import job, join, problem, put, slot, tag

RULES: dict[RuleName, str] = {
    "exact": "same text as plain",
    "ratio": "same distribution",
    "typical": "changes the output",
}


def layout(models: Sequence[str]) -> Markup:
    kinds = {name: drafter.title or name for name, drafter in Drafter.registry.items()}
    draft_model = tag(
        "div",
        controls.select("ui.draft", "Draft model", model_names(models)),
        controls.checkbox("ui.sampled", "It draws its guesses too"),
        cls="fields",
        data_show="facts.draft_model",
    )
    span = (1, LIMITS.draft_nodes, 1)
    pick = controls.segments("ui.pick", "How to pick", {"sample": "Draw", "greedy": "Greedy"})
    rules = [
        controls.button(
            [tag("b", name.capitalize()), tag("span", meaning, cls="help")],
            put(accept=name),
            data_pressed=["ui.accept", name],
        )
        for name, meaning in RULES.items()
    ]
    return join(
        card(
            tag("h2", "Drafter"),
            controls.select("ui.drafter", "Drafter", kinds),
            draft_model,
            slot("advice", "advice"),
            problem("strategy"),
            controls.slider("ui.nodes", "Draft nodes", span, "Draft nodes", field="strategy.nodes"),
            [_only(name, _confidence(name)) for name in ("medusa", "eagle", "model")],
            _only("auto", controls.checkbox("ui.sized", "Only the nodes that pay on this machine")),
            tag("div", "The model", pick, cls="spread"),
            cls="fields",
        ),
        card(
            tag("h2", "Acceptance rule"),
            tag("div", rules, cls="choices", role="group", aria_label="Acceptance rule"),
            tag(
                "p",
                "With Greedy all three accept the same guesses.",
                cls="help",
                data_show="facts.greedy",
            ),
            cls="fields",
        ),
    )


def _only(drafter: str, control: Markup) -> Markup:
    return tag("div", control, cls="only", data_class={"on": ["ui.drafter", drafter]})


def _confidence(drafter: str) -> Markup:
    name, help = "Least confidence", "A path less likely than this gets no node."
    return controls.slider(
        f"ui.confidence.{drafter}", name, (0, 1, 0.01), name, help, "strategy.drafter.confidence"
    )


def advice(engine: Engine, models: Sequence[str], model: str, drafter: str, draft: str) -> Markup:
    """What stands in this drafter's way, and the click that gets round it."""
    kind = cast(Literal["medusa", "eagle"], drafter)
    if (
        kind in ("medusa", "eagle")
        and model in models
        and not engine.resources.heads.find(model, kind)
    ):
        other = {**put(drafter="auto"), **job("generate")}
        return join(
            note(f"{short_name(model)} has no {Drafter.registry[kind].title}."),
            controls.button("Use the automatic drafter", other),
            note("Or train some on this machine:"),
            tag("code", train_command(model, kind)),
        )
    if drafter == "model" and model == draft:
        # Siblings are named alike up to their size, and listed from small to large.
        family, later = (
            draft.partition("-")[0],
            models[models.index(draft) + 1 :] if draft in models else [],
        )
        larger = [name for name in later if name.startswith(family)][:1]
        return join(
            note("A model that drafts for itself is never quicker."),
            [
                controls.button(
                    f"Draft for {short_name(name)}",
                    {"set": {"recipe.model": name}, **job("generate")},
                )
                for name in larger
            ],
        )
    return join()
