"""The tab's measurements: a race, every node budget, and what each acceptance rule writes."""

from markupsafe import Markup

from engine import DecodingError, budget_curve, race, tally
from playground.features.speculate.figures import budget_chart, tally_drawing
from playground.features.speculate.scene import DISTURBED, Curve, Raced, SpeculateScene, Tallied
from playground.runs.task import Task
from playground.ui import controls, labels
from playground.ui.actions import Job
from playground.ui.cards import card, heading, stale_mark
from playground.ui.charts import Chart
from playground.ui.markup import figure, join, slot, tag


def layout() -> Markup:
    return join(
        card(
            heading("When does it pay?", controls.button("Measure every budget", Job("curve"))),
            controls.job_status("curve"),
            slot("curve-stale"),
            figure("curve", "Gain, cost and speed for each node budget"),
            slot("curve-caption", "caption"),
        ),
        card(
            heading("Lossless or lossy?", controls.button("Draw at this round", Job("tally"))),
            controls.job_status("tally"),
            slot("tally-stale"),
            figure("tally", "What each acceptance rule writes, beside the target"),
            slot("tally-caption", "caption"),
        ),
    )


def curve_key(scene: SpeculateScene) -> str:
    """The curve covers every budget, so the one that is set does not count."""
    strategy = scene.ui.recipe_fields()["strategy"]
    return scene.study_key(strategy={**strategy, "nodes": 1})


def curve_chart(scene: SpeculateScene) -> Chart | None:
    if (curve := scene.ui.curve) is None:
        return None
    return budget_chart(scene.canvas("curve"), curve.points).captioned(curve.caption)


def curve_stale(scene: SpeculateScene) -> Markup | None:
    curve = scene.ui.curve
    return stale_mark(curve is not None and curve.key != curve_key(scene), "Measure it again.")


def curve_caption(scene: SpeculateScene) -> Markup | None:
    if (curve := scene.ui.curve) is None:
        return None
    return join(
        tag("b", curve.about),
        " While a pass waits for the weights to arrive from memory, more nodes are nearly free. "
        "Once the arithmetic takes longer than that, each node costs its share, and a batch gets "
        "there sooner. Every point is a real run of up to 32 tokens, without the prompt's pass.",
        tag("b", f" {DISTURBED}") if any(point.disturbed for point in curve.points) else None,
    )


def tally_bars(scene: SpeculateScene) -> Markup | None:
    if (tallied := scene.ui.tally) is None:
        return None
    return tally_drawing(scene.width("tally"), tallied.result, tallied.caption)


def tally_stale(scene: SpeculateScene) -> Markup | None:
    if (tallied := scene.ui.tally) is None:
        return None
    stale = tallied.run != scene.ui.run or scene.outdated or not scene.is_current
    return stale_mark(stale, "Draw again on a run of the new settings.")


def tally_caption(scene: SpeculateScene) -> Markup | None:
    if (tallied := scene.ui.tally) is None:
        return None
    guesses = " ◆ marks a guess." if any(tallied.result.drafted) else ""
    return join(
        tag("b", tallied.about),
        f" Each rule judged the round's first guesses with {tallied.result.draws:,} seeds. "
        f"Filled is what it wrote, and dashed is the target after the samplers.{guesses}",
    )


def measure_budgets(task: Task, scene: SpeculateScene) -> None:
    recipe = scene.page_recipe()
    points = task.study(
        recipe,
        "Measuring each budget",
        budget_curve(task.engine, recipe),
        key=(),
        is_reusable=lambda points: not any(point.disturbed for point in points),
    )
    curve = Curve(
        key=curve_key(scene),
        about=f"Measured here: {labels.short_name(recipe.model)}, drafter “{scene.ui.drafter}”.",
        caption=labels.caption(recipe),
        points=tuple(points),
    )
    task.show(scene.ui.put(curve=curve))


def _require_a_round(scene: SpeculateScene) -> None:
    if not scene.rounds:
        raise DecodingError("This run has no round. Generate a longer text first.")


def race_plain(task: Task, scene: SpeculateScene) -> None:
    _require_a_round(scene)
    run, recipe = scene.run, scene.run.trace.recipe
    if run.trace.finish == "cancelled":
        recipe = recipe.replace(max_tokens=len(run.choices))
    result = task.study(
        recipe,
        "Racing",
        race(task.engine, recipe),
        key=(),
        is_reusable=lambda raced: not raced.disturbed,
    )
    task.show(scene.ui.put(race=Raced(run=run.id, result=result)))


def tally_rules(task: Task, scene: SpeculateScene) -> None:
    _require_a_round(scene)
    run, recipe = scene.run, scene.run.trace.recipe
    key = scene.step.model_dump_json(include={"position", "round"})
    counted = task.study(recipe, "Drawing", tally(task.engine, run.trace, scene.step), key)
    before = b"".join(run.piece(id).data for id in run.trace.tokens[: scene.step.position][-5:])
    after = before.decode(errors="replace").strip()
    about = f"Drawn here at round {scene.number + 1}, after “{after}”."
    if scene.strategy.greedy:
        about += " This is as if the model drew: with Greedy the rules agree."
    caption = (*labels.caption(recipe), about)
    task.show(scene.ui.put(tally=Tallied(run=run.id, about=about, caption=caption, result=counted)))
