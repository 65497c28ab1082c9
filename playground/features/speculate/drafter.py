"""The controls of speculation: the drafter, its node budget and the acceptance rule."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast

from markupsafe import Markup

from engine import LIMITS
from engine.drafters import train_command
from engine.errors import quoted
from engine.extend import Drafter
from engine.strategies import RuleName
from playground.features.speculate.scene import SIZED, SpeculateScene, SpeculateState
from playground.ui import controls
from playground.ui.actions import Job
from playground.ui.cards import card, note
from playground.ui.labels import model_names, short_name
from playground.ui.markup import Child, join, problem, slot, tag
from playground.ui.state import set_recipe

RULES: dict[RuleName, str] = {
    "exact": "same text as plain",
    "ratio": "same distribution",
    "typical": "changes the output",
}
WITH_CONFIDENCE = ("medusa", "eagle", "model")
at = SpeculateState.at


def layout(models: Sequence[str]) -> Markup:
    kinds = {name: drafter.title or name for name, drafter in Drafter.registry.items()}
    nodes, sized = "Draft nodes", "Only the nodes that pay on this machine"
    ceiling = "So a round may use fewer nodes than the number above."
    pick = controls.segments(at("pick"), "How to pick", {"sample": "Draw", "greedy": "Greedy"})
    rules = [
        controls.button(
            [tag("b", name.capitalize()), tag("span", meaning, cls="help")],
            SpeculateState.put(accept=name),
            data_pressed=[at("accept"), name],
        )
        for name, meaning in RULES.items()
    ]
    agree = "With Greedy all three accept the same guesses."
    return join(
        card(
            tag("h2", "Drafter"),
            controls.select(at("drafter"), "Drafter", kinds),
            _only(
                "model",
                controls.select(at("draft"), "Draft model", model_names(models)),
                controls.checkbox(at("sampled"), "It draws its guesses too"),
            ),
            slot("advice", "advice"),
            problem("strategy"),
            controls.slider(
                at("nodes"), nodes, (1, LIMITS.draft_nodes, 1), nodes, field="strategy.nodes"
            ),
            tag(
                "div",
                controls.checkbox(at("sized"), sized),
                tag("p", ceiling, cls="help", data_show=[at("sized")]),
                cls="fields",
                data_show=[at("drafter"), *SIZED],
            ),
            [_only(name, _confidence(name)) for name in WITH_CONFIDENCE],
            tag("div", "The model", pick, cls="spread"),
            cls="fields",
        ),
        card(
            tag("h2", "Acceptance rule"),
            tag("div", rules, cls="choices", role="group", aria_label="Acceptance rule"),
            tag("p", agree, cls="help", data_show=[at("pick"), "greedy"]),
            cls="fields",
        ),
    )


def _only(drafter: str, *children: Child) -> Markup:
    return tag("div", children, cls="fields", data_show=[at("drafter"), drafter])


def _confidence(drafter: str) -> Markup:
    name, help = "Least confidence", "A path less likely than this gets no node."
    path = at("confidence") / drafter
    return controls.slider(path, name, (0, 1, 0.01), name, help, "strategy.drafter.confidence")


def without_controls(drafter: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a plug-in's drafter. Those of the built-in ones all have their own handling."""
    is_built_in = Drafter.registry[drafter["type"]].__module__.startswith("engine.")
    return {} if is_built_in else {name: drafter[name] for name in drafter if name != "type"}


def advice(scene: SpeculateScene) -> Markup | None:
    """What stands in this drafter's way, and the click that gets round it."""
    model, drafter = str(scene.recipe.get("model")), scene.ui.drafter
    if fields := scene.ui.plugin_fields.get(drafter):
        listed = ", ".join(f"{name} = {quoted(value)}" for name, value in fields.items())
        reset = controls.button("Use its defaults", SpeculateState.put(plugin_fields={}))
        return join(note(f"From the recipe that you opened: {listed}."), reset)
    if model not in scene.host.models:
        return None
    if drafter in ("medusa", "eagle"):
        return _without_heads(scene, model, cast(Literal["medusa", "eagle"], drafter))
    return _about_the_draft_model(scene, model) if drafter == "model" else None


def _automatic() -> Markup:
    use = SpeculateState.put(drafter="auto")
    return controls.button("Use the automatic drafter", use, Job("generate"))


def _without_heads(
    scene: SpeculateScene, model: str, kind: Literal["medusa", "eagle"]
) -> Markup | None:
    if scene.host.engine.resources.heads.find(model, kind):
        return None
    title, spec = Drafter.registry[kind].title, scene.host.engine.registry.loaded_spec(model)
    if spec and spec.is_encoder_decoder:
        return join(note(f"An encoder-decoder model cannot have {title}."), _automatic())
    return join(
        note(f"{short_name(model)} has no {title}."),
        _automatic(),
        note("Or train some on this machine:"),
        tag("code", train_command(model, kind)),
    )


def _about_the_draft_model(scene: SpeculateScene, model: str) -> Markup | None:
    models, draft = scene.host.models, scene.ui.draft
    if model == draft:
        # Siblings are named alike up to their size, and listed from small to large.
        family = draft.partition("-")[0]
        larger = [name for name in models[models.index(draft) + 1 :] if name.startswith(family)]
        ways = [
            controls.button(
                f"Draft for {short_name(name)}", set_recipe(model=name), Job("generate")
            )
            for name in larger[:1]
        ]
        return join(note("A model that drafts for itself is never quicker."), ways or _automatic())
    target, small = map(scene.host.engine.registry.loaded_spec, (model, draft))
    if not (target and small) or target.vocabulary.first_difference(small.vocabulary) is None:
        return None
    said = f"{short_name(draft)} cannot draft for {short_name(model)}: their tokens differ."
    return join(note(said), _automatic())
