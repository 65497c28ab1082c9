"""Many runs at once: the samples of one lane with their vote, and a sweep."""

import re
from collections.abc import Mapping, Sequence

from markupsafe import Markup
from pydantic import ValidationError

from engine import DecodingError, Recipe, Sweep, problems, samples, varied, vote
from engine.extend import Stage, Strategy
from engine.options import Option
from engine.studies import DIVERSITY, EXTRACTORS
from playground.features.base.panel import Panel
from playground.features.compare.figures import samples_drawing, sweep_chart
from playground.features.compare.jobs import checked
from playground.features.compare.state import (
    THE_LANES,
    CompareScene,
    CompareState,
    Sampled,
    Swept,
    title,
)
from playground.runs.run import new_id
from playground.runs.task import Task
from playground.ui import controls, fields, labels
from playground.ui.actions import Download, Job
from playground.ui.cards import bar, card, heading, note, stale_mark
from playground.ui.charts import Chart
from playground.ui.markup import figure, join, slot, tag

at = CompareState.at


def layout() -> Markup:
    kinds: list[tuple[str, str, type[Option]]] = [
        *((name, stage.title(), stage) for name, stage in Stage.registry.items()),
        *(("strategy", "Strategy", each) for each in Strategy.registry.values()),
    ]
    parameters = {
        f"{owner}.{name}": f"{label}: {name.replace('_', ' ')}"
        for owner, label, kind in kinds
        for name, schema in fields.parameters(kind).items()
        if schema.get("type") in ("number", "integer")
    }
    many = card(
        heading(
            "Many samples of the selected lane",
            controls.select(at("count"), "Samples", {n: f"{n} samples" for n in (4, 8, 16)}),
            controls.select(
                at("answer"), "The answer", {name: f"answer: {name}" for name in EXTRACTORS}
            ),
            controls.button("Draw samples", Job("samples")),
        ),
        controls.job_status("samples"),
        slot("samples-stale"),
        figure("samples", "Where the samples part"),
        slot("vote"),
    )
    sweep = card(
        heading("Sweep", controls.button("Run the sweep", Job("sweep"))),
        controls.job_status("sweep"),
        tag(
            "div",
            controls.field(
                at("vary"),
                "Vary",
                controls.select(
                    at("vary"), "Vary", {THE_LANES: "The lanes as they are", **parameters}
                ),
            ),
            tag(
                "div",
                controls.field(
                    at("values"), "Values, in the selected lane", controls.text(at("values"))
                ),
                data_hide=[at("vary"), THE_LANES],
            ),
            controls.field(
                at("seeds"),
                "Seeds",
                controls.select(at("seeds"), "Seeds", {n: str(n) for n in (2, 4, 8, 16)}),
            ),
            controls.field(
                at("prompts"), "More prompts, one a line", controls.area(at("prompts"), "lines")
            ),
            cls="sweep-fields",
        ),
        slot("sweep-stale"),
        figure("sweep", "Likelihood against diversity"),
        slot("swept"),
    )
    return join(many, sweep)


def _lane_keys(scene: CompareScene, numbers: Sequence[int]) -> list[str]:
    return [scene.study_key(**scene.ui.lanes[number].recipe_fields()) for number in numbers]


def _samples_key(scene: CompareScene) -> str:
    return labels.digest(_lane_keys(scene, [scene.ui.selected]))


def _swept_lanes(ui: CompareState) -> Sequence[int]:
    return range(len(ui.lanes)) if ui.vary == THE_LANES else [ui.selected]


def _sweep_key(scene: CompareScene) -> str:
    ui = scene.ui
    values = "" if ui.vary == THE_LANES else ui.values
    return labels.digest(
        (_lane_keys(scene, _swept_lanes(ui)), ui.vary, values, ui.seeds, ui.prompts)
    )


def draw_samples(task: Task, scene: CompareScene) -> None:
    ui = scene.ui
    (recipe,) = checked(scene, [ui.selected])
    result = task.study(recipe, "Sampling", samples(task.engine, recipe, ui.count))
    about = f"{ui.count} seeds of {title(recipe)}, for “{recipe.prompt[:60]}”."
    caption = (*labels.caption(recipe), f"{ui.count} samples, each with another seed")
    found = Sampled(key=_samples_key(scene), about=about, caption=caption, result=result)
    task.show(ui.put(samples=found))


