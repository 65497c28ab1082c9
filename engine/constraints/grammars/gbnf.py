"""Reading GBNF, the grammar format of llama.cpp.

It has no lexer: a rule is made of characters, and any way of matching them counts. A few things
that llama.cpp refuses have only one possible meaning. They are read, with a warning.
"""

import re
from typing import NoReturn

from engine.constraints.grammars.expressions import (
    ANY,
    Characters,
    Choice,
    Expression,
    GrammarError,
    Reference,
    Repeat,
    Rules,
    Sequence,
    literal,
)
from engine.constraints.ranges import LAST, merged, outside

_NAME = r"[A-Za-z0-9_-]+"
_SPACE = r"(?:[ \t]|#[^\r\n]*)*+"
_LINES = r"(?:[ \t\r\n]|#[^\r\n]*)*+"
_COUNT = rf"\{{{_LINES}([0-9]+){_LINES}(,?){_LINES}([0-9]*){_LINES}\}}"
_SIGNS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_ESCAPES = {"t": "\t", "r": "\r", "n": "\n"} | {char: char for char in '\\"[]-'}
_HEX_DIGITS = {"x": 2, "u": 4, "U": 8}
_MOST_REPEATS = 2000  # in llama.cpp


def read_gbnf(text: str) -> Rules:
    return _Reader(text).grammar()


