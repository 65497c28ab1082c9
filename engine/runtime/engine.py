"""The engine: recipes in, traces out."""

from collections import deque
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import Field

from engine.constraints.base import Constraint
from engine.constraints.language import Check
from engine.decoding.history import LogitRows
from engine.decoding.run import RunInputs
from engine.decoding.single_path import SinglePathRun
from engine.drafters.base import Resources
from engine.drafters.store import HeadStore
from engine.errors import DecodingError, in_field, quoted, validated
from engine.limits import LIMITS, ModelName, at_most, bounded_text
from engine.models.backends.server import Server
from engine.models.hub import Progress, silent
from engine.models.registry import ModelRegistry
from engine.models.spec import DEFAULT_MODEL, ModelInfo, ModelSpec
from engine.models.tree import Model
from engine.records.recipe import Recipe, scoring
from engine.records.trace import Trace
from engine.runtime.job import Job
from engine.runtime.plan import Plan, refuse_for_servers
from engine.runtime.prompt import other_question
from engine.runtime.scheduler import Scheduler
from engine.runtime.stream import Stream
from engine.samplers.chain import token_ids
from engine.samplers.maths import Row
from engine.samplers.stage import Context, Stage
from engine.watermarks import Detection, Watermark, detect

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
        for field, value in (("device", device), ("dtype", dtype)):
            if not isinstance(value, str | None):
                raise DecodingError(f"Name the {field} as text; got {quoted(value)}.", field)
        self._scheduler = Scheduler()
        offered = None if models is None else _names(models, "models")
        listed = [Server.parse(each) for each in _listed(servers, "servers")]
        self.registry = ModelRegistry(device, dtype, fast, offered, self._scheduler.uses, listed)
        stored_heads = HeadStore(_names(heads, "heads"))
        self.resources = Resources(self.registry, stored_heads, self._scheduler.paused)
        if device or dtype:
            _ = self.registry.loader  # refuse a wrong one now, not at the first run

    @validated
    def load(self, model: ModelName = DEFAULT_MODEL, progress: Progress = silent) -> ModelInfo:
        """Have `model` ready, reporting to `progress` on the way."""
        return self._model(model, progress).info

    @validated
    def reload(self, model: ModelName = DEFAULT_MODEL, progress: Progress = silent) -> ModelInfo:
        """Read `model` from its files again. That happens by itself when it is saved again."""
        self.registry.unload(model)
        return self.load(model, progress)

    @validated
    def add_model(
        self, name: Annotated[str, Field(min_length=1)], model: Any, tokenizer: Any
    ) -> ModelInfo:
        """Offer a transformers model and its tokenizer to recipes, as `name`.

        The engine runs a copy, so both are left unchanged. Call it again after more training.
        """
        return self.registry.add(name, model, tokenizer).info

    @validated
    def loaded(self, model: ModelName) -> ModelInfo | None:
        """How `model` runs, if it is in memory."""
        held = self.registry.loaded_model(model)
        return held.info if held else None

    @validated
    def spec(self, model: ModelName = DEFAULT_MODEL) -> ModelSpec:
        """The tokenizer, the context and the end tokens. It needs no weights."""
        return self.registry.spec(model)

    def plan(self, recipe: RecipeLike, prompt: Sequence[int] = ()) -> Plan:
        """Check `recipe` against its model, and tokenise its prompt. It needs no weights.

        `prompt`, where given, stands in for the recipe's text.
        """
        checked = Recipe.model_validate(recipe)
        spec = self.spec(checked.model)
        refuse_for_servers(checked, spec, self.registry.servers)
        checked.strategy.check(spec, self.resources)
        plan = Plan.of(checked, spec, token_ids(prompt, spec.width, "tokens"))
        stale = [
            each for name in dict.fromkeys(checked.models) for each in self.registry.warnings(name)
        ]
        return replace(plan, warnings=(*plan.warnings, *stale))

    def stream(self, recipe: RecipeLike, logits: LogitRows | None = None) -> Stream:
        """Start a run; iterate over the result for its steps.

        `logits` receives the model's full logits by output position. Rows that it already holds
        for forced tokens are used as they are, which spares scoring those tokens again. Its
        other rows are removed.
        """
        if not isinstance(logits, MutableMapping | None):
            raise DecodingError(f"Expected a dict to fill; got {quoted(logits)}.", "logits")
        return self.start([(self.plan(recipe), logits)])[0]

    def start(self, runs: Sequence[tuple[Plan, LogitRows | None]]) -> list[Stream]:
        """Start planned runs together, each with the place for its logits."""
        jobs = [self._job(plan, logits) for plan, logits in runs]
        # A server batches for itself, and its delays and errors must reach nobody else's runs.
        for_servers = Scheduler()
        assigned = {
            job: for_servers if job.plan.recipe.model in self.registry.servers else self._scheduler
            for job in jobs
        }
        for scheduler in (self._scheduler, for_servers):
            scheduler.submit(*(job for job in jobs if assigned[job] is scheduler))
        return [Stream(scheduler, job) for job, scheduler in assigned.items()]

    def run(self, recipe: RecipeLike, logits: LogitRows | None = None) -> Trace:
        """Run `recipe` to its end. `logits` is as in `stream`."""
        return self.stream(recipe, logits).finish()

    def compare(self, recipes: Sequence[RecipeLike]) -> list[Trace]:
        """Run `recipes` in shared passes. Each gets the tokens that it would get alone."""
        recipes = _listed(recipes, "recipes")
        at_most(len(recipes), LIMITS.lanes, "lanes", "recipes")
        streams = self.start([(self.plan(recipe), None) for recipe in recipes])
        with ExitStack() as lanes:  # if one fails, the others are cancelled
            for stream in streams:
                lanes.enter_context(stream)
            return [stream.finish() for stream in streams]

    def score(
        self,
        text: str | Sequence[int],
        recipe: RecipeLike | None = None,
        logits: LogitRows | None = None,
    ) -> Trace:
        """How likely each token of `text` is, and whether `recipe` could have written it.

        `text` is text or token ids. The recipe needs no prompt. `logits` is as in `stream`.
        """
        return self.run(scoring(text, recipe), logits)

    def detect(
        self,
        text: str | Sequence[int],
        watermark: Watermark | Mapping[str, Any],
        model: str = DEFAULT_MODEL,
        *,
        count_repeats: bool = False,
    ) -> Detection:
        """Whether `text`, or these token ids, carry `watermark`. It needs only `model`'s tokenizer.

        Repeated evidence counts once, which keeps the p-value true. transformers' detector counts
        it each time, as `count_repeats` does.
        """
        stage = Stage.parse(watermark)
        if not isinstance(stage, Watermark):
            raise DecodingError(f"Expected a watermark; got {quoted(stage.type)}.", "watermark")
        return detect(text, stage, self.spec(model), count_repeats)

    def check(self, constraint: Constraint | Mapping[str, Any], text: str) -> Check:
        """Whether the mask would let a model write `text` and stop. It needs no model."""
        with in_field("text"):
            bounded_text(text)
        return Constraint.parse(constraint).check(text)

    def logits_after(self, model: str, tokens: Sequence[int]) -> Row:
        """The logits that follow `tokens`, to which no template is added.

        For an encoder-decoder model they are the source, and the logits are its first token's.
        """
        if not (tokens := _listed(tokens, "tokens")):
            raise DecodingError("Give at least one token.", "tokens")
        logits = dict[int, Row]()
        plan = self.plan(Recipe(model=model, prompt="-", max_tokens=1), tokens)
        self.start([(plan, logits)])[0].finish()
        return logits[0]

    def logits_at(self, trace: Trace, position: int, model: str | None = None) -> Row:
        """The logits at one output position of `trace`, from its model or from another."""
        model, opening = model or trace.recipe.model, trace.opening
        before = trace.tokens[:position]
        if not (opening.decoder_start or (opening.healed and not before)):
            context = opening.applied(Context(tuple(trace.prompt_tokens)))
            return self.logits_after(model, [*context.prompt, *before])
        heal, logits = bool(opening.healed), dict[int, Row]()
        recipe = scoring([*before, *(opening.healed or [0])], {"model": model, "prompt": "-"})
        plan = self.plan(recipe.replace(chat=False, heal=heal), trace.prompt_tokens)
        with self.start([(plan, logits)])[0] as stream:
            return deque((logits.pop(step.position) for step in stream), maxlen=1)[0]

    def _model(self, name: str, progress: Progress = silent) -> Model:
        if self.loaded(name) is None:
            self._scheduler.end_cancelled()
        return self.registry.model(name, progress)

    def _job(self, plan: Plan, logits: LogitRows | None) -> Job:
        recipe, helpers = plan.recipe, dict[str, Model]()
        strategy = recipe.strategy
        encode = partial(other_question, recipe)
        inputs = RunInputs(plan.start, plan.forced, encode, strategy.replaces_logits)
        run = SinglePathRun(
            self._model(recipe.model), helpers, self.registry.prefix_cache, inputs, logits
        )
        self._scheduler.track(run)  # from here on, loading a helper cannot unload its other models
        for name in strategy.helpers:
            helpers[name] = self._model(name)
        strategy.equip(run, self.resources)
        if (equipped := strategy.as_equipped(run)) is not strategy:
            plan = replace(plan, recipe=recipe.model_copy(update={"strategy": equipped}))
        return Job(plan, run)


def _listed(given: Any, field: str) -> list[Any]:
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise DecodingError(f"Expected a list; got {quoted(given)}.", field)
    return list(given)


def _names(given: Any, field: str) -> list[str]:
    names = [str(each) if isinstance(each, PurePath) else each for each in _listed(given, field)]
    for name in names:
        if not isinstance(name, str):
            advice = " Give a model in memory to Engine.add_model." if field == "models" else ""
            raise DecodingError(
                f"Expected names or paths; got {type(name).__name__}.{advice}", field
            )
    return names
