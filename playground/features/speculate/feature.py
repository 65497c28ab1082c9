"""The Speculate tab's layout, panels and jobs."""

from collections.abc import Sequence

from markupsafe import Markup
from pydantic_core import to_json

from engine import Engine, Recipe, budget_curve, complete, race, tally
from engine.drafters import Medusa
from engine.strategies import Speculative
from playground.features.base import branching
from playground.features.base.branching import BranchingFeature, add_branch
from playground.features.base.panel import Exhibits, Panel
from playground.features.base.scene import Host
from playground.features.speculate import drafter, payoff, rounds, studies
from playground.features.speculate.scene import (
    ACCEPT,
    Curve,
    Raced,
    SpeculateScene,
    SpeculateState,
    Tallied,
    accept_phase,
)
from playground.runs.recordings import Recording
from playground.runs.run import SavedRun
from playground.runs.task import Task
from playground.ui import chain, controls, labels, presets, strategy, strip
from playground.ui.actions import Set
from playground.ui.cards import card
from playground.ui.markup import join, slot, tag

_EXAMPLE = presets.STORY.replace(strategy=Speculative(drafter=Medusa(sized=True)))
_OPENING_ROUND = 17


def _change(scene: SpeculateScene) -> Markup:
    keys = tag("span", "drafted", cls="drafted"), " ", tag("span", "the model's own", cls="own")
    return tag("span", keys, cls="legend keys") if scene.is_current else strip.rerun_button()


def _constraint(scene: SpeculateScene) -> Markup:
    return strategy.constraint_picker(scene.ui.at("constraint"), scene.ui.constraint)


def _write(task: Task, scene: SpeculateScene, order: SavedRun, cursor: int, kept: int = 0) -> None:
    add_branch(task, scene, order, cursor, hidden=kept, also=SpeculateState.put(node=None))


def _generate(task: Task, scene: SpeculateScene) -> None:
    _write(task, scene, SavedRun(recipe=scene.page_recipe()), ACCEPT)


def _step(task: Task, scene: SpeculateScene) -> None:
    """One more round; or the first, when the run has ended or the settings are others."""
    recipe, steps, number = scene.page_recipe(), 2, 0  # the first step drafts nothing
    if scene.is_midway(task):
        trace = scene.run.trace
        recipe, steps, number = trace.recipe, len(trace.steps) + 1, len(scene.rounds)
    _write(task, scene, SavedRun(recipe=recipe, steps=steps, stepped=True), accept_phase(number))


def _more(task: Task, scene: SpeculateScene) -> None:
    trace, recipe = scene.run.trace, scene.going_on(**scene.ui.recipe_fields())
    length = len(trace.tokens)
    if scene.is_current:  # from the start again, so that the earlier rounds stay on record
        prefix, cursor = trace.recipe.prefix, accept_phase(len(scene.rounds) - 1)
    else:
        prefix, cursor = tuple(trace.tokens), ACCEPT
    longer = recipe.replace(prefix=prefix, max_tokens=length + recipe.max_tokens)
    _write(task, scene, SavedRun(recipe=longer), cursor, length)


