"""From a recipe's prompt or conversation to the tokens that the model reads first."""

import datetime
import re
from collections.abc import Sequence

from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
from engine.models.chat import Chat
from engine.models.spec import ModelSpec
from engine.records.opening import Opening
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
    if spec.is_encoder_decoder:
        spec.require_source_fits(tokens, field)
    elif spec.context is not None and len(tokens) >= spec.context:
        raise DecodingError(
            f"The prompt has {len(tokens):,} tokens, and the context of {spec.name} holds "
            f"{spec.context:,} with the output. Shorten the prompt.",
            field,
        )
    return token_ids(tokens, spec.width, field)


def opening_of(
    recipe: Recipe, spec: ModelSpec, prompt: tuple[int, ...]
) -> tuple[Opening, list[str]]:
    """How the output joins `prompt`, and warnings."""
    vocabulary = spec.vocabulary
    why_not = recipe.heal and _why_not_healed(recipe, spec, prompt)
    warnings = [f"Token healing is not used, because {why_not}."] if why_not else []
    if spec.is_encoder_decoder:
        adds_a_space = vocabulary.spelled(vocabulary.encode("a")).startswith(b" ")
        lead = b" " if adds_a_space else b""
        opening = Opening(decoder_start=spec.decoder_start, lead_hex=lead.hex())
        return opening, warnings + _source_warnings(recipe, spec, prompt)
    if recipe.heal and not why_not:
        return Opening(healed=prompt[-1:], lead_hex=vocabulary.bytes_of(prompt[-1]).hex()), []
    return Opening(), warnings


def _why_not_healed(recipe: Recipe, spec: ModelSpec, prompt: Sequence[int]) -> str | None:
    """What keeps the last token of `prompt` from being taken back, as a clause."""
    if spec.is_encoder_decoder:
        return (
            f"{spec.name} is an encoder-decoder model, whose output does not go on from the prompt"
        )
    if _is_templated(recipe, spec) and recipe.conversation[-1]["role"] != "assistant":
        return "the chat template ends the prompt. It needs raw text or a prefill"
    if not spec.vocabulary.written(prompt[-1:]):
        return "the prompt ends in a special token"
    if len(prompt) < 2:
        return "the prompt is a single token, and the model needs one to start from"
    return None


def _source_warnings(recipe: Recipe, spec: ModelSpec, source: tuple[int, ...]) -> list[str]:
    warnings, tokenizer = [], spec.vocabulary.tokenizer
    if unknown := source.count(tokenizer.unk_token_id):
        warnings.append(
            f"The tokenizer lacks some characters of the prompt, so the model reads "
            f"{tokenizer.unk_token} in {unknown:,} of its places."
        )
    if len(source) > (trained := getattr(spec.config, "n_positions", None) or len(source)):
        warnings.append(
            f"The prompt has {len(source):,} tokens; the model knows up to {trained:,}."
        )
    tasks = getattr(spec.config, "task_specific_params", None) or {}
    prefixes = [task["prefix"] for task in tasks.values() if task.get("prefix")]
    # Later models, such as Flan, copied the first T5's list of tasks, but take plain instructions.
    is_first_t5 = not getattr(spec.config, "is_gated_act", True)
    if prefixes and is_first_t5 and not re.match(r"\s*[a-z][\w ]*:", recipe.question):
        listed = ", ".join(f"“{prefix.strip()}”" for prefix in prefixes)
        warnings.append(f"This model expects its task at the start of the prompt, such as {listed}")
    return warnings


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
        if spec.is_encoder_decoder:
            message = (
                f"{spec.name} is an encoder-decoder model, so it needs a prompt as its source."
            )
            raise DecodingError(message, "prompt")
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
