"""A schema with only what asserts something, whose every `$ref` names an entry of `$defs`."""

from typing import Any

from referencing import Registry
from referencing.exceptions import NoSuchAnchor, PointerToNowhere, Unresolvable
from referencing.jsonschema import specification_with

from engine.constraints.audit import ASSERTIONS
from engine.constraints.rewriting import Findings
from engine.constraints.rewriting.strings import check_syntax
from engine.constraints.subschemas import HOLDERS, MAPS, PLACE, Schema, shortened

_FORMATS = {
    *("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"),
    *("idn-email", "idn-hostname", "iri", "iri-reference", "uri-reference", "uri-template"),
    *("json-pointer", "relative-json-pointer", "regex"),
}
_COUNTS = {f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties")}
_KEPT = {*ASSERTIONS, "discriminator"}
_IDLE = (("uniqueItems", False), ("minProperties", 0), ("minItems", 0), ("minLength", 0))
_ALWAYS_ENFORCED = {"type", "properties", "required", "additionalProperties", "items", "$ref"}
_APPLICATORS = {"$ref", "allOf", "anyOf", "oneOf", "not", "if"}


def flattened(schema: Schema, draft: Any, findings: Findings) -> Schema:
    return _Flattening(schema, draft, findings).result


class _Flattening:
    def __init__(self, root: Schema, draft: Any, findings: Findings) -> None:
        self._findings, self._places = findings, _places(root)
        self._resource = specification_with(draft.ID_OF(draft.META_SCHEMA)).create_resource
        self._references = {id(root): "#"}
        base = self._resource(root).id() or ""
        registry = Registry[Any]().with_resource(base, self._resource(root)).crawl()
        self._targets: list[Any] = []
        flat = self._flat(root, registry.resolver(base))
        # The list grows as it is read.
        definitions = {
            str(number): self._flat(target.contents, target.resolver)
            for number, target in enumerate(self._targets)
        }
        self.result: Schema = {"allOf": [False]} if flat is False else flat
        if definitions:
            self.result["$defs"] = definitions
        if "$schema" in root:
            self.result["$schema"] = root["$schema"]

    def _inner(self, given: Any, resolver: Any) -> Any:
        if isinstance(given, list):
            return [self._inner(each, resolver) for each in given]
        if isinstance(given, dict):
            return self._flat(given, resolver.in_subresource(self._resource(given)))
        return given

    def _flat(self, given: Any, resolver: Any) -> Any:
        if not isinstance(given, dict):
            return given
        node: Schema = {}
        place = self._places[id(given)]
        if "pattern" in given:
            check_syntax(given["pattern"], f"{place}/pattern")
        for pattern in given.get("patternProperties", ()):
            check_syntax(pattern, f"{place}/patternProperties/{shortened(pattern)}")
        for key, value in given.items():
            if key not in _KEPT or (key, value) in _IDLE:
                continue
            if key == "format" and value not in _FORMATS:
                warning = f"The format {value!r} is in no standard, so it is only a label."
                self._findings.warnings.append(warning)
            elif key == "$ref":
                node[key] = self._reference(value, resolver, place)
            elif key in MAPS and isinstance(value, dict):
                node[key] = {name: self._inner(each, resolver) for name, each in value.items()}
            elif key in HOLDERS:
                node[key] = self._inner(value, resolver)
            else:
                node[key] = int(value) if key in _COUNTS else value  # 2.0 would be ignored
        if node.keys() - _ALWAYS_ENFORCED:
            node[PLACE] = place
        if given.get("nullable") is True:
            return self._nullable(node, place)
        return False if _admits_nothing(node) else node

    def _nullable(self, node: Schema, place: str) -> Any:
        if None not in node.get("enum", [None]) or node.get("const") is not None:
            self._findings.remarks.append(
                f"nullable at {place} has no effect: as OpenAPI's standard says, null must also be "
                "among the values that are listed there."
            )
            return node
        if "type" not in node or node.keys() & _APPLICATORS:
            return {"anyOf": [False if _admits_nothing(node) else node, {"type": "null"}]}
        kinds = [node["type"]] if isinstance(node["type"], str) else node["type"]
        return node | {"type": list(dict.fromkeys([*kinds, "null"]))}

    def _reference(self, reference: Any, resolver: Any, place: str) -> str:
        said = f"$ref at {place} names {shortened(repr(reference))}, which"
        try:
            target = resolver.lookup(str(reference))
        except (PointerToNowhere, NoSuchAnchor, ValueError, TypeError):
            raise ValueError(f"{said} does not exist.") from None
        except Unresolvable:
            raise ValueError(
                f"{said} is outside the schema and is never fetched. Copy it into $defs."
            ) from None
        if not isinstance(target.contents, dict | bool):
            raise ValueError(f"{said} is no schema.")
        if id(target.contents) not in self._references:
            self._references[id(target.contents)] = f"#/$defs/{len(self._targets)}"
            self._targets.append(target)
        return self._references[id(target.contents)]


def _admits_nothing(node: Schema) -> bool:
    """zod writes `{"not": {}}` for a value that must be left out."""
    return node.get("not") in ({}, True)


def _places(root: Schema) -> dict[int, str]:
    """The JSON pointer of each object and array in the document, by its identity."""
    places, waiting = {id(root): "#"}, list[Any]([root])
    for each in waiting:
        for step, inner in each.items() if isinstance(each, dict) else enumerate(each):
            if isinstance(inner, dict | list):
                places[id(inner)] = f"{places[id(each)]}/{shortened(str(step))}"
                waiting.append(inner)
    return places
