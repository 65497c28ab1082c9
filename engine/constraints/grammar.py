"""A grammar in Lark's syntax or in llama.cpp's GBNF."""

import re
from collections.abc import Sequence
from typing import Any, Literal

from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.pasted import line_and_column, unwrapped, unwrapped_span
from engine.constraints.regular import Automaton
from engine.constraints.sandbox import Refused, Sandbox
from engine.constraints.scannerless import Earley
from engine.errors import DecodingError
from engine.limits import LIMITS, Text

_MEANINGS = {
    "gbnf": "It means what it means in llama.cpp.",
    "lark": "It means what it means in Lark, where a terminal takes the one match that its regex "
    "finds.",
}


class Grammar(Constraint):
    title, source, checker = "Grammar", "text", "a second parser"
    type: str = "grammar"
    text: Text
    syntax: Literal["lark", "gbnf"] = "lark"

    def build(self, sandbox: Sandbox) -> Compiled:
        text = unwrapped(self.text)
        if not text.strip():
            raise DecodingError("The grammar is empty.")
        if self.syntax == "lark" and re.search(r"^[ \t]*[\w-]+[ \t]*::=", text, re.MULTILINE):
            raise DecodingError("A rule with ::= is GBNF. Set the syntax to gbnf.")
        if self.syntax == "gbnf" and "::=" not in text and re.search(r"\bstart *:", text):
            raise DecodingError("A rule with a colon is Lark's. Set the syntax to lark.")
        limits = {"most_edges": LIMITS.grammar_edges, "most_states": LIMITS.automaton_states}
        found = sandbox.run("grammars.compile_grammar", text=text, syntax=self.syntax, **limits)
        if "fault" in found:
            return self._in_llguidances_dialect(sandbox, found)
        meaning, warnings = _MEANINGS[self.syntax], tuple(found["warnings"])
        if "automaton" in found:
            why = f"{meaning} It has no recursion, so it has an automaton."
            return Compiled(Automaton(**found["automaton"]), "earley", why, warnings)
        reason = "It is recursive" if found["recursive"] else "Its automaton is too large to build"
        why = f"{meaning} {reason}, so it is parsed as it is written."
        return Compiled(Earley(**found["parser"]), "earley", why, warnings)

    def _in_llguidances_dialect(self, sandbox: Sandbox, failure: dict[str, Any]) -> Compiled:
        """llguidance adds to Lark's syntax, as with `%json` and `&`, and takes larger counts."""
        fault = self._located(failure["fault"], failure["offset"])
        if self.syntax == "gbnf" or failure["kind"] == "GrammarError":
            raise DecodingError(fault)
        try:
            parser = Parser.compile(sandbox, unwrapped(self.text) + "\n")
        except Refused as error:
            # Lark's complaint is the clearer one, unless the text is meant for llguidance.
            has_directive = re.search(r"%(json|regex|llguidance|lark)\b", self.text)
            is_its_dialect = has_directive or re.search("too wide|special token", str(error))
            raise DecodingError(self._relocated(str(error)) if is_its_dialect else fault) from None
        warning = (
            f"It is read in llguidance's dialect, because it cannot be read as Lark. {fault} In "
            "that dialect all terminals compete for the longest match, a lazy repeat is greedy, "
            "and %ignore does not apply at the ends."
        )
        why = "Only llguidance can read it."
        return Compiled(parser, "llguidance", why, (warning, *parser.warnings))

    def _located(self, message: str, offset: int | None) -> str:
        if offset is None:
            return message
        typed, start, _ = unwrapped_span(self.text)
        char = typed[start + offset : start + offset + 1]
        if not char.isprintable() and char not in "\t\r\n":  # a no-break space, for one
            message = f"The invisible character U+{ord(char):04X} stands here. Remove it."
        return f"At {line_and_column(typed, start + offset)}: {message}"

    def _relocated(self, message: str) -> str:
        """llguidance's message, with its place counted in the text as it was typed."""
        if not (place := re.match(r"At line (\d+), column (\d+): ", message)):
            return message
        text, line, column = unwrapped(self.text), int(place[1]), int(place[2])
        offset = sum(len(each) + 1 for each in text.split("\n")[: line - 1]) + column - 1
        return self._located(message[place.end() :], min(offset, len(text)))

    def faults(self, texts: Sequence[str]) -> list[str]:
        text = unwrapped(self.text)
        if self.syntax == "gbnf":
            return list(Sandbox().run("derivations.by_gbnf", texts=texts, text=text))
        compiled = self.compiled()
        if is_dialect := compiled.backend == "llguidance":
            text = _without_extensions(text, max(map(len, texts), default=0))
        # Lark's default lexer judges it, unless a warning has said that it is read in another way.
        gives_back = any('lexer="dynamic_complete"' in each for each in compiled.warnings)
        lexer = "dynamic_complete" if gives_back or is_dialect else "dynamic"
        options: dict[str, Any] = {"text": text, "lexer": lexer, "rust_sets": is_dialect}
        return list(Sandbox().run("derivations.by_lark", texts=texts, **options))

    def instruction(self) -> str:
        return f"Answer only with text that follows this grammar:\n{unwrapped(self.text)}"


def _without_extensions(text: str, longest: int) -> str:
    """Without llguidance's options and with Lark's counts, which is often all that Lark needs."""

    def in_lark(found: re.Match[str]) -> str:
        low, comma, high = found.groups()
        if low is None:
            return "" if found[0].startswith("%") else found[0]
        return f"~{low or 0}" + (f"..{high or max(longest, int(low or 0))}" if comma else "")

    skipped = r'"(?:\\.|[^"\\])*"|//.*|/(?:\\.|[^/\\])+/'  # strings, comments and regexes
    return re.sub(rf"{skipped}|%llguidance .*|\{{ *(\d*)(,?) *(\d*) *\}}", in_lark, text)
