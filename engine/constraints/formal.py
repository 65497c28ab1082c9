"""Constraints that spell their language out: a regex, a list of choices, a grammar."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import Field, field_validator

from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.pasted import unwrapped
from engine.constraints.pattern import escaped, translate
from engine.constraints.regular import Automaton
from engine.constraints.sandbox import Refused, Sandbox, TooLarge
from engine.errors import DecodingError
from engine.limits import Text, bounded_text

TOO_LARGE = "Its automaton is too large to build whole, so llguidance builds only what a run meets."

# Strings, comments and regexes, to skip them; then options, terminals, and {m,n}, which is ~m..n.
_EXTENSIONS = re.compile(
    r'"(?:\\.|[^"\\])*"|//.*|/(?:\\.|[^/\\])+/|'
    r"%llguidance .*|\b[A-Z][A-Z0-9_]*\b|\{ *(\d*)(,?) *(\d*) *\}"
)


def _regular(sandbox: Sandbox, pattern: str, remark: str) -> Compiled:
    try:
        return Compiled(Automaton.compile(sandbox, 0.6, pattern=pattern), "outlines-core", remark)
    except (TooLarge, Refused):  # llguidance also gives the better message
        try:
            parser = Parser.compile(sandbox, f"start: /{pattern}/")
        except Refused as error:  # its position is one in our translation
            raise Refused(str(error).rpartition("error: ")[2]) from None
        return Compiled(parser, "llguidance", f"{TOO_LARGE} {remark}".strip())


class Regex(Constraint):
    title, source, checker = "Regex", "pattern", "the regex module"
    type: str = "regex"
    pattern: Text

    def build(self, sandbox: Sandbox) -> Compiled:
        remark = r"It must match the whole text. \d, \w and \s mean ASCII."
        return _regular(sandbox, translate(self.pattern), remark)

    def faults(self, texts: Sequence[str]) -> list[str]:
        return list(Sandbox().run("by_regex", texts=texts, pattern=translate(self.pattern)))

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


class Grammar(Constraint):
    title, source, checker = "Grammar", "text", "Lark's Earley parser"
    type: str = "grammar"
    text: Text
    syntax: Literal["lark", "gbnf"] = "lark"

    def build(self, sandbox: Sandbox) -> Compiled:
        text = unwrapped(self.text)
        if not text.strip():
            raise DecodingError("The grammar is empty.")
        if self.syntax == "lark" and re.search(r"^\s*[\w-]+\s*::=", text, re.MULTILINE):
            raise DecodingError("A rule with ::= is GBNF. Set the syntax to gbnf.")
        parser = Parser.compile(sandbox, text + "\n", gbnf=self.syntax == "gbnf")
        remark = (
            "A terminal takes all that it can and never gives any back, so keep neighbours "
            "distinct."
        )
        return Compiled(parser, "llguidance", remark, parser.warnings)

    def faults(self, texts: Sequence[str]) -> list[str]:
        parser = self.compiled().language
        assert isinstance(parser, Parser)
        longest = max(map(len, texts), default=0)

        def in_lark(found: re.Match[str]) -> str:
            low, comma, high = found.groups()
            if low is None and found[0][0].isalpha():
                # Lark refuses a terminal that can be empty, and in GBNF everything is a rule.
                return f"t_{found[0].lower()}" if self.syntax == "gbnf" else found[0]
            if low is None:
                return "" if found[0].startswith("%") else found[0]
            upper = f"..{high or max(longest, int(low or 0))}" if comma else ""
            return f"~{low or 0}{upper}"

        lark = _EXTENSIONS.sub(in_lark, parser.lark)
        return list(Sandbox().run("by_lark", texts=texts, text=lark))

    def instruction(self) -> str:
        return f"Answer only with text that follows this grammar:\n{unwrapped(self.text)}"
