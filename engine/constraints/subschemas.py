"""Walking a JSON Schema. The child process uses this too, so it imports nothing heavy."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

Schema = dict[str, Any]
MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
HOLDERS = (
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "allOf", "anyOf"),
    *("oneOf", "not", "if", "then", "else", "additionalProperties", "unevaluatedProperties"),
    "propertyNames",
)
PLACE = "$comment"  # in a rewritten schema, where the user wrote a subschema


def shortened(text: str, width: int = 60) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"


def walk(schema: Any, path: str = "#", depth: int = 1) -> Iterator[tuple[str, Schema, int]]:
    """Each subschema that is an object, with its place and its depth."""
    if not isinstance(schema, dict):
        return
    yield path, schema, depth
    for key, value in list(schema.items()):
        if key in MAPS and isinstance(value, dict):
            inner = [(f"/{shortened(name)}", each) for name, each in value.items()]
        elif key in HOLDERS:
            inner = (
                [(f"/{n}", each) for n, each in enumerate(value)]
                if isinstance(value, list)
                else [("", value)]
            )
        else:
            continue
        for step, each in inner:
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


def conjuncts(root: Schema, node: Any) -> list[Any]:
    """`node`, and all that `$ref` and `allOf` add to it. A value must fit every one."""
    found, seen = [node], {id(node)}
    for each in found:
        if isinstance(each, dict):
            target = [resolve(root, each["$ref"])] if "$ref" in each else []
            new = [more for more in (*target, *each.get("allOf", ())) if id(more) not in seen]
            seen.update(map(id, new))
            found += new
    return found


def demand(node: Schema, *more: Any) -> None:
    """Make `node` admit only what also fits each of `more`."""
    node["allOf"] = [*node.get("allOf", ()), *more]
