"""Places in a JSON text: of its syntax error, or of each of its values and keys."""

import json
import re
from dataclasses import dataclass, field
from typing import NamedTuple

_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(rf"{_STRING}|[{{}}\[\]]|[^\s,:{{}}\[\]]+")
_CONSTANT = re.compile(rf"{_STRING}|(NaN|-?Infinity)")
_REASONS = {
    "Expecting value": "a value is expected",
    "Expecting ',' delimiter": "a comma or a closing bracket is expected",
    "Expecting ':' delimiter": "a colon is expected",
    "Expecting property name": "a key in double quotes is expected",
    "Illegal trailing comma": "a comma must be followed by more",
    "Extra data": "more text follows the value",
    "Unterminated string": "a string is never closed",
    "Invalid control": "a line break or another control character in a string must be escaped",
    "Invalid \\": "there is no such escape",
}


class Cause(NamedTuple):
    position: int
    reason: str
    end: int | None = None  # of the value or the key that is to blame, if one is


def syntax_error(text: str) -> Cause | None:
    """It raises RecursionError for a text that is nested too deeply for the `json` module."""
    try:
        json.loads(text, parse_constant=int, parse_int=str)
    except json.JSONDecodeError as error:
        said = next((v for k, v in _REASONS.items() if error.msg.startswith(k)), error.msg)
        position = len(text) if error.msg.startswith("Unterminated") else error.pos
        return Cause(position, f"it is not JSON: {said}")
    except ValueError:
        constant = next(found for found in _CONSTANT.finditer(text) if found[1])
        return Cause(constant.start(), f"it is not JSON: JSON has no {constant[1]}")
    return None


@dataclass
class Span:
    """A value or a key. An object has as many `keys` as `values`, and an array has none."""

    start: int
    end: int
    keys: list["Span"] = field(default_factory=list)
    values: list["Span"] = field(default_factory=list)

    def of(self, text: str) -> str:
        return text[self.start : self.end]


def spans(text: str) -> Span:
    """The outermost value of a text that is JSON."""
    opened = [Span(len(text), len(text))]
    for token in _TOKEN.finditer(text):
        if token[0] in "]}":
            opened.pop().end = token.end()
            continue
        span, outer = Span(*token.span()), opened[-1]
        is_key = text.startswith("{", outer.start) and len(outer.keys) == len(outer.values)
        (outer.keys if is_key else outer.values).append(span)
        if token[0] in "[{":
            opened.append(span)
    return opened[0].values[0]


def finished_part(text: str) -> tuple[str, str]:
    """An unfinished JSON text up to its last whole value, and the brackets that close it there."""
    end, closers = 0, ""
    opened, is_member = "", False  # the closing brackets, and whether a key awaits its value
    for token in _TOKEN.finditer(text):
        if token[0] in "[{":
            opened, is_member = {"[": "]", "{": "}"}[token[0]] + opened, False
            continue
        if token[0] in "]}":
            opened = opened[1:]
        elif not re.fullmatch(_STRING, token[0]) and (
            token[0][0] == '"' or token.end() == len(text)
        ):
            break  # more of it may follow
        elif opened.startswith("}") and (is_member := not is_member):
            continue
        end, closers = token.end(), opened
    return text[:end], closers
