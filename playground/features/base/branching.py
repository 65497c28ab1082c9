"""A feature that shows one run at a time, and keeps the earlier ones as branches."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from markupsafe import Markup
from pydantic import Field, ValidationError

from engine import Recipe, problems
from engine.errors import Problem
from playground.features.base import registry
from playground.features.base.branches import MOST_BRANCHES, Branch, contains, parting
from playground.features.base.feature import Feature, shared_settings
from playground.features.base.panel import Panel
from playground.features.base.scene import CONTEXT, Scene
from playground.runs.run import SavedRun, StoredRun, same_settings, seeded
from playground.runs.task import Task
from playground.ui import chain, controls, conversation, labels, strip
from playground.ui.actions import Action, Job, Push, Set
from playground.ui.cards import note
from playground.ui.markup import Child, join, tag
from playground.ui.state import FeatureState, set_recipe


class BranchingState(FeatureState):
    aside: ClassVar[tuple[str, ...]] = ("branches",)

    run: str
    branches: tuple[Branch, ...] = Field((), max_length=10 * MOST_BRANCHES)

    @property
    def run_ids(self) -> tuple[str, ...]:
        return (self.run,)


class BranchingScene(Scene):
    feature: "BranchingFeature"
    ui: BranchingState

    def tried_fields(self) -> dict[str, Any]:
        """The page's settings that can be set against the run on show."""
        shared = {name: self.recipe.get(name) for name in ("chain", "seed")}
        return {**shared, **self.ui.recipe_fields()}

    @cached_property
    def _tried(self) -> tuple[Recipe, list[Problem]]:
        ran = self.run.trace.recipe
        try:
            return ran.replace(**self.tried_fields()), []
        except ValidationError as error:  # the run can still be walked, under its own settings
            return ran, problems(error)

    @property
    def tried(self) -> Recipe:
        """The run's recipe with the page's settings, where those are valid."""
        return self._tried[0]

    def problems(self) -> list[Problem]:
        return self._tried[1]

    @property
    def is_current(self) -> bool:
        """Whether the page's settings are those that made the run."""
        ran = self.run.trace.recipe
        return same_settings(ran, self.tried) and ran.constraint == self.tried.constraint

    def going_on(self, **changes: Any) -> Recipe:
        """The page's settings, for a run that keeps this one's prompt, constraint and seed.

        A seed that is typed on the page still wins.
        """
        ran = self.run.trace.recipe
        kept = {name: getattr(ran, name) for name in (*CONTEXT, "constraint")}
        seed = ran.seed if self.recipe.get("seed") is None else self.recipe["seed"]
        return self.page_recipe(**{**kept, "seed": seed, **changes})

    def can_go_on(self, task: Task) -> bool:
        """Whether the run has the page's prompt. If not, it need not be rebuilt to find out."""
        run = self.host.store.get(self.ui.run)
        saved = run.saved() if run else task.saved.get(self.ui.run)
        return saved is not None and self.shares_context(saved.recipe)

    def is_midway(self, task: Task) -> bool:
        """Whether the run was stopped before its end, under the settings that the page has."""
        return self.can_go_on(task) and self.run.trace.finish == "cancelled" and self.is_current

    def cursor_at(self, run: StoredRun, position: int) -> int:
        """The cursor that shows an output position of `run`."""
        return position


class BranchingFeature(Feature):
    state: ClassVar[type[BranchingState]]
    keeps_branches = True

    def example_fields(self) -> dict[str, Any]:
        """The part of its opening state that shows its example."""
        example = self.examples[0]
        return {"run": example.id, "branches": (Branch.of(example.saved()),)}

    def show(self, runs: Sequence[SavedRun], names: Sequence[str] = ()) -> list[Action]:
        (run,), state = runs, self.state
        branch = Branch.of(run, cursor=self.first_cursor)
        return [
            state.put(run=run.id, cursor=self.first_cursor) | self.adopt(run.recipe),
            Push(state.at("branches"), branch.model_dump()),
        ]

    def adopt(self, recipe: Recipe) -> Set:
        return set_recipe(**recipe.model_dump(mode="json", include={"chain"}))


