"""Running the lanes together."""

from collections.abc import Sequence

from engine import LIMITS, DecodingError, Recipe
from playground.features.base.branches import contains
from playground.features.compare.state import CompareScene, in_lane, parting
from playground.runs.run import SavedRun, StoredRun, seeded
from playground.runs.task import Task


def checked(scene: CompareScene, numbers: Sequence[int]) -> list[Recipe]:
    """These lanes' recipes, each known to be able to run."""
    if len(numbers) > LIMITS.lanes:
        raise DecodingError(f"{len(numbers)} lanes is over the limit of {LIMITS.lanes}.", "lanes")
    recipes = [scene.lane_recipe(number) for number in numbers]
    for number, recipe in zip(numbers, recipes, strict=True):
        with in_lane(number):
            scene.host.engine.plan(recipe)
    return recipes


def generate(task: Task, scene: CompareScene) -> None:
    recipes = checked(scene, range(len(scene.ui.lanes)))
    _write(task, scene, recipes, seeded(scene.page_recipe(chain=())).seed)


def step(task: Task, scene: CompareScene) -> None:
    """One more token in every lane; or the first, when the prompt is another."""
    recipes = checked(scene, range(len(scene.ui.lanes)))
    shown = [run for run in _on_show(task, scene) if scene.shares_context(run.recipe)]
    length = max((len(run.tokens or ()) for run in shown), default=0)
    seed = shown[0].recipe.seed if shown else seeded(scene.page_recipe(chain=())).seed
    _write(task, scene, [each.replace(max_tokens=length + 1) for each in recipes], seed, length)


def _on_show(task: Task, scene: CompareScene) -> list[SavedRun]:
    stored = {id: run.saved() for id in scene.ui.runs if (run := task.store.get(id))}
    known = {**task.saved, **stored}
    return [known[id] for id in scene.ui.runs if id in known]


def _write(
    task: Task,
    scene: CompareScene,
    recipes: Sequence[Recipe],
    seed: int | None,
    stepped_to: int | None = None,
) -> None:
    """`seed` is for the lanes that have none. A step is shown only once it is whole."""
    ui, before, stepped = scene.ui, _on_show(task, scene), stepped_to is not None
    orders = [
        SavedRun(recipe=each.replace(seed=seed) if each.seed is None else each, stepped=stepped)
        for each in recipes
    ]
    for runs in task.write(orders):
        ended = all(run.trace.finish for run in runs)
        if ended and task.stopped and (stepped or _repeats(recipes, runs, before)):
            task.show(ui.put(runs=ui.runs, names=ui.names))
        elif ended or not stepped:
            changes = ui.put(runs=[run.id for run in runs], names=[lane.name for lane in ui.lanes])
            if ended:
                cursor = parting([run.trace.tokens for run in runs]) or 0
                changes |= ui.put(cursor=cursor if stepped_to is None else stepped_to)
            task.show(changes, runs)


def _repeats(recipes: Sequence[Recipe], new: Sequence[StoredRun], old: Sequence[SavedRun]) -> bool:
    """Whether the lanes ran as before, and got no further. A seed left empty counts as the same."""

    def repeats(recipe: Recipe, now: SavedRun, was: SavedRun) -> bool:
        if recipe.seed is not None:
            return contains(was, now)
        alike = now.recipe.replace(seed=was.recipe.seed, max_tokens=was.recipe.max_tokens)
        return alike == was.recipe and len(now.tokens or ()) <= len(was.tokens or ())

    return len(new) == len(old) and all(map(repeats, recipes, (run.saved() for run in new), old))
