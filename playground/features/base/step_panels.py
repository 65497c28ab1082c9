"""The panels around one step's columns: its note, "Why not…", the criterion and the readings."""

import math
import threading

import numpy as np
from cachetools import LRUCache, cached
from markupsafe import Markup

from engine import MissingLogits
from engine.samplers import tabulate
from playground.features.base.criterion import criterion_chart, readings_chart
from playground.features.base.step import REPLAYS_KEPT, StepScene
from playground.ui import controls, labels, strip
from playground.ui.actions import Job
from playground.ui.cards import heading, note, token
from playground.ui.charts import Chart
from playground.ui.markup import join, tag

_WAIT = "This step is shown as recorded. It follows the sliders once the model has loaded."


def place(scene: StepScene) -> Markup:
    return join(f"Token {scene.cursor + 1:,} of {scene.count:,}")


def step_note(scene: StepScene) -> Markup | None:
    if scene.lacks_logits:
        if not (scene.can_fetch_logits and scene.fetching_costs_quota):
            return note(_WAIT)
        fetch = controls.button("Fetch them, with one GPU call", Job("logits"), cls="link")
        return note("This step is shown as recorded: the sliders need its logits. ", fetch)
    if scene.problems():
        return note("A setting is not valid, so this shows the run's own settings.")
    if scene.is_as_recorded or scene.is_previewed or scene.outcome is None:
        return None  # a dead end of the run itself is named under its text
    if (dead_end := scene.outcome.dead_end) and dead_end not in scene.run.trace.warnings:
        return note(dead_end)
    if scene.ui.cut and not scene.near_the_cut:
        return note("No sampler removes a token here, so there is no cut.")
    return None


def why_not_answer(scene: StepScene) -> Markup | None:
    if not scene.ui.why:
        return None
    if (outcome := scene.outcome) is None:
        return join("The answer needs the model to have loaded.")
    found, remark = scene.asked

    def line(id: int) -> Markup:
        allowed = not outcome.chain.masked or outcome.columns[1][id] > -math.inf
        force = controls.button("Force it", Job("force", scene.cursor, id), cls="link")
        reason = labels.left_to_right(f" {scene.explain(outcome, id)} ")
        return tag(
            "p", token(scene.piece(id)), reason, force if allowed and scene.forces_tokens else None
        )

    likeliest_first = sorted(found, key=lambda id: -outcome.columns[0][id])
    return join(tag("p", remark, cls="help") if remark else None, map(line, likeliest_first))


def criterion_heading(scene: StepScene) -> Markup:
    outcome, index, criterion = scene.outcome, scene.selected, scene.criterion
    if outcome is None or index is None or criterion is None:
        said = "Select a sampler that is switched on." if index is None else "Nothing reaches it."
        return join(heading("The selected sampler"), note(said if outcome else _WAIT))
    known = "Among the known tokens only. " if outcome.chain.partial else ""
    caption = tag("span", known, criterion.caption, cls="caption")
    return heading(f"{outcome.chain.stages[index].title()}: {criterion.quantity}", caption)


def criterion(scene: StepScene) -> Chart | None:
    if scene.outcome is None or scene.selected is None or (found := scene.criterion) is None:
        return None
    kept = scene.outcome.columns[scene.selected + 1][found.tokens] > -np.inf
    chart = criterion_chart(scene.canvas("criterion"), found, kept, scene.piece)
    title = scene.outcome.chain.stages[scene.selected].title()
    about = f"{title}: {found.quantity}. {found.caption}"
    return chart.captioned((about, *scene.caption())) if chart else None


def change(scene: StepScene, legend: Markup) -> Markup | None:
    """Where the page's settings part from the text. `legend` stands there while they do not."""
    if scene.run.trace.finish is None:
        return None
    if scene.needs_new_run or (scene.changed and not scene.settings.strategy.replayable):
        return strip.rerun_button()
    if not scene.may_part:
        return legend
    try:
        found = scene.first_change
    except MissingLogits:
        wait = "Finding the first change needs the model."
        return tag("span", wait, cls="legend") if scene.changed else legend
    if found is None:
        return tag("span", "The new settings would write the same text.", cls="legend")
    position, instead = found
    other = "a dead end" if instead is None else token(scene.piece(instead))
    return join(
        tag("span", f"Token {position + 1:,} would be ", other),
        controls.button("Regenerate from there", Job("redraw", position), cls="redraw"),
    )


def _readings_key(scene: StepScene) -> object:
    return scene.run_key(), scene.ui.stage


@cached(LRUCache(REPLAYS_KEPT), key=_readings_key, lock=threading.Lock())
def _readings(scene: StepScene) -> dict[str, list[float | None]]:
    """What the selected stage measured at each position. It raises `MissingLogits`."""
    if scene.selected is None or scene.run.trace.finish is None:
        return {}
    # From the end, since the samplers' columns are always the last of a table.
    column = -sum(stage.enabled for stage in scene.settings.chain[scene.ui.stage :])
    choices = scene.run.choices
    tables = [choice.table for choice in choices]
    if scene.changed:
        replay = scene.replay(scene.settings)
        if not tabulate(scene.outcome or replay.at(0), rows=1).columns[column].readings:
            return {}
        outcomes = zip(replay, choices, strict=True)
        tables = [tabulate(outcome, [choice.token], 1) for outcome, choice in outcomes]
    series = {
        name: [table.columns[column].readings.get(name) for table in tables]
        for name in (tables[0].columns[column].readings if tables else ())
    }
    if "tau" in series:  # a target surprise is read beside the surprise that was met
        probs = [
            0 if c.token is None else table.columns[column].probs[table.tokens.index(c.token)]
            for table, c in zip(tables, choices, strict=True)
        ]
        series["surprise"] = [abs(math.log2(p)) if p else None for p in probs]
    return series


def readings_heading(scene: StepScene) -> Markup | None:
    if scene.selected is None:
        return None
    return join(
        heading(f"{scene.settings.chain[scene.ui.stage].title()} over time"),
        tag("p", "Along the text above. Click a point to go to its token.", cls="caption"),
    )


def readings(scene: StepScene) -> Chart | None:
    try:
        series = _readings(scene)
    except MissingLogits:
        return None
    if not series:
        return None
    about = f"{scene.settings.chain[scene.ui.stage].title()} over time"
    chart = readings_chart(scene.canvas("readings"), series, scene.cursor)
    return chart.captioned((about, *labels.caption(scene.settings)))