def add_branch(
    task: Task,
    scene: BranchingScene,
    order: SavedRun,
    cursor: int,
    parent: StoredRun | None = None,
    hidden: int = 0,
    also: Set | None = None,
) -> StoredRun | None:
    """Run `order`, and show it as it grows. It replaces only branches that it contains.

    It takes the logits of its prefix from `parent`. The page goes on showing the old run until
    the new one has more than `hidden` tokens. `also` are more changes to make at that time.
    """
    ui, store, shown = scene.ui, task.store, None
    if parent and not parent.trace.recipe.strategy.replaces_logits:
        logits = store.logits_of(order.id)
        for position in range(len(order.recipe.prefix)):
            if (row := parent.logits.get(position)) is not None:
                logits[position] = row
    earlier = _saved_branches(task, ui)
    order = order.model_copy(update={"recipe": seeded(order.recipe)})
    for runs in task.write(scene.feature.orders(order)):
        run, new = runs[0], runs[0].saved()
        finish = run.trace.finish
        if not finish and (order.steps or len(run.choices) <= hidden):
            continue
        fuller = [old for old in earlier.values() if contains(old, new)]
        if finish and task.stopped and fuller:  # it was stopped before it had added anything
            back = ui.run if ui.run in {old.id for old in fuller} else fuller[-1].id
            task.show(ui.put(run=back, cursor=ui.cursor, branches=ui.branches))
            return None
        # An example or a file stays, since it was not made here.
        spent = {id for id, old in earlier.items() if contains(new, old) and not _given(task, id)}
        others = [old for id, old in earlier.items() if id not in spent]
        branch = Branch.of(new, others, scene.cursor_at(run, parting(new, others)))
        branches = [*(old for old in ui.branches if old.run not in spent), branch]
        changes = ui.put(run=run.id, cursor=cursor, branches=branches[-MOST_BRANCHES:])
        task.show(changes | (also or Set({})), runs)
        shown = run
    return shown


def _saved_branches(task: Task, ui: BranchingState) -> dict[str, SavedRun]:
    found = {}
    for id in dict.fromkeys([*(branch.run for branch in ui.branches), ui.run]):
        if stored := task.store.get(id):
            found[id] = stored.saved()
        elif id in task.saved:
            found[id] = task.saved[id]
    return found


def _given(task: Task, id: str) -> bool:
    return bool((run := task.store.get(id)) and run.origin)


def chain_cards(scene: Scene) -> Markup:
    return chain.cards(scene.recipe.get("chain"), scene.chain_path)


def ending(scene: BranchingScene, *more_links: Child) -> Markup:
    run = scene.run
    more = controls.button("Write more", Job("more"), cls="link", data_key="more")
    unfinished = run.trace.finish in ("length", "cancelled")
    links = [more if unfinished else None, *more_links, _reply(scene)]
    links += [feature.offer_text(run.trace) for feature in registry.features()]
    return join(strip.badge(run), strip.ending(run), links if run.trace.finish else None)


def _reply(scene: BranchingScene) -> Markup | None:
    recipe = scene.run.trace.recipe
    spec = scene.host.engine.registry.loaded_spec(recipe.model)
    if not recipe.chat or scene.run.trace.opening.decoder_start or (spec and not spec.has_template):
        return None
    return conversation.reply_button(scene.run, scene.typed)


def outdated_note(scene: Scene) -> Markup | None:
    trace = scene.run.trace
    prompt = labels.fitted(trace.recipe.question, 90)
    written = f"Written by {trace.model.name} for “{prompt}”. Generate runs what is above."
    return note(written) if scene.outdated else None


def remarks(scene: BranchingScene) -> Markup:
    warnings = dict.fromkeys(scene.run.trace.warnings)
    return join(strip.as_read(scene.run), outdated_note(scene), map(note, warnings))


def branch_buttons(scene: BranchingScene) -> Markup | None:
    ui = scene.ui
    if len(ui.branches) < 2:
        return None
    mixed = len({branch.method for branch in ui.branches}) > 1
    buttons = [
        controls.button(
            [
                tag("b", str(number)),
                tag("bdi", branch.words),
                tag("span", branch.method, cls="method") if mixed else None,
            ],
            ui.put(run=branch.run, cursor=branch.cursor),
            data_pressed=[ui.at("run"), branch.run],
            data_key=f"branch-{number}",
            title=branch.about,
        )
        for number, branch in enumerate(ui.branches, 1)
    ]
    reuse = None
    if run := scene.host.store.get(ui.run):  # the other branches stay in reach without it
        recipe = run.trace.recipe
        settings = shared_settings(scene.host, recipe, "max_tokens") | scene.feature.adopt(recipe)
        reuse = controls.button(
            "Use this branch's prompt and settings", settings, cls="link", data_key="reuse"
        )
    return join(tag("span", "Branches"), buttons, reuse)


def offers(scene: Scene) -> Markup:
    settings: Mapping[str, Any] = {**scene.recipe, **scene.ui.recipe_fields()}
    return join(feature.offer(settings) for feature in registry.features())


PANELS = {
    "chain": Panel(chain_cards, key=lambda scene: chain.outline(scene.recipe.get("chain"))),
    "ending": Panel(ending),
    "remarks": Panel(remarks),
    "branches": Panel(branch_buttons),
    "offers": Panel(offers, "rest"),
}
