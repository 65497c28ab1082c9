"""The Compare tab: several ways to decode one prompt, with the same luck."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain as chained
from itertools import repeat
from typing import Any, Literal

from markupsafe import Markup
from pydantic import Field, ValidationError

from engine import (
    LIMITS,
    DecodingError,
    Engine,
    Frozen,
    Recipe,
    Samples,
    Sweep,
    problems,
    samples,
    varied,
)
from playground import examples
from playground.components import controls, foreign, lanes, many, strip
from playground.components.cards import card, heading, note
from playground.components.lanes import Lane
from playground.figures.canvas import blank
from playground.figures.lanes import lanes_figure, sweep_figure
from playground.markup import Action, chart, job, join, problem, slot, tag
from playground.protocol import Lazy, State, View, ViewRequest
from playground.runs import Run, Runs, same_settings
from playground.tabs.base import Tab, is_outdated
from playground.tasks import Task

EngineName = Literal["transformers", "llama.cpp", "vllm", "ollama"]


class Kept(Frozen):
    """A result that the server holds."""

    id: str
    about: str


class CompareState(Frozen):
    lanes: tuple[Lane, ...] = Field(min_length=1, max_length=64)
    runs: tuple[str, ...] = Field(max_length=64)
    names: tuple[str, ...] = ()  # of the lanes when they ran
    lane: int = Field(0, ge=0)
    stage: int = Field(-1, ge=-1)
    cursor: int = Field(0, ge=0)
    pasting: bool = False
    pasted: str = ""
    read_as: EngineName | None = None
    export: EngineName = "llama.cpp"
    count: Literal[4, 8, 16] = 8
    answer: str = "last number"
    vary: str = many.LANES
    values: str = "0.5, 1, 1.5"
    seeds: Literal[2, 4, 8, 16] = 4
    prompts: tuple[str, ...] = ()
    samples: Kept | None = None
    sweep: Kept | None = None

    @property
    def selected(self) -> int:
        return min(self.lane, len(self.lanes) - 1)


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
            foreign.layout(),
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
                (ui.pasted, ui.read_as), lambda: foreign.pasted(ui.pasted, ui.read_as)
            )
            panels["exported"] = foreign.exported(chosen, ui.export) if chosen else join()
        self._fill_results(view, request, ui)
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
        self, view: View, request: ViewRequest, ui: CompareState, runs: Sequence[Run]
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

    def _opener(self, run: Run) -> Action:
        return next(action for tab in self.homes if (action := tab.showing([run], {})))

    def on_show(self, state: State) -> list[Run]:
        ids = CompareState.model_validate(state.ui).runs
        runs = [run for id in ids if (run := self.runs.get(id))]
        if not runs or len(runs) < len(ids):
            raise DecodingError("The server no longer holds these runs. Generate makes them again.")
        return runs

    def showing(self, runs: Sequence[Run], own: Mapping[str, Any]) -> Action:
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

    def _fill_results(self, view: View, request: ViewRequest, ui: CompareState) -> None:
        panels = view.panels
        panels.update(
            samples=blank(),
            sweep=blank(),
            swept=note("Likelihood against diversity, over several seeds and prompts."),
        )
        panels["vote"] = note(
            "Draws the lane with several seeds, shows where the texts part, and takes a vote "
            "on their answers."
        )
        if ui.samples and isinstance(found := self.runs.result(ui.samples.id), Samples):
            canvas, drawn = request.canvas("samples"), found
            panels["samples"] = Lazy(
                (ui.samples, canvas), lambda: many.samples_figure(canvas, drawn)
            )
            panels["vote"] = many.votes(ui.samples.about, found, ui.answer)
        if (kept := ui.sweep) and isinstance(sweep := self.runs.result(kept.id), Sweep):
            wide, done = request.canvas("sweep"), sweep
            panels["sweep"] = Lazy((kept, wide), lambda: sweep_figure(wide, done.summary()))
            panels["swept"] = Lazy(kept, lambda: many.swept(kept.about, done))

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

    def work(self, task: Task) -> None:
        name, ui = task.request.name, CompareState.model_validate(task.request.ui)
        if name == "samples":
            (recipe,) = self._checked(task, ui, [ui.selected])
            found = task.study(recipe, "Sampling", samples(self.engine, recipe, ui.count))
            about = f"{ui.count} seeds of {lanes.title(recipe)}, for “{recipe.prompt[:60]}”."
            task.changes = {
                "samples": {
                    "id": self.runs.keep(found, 4 * len(found.model_dump_json())),
                    "about": about,
                }
            }
        elif name == "sweep":
            self._sweep(task, ui)
        elif name in ("generate", "step"):
            recipes, changes = self._checked(task, ui, range(len(ui.lanes))), dict[str, Any]()
            if name == "step":
                shown = [
                    run
                    for id in ui.runs
                    if (run := self.runs.get(id))
                    and run.stepped
                    and not is_outdated(run, task.request)
                ]
                changes["cursor"] = length = max(
                    (len(run.trace.tokens) for run in shown), default=0
                )
                recipes = [
                    recipe.replace(
                        max_tokens=length + 1,
                        seed=shown[0].trace.recipe.seed if shown else recipe.seed,
                    )
                    for recipe in recipes
                ]
            together = {self.runs.new_id(): recipe for recipe in recipes}
            changes.update(runs=list(together), names=[lane.name for lane in ui.lanes])
            task.make_together(together, changes, stepped=name == "step")
            if name == "generate" and task.changes:
                task.changes = {
                    **changes,
                    "cursor": lanes.parting([r for id in together if (r := self.runs.get(id))])
                    or 0,
                }
        else:
            raise DecodingError("There is no such job.")

    def _sweep(self, task: Task, ui: CompareState) -> None:
        settings: Mapping[str, Recipe]
        if ui.vary == many.LANES:
            recipes = self._checked(task, ui, range(len(ui.lanes)))
            settings = {
                f"{n + 1} {ui.lanes[n].name or lanes.title(r)}": r for n, r in enumerate(recipes)
            }
        else:
            recipes = self._checked(task, ui, [ui.selected])
            values = [word for word in re.split(r"[,;\s]+", ui.values) if word][:64]
            try:
                settings = varied(recipes[0], ui.vary, values)
            except ValidationError as error:
                raise DecodingError(f"{ui.vary}: {problems(error)[0].message}", "sweep") from None
        first = (recipes[0].seed or 0) % 2**52
        sweep = Sweep(
            settings,
            [recipes[0].prompt, *filter(str.strip, ui.prompts)],
            range(first, first + ui.seeds),
        )
        try:
            for recipe in recipes:
                task.prepare(recipe)
            task.study(recipes[0], "Sweeping", sweep.run(self.engine))
        finally:  # a sweep that was stopped keeps the runs that it finished
            if sweep.rows:
                about = (
                    f"Measured on {recipes[0].model}, up to {recipes[0].max_tokens:,} tokens a run."
                )
                task.changes = {
                    "sweep": {"id": self.runs.keep(sweep, 4 * len(sweep.csv())), "about": about}
                }
