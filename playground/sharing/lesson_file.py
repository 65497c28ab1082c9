"""A starting file for a lesson about the runs on show. docs/lessons.md describes the format."""

import tomllib
from collections.abc import Sequence
from typing import Any

import tomlkit
from tomlkit.exceptions import ConvertError

from engine import DecodingError, Recipe
from playground.features.base.feature import Feature

_TO_DO = """\
# Put this file in a folder of your own, and write the lesson's words. Then run:
#   decoding-playground lessons record FOLDER
#   decoding-playground --lessons FOLDER
# The case can show these panels: {panels}.

"""
_WORDS = {
    "title": "The title of your lesson",
    "idea": "Explain the idea here, before the learner is asked anything.",
    "question": "Ask for a prediction that the picture will answer.",
    "options": ["The right answer", "A wrong answer"],
    "answer": 0,
    "why": "Say why the answer is right.",
}


def lesson_file(
    feature: Feature, recipes: Sequence[Recipe], names: Sequence[str], cursor: int
) -> str:
    lent = feature.exhibits()
    if not lent.names:
        raise DecodingError(f"A lesson cannot show the pictures of the {feature.title} tab.")
    fields = [_fields(recipe) for recipe in recipes]
    shared = {key: value for key, value in fields[0].items() if _is_in_all(fields, key, value)}
    case: dict[str, Any] = {
        "name": "The first case",
        "says": "Say what to look for in the picture.",
        "tab": feature.name,
        "panels": [*lent.texts, *list(lent.figures)[:1]],
        "cursor": cursor,
    }
    lanes = [{key: value for key, value in each.items() if key not in shared} for each in fields]
    if names or len(lanes) > 1:
        case["lanes"] = dict(zip(_distinct(names, len(lanes)), lanes, strict=True))
    try:
        text = tomlkit.dumps({**_WORDS, "recipe": shared, "cases": [case]})
    except ConvertError:
        text = ""
    read = tomllib.loads(text).get("recipe", {})
    if not text or [Recipe.model_validate(read | lane) for lane in lanes] != list(recipes):
        raise DecodingError(
            "A lesson is a TOML file, and TOML has no way to write the null in these settings."
        )
    return _TO_DO.format(panels=", ".join(lent.names)) + text


def _fields(recipe: Recipe) -> dict[str, Any]:
    changed = recipe.model_dump(mode="json", exclude_defaults=True)
    whole = recipe.model_dump(mode="json", exclude_none=True)  # with each part's `type`
    return {key: value for key, value in whole.items() if key in changed or key == "model"}


def _is_in_all(fields: Sequence[dict[str, Any]], key: str, value: object) -> bool:
    return all(key in each and each[key] == value for each in fields)


def _distinct(names: Sequence[str], lanes: int) -> list[str]:
    """A lane's name is its key in the file, so no two may be the same."""
    if len({*names}) == lanes and all(names):
        return list(names)
    return [f"{n + 1}. {names[n]}" if names else f"Run {n + 1}" for n in range(lanes)]
