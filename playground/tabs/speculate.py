"""The Speculate tab: a round's tree of guesses, what became of each, and whether it paid."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from markupsafe import Markup
from pydantic import Field

from engine import DecodingError, Engine, budget_curve, race, tally
from engine.extend import Frozen
from engine.strategies import RuleName, Speculative
from engine.studies import Point, Race, Tally
from playground import examples
from playground.components import chain, controls, drafter, payoff, rounds, strategy, strip
from playground.components.cards import card, heading
from playground.components.header import short_name
from playground.components.rounds import ACCEPT, PHASES
from playground.figures.canvas import blank
from playground.figures.studies import budget_figure, tally_figure
from playground.markup import chart, job, join, slot, tag
from playground.protocol import Lazy, State, View, ViewRequest
from playground.runs import Runs, StoredRun, same_settings
from playground.tabs.base import Tab, TabState, context, is_outdated
from playground.tasks import RunRequest, Task


class Raced(Frozen):
    run: str
    result: Race
    recorded: bool = False


class Curve(Frozen):
    about: str
    points: tuple[Point, ...] = Field(min_length=1, max_length=64)


class Tallied(Frozen):
    about: str
    result: Tally


class SpeculateState(TabState):
    drafter: str = "medusa"
    draft: str
    sampled: bool = True
    sized: bool = True
    nodes: Any = 7  # as typed: the recipe judges it
    confidence: dict[str, Any] = Field(
        default_factory=lambda: {"medusa": 0, "eagle": 0, "model": 0.1}
    )
    accept: RuleName = "exact"
    pick: Literal["sample", "greedy"] = "sample"
    stage: int = Field(-1, ge=-1)
    node: tuple[str, int, int] | None = None  # the run, the round and the box that was clicked
    constraint: Any = None
    race: Raced | None = None
    curve: Curve | None = None
    tally: Tallied | None = None


class SpeculateTab(Tab):
    name = "speculate"
    title = "Speculate"

    def __init__(self, engine: Engine, runs: Runs, models: Sequence[str], draft: str) -> None:
        super().__init__(engine, runs, models)
        self.draft = draft

    def opening(self) -> dict[str, Any]:
        studies, number = examples.studies(self.name), examples.OPENING_ROUND
        return SpeculateState(
            run=self.name,
            branches=(self.name,),
            cursor=len(PHASES) * number + ACCEPT,
            draft=self.draft,
            race=Raced(run=self.name, result=studies["race"], recorded=True),
            curve=Curve(about="Recorded with the example.", points=studies["curve"]),
            tally=Tallied(
                about="Recorded with the example, at its second token.", result=studies["tally"]
            ),
        ).model_dump(mode="json")

    def own_fields(self, state: State) -> dict[str, Any]:
        ui = SpeculateState.model_validate(state.ui)
        own = {"model": ui.draft, "sampled": ui.sampled} if ui.drafter == "model" else {}
        own |= {"sized": ui.sized} if ui.drafter == "auto" else {}
        own |= {"confidence": ui.confidence[ui.drafter]} if ui.drafter in ui.confidence else {}
        settings = {"nodes": ui.nodes, "accept": ui.accept, "greedy": ui.pick == "greedy"}
        return {
            "strategy": {"type": "speculative", "drafter": {"type": ui.drafter, **own}, **settings},
            "constraint": ui.constraint,
        }

    def adopt(self, run: StoredRun) -> dict[str, Any] | None:
        given = run.trace.recipe.model_dump(mode="json")
        if (own := given["strategy"])["type"] != "speculative":
            return None
        guesser = own["drafter"]
        model = (
            {"draft": guesser["model"], "sampled": guesser["sampled"]} if "model" in guesser else {}
        )
        settings = {
            "nodes": own["nodes"],
            "accept": own["accept"],
            "pick": "greedy" if own["greedy"] else "sample",
        }
        return {
            "drafter": guesser["type"],
            f"confidence.{guesser['type']}": guesser.get("confidence"),
            **model,
            "sized": guesser.get("sized", True),
            **settings,
            "constraint": given["constraint"],
            "cursor": ACCEPT,
        }

    def layout(self) -> Markup:
        depth = card(tag("h2", "Accepted, by depth"), slot("depths"), cls="fields")
        side = [
            drafter.layout(self.models),
            depth,
            chain.layout(),
            card(slot("constraint")),
            slot("send"),
        ]
        main = [
            slot("payoff", "headline"),
            strip.layout(),
            rounds.layout(),
            card(
                heading("When does it pay?", controls.button("Measure every budget", job("curve"))),
                chart("curve", "Gain, cost and speed for each node budget"),
                slot("curve-caption", "caption"),
            ),
            card(
                heading("Lossless or lossy?", controls.button("Draw at this round", job("tally"))),
                chart("tally", "What each acceptance rule writes, beside the target"),
                slot("tally-caption", "caption"),
            ),
        ]
        return join(tag("div", side, cls="side"), tag("div", main, cls="main"))

    def fill(self, view: View, request: ViewRequest) -> None:
        if request.slow:
            return None
        ui, model = SpeculateState.model_validate(request.ui), str(request.recipe.get("model"))
        view.facts.update(draft_model=ui.drafter == "model", greedy=ui.pick == "greedy")
        view.panels["chain"] = chain.cards(request.recipe.get("chain"))
        view.panels["constraint"] = strategy.constraint_picker("ui.constraint", ui.constraint)
        view.panels["advice"] = drafter.advice(
            self.engine, self.models, model, ui.drafter, ui.draft
        )
        _fill_studies(view, request, ui)
        run = self.shown(request)
        steps = payoff.rounds_of(run)
        strip.fill_around(
            view, run, self.branches(request), is_outdated(run, request), _opening_cursor
        )
        view.panels["strip"] = Lazy(run.edition, lambda: payoff.text(run))
        view.panels["change"] = self._legend(view, request, run)
        raced = ui.race if ui.race and ui.race.run == run.id else None
        view.panels["payoff"] = payoff.tiles(
            run, raced.result if raced else None, bool(raced and raced.recorded)
        )
        view.panels["depths"] = payoff.by_depth(steps)
        view.panels["split-source"] = join("as recorded" if run.recorded else "measured here")
        view.facts["count"] = len(PHASES) * len(steps)
        if not steps:
            view.panels["split"] = join()
            return rounds.fill_empty(view, run)
        number, phase = divmod(min(ui.cursor, len(PHASES) * len(steps) - 1), len(PHASES))
        step, view.facts["round"] = steps[number], number
        assert step.round is not None
        clicked = ui.node[2] if ui.node and ui.node[:2] == (run.id, number) else None
        rounds.RoundView(view, request, run, step, step.round, number, phase, clicked).fill(
            len(steps)
        )
        view.panels["split"] = payoff.time_split(steps, step)
        return None

    def _legend(self, view: View, request: ViewRequest, run: StoredRun) -> Markup:
        if button := self.rerun_button(view, request, run):
            return button
        drafted, own = (
            tag("span", "drafted", cls="drafted"),
            tag("span", "the model's own", cls="own"),
        )
        return tag("span", drafted, " ", own, cls="legend keys")

    def jobs(self) -> dict[str, Callable[[Task], None]]:
        return {
            "generate": lambda task: task.make(RunRequest(self.recipe(task.request), place=ACCEPT)),
            "step": lambda task: task.make(self.step(task.request)),
            "more": self._more,
            "curve": self._curve,
            "race": self._race,
            "tally": self._tally,
        }

    def _more(self, task: Task) -> None:
        """From the start again, so that the earlier rounds stay on record."""
        run = self.shown(task.request)
        more = self.recipe(task.request, **context(run)).max_tokens
        recipe = run.trace.recipe.replace(max_tokens=len(run.trace.tokens) + more)
        last = len(PHASES) * max(0, len(payoff.rounds_of(run)) - 1) + ACCEPT
        task.make(RunRequest(recipe, parent=run, extends=True, place=last))

    def step(self, state: State) -> RunRequest:
        """One more round; or the first, when the run has ended or the settings are others."""
        recipe, run = self.recipe(state), self.runs.get(str(state.ui.get("run")))
        if (
            run is None
            or run.trace.finish != "cancelled"
            or is_outdated(run, state)
            or not same_settings(run.trace.recipe, recipe)
        ):
            return RunRequest(recipe, stepped=True, steps=2, place=ACCEPT)
        place = len(PHASES) * len(payoff.rounds_of(run)) + ACCEPT
        return RunRequest(
            run.trace.recipe,
            parent=run,
            extends=True,
            stepped=True,
            steps=len(run.trace.steps) + 1,
            place=place,
        )

    def _curve(self, task: Task) -> None:
        recipe, kind = self.recipe(task.request), task.request.ui.get("drafter")
        points = task.study(recipe, "Measuring each budget", budget_curve(self.engine, recipe))
        about = f"Measured here: {short_name(recipe.model)}, drafter “{kind}”."
        task.changes = {"curve": Curve(about=about, points=tuple(points)).model_dump()}

    def _with_rounds(self, state: State) -> StoredRun:
        if not payoff.rounds_of(run := self.shown(state)):
            raise DecodingError("This run has no round. Generate a longer text first.")
        return run

    def _race(self, task: Task) -> None:
        run = self._with_rounds(task.request)
        recipe = run.trace.recipe
        if run.trace.finish == "cancelled":
            recipe = recipe.replace(max_tokens=len(run.trace.choices))
        result = task.study(recipe, "Racing", race(self.engine, recipe))
        task.changes = {"race": Raced(run=run.id, result=result).model_dump()}

    def _tally(self, task: Task) -> None:
        request, run = task.request, self._with_rounds(task.request)
        recipe, steps = run.trace.recipe, payoff.rounds_of(run)
        number = min(
            SpeculateState.model_validate(request.ui).cursor // len(PHASES), len(steps) - 1
        )
        counted = task.study(recipe, "Drawing", tally(self.engine, run.trace, steps[number]))
        before = b"".join(
            run.piece(id).data for id in run.trace.tokens[: steps[number].position][-5:]
        )
        about = (
            f"Drawn here at round {number + 1}, after “{before.decode(errors='replace').strip()}”."
        )
        if isinstance(recipe.strategy, Speculative) and recipe.strategy.greedy:
            about += " This is as if the model drew: with Greedy the rules agree."
        task.changes = {"tally": Tallied(about=about, result=counted).model_dump()}


def _opening_cursor(run: StoredRun, position: int) -> int:
    """The round that wrote the token at `position`."""
    earlier = sum(step.position <= position for step in payoff.rounds_of(run))
    return len(PHASES) * max(0, earlier - 1) + ACCEPT


def _fill_studies(view: View, request: ViewRequest, ui: SpeculateState) -> None:
    panels, curve, tallied = view.panels, ui.curve, ui.tally
    panels.update(curve=blank(), tally=blank())
    if curve:
        wide = request.canvas("curve")
        panels["curve"] = Lazy((curve, wide), lambda: budget_figure(wide, curve.points))
        panels["curve-caption"] = join(
            tag("b", curve.about),
            " While a pass waits for the weights to arrive from memory, more nodes are nearly "
            "free. Once the arithmetic takes longer than that, each node costs its share, and a "
            "batch gets there sooner. Every point is a real run of up to 32 tokens, without "
            "the prompt's pass.",
        )
    if tallied:
        canvas = request.canvas("tally")
        panels["tally"] = Lazy((tallied, canvas), lambda: tally_figure(canvas, tallied.result))
        guesses = "◆ marks a guess." if any(tallied.result.drafted) else ""
        panels["tally-caption"] = join(
            tag("b", tallied.about),
            f" Each rule judged the round's first guesses with {tallied.result.draws:,} seeds. "
            f"Filled is what it wrote, and dashed is the target after the samplers. {guesses}",
        )
