"""What a lesson is. docs/lessons.md describes its file."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from engine import DecodingError, Recipe
from engine.errors import look_up, quoted
from engine.extend import Frozen
from playground.features.base import registry
from playground.features.base.feature import Feature
from playground.runs.recordings import Recording

_SEED = 7  # of a recipe that gives none, so that recording it again gives the same run
LAST = 1_000_000  # the cursor that `"last"` stands for; the page stops it at the last step
# What TOML makes of LaTeX such as \beta, \frac, \rho and \times between double quotation marks.
_ESCAPED = re.compile(r"[\b\f\r][a-z]*|\t(?:imes|au|heta|ext[a-z]*|ilde|op?)\b")


def _as_written(text: str) -> str:
    if found := _ESCAPED.search(text):
        typed = found[0].translate({8: r"\b", 9: r"\t", 12: r"\f", 13: r"\r"})
        raise DecodingError(
            f"TOML reads the start of {typed} as a control character. Write the backslash twice, "
            "or put the text between single quotation marks."
        )
    return text


Words = Annotated[str, AfterValidator(_as_written)]
SomeWords = Annotated[str, Field(min_length=1), AfterValidator(_as_written)]


class Case(Frozen):
    """One picture: some panels of a tab, on recorded runs."""

    name: SomeWords
    says: Words
    tab: str
    panels: tuple[str, ...] = Field(min_length=1)
    recipe: dict[str, Any] = Field(default_factory=dict)  # laid over the lesson's
    lanes: dict[str, dict[str, Any]] = Field(default_factory=dict)  # by name, laid over that
    cursor: int = Field(0, ge=0, strict=True)
    # It names the kept logits of the step at `cursor`, which make the case's samplers live.
    logits: str = ""

    @field_validator("cursor", mode="before")
    @classmethod
    def _is_a_step(cls, cursor: object) -> object:
        if isinstance(cursor, str) and cursor != "last":
            raise DecodingError(
                f'Expected a number with no quotation marks, or "last"; got {quoted(cursor)}.'
            )
        return LAST if cursor == "last" else cursor

    @field_validator("logits")
    @classmethod
    def _names_a_file(cls, name: str) -> str:
        if not re.fullmatch("[a-z0-9-]*", name):
            raise DecodingError("Use only lower-case letters, digits and hyphens in this name.")
        return name

    @field_validator("tab")
    @classmethod
    def _lends_panels(cls, name: str) -> str:
        look_up({f.name: f for f in registry.features() if f.exhibits().names}, name, "tab")
        return name

    @field_validator("panels")
    @classmethod
    def _are_lent(cls, names: tuple[str, ...], info: Any) -> tuple[str, ...]:
        if tab := info.data.get("tab"):
            for name in names:
                look_up(dict.fromkeys(registry.named(tab).exhibits().names), name, "panel")
        return names

    @property
    def home(self) -> Feature:
        return registry.named(self.tab)


class Figures(Frozen):
    """A table of measurements. `note` says how they were made."""

    columns: tuple[Words, ...] = Field(min_length=1)
    rows: tuple[tuple[Words, ...], ...] = Field(min_length=1)
    note: Words

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        if any(len(row) != len(self.columns) for row in self.rows):
            raise DecodingError(f"Each row needs {len(self.columns)} cells, one for each column.")
        return self


class Lesson(Frozen):
    id: str  # links hold it, with the number of a case
    file: Path
    title: SomeWords
    group: Words = "Your lessons"
    idea: Words = ""
    question: Words
    options: tuple[SomeWords, ...] = Field(min_length=2)
    answer: int = Field(ge=0, strict=True)
    why: Words
    formula: Words = ""
    key: dict[Words, Words] = Field(default_factory=dict)  # what each symbol of the formula means
    table: Figures | None = None
    papers: tuple[Words, ...] = ()
    own_text: bool = False  # whether the learner can have a text of their own cut into tokens
    recipe: dict[str, Any] = Field(default_factory=dict)
    cases: tuple[Case, ...] = Field(min_length=1)

    @field_validator("answer")
    @classmethod
    def _is_an_option(cls, answer: int, info: Any) -> int:
        if (options := info.data.get("options")) and answer >= len(options):
            raise DecodingError(f"Options count from 0, so the last one is {len(options) - 1}.")
        return answer

    @property
    def folder(self) -> Path:
        """Where its recordings are kept."""
        return self.file.parent / "runs"

    def shown(self, number: int) -> list[Recording]:
        """The runs that a case shows."""
        case, id = self.cases[number], f"{self.id}-{number + 1}"
        shared = {"seed": _SEED} | self.recipe | case.recipe
        position = case.cursor if case.logits else None
        lanes = {f"{id}-{n}": lane for n, lane in enumerate(case.lanes.values(), 1)} or {id: {}}
        recipes = {name: Recipe.model_validate(shared | fields) for name, fields in lanes.items()}
        return [
            Recording(self.folder, name, recipe, position, case.logits)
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

    def studies(self, number: int) -> dict[str, Path]:
        """For each panel of a case that shows a study, the file that holds its result."""
        case = self.cases[number]
        names = [name for name in case.panels if name in case.home.exhibits().studies]
        return {name: self.folder / f"{self.id}-{number + 1}-{name}.json" for name in names}
