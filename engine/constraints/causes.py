"""Why a JSON text does not fit a schema, and where. This runs in the child."""

import itertools
import json
import re
from collections.abc import Iterable
from typing import Any

from engine.constraints.jsontext import Cause, Span, spans, syntax_error
from engine.constraints.subschemas import shortened
from engine.constraints.validation import exact, extra_keys

_COMPARED = 100  # errors, of which the first in the text is taken
# Keywords whose failure shows that a branch was not meant, at the value or at one of its members.
_RULING_OUT = ((("not",), 0), (("type",), 0), (("const", "enum"), 0), (("const", "enum"), 1))
_COUNT = re.compile("(min|max)(Length|Items|Properties|Contains)")


def cause_of(text: str, validator: Any) -> Cause | None:
    if error := syntax_error(text):
        return error
    errors = list(itertools.islice(validator.iter_errors(exact(text)), _COMPARED))
    return _Document(text).first(errors) if errors else None


class _Document:
    def __init__(self, text: str) -> None:
        self._text, self._root = text, spans(text)
        self._indexes: dict[int, dict[str, int]] = {}

    def first(self, errors: Iterable[Any]) -> Cause:
        return min(map(self._cause, errors), key=lambda cause: cause.position)

    def _names(self, span: Span) -> dict[str, int]:
        """As in the value that was checked, the last of a repeated key counts."""
        if span.start not in self._indexes:
            names = (json.loads(key.of(self._text)) for key in span.keys)
            self._indexes[span.start] = {name: index for index, name in enumerate(names)}
        return self._indexes[span.start]

    def _cause(self, error: Any) -> Cause:
        span = self._root
        for step in error.absolute_path:
            span = span.values[step if isinstance(step, int) else self._names(span)[step]]
        blamed, reason = span, self._reason(error, span)
        if span.keys and isinstance(error.instance, str) and error.instance in self._names(span):
            blamed = span.keys[self._names(span)[error.instance]]  # propertyNames checks a key
            reason = f"the key {self._reason(error, blamed)}"
        elif error.validator in ("anyOf", "oneOf") and error.context:
            return self._in_union(error)
        elif error.validator == "required":
            name = next(name for name in error.validator_value if name not in error.instance)
            blamed = Span(span.end - 1, span.end)
            reason = f"the required key {_shown(name)} is missing"
        elif error.validator == "additionalProperties":
            name = extra_keys(error.instance, error.schema)[0]
            blamed = span.keys[self._names(span)[name]]
            reason = f"the key {_shown(name)} is not allowed (additionalProperties is false)"
        return Cause(blamed.start, f"at {shortened(error.json_path, 120)}, {reason}", blamed.end)

    def _reason(self, error: Any, span: Span) -> str:
        """jsonschema's message, with values in JSON's spelling and not in Python's."""
        keyword, setting = error.validator, error.validator_value
        value = shortened(" ".join(span.of(self._text).split()))
        if keyword == "not":
            return f"{value} is not allowed here"
        if keyword == "type":
            return f"{value} is not of type {_alternatives(_listed(setting))}"
        if keyword in ("enum", "const"):
            return f"{value} is not {_alternatives(setting if keyword == 'enum' else [setting])}"
        if keyword in ("pattern", "format"):
            return f"{value} does not fit the {keyword} {shortened(setting, 120)}"
        if keyword == "oneOf":
            return f"{value} fits more than one branch of oneOf"
        message = shortened(error.message.replace(repr(error.instance), value, 1), 200)
        return f"{message} ({keyword} is {setting})" if _COUNT.fullmatch(keyword) else message

    def _in_union(self, error: Any) -> Cause:
        """The cause in the branch that was meant: it has the value's type, and then its tag."""
        branches: dict[Any, list[Any]] = {}
        for each in error.context:
            branches.setdefault(each.relative_schema_path[0], []).append(each)
        left = list(branches.values())
        for keywords, depth in _RULING_OUT:
            misses = [
                next((e for e in errors if e.validator in keywords and len(e.path) == depth), None)
                for errors in left
            ]
            if left and all(misses) and len({tuple(miss.path) for miss in misses if miss}) == 1:
                return self._merged(misses)
            left = [errors for errors, miss in zip(left, misses, strict=True) if not miss] or left
        return max(map(self.first, left), key=lambda cause: cause.position)

    def _merged(self, misses: list[Any]) -> Cause:
        """One error that lists what any of the branches would take."""
        settings = [
            each
            for miss in misses
            for each in (
                [miss.validator_value]
                if miss.validator == "const"
                else _listed(miss.validator_value)
            )
        ]
        merged = misses[0]
        merged.validator = merged.validator.replace("const", "enum")
        merged.validator_value = settings
        return self._cause(merged)


def _listed(setting: Any) -> list[Any]:
    return setting if isinstance(setting, list) else [setting]


def _shown(value: Any) -> str:
    return shortened(json.dumps(value, ensure_ascii=False, default=float))


def _alternatives(values: list[Any]) -> str:
    return shortened(" or ".join(dict.fromkeys(map(_shown, values))), 200) or "in an empty list"
