"""The Compare tab's state, and its lanes as recipes."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

from pydantic import Field, ValidationError

from engine import DecodingError, Recipe, problems
from engine.errors import Problem
from engine.extend import Frozen
from engine.models import common_length
from engine.studies import AUTOMATIC, Samples, Summary
from playground.features.base.scene import Scene
from playground.ui import labels
from playground.ui.state import FeatureState

THE_LANES = "lanes"  # what a sweep varies, in place of a parameter
MOST_SETTINGS = 64  # of a sweep


class Lane(Frozen):
    """As typed. With no name of its own it is named by its settings."""

    name: str = ""
    strategy: Any
    chain: Any = ()
    constraint: Any = None
    seed: Any = None  # None takes the page's

    def recipe_fields(self) -> dict[str, Any]:
        return self.model_dump(exclude={"name", *(["seed"] if self.seed is None else [])})


def lane_of(given: Mapping[str, Any], name: str = "", seed: int | None = None) -> dict[str, Any]:
    """Valid settings as a lane, with every field filled in for its controls."""
    settings = {key: given[key] for key in ("strategy", "chain") if key in given}
    full = Recipe.model_validate({"prompt": "-", **settings})
    fields = full.model_dump(mode="json", include={"strategy", "chain"})
    return {"name": name, **fields, "constraint": given.get("constraint"), "seed": seed}


def title(recipe: Recipe) -> str:
    stages = [stage.label for stage in recipe.chain if stage.enabled]
    just_draws = recipe.strategy.is_plain and not recipe.strategy.takes_best
    label = recipe.strategy.label
    way = [] if stages and just_draws else [label[:1].upper() + label[1:]]
    return ", ".join([*way, *stages, *([recipe.constraint.title] if recipe.constraint else [])])


class Study(Frozen):
    key: str  # of the settings that made it
    about: str
    caption: tuple[str, ...]


class Sampled(Study):
    result: Samples


class SweptTexts(Frozen):
    """The texts can be long and many, so the browser keeps them apart from the state."""

    id: str
    prompts: int = Field(ge=1)
    most_runs: int = Field(ge=1, le=16 * MOST_SETTINGS)  # of one prompt


class Swept(Study):
    summaries: tuple[Summary, ...]
    remarks: tuple[str, ...] = ()
    csv: str  # the id under which the browser keeps the file
    summary_csv: str = ""  # likewise
    texts: SweptTexts | None = None


class UploadedFile(Frozen):
    id: str  # under which the browser keeps its rows
    name: str
    count: int
    about: str  # which column was taken for what
    first: str  # the start of its first prompt
    has_answers: bool


class CompareState(FeatureState):
    looking: ClassVar[tuple[str, ...]] = (
        *("cursor", "stage", "lane"),
        *("metric", "cost", "reading"),
    )
    aside: ClassVar[tuple[str, ...]] = (
        *("lanes", "lane", "stage", "count", "answer"),
        *("vary", "values", "seeds", "prompts", "samples", "sweep"),
        *("prompt_file", "prompt_limit", "extractor", "metric", "cost", "reading"),
    )

    lanes: tuple[Lane, ...] = Field(min_length=1, max_length=64)
    runs: tuple[str, ...] = Field(min_length=1, max_length=64)
    names: tuple[str, ...] = ()  # of the lanes when they ran
    lane: int = Field(0, ge=0)
    count: Literal[4, 8, 16] = 8
    answer: str = "last number"
    vary: str = THE_LANES
    values: str = "0.5, 1, 1.5"
    seeds: Literal[1, 2, 4, 8, 16] = 4
    prompts: tuple[str, ...] = ()
    samples: Sampled | None = None
    sweep: Swept | None = None
    prompt_file: UploadedFile | None = None  # it takes the place of the page's prompts in a sweep
    prompt_limit: Any = None
    extractor: str = AUTOMATIC
    metric: str = ""  # the axes of the sweep's plot; an empty one is chosen to suit
    cost: str = ""
    reading: Any = 1  # the number of the prompt whose texts are on show

    @property
    def selected(self) -> int:
        return min(self.lane, len(self.lanes) - 1)

    @property
    def run_ids(self) -> tuple[str, ...]:
        return self.runs


@contextlib.contextmanager
def in_lane(number: int) -> Iterator[None]:
    """Moves a fault in a lane's own fields to that lane."""
    try:
        yield
    except (DecodingError, ValidationError) as error:
        field, message = problems(error)[0]
        if field.partition(".")[0] not in Lane.model_fields:
            raise
        raise DecodingError(f"Lane {number + 1}: {message}", f"lanes.{number}.{field}") from None


class CompareScene(Scene):
    ui: CompareState

    def lane_recipe(self, number: int) -> Recipe:
        shared = self.page_recipe(chain=())  # a fault in the header is no lane's
        with in_lane(number):
            return shared.replace(**self.ui.lanes[number].recipe_fields())

    def lane_keys(self, numbers: Sequence[int], question: str | None = None) -> list[str]:
        """What a study of these lanes depends on. `question` stands in for the page's own."""
        if question is None:
            return [self.study_key(**self.ui.lanes[number].recipe_fields()) for number in numbers]
        try:
            recipes = [self.lane_recipe(number).with_question(question) for number in numbers]
        except (DecodingError, ValidationError):
            return []
        return [labels.digest(recipe.model_dump_json()) for recipe in recipes]

    @cached_property
    def _lanes(self) -> tuple[list[Recipe | None], list[Problem]]:
        recipes: list[Recipe | None] = []
        faults = []
        for number in range(len(self.ui.lanes)):
            try:
                recipes.append(self.lane_recipe(number))
            except (DecodingError, ValidationError) as error:
                recipes.append(None)
                faults += [each for each in problems(error) if each.field.startswith("lanes")]
        return recipes, faults

    @property
    def lane_recipes(self) -> list[Recipe | None]:
        """None for a lane that is not valid."""
        return self._lanes[0]

    def request(self) -> Recipe:
        return self.lane_recipe(self.ui.selected)

    def problems(self) -> list[Problem]:
        return self._lanes[1]

    @property
    def run_names(self) -> tuple[str, ...]:
        return self.ui.names

    @property
    def run_titles(self) -> Sequence[str]:
        return self.names

    @cached_property
    def names(self) -> list[str]:
        """Of the runs on show: the one that was given, or else the run's settings."""
        given, names = dict(enumerate(self.ui.names)), []
        recipes = [run.trace.recipe for run in self.runs]
        for number, recipe in enumerate(recipes):
            parts = [title(recipe)]
            if recipe.seed != recipes[0].seed:
                parts.append(f"seed {recipe.seed}")
            # Traces from a notebook or a file need not share these.
            if any(other.conversation != recipe.conversation for other in recipes):
                parts.insert(0, f"“{labels.fitted(' '.join(recipe.question.split()), 40)}”")
            if any(other.model != recipe.model for other in recipes):
                parts.insert(0, labels.short_name(recipe.model))
            names.append(given.get(number) or ", ".join(parts))
        return names

    @cached_property
    def parting(self) -> int | None:
        return parting([run.trace.tokens for run in self.runs])

    def caption(self) -> tuple[str, ...]:
        recipes = [run.trace.recipe for run in self.runs]
        return *labels.caption_of_lanes(recipes), f"Token {self.cursor + 1:,}"


def parting(outputs: list[list[int]]) -> int | None:
    """The first position at which two lanes hold different tokens."""
    pairs = ((a, b, common_length(a, b)) for a in outputs for b in outputs)
    return min((at for a, b, at in pairs if at < min(len(a), len(b))), default=None)
