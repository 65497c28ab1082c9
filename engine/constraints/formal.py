"""Constraints that spell their language out: a regex, or a list of choices."""

import contextlib
import re
from collections.abc import Sequence

from pydantic import Field, field_validator

from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.pasted import unwrapped
from engine.constraints.pattern import Part, escaped, joined, repeated_groups, whole_text_parts
from engine.constraints.quoting import source_of
from engine.constraints.regular import Automaton
from engine.constraints.sandbox import Refused, Sandbox, TooLarge
from engine.limits import LIMITS, Text, bounded_text

TOO_LARGE = "Its automaton is too large to build whole, so llguidance builds only what a run meets."


def _regular(sandbox: Sandbox, pattern: str, remark: str) -> Compiled:
    try:
        return Compiled(Automaton.compile(sandbox, 0.6, pattern=pattern), "outlines-core", remark)
    except (TooLarge, Refused):  # llguidance also gives the better message
        return _by_llguidance(sandbox, f"/{pattern}/", remark)


def _by_llguidance(sandbox: Sandbox, terminal: str, remark: str) -> Compiled:
    try:
        parser = Parser.compile(sandbox, f"start: TEXT\nTEXT: {terminal}")
    except Refused as error:  # its position is one in our translation
        said = str(error).rpartition("error: ")[2]
        raise Refused(re.sub(r"^At line \d+, column \d+: ", "", said)) from None
    return Compiled(parser, "llguidance", f"{TOO_LARGE} {remark}".strip())


def _inner_assertion(parts: list[Part]) -> Part | None:
    """The first word boundary, or the first lookahead that can follow a character."""
    has_begun, repeated = False, repeated_groups([p for p in parts if not p.looks_around])
    for part in parts:
        if part.kind == "boundary" or (has_begun and part.kind == "ahead"):
            return part
        has_begun |= (part.kind == "atom" or part.at in repeated) and not part.in_lookahead
    return None


class Regex(Constraint):
    title, source, checker = "Regex", "pattern", "the regex module"
    type: str = "regex"
    pattern: Text

    def build(self, sandbox: Sandbox) -> Compiled:
        remark = r"It must match the whole text. \d, \w and \s mean ASCII."
        source = source_of(self.pattern)
        parts = whole_text_parts(source)
        if not any(part.looks_around for part in parts):
            return _regular(sandbox, joined(parts), remark)
        inner = _inner_assertion(parts)
        try:
            found = sandbox.run(
                "regular.with_assertions",
                0.9 if inner else 0.6,
                most=LIMITS.automaton_states,
                pasted=self.pattern,
            )
        except TooLarge:
            found = {}
            with contextlib.suppress(TooLarge):
                found = sandbox.run(
                    "regular.as_terminal", most=LIMITS.automaton_states, pasted=self.pattern
                )
            if "terminal" in found:
                return _by_llguidance(sandbox, found["terminal"], remark)
            asserting = [part for part in parts if part.looks_around]
            blamed = (part for part in asserting if part.at == found.get("culprit"))
            culprit = next(blamed, inner or asserting[0])
            name = "word boundary" if culprit.kind == "boundary" else "lookahead"
            raise source.fault(
                "The pattern's automaton is too large to build whole. Without it a lookahead is "
                "enforced only at the start, or if it looks no further than the piece after it. "
                f"Use smaller counts, or remove the {name}",
                culprit.at,
            ) from None
        how = "The automata of the pieces between its lookaheads and word boundaries are joined."
        return Compiled(Automaton(**found), "outlines-core", f"{remark} {how}")

    def faults(self, texts: Sequence[str]) -> list[str]:
        source = source_of(self.pattern)
        return list(Sandbox().run("by_regex", texts=texts, pattern=source.text, flags=source.flags))

    def instruction(self) -> str:
        return (
            f"Answer only with text that matches this regular expression: {unwrapped(self.pattern)}"
        )


class OneOf(Constraint):
    title, source = "Choice", "options"
    type: str = "choice"
    options: tuple[str, ...] = Field(min_length=1)

    @field_validator("options")
    @classmethod
    def _small_enough(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        bounded_text("|".join(options))
        return options

    def build(self, sandbox: Sandbox) -> Compiled:
        return _regular(sandbox, "|".join(map(escaped, self.options)), "")

    def faults(self, texts: Sequence[str]) -> list[str]:
        return ["" if text in self.options else "it is none of the options" for text in texts]

    def instruction(self) -> str:
        return f"Answer with exactly one of these and nothing else: {', '.join(self.options)}"
