"""The Compare tab: several ways to decode one prompt, with the same seed."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain as chained
from itertools import repeat
from typing import Any

from markupsafe import Markup
from pydantic import ValidationError

from engine import LIMITS, DecodingError, Engine, Recipe, problems
from playground import examples
from playground.components import controls, interop, lanes, many, strip
from playground.components.cards import card, heading
from playground.components.lanes import Lane
from playground.figures.lanes import lanes_figure
from playground.markup import Action, chart, job, join, problem, slot, tag
from playground.protocol import Lazy, State, View, ViewRequest
from playground.runs import Runs, StoredRun, same_settings
from playground.tabs import compare_studies
from playground.tabs.base import Tab, is_outdated
from playground.tabs.compare_state import CompareState, EngineName, Kept
from playground.tasks import Task

__all__ = ["CompareState", "CompareTab", "EngineName", "Kept"]


@contextlib.contextmanager
def _in_lane(number: int) -> Iterator[None]:
    """Moves a fault in a lane's own fields to that lane."""
    try:
        yield
    except (DecodingError, ValidationError) as error:
        field, message = problems(error)[0]
        if field.partition(".")[0] not in Lane.model_fields:
            raise
        raise DecodingError(f"Lane {number + 1}: {message}", f"lanes.{number}.{field}") from None


