"""A sweep's controls, and its job."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from markupsafe import Markup
from pydantic import ValidationError

from engine import DecodingError, Recipe, Sweep, problems, varied
from engine.extend import Stage, Strategy
from engine.limits import at_most
from engine.options import Option
from engine.studies import (
    AUTOMATIC,
    JudgedText,
    assumptions,
    comma_remark,
    is_cut_off,
    parse_values,
    remarks,
    stopped_remark,
)
from playground.features.base.panel import Panel
from playground.features.compare import prompt_file
from playground.features.compare.jobs import checked
from playground.features.compare.state import (
    MOST_SETTINGS,
    THE_LANES,
    CompareScene,
    CompareState,
    Swept,
    SweptTexts,
    title,
)
from playground.runs.run import new_id
from playground.runs.task import Task
from playground.ui import controls, fields, labels
from playground.ui.cards import count, stale_mark
from playground.ui.markup import join, slot, tag
from playground.ui.settings import recipe_fields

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
    vary = controls.select(at("vary"), "Vary", {THE_LANES: "The lanes as they are", **parameters})
    seeds = controls.select(at("seeds"), "Seeds", {n: str(n) for n in (1, 2, 4, 8, 16)})
    values, prompts = controls.text(at("values")), controls.area(at("prompts"), "lines")
    settings = tag(
        "div",
        controls.field(at("vary"), "Vary", vary),
        tag(
            "div",
            controls.field(at("values"), "Values, in the selected lane", values),
            data_hide=[at("vary"), THE_LANES],
        ),
        controls.field(at("seeds"), "Seeds", seeds),
        tag(
            "div",
            prompt_file.sweep_field("More prompts, one a line", prompts),
            data_hide=[at("prompt_file")],
        ),
        cls="sweep-fields",
    )
    return join(settings, prompt_file.layout(), slot("sweep-stale"))


def _swept_lanes(ui: CompareState) -> Sequence[int]:
    return range(len(ui.lanes)) if ui.vary == THE_LANES else [ui.selected]


def _without_question(scene: CompareScene) -> CompareScene:
    """A file's prompts replace the page's own, so whatever is typed there must not matter."""
    if scene.ui.prompt_file is None:
        return scene
    return replace(scene, recipe=recipe_fields({**scene.typed, "prompt": "-"}))


def _key(scene: CompareScene) -> str:
    ui, lanes = scene.ui, _swept_lanes(scene.ui)
    values = "" if ui.vary == THE_LANES else ui.values
    if ui.prompt_file is None:
        return labels.digest((scene.lane_keys(lanes), ui.vary, values, ui.seeds, ui.prompts))
    prompts = (ui.prompt_file.id, ui.prompt_limit, ui.extractor)
    keys = _without_question(scene).lane_keys(lanes, "-")
    return labels.digest((keys, ui.vary, values, ui.seeds, prompts))


def _settings(ui: CompareState, recipes: Sequence[Recipe]) -> Mapping[str, Recipe]:
    if ui.vary == THE_LANES:
        return {f"{n + 1} {ui.lanes[n].name or title(r)}": r for n, r in enumerate(recipes)}
    values = parse_values(ui.values)
    if values[0] == 0 and (remark := comma_remark(ui.vary, ui.values)):
        raise DecodingError(remark, "sweep")  # 0,7 is far likelier to mean 0.7 than 0 and 7
    at_most(len(values), MOST_SETTINGS, "values", "sweep")
    try:
        return varied(recipes[0], ui.vary, values)
    except ValidationError as error:
        raise DecodingError(f"{ui.vary}: {problems(error)[0].message}", "sweep") from None


def run_sweep(task: Task, scene: CompareScene) -> None:
    ui = scene.ui
    recipes = checked(_without_question(scene), _swept_lanes(ui))
    first, seed = recipes[0], (recipes[0].seed or 0) % 2**52
    prompts: list[Any] = [first.question, *filter(str.strip, ui.prompts)]
    extractor = AUTOMATIC
    if ui.prompt_file is not None:
        prompts = prompt_file.rows_of(task, ui.prompt_file, ui.prompt_limit)
        extractor = ui.extractor
    sweep = Sweep(
        _settings(ui, recipes), prompts, range(seed, seed + ui.seeds), extractor=extractor
    )
    try:
        for recipe in recipes:
            task.prepare(recipe)
        settings = [(name, each.model_dump_json()) for name, each in sweep.settings.items()]
        key = repr((settings, prompts, sweep.seeds, extractor))
        task.study(first.replace(seed=seed), "Sweeping", sweep.run(task.engine), key, fills=sweep)
    finally:  # a sweep that was stopped keeps the runs that it finished
        sweep = copy.copy(task.unfinished or sweep)  # it may be going on for other visitors
        sweep.rows = sweep.rows[:]
        if sweep.rows:
            _show(task, scene, sweep, first)


def _show(task: Task, scene: CompareScene, sweep: Sweep, lane: Recipe) -> None:
    ui, summaries, texts = scene.ui, sweep.summary(), _texts_by_prompt(sweep)
    if ui.prompt_file is not None:
        asked = f"{count(len(sweep.prompts), 'prompt')} of {ui.prompt_file.name}"
    else:
        others = f" and {len(sweep.prompts) - 1:,} more" if len(sweep.prompts) > 1 else ""
        asked = f"“{labels.fitted(' '.join(lane.question.split()), 60)}”{others}"
    runs = f"{count(len(sweep.rows), 'run')} of up to {lane.max_tokens:,} tokens"
    settings = f"Settings: {'; '.join(sweep.settings)}"
    caption = [f"Prompts: {asked}", f"Model: {lane.model}", settings, runs, stopped_remark(sweep)]
    most = max(len(each["runs"]) for each in texts)
    kept = SweptTexts(id=new_id(), prompts=len(texts), most_runs=most)
    said = [comma_remark(ui.vary, ui.values), *assumptions(lane, ui.vary)]
    found = Swept(
        key=_key(scene),
        about=f"Measured on {lane.model}, for {asked}: {runs}.",
        caption=[line for line in caption if line],
        summaries=summaries,
        remarks=[*filter(None, said), *remarks(sweep, summaries)],
        csv=new_id(),
        summary_csv=new_id(),
        texts=kept,
    )
    files = {found.csv: sweep.csv(), found.summary_csv: sweep.summary_csv(), kept.id: texts}
    task.show(ui.put(sweep=found, reading=1), files=files)


def _texts_by_prompt(sweep: Sweep) -> list[dict[str, Any]]:
    """For each prompt up to the last that ran, what the reader of texts shows."""
    found: list[dict[str, Any]] = []
    for place in range(1 + max(row.prompt for row in sweep.rows)):
        gold = sweep.golds[place]
        expected = [f"Gold answer: {each}" for each in gold.answers]
        expected += [f"Reference: {each}" for each in gold.references]
        found.append({"prompt": sweep.prompts[place], "gold": "\n".join(expected), "runs": []})
    order = list(sweep.settings)
    for text in sorted(sweep.judged(), key=lambda each: order.index(each.row.setting)):
        found[text.row.prompt]["runs"].append({"about": _about(text), "text": text.row.text})
    return found


def _about(text: JudgedText) -> str:
    parts = [text.row.setting, f"seed {text.row.seed}"]
    if is_cut_off(text.row.finish):
        parts.append("cut off")
    elif text.correct is not None:
        verdict = "✓ right" if text.correct else "✕ wrong"
        parts.append(f"{verdict}: {labels.fitted(text.answer, 60) or 'no answer'}")
    if text.overlap:
        parts.append(f"chrF {text.scores['chrf']:.1f}")
    if not text.averaged:
        parts.append("not averaged")
    return " · ".join(parts)


def _stale(scene: CompareScene) -> Markup | None:
    found = scene.ui.sweep
    return stale_mark(found is not None and found.key != _key(scene), "Run the sweep again.")


PANELS = {"sweep-stale": Panel(_stale)}
