"""Conditions on the text that is still to come.

A regex in Lark has one match at each place: `[a-z]+` may end only where no letter follows. A mask
cannot look ahead, so the parser takes such a step on trust, and carries the condition along until
the text has settled it. A condition is a set of threads, none of which may reach END.
"""

import functools
from collections.abc import Iterator

from engine.constraints.grammars.network import AFTER, END, NOT_AFTER, READ, UNLESS, Network

_MATCHED = -1  # in place of a set of characters: the thread has reached END
# A thread waits to read a set, and then goes on at a node. It counts if its own condition holds.
Thread = tuple[int, int, "Condition"]
Condition = frozenset[Thread]
Sets = frozenset[int]  # a character, known by the sets that it is in
ALWAYS: Condition = frozenset()


class Lookahead:
    """A method returns None for a condition that has failed."""

    def __init__(self, network: Network) -> None:
        self._edges = network.edges
        self._threads = functools.cache(self._find_threads)
        self.after = functools.cache(self._after)

    def unless(self, condition: Condition, node: int, last: Sets) -> Condition | None:
        """`condition`, and also that the text after the character `last` does not match `node`."""
        return _alive(condition | self._threads(node, ALWAYS, last))

    def _after(self, condition: Condition, character: Sets, last: Sets) -> Condition | None:
        """What is left of `condition` after `character`. `last` is what lookbehinds see of it."""
        threads: set[Thread] = set()
        for wanted, node, inner in condition:
            if wanted != _MATCHED and wanted not in character:
                continue
            if (left := self.after(inner, character, last) if inner else inner) is not None:
                threads |= self._threads(node, left, last)
        return _alive(frozenset(threads))

    def _find_threads(self, start: int, condition: Condition, last: Sets) -> Condition:
        """Only whether there is a match counts here, so a regex's preferences are passed over."""
        found, order, seen = set[Thread](), [(start, condition)], {(start, condition)}
        for node, inner in order:
            if node == END:
                found.add((_MATCHED, END, inner))
            for kind, argument, target in self._edges[node]:
                if kind == READ:
                    found.add((argument, target, inner))
                elif kind not in (AFTER, NOT_AFTER) or (argument in last) == (kind == AFTER):
                    left = self.unless(inner, argument, last) if kind == UNLESS else inner
                    if left is not None and (target, left) not in seen:
                        seen.add((target, left))
                        order.append((target, left))
        return frozenset(found)


def _alive(condition: Condition) -> Condition | None:
    return None if (_MATCHED, END, ALWAYS) in condition else condition


def holds_at_the_end(condition: Condition) -> bool:
    return not any(wanted == _MATCHED and holds_at_the_end(inner) for wanted, _, inner in condition)


def awaited_sets(condition: Condition) -> Iterator[int]:
    for wanted, _, inner in condition:
        if wanted != _MATCHED:
            yield wanted
        yield from awaited_sets(inner)
