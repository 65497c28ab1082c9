"""Conditions on a string, as the regexes with no assertion that llguidance takes.

A condition is a term that matches no character, at the string's start. So conditions in a row must
all hold, and a negative lookahead denies one.
"""

import functools
from typing import Any

from engine.constraints.elimination import regex_of
from engine.constraints.lookaround import determinised
from engine.constraints.pattern import parts_of
from engine.constraints.quoting import Source
from engine.constraints.rewriting import Findings
from engine.constraints.subschemas import PLACE, Schema, demand
from engine.constraints.tasks.regular import automaton
from engine.constraints.terms import (
    ANYTHING,
    END,
    START,
    Concatenation,
    Lookahead,
    Term,
    concatenated,
    leading_lookaheads,
    plain,
    tree_of,
)
from engine.errors import DecodingError, quoted

NOTHING = r"[^\s\S]"
_MOST_STATES = 2000
_TOO_LARGE = "without its lookaheads and word boundaries it is too large to write"


def rewrite_patterns(node: Schema, findings: Findings) -> None:
    key = "pattern"
    try:
        if tree := _unless_plain(node.get(key)):
            demand(
                node, *({key: pattern_of(each), PLACE: node[PLACE]} for each in _conditions(tree))
            )
            del node[key]
        key = "patternProperties"
        if members := node.get(key):
            node[key] = {
                pattern_of(found(pattern)) if _unless_plain(pattern) else pattern: each
                for pattern, each in members.items()
            }
    except (MemoryError, ValueError) as error:
        findings.unenforced[f"{key} at {node[PLACE]}"] = str(error).rstrip(".") or _TOO_LARGE
        del node[key]


class _InSchema(Source):
    def fault(self, what: str, at: int) -> DecodingError:
        """It gives no line and column, which the editor would take for the schema's."""
        near = quoted(self.typed[at : at + 16])
        return DecodingError(f"{what} at character {at + 1} of the pattern: {near}.")


def tree_in_schema(pattern: str) -> Term:
    return tree_of(parts_of(_InSchema(pattern, 0, len(pattern)), ascii_space=False))


def _unless_plain(pattern: Any) -> Term | None:
    """None for what is left to llguidance, which reads it or says what is wrong with it."""
    try:
        tree = tree_in_schema(pattern or "")
    except ValueError:
        if "&&[" in pattern:  # llguidance would intersect the sets, and JSON Schema does not
            raise
        return None
    return tree if plain(tree, ANYTHING, ANYTHING) is None else None


def _conditions(tree: Term) -> list[Term]:
    """Leading lookaheads stay apart, since their intersection can be far larger than they are."""
    if isinstance(tree, Concatenation) and tree.items[0] == START:
        lookaheads, rest = leading_lookaheads(tree)
        return [*lookaheads, Lookahead(rest, positive=True)]
    return [_found(tree)]


def whole(pattern: str) -> Lookahead:
    return Lookahead(concatenated([pattern, END]), positive=True)


def found(pattern: str) -> Lookahead:
    """The condition that `pattern` matches somewhere in the string."""
    return _found(tree_in_schema(pattern))


def _found(tree: Term) -> Lookahead:
    if (simple := plain(tree, ANYTHING, ANYTHING)) is not None:
        return whole(simple)
    return Lookahead(concatenated([ANYTHING, tree]), positive=True)


def pattern_of(condition: Term) -> str:
    pattern = None
    if isinstance(condition, Lookahead) and condition.positive:
        pattern = plain(condition.item, "", ANYTHING)
    if pattern is None:
        compile = functools.partial(automaton, _MOST_STATES)
        pattern = regex_of(
            **determinised(concatenated([condition, ANYTHING]), compile, _MOST_STATES)
        )
    return NOTHING if pattern is None else f"^(?:{pattern})$"
