"""The engine: recipes in, traces out."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from engine.constraints.base import Constraint
from engine.constraints.language import Check
from engine.drafters.base import Supplies
from engine.drafters.store import HeadStore
from engine.errors import DecodingError
from engine.job import Job
from engine.limits import LIMITS, at_most, bounded_text
from engine.loop import Loop, Stream
from engine.models.card import DEFAULT_MODEL, Card, ModelInfo
from engine.models.hub import Progress, silent
from engine.models.shelf import Shelf
from engine.models.tree import Model
from engine.plan import Plan
from engine.recipe import Recipe
from engine.samplers.chain import token_ids
from engine.samplers.maths import Row
from engine.strategies.run import LogitRows, Run
from engine.trace import Trace

RecipeLike = Recipe | Mapping[str, Any]


class Engine:
    """Loads models on demand and runs recipes on them. Any number of threads may call it.

    `models` lists the only names that recipes may use; by default any name or folder is allowed.
    `fast=False` keeps every model on transformers' own forward pass. `heads` lists trained
    heads, each as a place or as `MODEL=place`.
    """

    def __init__(
        self,
        device: str | None = None,
        dtype: str | None = None,
        *,
        models: Sequence[str] | None = None,
        fast: bool = True,
        heads: Sequence[str] = (),
    ) -> None:
        self._loop = Loop()
        self.shelf = Shelf(device, dtype, fast, models, self._loop.uses)
        self.supplies = Supplies(self.shelf, HeadStore(heads))
        if device or dtype:
            _ = self.shelf.loader  # refuse a wrong one now, not at the first run

    def load(self, model: str = DEFAULT_MODEL, progress: Progress = silent) -> ModelInfo:
        """Have `model` ready, reporting to `progress` on the way."""
        return self._model(model, progress).info

    def loaded(self, model: str) -> ModelInfo | None:
        """How `model` runs, if it is in memory."""
        held = self.shelf.model_at_hand(model)
        return held.info if held else None

    def card(self, model: str = DEFAULT_MODEL) -> Card:
        """The tokenizer, the context and the end tokens. It needs no weights."""
        return self.shelf.card(model)

    def plan(self, recipe: RecipeLike) -> Plan:
        """Check `recipe` against its model, and tokenise its prompt. It needs no weights."""
        checked = Recipe.model_validate(recipe)
        card = self.card(checked.model)
        checked.strategy.check(card, self.supplies)
        return Plan.of(checked, card)

    def stream(self, recipe: RecipeLike, logits: LogitRows | None = None) -> Stream:
        """Start a run; iterate over the result for its steps.

        `logits` receives the model's full logits by output position. Rows that it already holds
        for forced tokens are used as they are, which spares scoring those tokens again.
        """
        job = self._job(self.plan(recipe), logits)
        self._loop.submit(job)
        return Stream(self._loop, job)

    def run(self, recipe: RecipeLike, logits: LogitRows | None = None) -> Trace:
        return self.stream(recipe, logits).finish()

    def compare(self, recipes: Sequence[RecipeLike]) -> list[Trace]:
        """Run `recipes` in shared passes. Each gets the tokens that it would get alone."""
        at_most(len(recipes), LIMITS.lanes, "lanes", "recipes")
        plans = [self.plan(recipe) for recipe in recipes]
        jobs = [self._job(plan, None) for plan in plans]
        self._loop.submit(*jobs)
        with ExitStack() as lanes:  # if one fails, the others are cancelled
            streams = [lanes.enter_context(Stream(self._loop, job)) for job in jobs]
            return [stream.finish() for stream in streams]

    def check(self, constraint: Constraint | Mapping[str, Any], text: str) -> Check:
        """Whether the mask would let a model write `text` and stop. It needs no model."""
        try:
            bounded_text(text)
        except DecodingError as error:
            raise DecodingError(str(error), "text") from None
        return Constraint.parse(constraint).compiled().language.check(text)

    def logits_after(self, model: str, tokens: Sequence[int]) -> Row:
        """The logits that follow `tokens`, to which no template is added."""
        card, logits = self.card(model), dict[int, Row]()
        recipe = Recipe(model=model, prompt="-", max_tokens=1)
        plan = Plan.of(recipe, card, token_ids(tokens, card.width, "tokens"))
        job = self._job(plan, logits)
        self._loop.submit(job)
        Stream(self._loop, job).finish()
        return logits[0]

    def _model(self, name: str, progress: Progress = silent) -> Model:
        if self.loaded(name) is None:
            self._loop.sweep()
        return self.shelf.model(name, progress)

    def _job(self, plan: Plan, logits: LogitRows | None) -> Job:
        model = self._model(plan.recipe.model)
        run = Run(model, self.shelf.prefixes, plan.start, plan.recipe.prefix, logits)
        self._loop.expect(run)
        plan.recipe.strategy.equip(run, self.supplies)
        return Job(plan, run)
