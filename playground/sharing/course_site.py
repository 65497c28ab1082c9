"""The whole course as a static site, which needs no server and no model.

Every step of every case is drawn beforehand, and assets/js/course.js shows them.
"""

import re
import shutil
from pathlib import Path
from typing import Any

from markupsafe import Markup

from engine import DecodingError, __version__
from playground.features.base import registry
from playground.features.base.panel import Panel
from playground.features.base.scene import Host
from playground.features.learn import Learn, words
from playground.features.learn.course import lessons
from playground.features.learn.lessons import Lesson
from playground.features.learn.scene import LearnState, entering
from playground.sharing.standalone import drawn, packed_page
from playground.ui import glossary, header
from playground.ui.charts import PLOTLY_SCRIPT
from playground.ui.markup import join, tag

_TITLE = "Lessons on decoding"
_MARK = "These files were written by `decoding-playground lessons export`."
_CARD = f"---\ntitle: {_TITLE}\nsdk: static\n---\n\n{_MARK}\n"  # it makes the folder a static Space
_ABOUT = (
    f"Recorded with Decoding Playground {__version__}. This copy runs no model, so it has no "
    "sliders, no blackboard and no box for your own text. The full playground has those."
)
_BY_GUESS = ("question", "reasons")


def write_site(host: Host, folder: Path) -> None:
    """`host` holds the lessons' recordings. Only an earlier export is written over."""
    card = folder / "README.md"
    is_ours = card.is_file() and _MARK.encode() in card.read_bytes()
    if not is_ours and (card.exists() or (folder / "index.html").exists()):
        raise DecodingError(
            f"{folder} has an index.html or a README.md that this would replace. "
            "Choose an empty folder."
        )
    page = _Course(host).page()
    folder.mkdir(parents=True, exist_ok=True)
    if not is_ours:
        card.write_text(_CARD, "utf-8")
    (folder / "index.html").write_text(page, "utf-8")
    shutil.copyfile(PLOTLY_SCRIPT, folder / PLOTLY_SCRIPT.name)


class _Course:
    """Many steps share a panel's content, so each content is kept once, under its digest."""

    def __init__(self, host: Host) -> None:
        learn = registry.named(Learn.name)
        assert isinstance(learn, Learn)
        self.host, self.learn, self.body = host, learn, learn.layout_without_server()
        names = re.findall(r'data-panel="(.*?)"', self.body)
        self.panels = {name: learn.panels[name] for name in names}
        self.contents: dict[str, object] = {}

    def page(self) -> str:
        learn = self.learn
        ui = learn.opening(self.host).model_dump(mode="json")
        boot = {
            "layout": str(self._layout()),
            "features": {learn.name: learn.state.roles()},
            "work": {"tab": learn.name, "recipe": {}, "tabs": {learn.name: ui}},
        }
        course = {id: self._lesson(lesson) for id, lesson in lessons().items()}
        data = {"boot": boot, "lessons": course, "contents": self.contents}
        return packed_page("course.js", data, _TITLE, "These lessons need JavaScript.")

    def _layout(self) -> Markup:
        return join(
            tag("header", tag("h1", _TITLE), header.appearance()),
            tag("p", _ABOUT, cls="note"),
            tag("section", self.body, cls="tab", data_tab=self.learn.name),
            glossary.layout(),
        )

    def _lesson(self, lesson: Lesson) -> dict[str, Any]:
        panels = {name: self.panels[name] for name in _BY_GUESS}
        guesses = {
            "null" if guess is None else guess: self._draw(
                panels, entering(lesson.id) | {"guess": guess}
            )["panels"]
            for guess in (None, words.SKIPPED, *range(len(lesson.options)))
        }
        cases = [
            [self._case(entering(lesson.id, number), dark) for dark in (False, True)]
            for number in range(len(lesson.cases))
        ]
        return {"enter": words.enter(lesson.id), "guesses": guesses, "cases": cases}

    def _case(self, place: dict[str, Any], dark: bool) -> dict[str, Any]:
        pictures = {name: panel for name, panel in self.panels.items() if name not in _BY_GUESS}
        moving = {name: panel for name, panel in pictures.items() if panel.when == "step"}
        fixed = self._draw({n: p for n, p in pictures.items() if n not in moving}, place, dark)
        cursors = range(fixed["facts"]["count"]) or [place["cursor"]]
        steps = [self._draw(moving, place | {"cursor": cursor}, dark) for cursor in cursors]
        return {"fixed": fixed["panels"], "steps": steps}

    def _draw(
        self, panels: dict[str, Panel], place: dict[str, Any], dark: bool = False
    ) -> dict[str, Any]:
        ui = LearnState.model_validate(place)
        scene = self.learn.scene(self.host, self.learn, {}, ui, dark=dark, offline=True)
        found = drawn(scene, panels)
        self.contents |= {each["digest"]: each for each in found["panels"].values()}
        digests = {name: each["digest"] for name, each in found["panels"].items()}
        return {"panels": digests, "facts": found["facts"]}
