"""The Beam tab's layout, panels and jobs."""

from collections.abc import Sequence

from markupsafe import Markup

from engine import Recipe
from engine.strategies import Beam, Greedy
from playground.features.base import branching
from playground.features.base.branching import BranchingFeature, add_branch
from playground.features.base.panel import Exhibits, Panel
from playground.features.base.scene import Host
from playground.features.beam import search
from playground.features.beam.overview import overview_chart
from playground.features.beam.scene import BeamScene, BeamState
from playground.runs.recordings import Recording
from playground.runs.run import SavedRun
from playground.runs.task import Task
from playground.ui import chain, presets, strategy, strip
from playground.ui.actions import Set
from playground.ui.cards import card, heading
from playground.ui.charts import Chart
from playground.ui.markup import figure, join, slot, tag

_NEWEST = 1_000_000  # a cursor that follows the search as it grows
_OPENING_STEP = 4
_TYPE = Beam().type


def _settings(scene: BeamScene) -> Markup:
    ui = scene.ui
    return join(
        strategy.editor(ui.at("strategy"), ui.strategy, [_TYPE], ()),
        strategy.constraint_picker(ui.at("constraint"), ui.constraint),
    )


def _change(scene: BeamScene) -> Markup | None:
    return None if scene.is_current else strip.rerun_button()


def _overview(scene: BeamScene) -> Chart | None:
    if scene.run.trace.finish is None:  # drawing it would slow the search
        return None
    canvas = scene.canvas("overview")
    return overview_chart(canvas, scene.tree.steps, scene.greedy_scores, scene.cursor)


def _both_runs(scene: BeamScene) -> object:
    return scene.run.edition, scene.greedy and scene.greedy.edition


def _search(task: Task, scene: BeamScene, order: SavedRun, hidden: int = 0) -> None:
    add_branch(task, scene, order, _NEWEST, hidden=hidden, also=BeamState.put(node=None))


def _generate(task: Task, scene: BeamScene) -> None:
    _search(task, scene, SavedRun(recipe=scene.page_recipe()))


def _step(task: Task, scene: BeamScene) -> None:
    """One more step; or the first, when the search has ended or the settings are others."""
    recipe, steps = scene.page_recipe(), 1
    if scene.is_midway(task):
        recipe, steps = scene.run.trace.recipe, len(scene.run.trace.steps) + 1
    _search(task, scene, SavedRun(recipe=recipe, steps=steps, stepped=True))


def _more(task: Task, scene: BeamScene) -> None:
    """From the start again, since a longer search may keep other beams."""
    recipe, done = scene.going_on(**scene.ui.recipe_fields()), len(scene.run.trace.steps)
    longer = recipe.replace(max_tokens=done + recipe.max_tokens)
    _search(task, scene, SavedRun(recipe=longer), hidden=done)


def _tree_slots() -> Markup:
    return join(_NODE, figure("search", "The last steps of the search", "tall"))


_NODE = slot("node", "node", aria_live="polite")
_LEGEND = tag("span", "✕ pruned · ■ finished · ◆ greedy's path", cls="legend")


class BeamSearch(BranchingFeature):
    name = "beam"
    title = "Beam"
    order = 3
    specificity = 3
    strategies = (_TYPE,)
    state = BeamState
    scene = BeamScene
    first_cursor = _NEWEST
    examples = (Recording(presets.FOLDER, name, presets.STORY.replace(strategy=Beam())),)
    jobs = {"generate": _generate, "step": _step, "more": _more}  # noqa: RUF012
    panels = branching.PANELS | {
        "strategy": Panel(_settings),
        "change": Panel(_change),
        "place": Panel(search.place, "step"),
        "strip": Panel(search.text, "step"),
        "node": Panel(search.explanation, "step"),
        "search": Panel(search.search_tree, "step"),
        "scores": Panel(search.scores, "step"),
        "ranking": Panel(search.ranking, key=_both_runs),
        "overview": Panel(_overview, key=lambda s: (_both_runs(s), s.cursor, s.canvas("overview"))),
    }

    def opening(self, host: Host) -> BeamState:
        usual = strategy.usual(_TYPE)
        return BeamState(**self.example_fields(), cursor=_OPENING_STEP, strategy=usual)

    def can_show(self, recipes: Sequence[Recipe]) -> bool:
        return len(recipes) == 1 and isinstance(recipes[0].strategy, Beam)

    def adopt(self, recipe: Recipe) -> Set:
        settings = recipe.model_dump(mode="json", include={"strategy", "constraint"})
        return super().adopt(recipe) | BeamState.put(**settings, node=None)

    def companion(self, recipe: Recipe) -> Recipe:
        return recipe.replace(strategy=Greedy())

    def layout(self, host: Host) -> Markup:
        side = [
            card(tag("h2", "Beam search"), slot("strategy", "fields"), cls="fields"),
            chain.layout(),
            slot("offers"),
        ]
        caption = (
            "A box gives its running score, the sum of ln p after the samplers less any diversity "
            "penalty, and where there is room its normalised one. The text that is written out is "
            "the best one at this step, or the one whose box you clicked."
        )
        tree = card(
            heading("Search tree", _LEGEND),
            strip.near_walker(),
            _tree_slots(),
            tag("p", caption, cls="caption"),
            cls="leading-picture",
        )
        this_step = card(heading("This step"), slot("scores", "scrolls"))
        overview = figure("overview", "Every step of the search; a click goes to one")
        main = [
            strip.layout(),
            tag("div", tree, this_step, cls="wide-narrow"),
            card(heading("The whole search"), overview, cls="follows"),
            card(heading("Final ranking"), slot("ranking", "scrolls")),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def picture(self, live: bool) -> Markup:
        steps = tag("div", strip.walker(), _LEGEND, cls="steps")
        ranking = None if live else slot("ranking", "scrolls")
        return card(strip.text_slot(), steps, _tree_slots(), ranking, cls="main")

    def exhibits(self) -> Exhibits:
        return Exhibits(
            texts={"strip": strip.text_slot()},
            figures={"search": figure("search", "The last steps of the search")},
            below={"node": _NODE, "ranking": slot("ranking", "scrolls")},
        )
