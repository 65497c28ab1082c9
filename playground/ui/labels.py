"""Words for tokens, models, times and recipes."""

import hashlib
import itertools
import json
import re
import unicodedata
from collections.abc import Sequence

from engine import Recipe
from engine.samplers import percent
from engine.vocabulary import Piece

CHARACTER = 7.3  # pixels across one character of the monospace font at 12 px
_WITH_AN_EXPONENT = re.compile(r"\b(\d\.\de-\d+)%")


def columns_of(text: str) -> int:
    """Its width in monospace columns."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def fitted(text: str, columns: int) -> str:
    """`text` cut to this many monospace columns."""
    if text.isascii() and len(text) <= columns:
        return text
    widths = [columns_of(char) for char in text[: max(0, columns) + 1]]
    if sum(widths) <= columns:
        return text
    while sum(widths) > columns - 1 and widths:
        widths.pop()
    return text[: len(widths)] + "…"


def left_to_right(sentence: str) -> str:
    """A sentence that quotes a token, whose right-to-left letters must not reorder what follows."""
    runs = itertools.groupby(sentence, lambda char: unicodedata.bidirectional(char) in ("R", "AL"))
    return "".join("".join(chars) + ("\u200e" if backwards else "") for backwards, chars in runs)


def readable(sentence: str) -> str:
    """A sentence that a trace holds. Older traces write a tiny percentage with an exponent."""
    plain = _WITH_AN_EXPONENT.sub(lambda found: percent(float(found[1]) / 100), sentence)
    return left_to_right(plain)


def describe(token: int, piece: Piece) -> str:
    data = piece.data[:24].hex(" ").upper() + (" …" if len(piece.data) > 24 else "")
    return f"id {token} · {'special token' if piece.special else f'bytes {data}'}"


def milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return "–"
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.1f} ms"


def short_name(model: str) -> str:
    return model.replace("\\", "/").rstrip("/").rpartition("/")[2]


def model_names(models: Sequence[str]) -> dict[str, str]:
    """Short, where that tells them apart."""
    shorts = [short_name(model) for model in models]
    return {m: s if shorts.count(s) == 1 else m for m, s in zip(models, shorts, strict=True)}


def constraint(recipe: Recipe, columns: int) -> list[str]:
    """The recipe's constraint, if it has one, with the start of what it says."""
    if (rule := recipe.constraint) is None:
        return []
    given = rule.model_dump(mode="json", exclude={"type", "jump_forward"}, exclude_defaults=True)
    said = next(iter(given.values())) if len(given) == 1 else given or ""
    text = said if isinstance(said, str) else json.dumps(said, ensure_ascii=False)
    named = f"{rule.title} {fitted(' '.join(text.split()), columns)}".strip()
    return [f"{named}, with jump-forward" if rule.jump_forward else named]


def settings(recipe: Recipe) -> str:
    """The constraint, the samplers and the strategy, in the order in which they act."""
    stages = [stage.label for stage in recipe.chain if stage.enabled]
    rule = [recipe.constraint.title] if recipe.constraint else []
    if recipe.constraint and recipe.constraint.jump_forward:
        rule.append("jump-forward")
    way = " → ".join(
        [*(["token healing"] if recipe.heal else []), *rule, *stages, recipe.strategy.label]
    )
    return way if recipe.seed is None else f"{way}; seed {recipe.seed}"


def _asked(recipe: Recipe, columns: int) -> str:
    """The prompt on one line. Of a conversation it gives the last question, and the length."""
    question = fitted(" ".join(recipe.question.split()), columns)
    if len(recipe.messages) > 1:
        return f"{question} (in a conversation of {len(recipe.messages):,} messages)"
    return question if recipe.has_prompt else "none"


def caption(recipe: Recipe, *instead: str) -> tuple[str, ...]:
    """The lines under an exported figure. `instead` takes the place of the recipe's settings."""
    rule = [f"Constraint: {each}" for each in constraint(recipe, 300)]
    return (
        f"Prompt: {_asked(recipe, 300)}",
        f"Model: {recipe.model}",
        *(instead or [f"Settings: {settings(recipe)}", *rule]),
    )


def caption_of_lanes(recipes: Sequence[Recipe]) -> tuple[str, ...]:
    """A prompt or a model that all the lanes share is named once."""
    if len(recipes) == 1:
        return caption(recipes[0])
    contexts = [caption(recipe)[:2] for recipe in recipes]
    shared = [line for line in contexts[0] if all(line in other for other in contexts)]
    lanes = [
        " · ".join([settings(recipe), *(line for line in context if line not in shared)])
        for recipe, context in zip(recipes, contexts, strict=True)
    ]
    return *shared, *(f"Lane {number}: {lane}" for number, lane in enumerate(lanes, 1))


def digest(value: object) -> str:
    """A short name for a value whose `repr` says all about it."""
    text = value if isinstance(value, str) else repr(value)
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()
