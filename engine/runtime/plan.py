"""Checking a recipe against its model's spec, before any model work."""

import secrets
from collections.abc import Container
from dataclasses import dataclass, replace

from engine.constraints.base import Enforcement
from engine.constraints.budget import Budget
from engine.constraints.language import Language
from engine.constraints.mask import Mask, fits
from engine.decoding.path import Path, StopRules
from engine.errors import DecodingError
from engine.limits import LIMITS, at_most
from engine.models.spec import ModelSpec
from engine.records.opening import Opening
from engine.records.recipe import Recipe
from engine.runtime.prompt import dated, opening_of, prompt_tokens, unused_parts
from engine.samplers.chain import Chain, token_ids
from engine.samplers.stage import Context
from engine.samplers.top_logprobs import TopLogprobs


@dataclass(frozen=True)
class Plan:
    """A recipe that can run: seed and date filled in, prompt tokenised, and length cut to fit."""

    recipe: Recipe
    start: Path
    warnings: tuple[str, ...]
    enforcement: Enforcement | None = None
    forced: tuple[int, ...] = ()  # the recipe's prefix, or the text that it scores
    opening: Opening = Opening()  # noqa: RUF009 - it is frozen

    @property
    def prompt(self) -> tuple[int, ...]:
        """The tokens of the recipe's prompt, also where it is a source or is healed."""
        context = self.start.chain.context
        return context.source or context.prompt + self.opening.healed

    @classmethod
    def of(cls, recipe: Recipe, spec: ModelSpec, prompt: tuple[int, ...] = ()) -> "Plan":
        """`prompt`, where given, stands in for the recipe's text."""
        seed = secrets.randbelow(2**31) if recipe.seed is None else recipe.seed
        recipe = dated(recipe, spec)
        prompt = prompt or prompt_tokens(recipe, spec)
        for index, stage in enumerate(recipe.chain):
            if stage.enabled and stage.needs_draw and not recipe.strategy.draws:
                message = f"{stage.title()} needs a random draw, and {_name(recipe)} makes none."
                raise DecodingError(message, f"chain.{index}")
        warnings = [*recipe.strategy.warnings_for(spec, recipe.chain)]
        warnings += unused_parts(recipe, spec, prompt)
        opening, remarks = opening_of(recipe, spec, prompt)
        warnings += remarks
        context = opening.applied(Context(prompt, (), seed, spec.end_tokens, spec.vocabulary))
        mask, enforcement = Mask.of(recipe.constraint), None
        if (given := recipe.strategy.given_text) is None:
            forced = token_ids(recipe.prefix, spec.width, "prefix")
            _check_healed(forced, opening, spec, "prefix")
            stops = tuple(stop.encode() for stop in recipe.stop)
            length = _length(recipe, spec, len(context.prompt), warnings)
            rules = StopRules(spec.vocabulary, spec.end_tokens, stops, length)
            if mask is not None:
                rules = replace(rules, cut=mask.language.cut)
        else:  # it is read to its end, whatever it holds
            forced = _given_tokens(given, recipe, spec, opening, len(context.prompt), warnings)
            _check_healed(forced, opening, spec, "text")
            rules = StopRules(spec.vocabulary, (), (), len(forced))
        start = Path(
            rules, Chain.start(recipe.chain, context, spec.width, mask, TopLogprobs.of(spec.top))
        )
        if mask is not None and recipe.constraint is not None:
            if given is None:
                with Budget(LIMITS.compile_seconds).active():
                    _check_forced(forced, mask.language, spec, opening.lead)
            compiled = recipe.constraint.compiled()
            enforcement = Enforcement(backend=compiled.backend, why=compiled.why)
            warnings += compiled.warnings
            if recipe.constraint.jump_forward and given is None and not recipe.strategy.jumps:
                warnings.append(
                    f"Jump-forward saves no passes under {_name(recipe)}. It still keeps forced "
                    "text to one spelling."
                )
            # The first mask indexes the vocabulary, which must not hold up the scheduler.
            with Budget(LIMITS.compile_seconds).active():
                mask.allowed(context, spec.width)
                if given is None and (lacking := mask.lacking(context)):
                    raise DecodingError(
                        f"{spec.name} cannot write such a text. {lacking}", "constraint"
                    )
        seeded = recipe.model_copy(update={"seed": seed})
        return cls(seeded, start, tuple(warnings), enforcement, forced, opening)


