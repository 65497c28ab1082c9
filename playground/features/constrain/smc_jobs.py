"""Step and "Write more" under SMC. They keep every particle, and not just the text on show."""

from engine.strategies import SMC
from playground.features.base import stepwise
from playground.features.base.branching import add_branch
from playground.features.constrain.scene import ConstrainScene
from playground.runs.run import SavedRun, StoredRun
from playground.runs.task import Task


def step(task: Task, scene: ConstrainScene) -> StoredRun | None:
    """One more step; or the first, when the run has ended or the settings are others."""
    recipe = scene.page_recipe()
    if not isinstance(recipe.strategy, SMC):
        return stepwise.step(task, scene)
    if not _is_midway(task, scene):
        return add_branch(task, scene, SavedRun(recipe=recipe, steps=1, stepped=True), 0)
    done = len(scene.run.trace.steps)
    return add_branch(task, scene, _again(scene, steps=done + 1), done)


def more(task: Task, scene: ConstrainScene) -> StoredRun | None:
    """A run that was stopped goes to its end. Its seed takes it through the same steps first."""
    if not (isinstance(scene.run.trace.recipe.strategy, SMC) and _is_midway(task, scene)):
        return stepwise.more(task, scene)
    done = len(scene.run.trace.steps)
    return add_branch(task, scene, _again(scene), done, hidden=done)


def _is_midway(task: Task, scene: ConstrainScene) -> bool:
    return scene.is_midway(task) and not scene.rule_is_edited


def _again(scene: ConstrainScene, steps: int | None = None) -> SavedRun:
    run = scene.run
    forced = tuple(sorted(run.forced))
    return SavedRun(recipe=run.trace.recipe, forced=forced, steps=steps, stepped=steps is not None)


WRITERS = {"step": step, "more": more}
