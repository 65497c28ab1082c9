"""The automaton of a regex with assertions, which no backend compiles. It runs in the child.

outlines-core compiles each piece between the assertions. Thompson's construction joins the pieces,
and the subset construction follows all threads at once. A thread that passes a lookahead owes it:
the lookahead's own threads read the same bytes, until they either match or die.
"""

import functools
import itertools
import string
from collections.abc import Callable, Iterable
from typing import Any

from engine.constraints import terms
from engine.constraints.ranges import Ranges
from engine.constraints.runs import DEAD, START, Runs, pruned
from engine.constraints.terms import Term

Debt = tuple[bool, "Threads"]  # whether a lookahead must match, and how far it has come
Threads = frozenset[tuple[int, frozenset[Debt]]]  # each is a node, and what it owes
_MATCHED = 0  # the node after the end of the regex, and of every lookahead
_EDGE = -1  # in the place of a byte, before the text and after it
_WORD = frozenset((string.ascii_letters + string.digits + "_").encode())
_NO_DEBTS = frozenset[Debt]()
_MOST_NODES = 200_000


def determinised(term: Term, compile: Callable[[str], dict[str, Any]], most: int) -> dict[str, Any]:
    """The `edges` and `finals` of the texts that `term` matches whole, as `compile` gives them."""
    network = _Network(compile)
    first = network.add(terms.concatenated([term, terms.END]), _MATCHED)
    alike = network.alike()
    order = [(_begun(first), _EDGE)]  # a state is its threads, and a byte like the last one
    numbers, edges, finals = {order[0]: START}, list[Runs](), []
    for number, (threads, last) in enumerate(order, START):
        targets = {}
        for byte in dict.fromkeys(example for *_, example in alike):
            if after := network.step(threads, last, byte):
                state = (after, ord("a" if network.has_boundary and byte in _WORD else " "))
                if state not in numbers:
                    order.append(state)
                targets[byte] = numbers.setdefault(state, len(order))
        runs: Runs = []
        for low, high, example in alike:
            if to := targets.get(example):
                continues = runs and runs[-1][1:] == (low - 1, to)
                runs.append((runs.pop()[0] if continues else low, high, to))
        edges.append(runs)
        if network.step(threads, last, _EDGE):
            finals.append(number)
        if len(order) > most:
            raise MemoryError
    return {"edges": edges, "finals": finals}


def _begun(node: int) -> Threads:
    return frozenset({(node, _NO_DEBTS)})


class _Network:
    """A nondeterministic automaton. A node reads a byte or moves on freely, if its test allows."""

    def __init__(self, compile: Callable[[str], dict[str, Any]]) -> None:
        self._compile = functools.cache(compile)
        self.reads: list[Runs] = [[]]
        self.moves: list[list[int]] = [[]]
        self.positions: dict[int, str] = {}
        self.lookaheads: dict[int, Debt] = {}
        self.has_boundary = False
        self._step_of_lookahead = functools.cache(self.step)

    def _node(self, *moves: int, reads: Iterable[tuple[int, int, int]] = ()) -> int:
        if len(self.moves) > _MOST_NODES:
            raise MemoryError
        self.reads.append(list(reads))
        self.moves.append(list(moves))
        return len(self.moves) - 1

    def add(self, term: Term, then: int) -> int:
        """The node from which `term` is matched on the way to `then`."""
        match term:
            case str():
                return self._piece(term, then)
            case terms.Concatenation(items):
                for item in reversed(items):
                    then = self.add(item, then)
                return then
            case terms.Alternation(items):
                return self._node(*(self.add(item, then) for item in items))
            case terms.Repeat(item, low, high):
                node = self._node(then)
                if high is None:
                    self.moves[node].append(self.add(item, node))
                for _ in range(low, high or low):
                    node = self._node(then, self.add(item, node))
                for _ in range(low):
                    node = self.add(item, node)
                return node
            case terms.Lookahead(item, positive):
                node = self._node(then)
                self.lookaheads[node] = (positive, _begun(self.add(item, _MATCHED)))
                return node
            case terms.Position(symbol):
                node = self._node(then)
                self.positions[node] = symbol
                self.has_boundary |= symbol not in "^$"
                return node

    def _piece(self, pattern: str, then: int) -> int:
        try:
            piece = self._compile(pattern)
        except ValueError:  # its own message is about a vocabulary, or says nothing
            raise ValueError(
                "outlines-core cannot compile a part of the pattern, such as a set that is empty."
            ) from None
        finals, shift = set(piece["finals"]), len(self.moves)
        for state, runs in enumerate(pruned(piece["edges"], finals), DEAD):
            moves = [then] if state in finals else []
            self._node(*moves, reads=((low, high, to + shift) for low, high, to in runs))
        return START + shift

    def alike(self) -> Runs:
        """Runs of bytes, each with the first of the bytes that every node treats as it does."""
        sets = {_WORD} if self.has_boundary else set()
        for runs in self.reads:
            for target in {to for *_, to in runs}:
                sets.add(_bytes_in(tuple(run[:2] for run in runs if run[2] == target)))
        first: dict[tuple[bool, ...], int] = {}
        examples = [first.setdefault(tuple(b in each for each in sets), b) for b in range(256)]
        groups = itertools.groupby(range(256), examples.__getitem__)
        return [(run[0], run[-1], examples[run[0]]) for run in (list(same) for _, same in groups)]

    def step(self, threads: Threads, last: int, byte: int) -> Threads:
        """The threads after `byte`, which follows `last`. Past the end only a match is left."""
        waiting = [
            (node, owed)
            for node, debts in threads
            if (owed := debts and self._still_owed(debts, last, byte)) is not None
        ]
        seen, after = set(waiting), set()
        for node, owed in waiting:
            if node == _MATCHED:
                after.add((node, owed))
            for low, high, to in self.reads[node]:
                if low <= byte <= high:
                    after.add((to, owed))
            if node in self.positions and not _holds(self.positions[node], last, byte):
                continue
            if node in self.lookaheads:
                if (more := self._still_owed([self.lookaheads[node]], last, byte)) is None:
                    continue
                owed |= more
            for onward in self.moves[node]:
                if (onward, owed) not in seen:
                    seen.add((onward, owed))
                    waiting.append((onward, owed))
        return frozenset(after)

    def _still_owed(self, debts: Iterable[Debt], last: int, byte: int) -> frozenset[Debt] | None:
        """The lookaheads that `byte` leaves undecided; None if it makes one of them fail."""
        undecided = []
        for positive, threads in debts:
            after = self._step_of_lookahead(threads, last, byte)
            matched = (_MATCHED, _NO_DEBTS) in after
            if after and not matched:
                undecided.append((positive, after))
            elif matched != positive:
                return None
        return frozenset(undecided)


@functools.cache
def _bytes_in(ranges: Ranges) -> frozenset[int]:
    return frozenset(byte for low, high in ranges for byte in range(low, high + 1))


def _holds(position: str, last: int, byte: int) -> bool:
    if position in "^$":
        return (last if position == "^" else byte) == _EDGE
    return ((last in _WORD) != (byte in _WORD)) == (position == r"\b")
