"""The Learn tab's layout. Its pictures are panels that the other features lend it."""

from collections.abc import Callable, Mapping
from functools import cached_property

from markupsafe import Markup

from playground.features.base import registry
from playground.features.base.feature import Feature
from playground.features.base.panel import Content, Panel
from playground.features.base.scene import Host
from playground.features.learn import blackboard, board_tree, own_text, words
from playground.features.learn.course import BLACKBOARD, lessons
from playground.features.learn.scene import LearnScene, LearnState, entering
from playground.runs.recordings import Recording
from playground.ui import chain, controls, strip
from playground.ui.cards import card
from playground.ui.markup import join, slot, tag
from playground.ui.state import FACTS, FeatureState

_AT_THE_BOARD = [LearnState.at("lesson"), BLACKBOARD]
_UNANSWERED = [LearnState.at("guess"), None]


def _in_a_lesson(draw: Callable[[LearnScene], Content]) -> Panel:
    return Panel(lambda scene: None if scene.at_the_board else draw(scene))


def _on_the_tree(draw: Callable[[LearnScene], Content]) -> Panel:
    return Panel(lambda scene: draw(scene) if scene.at_the_board and scene.ui.on_tree else None)


def _chain(scene: LearnScene) -> Markup | None:
    is_live = scene.case.logits and not scene.offline
    return chain.cards(scene.ui.chain, LearnState.at("chain")) if is_live else None


def _borrowed(name: str, lent: Panel) -> Panel:
    """The panel `name` of whichever tab the case belongs to; empty if the case leaves it out."""

    def draw(scene: LearnScene) -> Content:
        shown = scene.is_stepped if name == "place" else name in scene.case.panels
        return scene.case.home.panels[name].draw(scene.borrowed) if shown else None

    return Panel(_in_a_lesson(draw).draw, lent.when)


def _slots(kind: str) -> dict[str, Markup]:
    exhibits = (feature.exhibits() for feature in registry.features())
    return {name: slot for each in exhibits for name, slot in getattr(each, kind).items()}


class Learn(Feature):
    name = "learn"
    title = "Learn"
    order = 9
    has_prompt = False  # a lesson has a prompt of its own, and runs nothing
    state = LearnState
    scene = blackboard.BoardScene
    jobs = {own_text.JOB: own_text.predict}  # noqa: RUF012

    @cached_property
    def panels(self) -> Mapping[str, Panel]:  # type: ignore[override]
        """Made on first use, when every other feature has registered."""
        lent: dict[str, Panel] = {}
        for feature in registry.features():
            names = feature.exhibits().names
            for name in (*names, "place") if names else ():
                # One tab's text stays as it is from step to step, and another's does not.
                if name not in lent or feature.panels[name].when == "step":
                    lent[name] = feature.panels[name]
        return {
            **{name: _borrowed(name, panel) for name, panel in lent.items()},
            "question": _in_a_lesson(words.question),
            "cases": _in_a_lesson(words.cases),
            "open": _in_a_lesson(words.opener),
            "says": _in_a_lesson(words.inputs),
            "reasons": _in_a_lesson(words.reasons),
            "own-form": _in_a_lesson(own_text.form),
            "own-result": _in_a_lesson(own_text.result),
            "chain": _in_a_lesson(_chain),
            "board": Panel(blackboard.distribution),
            "board-reasons": Panel(blackboard.reasons),
            "board-step": _on_the_tree(board_tree.place),
            "board-tree": _on_the_tree(board_tree.drawing),
            "board-result": _on_the_tree(board_tree.result),
            "board-chain": Panel(blackboard.chain_cards),
        }

    def opening(self, host: Host) -> LearnState:
        return LearnState(**entering(next(iter(lessons()))))

    def recordings(self) -> list[Recording]:
        return [recording for lesson in lessons().values() for recording in lesson.recordings()]

    def portable(self, ui: FeatureState) -> bool:
        return True

    def invitation(self) -> Markup:
        words = "New to decoding? Start with the lessons →"
        return controls.button(words, *self.switch_to(), cls="link")

    def layout(self, host: Host) -> Markup:
        own = tag("div", own_text.layout(), data_hide=_UNANSWERED, cls="column")
        lesson = self._lesson(slot("open", "tools"), own)
        return join(tag("div", words.contents(), cls="side"), self._either(lesson))

    def layout_without_server(self) -> Markup:
        side = tag("div", words.contents(with_blackboard=False), cls="side")
        lesson = tag("div", self._lesson(None, None), cls="column")
        return join(side, tag("div", lesson, cls="main"))

    def _lesson(self, tools: Markup | None, exercise: Markup | None) -> Markup:
        """The words come first, and stand beside the rest where there is room."""
        answer = [
            self._case(tools, data_inert=_UNANSWERED),
            exercise,
            card(slot("reasons", "reasons"), data_hide=_UNANSWERED),
        ]
        asked = card(slot("question", aria_live="polite"), cls="lesson-words")
        return tag("div", asked, tag("div", answer, cls="column"), cls="lesson")

    def picture(self, live: bool) -> Markup:
        return self._either(self._case(None))

    def _either(self, lesson: Markup) -> Markup:
        return tag(
            "div",
            tag("div", lesson, cls="column", data_hide=_AT_THE_BOARD),
            tag("div", blackboard.layout(), cls="column", data_show=_AT_THE_BOARD),
            cls="main",
        )

    def _case(self, tools: Markup | None, **attributes: object) -> Markup:
        return card(
            tag("div", slot("cases"), tools, cls="heading"),
            slot("says", "says"),
            slot("chain", "live"),
            _slots("texts").values(),
            _slots("above").values(),
            tag("div", strip.walker(), cls="steps", data_show=[FACTS / "count"]),
            _slots("figures").values(),
            _slots("below").values(),
            cls="picture case",
            data_for_newcomers="true",
            **attributes,
        )
