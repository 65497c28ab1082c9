"""The lessons in assets/lessons. `python -m playground.lessons` records their runs again."""

import functools
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from engine import Engine, Recipe
from engine.assets import ASSETS
from engine.extend import Frozen
from playground import recordings

FOLDER = ASSETS / "lessons"
_RUNS = FOLDER / "runs"


class Case(Frozen):
    """One picture: some panels of a tab, on recorded runs."""

    name: str
    says: str
    tab: Literal["sample", "compare", "beam", "constrain", "speculate"]
    panels: tuple[str, ...]
    recipe: dict[str, Any] = Field(default_factory=dict)  # laid over the lesson's
    lanes: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by name, laid over that
    cursor: int = 0
    logits: str = ""  # names the kept logits of the step at `cursor`, which make its samplers live


@dataclass(frozen=True)
class Take:
    """A recorded run of a case."""

    id: str
    recipe: Recipe
    position: int | None
    logits: str

    def load(self) -> recordings.Recording:
        return recordings.load(_RUNS, self.id, self.position, self.logits)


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

    def takes(self, number: int) -> list[Take]:
        """The runs that a case shows."""
        case, id = self.cases[number], f"{self.id}-{number + 1}"
        shared, position = self.recipe | case.recipe, case.cursor if case.logits else None
        own = {f"{id}-{n}": lane for n, lane in enumerate(case.lanes.values(), 1)} or {id: {}}
        return [
            Take(name, Recipe.model_validate(shared | fields), position, case.logits)
            for name, fields in own.items()
        ]

    def recorded(self) -> Iterator[Take]:
        """Those of every case, and the greedy run that a search is drawn against."""
        for number, case in enumerate(self.cases):
            yield from (takes := self.takes(number))
            if case.tab == "beam":
                greedy = takes[0].recipe.replace(strategy={"type": "greedy"})
                yield Take(f"{takes[0].id}-greedy", greedy, None, "")


@functools.cache
def lessons() -> dict[str, Lesson]:
    """In the order of their files, which are named NUMBER-ID.toml."""
    files = {path.stem.partition("-")[2]: path for path in sorted(FOLDER.glob("*.toml"))}
    return {
        id: Lesson.model_validate({"id": id, **tomllib.loads(path.read_text("utf-8"))})
        for id, path in files.items()
    }


if __name__ == "__main__":
    recorder = Engine("cpu")
    _RUNS.mkdir(exist_ok=True)
    for wanted in sys.argv[1:] or lessons():
        for take in lessons()[wanted].recorded():
            recordings.record(recorder, take.recipe, _RUNS, take.id, take.position, take.logits)
