"""jsonschema's validators, taught what it leaves out. They judge the user's own schema.

This runs in the child: validating a schema or a value can take any time.
"""

import functools
import json
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

import jsonschema
from jsonschema import ValidationError
from referencing import Registry

from engine.constraints.subschemas import Schema, resolve, shortened, walk

_DECLARED = {"draft-04": "4", "draft-06": "6", "draft-07": "7", "2019-09": "201909"}
_UNDECLARED = ("202012", "7", "4")
Keyword = Callable[[Any, Any, Any, Schema], Iterator[ValidationError]]


class _Fraction(Decimal):
    def __repr__(self) -> str:
        return str(self)


def exact(text: str) -> Any:
    """The value of a JSON text, with no binary floats: in those 0.3 is no multiple of 0.1."""

    def number(digits: str) -> int | Decimal:
        value = _Fraction(digits)
        return int(value) if abs(value.adjusted()) < 400 and value == int(value) else value

    return json.loads(text, parse_float=number, parse_constant=int)


def draft_of(schema: Schema) -> Any:
    """The validator's class for the draft that it declares, or else the newest that it fits."""
    declared = [number for name, number in _DECLARED.items() if name in str(schema.get("$schema"))]
    parts, problems = _parts(schema), []
    for number in dict.fromkeys([*declared, *_UNDECLARED]):
        draft = getattr(jsonschema, f"Draft{number}Validator")
        judge = draft(draft.META_SCHEMA)
        for place, part in parts.items():
            if error := jsonschema.exceptions.best_match(judge.iter_errors(part)):
                where = "/".join([place, *map(str, error.absolute_path)])
                problems.append(f"The schema is not valid at {where}: {_complaint(error)}.")
                break
        else:
            return draft
    raise ValueError(problems[0])


def _complaint(error: ValidationError) -> str:
    """Where a keyword has several forms, what is wrong with it in the form that was meant."""
    if error.context:
        meant = [each for each in error.context if each.validator != "type"]
        return _complaint((meant or error.context)[0])
    if error.validator == "enum" and isinstance(error.validator_value, list):
        choices = ", ".join(map(str, error.validator_value))
        return f"{shortened(json.dumps(error.instance))} is not one of {choices}"
    return error.message[:200]


def _parts(schema: Schema) -> dict[str, Any]:
    """The schema, and what it refers to where no metaschema looks, as in OpenAPI's `components`."""
    parts, nodes = {"#": schema}, [node for _, node, _ in walk(schema)]
    seen = set(map(id, nodes))
    for node in nodes:
        reference = str(node.get("$ref"))
        if (target := resolve(schema, reference)) is not None and id(target) not in seen:
            parts[reference] = target
            new = [inner for _, inner, _ in walk(target) if id(inner) not in seen]
            seen.update(map(id, new))
            nodes += new
    return parts


def validator_of(schema: Schema, draft: Any) -> Any:
    ours: dict[str, Keyword] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    if unevaluated := draft.VALIDATORS.get("unevaluatedProperties"):
        ours["unevaluatedProperties"] = _where_re_agrees(unevaluated, schema)
    keywords = {
        name: check if name in ("enum", "const") else _unless_nullable(check)
        for name, check in {**draft.VALIDATORS, **ours}.items()
    }
    # A `$ref` back to a `$schema` would switch to a validator that knows none of this.
    schema = exact(json.dumps({key: each for key, each in schema.items() if key != "$schema"}))
    extended = jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]
    descend = extended.descend
    # An error for the schema `false` would have no path.
    extended.descend = lambda self, instance, schema, *more, **named: descend(
        self, instance, {"not": {}} if schema is False else schema, *more, **named
    )
    return extended(
        schema,
        registry=Registry(),  # with none of its own, jsonschema fetches a remote $ref
        # The default one takes `time` from draft 3, where it has no offset.
        format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER,
    )


def _unless_nullable(check: Keyword) -> Keyword:
    """OpenAPI 3.0's `nullable` lets null past the keywords beside it."""

    def checked(validator: Any, setting: Any, value: Any, schema: Schema) -> Any:
        if value is None and schema.get("nullable") is True:
            return ()
        return check(validator, setting, value, schema)

    return checked


def _pattern(validator: Any, pattern: str, value: Any, _: Schema) -> Iterator[ValidationError]:
    r"""As in JavaScript, which the standard names: `\d` and `\w` are ASCII, and `\p` is known."""
    if isinstance(value, str) and not _compiled(pattern).search(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, members: Schema, value: Any, _: Schema
) -> Iterator[ValidationError]:
    for pattern, member in members.items() if isinstance(value, dict) else ():
        for name in filter(_compiled(pattern).search, value):
            yield from validator.descend(value[name], member, path=name, schema_path=pattern)


def _additional_properties(
    validator: Any, member: Any, value: Any, schema: Schema
) -> Iterator[ValidationError]:
    extras = extra_keys(value, schema) if isinstance(value, dict) else []
    if member is not False:
        for name in extras:
            yield from validator.descend(value[name], member, path=name)
    elif extras:
        yield ValidationError(f"the key {extras[0]!r} is not allowed")


def extra_keys(value: dict[str, Any], schema: Schema) -> list[str]:
    """Those that neither `properties` nor `patternProperties` speaks of."""
    patterns = list(map(_compiled, schema.get("patternProperties", ())))
    undeclared = (name for name in value if name not in schema.get("properties", ()))
    return [name for name in undeclared if not any(each.search(name) for each in patterns)]


def _where_re_agrees(check: Keyword, root: Schema) -> Keyword:
    """For `unevaluatedProperties`, jsonschema reads key patterns with Python's `re`.

    Where that could change the verdict, the text is left unchecked.
    """
    nodes = (node for part in _parts(root).values() for _, node, _ in walk(part))
    patterns = {pattern for node in nodes for pattern in node.get("patternProperties", ())}

    def checked(validator: Any, setting: Any, value: Any, schema: Schema) -> Any:
        for name in value if isinstance(value, dict) else ():
            if any(bool(re.search(p, name)) != bool(_compiled(p).search(name)) for p in patterns):
                raise ValueError(f"unevaluatedProperties cannot be checked for the key {name!r}.")
        return check(validator, setting, value, schema)

    return checked


@functools.cache
def _compiled(pattern: str) -> Any:
    from engine.constraints.matching import compiled

    return compiled(pattern, ascii_classes="dw")
