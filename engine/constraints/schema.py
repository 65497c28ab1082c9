"""Reading a JSON Schema as it is handed over, and walking its subschemas."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel

from engine.constraints.pasted import unwrapped
from engine.errors import DecodingError, quoted
from engine.files import parse_json
from engine.limits import LIMITS, at_most, bounded_text

Schema = dict[str, Any]
MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_HOLDERS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "allOf", "anyOf"),
    *("oneOf", "not", "if", "then", "else", "additionalProperties", "unevaluatedProperties"),
    "propertyNames",
)
_DRAFTS = ("Draft202012Validator", "Draft7Validator", "Draft4Validator")


def read(given: Any) -> Schema:
    """From an object, its JSON text or a pydantic class, with any of OpenAI's wrappers taken
    off.
    """
    if isinstance(given, type) and issubclass(given, BaseModel):
        given = given.model_json_schema()
    if isinstance(given, str):
        given = parse_json(unwrapped(bounded_text(given)), "The schema")
    given = _unwrapped({} if given is True else given)
    if not isinstance(given, Mapping):
        raise DecodingError(f"A schema must be a JSON object; got {quoted(given)}.")
    level: list[Any] = [given]
    for _ in range(2 * LIMITS.schema_depth + 2):  # a level of `properties` is two of JSON
        inner = (
            v for each in level for v in (each.values() if isinstance(each, Mapping) else each)
        )
        level = [value for value in inner if isinstance(value, Mapping | list | tuple)][:100_000]
    if level:
        raise DecodingError(
            f"The schema is nested deeper than the limit of {LIMITS.schema_depth} levels."
        )
    try:
        text = json.dumps(given, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise DecodingError(f"The schema is not plain JSON: {error}.") from None
    schema: Schema = json.loads(bounded_text(text))
    at_most(max(depth for _, _, depth in walk(schema)), LIMITS.schema_depth, "levels of nesting")
    return schema


def _unwrapped(given: Any) -> Any:
    if isinstance(given, Mapping) and "properties" not in given:
        if given.get("type") == "json_object":
            return given.get("schema", {"type": "object"})
        if isinstance(tools := given.get("tools"), list) and len(tools) == 1:
            return _unwrapped(tools[0])
        for key in ("text", "format", "response_format", "json_schema", "function"):
            if isinstance(given.get(key), Mapping):
                given = given[key]
        for key in ("schema", "parameters", "input_schema"):
            if isinstance(given.get(key), Mapping) and given.get("type") in (
                None,
                "json_schema",
                "json_object",
                "function",
            ):
                return given[key]
        if given.get("type") == "json_object":
            return {"type": "object"}
    return given


def walk(schema: Any, path: str = "#", depth: int = 1) -> Iterator[tuple[str, Schema, int]]:
    """Each subschema that is an object, with its place and its depth."""
    if not isinstance(schema, dict):
        return
    yield path, schema, depth
    for key, value in list(schema.items()):
        if key in MAPS and isinstance(value, dict):
            inner = {f"/{name}": each for name, each in value.items()}
        elif key in _HOLDERS:
            inner = (
                {f"/{n}": each for n, each in enumerate(value)}
                if isinstance(value, list)
                else {"": value}
            )
        else:
            continue
        for step, each in inner.items():
            yield from walk(each, f"{path}/{key}{step}", depth + 1)


def resolve(root: Schema, reference: str) -> Any:
    """What a JSON pointer within `root` names; None for any other reference."""
    if reference != "#" and not reference.startswith("#/"):
        return None
    found: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(found, list):
            found = {str(index): each for index, each in enumerate(found)}
        found = (
            found.get(step.replace("~1", "/").replace("~0", "~"))
            if isinstance(found, dict)
            else None
        )
    return found


def check_references(root: Schema) -> None:
    nodes = list(walk(root))
    ids = {str(node.get("$id", node.get("id", ""))).partition("#")[0] for _, node, _ in nodes}
    for path, node, _ in nodes:
        reference = node.get("$ref", "#")
        if not isinstance(reference, str) or reference.partition("#")[0] not in {"", *ids}:
            raise DecodingError(
                f"$ref at {path} names {quoted(reference)}, which is outside the schema and is "
                "never fetched. Copy it into $defs."
            )
        if reference.startswith("#/") and resolve(root, reference) is None:
            raise DecodingError(f"$ref at {path} names {quoted(reference)}, which does not exist.")


def draft_of(schema: Schema) -> str:
    """jsonschema's validator for the draft that it declares, or else the newest that it fits."""
    import jsonschema

    declared = str(schema.get("$schema", "")).replace("https:", "http:")
    numbers = {
        "draft-04": "4",
        "draft-06": "6",
        "draft-07": "7",
        "2019-09": "201909",
        "2020-12": "202012",
    }
    named = [f"Draft{number}Validator" for name, number in numbers.items() if name in declared]
    errors = []
    for name in dict.fromkeys([*named, *_DRAFTS]):
        validator = getattr(jsonschema, name)
        error = jsonschema.exceptions.best_match(
            validator(validator.META_SCHEMA).iter_errors(schema)
        )
        if error is None:
            return name
        errors.append(error)
    place = "/".join(["#", *map(str, errors[0].absolute_path)])
    raise DecodingError(f"The schema is not valid at {place}: {errors[0].message[:200]}.")