class CompareTab(Tab):
    name = "compare"
    title = "Compare"

    def __init__(
        self, engine: Engine, runs: Runs, models: Sequence[str], homes: Sequence[Tab]
    ) -> None:
        """`homes` are the tabs that a lane may open in, the most particular first."""
        super().__init__(engine, runs, models)
        self.homes = homes

    def opening(self) -> dict[str, Any]:
        names = [name for name in examples.RECORDINGS if name.startswith(self.name)]
        own = [
            lanes.lane_of(examples.RECORDINGS[name][0].model_dump(mode="json")) for name in names
        ]
        cursor = lanes.parting([run for name in names if (run := self.runs.get(name))]) or 0
        return CompareState(lanes=own, runs=names, cursor=cursor, lane=2).model_dump(mode="json")

    def own_fields(self, state: State) -> dict[str, Any]:
        ui = CompareState.model_validate(state.ui)
        return ui.lanes[ui.selected].model_dump(exclude={"name"})

    def lane_recipe(self, state: State, ui: CompareState, number: int) -> Recipe:
        with _in_lane(number):
            return self.recipe(state, **ui.lanes[number].model_dump(exclude={"name"}))

    def layout(self) -> Markup:
        paste = controls.toggle("ui.pasting", "Paste… or export")
        side = [
            card(
                tag("h2", "Lanes"),
                slot("lane-list", "fields"),
                problem("lanes"),
                lanes.presets(),
                paste,
                cls="fields",
            ),
            slot("lane", "chain"),
        ]
        main = [
            interop.layout(),
            slot("lanes", "lanes"),
            card(
                strip.steps(),
                slot("remarks"),
                chart("distributions", "Each lane's distribution at this token"),
                slot("distributions-caption", "caption"),
            ),
            card(heading("The lanes in figures"), slot("figures", "scrolls")),
            many.layout(),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def fill(self, view: View, request: ViewRequest) -> None:
        if request.slow:
            return
        ui, panels = CompareState.model_validate(request.ui), view.panels
        recipes: list[Recipe | None] = []
        for number in range(len(ui.lanes)):
            try:
                recipes.append(self.lane_recipe(request, ui, number))
            except (DecodingError, ValidationError) as error:
                recipes.append(None)
                view.problems += [
                    each for each in problems(error) if each.field.startswith("lanes")
                ]
        titles = [
            lane.name or (lanes.title(r) if r else "…")
            for lane, r in zip(ui.lanes, recipes, strict=True)
        ]
        panels["lane-list"], panels["lane"] = lanes.editor(
            ui.lanes, titles, ui.selected, self.models
        )
        if ui.pasting:
            chosen = recipes[ui.selected]
            panels["pasted"] = Lazy(
                (ui.pasted, ui.read_as), lambda: interop.pasted(ui.pasted, ui.read_as)
            )
            panels["exported"] = interop.exported(chosen, ui.export) if chosen else join()
        compare_studies.fill(view, request, ui, self.runs)
        runs = self.on_show(request)
        same = len(runs) == len(recipes) and all(
            r is None
            or (same_settings(run.trace.recipe, r) and run.trace.recipe.constraint == r.constraint)
            for run, r in zip(runs, recipes, strict=True)
        )
        panels["change"] = (
            tag("span", "blue = shared with another lane · dashed = where they part", cls="legend")
            if same
            else controls.button("Run the new settings", job("generate"), cls="redraw")
        )
        self._fill_runs(view, request, ui, runs)

    def _fill_runs(
        self, view: View, request: ViewRequest, ui: CompareState, runs: Sequence[StoredRun]
    ) -> None:
        panels, edition, parts_at = view.panels, [run.edition for run in runs], lanes.parting(runs)
        names = [
            (ui.names[n] if n < len(ui.names) else "") or lanes.title(run.trace.recipe)
            for n, run in enumerate(runs)
        ]
        panels["lanes"] = Lazy(
            edition,
            lambda: join(
                lanes.text(runs, n, names[n], self._opener(run)) for n, run in enumerate(runs)
            ),
        )
        panels["figures"] = Lazy(edition, lambda: lanes.figures(runs, names))
        panels["remarks"] = strip.remarks(
            runs[0], is_outdated(runs[0], request), [w for run in runs for w in run.trace.warnings]
        )
        panels["ending"] = join(strip.badge(runs[0]))
        choices = [run.trace.choices for run in runs]
        view.facts["count"] = count = max(1, *map(len, choices))
        at, canvas = min(ui.cursor, count - 1), request.canvas("distributions")
        panels["place"] = join(f"Token {at + 1:,} of {count:,}")
        shown = [
            (f"{n + 1} {names[n]}", own[at] if at < len(own) else None, runs[n].trace.pieces)
            for n, own in enumerate(choices)
        ]
        panels["distributions"] = Lazy(
            (ui.runs, at, canvas, [c and c.token for _, c, _ in shown]),
            lambda: lanes_figure(canvas, shown),
        )
        where = (
            "The lanes agree on every token."
            if parts_at is None
            else f"The lanes part at token {parts_at + 1:,}."
        )
        later = " Here they follow different texts, so the model's own numbers differ too." * (
            parts_at is not None and at > parts_at
        )
        panels["distributions-caption"] = join(
            tag("b", where),
            (
                f"{later} Dashed is the model, and filled is after the lane's samplers. Click any "
                "token above."
            ),
        )

    def _opener(self, run: StoredRun) -> Action:
        return next(action for tab in self.homes if (action := tab.showing([run], {})))

    def on_show(self, state: State) -> list[StoredRun]:
        ids = CompareState.model_validate(state.ui).runs
        runs = [run for id in ids if (run := self.runs.get(id))]
        if not runs or len(runs) < len(ids):
            raise DecodingError("The server no longer holds these runs. Generate makes them again.")
        return runs

    def showing(self, runs: Sequence[StoredRun], own: Mapping[str, Any]) -> Action:
        names = chained(own.get("names", ()), repeat(""))
        given = [
            lanes.lane_of(run.trace.recipe.model_dump(mode="json"), next(names)) for run in runs
        ]
        changes = {
            "lanes": given,
            "runs": [run.id for run in runs],
            "names": (),
            "cursor": 0,
            **own,
        }
        return {
            "set": {**{f"tabs.{self.name}.{k}": v for k, v in changes.items()}, "tab": self.name}
        }

    def _checked(self, task: Task, ui: CompareState, numbers: Sequence[int]) -> list[Recipe]:
        if len(numbers) > LIMITS.lanes:
            raise DecodingError(
                f"{len(numbers)} lanes is over the limit of {LIMITS.lanes}.", "lanes"
            )
        recipes = [self.lane_recipe(task.request, ui, number) for number in numbers]
        for number, recipe in zip(numbers, recipes, strict=True):
            with _in_lane(number):
                self.engine.plan(recipe)
        return recipes

    def jobs(self) -> dict[str, Callable[[Task], None]]:
        return {
            "generate": self._generate,
            "step": self._step,
            "samples": self._samples,
            "sweep": self._sweep,
        }

    def _make(
        self, task: Task, ui: CompareState, recipes: Sequence[Recipe], **own: int
    ) -> list[StoredRun]:
        together = {self.runs.new_id(): recipe for recipe in recipes}
        changes = {**own, "runs": list(together), "names": [lane.name for lane in ui.lanes]}
        task.make_together(together, changes, stepped=task.request.name == "step")
        return [run for id in together if (run := self.runs.get(id))]

    def _generate(self, task: Task) -> None:
        ui = CompareState.model_validate(task.request.ui)
        if runs := self._make(task, ui, self._checked(task, ui, range(len(ui.lanes)))):
            task.changes = {**task.changes, "cursor": lanes.parting(runs) or 0}

    def _step(self, task: Task) -> None:
        ui = CompareState.model_validate(task.request.ui)
        recipes = self._checked(task, ui, range(len(ui.lanes)))
        runs = filter(None, map(self.runs.get, ui.runs))
        shown = [run.trace for run in runs if run.stepped and not is_outdated(run, task.request)]
        length = max((len(trace.tokens) for trace in shown), default=0)
        seed = shown[0].recipe.seed if shown else recipes[0].seed
        self._make(
            task, ui, [r.replace(max_tokens=length + 1, seed=seed) for r in recipes], cursor=length
        )

    def _samples(self, task: Task) -> None:
        ui = CompareState.model_validate(task.request.ui)
        compare_studies.draw_samples(task, ui, *self._checked(task, ui, [ui.selected]))

    def _sweep(self, task: Task) -> None:
        ui = CompareState.model_validate(task.request.ui)
        numbers = range(len(ui.lanes)) if ui.vary == many.LANES else [ui.selected]
        compare_studies.run_sweep(task, ui, self._checked(task, ui, numbers))
