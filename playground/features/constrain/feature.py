"""The Constrain tab's layout, panels and jobs."""

from collections.abc import Sequence

from markupsafe import Markup
from pydantic_core import to_json

from engine import Engine, Recipe, complete
from engine.strategies import SMC
from engine.studies import unconstrained
from playground.features.base import closer_look, step_panels, stepwise
from playground.features.base.panel import Exhibits, Panel
from playground.features.base.scene import Host
from playground.features.constrain import (
    backends,
    bias,
    closer,
    editor,
    jumping,
    masking,
    particles,
    smc_jobs,
    studies,
)
from playground.features.constrain.scene import (
    ConstrainScene,
    ConstrainState,
    Form,
    Unconstrained,
    key_of,
    put_in_form,
    typed,
)
from playground.runs.recordings import Recording
from playground.ui import chain, presets, strip
from playground.ui.actions import Set
from playground.ui.cards import card
from playground.ui.markup import figure, join, slot, tag

_SCHEMA = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "mood": {"enum": ["calm", "eerie"]}},
    "required": ["title", "mood"],
    "additionalProperties": False,
}
_EXAMPLE = presets.STORY.replace(constraint={"type": "json_schema", "schema": _SCHEMA})
_COLUMNS = "The distribution before and after the mask, and after each sampler"
_AUTOMATON = figure("automaton", "The constraint's automaton", "tall")


def _change(scene: ConstrainScene) -> Markup | None:
    if scene.rule_is_edited:
        return strip.rerun_button("Run the new constraint")
    orange = tag("span", "orange", cls="overruled")
    legend = tag("span", orange, " = the model's first choice was masked", cls="legend keys")
    return step_panels.change(scene, legend)


class Constrain(stepwise.StepwiseFeature):
    name = "constrain"
    title = "Constrain"
    order = 4
    specificity = 2
    strategies = (SMC().type,)
    state = ConstrainState
    scene = ConstrainScene
    examples = (Recording(presets.FOLDER, name, _EXAMPLE, position=18),)
    jobs = stepwise.JOBS | {
        "try": studies.try_seeds,
        "backends": backends.compare,
        "bias": bias.measure,
        "bias-example": bias.run_example,
        **{
            job: studies.then_unconstrained(write, always=job == "more")
            for job, write in (stepwise.WRITERS | smc_jobs.WRITERS).items()
        },
    }
    panels = stepwise.PANELS | {
        "compiled": Panel(editor.compiled, "rest"),
        "verdict": Panel(editor.verdict, "rest", lambda scene: (scene.ui.form, scene.ui.text)),
        "ran-with": Panel(editor.ran_with),
        "strip": Panel(masking.text, key=lambda scene: scene.run.edition),
        "savings": Panel(jumping.savings),
        "backends": Panel(backends.times),
        "disagreement": Panel(backends.disagreement, "step"),
        "change": Panel(_change, "rest"),
        "mask-tiles": Panel(masking.tiles, "step"),
        "next": Panel(masking.what_comes_next, "step"),
        "automaton-head": Panel(masking.automaton_heading, "step"),
        "automaton": Panel(masking.automaton, "step"),
        "closer": Panel(closer.in_place_of_the_drawing, "rest"),
        "automaton-caption": Panel(masking.automaton_caption, "step"),
        "free-head": Panel(studies.free_heading),
        "free": Panel(studies.free_answer),
        "tried": Panel(studies.attempts),
        "particles-summary": Panel(particles.summary, "step"),
        "particles": Panel(particles.drawing, "step"),
        "bias": Panel(bias.distributions),
    }

    def opening(self, host: Host) -> ConstrainState:
        rule = _EXAMPLE.model_dump(mode="json")["constraint"]
        return ConstrainState(
            **self.example_fields(),
            cursor=self.examples[0].position or 0,
            form=Form(variants=True, clean_end=True, **typed(rule)),
            free=Unconstrained(key=key_of(_EXAMPLE), **presets.studies(self.name)),
        )

    def record_studies(self, engine: Engine) -> None:
        found = dict(complete(unconstrained(engine, _EXAMPLE)))
        (presets.FOLDER / f"{self.name}-studies.json").write_bytes(to_json(found) + b"\n")

    def can_show(self, recipes: Sequence[Recipe]) -> bool:
        return super().can_show(recipes) and recipes[0].constraint is not None

    def adopt(self, recipe: Recipe) -> Set:
        return super().adopt(recipe) | put_in_form(recipe.constraint)

    def layout(self, host: Host) -> Markup:
        side = [editor.layout(), chain.layout(), stepwise.strategy_card()]
        main = [
            slot("mask-tiles", "headline"),
            strip.layout(slot("savings"), stepwise.token_editor(), slot("ran-with")),
            stepwise.details_card(),
            particles.layout(),
            card(
                slot("automaton-head"),
                strip.near_walker(),
                _AUTOMATON,
                slot("closer"),
                slot("next", "next"),
                slot("automaton-caption", "caption"),
            ),
            stepwise.columns_card("The mask at this step", _COLUMNS),
            closer_look.layout(),
            studies.layout(),
            backends.layout(),
            bias.layout(),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def picture(self, live: bool) -> Markup:
        steps = tag("div", strip.walker(), cls="steps")
        rest = slot("next", "next"), figure("stages", _COLUMNS)
        return card(
            strip.text_slot(),
            steps,
            slot("savings"),
            particles.picture(),
            _AUTOMATON,
            rest,
            cls="main",
        )

    def exhibits(self) -> Exhibits:
        return Exhibits(
            texts={"strip": strip.text_slot()},
            above={"mask-tiles": slot("mask-tiles", "tiles")},
            figures={"automaton": _AUTOMATON, "stages": figure("stages", _COLUMNS)},
            below={"automaton-caption": slot("automaton-caption", "caption"), "bias": slot("bias")},
            studies={"bias": bias.RECORDED},
        )