class Speculate(BranchingFeature):
    name = "speculate"
    title = "Speculate"
    order = 5
    specificity = 3
    strategies = (_EXAMPLE.strategy.type,)
    state = SpeculateState
    scene = SpeculateScene
    first_cursor = ACCEPT
    examples = (Recording(presets.FOLDER, name, _EXAMPLE),)
    jobs = {  # noqa: RUF012
        "generate": _generate,
        "step": _step,
        "more": _more,
        "curve": studies.measure_budgets,
        "race": studies.race_plain,
        "tally": studies.tally_rules,
    }
    panels = branching.PANELS | {
        "advice": Panel(drafter.advice),
        "constraint": Panel(_constraint),
        "change": Panel(_change),
        "strip": Panel(payoff.text, key=lambda scene: scene.run.edition),
        "payoff": Panel(payoff.tiles),
        "depths": Panel(payoff.by_depth, key=lambda scene: scene.run.edition),
        "split-source": Panel(payoff.time_source),
        "split": Panel(payoff.time_split, "step"),
        "place": Panel(rounds.place, "step"),
        "tree-head": Panel(rounds.tree_heading),
        "tree-says": Panel(rounds.summary, "step"),
        "tree": Panel(rounds.candidate_tree, "step"),
        "tree-legend": Panel(rounds.legend, "step"),
        "node": Panel(rounds.explanation, "step"),
        "mask": Panel(rounds.mask, "step"),
        "guesses": Panel(rounds.guesses, "step"),
        "curve": Panel(studies.curve_chart, key=lambda s: (s.ui.curve, s.canvas("curve"))),
        "curve-stale": Panel(studies.curve_stale),
        "curve-caption": Panel(studies.curve_caption),
        "tally": Panel(studies.tally_bars, key=lambda s: (s.ui.tally, s.width("tally"))),
        "tally-stale": Panel(studies.tally_stale),
        "tally-caption": Panel(studies.tally_caption),
    }

    def opening(self, host: Host) -> SpeculateState:
        found, caption = presets.studies(self.name), labels.caption(_EXAMPLE)
        ui = SpeculateState(
            **self.example_fields(),
            cursor=accept_phase(_OPENING_ROUND),
            draft=host.draft,
            race=Raced(run=self.name, result=found["race"], recorded=True),
            tally=Tallied(
                run=self.name,
                about="Recorded with the example, at its second token.",
                caption=caption,
                result=found["tally"],
            ),
        )
        key = studies.curve_key(SpeculateScene(host, self, dict(_EXAMPLE), ui))
        about = "Recorded with the example."
        curve = Curve(key=key, about=about, caption=caption, points=found["curve"])
        return ui.model_copy(update={"curve": curve})

    def record_studies(self, engine: Engine) -> None:
        trace = self.examples[0].load()[0]
        found = {
            "race": complete(race(engine, trace.recipe)),
            "curve": complete(budget_curve(engine, trace.recipe)),
            "tally": complete(tally(engine, trace, next(s for s in trace.steps if s.round))),
        }
        (presets.FOLDER / f"{self.name}-studies.json").write_bytes(to_json(found) + b"\n")

    def can_show(self, recipes: Sequence[Recipe]) -> bool:
        return len(recipes) == 1 and isinstance(recipes[0].strategy, Speculative)

    def adopt(self, recipe: Recipe) -> Set:
        given = recipe.model_dump(mode="json")
        settings, guesser = given["strategy"], given["strategy"]["drafter"]
        changes = super().adopt(recipe) | SpeculateState.put(
            drafter=guesser["type"],
            sized=guesser.get("sized", True),
            nodes=settings["nodes"],
            accept=settings["accept"],
            pick="greedy" if settings["greedy"] else "sample",
            constraint=given["constraint"],
            node=None,
            plugin_fields={guesser["type"]: drafter.without_controls(guesser)},
        )
        if guesser["type"] == "model":
            changes |= SpeculateState.put(draft=guesser["model"], sampled=guesser["sampled"])
        if guesser["type"] in drafter.WITH_CONFIDENCE:
            confidence = SpeculateState.at("confidence") / guesser["type"]
            changes |= Set({confidence: guesser["confidence"]})
        return changes

    def layout(self, host: Host) -> Markup:
        side = [
            drafter.layout(host.models),
            card(tag("h2", "Accepted, by depth"), slot("depths"), cls="fields"),
            chain.layout(),
            card(slot("constraint")),
            slot("offers"),
        ]
        main = [
            slot("payoff", "headline"),
            controls.job_status("race"),
            strip.layout(),
            rounds.layout(),
            studies.layout(),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def picture(self, live: bool) -> Markup:
        return card(
            strip.text_slot(),
            tag("div", strip.walker(), cls="steps"),
            slot("tree-says", "caption"),
            rounds.TREE,
            rounds.NODE,
            slot("tree-legend", "legend"),
            cls="main",
        )

    def exhibits(self) -> Exhibits:
        return Exhibits(
            texts={"strip": strip.text_slot()},
            figures={"tree": rounds.TREE},
            below={"tree-says": slot("tree-says", "caption"), "node": rounds.NODE},
        )
