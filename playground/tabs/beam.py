"""The Beam tab: the search tree, one step at a time, beside greedy decoding."""

from collections.abc import Callable
from typing import Any

from markupsafe import Markup
from pydantic import Field

from engine import DecodingError
from playground import examples
from playground.components import chain, strategy, strip
from playground.components.cards import card, heading
from playground.components.search import SearchView
from playground.figures.beams import overview_figure
from playground.figures.canvas import blank
from playground.markup import chart, join, put, slot, tag
from playground.protocol import Lazy, State, View, ViewRequest
from playground.runs import StoredRun, same_settings
from playground.tabs.base import Tab, TabState, context, is_outdated
from playground.tasks import Task

_NEWEST = 1_000_000  # a cursor that follows the search as it grows


class BeamState(TabState):
    strategy: dict[str, Any]
    constraint: Any = None
    stage: int = Field(-1, ge=-1)
    node: int | None = None


class BeamTab(Tab):
    name = "beam"
    title = "Beam"

    def opening(self) -> dict[str, Any]:
        own = strategy.usual("beam")
        return BeamState(
            run=self.name, branches=(self.name,), cursor=examples.OPENING_STEP, strategy=own
        ).model_dump()

    def own_fields(self, state: State) -> dict[str, Any]:
        return {name: state.ui.get(name) for name in ("strategy", "constraint")}

    def adopt(self, run: StoredRun) -> dict[str, Any] | None:
        given = run.trace.recipe.model_dump(mode="json", include={"strategy", "constraint"})
        return {**given, "cursor": _NEWEST} if given["strategy"]["type"] == "beam" else None

    def layout(self) -> Markup:
        side = [
            card(tag("h2", "Beam search"), slot("strategy", "fields"), cls="fields"),
            chain.layout(),
            slot("send"),
        ]
        tree = card(
            heading(
                "Search tree", tag("span", "✕ pruned · ■ finished · ◆ greedy's path", cls="legend")
            ),
            chart("search", "The last steps of the search"),
            slot("node", "node", aria_live="polite"),
            tag(
                "p",
                (
                    "A box gives its running score, the sum of ln p after the samplers less "
                    "any diversity penalty, and "
                    "where there is room its normalised one."
                ),
                cls="caption",
            ),
        )
        main = [
            strip.layout(),
            tag(
                "div",
                tree,
                card(heading("This step"), slot("scores", "scrolls")),
                cls="wide-narrow",
            ),
            card(
                heading("The whole search"),
                chart("overview", "Every step of the search; a click goes to one"),
            ),
            card(heading("Final ranking"), slot("ranking", "scrolls")),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def fill(self, view: View, request: ViewRequest) -> None:
        if request.slow:
            return
        ui, panels = BeamState.model_validate(request.ui), view.panels
        panels["strategy"] = join(
            strategy.editor("ui.strategy", ui.strategy, ["beam"], ()),
            strategy.constraint_picker("ui.constraint", ui.constraint),
        )
        panels["chain"] = chain.cards(request.recipe.get("chain"))
        run = self.shown(request)
        if run.trace.recipe.strategy.type != "beam":
            raise DecodingError("This run is no beam search. Generate makes one.")
        strip.fill_around(view, run, self.branches(request), is_outdated(run, request))
        search = SearchView(run, self.runs.get(run.beside))
        view.facts["count"] = count = len(search.searches)
        step = min(ui.cursor, count - 1)
        chosen = search.chosen(step, ui.node)
        panels["change"] = self.rerun_button(view, request, run) or tag(
            "span", "the best text at this step, or the one clicked", cls="legend"
        )
        panels.update(
            place=join(f"Step {step + 1:,} of {count:,}"),
            strip=search.text(chosen),
            node=search.explained(chosen),
        )
        panels.update(
            scores=search.scores(step),
            ranking=Lazy((run.edition, search.greedy and search.greedy.edition), search.ranking),
        )
        tree, whole = request.canvas("search"), request.canvas("overview")
        key = (run.id, step, len(search.greedy_tokens))
        panels["search"] = Lazy((key, chosen, tree), lambda: search.figure(tree, step, chosen))
        panels["overview"] = Lazy(
            (key, run.trace.finish, whole)
            if run.trace.finish
            else None,  # drawing it would slow the search
            lambda: (
                overview_figure(
                    whole,
                    search.searches,
                    search.greedy_scores,
                    step,
                    lambda at: put(cursor=at, node=None),
                )
                if run.trace.finish
                else blank()
            ),
        )

    def jobs(self) -> dict[str, Callable[[Task], None]]:
        return dict.fromkeys(("generate", "step", "more"), self._search)

    def _search(self, task: Task) -> None:
        request, steps = task.request, None
        recipe, run = self.recipe(request), self.runs.get(str(request.ui.get("run")))
        replaced = None
        if request.name == "more":
            replaced = self.shown(request)
            length = (
                len(replaced.trace.steps) + self.recipe(request, **context(replaced)).max_tokens
            )
            recipe = replaced.trace.recipe.replace(max_tokens=length)
        elif request.name == "step":
            steps = 1
            if (
                run
                and run.trace.finish == "cancelled"
                and not is_outdated(run, request)
                and same_settings(run.trace.recipe, recipe)
            ):
                replaced, recipe, steps = run, run.trace.recipe, len(run.trace.steps) + 1
        own, greedy = self.runs.new_id(), self.runs.new_id()
        earlier = [
            old.id
            for old in self.branches(request)
            if old.recorded or (old is not replaced and old.trace.recipe != recipe)
        ]
        changes = {"run": own, "cursor": _NEWEST, "node": None, "branches": [*earlier[-99:], own]}
        task.make_together(
            {own: recipe, greedy: recipe.replace(strategy={"type": "greedy"})},
            changes,
            steps,
            {own: greedy},
        )
