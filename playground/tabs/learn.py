"""The Learn tab: short lessons that borrow the other tabs' pictures, and a blackboard."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from markupsafe import Markup
from pydantic import Field, field_validator

from engine import DecodingError, Engine
from engine.extend import Frozen
from playground.components import blackboard, chain, controls, lesson, strip
from playground.components.cards import card
from playground.figures.canvas import blank
from playground.lessons import Case, lessons
from playground.markup import Action, chart, join, problem, put, slot, tag
from playground.protocol import State, View, ViewRequest
from playground.runs import Runs, StoredRun
from playground.tabs.base import Tab
from playground.tasks import Task

BLACKBOARD = "blackboard"
_BOARD_CHAIN = [
    {"type": "temperature", "enabled": True, "value": 0.8},
    {"type": "top_p", "enabled": True, "p": 0.9},
]
# What a case may show, in the order of the page: a chart's label, or else the class of its HTML.
_CHARTS = {
    "automaton": "The constraint's automaton",
    "stages": "The distribution after each sampler",
    "readings": "The sampler over time",
    "distributions": "Each lane's distribution at this token",
    "search": "The last steps of the search",
    "tree": "The tree of candidate tokens",
    "passes": "The time and the cache of each pass",
}
_ABOVE = {"lanes": "lanes", "mask-tiles": "tiles", "passes-tiles": "tiles"}
_BELOW = {
    "stages-note": "",
    "automaton-caption": "caption",
    "tree-says": "caption",
    "node": "node",
    "ranking": "scrolls",
}
_STEPPED = {"strip", "lanes", "search", "tree"}  # panels that follow the cursor


class LearnState(Frozen):
    lesson: str
    case: int = Field(0, ge=0)
    guess: int | None = None
    cursor: int = Field(0, ge=0)
    node: Any = None
    stage: int = Field(-1, ge=-1)
    chain: Any = ()  # of the case on show, as the visitor has moved it
    board: str = blackboard.EXAMPLES["Middling"]
    written: str = ""
    seed: int = Field(7, ge=0)
    board_chain: Any = _BOARD_CHAIN

    @field_validator("lesson")
    @classmethod
    def _known(cls, id: str) -> str:
        if id not in (*lessons(), BLACKBOARD):
            raise DecodingError("This version has no such lesson.")
        return id


def _entering(id: str, number: int = 0) -> dict[str, Any]:
    """The state in which a case opens."""
    if id == BLACKBOARD:
        return {"lesson": id, "case": 0, "stage": -1}
    stages = lessons()[id].takes(number)[0].recipe.model_dump(mode="json")["chain"]
    cursor = lessons()[id].cases[number].cursor
    return {
        "lesson": id,
        "case": number,
        "cursor": cursor,
        "node": None,
        "stage": len(stages) - 1,
        "chain": stages,
    }


class LearnTab(Tab):
    name = "learn"
    title = "Learn"

    def __init__(
        self, engine: Engine, runs: Runs, models: Sequence[str], homes: Sequence[Tab]
    ) -> None:
        super().__init__(engine, runs, models)
        self.homes = {home.name: home for home in homes}
        for take in (take for each in lessons().values() for take in each.recorded()):
            runs.add_recorded(take.id, *take.load())

    def opening(self) -> dict[str, Any]:
        return LearnState(**_entering(next(iter(lessons())))).model_dump(mode="json")

    def own_fields(self, state: State) -> dict[str, Any]:
        return {}

    def jobs(self) -> dict[str, Callable[[Task], None]]:
        return {}

    def layout(self) -> Markup:
        titles = {id: (str(n), each.title) for n, (id, each) in enumerate(lessons().items(), 1)}
        rows = [
            controls.button(
                [tag("b", mark), tag("span", title)],
                put(**_entering(id), guess=None),
                data_pressed=["ui.lesson", id],
            )
            for id, (mark, title) in {**titles, BLACKBOARD: ("✎", "Blackboard")}.items()
        ]
        contents = card(tag("div", rows, cls="contents", role="group", aria_label="Lessons"))
        picture = card(
            tag("div", slot("cases"), slot("open", "tools"), cls="heading"),
            slot("says", "says"),
            slot("chain", "live"),
            strip.text_slot(),
            [slot(name, cls) for name, cls in _ABOVE.items()],
            tag("div", strip.walker(), cls="steps", data_show="facts.stepped"),
            [chart(name, label) for name, label in _CHARTS.items()],
            [slot(name, cls) for name, cls in _BELOW.items()],
            cls="picture",
            data_inert="facts.answered",
        )
        taught = [
            card(slot("question", aria_live="polite")),
            picture,
            card(slot("reasons", "reasons"), data_show="facts.answered"),
        ]
        board = [
            blackboard.layout(),
            tag(
                "div",
                slot("board-chain", "live"),
                problem("chain"),
                chain.adder("ui.board_chain"),
                cls="column",
            ),
        ]
        main = [
            tag("div", taught, cls="column", data_hide="facts.blackboard"),
            tag("div", board, cls="column", data_show="facts.blackboard"),
        ]
        return join(tag("div", contents, cls="side"), tag("div", main, cls="main"))

    def _case(self, ui: LearnState) -> tuple[Case, list[StoredRun]]:
        if ui.lesson == BLACKBOARD:
            raise DecodingError("The blackboard has no run. Its figure and a link can be saved.")
        taught = lessons()[ui.lesson]
        number = min(ui.case, len(taught.cases) - 1)
        runs = [run for take in taught.takes(number) if (run := self.runs.get(take.id))]
        return taught.cases[number], runs

    def on_show(self, state: State) -> list[StoredRun]:
        return self._case(LearnState.model_validate(state.ui))[1]

    def portable(self, ui: Mapping[str, Any]) -> dict[str, Any]:
        return LearnState.model_validate(ui).model_dump(mode="json")

    def fill(self, view: View, request: ViewRequest) -> None:
        ui = LearnState.model_validate(request.ui)
        view.facts.update(blackboard=ui.lesson == BLACKBOARD, answered=ui.guess is not None)
        if ui.lesson == BLACKBOARD:
            if not request.slow:
                view.panels["board-chain"] = chain.cards(ui.board_chain, "ui.board_chain")
                view.panels["chain"], view.facts["count"] = join(), 1
                blackboard.fill(view, request, ui.board, ui.written, ui.board_chain, ui.seed)
            return
        case, runs = self._case(ui)
        home, own = self.homes[case.tab], {"cursor": ui.cursor}
        opener = home.opened(runs, own | ({"names": list(case.lanes)} if case.lanes else {}))
        assert opener is not None
        opener["set"][f"tabs.{home.name}.stage"] = ui.stage
        if case.logits:
            opener["set"]["recipe.chain"] = ui.chain
        view.facts["before"] = {"force": opener}
        self._borrow(view, request, ui, case, runs[0], opener)
        if not request.slow:
            self._fill_words(view, ui, case, runs[0], opener)

    def _borrow(
        self,
        view: View,
        request: ViewRequest,
        ui: LearnState,
        case: Case,
        run: StoredRun,
        opener: Action,
    ) -> None:
        """Have the case's own tab draw the state that `opener` would give it."""
        home = self.homes[case.tab]
        state = {
            "recipe": run.trace.recipe.model_dump(mode="json"),
            "tabs": {home.name: home.opening()},
        }
        for path, value in {**opener["set"], f"tabs.{home.name}.node": ui.node}.items():
            *way, key = path.split(".")
            holder: Any = state
            for step in way:
                holder = holder[step]
            if key in holder:
                holder[key] = value
        theirs, shown = (
            View(),
            {name: digest for name, digest in request.shown.items() if name in case.panels},
        )
        given = {
            "tab": home.name,
            "recipe": state["recipe"],
            "ui": state["tabs"][home.name],
            "shown": shown,
        }
        home.fill(theirs, request.model_copy(update=given))
        view.problems += theirs.problems
        stepped = bool(_STEPPED & {*case.panels})
        wanted = {*case.panels, *["place"] * stepped}
        view.panels.update({name: each for name, each in theirs.panels.items() if name in wanted})
        if not request.slow:
            count = theirs.facts.get("count", 1) if stepped else 1
            view.facts.update(stepped=stepped, count=count, round=theirs.facts.get("round"))
            view.panels.update({name: blank() for name in _CHARTS if name not in wanted})
            view.panels.update(
                {name: join() for name in ("strip", *_ABOVE, *_BELOW) if name not in wanted}
            )

    def _fill_words(
        self, view: View, ui: LearnState, case: Case, run: StoredRun, opener: Action
    ) -> None:
        taught, order = lessons()[ui.lesson], [*lessons(), BLACKBOARD]
        number = order.index(ui.lesson) + 1
        after = order[number]
        onward = controls.button(
            f"Next: {'the blackboard' if after == BLACKBOARD else lessons()[after].title}",
            {**put(**_entering(after), guess=None), "focus": "question", "reveal": "question"},
        )
        recipe = run.trace.recipe
        view.panels.update(
            question=lesson.question(taught, number, ui.guess),
            cases=lesson.cases(
                {c.name: put(**_entering(ui.lesson, n)) for n, c in enumerate(taught.cases)}
            ),
            open=join(
                strip.badge(run),
                controls.button(
                    f"Open in {self.homes[case.tab].title}",
                    {
                        **opener,
                        "reveal": next(
                            (name for name in case.panels if name in _CHARTS), case.panels[0]
                        ),
                    },
                ),
            ),
            says=join(
                tag("p", tag("b", "Prompt: "), tag("bdi", recipe.prompt), cls="asked"),
                tag("p", case.says),
            ),
            reasons=lesson.reasons(taught, onward),
            chain=chain.cards(ui.chain, "ui.chain") if case.logits else join(),
        )
        view.panels["board-chain"] = join()
