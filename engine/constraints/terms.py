"""A regex as a tree, in which all that has no assertion is one piece of text for a backend.

An assertion matches no character: it is a lookahead, a word boundary or an anchor.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from engine.constraints.pattern import Part

ANYTHING = "(?s:.*)"


@dataclass(frozen=True)
class Concatenation:
    items: tuple["Term", ...]


@dataclass(frozen=True)
class Alternation:
    items: tuple["Term", ...]


@dataclass(frozen=True)
class Repeat:
    item: "Term"
    low: int
    high: int | None


@dataclass(frozen=True)
class Lookahead:
    item: "Term"
    positive: bool
    at: int = field(default=0, compare=False)  # where it was typed


@dataclass(frozen=True)
class Position:
    symbol: str  # ^, $, \b or \B


Term = str | Concatenation | Alternation | Repeat | Lookahead | Position
START, END = Position("^"), Position("$")


def tree_of(parts: Iterable[Part]) -> Term:
    return _group(iter(parts), frozenset())


def _group(parts: Iterator[Part], flags: frozenset[str]) -> Term:
    """What comes before the next bracket that closes."""
    branches: list[list[Term]] = [[]]
    for part in parts:
        items = branches[-1]
        if part.kind == "close":
            break
        if part.kind == "or":
            branches.append([])
        elif part.kind == "flags":
            flags = _switched(flags, part.text)
        elif part.kind == "open":
            inner = _group(parts, _switched(flags, part.text))
            items.append(f"(?:{inner})" if isinstance(inner, str) else inner)
        elif part.kind == "ahead":
            items.append(Lookahead(_group(parts, flags), part.text == "(?=", part.at))
        elif part.kind == "repeat":
            items.append(_repeat(items.pop(), part.text))
        elif part.kind == "atom":
            items.append(f"(?{''.join(sorted(flags))}:{part.text})" if flags else part.text)
        else:
            items.append(Position(part.text))
    options = tuple(map(concatenated, branches))
    if len(options) == 1:
        return options[0]
    if all(isinstance(each, str) for each in options):
        return f"(?:{'|'.join(map(str, options))})"
    return Alternation(options)


def _switched(flags: frozenset[str], group: str) -> frozenset[str]:
    on, _, off = group[2:-1].partition("-")
    return flags.union(on).difference(off)


def _repeat(item: Term, text: str) -> Term:
    if isinstance(item, str):
        return item + text
    low, comma, high = {"*": "0,", "+": "1,", "?": "0,1"}.get(text, text[1:-1]).partition(",")
    return Repeat(item, int(low), int(high) if high else None if comma else int(low))


def concatenated(items: Iterable[Term]) -> Term:
    joined: list[Term] = []
    for item in items:
        for each in item.items if isinstance(item, Concatenation) else [item]:
            if isinstance(each, str) and joined and isinstance(joined[-1], str):
                joined[-1] += each
            else:
                joined.append(each)
    return Concatenation(tuple(joined)) if len(joined) > 1 else joined[0] if joined else ""


def leading_lookaheads(term: Term) -> tuple[list[Lookahead], Term]:
    """The lookaheads that come before any character, and `term` without them."""
    items = term.items if isinstance(term, Concatenation) else (term,)
    count = next(
        (n for n, item in enumerate(items) if item != START and not isinstance(item, Lookahead)),
        len(items),
    )
    leading = [item for item in items[:count] if isinstance(item, Lookahead)]
    anchor = [START] if START in items[:count] else []
    return leading, concatenated([*anchor, *items[count:]])


def plain(term: Term, before: str | None, after: str | None) -> str | None:
    """`before`, `term` and `after` as one regex with no assertion, if that is simple to write.

    An anchor cancels what is on its side. None stands for a side that is not the text's edge.
    """
    if isinstance(term, str):
        return f"{before or ''}{term}{after or ''}"
    if term == START and before is not None:
        return after or ""
    if term == END and after is not None:
        return before or ""
    if isinstance(term, Alternation):
        options = [plain(item, before, after) for item in term.items]
        return None if None in options else f"(?:{'|'.join(map(str, options))})"
    if isinstance(term, Concatenation):
        last = len(term.items) - 1
        items = [
            plain(item, before if n == 0 else None, after if n == last else None)
            for n, item in enumerate(term.items)
        ]
        return None if None in items else "".join(map(str, items))
    return None
