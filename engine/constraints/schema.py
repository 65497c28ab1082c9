"""Reading a JSON Schema as it is handed over."""

import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from engine.constraints.jsontext import Span, spans
from engine.constraints.pasted import line_and_column, unwrapped_span
from engine.constraints.subschemas import Schema, shortened, walk
from engine.errors import DecodingError, quoted
from engine.files import parse_json
from engine.limits import LIMITS, at_most, bounded_text

# Keys of a request that hold a schema or lead to one: OpenAI's, vLLM's and others'.
_ENVELOPES = (
    *("extra_body", "sampling_params", "structured_outputs", "guided_decoding", "generationConfig"),
    *("output_config", "output_format", "text", "format", "response_format", "json_schema"),
    "function",
)
_HOLDERS = (
    *("schema", "parameters", "input_schema", "inputSchema", "responseSchema"),
    *("responseJsonSchema", "guided_json", "json"),
)


def read(given: Any) -> Schema:
    """From an object, its JSON text or a pydantic class, with a request's wrappers taken off."""
    if isinstance(given, type) and issubclass(given, BaseModel):
        given = given.model_json_schema()
    if isinstance(given, str):
        given = _parsed(given)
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


def with_typed_place(message: str, pasted: str) -> str:
    """`message`, with the line and column in `pasted` of the first place that it names."""
    if not (named := re.search(r"(\S+) at #", message)):
        return message
    typed, start, end = unwrapped_span(pasted)
    text, schema = typed[start:end], _unwrapped(_parsed(pasted))
    outer = [spans(text)]
    for span in outer:  # a request's wrappers may lie around the schema
        if json.loads(span.of(text)) == schema:
            break
        outer += span.values
    else:
        return message
    # A name in a place may hold any character, so the longest one that fits is taken.
    rest, members = message[named.end() :], _members(span, text)
    while rest.startswith("/"):
        fitting = [
            name
            for name in members
            if rest.startswith(name, 1) and rest[len(name) + 1 : len(name) + 2] in "/ :,."
        ]
        if not fitting:
            return message
        name = max(fitting, key=len)
        span, rest = members[name], rest[len(name) + 1 :]
        members = _members(span, text)
    span = members.get(named[1], span)  # as in "uniqueItems at #/properties/tags"
    return f"{message} See {line_and_column(typed, start + span.start)}."


def _members(span: Span, text: str) -> dict[str, Span]:
    names = [shortened(json.loads(key.of(text))) for key in span.keys]
    return dict(zip(names or map(str, range(len(span.values))), span.values, strict=True))


def _parsed(pasted: str) -> Any:
    """What comes before the JSON turns into white space, so an error has the place as typed."""
    typed, start, end = unwrapped_span(bounded_text(pasted))
    return parse_json(re.sub(".", " ", typed[:start]) + typed[start:end], "The schema")


def _unwrapped(given: Any) -> Any:
    if isinstance(given, Mapping) and "properties" not in given:
        if given.get("type") == "json_object":
            return given.get("schema", {"type": "object"})
        if isinstance(tools := given.get("tools"), list) and len(tools) == 1:
            return _unwrapped(tools[0])
        for key in _ENVELOPES:
            if isinstance(given.get(key), Mapping):
                given = given[key]
        if given.get("type") in (None, "json_schema", "json_object", "function"):
            for key in _HOLDERS:
                if isinstance(given.get(key), Mapping):
                    return given[key]
            for key in ("guided_json", "json", "json_schema"):  # vLLM and SGLang also take text
                if isinstance(text := given.get(key), str):
                    return parse_json(bounded_text(text), f"The text of {key}")
        if given.get("type") == "json_object":
            return {"type": "object"}
    return given
