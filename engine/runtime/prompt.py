"""From a recipe's prompt or conversation to the tokens that the model reads first."""

import datetime

from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
from engine.models.chat import Chat
from engine.models.spec import ModelSpec
from engine.records.recipe import Recipe
from engine.samplers.chain import token_ids


def _is_templated(recipe: Recipe, spec: ModelSpec) -> bool:
    return recipe.chat and spec.has_template and recipe.has_prompt


def _chat(recipe: Recipe) -> Chat:
    return Chat(recipe.conversation, recipe.tools, recipe.thinking, recipe.date)


def _why_raw(recipe: Recipe, spec: ModelSpec) -> str:
    if not recipe.has_prompt:
        return "there is no prompt"
    return "the prompt is raw text" if spec.has_template else "the model has no chat template"


def dated(recipe: Recipe, spec: ModelSpec) -> Recipe:
    """`recipe` with today's date, where it has none and its tokens depend on one."""
    if recipe.date is None and _is_templated(recipe, spec) and spec.template.reads_clock:
        return recipe.model_copy(update={"date": datetime.date.today()})
    return recipe


def prompt_tokens(recipe: Recipe, spec: ModelSpec) -> tuple[int, ...]:
    field = "messages" if recipe.messages else "prompt"
    if not (tokens := _encoded(recipe, spec)):
        raise DecodingError("The prompt holds nothing that this model has a token for.", field)
    at_most(len(tokens), LIMITS.prompt_tokens, "prompt tokens", field)
    if spec.context is not None and len(tokens) >= spec.context:
        raise DecodingError(
            f"The prompt has {len(tokens):,} tokens, and the context of {spec.name} holds "
            f"{spec.context:,} with the output. Shorten the prompt.",
            field,
        )
    return token_ids(tokens, spec.width, field)


def other_question(recipe: Recipe, spec: ModelSpec, text: str) -> list[int]:
    """The tokens of `recipe`'s prompt with `text`, which may be empty, as its question."""
    if not (recipe.chat and spec.has_template):
        return spec.vocabulary.encode(text, add_special_tokens=True)
    chat = Chat(recipe.conversation_with(text), recipe.tools, recipe.thinking, recipe.date)
    return spec.template.encode(chat)


def _encoded(recipe: Recipe, spec: ModelSpec) -> list[int]:
    if _is_templated(recipe, spec):
        blamed = "messages" if recipe.messages else "system" if recipe.system else "chat"
        return spec.template.encode(_chat(recipe), blamed)
    if recipe.messages:
        why = "the prompt is raw text" if spec.has_template else f"{spec.name} has none"
        raise DecodingError(
            f"A conversation or a prefill needs a chat template, and {why}. "
            "Write all of it in the prompt, or use a chat model in its chat form.",
            "messages",
        )
    if not recipe.has_prompt:
        return spec.document_start
    return spec.vocabulary.encode(recipe.prompt, add_special_tokens=True)


def unused_parts(recipe: Recipe, spec: ModelSpec, tokens: tuple[int, ...]) -> list[str]:
    """A warning for each part of the prompt that the model does not get."""
    if _is_templated(recipe, spec):
        return spec.template.unused(_chat(recipe), tokens)
    parts = {
        "The system prompt is": recipe.system,
        "The tools are": recipe.tools,
        "The setting for thinking is": recipe.thinking,
    }
    why = _why_raw(recipe, spec)
    return [f"{part} not used, because {why}." for part, given in parts.items() if given]
