"""JSON: any value, or one that a schema admits."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from engine.constraints import schema as schemas
from engine.constraints.audit import ASSERTIONS
from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.formal import TOO_LARGE
from engine.constraints.jsontext import Cause, finished_part, syntax_error
from engine.constraints.language import Check, Language
from engine.constraints.regular import Automaton
from engine.constraints.sandbox import Interrupted, Refused, Sandbox, TooLarge
from engine.constraints.spelling import spelling_cause
from engine.constraints.subschemas import PLACE, Schema, walk
from engine.errors import DecodingError

_WHITESPACE = r"[ \t\r\n]{1,20}"
_NAMED = 3  # findings in a sentence


def _parser(sandbox: Sandbox, schema: Schema, lenient: bool = False) -> Parser:
    options = {"whitespace_pattern": _WHITESPACE, "lenient": lenient}
    return Parser.compile(sandbox, f"start: %json {json.dumps({**schema, 'x-guidance': options})}")


def _explained(text: str, refused: Check, cause: Cause | None, language: Language) -> Check:
    """`refused`, moved to what makes `text` invalid or, if nothing does, to its spelling."""
    assert refused.position is not None
    if cause is None:
        if (cause := spelling_cause(text, refused.position, language)) is None:
            message = f"It is valid, but the mask is stricter than the schema. {refused.message}"
            return refused.model_copy(update={"message": message})
        lead = (
            f"It is valid, and only its spelling is refused, at character {cause.position + 1:,}:"
        )
    elif cause.position < len(text):
        lead = f"Rejected at character {cause.position + 1:,}:"
    elif text[refused.position : refused.position + 1].strip():
        return refused  # an unfinished text, which has gone wrong before its end
    else:
        lead = f"It ends too soon, after character {len(text):,}, so"
    return Check(
        accepted=False,
        position=cause.position,
        character=text[cause.position : cause.position + 1] or None,
        expected=refused.expected if cause.position == refused.position else "",
        message=f"{lead} {cause.reason}.",
        span=None if cause.end is None else (cause.position, cause.end),
    )


class JsonSchema(Constraint):
    """`auto` takes outlines-core where it is exact, and llguidance otherwise."""

    model_config = ConfigDict(serialize_by_alias=True)
    title, source, checker = "JSON Schema", "schema", "jsonschema"
    type: str = "json_schema"
    # `schema` is taken by a method of pydantic's.
    schema_: Annotated[dict[str, Any], BeforeValidator(schemas.read)] = Field(alias="schema")
    backend: Literal["auto", "outlines", "llguidance"] = "auto"

    def build(self, sandbox: Sandbox) -> Compiled:
        ready = sandbox.run("schemas.prepared", schema=self.schema_, backend=self.backend)
        warnings, impossible = sorted(set(ready["warnings"])), ready["impossible"]
        if self.schema_ and not self.schema_.keys() & ASSERTIONS:
            start = '{"type": "object", "properties": {…}}'
            if "components" in self.schema_:
                start = '{"$ref": "#/components/schemas/…", "components": {…}}'
            warnings.append(
                "No keyword of this schema restricts anything, so any JSON passes. A schema "
                f"starts like {start}."
            )

        def done(language: Language, why: str) -> Compiled:
            said = " ".join([why, *[*impossible, *ready["remarks"]][:_NAMED]])
            if isinstance(language, Automaton):
                return Compiled(language, "outlines-core", said, tuple(warnings))
            return Compiled(language, "llguidance", said, tuple(warnings))

        lax, strict = ready["lax"], ready["strict"]
        if self.backend == "llguidance":
            warnings += [f"llguidance does not enforce {place}." for place in ready["unenforced"]]
            parser = self._by_llguidance(sandbox, ready["llguidance"], warnings, impossible)
            warnings += [f"llguidance does not enforce this: {each}" for each in parser.warnings]
            return done(parser, "It was asked for.")
        if self.backend == "outlines":
            warnings += [f"outlines-core may admit invalid text: {each}." for each in lax]
            warnings += [f"outlines-core refuses some valid text: {each}." for each in strict]
            try:
                automaton = Automaton.compile(sandbox, 1.0, schema=ready["outlines"])
            except Refused as error:
                raise DecodingError(f"outlines-core refuses this schema: {error}") from None
            return done(automaton, "It was asked for.")
        for place, reason in ready["unenforced"].items():
            raise _unenforceable([place], reason)
        why = TOO_LARGE
        if lax or strict:
            findings = "; ".join([*lax, *strict][:_NAMED])
            if len(lax + strict) > _NAMED:
                findings += "; and more"
            why = (
                f"outlines-core would {'admit invalid' if lax else 'refuse valid'} text: "
                f"{findings}."
            )
        elif ready["outlines"] is not None:
            try:
                automaton = Automaton.compile(sandbox, 0.5, schema=ready["outlines"])
                return done(automaton, "It is exact for this schema.")
            except TooLarge:
                pass
            except Refused as error:
                why = f"outlines-core refuses it: {error}"
        return done(self._by_llguidance(sandbox, ready["llguidance"], warnings, impossible), why)

    def _by_llguidance(
        self, sandbox: Sandbox, schema: Schema, warnings: list[str], impossible: list[str]
    ) -> Parser:
        try:
            return _parser(sandbox, schema, lenient=self.backend == "llguidance")
        except Refused as error:
            # Its position is within our one line of Lark, and means nothing to the user.
            said = re.sub(r"^At line .*?: |failed to compile JSON schema: ", "", str(error))
        if said.startswith("Unsatisfiable"):
            raise _unsatisfiable(said, impossible)
        if re.match("Failed to generate regex for (float|integer) range", said):
            raise DecodingError(
                "A number's bounds are too far from zero for llguidance, which counts in 64 bits. "
                "Use bounds of up to 18 digits."
            )
        culprits = [
            (f"{key} at {node.get(PLACE, path)}", node, key)
            for path, node, _ in walk(schema)
            for key in node
            if key in ASSERTIONS
            and (
                f'"{key}"' in said
                or (key == "oneOf" and key in said)
                or (key in ("format", "pattern") and str(node[key]) in said)
            )
        ]
        places = list(dict.fromkeys(place for place, _, _ in culprits))
        if said.startswith("Unable to determine if regex is empty"):
            said = "the conditions on a string are too large for llguidance to combine"
        if places and self.backend == "llguidance":
            warnings += [f"llguidance does not enforce {place}." for place in places]
            for _, node, key in culprits:
                del node[key]
            return self._by_llguidance(sandbox, schema, warnings, impossible)
        if not places:
            raise DecodingError(f"llguidance refuses this schema: {said}")
        raise _unenforceable(places, said.partition(" Enable ")[0])

    def explained(self, text: str, refused: Check) -> Check:
        part, closers = finished_part(text) if refused.character else ("", "")
        texts = [text, part + closers] if closers else [text]
        try:
            found = Sandbox().run("schemas.causes", texts=texts, schema=self.schema_)
        except (TooLarge, Refused, Interrupted):
            return refused
        cause, in_part = (each and Cause(*each) for each in (found[0], found[-1]))
        # A text that ends too soon may already hold a whole value that is wrong.
        is_unfinished = cause and cause.position == len(text)
        if is_unfinished and in_part and in_part.end and in_part.end <= len(part):
            cause = in_part
        return _explained(text, refused, cause, self.compiled().language)

    def faults(self, texts: Sequence[str]) -> list[str]:
        return list(Sandbox().run("by_schema", texts=texts, schema=self.schema_))

    def instruction(self) -> str:
        return f"Answer only with JSON that follows this schema: {json.dumps(self.schema_)}"


def _unsatisfiable(said: str, impossible: list[str]) -> DecodingError:
    reason = said.removeprefix("Unsatisfiable schema: ").rstrip(".")
    if reason.startswith("Regex is empty"):  # the rest is llguidance's own notation
        if impossible:
            return DecodingError(" ".join(["No text can match this schema.", *impossible[:_NAMED]]))
        reason = "the patterns, formats and lengths of a string exclude one another"
    lead = f"No text can match this schema: {reason}."
    return DecodingError(" ".join([lead, *impossible[:_NAMED]]))


def _unenforceable(places: list[str], reason: str) -> DecodingError:
    return DecodingError(
        f"Neither backend can enforce {', '.join(places[:_NAMED])} ({reason}). "
        'To go on without it, remove it or set the backend to "llguidance".'
    )


class AnyJson(Constraint):
    title, checker = "Any JSON", "the json module"
    type: str = "json"

    def build(self, sandbox: Sandbox) -> Compiled:
        return Compiled(
            _parser(sandbox, {}), "llguidance", "JSON nests, so no finite automaton holds it."
        )

    def explained(self, text: str, refused: Check) -> Check:
        try:
            return _explained(text, refused, syntax_error(text), self.compiled().language)
        except RecursionError:
            return refused

    def faults(self, texts: Sequence[str]) -> list[str]:
        try:
            return [cause.reason if cause else "" for cause in map(syntax_error, texts)]
        except RecursionError:
            raise TooLarge("The text is nested too deeply for the json module.") from None

    def instruction(self) -> str:
        return "Answer only with JSON."
