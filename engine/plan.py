"""Checking a recipe against its model's card, before any model work."""

import secrets
from dataclasses import dataclass

from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
from engine.models.card import Card
from engine.recipe import Recipe
from engine.samplers.chain import Chain, token_ids
from engine.samplers.stage import Context
from engine.strategies.path import Path, StopRules


@dataclass(frozen=True)
class Plan:
    """A recipe that can run: its seed filled in, its prompt tokenised and its length cut to fit."""

    recipe: Recipe
    start: Path
    warnings: tuple[str, ...]

    @classmethod
    def of(cls, recipe: Recipe, card: Card, prompt: tuple[int, ...] = ()) -> "Plan":
        """`prompt`, where given, stands in for the recipe's text."""
        seed = secrets.randbelow(2**31) if recipe.seed is None else recipe.seed
        prompt = prompt or _prompt(recipe, card)
        forced = token_ids(recipe.prefix, card.width, "prefix")
        warnings = []
        if recipe.system and not (recipe.chat and card.has_template):
            why = (
                "the prompt is raw text" if card.has_template else "the model has no chat template"
            )
            warnings.append(f"The system prompt is not used, because {why}.")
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
        start = Path(rules, Chain.start(recipe.chain, context, card.width))
        return cls(recipe.model_copy(update={"seed": seed}), start, tuple(warnings))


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
