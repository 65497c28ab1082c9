"""The Sample tab: what each sampler did to one step's distribution."""

from typing import Any

from markupsafe import Markup

from playground import examples
from playground.components import chain, controls, strip, timeline, why
from playground.components.cards import card, heading
from playground.markup import chart, join, slot, tag
from playground.protocol import View, ViewRequest
from playground.tabs.base import is_outdated
from playground.tabs.stepwise import StepwiseState, StepwiseTab


class SampleTab(StepwiseTab):
    name = "sample"
    title = "Sample"

    def opening(self) -> dict[str, Any]:
        cursor = examples.RECORDINGS[self.name][1] or 0
        return StepwiseState(run=self.name, branches=(self.name,), cursor=cursor).model_dump()

    def layout(self) -> Markup:
        tools = [*self.table_tools(), controls.toggle("ui.cut", "Jump to the cut")]
        side = [chain.layout(), self.picker()]
        main = [
            strip.layout(),
            self.terms(),
            card(
                heading("What each sampler did", *tools),
                slot("stages-note"),
                chart("stages", "The distribution after each sampler"),
                slot("stages-caption", "caption"),
                why.layout(),
            ),
            tag(
                "div",
                card(
                    slot("criterion-head"), chart("criterion", "The selected sampler's criterion")
                ),
                card(
                    slot("readings-head"),
                    chart("readings", "The selected sampler over time"),
                    data_show="facts.readings",
                ),
                cls="pair",
            ),
            timeline.layout(),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def fill(self, view: View, request: ViewRequest) -> None:
        ui = StepwiseState.model_validate(request.ui)
        if not request.slow:
            view.panels["chain"] = chain.cards(request.recipe.get("chain"))
        run = self.shown(request)
        if not request.slow:
            strip.fill(view, run, self.branches(request), is_outdated(run, request))
            timeline.fill(view, request, run)
        legend = tag("span", "stronger colour = more surprising to the model", cls="legend")
        self.fill_step(view, request, ui, run, legend)
