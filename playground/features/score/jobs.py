"""Scoring the text on the page, and bringing back logits that are no longer stored."""

from engine import scoring
from playground.features.score.scene import ScoreScene
from playground.runs.run import SavedRun, seeded
from playground.runs.store import leading_rows
from playground.runs.task import Task


def score(task: Task, scene: ScoreScene) -> None:
    recipes, ui = scene.orders(), scene.ui
    task.progress("Reading the tokenizer")
    for recipe in recipes:
        task.engine.plan(recipe)
    if ui.as_ids:  # an id means something in one vocabulary only
        specs = [task.engine.spec(recipe.model) for recipe in recipes]
        specs[0].require_same_tokens(specs[-1])
    for runs in task.write([SavedRun(recipe=seeded(each)) for each in recipes], "Scoring"):
        first, other = runs[0], runs[1].id if len(runs) > 1 else None
        changes = ui.put(run=first.id, other_run=other, cursor=0)
        if (verdict := first.trace.verdict) and verdict.position:
            changes |= ui.put(cursor=verdict.position)
        task.show(changes, runs)


def fetch_logits(task: Task, scene: ScoreScene) -> None:
    """Those of each text's leading tokens, for the verdict, and those of the selected token."""
    for run in scene.runs:
        trace = run.trace
        plain = trace.recipe.replace(chain=(), constraint=None)
        task.prepare(plain)
        leading = trace.tokens[: leading_rows(task.engine.spec(plain.model).width)]
        if not all(position in run.logits for position in range(len(leading))):
            with task.start(scoring(leading, plain), run.logits) as stream:
                task.progress("Rebuilding the logits")
                stream.finish()
    trace, position = scene.run.trace, scene.cursor
    if position not in scene.run.logits and not task.stopped:
        task.take_turn(trace.recipe.model)
        scene.run.logits[position] = task.engine.logits_at(trace, position)
