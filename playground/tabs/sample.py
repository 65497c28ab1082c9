"""The Sample tab: what each sampler did to one step's distribution."""

from typing import Any, Literal

from markupsafe import Markup
from pydantic import Field, ValidationError

from engine import MissingLogits, Replay, problems
from playground import examples
from playground.components import chain, controls, stages, strip, timeline
from playground.components.cards import card, heading
from playground.markup import chart, join, put, slot, tag
from playground.protocol import State, View, ViewRequest
from playground.tabs.base import Tab, TabState, is_outdated


class SampleState(TabState):
    pick: Literal["sample", "greedy"] = "sample"
    stage: int = Field(1, ge=-1)
    rows: Literal[11, 25, 50, 100] = 11
    scale: Literal["probs", "logits"] = "probs"
    cut: bool = False
    why: str = ""


class SampleTab(Tab):
    name = "sample"
    title = "Sample"

    def opening(self) -> dict[str, Any]:
        cursor = examples.RECORDINGS[self.name][1] or 0
        return SampleState(run=self.name, branches=(self.name,), cursor=cursor).model_dump()

    def own_fields(self, state: State) -> dict[str, Any]:
        return {"strategy": {"type": state.ui.get("pick")}}

    def layout(self) -> Markup:
        pick = controls.segments("ui.pick", "How to pick", {"sample": "Draw", "greedy": "Greedy"})
        tools = [
            controls.segments("ui.scale", "Scale", {"probs": "Probabilities", "logits": "Logits"}),
            controls.select("ui.rows", "Rows", {n: f"{n} rows" for n in (11, 25, 50, 100)}),
            controls.toggle("ui.cut", "Jump to the cut"),
        ]
        why = tag(
            "div",
            tag("label", "Why not…", controls.text("ui.why", placeholder="a token, #id or end")),
            controls.button("the end token", put(why="<end>"), cls="link"),
            slot("why", "answer", aria_live="polite"),
            cls="why",
        )
        side = [chain.layout(), card(tag("div", tag("b", "Then"), pick, cls="spread"))]
        main = [
            strip.layout(),
            card(
                heading("What each sampler did", *tools),
                slot("stages-note"),
                chart("stages", "The distribution after each sampler"),
                slot("stages-caption", "caption"),
                why,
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
        ui = SampleState.model_validate(request.ui)
        if not request.slow:
            view.panels["chain"] = chain.cards(request.recipe.get("chain"))
        run = self.shown(request)
        trace, vocabulary = run.trace, self.vocabulary(run)
        if not request.slow:
            branches = [found for id in ui.branches if (found := self.runs.get(id))]
            strip.fill(view, run, branches, is_outdated(run, request))
            timeline.fill(view, request, run)
        tried = {name: request.recipe.get(name) for name in ("chain", "seed")}
        try:
            settings = trace.recipe.replace(**tried, **self.own_fields(request))
        except ValidationError as error:  # the run can still be walked, under its own settings
            settings = trace.recipe
            view.problems += problems(error)
        replay = Replay(trace, run.logits, settings, vocabulary)
        step = stages.StepView(
            view, request, run, replay, min(ui.cursor, len(trace.choices) - 1), ui.stage
        )
        try:
            if request.slow:
                step.fill_over_time()
            else:
                step.fill(ui.rows, ui.scale == "logits", ui.cut, ui.why)
        except MissingLogits:
            # Loading a model just to redraw what is already recorded would be a surprise.
            wanted = step.changed or ui.cut or ui.why or ui.rows != SampleState().rows
            model, offered = trace.recipe.model, self.engine.shelf.offered
            can = offered is None or model in offered
            view.rebuild = bool(can and (wanted or self.engine.loaded(model)))
