"""A regex with lookaheads as a terminal of llguidance's Lark. It runs in the child.

There `&` intersects and `~` complements. A lookahead is a condition on the text that follows it, so
it can be written where it has all of that text, at the start, or where the next piece settles it.
"""

from collections.abc import Callable
from typing import Any

from engine.constraints import runs
from engine.constraints.terms import (
    ANYTHING,
    END,
    START,
    Alternation,
    Concatenation,
    Lookahead,
    Repeat,
    Term,
    concatenated,
    leading_lookaheads,
    plain,
)

Compile = Callable[[str], dict[str, Any]]


class Unwritable(Exception):
    """`at` is the place of the lookahead that is to blame, if one is."""

    def __init__(self, at: int | None = None) -> None:
        self.at = at


def terminal_of(term: Term, compile: Compile) -> str:
    lookaheads, rest = leading_lookaheads(term)
    return " & ".join([_written(rest, compile, True, True), *map(_condition, lookaheads)])


def _written(term: Term, compile: Compile, is_first: bool, is_last: bool) -> str:
    """`is_first` and `is_last` say that `term` lies at an edge of the text, as an anchor must."""
    if (simple := plain(term, "" if is_first else None, "" if is_last else None)) is not None:
        return _regex(simple)
    match term:
        case Alternation(items):
            return f"({' | '.join(_written(each, compile, is_first, is_last) for each in items)})"
        case Repeat(item, low, high):
            counts = f"{{{low},{'' if high is None else high}}}"
            return f"({_written(item, compile, False, False)}){counts}" if high != 0 else '""'
        case Concatenation(items) if is_first and items[0] == START:
            return _written(concatenated(items[1:]), compile, is_first, is_last)
        case Concatenation(items) if is_last and items[-1] == END:
            return _written(concatenated(items[:-1]), compile, is_first, is_last)
        case Concatenation(items):
            return _in_a_row(items, compile)
    raise Unwritable(term.at if isinstance(term, Lookahead) else None)


def _in_a_row(items: tuple[Term, ...], compile: Compile) -> str:
    pieces, waiting = [], list[Lookahead]()
    for item in items:
        if isinstance(item, Lookahead):
            waiting.append(item)
            continue
        for lookahead in waiting:
            if not _settles(item, lookahead.item, compile):
                raise Unwritable(lookahead.at)
        operands = [_written(item, compile, False, False), *map(_condition, waiting)]
        pieces.append(f"({' & '.join(operands)})")
        waiting = []
    if waiting:
        raise Unwritable(waiting[0].at)
    return f"({' '.join(pieces)})"


def _settles(piece: Term, sought: Term, compile: Compile) -> bool:
    """Whether a lookahead for `sought` never has to read past a match of `piece`."""
    if not (isinstance(piece, str) and isinstance(sought, str)):
        return False
    try:
        ahead, own = compile(sought), compile(piece)
    except (MemoryError, ValueError):
        return False
    ahead_runs, own_runs = (
        runs.pruned(each["edges"], set(each["finals"])) for each in (ahead, own)
    )
    ahead_finals, own_finals = set(ahead["finals"]), set(own["finals"])
    pairs = [(runs.START, runs.START)]
    seen = set(pairs)
    for looking, reading in pairs:
        if looking in ahead_finals:
            continue
        if reading in own_finals:
            return False
        onward = {
            (looks_to, reads_to)
            for low, high, looks_to in ahead_runs[looking]
            for first, last, reads_to in own_runs[reading]
            if low <= last and first <= high
        }
        pairs += onward - seen
        seen |= onward
    return True


def _condition(lookahead: Lookahead) -> str:
    """The texts at whose start `lookahead` holds."""
    item = lookahead.item
    options = item.items if isinstance(item, Alternation) else [item]
    patterns = [plain(option, "", ANYTHING) for option in options]
    if None in patterns:
        raise Unwritable(lookahead.at)
    either = " | ".join(_regex(str(pattern)) for pattern in patterns)
    return f"({either})" if lookahead.positive else f"~({either})"


def _regex(pattern: str) -> str:
    if pattern.endswith(ANYTHING):  # only as "not nothing" does it see a lookahead as settled
        return rf"/(?:{pattern.removesuffix(ANYTHING)})/ ~/[^\s\S]/"
    return f"/(?:{pattern})/"
