"""A feature that walks a run token by token, with its distribution under the sliders."""

from collections.abc import Sequence
from typing import ClassVar

from markupsafe import Markup

from engine import LIMITS, DecodingError, Recipe
from engine.extend import Strategy
from engine.limits import bounded_text
from playground.features.base import branching, closer_look, details, registry, step_panels
from playground.features.base.branching import BranchingFeature, add_branch
from playground.features.base.feature import Feature, Work
from playground.features.base.panel import Panel
from playground.features.base.step import ROWS, StepScene, StepwiseState
from playground.runs import side_runs
from playground.runs.run import SavedRun, StoredRun
from playground.runs.task import Task
from playground.ui import controls, strategy, strip
from playground.ui.actions import Focus, Job, Set, Toggle
from playground.ui.cards import card, heading
from playground.ui.markup import Child, figure, join, slot, tag

at = StepwiseState.at


def offered_strategies(feature: Feature) -> list[str]:
    """Those that no other feature has pictures for, and so every plug-in's."""
    others = (other for other in registry.features() if other is not feature)
    claimed = {name for other in others for name in other.strategies}
    return strategy.plain_first([name for name in Strategy.registry if name not in claimed])


class StepwiseFeature(BranchingFeature):
    state: ClassVar[type[StepwiseState]]

    def can_show(self, recipes: Sequence[Recipe]) -> bool:
        return len(recipes) == 1 and recipes[0].strategy.given_text is None

    def adopt(self, recipe: Recipe) -> Set:
        chosen = recipe.strategy
        if chosen.type not in offered_strategies(self):  # its tokens can still be walked
            chosen = strategy.nearest_plain(chosen)
        return super().adopt(recipe) | self.state.put(strategy=chosen.model_dump(mode="json"))


def strategy_card() -> Markup:
    picker = card(tag("h2", "Then"), slot("strategy", "fields"), cls="fields")
    return join(picker, slot("offers"))


def details_card() -> Markup:
    return card(slot("details", "scrolls"), cls="optional")


def columns_card(title: str, label: str, *tools: Child, above: Child = None) -> Markup:
    scale = controls.segments(at("scale"), "Scale", {"probs": "Probabilities", "logits": "Logits"})
    rows = controls.select(at("rows"), "Rows", {n: f"{n} rows" for n in ROWS})
    why = tag(
        "div",
        tag("label", "Why not…", controls.text(at("why"), placeholder="a token, #id or end")),
        controls.button("the end token", StepwiseState.put(why="<end>"), cls="link"),
        slot("why", "answer follows", aria_live="polite"),
        cls="why",
    )
    return card(
        heading(title, scale, rows, *tools),
        above,
        slot("stages-note"),
        strip.near_walker(),
        figure("stages", label),
        controls.job_status("force", "logits"),
        why,
    )


def token_editor() -> Markup:
    box = controls.area(
        at("edit"),
        aria_label="Text in place of the selected token",
        placeholder="Text to put in place of the selected token. A leading space counts.",
        data_enter=[Job("edit")],
        data_key="edit",
    )
    go_on = controls.button("Put it in and go on", Job("edit"))
    form = tag("div", box, go_on, cls="tools token-editor", data_show=[at("editing")])
    return join(form, controls.job_status("edit"))


def _ending(scene: StepScene) -> Markup:
    edit = controls.button(
        "Edit",
        Toggle(at("editing")),
        Focus("edit"),
        cls="link",
        title="Write your own text at the selected token, and go on from there",
        data_key="edit-toggle",
    )
    return branching.ending(scene, edit)


def _strategy_editor(scene: StepScene) -> Markup:
    kinds = offered_strategies(scene.feature)
    return strategy.editor(at("strategy"), scene.ui.strategy, kinds, scene.host.models)


