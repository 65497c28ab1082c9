"""JSON: any value, or one that a schema admits."""

import copy
import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from engine.constraints import schema as schemas
from engine.constraints.audit import ASSERTIONS, Audit
from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.formal import TOO_LARGE
from engine.constraints.regular import Automaton
from engine.constraints.sandbox import Refused, Sandbox, TooLarge
from engine.constraints.schema import Schema
from engine.errors import DecodingError

_WHITESPACE = r"[ \t\r\n]{1,20}"
_FORMATS = {
    *("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"),
    *("idn-email", "idn-hostname", "iri", "iri-reference", "uri-reference", "uri-template"),
    *("json-pointer", "relative-json-pointer", "regex"),
}
_COUNTS = {f"{end}{what}" for end in ("min", "max") for what in ("Length", "Items", "Properties")}
# llguidance's dates allow the year 0, and 29 February in every year.
_FOURTH = "(0[48]|[2468][048]|[13579][26])"
_CALENDAR = (
    "^(([1-9]...|0[1-9]..|00[1-9].|000[1-9])-(1|0[13-9]|02-[01]|02-2[0-8])"
    f"|(..{_FOURTH}|{_FOURTH}00)-02-29)"
)
_NAMED = 3  # findings in a sentence


def _parser(sandbox: Sandbox, schema: Schema, lenient: bool = False) -> Parser:
    schema = copy.deepcopy(schema)
    for _, node, _ in list(schemas.walk(schema)):
        if node.get("format") in ("date", "date-time"):
            node["allOf"] = [*node.get("allOf", ()), {"pattern": _CALENDAR}]
    options = {"whitespace_pattern": _WHITESPACE, "lenient": lenient}
    return Parser.compile(sandbox, f"start: %json {json.dumps({**schema, 'x-guidance': options})}")


def _simplified(given: Schema) -> tuple[Schema, list[str]]:
    """A copy without keywords that assert nothing, and the formats that no standard defines."""
    schema, unknown = copy.deepcopy(given), []
    for _, node, _ in schemas.walk(schema):
        node.update({key: int(node[key]) for key in node.keys() & _COUNTS})  # 2.0 would be ignored
        if "format" in node and node["format"] not in _FORMATS:
            unknown.append(str(node.pop("format")))
        for key in [
            key
            for key, value in node.items()
            if (key, value)
            in (("uniqueItems", False), ("minProperties", 0), ("minItems", 0), ("minLength", 0))
        ]:
            del node[key]
    return schema, sorted(set(unknown))


class JsonSchema(Constraint):
    """`auto` takes outlines-core where it is exact, and llguidance otherwise."""

    model_config = ConfigDict(serialize_by_alias=True)
    title, source, checker = "JSON Schema", "schema", "jsonschema"
    type: str = "json_schema"
    # `schema` is taken by a method of pydantic's.
    schema_: Annotated[dict[str, Any], BeforeValidator(schemas.read)] = Field(alias="schema")
    backend: Literal["auto", "outlines", "llguidance"] = "auto"

    def build(self, sandbox: Sandbox) -> Compiled:
        schemas.draft_of(self.schema_)
        schemas.check_references(self.schema_)
        schema, unknown = _simplified(self.schema_)
        warnings = [
            f"The format {name!r} is in no standard, so it is only a label." for name in unknown
        ]
        if schema and not schema.keys() & ASSERTIONS:
            warnings.append(
                "No keyword of this schema restricts anything, so any JSON passes. A schema "
                'starts like {"type": "object", "properties": {…}}.'
            )
        if self.backend == "llguidance":
            parser = self._by_llguidance(sandbox, schema, warnings)
            warnings += [f"llguidance does not enforce this: {each}" for each in parser.warnings]
            return Compiled(parser, "llguidance", "It was asked for.", tuple(warnings))
        audit = Audit(schema)
        lax, strict = (list(dict.fromkeys(each)) for each in (audit.lax, audit.strict))
        if self.backend == "outlines":
            warnings += [f"outlines-core may admit invalid text: {each}." for each in lax]
            warnings += [f"outlines-core refuses some valid text: {each}." for each in strict]
            try:
                automaton = Automaton.compile(sandbox, 1.0, schema=audit.schema)
            except Refused as error:
                raise DecodingError(f"outlines-core refuses this schema: {error}") from None
            return Compiled(automaton, "outlines-core", "It was asked for.", tuple(warnings))
        why = TOO_LARGE
        if lax or strict:
            findings = "; ".join([*lax, *strict][:_NAMED])
            if len(lax + strict) > _NAMED:
                findings += "; and more"
            why = (
                f"outlines-core would {'admit invalid' if lax else 'refuse valid'} text: "
                f"{findings}."
            )
        elif not audit.large:
            try:
                automaton = Automaton.compile(sandbox, 0.5, schema=audit.schema)
                return Compiled(
                    automaton, "outlines-core", "It is exact for this schema.", tuple(warnings)
                )
            except TooLarge:
                pass
            except Refused as error:
                why = f"outlines-core refuses it: {error}"
        return Compiled(
            self._by_llguidance(sandbox, schema, warnings), "llguidance", why, tuple(warnings)
        )

    def _by_llguidance(self, sandbox: Sandbox, schema: Schema, warnings: list[str]) -> Parser:
        try:
            return _parser(sandbox, schema, lenient=self.backend == "llguidance")
        except Refused as error:
            # Its position is within our one line of Lark, and means nothing to the user.
            said = re.sub(r"^At line .*?: |failed to compile JSON schema: ", "", str(error))
        culprits = [
            (f"{key} at {path}", node, key)
            for path, node, _ in schemas.walk(schema)
            for key in node
            if key in ASSERTIONS
            and (
                f'"{key}"' in said
                or (key == "oneOf" and key in said)
                or (key in ("format", "pattern") and str(node[key]) in said)
            )
        ]
        places = [place for place, _, _ in culprits]
        if places and self.backend == "llguidance":
            for place, node, key in culprits:
                warnings.append(f"llguidance does not enforce {place}.")
                del node[key]
            return self._by_llguidance(sandbox, schema, warnings)
        if not places:
            raise DecodingError(f"llguidance refuses this schema: {said}")
        way = 'To go on without it, remove it or set the backend to "llguidance".'
        raise DecodingError(
            f"Neither backend can enforce {', '.join(places[:_NAMED])} "
            f"({said.partition(' Enable ')[0]}). {way}"
        )

    def faults(self, texts: Sequence[str]) -> list[str]:
        draft = schemas.draft_of(self.schema_)
        return list(Sandbox().run("by_schema", texts=texts, schema=self.schema_, draft=draft))

    def instruction(self) -> str:
        return f"Answer only with JSON that follows this schema: {json.dumps(self.schema_)}"


class AnyJson(Constraint):
    title, checker = "Any JSON", "the json module"
    type: str = "json"

    def build(self, sandbox: Sandbox) -> Compiled:
        return Compiled(
            _parser(sandbox, {}), "llguidance", "JSON nests, so no finite automaton holds it."
        )

    def faults(self, texts: Sequence[str]) -> list[str]:
        def fault(text: str) -> str:
            try:
                json.loads(text, parse_constant=int, parse_int=str)
            except (ValueError, RecursionError):
                return "it is not JSON"
            return ""

        return [fault(text) for text in texts]

    def instruction(self) -> str:
        return "Answer only with JSON."
