"""A Lark terminal's regex as an expression. Python's own parser reads it, as it does for Lark."""

import array
import functools
import re
import sys
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, Literal

from engine.constraints.grammars.expressions import (
    ANY,
    After,
    Characters,
    Choice,
    Expression,
    GrammarError,
    NotBefore,
    Repeat,
    Sequence,
)
from engine.constraints.ranges import LAST, Ranges, outside

_NEWLINE = Characters(((10, 10),))
_UNSUPPORTED = {
    "GROUPREF": "a backreference",
    "GROUPREF_EXISTS": "a conditional group",
    "ATOMIC_GROUP": "an atomic group",
    "POSSESSIVE_REPEAT": "a possessive repeat",
}


class Terminal:
    """Lark takes the one match that `re.match` finds, so the regex's preferences are kept.

    With `gives_back`, a greedy repeat may also stop early. A warning or an error is a sentence
    that lacks its subject, which is the terminal.
    """

    def __init__(self, pattern: str, gives_back: bool = False) -> None:
        self._gives_back = gives_back
        self.warnings: list[str] = []
        parsed = _parser.parse(pattern)
        self.expression = self._sequence(parsed, parsed.state.flags)

    def _sequence(self, parts: Any, flags: int) -> Expression:
        found = tuple(self._part(kind, value, flags) for kind, value in parts)
        return found[0] if len(found) == 1 else Sequence(found)

    def _part(self, kind: Any, value: Any, flags: int) -> Expression:
        match kind.name:
            case "LITERAL" | "NOT_LITERAL" | "ANY" | "IN":
                members = tuple(value) if kind.name == "IN" else value
                return Characters(_characters(kind, members, flags))
            case "SUBPATTERN":
                _, added, removed, parts = value
                return self._sequence(parts, _compiler._combine_flags(flags, added, removed))
            case "BRANCH":
                return Choice(tuple(self._sequence(each, flags) for each in value[1]), ordered=True)
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, parts = value
                greedy: Literal["most"] | None = None if self._gives_back else "most"
                return Repeat(
                    self._sequence(parts, flags),
                    least,
                    None if most == _parser.MAXREPEAT else most,
                    "fewest" if kind.name == "MIN_REPEAT" else greedy,
                )
            case "ASSERT" | "ASSERT_NOT":
                direction, parts = value
                body = self._sequence(parts, flags)
                return self._lookaround(body, direction < 0, kind.name == "ASSERT_NOT")
            case "AT":
                return _anchor(value.name, flags)
            case "FAILURE":
                return Characters(())
        feature = _UNSUPPORTED.get(kind.name, kind.name)
        raise GrammarError(f"has {feature}, which is not supported.")

    def _lookaround(self, body: Expression, behind: bool, negated: bool) -> Expression:
        if not behind:
            return NotBefore(body) if negated else _before(body)
        if isinstance(body, Characters):
            return After(body.ranges, negated)
        self.warnings.append(
            "looks behind by more than one character. The mask leaves that condition out, so it "
            "can differ from Lark there."
        )
        return Sequence(())


def _before(body: Expression) -> Expression:
    return NotBefore(NotBefore(body))


def _anchor(name: str, flags: int) -> Expression:
    start, end, lines = After(ANY.ranges, negated=True), NotBefore(ANY), flags & re.MULTILINE
    if name.startswith("AT_BEGINNING"):
        return (
            Choice((start, After(_NEWLINE.ranges))) if lines and name == "AT_BEGINNING" else start
        )
    if name == "AT_END":
        return Choice((end, _before(_NEWLINE if lines else Sequence((_NEWLINE, end)))))
    if name == "AT_END_STRING":
        return end
    word = Characters(_matching(re.compile(r"\w+", flags & re.ASCII)))
    ahead = (NotBefore(word), _before(word))
    after_word, after_other = ahead if name == "AT_BOUNDARY" else ahead[::-1]
    return Choice(
        (
            Sequence((After(word.ranges), after_word)),
            Sequence((After(word.ranges, negated=True), after_other)),
        )
    )


@functools.cache
def _characters(kind: Any, value: Any, flags: int) -> Ranges:
    """What one character's place in a regex admits. For cases and classes, `re` is asked."""
    if kind.name == "ANY":
        return outside(() if flags & re.DOTALL else _NEWLINE.ranges)
    members = value if kind.name == "IN" else [(_parser.LITERAL, value)]
    kinds = {member.name for member, _ in members}
    if flags & re.IGNORECASE or "CATEGORY" in kinds:
        one = _parser.SubPattern(_parser.State(), [(kind, value)])
        many = [(_parser.MAX_REPEAT, (0, _parser.MAXREPEAT, one))]
        return _matching(_compiler.compile(_parser.SubPattern(one.state, [*one, *many]), flags))
    listed = [at if each.name == "RANGE" else (at, at) for each, at in members if at is not None]
    negated = kind.name == "NOT_LITERAL" or "NEGATE" in kinds
    return outside(listed) if negated else outside(outside(listed))


@functools.cache
def _matching(run: re.Pattern[str]) -> Ranges:
    return outside(outside((found.start(), found.end() - 1) for found in run.finditer(_unicode())))


@functools.cache
def _unicode() -> str:
    """Every code point, in order."""
    codes = array.array("I", range(LAST + 1)).tobytes()
    return codes.decode(f"utf-32-{sys.byteorder[0]}e", "surrogatepass")
