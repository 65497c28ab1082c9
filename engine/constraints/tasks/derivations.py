"""Checking a text against a grammar. Nothing here shares code with the masks' reading of it."""

import functools
import re
import sys
from collections.abc import Callable

import lark
import regex

from engine.constraints.grammars.lark_rules import bundled_only

_NOT_DERIVED = "the grammar does not derive it"
_GBNF = r"""
start: rule+
rule: HEAD choice
choice: sequence ("|" sequence)*
sequence: item*
?item: STRING | SET | NAME | DOT | "(" choice ")" | item REPEAT -> repeat
HEAD.2: /[\w-]+[ \t]*::=/
NAME: /[\w-]+/
STRING: /"(\\.|[^"\\])*"/s
SET: /\[(\\.|[^\]\\])*\]/s
DOT: "."
REPEAT: /[*+?]|\{[^}]*\}/
%ignore /\s+|#[^\r\n]*/
"""
_CHARACTER = r"\\x..|\\u.{4}|\\U.{8}|\\.|."
Places = frozenset[int]


def by_lark(
    texts: list[str], text: str, lexer: str = "dynamic_complete", rust_sets: bool = False
) -> list[str]:
    """With `rust_sets`, a regex may have the classes and intersections that llguidance reads."""
    options = {"regex": True, "g_regex_flags": regex.V1} if rust_sets else {}
    parser = lark.Lark(
        text, lexer=lexer, ambiguity="forest", import_paths=[bundled_only], **options
    )

    def fault(text: str) -> str:
        try:
            parser.parse(text)
        except lark.UnexpectedInput:
            return _NOT_DERIVED
        except RuntimeError as error:  # Lark 1.3 raises it for some texts that it parses twice
            if "multiple start symbol items" not in str(error):
                raise
        return ""

    return [fault(each) for each in texts]


def by_gbnf(texts: list[str], text: str) -> list[str]:
    sys.setrecursionlimit(1_000_000)  # a rule that is recursive on the right nests with the text
    definitions = lark.Lark(_GBNF, parser="lalr").parse(text).find_data("rule")
    pairs = (each.children for each in definitions)
    rules = {str(head).removesuffix("::=").strip(): body for head, body in pairs}
    return ["" if _Derivation(rules, each).succeeds() else _NOT_DERIVED for each in texts]


class _Derivation:
    """GBNF by its definition: a part leads from the places where it begins to where it ends."""

    def __init__(self, rules: dict[str, lark.Tree[lark.Token] | lark.Token], text: str) -> None:
        self._rules, self._text = rules, text
        self._ends: dict[tuple[str, int], Places] = {}
        self._open: dict[tuple[str, int], bool] = {}  # whether each is still being worked out
        self._is_circular = False

    def succeeds(self) -> bool:
        """Recursion on the left uses its own result, so that is repeated until nothing is added."""
        while True:
            before, self._open = dict(self._ends), {}
            if len(self._text) in self._rule("root", 0):
                return True
            if not self._is_circular or self._ends == before:
                return False

    def _rule(self, name: str, start: int) -> Places:
        if (key := (name, start)) not in self._open:
            self._open[key] = True
            self._ends[key] = self._part(self._rules[name], frozenset([start]))
            self._open[key] = False
        self._is_circular |= self._open[key]
        return self._ends.get(key, frozenset())

    def _part(self, part: lark.Tree[lark.Token] | lark.Token, starts: Places) -> Places:
        ends = set[int]()
        if not starts:
            return starts
        if isinstance(part, lark.Token):
            for start in starts:
                if part.type == "NAME":
                    ends |= self._rule(part, start)
                elif (end := _matcher(part.type, part.value)(self._text, start)) is not None:
                    ends.add(end)
        elif part.data == "choice":
            for alternative in part.children:
                ends |= self._part(alternative, starts)
        elif part.data == "sequence":
            for each in part.children:
                starts = self._part(each, starts)
            return starts
        else:
            body, (least, most) = part.children[0], _counts(str(part.children[1]))
            for _ in range(least):
                starts = self._part(body, starts)
            ends |= starts
            while starts and (least := least + 1) <= most:
                starts = self._part(body, starts) - ends
                ends |= starts
        return frozenset(ends)


def _counts(written: str) -> tuple[int, float]:
    braced = {"*": "0,", "+": "1,", "?": "0,1"}.get(written, re.sub(r"#.*|[{}\s]", "", written))
    least, comma, most = braced.partition(",")
    return int(least), float(most or "inf") if comma else int(least)


@functools.cache
def _matcher(kind: str, written: str) -> Callable[[str, int], int | None]:
    """Where a string, a set or a dot ends if it begins at a place of a text."""
    if kind == "STRING" or written == "[]":
        wanted = "".join(map(_unescaped, re.findall(_CHARACTER, written[1:-1], re.DOTALL)))
        return lambda text, at: at + len(wanted) if text.startswith(wanted, at) else None
    negated, members = kind == "DOT" or written[1] == "^", written[1:-1].removeprefix("^")
    pairs = re.findall(f"({_CHARACTER})(?:-({_CHARACTER}))?", members, re.DOTALL)
    ranges = [(_unescaped(low), _unescaped(high or low)) for low, high in pairs]

    def one_character(text: str, at: int) -> int | None:
        fits = at < len(text) and any(low <= text[at] <= high for low, high in ranges) != negated
        return at + 1 if fits else None

    return one_character


def _unescaped(written: str) -> str:
    is_as_in_python = len(written) > 1 and written[1] in "xuUtrn"
    return written.encode().decode("unicode_escape") if is_as_in_python else written[-1]
