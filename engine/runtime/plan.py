"""Checking a recipe against its model's spec, before any model work."""

import secrets
from collections.abc import Container
from dataclasses import dataclass

from engine.constraints.base import Enforcement
from engine.constraints.language import Language
from engine.constraints.mask import Mask
from engine.decoding.path import Path, StopRules
from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
from engine.models.spec import ModelSpec
from engine.records.recipe import Recipe
from engine.samplers.chain import Chain, token_ids
from engine.samplers.stage import Context
from engine.samplers.top_logprobs import TopLogprobs


@dataclass(frozen=True)
class Plan:
    """A recipe that can run: its seed filled in, its prompt tokenised and its length cut to fit."""

    recipe: Recipe
    start: Path
    warnings: tuple[str, ...]
    enforcement: Enforcement | None = None

    @classmethod
    def of(cls, recipe: Recipe, spec: ModelSpec, prompt: tuple[int, ...] = ()) -> "Plan":
        """`prompt`, where given, stands in for the recipe's text."""
        seed = secrets.randbelow(2**31) if recipe.seed is None else recipe.seed
        prompt = prompt or _prompt(recipe, spec)
        forced = token_ids(recipe.prefix, spec.width, "prefix")
        for index, stage in enumerate(recipe.chain):
            if stage.enabled and stage.needs_draw and not recipe.strategy.draws:
                strategy = (recipe.strategy.title or recipe.strategy.type).lower()
                message = f"{stage.title()} needs a random draw, and {strategy} makes none."
                raise DecodingError(message, f"chain.{index}")
        warnings = [*recipe.strategy.warnings_for(spec, recipe.chain)]
        if recipe.system and not (recipe.chat and spec.has_template):
            why = (
                "the prompt is raw text" if spec.has_template else "the model has no chat template"
            )
            warnings.append(f"The system prompt is not used, because {why}.")
        length = recipe.max_tokens
        if spec.context is not None and len(prompt) + length > spec.context:
            length = spec.context - len(prompt)
            warnings.append(
                f"The context of {spec.context:,} tokens leaves room for {length:,} of the "
                f"{recipe.max_tokens:,} asked for."
            )
        if len(forced) > length:
            message = f"prefix has {len(forced):,} tokens, but the output may have only {length:,}."
            raise DecodingError(message, "prefix")
        context = Context(prompt, (), seed, spec.end_tokens, spec.vocabulary)
        stops = tuple(stop.encode() for stop in recipe.stop)
        rules = StopRules(spec.vocabulary, spec.end_tokens, stops, length)
        mask, enforcement = Mask.of(recipe.constraint), None
        start = Path(
            rules, Chain.start(recipe.chain, context, spec.width, mask, TopLogprobs.of(spec.top))
        )
        if mask is not None and recipe.constraint is not None:
            _check_forced(forced, mask.language, spec)
            compiled = recipe.constraint.compiled()
            enforcement = Enforcement(backend=compiled.backend, why=compiled.why)
            warnings += compiled.warnings
            # The first mask indexes the vocabulary, which must not hold up the scheduler.
            mask.allowed(context, spec.width)
        return cls(recipe.model_copy(update={"seed": seed}), start, tuple(warnings), enforcement)


def refuse_for_servers(recipe: Recipe, spec: ModelSpec, servers: Container[str]) -> None:
    """Refuse by name what needs more than a server's likeliest tokens."""
    for helper in recipe.strategy.helpers:
        if helper in servers:
            message = f"{helper} gives only its likeliest tokens, so it cannot help another model."
            raise DecodingError(message, "strategy")
    refuse_whole_vocabulary(recipe, spec.name, spec.top)


def refuse_whole_vocabulary(recipe: Recipe, model: str, top: int | None) -> None:
    if top is None:
        return
    whole = "the whole vocabulary"
    wants = [] if recipe.constraint is None else [("constraint", "A constraint", whole)]
    wants += [
        (f"chain.{index}", stage.title(), whole)
        for index, stage in enumerate(recipe.chain)
        if stage.enabled and stage.reads == "all"
    ]
    wants += [("strategy", recipe.strategy.title or recipe.strategy.type, recipe.strategy.needs)]
    for field, name, what in wants:
        if what:
            raise DecodingError(
                f"{name} needs {what}, and {model} gives only its {top} likeliest tokens.",
                field,
            )


def _check_forced(forced: tuple[int, ...], language: Language, spec: ModelSpec) -> None:
    vocabulary = spec.vocabulary
    for position, token in enumerate(forced):
        data, piece, ends = (
            vocabulary.written(forced[:position]),
            vocabulary.piece(token),
            token in spec.end_tokens,
        )
        fits = bool(piece.data) and not piece.special and not language.refusal(data, piece.data)
        if not (language.may_stop(data) if ends else fits):
            why = language.why_not(data, piece, ends)
            raise DecodingError(
                f"Forced token {position + 1:,}, {piece.label}, breaks the constraint: {why}",
                "prefix",
            )


def _prompt(recipe: Recipe, spec: ModelSpec) -> tuple[int, ...]:
    tokens = spec.encode_prompt(recipe.prompt, recipe.chat, recipe.system)
    if not tokens:
        raise DecodingError("The prompt holds nothing that this model has a token for.", "prompt")
    at_most(len(tokens), LIMITS.prompt_tokens, "prompt tokens", "prompt")
    if spec.context is not None and len(tokens) >= spec.context:
        raise DecodingError(
            f"The prompt has {len(tokens):,} tokens, and the context of {spec.name} holds "
            f"{spec.context:,} with the output. Shorten the prompt.",
            "prompt",
        )
    return token_ids(tokens, spec.width, "prompt")
