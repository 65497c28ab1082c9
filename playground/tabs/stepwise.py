"""What the tabs share that walk a run token by token, with its distribution under the sliders."""

from typing import Any, Literal

from markupsafe import Markup
from pydantic import Field, ValidationError

from engine import DecodingError, MissingLogits, Replay, problems
from playground.components import controls, stages, strategy, terms
from playground.components.cards import card, note
from playground.markup import job, join, slot, tag
from playground.protocol import State, View, ViewRequest
from playground.runs import StoredRun
from playground.tabs.base import Tab, TabState

_ROWS = (11, 25, 50, 100)


class StepwiseState(TabState):
    strategy: dict[str, Any] = Field(default_factory=lambda: {"type": "sample"})
    stage: int = Field(1, ge=-1)
    rows: Literal[11, 25, 50, 100] = 11
    scale: Literal["probs", "logits"] = "probs"
    cut: bool = False
    why: str = ""


class StepwiseTab(Tab):
    def own_fields(self, state: State) -> dict[str, Any]:
        return {"strategy": state.ui.get("strategy")}

    def adopt(self, run: StoredRun) -> dict[str, Any] | None:
        own = run.trace.recipe.strategy
        if own.step_detail:  # its tokens can still be walked
            return {"strategy": {"type": "sample" if own.draws else "greedy"}}
        return {"strategy": own.model_dump(mode="json")}

    def terms(self) -> Markup:
        return card(slot("terms", "scrolls"), data_show="facts.terms")

    def picker(self) -> Markup:
        return join(card(tag("h2", "Then"), slot("strategy", "fields"), cls="fields"), slot("send"))

    def table_tools(self) -> list[Markup]:
        return [
            controls.segments("ui.scale", "Scale", {"probs": "Probabilities", "logits": "Logits"}),
            controls.select("ui.rows", "Rows", {n: f"{n} rows" for n in _ROWS}),
        ]

    def fill_step(
        self, view: View, request: ViewRequest, ui: StepwiseState, run: StoredRun, legend: Markup
    ) -> None:
        """`legend` stands under the text while the page's settings are those of the run."""
        trace = run.trace
        tried = {name: request.recipe.get(name) for name in ("chain", "seed")}
        try:
            settings = trace.recipe.replace(**tried, strategy=self.own_fields(request)["strategy"])
        except ValidationError as error:  # the run can still be walked, under its own settings
            settings = trace.recipe
            view.problems += problems(error)
        position = min(ui.cursor, len(trace.choices) - 1)
        if position < 0:
            raise DecodingError("It took back every token that it tried. Generate makes a new run.")
        # Stored logits cannot say what a strategy with other means, or other logits, would take.
        pair = (trace.recipe.strategy, settings.strategy)
        if pair[0] != pair[1] and not all(each.is_plain for each in pair):
            settings = settings.replace(strategy=pair[0])
            legend = controls.button("Run the new settings", job("generate"), cls="redraw")
        if not request.slow:
            view.panels["strategy"] = strategy.editor(
                "ui.strategy", ui.strategy, strategy.token_by_token(), self.models
            )
            view.panels["terms"] = terms.panel(run, trace.choices[position])
            view.facts["terms"] = trace.choices[position].terms is not None
        replay = Replay(trace, run.logits, settings, self.vocabulary(run), run.masks)
        step = stages.StepView(view, request, run, replay, position, ui.stage)
        try:
            if request.slow:
                step.fill_over_time(legend)
            else:
                step.fill(ui.rows, ui.scale == "logits", ui.cut, ui.why)
        except MissingLogits:
            # Loading a model just to redraw what is already recorded would be a surprise.
            wanted = step.changed or ui.cut or ui.why or ui.rows != _ROWS[0]
            model, offered = trace.recipe.model, self.engine.registry.offered
            can = offered is None or model in offered
            if can and self.engine.metered and trace.model.top is None:
                fetch = controls.button("Fetch them, with one GPU call", job("rebuild"), cls="link")
                wait = "This step is shown as recorded: the sliders need its logits. "
                view.panels["stages-note"] = note(wait, fetch)
            else:
                view.rebuild = bool(can and (wanted or self.engine.loaded(model)))
