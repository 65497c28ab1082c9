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
from engine.models.server import Server
from engine.models.shelf import Shelf
from engine.models.tree import Model
from engine.plan import Plan, refuse_for_servers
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
    heads, each as a place or as `MODEL=place`. `servers` are models that run elsewhere.
    """

    metered = False  # whether each run costs its user some of a quota

    def __init__(
        self,
        device: str | None = None,
        dtype: str | None = None,
        *,
        models: Sequence[str] | None = None,
        fast: bool = True,
        heads: Sequence[str] = (),
        servers: Sequence[Server | str] = (),
    ) -> None:
        self._loop = Loop()
        listed = [Server.parse(each) for each in servers]
        self.shelf = Shelf(device, dtype, fast, models, self._loop.uses, listed)
        self.supplies = Supplies(self.shelf, HeadStore(heads), self._loop.paused)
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

    def plan(self, recipe: RecipeLike, prompt: Sequence[int] = ()) -> Plan:
        """Check `recipe` against its model, and tokenise its prompt. It needs no weights.

        `prompt`, where given, stands in for the recipe's text.
        """
        checked = Recipe.model_validate(recipe)
        card = self.card(checked.model)
        refuse_for_servers(checked, card, self.shelf.servers)
        checked.strategy.check(card, self.supplies)
        return Plan.of(checked, card, token_ids(prompt, card.width, "tokens"))

    def stream(self, recipe: RecipeLike, logits: LogitRows | None = None) -> Stream:
        """Start a run; iterate over the result for its steps.

        `logits` receives the model's full logits by output position. Rows that it already holds
        for forced tokens are used as they are, which spares scoring those tokens again.
        """
        return self.start([(self.plan(recipe), logits)])[0]

    def start(self, runs: Sequence[tuple[Plan, LogitRows | None]]) -> list[Stream]:
        """Start planned runs together, each with the place for its logits."""
        jobs = [self._job(plan, logits) for plan, logits in runs]
        # A server batches for itself, and its delays and errors must reach nobody else's runs.
        apart = Loop()
        loops = [
            apart if plan.recipe.model in self.shelf.servers else self._loop for plan, _ in runs
        ]
        for loop in set(loops):
            loop.submit(*(job for job, own in zip(jobs, loops, strict=True) if own is loop))
        return list(map(Stream, loops, jobs))

    def run(self, recipe: RecipeLike, logits: LogitRows | None = None) -> Trace:
        return self.stream(recipe, logits).finish()

    def compare(self, recipes: Sequence[RecipeLike]) -> list[Trace]:
        """Run `recipes` in shared passes. Each gets the tokens that it would get alone."""
        at_most(len(recipes), LIMITS.lanes, "lanes", "recipes")
        streams = self.start([(self.plan(recipe), None) for recipe in recipes])
        with ExitStack() as lanes:  # if one fails, the others are cancelled
            for stream in streams:
                lanes.enter_context(stream)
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
        logits = dict[int, Row]()
        plan = self.plan(Recipe(model=model, prompt="-", max_tokens=1), tokens)
        self.start([(plan, logits)])[0].finish()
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
