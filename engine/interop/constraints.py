"""A constraint in other engines' requests: reading it from their keys, and writing it for them."""

import re
from typing import Any

from engine.constraints import Constraint
from engine.constraints.pasted import unwrapped
from engine.constraints.pattern import escaped, for_others
from engine.errors import DecodingError, quoted
from engine.files import parse_json
from engine.interop.forms import ConstraintKind
from engine.interop.settings import Values

# What a key holds, at the top of a request or inside an object such as `structured_outputs`.
_KINDS = {
    **dict.fromkeys(("json_schema", "guided_json", "json", "schema", "jsonSchema"), "schema"),
    **dict.fromkeys(("regex", "regex_pattern", "guided_regex"), "regex"),
    **dict.fromkeys(("choice", "guided_choice"), "choice"),
    **dict.fromkeys(("grammar", "grammar_string", "guided_grammar", "ebnf"), "grammar"),
    "gbnfGrammar": "grammar",
}
_TYPED = ("response_format", "structured")  # objects whose `type` says which of their keys counts
_KINDS_BY_TYPE = {
    **dict.fromkeys(("json", "json_object", "json_schema"), "schema"),
    **dict.fromkeys(("gbnf", "ebnf", "grammar"), "grammar"),
    "regex": "regex",
}
_ANY_OBJECT = {"type": "object"}  # what engines mean by JSON mode


def read_constraint(key: str, value: Any) -> Values | None:
    """The constraint that one of `CONSTRAINT_KEYS` asks for, if it asks for one."""
    if value in (None, "", False, []):
        return None
    if key == "format":  # Ollama's, or that of OpenAI's Responses API
        is_typed = isinstance(value, dict) and value.get("type") in (
            "text",
            "json_schema",
            "json_object",
        )
        if is_typed:
            return read_constraint("response_format", value)
        return _made("schema", _ANY_OBJECT if value == "json" else value)
    if key in _KINDS:
        return _made(_KINDS[key], value)
    if not isinstance(value, dict):
        raise DecodingError(f"{key} must be an object; got {quoted(value)}.")
    held = {
        _KINDS[name]: each for name, each in value.items() if name in _KINDS and each is not None
    }
    if key in _TYPED:
        return _typed(key, str(value.get("type", "text")), held)
    if len(held) > 1 or value.get("structural_tag"):
        raise DecodingError(f"{key} must hold one of json, regex, choice and grammar.")
    if held:
        return _made(*held.popitem())
    return _made("schema", _ANY_OBJECT) if value.get("json_object") else None


def _typed(key: str, name: str, held: Values) -> Values | None:
    if name in ("text", "none"):
        return None
    kind = _KINDS_BY_TYPE.get(name)
    if kind is None:
        raise DecodingError(f"{key} of the type {quoted(name)} cannot be run here. Remove it.")
    if kind not in held and kind != "schema":
        raise DecodingError(f"{key} of the type {quoted(name)} has no {kind}.")
    return _made(kind, held.get(kind, _ANY_OBJECT))


def _made(kind: str, value: Any) -> Values:
    if kind == "regex":
        return {"type": "regex", "pattern": value}
    if kind == "choice":
        return {"type": "choice", "options": value}
    if kind == "grammar" and not str(value).lstrip().startswith(
        "{"
    ):  # KoboldCpp takes a schema too
        return {
            "type": "grammar",
            "text": value,
            "syntax": "gbnf" if "::=" in str(value) else "lark",
        }
    schema = parse_json(value, "The schema") if isinstance(value, str) else value
    if isinstance(schema, dict) and isinstance(schema.get("schema"), dict):  # OpenAI's wrapper
        schema = schema["schema"]
    return {"type": "json_schema", "schema": schema}


def ways_to_write(constraint: Constraint) -> dict[ConstraintKind, Any]:
    """The kinds of constraint that say the same as this one, the plainest first."""
    fields = constraint.model_dump(mode="json", by_alias=True)
    match constraint.type if constraint.is_built_in() else None:
        case "json_schema":
            return {"schema": fields["schema"] or {"anyOf": [{"type": t} for t in _JSON_TYPES]}}
        case "json":
            return {"schema": {"anyOf": [{"type": kind} for kind in _JSON_TYPES]}}
        case "regex":
            return {"regex": for_others(fields["pattern"])}
        case "grammar":
            return {fields["syntax"]: unwrapped(fields["text"])}
        case "choice":
            options = fields["options"]
            return {
                "choice": options,
                "regex": "|".join(map(escaped, options)),
                "gbnf": "root ::= " + " | ".join(map(_gbnf_text, options)),
            }
    return {}


_JSON_TYPES = ("object", "array", "string", "number", "boolean", "null")


def _gbnf_text(text: str) -> str:
    def code(found: re.Match[str]) -> str:
        return f"\\{found[0]}" if found[0] in '"\\' else f"\\x{ord(found[0]):02X}"

    return '"' + re.sub(r'["\\\x00-\x1f]', code, text) + '"'