def _name(recipe: Recipe) -> str:
    title = recipe.strategy.title or recipe.strategy.type
    return title.lower() if title[1:].islower() else title  # DoLa and SMC keep their capitals


def _length(recipe: Recipe, spec: ModelSpec, prompt_length: int, warnings: list[str]) -> int:
    """How many tokens may be written."""
    length = recipe.max_tokens
    if spec.context is not None and prompt_length + length > spec.context:
        length = spec.context - prompt_length
        warnings.append(
            f"The context of {spec.context:,} tokens leaves room for {length:,} of the "
            f"{recipe.max_tokens:,} asked for."
        )
    if (forced := len(recipe.prefix)) > length:
        message = f"prefix has {forced:,} tokens, but the output may have only {length:,}."
        raise DecodingError(message, "prefix")
    return length


def _given_tokens(
    given: str | tuple[int, ...],
    recipe: Recipe,
    spec: ModelSpec,
    opening: Opening,
    prompt_length: int,
    warnings: list[str],
) -> tuple[int, ...]:
    """The tokens of a text that is to be scored."""
    if recipe.prefix:
        raise DecodingError("A scored text takes no prefix. Put those ids in the text.", "prefix")
    vocabulary = spec.vocabulary
    if isinstance(given, str):
        encode = vocabulary.continuation if recipe.has_prompt else vocabulary.encode
        ids = tuple(encode(given) if opening == Opening() else opening.tokens_of(given, vocabulary))
        if vocabulary.spelled(ids).removeprefix(opening.lead).lstrip(b" ") != given.encode().lstrip(
            b" "
        ):
            warnings.append("The tokenizer changes this text, so its tokens spell another one.")
    else:
        ids = given
    if not (tokens := token_ids(ids, spec.width, "text")):
        raise DecodingError("There is no text to score.", "text")
    at_most(len(tokens), LIMITS.prompt_tokens, "tokens of text", "text")
    if spec.context is not None and prompt_length + len(tokens) > spec.context:
        raise DecodingError(
            f"The text has {len(tokens):,} tokens, and the context of {spec.name} leaves room for "
            f"{spec.context - prompt_length:,}. Shorten the text or the prompt.",
            "text",
        )
    return tokens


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
    wants += [("heal", "Token healing", whole)] if recipe.heal else []
    wants += [("strategy", recipe.strategy.title or recipe.strategy.type, recipe.strategy.needs)]
    for field, name, what in wants:
        if what:
            raise DecodingError(
                f"{name} needs {what}, and {model} gives only its {top} likeliest tokens.",
                field,
            )


def _check_healed(forced: tuple[int, ...], opening: Opening, spec: ModelSpec, field: str) -> None:
    vocabulary = spec.vocabulary
    if opening.healed and forced and not vocabulary.written(forced[:1]).startswith(opening.lead):
        first, last = (vocabulary.piece(token).label for token in (forced[0], *opening.healed))
        message = (
            f"With token healing the first token must begin with {last}, and {first} does not."
        )
        raise DecodingError(message, field)


def _check_forced(
    forced: tuple[int, ...], language: Language, spec: ModelSpec, lead: bytes
) -> None:
    vocabulary = spec.vocabulary
    for position, token in enumerate(forced):
        data, piece = vocabulary.written(forced[:position], lead), vocabulary.piece(token)
        ends = token in spec.end_tokens
        if position == 0 and lead and not (piece := piece.without(lead)).data:
            continue
        if not (language.may_stop(data) if ends else fits(language, data, piece)):
            why = language.why_not(data, piece, ends)
            raise DecodingError(
                f"Forced token {position + 1:,}, {piece.label}, breaks the constraint: {why}",
                "prefix",
            )
