"""A grammar in Lark's syntax or in llama.cpp's GBNF."""

import re
from collections.abc import Sequence
from typing import Literal

from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.pasted import unwrapped
from engine.constraints.sandbox import Sandbox
from engine.errors import DecodingError
from engine.limits import Text

# Strings, comments and regexes, to skip them; then options, terminals, and {m,n}, which is ~m..n.
_EXTENSIONS = re.compile(
    r'"(?:\\.|[^"\\])*"|//.*|/(?:\\.|[^/\\])+/|'
    r"%llguidance .*|\b[A-Z][A-Z0-9_]*\b|\{ *(\d*)(,?) *(\d*) *\}"
)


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
