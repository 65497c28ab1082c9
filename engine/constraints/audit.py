"""What outlines-core would get wrong in a schema. It says nothing itself, so only shapes that
are known to be exact pass."""

import json
from dataclasses import dataclass, field
from typing import Any

from engine.constraints.subschemas import Schema, resolve, shortened

_BY_TYPE = {
    "object": {
        "properties",
        "required",
        "additionalProperties",
        "patternProperties",
        "minProperties",
        "maxProperties",
        "propertyNames",
        "dependencies",
        "dependentRequired",
        "dependentSchemas",
        "unevaluatedProperties",
    },
    "array": {
        "items",
        "minItems",
        "maxItems",
        "prefixItems",
        "additionalItems",
        "unevaluatedItems",
        "uniqueItems",
        "contains",
        "minContains",
        "maxContains",
    },
    "string": {"minLength", "maxLength", "pattern", "format"},
    "number": {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"},
}
_GENERAL = {
    "type",
    "enum",
    "const",
    "$ref",
    "anyOf",
    "allOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "$dynamicRef",
    "$recursiveRef",
}
# Every keyword that can make a value invalid. All others are annotations.
ASSERTIONS = _GENERAL.union(*_BY_TYPE.values())
_EXACT = {
    "type",
    "properties",
    "required",
    "additionalProperties",
    "items",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
}
_SCALARS = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_LONGEST, _MOST_NODES = 200, 2000  # past these the automaton is too slow to build


@dataclass
class Audit:
    """`root` is flattened. `schema` is for outlines-core, with its references written out."""

    root: Schema
    lax: list[str] = field(default_factory=list)  # it would admit invalid text
    strict: list[str] = field(default_factory=list)  # it would refuse valid text
    large: list[str] = field(default_factory=list)
    _nodes: int = 0

    def __post_init__(self) -> None:
        definitions: Schema = {"$defs": self.root["$defs"]} if "$defs" in self.root else {}
        self.schema: Schema = {**self._visit(self.root, "#", ("#",)), **definitions}

    def _visit(self, given: Any, path: str, within: tuple[str, ...]) -> Schema:
        self._nodes += 1
        node: Schema = (
            {k: v for k, v in given.items() if k in ASSERTIONS} if isinstance(given, dict) else {}
        )
        if self._nodes > _MOST_NODES or path.count("/") > 100:
            self.large.append("the schema is large")
        elif not node:
            self.lax.append(f"{path} does not say what its value is")
        elif node.keys() == {"$ref"}:
            return self._reference(node["$ref"], path, within)
        elif node.keys() == {"allOf"} and len(node["allOf"]) == 1:
            return self._visit(node["allOf"][0], f"{path}/allOf/0", within)
        elif node.keys() == {"anyOf"}:
            return {
                "anyOf": [
                    self._visit(each, f"{path}/anyOf/{n}", within)
                    for n, each in enumerate(node["anyOf"])
                ]
            }
        elif node.keys() - {"type"} in ({"enum"}, {"const"}):
            self._values(node, path)
        else:
            return self._typed(node, path, within)
        return node

    def _reference(self, reference: str, path: str, within: tuple[str, ...]) -> Schema:
        target = resolve(self.root, reference)
        if reference in within:
            self.lax.append(f"$ref at {path} is recursive")
            return {"$ref": reference}
        return self._visit(target, path, (*within, reference))

    def _values(self, node: Schema, path: str) -> None:
        values, kinds = (
            node.get("enum", [node.get("const")]),
            _types(node) or list(_SCALARS.values()),
        )
        self._nodes += len(str(values)) // 1000  # each reference writes them out again
        if "number" in kinds:
            kinds.append("integer")
        if not values or any(_SCALARS.get(type(value)) not in kinds for value in values):
            self.lax.append(f"enum or const at {path} holds more than scalars of its type")
        elif any(isinstance(value, float) for value in values):
            self.strict.append(
                f"enum or const at {path} holds a fraction, which has many spellings"
            )

    def _typed(self, node: Schema, path: str, within: tuple[str, ...]) -> Schema:
        kinds = _types(node)
        self.lax += [
            f"{key} at {path} is not enforced exactly" for key in node if key not in _EXACT
        ]
        if not kinds:
            self.strict.append(f"{path} has no type")
        if len(kinds) > 1:  # outlines-core would read only the first type that has keywords
            return {
                "anyOf": [
                    self._typed(
                        {k: v for k, v in node.items() if k in _EXACT} | {"type": kind},
                        path,
                        within,
                    )
                    for kind in kinds
                ]
            }
        of_other_types = set[str]().union(
            *(
                keys
                for kind, keys in _BY_TYPE.items()
                if kinds and kind != kinds[0].replace("integer", "number")
            )
        )
        node = {key: value for key, value in node.items() if key not in of_other_types}
        for low, high in (("minLength", "maxLength"), ("minItems", "maxItems")):
            if max(node.get(low, 0), node.get(high, 0)) > _LONGEST:
                self.large.append(f"the lengths at {path} are large")
            if node.get(low, 0) > node.get(high, float("inf")):
                self.lax.append(f"{low} at {path} is over {high}")
        if kinds == ["object"] or "properties" in node:
            self._object(node, path, within)
        elif kinds == ["array"]:
            items = self._visit(node.get("items"), f"{path}/items", within)
            node = {**node, "items": items} if items else node
        return node | ({"type": kinds[0]} if kinds else {})

    def _object(self, node: Schema, path: str, within: tuple[str, ...]) -> None:
        properties = node.get("properties", {})
        if node.get("additionalProperties") is not False:
            self.strict.append(
                f'the object at {path} is open to other keys ("additionalProperties": false '
                "closes it)"
            )
        elif not properties:
            self.strict.append(f"the object at {path} has no properties")
        if not properties.keys() >= set(node.get("required", ())):
            self.lax.append(f"required at {path} names a key that is not under properties")
        if any(json.dumps(name, ensure_ascii=False) != f'"{name}"' for name in properties):
            self.lax.append(f"a key at {path} needs escaping")
        if properties:
            node["properties"] = {
                name: self._visit(each, f"{path}/properties/{shortened(name)}", within)
                for name, each in properties.items()
            }


def _types(node: Schema) -> list[str]:
    kinds = node.get("type", [])
    return [kinds] if isinstance(kinds, str) else list(kinds)
