"""A scene: the visitor's state and the runs that it names. Panels and jobs read nothing else."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from engine import DecodingError, Engine, Recipe
from engine.errors import Problem
from playground.runs.run import StoredRun
from playground.runs.store import RunStore
from playground.ui import labels
from playground.ui.charts import Canvas
from playground.ui.palette import DARK, LIGHT
from playground.ui.paths import Path
from playground.ui.settings import PROMPT_FIELDS, Exchange
from playground.ui.state import CHAIN, Facts, FeatureState

if TYPE_CHECKING:
    from playground.features.base.feature import Feature

CONTEXT = ("model", *PROMPT_FIELDS)  # the fields that decide the first logits
_REACH = 64


@dataclass(frozen=True)
class Host:
    """What the operator offers."""

    engine: Engine
    store: RunStore
    models: tuple[str, ...]
    draft: str  # the model that drafts for the others by default

    def switches_thinking(self, model: str) -> bool | None:
        """Whether its chat template reads `thinking`; None until its tokenizer has loaded."""
        spec = self.engine.registry.loaded_spec(model)
        return spec.template.has_thinking_switch if spec else None


@dataclass(frozen=True)
class Scene:
    host: Host
    feature: "Feature"
    recipe: Mapping[str, Any]  # the shared settings as a recipe's fields, perhaps half typed
    ui: FeatureState
    widths: Mapping[str, int] = field(default_factory=dict)  # of the panels, in pixels
    dark: bool = False
    ahead: bool = False  # whether it is a step that the visitor has not reached yet
    chain_path: Path = CHAIN  # where the browser holds `recipe["chain"]`
    offline: bool = False  # in a saved page, where a click can only move the cursor
    typed: Mapping[str, Any] = field(default_factory=dict)  # `recipe`, as the page holds it

    @cached_property
    def runs(self) -> list[StoredRun]:
        """It raises `RunMissing`, upon which the browser has them rebuilt."""
        return self.host.store.require(*self.ui.run_ids)

    @property
    def run(self) -> StoredRun:
        if not self.runs:
            raise DecodingError("Nothing has been generated here yet.")
        return self.runs[0]

    @property
    def run_names(self) -> tuple[str, ...]:
        """The names that the visitor gave `runs`, if any."""
        return ()

    @property
    def run_titles(self) -> Sequence[str]:
        """`run_names`, with a name made from its settings for a run that was given none."""
        return self.run_names

    @property
    def count(self) -> int:
        """How many positions the cursor has."""
        return max((len(run.choices) for run in self.runs), default=1)

    @property
    def cursor(self) -> int:
        return max(0, min(self.ui.cursor, self.count - 1))

    def width(self, panel: str) -> int:
        return min(4000, max(240, self.widths.get(panel) or 900))

    def canvas(self, panel: str) -> Canvas:
        return Canvas(self.width(panel), DARK if self.dark else LIGHT)

    def page_recipe(self, **changes: Any) -> Recipe:
        """What Generate would run."""
        return Recipe.model_validate({**self.recipe, **self.ui.recipe_fields(), **changes})

    def study_key(self, **changes: Any) -> str:
        """It names the page's settings, so that a result can tell when it has gone stale."""
        try:
            recipe = self.page_recipe(**changes)
        except ValidationError:
            return ""
        return labels.digest((recipe.model_dump_json(exclude={"thinking"}), self._thinks(recipe)))

    @property
    def exchange(self) -> Exchange:
        return Exchange.model_validate(self.typed.get("exchange", {}))

    def request(self) -> Recipe:
        """What an export to another engine holds."""
        return self.page_recipe()

    def shares_context(self, recipe: Recipe) -> bool:
        """Whether the page holds `recipe`'s prompt and model."""
        try:
            page = recipe.replace(**{n: self.recipe[n] for n in CONTEXT if n in self.recipe})
        except ValidationError:
            return False
        return self.same_context(page, recipe)

    def same_context(self, page: Recipe, ran: Recipe) -> bool:
        """Whether the model reads the same for both. With no date, `page` takes the other's."""
        ours, theirs = (
            (each.model, each.conversation, each.chat, each.tools, each.heal, self._thinks(each))
            for each in (page, ran)
        )
        return ours == theirs and page.date in (None, ran.date)

    def _thinks(self, recipe: Recipe) -> bool | None:
        """Off is the same as the default, where the template has no such switch."""
        if self.host.switches_thinking(recipe.model):
            return recipe.thinking
        return recipe.thinking or None

    @property
    def outdated(self) -> bool:
        return not self.shares_context(self.run.trace.recipe)

    def problems(self) -> list[Problem]:
        """What is wrong with the settings, where the panels can be drawn in spite of it."""
        return []

    def caption(self) -> tuple[str, ...]:
        return labels.caption(self.run.trace.recipe) if self.runs else ()

    def facts(self) -> Facts:
        return Facts(runs=self.ui.run_ids, count=self.count, caption=self.caption(), reach=_REACH)

    def slow_facts(self) -> dict[str, Any]:
        """The fields of `Facts` that wait until the input rests."""
        return {"change": None}

    def basis(self) -> bytes | None:
        """The step's `packed_basis`, where the browser can preview the sliders on it."""
        return None
