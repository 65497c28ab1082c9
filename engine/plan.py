"""Checking a recipe against its model's card, before any model work."""

import secrets
from collections.abc import Container
from dataclasses import dataclass

from engine.constraints.base import Enforcement
from engine.constraints.language import Language
from engine.constraints.mask import Mask
from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
from engine.models.card import Card
from engine.recipe import Recipe
from engine.samplers.chain import Chain, token_ids
from engine.samplers.known import Known
from engine.samplers.stage import Context
from engine.strategies.path import Path, StopRules


@dataclass(frozen=True)
class Plan:
    """A recipe that can run: its seed filled in, its prompt tokenised and its length cut to fit."""

    recipe: Recipe
    start: Path
    warnings: tuple[str, ...]
    enforcement: Enforcement | None = None

    @classmethod
    def of(cls, recipe: Recipe, card: Card, prompt: tuple[int, ...] = ()) -> "Plan":
        """`prompt`, where given, stands in for the recipe's text."""
        seed = secrets.randbelow(2**31) if recipe.seed is None else recipe.seed
        prompt = prompt or _prompt(recipe, card)
        forced = token_ids(recipe.prefix, card.width, "prefix")
        for index, stage in enumerate(recipe.chain):
            if stage.enabled and stage.needs_draw and not recipe.strategy.draws:
                message = (
                    f"{stage.title()} needs a random draw, and {recipe.strategy.title.lower()} "
                    "makes none."
                )
                raise DecodingError(message, f"chain.{index}")
        warnings = [*recipe.strategy.warnings]
        if recipe.system and not (recipe.chat and card.has_template):
            why = (
                "the prompt is raw text" if card.has_template else "the model has no chat template"
            )
            warnings.append(f"The system prompt is not used, because {why}.")
        if card.top and recipe.strategy.type == "beam" and any(s.enabled for s in recipe.chain):
            warnings.append(
                "After samplers, beam scores leave out the tokens that the server does not list, "
                "so they are approximate. With no sampler they are exact."
            )
        length = recipe.max_tokens
        if card.context is not None and len(prompt) + length > card.context:
            length = card.context - len(prompt)
            warnings.append(
                f"The context of {card.context:,} tokens leaves room for {length:,} of the "
                f"{recipe.max_tokens:,} asked for."
            )
        if len(forced) > length:
            message = f"prefix has {len(forced):,} tokens, but the output may have only {length:,}."
            raise DecodingError(message, "prefix")
        context = Context(prompt, (), seed, card.end_tokens, card.vocabulary)
        stops = tuple(stop.encode() for stop in recipe.stop)
        rules = StopRules(card.vocabulary, card.end_tokens, stops, length)
        mask, enforcement = Mask.of(recipe.constraint), None
        start = Path(
            rules, Chain.start(recipe.chain, context, card.width, mask or Known.of(card.top))
        )
        if mask is not None and recipe.constraint is not None:
            _check_forced(forced, mask.language, card)
            compiled = recipe.constraint.compiled()
            enforcement = Enforcement(backend=compiled.backend, why=compiled.why)
            warnings += compiled.warnings
            mask.allowed(
                context, card.width
            )  # indexes the vocabulary, which the loop cannot wait for
        return cls(recipe.model_copy(update={"seed": seed}), start, tuple(warnings), enforcement)


def refuse_for_servers(recipe: Recipe, card: Card, servers: Container[str]) -> None:
    """Refuse by name what needs more than a server's likeliest tokens."""
    for helper in recipe.strategy.helpers:
        if helper in servers:
            message = f"{helper} gives only its likeliest tokens, so it cannot help another model."
            raise DecodingError(message, "strategy")
    refuse_whole_vocabulary(recipe, card.name, card.top)


def refuse_whole_vocabulary(recipe: Recipe, model: str, top: int | None) -> None:
    if top is None:
        return
    whole = "the whole vocabulary"
    wants = [("constraint", "A constraint", whole)] * (recipe.constraint is not None)
    wants += [
        (f"chain.{index}", stage.title(), whole)
        for index, stage in enumerate(recipe.chain)
        if stage.enabled and stage.reads == "all"
    ]
    wants += [("strategy", recipe.strategy.title, recipe.strategy.needs)]
    for field, name, what in wants:
        if what:
            raise DecodingError(
                f"{name} needs {what}, and {model} gives only its {top} likeliest tokens.",
                field,
            )


def _check_forced(forced: tuple[int, ...], language: Language, card: Card) -> None:
    vocabulary = card.vocabulary
    for position, token in enumerate(forced):
        data, piece, ends = (
            vocabulary.written(forced[:position]),
            vocabulary.piece(token),
            token in card.end_tokens,
        )
        fits = bool(piece.data) and not piece.special and not language.refusal(data, piece.data)
        if not (language.may_stop(data) if ends else fits):
            why = language.why_not(data, piece, ends)
            raise DecodingError(
                f"Forced token {position + 1:,}, {piece.label}, breaks the constraint: {why}",
                "prefix",
            )


def _prompt(recipe: Recipe, card: Card) -> tuple[int, ...]:
    tokens = card.encode_prompt(recipe.prompt, recipe.chat, recipe.system)
    if not tokens:
        raise DecodingError("The prompt holds nothing that this model has a token for.", "prompt")
    at_most(len(tokens), LIMITS.prompt_tokens, "prompt tokens", "prompt")
    if card.context is not None and len(tokens) >= card.context:
        raise DecodingError(
            f"The prompt has {len(tokens):,} tokens, and the context of {card.name} holds "
            f"{card.context:,} with the output. Shorten the prompt.",
            "prompt",
        )
    return token_ids(tokens, card.width, "prompt")
