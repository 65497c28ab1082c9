"""The Sample tab's layout, and the panels that it adds to those of every stepwise feature."""

from markupsafe import Markup

from playground.features.base import closer_look, step_panels, stepwise
from playground.features.base.panel import Exhibits, Panel
from playground.features.base.scene import Host
from playground.features.base.step import StepScene, StepwiseState
from playground.features.sample import timeline
from playground.runs.recordings import Recording
from playground.ui import chain, controls, presets, strip
from playground.ui.cards import card
from playground.ui.markup import figure, join, slot, tag

_COLUMNS = "The distribution after each sampler"
_READINGS = "The selected sampler over time"


def _change(scene: StepScene) -> Markup | None:
    about = "The stronger a token's colour, the less the model expected it."
    legend = tag("span", "more colour = more surprise", cls="legend", title=about)
    return step_panels.change(scene, legend)


def _criterion_key(scene: StepScene) -> object:
    return scene.step_key(), scene.canvas("criterion")


class Sample(stepwise.StepwiseFeature):
    name = "sample"
    title = "Sample"
    order = 1
    specificity = 1
    state = StepwiseState
    scene = StepScene
    jobs = stepwise.JOBS
    examples = (Recording(presets.FOLDER, name, presets.STORY, position=9),)
    panels = stepwise.PANELS | {
        "strip": Panel(lambda scene: strip.by_surprise(scene.run), key=lambda s: s.run.edition),
        "change": Panel(_change, "rest"),
        "criterion-head": Panel(step_panels.criterion_heading, key=_criterion_key),
        "criterion": Panel(step_panels.criterion, key=_criterion_key),
        "readings-head": Panel(step_panels.readings_heading, "rest"),
        "readings": Panel(step_panels.readings, "rest"),
        **timeline.PANELS,
    }

    def opening(self, host: Host) -> StepwiseState:
        cursor = self.examples[0].position or 0
        return StepwiseState(**self.example_fields(), cursor=cursor, stage=1)

    def layout(self, host: Host) -> Markup:
        cut = controls.toggle(StepwiseState.at("cut"), "Jump to the cut")
        criterion = figure("criterion", "The selected sampler's criterion")
        main = [
            strip.layout(stepwise.token_editor()),
            stepwise.details_card(),
            stepwise.columns_card("What each sampler did", _COLUMNS, cut),
            closer_look.layout(),
            tag(
                "div",
                card(slot("criterion-head"), criterion, cls="follows"),
                card(slot("readings-head"), figure("readings", _READINGS), cls="optional follows"),
                cls="pair",
            ),
            timeline.layout(),
        ]
        side = [chain.layout(), stepwise.strategy_card()]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def picture(self, live: bool) -> Markup:
        main = [
            strip.text_slot(),
            tag("div", strip.walker(), cls="steps"),
            slot("stages-note") if live else None,
            figure("stages", _COLUMNS),
            slot("details", "scrolls"),
            closer_look.picture() if live else None,
        ]
        return join(slot("chain", "chain side") if live else None, card(main, cls="main"))

    def exhibits(self) -> Exhibits:
        return Exhibits(
            texts={"strip": strip.text_slot()},
            above={"passes-tiles": slot("passes-tiles", "tiles")},
            figures={
                "stages": figure("stages", _COLUMNS),
                "readings": figure("readings", _READINGS),
                "passes": timeline.chart_slot(),
            },
            below={"stages-note": slot("stages-note"), "details": slot("details", "scrolls")},
        )
