"""The lessons in assets/lessons."""

import functools
import tomllib
from typing import Any

from pydantic import Field

from engine import Recipe
from engine.assets import ASSETS
from engine.extend import Frozen
from playground.features.base import registry
from playground.features.base.feature import Feature
from playground.runs.recordings import Recording

FOLDER = ASSETS / "lessons"


class Case(Frozen):
    """One picture: some panels of a tab, on recorded runs."""

    name: str
    says: str
    tab: str
    panels: tuple[str, ...]
    recipe: dict[str, Any] = Field(default_factory=dict)  # laid over the lesson's
    lanes: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by name, laid over that
    cursor: int = 0
    logits: str = ""  # names the kept logits of the step at `cursor`, which make its samplers live

    @property
    def home(self) -> Feature:
        return registry.named(self.tab)


class Lesson(Frozen):
    id: str
    title: str
    question: str
    options: tuple[str, ...] = Field(min_length=2)
    answer: int
    why: str
    formula: str
    papers: tuple[str, ...]
    recipe: dict[str, Any] = Field(default_factory=dict)
    cases: tuple[Case, ...] = Field(min_length=1)

    def shown(self, number: int) -> list[Recording]:
        """The runs that a case shows."""
        case, id = self.cases[number], f"{self.id}-{number + 1}"
        shared, position = self.recipe | case.recipe, case.cursor if case.logits else None
        lanes = {f"{id}-{n}": lane for n, lane in enumerate(case.lanes.values(), 1)} or {id: {}}
        recipes = {name: Recipe.model_validate(shared | fields) for name, fields in lanes.items()}
        return [
            Recording(FOLDER / "runs", name, recipe, position, case.logits)
            for name, recipe in recipes.items()
        ]

    def recordings(self) -> list[Recording]:
        """Those of every case, with the runs that they are drawn against."""
        return [
            recording
            for number, case in enumerate(self.cases)
            for shown in self.shown(number)
            for recording in case.home.with_companion(shown)
        ]


@functools.cache
def lessons() -> dict[str, Lesson]:
    """In the order of their files, which are named NUMBER-ID.toml."""
    files = {path.stem.partition("-")[2]: path for path in sorted(FOLDER.glob("*.toml"))}
    return {
        id: Lesson.model_validate({"id": id, **tomllib.loads(path.read_text("utf-8"))})
        for id, path in files.items()
    }
