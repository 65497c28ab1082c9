"""The Compare tab's longer jobs, many samples and a sweep, and what they found."""

import re
from collections.abc import Mapping, Sequence

from pydantic import ValidationError

from engine import DecodingError, Recipe, Sweep, problems, samples, varied
from engine.studies import Samples
from playground.components import lanes, many
from playground.components.cards import note
from playground.figures.canvas import blank
from playground.figures.lanes import sweep_figure
from playground.protocol import Lazy, View, ViewRequest
from playground.runs import Runs
from playground.tabs.compare_state import CompareState
from playground.tasks import Task


def fill(view: View, request: ViewRequest, ui: CompareState, runs: Runs) -> None:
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
    if ui.samples and isinstance(found := runs.result(ui.samples.id), Samples):
        canvas, drawn = request.canvas("samples"), found
        panels["samples"] = Lazy((ui.samples, canvas), lambda: many.samples_figure(canvas, drawn))
        panels["vote"] = many.votes(ui.samples.about, found, ui.answer)
    if (kept := ui.sweep) and isinstance(sweep := runs.result(kept.id), Sweep):
        wide, done = request.canvas("sweep"), sweep
        panels["sweep"] = Lazy((kept, wide), lambda: sweep_figure(wide, done.summary()))
        panels["swept"] = Lazy(kept, lambda: many.swept(kept.about, done))


def draw_samples(task: Task, ui: CompareState, recipe: Recipe) -> None:
    found = task.study(recipe, "Sampling", samples(task.engine, recipe, ui.count))
    about = f"{ui.count} seeds of {lanes.title(recipe)}, for “{recipe.prompt[:60]}”."
    id = task.runs.keep(found, 4 * len(found.model_dump_json()))
    task.changes = {"samples": {"id": id, "about": about}}


def _settings(ui: CompareState, recipes: Sequence[Recipe]) -> Mapping[str, Recipe]:
    if ui.vary == many.LANES:
        return {f"{n + 1} {ui.lanes[n].name or lanes.title(r)}": r for n, r in enumerate(recipes)}
    values = [word for word in re.split(r"[,;\s]+", ui.values) if word][:64]
    try:
        return varied(recipes[0], ui.vary, values)
    except ValidationError as error:
        raise DecodingError(f"{ui.vary}: {problems(error)[0].message}", "sweep") from None


def run_sweep(task: Task, ui: CompareState, recipes: Sequence[Recipe]) -> None:
    """`recipes` are those of all the lanes, or of the one whose parameter is varied."""
    first = (recipes[0].seed or 0) % 2**52
    prompts = [recipes[0].prompt, *filter(str.strip, ui.prompts)]
    sweep = Sweep(_settings(ui, recipes), prompts, range(first, first + ui.seeds))
    try:
        for recipe in recipes:
            task.prepare(recipe)
        task.study(recipes[0], "Sweeping", sweep.run(task.engine))
    finally:  # a sweep that was stopped keeps the runs that it finished
        if sweep.rows:
            about = f"Measured on {recipes[0].model}, up to {recipes[0].max_tokens:,} tokens a run."
            id = task.runs.keep(sweep, 4 * len(sweep.csv()))
            task.changes = {"sweep": {"id": id, "about": about}}
