"""The settings of a sweep: one parameter's values, and which settings need only one seed."""

import re
from collections.abc import Iterable
from typing import Any, get_args

from engine.decoding.strategy import Strategy
from engine.errors import DecodingError, quoted, validated
from engine.files import parse_json
from engine.records.recipe import Recipe
from engine.samplers.ranks import TopK
from engine.samplers.shift import Shift
from engine.samplers.stage import Stage
from engine.samplers.temperature import Temperature

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")
_WHOLE = re.compile(r"[-+]?[0-9]{1,18}")
_DECIMAL = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")


def parse_values(text: str) -> list[Any]:
    """Values as people type them: `0.5,1`, `0.5, 1`, `0.5 1`, `0,5 1,5`, words, or JSON."""
    if re.search(r'["\[{]', text):
        values: list[Any] = parse_json(f"[{text}]", "The list of values")
    else:
        values = [_value(word) for word in _words(text)]
    if not values:
        raise DecodingError("Give the values to try, as in 0.5, 1, 1.5.", "sweep")
    for place, value in enumerate(values):
        if value in values[:place]:
            raise _unclear(text, f"{quoted(value)} would be there twice")
    return values


def comma_remark(parameter: str, text: str) -> str | None:
    """Where a field takes decimals, `0,7` could be one value. `parse_values` reads it as two."""
    owner, _, name = parameter.partition(".")
    kinds = Strategy.registry.values() if owner == "strategy" else [Stage.registry.get(owner)]
    fields = [kind.model_fields[name] for kind in kinds if kind and name in kind.model_fields]
    text = text.strip()
    if not _DECIMAL_COMMA.fullmatch(text) or not any(_has_float(f.annotation) for f in fields):
        return None
    first, second = text.split(",")
    return (
        f"{quoted(text)} reads as two values, {first} and {second}. For one decimal value, write "
        f"{first}.{second}. For two values, put a space after the comma."
    )


def _has_float(annotation: Any) -> bool:
    return annotation is float or any(map(_has_float, get_args(annotation)))


def _words(text: str) -> list[str]:
    groups = re.findall(r"[^;\s]+", text.strip().strip(","))
    words = re.findall(r"[^,;\s]+", text)
    with_comma = [group for group in groups if _DECIMAL_COMMA.fullmatch(group.strip(","))]
    if with_comma and len(groups) > 1:
        # Spaces or semicolons part these values, so a comma between digits is a decimal point.
        has_other_marks = "." in text or text.strip().strip(",").count(",") > len(with_comma)
        if has_other_marks or any(map(_THOUSANDS.fullmatch, with_comma)):
            raise _unclear(text, f"the comma in {quoted(with_comma[0])} has two meanings")
        return [group.replace(",", ".") for group in groups]
    if any(re.fullmatch(r"0[0-9]+", word) for word in words):
        raise _unclear(text, "a value would start with a needless 0")
    if re.search(r"(?<![.0-9])0,[0-9]", text) and all(map(_WHOLE.fullmatch, words)):
        numbers = [int(word) for word in words]
        if numbers != sorted(numbers):  # 0,5,1 is likelier to mean 0.5 and 1
            raise _unclear(text, "the comma after 0 may be a decimal point")
    return words


def _value(word: str) -> Any:
    if _WHOLE.fullmatch(word):
        return int(word)
    if _DECIMAL.fullmatch(word):
        return float(word)
    return {"true": True, "false": False, "null": None}.get(word.lower(), word)


def _unclear(text: str, why: str) -> DecodingError:
    return DecodingError(
        f"The values {quoted(text)} are unclear: {why}. Write each value once, with a point for "
        "decimals and a comma and a space between values, as in 0.5, 1, 1.5.",
        "sweep",
    )


@validated
def varied(recipe: Recipe, parameter: str, values: Iterable[Any]) -> dict[str, Recipe]:
    """`recipe` for each value of `stage.field` or `strategy.field`. A missing stage goes last.

    A field of a search, such as `strategy.beams`, turns any other recipe into that search.
    """
    owner, _, name = parameter.partition(".")
    if owner != "strategy" and owner not in Stage.registry:
        raise DecodingError(
            f"Name a parameter as top_p.p or strategy.beams; got {quoted(parameter)}.", "sweep"
        )
    recipe = _as_search(recipe, parameter) or recipe
    chain: list[Any] = list(recipe.chain)
    if owner != "strategy" and all(stage.type != owner for stage in chain):
        chain.append(Stage.parse({"type": owner}))
    place = next((index for index, stage in enumerate(chain) if stage.type == owner), 0)
    fields = dict(recipe.strategy if owner == "strategy" else chain[place])
    if name not in (names := [key for key in fields if key not in ("type", "enabled")]):
        raise DecodingError(
            f"{fields['type']} has no parameter {quoted(name)}. "
            f"It has: {', '.join(names) or 'none'}.",
            "sweep",
        )

    def with_value(value: object) -> Recipe:
        if owner == "strategy":
            return recipe.replace(strategy={**fields, name: value})
        chain[place] = {**fields, name: value, "enabled": True}
        return recipe.replace(chain=chain)

    return {f"{parameter} = {value}": with_value(value) for value in values}


def assumptions(recipe: Recipe, parameter: str) -> list[str]:
    """What `varied` changes in `recipe` beside the parameter, in sentences."""
    if (search := _as_search(recipe, parameter)) is None:
        return []
    title = search.strategy.title.lower()
    said = [f"{parameter} belongs to {title}, so every setting is a {title}."]
    if left_out := [s.label for s in recipe.chain if s.enabled and s not in search.chain]:
        said.append(f"These samplers only shape a draw, and were left out: {', '.join(left_out)}.")
    return said


def _as_search(recipe: Recipe, parameter: str) -> Recipe | None:
    """`recipe` as the search that has this parameter, if its own strategy lacks it."""
    owner, _, name = parameter.partition(".")
    if owner != "strategy" or name in type(recipe.strategy).model_fields:
        return None
    for kind, strategy in Strategy.registry.items():
        if strategy.is_built_in() and not strategy.draws and name in strategy.model_fields:
            # Penalties, bans and plug-ins stay. Temperature and cuts would distort its scores.
            chain = [s for s in recipe.chain if isinstance(s, Shift) or not _is_ours(s)]
            return recipe.replace(strategy={"type": kind}, chain=chain)
    return None


def is_deterministic(recipe: Recipe) -> bool:
    """Whether every seed is sure to give the same text. With a plug-in, that is never sure."""
    stages = [stage for stage in recipe.chain if stage.enabled]
    if not recipe.strategy.is_built_in() or not all(map(_is_ours, stages)):
        return False
    if any(stage.needs_draw or stage.restores_tokens for stage in stages):
        return False
    return recipe.strategy.takes_best or any(map(_leaves_one_token, stages))


def _is_ours(stage: Stage) -> bool:
    """A stage from `from_processor` is a built-in class, but it runs the user's code."""
    return type(stage).__module__.startswith("engine.samplers.")


def _leaves_one_token(stage: Stage) -> bool:
    if isinstance(stage, Temperature):
        return stage.value == 0
    return isinstance(stage, TopK) and stage.k == 1
