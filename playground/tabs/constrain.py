"""The Constrain tab: where the text stands in its constraint, and what the mask removed."""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any

from markupsafe import Markup
from pydantic import ValidationError

from engine import DecodingError, Recipe, problems, reliability
from engine.constraints import Constraint, Validity
from engine.extend import Frozen
from engine.studies import Reliability, unconstrained
from playground import examples
from playground.components import chain, constraint, controls, masking, strip, why
from playground.components.cards import card, heading, note
from playground.components.constraint import Form
from playground.markup import chart, job, join, slot, tag
from playground.protocol import Lazy, State, View, ViewRequest
from playground.runs import StoredRun
from playground.tabs.base import is_outdated
from playground.tabs.stepwise import StepwiseState, StepwiseTab
from playground.tasks import Task


class Free(Frozen):
    """The answer with no constraint. `key` stands for the recipes that it belongs beside."""

    key: str
    text: str
    validity: Validity


class Tried(Frozen):
    about: str
    result: Reliability


class ConstrainState(StepwiseState):
    form: Form
    text: str = ""
    whole: bool = False
    free: Free | None = None
    tried: Tried | None = None


def _key(recipe: Recipe) -> str:
    return hashlib.sha256(
        recipe.model_dump_json(exclude={"prefix", "max_tokens"}).encode()
    ).hexdigest()


class ConstrainTab(StepwiseTab):
    name = "constrain"
    title = "Constrain"

    def opening(self) -> dict[str, Any]:
        recipe, cursor = examples.RECORDINGS[self.name]
        form = Form.model_validate(constraint.typed(recipe.model_dump(mode="json")["constraint"]))
        free = Free(key=_key(recipe), **examples.studies(self.name))
        return ConstrainState(
            run=self.name, branches=(self.name,), cursor=cursor or 0, stage=-1, form=form, free=free
        ).model_dump(mode="json")

    def own_fields(self, state: State) -> dict[str, Any]:
        return {
            **super().own_fields(state),
            "constraint": Form.model_validate(state.ui.get("form")).constraint(),
        }

    def adopt(self, run: StoredRun) -> dict[str, Any] | None:
        if (rule := run.trace.recipe.constraint) is None:
            return None
        form = {
            f"form.{name}": v for name, v in constraint.typed(rule.model_dump(mode="json")).items()
        }
        return {**(super().adopt(run) or {}), **form}

    def layout(self) -> Markup:
        side = [constraint.layout(), chain.layout(), self.picker()]
        main = [
            slot("mask-tiles", "headline"),
            strip.layout(),
            self.terms(),
            card(
                slot("automaton-head"),
                chart("automaton", "The constraint's automaton"),
                slot("next", "next"),
                slot("automaton-caption", "caption"),
            ),
            card(
                heading("The mask at this step", *self.table_tools()),
                slot("stages-note"),
                chart(
                    "stages", "The distribution before and after the mask, and after each sampler"
                ),
                slot("stages-caption", "caption"),
                why.layout(),
            ),
            tag(
                "div",
                card(slot("free-head"), slot("free", "free", tabindex=0, dir="auto")),
                card(
                    heading("Is asking enough?", controls.button("Try several seeds", job("try"))),
                    slot("tried"),
                ),
                cls="pair",
            ),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def fill(self, view: View, request: ViewRequest) -> None:
        ui = ConstrainState.model_validate(request.ui)
        if request.slow:
            self._fill_editor(view, ui)
        else:
            view.panels["chain"] = chain.cards(request.recipe.get("chain"))
        run = self.shown(request)
        if (rule := run.trace.recipe.constraint) is None:
            raise DecodingError("This run has no constraint. Generate makes one that has.")
        if not request.slow:
            position = min(ui.cursor, len(run.trace.choices) - 1)
            strip.fill_around(view, run, self.branches(request), is_outdated(run, request))
            view.facts["count"] = len(run.trace.choices)
            view.panels["strip"] = Lazy(run.edition, lambda: masking.text(run))
            view.panels["mask-tiles"] = masking.tiles(run, position)
            masking.fill_position(view, request, run, rule.compiled().language, position, ui.whole)
            _fill_comparisons(view, ui, run)
        legend = tag(
            "span",
            tag("span", "orange", cls="overruled"),
            " = the model's first choice was masked",
            cls="legend keys",
        )
        self.fill_step(view, request, ui, run, legend)
        if request.slow and not view.problems and Constraint.parse(ui.form.constraint()) != rule:
            view.panels["change"] = controls.button(
                "Run the new constraint", job("generate"), cls="redraw"
            )

    def _fill_editor(self, view: View, ui: ConstrainState) -> None:
        view.panels.update(compiled=join(), verdict=join())
        try:
            rule = Recipe.model_validate(
                {"prompt": "-", "constraint": ui.form.constraint()}
            ).constraint
            assert rule is not None
            view.panels["compiled"] = constraint.compiled(rule)
            view.panels["verdict"] = Lazy(
                (repr(rule), ui.text), lambda: constraint.verdict(self.engine, rule, ui.text)
            )
        except (DecodingError, ValidationError) as error:
            view.problems += problems(error)

    def jobs(self) -> dict[str, Callable[[Task], None]]:
        usual = super().jobs().items()
        return {name: partial(self._with_free, work) for name, work in usual} | {"try": self._try}

    def _try(self, task: Task) -> None:
        recipe = self.recipe(task.request)
        found = task.study(recipe, "Trying several seeds", reliability(self.engine, recipe))
        about = f"Measured for “{recipe.prompt[:60]}”, up to {recipe.max_tokens:,} tokens each."
        task.changes = {"tried": Tried(about=about, result=found).model_dump()}

    def _with_free(self, work: Callable[[Task], None], task: Task) -> None:
        """`work`, and then the same run with no constraint, if that is not known yet."""
        work(task)
        request = task.request
        run, known = (
            self.runs.get(task.changes.get("run")),
            ConstrainState.model_validate(request.ui).free,
        )
        if (
            run is None
            or run.stepped
            or task.stopped
            or (known and known.key == _key(run.trace.recipe) and request.name != "more")
        ):
            return
        recipe = run.trace.recipe
        free = task.study(
            recipe, "Writing it without the constraint", unconstrained(self.engine, recipe)
        )
        task.changes = {**task.changes, "free": Free(key=_key(recipe), **dict(free)).model_dump()}


def _fill_comparisons(view: View, ui: ConstrainState, run: StoredRun) -> None:
    free = ui.free if ui.free and ui.free.key == _key(run.trace.recipe) else None
    view.panels["free-head"] = heading(
        "The same seed, unconstrained", tag("b", masking.sign(free.validity)) if free else None
    )
    view.panels["free"] = (
        join(
            tag("p", free.text),
            note(f"{free.validity.detail[:1].upper()}{free.validity.detail[1:]}."),
        )
        if free
        else note("Generate writes it after the constrained answer.")
    )
    view.panels["tried"] = (
        masking.attempts(ui.tried.about, ui.tried.result)
        if ui.tried
        else note(
            "Counts the valid answers from asking in the prompt, from one retry, from JSON "
            "mode and from the constraint."
        )
    )