def _settings(ui: CompareState, recipes: Sequence[Recipe]) -> Mapping[str, Recipe]:
    if ui.vary == THE_LANES:
        return {f"{n + 1} {ui.lanes[n].name or title(r)}": r for n, r in enumerate(recipes)}
    values = [word for word in re.split(r"[,;\s]+", ui.values) if word][:64]
    try:
        return varied(recipes[0], ui.vary, values)
    except ValidationError as error:
        raise DecodingError(f"{ui.vary}: {problems(error)[0].message}", "sweep") from None


def run_sweep(task: Task, scene: CompareScene) -> None:
    ui = scene.ui
    recipes = checked(scene, _swept_lanes(ui))
    first, seed = recipes[0], (recipes[0].seed or 0) % 2**52
    prompts = [first.prompt, *filter(str.strip, ui.prompts)]
    sweep = Sweep(_settings(ui, recipes), prompts, range(seed, seed + ui.seeds))
    try:
        for recipe in recipes:
            task.prepare(recipe)
        task.study(first, "Sweeping", sweep.run(task.engine))
    finally:  # a sweep that was stopped keeps the runs that it finished
        if sweep.rows:
            total = len(sweep.settings) * len(prompts) * ui.seeds
            runs = f"{len(sweep.rows):,} of {total:,} runs, of up to {first.max_tokens:,} tokens"
            others = f" and {len(prompts) - 1} more" if len(prompts) > 1 else ""
            found = Swept(
                key=_sweep_key(scene),
                about=f"Measured on {first.model}, for “{first.prompt[:60]}”{others}: {runs}.",
                caption=labels.caption(first, f"Settings: {'; '.join(sweep.settings)}", runs),
                summaries=tuple(sweep.summary()),
                csv=new_id(),
            )
            task.show(ui.put(sweep=found), files={found.csv: sweep.csv()})


def _samples_tree(scene: CompareScene) -> Markup | None:
    if (found := scene.ui.samples) is None:
        return None
    return samples_drawing(scene.width("samples"), found.result, found.caption)


def _samples_stale(scene: CompareScene) -> Markup | None:
    found = scene.ui.samples
    return stale_mark(found is not None and found.key != _samples_key(scene), "Draw them again.")


def _votes(scene: CompareScene) -> Markup:
    if (found := scene.ui.samples) is None:
        return note(
            "Draws the lane with several seeds, shows where the texts part, and takes a vote on "
            "their answers."
        )
    texts = found.result.texts
    counted = vote(texts, scene.ui.answer)
    rows = [
        tag(
            "div",
            tag("bdi", answer[:40], cls="token"),
            bar(number / len(texts), "verify"),
            tag("span", f"{number} of {len(texts)}"),
            cls="meter vote",
        )
        for answer, number in counted[:6]
    ]
    silent = len(texts) - sum(number for _, number in counted)
    if not counted:
        result = "No sample has such an answer."
    elif len(counted) > 1 and counted[0][1] == counted[1][1]:
        result = "The vote is tied."
    else:
        result = f"The vote goes to “{counted[0][0][:80]}”."
    unanswered = f" {silent} gave no answer." if silent and counted else ""
    return join(
        tag("b", result), rows, note(found.about, unanswered, " Point at a box for its text.")
    )


def _sweep_chart(scene: CompareScene) -> Chart | None:
    if (found := scene.ui.sweep) is None:
        return None
    return sweep_chart(scene.canvas("sweep"), found.summaries).captioned(found.caption)


def _sweep_stale(scene: CompareScene) -> Markup | None:
    found = scene.ui.sweep
    return stale_mark(found is not None and found.key != _sweep_key(scene), "Run the sweep again.")


def _sweep_caption(scene: CompareScene) -> Markup:
    if (found := scene.ui.sweep) is None:
        return note("Likelihood against diversity, over several seeds and prompts.")
    return join(
        note(
            f"{found.about} Diversity: {DIVERSITY.lower()} The bars are 95% intervals, from "
            "resampling prompts and seeds."
        ),
        controls.button("Download the CSV", Download(found.csv, "sweep.csv"), cls="link"),
    )


PANELS = {
    "samples": Panel(_samples_tree, key=lambda scene: (scene.ui.samples, scene.width("samples"))),
    "samples-stale": Panel(_samples_stale),
    "vote": Panel(_votes),
    "sweep": Panel(_sweep_chart, key=lambda scene: (scene.ui.sweep, scene.canvas("sweep"))),
    "sweep-stale": Panel(_sweep_stale),
    "swept": Panel(_sweep_caption),
}