PANELS = {
    **branching.PANELS,
    **closer_look.PANELS,
    "ending": Panel(_ending),
    "strategy": Panel(_strategy_editor, key=lambda scene: scene.ui.strategy),
    "place": Panel(step_panels.place, "step"),
    "details": Panel(details.panel, "step"),
    "stages": Panel(lambda scene: scene.distribution(), "step"),
    "stages-note": Panel(step_panels.step_note, "step"),
    "why": Panel(step_panels.why_not_answer, key=StepScene.step_key),
}


def generate(task: Task, scene: StepScene) -> StoredRun | None:
    return add_branch(task, scene, SavedRun(recipe=scene.page_recipe()), 0)


def step(task: Task, scene: StepScene) -> StoredRun | None:
    """One more token; or the first, when the run has ended or the prompt is another."""
    recipe = scene.page_recipe()
    trace = scene.run.trace if scene.can_go_on(task) else None
    if trace and trace.finish != "stop" and trace.recipe.constraint == recipe.constraint:
        return _onward(task, scene, 1, stepped=True)
    return add_branch(task, scene, SavedRun(recipe=recipe.replace(max_tokens=1), stepped=True), 0)


def more(task: Task, scene: StepScene) -> StoredRun | None:
    return _onward(task, scene, scene.going_on().max_tokens)


def _onward(task: Task, scene: StepScene, count: int, stepped: bool = False) -> StoredRun | None:
    run = scene.run
    tokens, length = run.trace.tokens, len(run.trace.tokens)
    recipe = scene.going_on(prefix=tokens, max_tokens=length + count)
    order = SavedRun(recipe=recipe, forced=tuple(sorted(run.forced)), stepped=stepped)
    return add_branch(task, scene, order, length, run, hidden=length)


def force(task: Task, scene: StepScene) -> StoredRun | None:
    return _fork(task, scene, task.position, [task.token])


def take(task: Task, scene: StepScene) -> StoredRun | None:
    return _fork(task, scene, task.position, list(scene.ui.taken))


def redraw(task: Task, scene: StepScene) -> StoredRun | None:
    return _fork(task, scene, task.position, [])


def edit(task: Task, scene: StepScene) -> StoredRun | None:
    if not scene.ui.edit:
        raise DecodingError("Type the text that is to stand in place of the selected token.")
    trace, text = scene.run.trace, bounded_text(scene.ui.edit)
    vocabulary = task.engine.spec(trace.recipe.model).vocabulary
    given = vocabulary.continuation(text)
    if scene.cursor == 0 and trace.opening.lead:
        given = list(trace.opening.tokens_of(text, vocabulary))
    return _fork(task, scene, scene.cursor, given)


def _fork(task: Task, scene: StepScene, position: int, given: list[int]) -> StoredRun | None:
    """Keep the text up to `position`, and go on from there after `given`."""
    run = scene.run
    kept = run.trace.tokens[:position]
    recipe = scene.going_on(prefix=kept + given)
    # A longer text in place of one token takes no room from what follows it.
    length = max(recipe.max_tokens, len(run.choices)) + len(given[1:])
    recipe = recipe.replace(max_tokens=min(length, LIMITS.output_tokens or length))
    forced = [earlier for earlier in sorted(run.forced) if earlier < len(kept)]
    order = SavedRun(recipe=recipe, forced=(*forced, *range(len(kept), len(recipe.prefix))))
    return add_branch(task, scene, order, len(kept), run, hidden=len(kept))


def rebuild_logits(task: Task, scene: StepScene) -> None:
    if missing := scene.missing_side_runs():
        side_runs.make(task, missing, "Taking a closer look")
    if not missing or (scene.remix is None and scene.lacks_logits):
        task.rebuild_logits(scene.run, scene.cursor)


WRITERS = {
    "generate": generate,
    "step": step,
    "more": more,
    "force": force,
    "take": take,
    "redraw": redraw,
    "edit": edit,
}
JOBS: dict[str, Work] = {**WRITERS, "logits": rebuild_logits}