class _Reader:
    def __init__(self, text: str) -> None:
        self._text, self._at = text, 0
        self._rules = Rules(Reference("root"), {}, {})
        self._rule = ""  # the one being read
        self._references: dict[str, int] = {}  # where each name is first used
        # A string may hold a line break. If anything fails after one, that is the likelier cause.
        self._runaway: GrammarError | None = None

    def grammar(self) -> Rules:
        self._take(_LINES)
        while self._at < len(self._text):
            self._definition()
            self._take(_LINES)
        for name, offset in self._references.items():
            if name not in self._rules.bodies:
                self._fail(f"The rule {name} is used, but never defined.", offset)
        if "root" not in self._rules.bodies:
            raise GrammarError("The grammar has no rule named root, which is where GBNF starts.")
        self._rules.warnings = list(dict.fromkeys(self._rules.warnings))
        return self._rules

    def _definition(self) -> None:
        if not (name := self._take(_NAME)):
            self._fail("Expected the name of a rule. To go on over several lines, use brackets.")
        self._rule = name[0]
        self._take(_SPACE)
        if not self._take("::="):
            self._fail(f"Expected ::= after the name {self._rule}.")
        if "_" in self._rule:
            self._warn("has an underscore in its name, which llama.cpp refuses")
        if self._rule in self._rules.bodies:
            self._warn("is defined twice. The last definition counts, as in llama.cpp")
        self._take(_LINES)
        start = self._at
        self._rules.bodies[self._rule] = self._alternatives(_SPACE)
        self._rules.sources[self._rule] = self._text[start : self._at].strip()
        if not self._take(r"[\r\n]|\Z"):
            char = self._text[self._at]
            if self._text.startswith("::=", self._at):
                self._fail("A new rule begins here, but the one before it has not ended.")
            self._fail(f"{char!r} cannot stand here. Literal text goes in double quotes.")

    def _alternatives(self, space: str) -> Expression:
        """Inside brackets `space` includes line breaks. Outside them a line break ends the rule."""
        found = [self._sequence(space)]
        while bar := self._take(rf"{_LINES}\|"):
            if bar[0] != "|":
                self._warn("has a line that starts with |, which llama.cpp takes only in brackets")
            self._take(_LINES)
            found.append(self._sequence(space))
        return Choice(tuple(found))

    def _sequence(self, space: str) -> Expression:
        parts: list[Expression] = []
        while True:
            start = self._at
            if counts := self._counts():
                if not parts:
                    self._fail("There is nothing to repeat.", start)
                parts[-1] = Repeat(parts[-1], *counts)
            elif part := self._element():
                parts.append(part)
            else:
                return Sequence(tuple(parts))
            self._take(space)

    def _counts(self) -> tuple[int, int | None] | None:
        start = self._at
        if sign := self._take(r"[*+?]"):
            return _SIGNS[sign[0]]
        if not self._text.startswith("{", start):
            return None
        if not (count := self._take(_COUNT)) or (count[3] and not count[2]):
            self._fail("A count is written {3}, {3,} or {0,3}.", start)
        if max(len(count[1]), len(count[3])) > 9:
            self._fail("This count is too large.", start)
        least = int(count[1])
        most = int(count[3]) if count[3] else None if count[2] else least
        if most is not None and most < least:
            self._fail("This count runs backwards.", start)
        if (most or least) >= _MOST_REPEATS:
            self._warn(
                f"has a count of {_MOST_REPEATS:,} or more, which llama.cpp does not enforce"
            )
        return least, most

    def _element(self) -> Expression | None:
        start = self._at
        if self._take('"'):
            chars = []
            while not self._take('"'):
                chars.append(self._character("quotation mark", start))
            return literal("".join(chars))
        if opening := self._take(r"\[\^?"):
            return self._set(start, negated=opening[0] == "[^")
        if self._take(rf"\({_LINES}"):
            group = self._alternatives(_LINES)
            if self._take(r"\)"):
                return group
            if self._at == len(self._text) or self._text.startswith("::=", self._at):
                self._fail("This bracket is never closed.", start)
            self._fail(f"{self._text[self._at]!r} cannot stand here. Expected a closing bracket.")
        if name := self._take(_NAME):
            self._references.setdefault(name[0], start)
            return Reference(name[0])
        if self._take("!?<"):
            self._fail(
                "A grammar cannot name a token. Put text in double quotes; an end token is "
                "allowed wherever the text may stop.",
                start,
            )
        return ANY if self._take(r"\.") else None

    def _set(self, start: int, negated: bool) -> Expression:
        ranges = []
        while not self._take(r"\]"):
            at = self._at
            low = high = self._character("square bracket", start)
            if self._take(r"-(?!\])"):
                high = self._character("square bracket", start)
            if low <= high:
                ranges.append((ord(low), ord(high)))
            else:
                written = self._text[at : self._at]
                self._warn(f"has the range {written}, which runs backwards and matches nothing")
        if self._text[start : self._at] == "[]":
            return Sequence(())  # as in llama.cpp
        if self._text[start : self._at] == "[^]":
            self._warn("has [^], which is read as any character. For llama.cpp, write a dot")
        return Characters(outside(ranges) if negated else outside(outside(merged(ranges))))

    def _character(self, opened: str, start: int) -> str:
        at = self._at
        if not (found := self._take(r"(?s)\\.|[^\\]")):
            self._fail(f"This {opened} is never closed.", start)
        if found[0] == "\n" and not self._runaway:
            self._runaway = GrammarError(f"This {opened} is not closed on its line.", start)
        if len(found[0]) == 1:
            return found[0]
        letter = found[0][1]
        if letter in _ESCAPES:
            return _ESCAPES[letter]
        if letter not in _HEX_DIGITS:
            self._fail(f"GBNF has no escape {found[0]}.", at)
        if not (digits := self._take(f"[0-9A-Fa-f]{{{_HEX_DIGITS[letter]}}}")):
            self._fail(f"{found[0]} needs {_HEX_DIGITS[letter]} hexadecimal digits.", at)
        if int(digits[0], 16) > LAST:
            self._fail("There is no such character.", at)
        return chr(int(digits[0], 16))

    def _take(self, pattern: str) -> re.Match[str] | None:
        if found := re.compile(pattern).match(self._text, self._at):
            self._at = found.end()
        return found

    def _warn(self, fault: str) -> None:
        self._rules.warnings.append(f"The rule {self._rule} {fault}.")

    def _fail(self, message: str, offset: int | None = None) -> NoReturn:
        raise self._runaway or GrammarError(message, self._at if offset is None else offset)
