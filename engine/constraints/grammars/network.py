"""A grammar as a recursive transition network: one automaton for each rule, which may call others.

Its edges read classes of characters. Two characters share a class if no rule tells them apart.
"""

import bisect
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from engine.constraints.grammars import expressions as syntax
from engine.constraints.grammars.expressions import Expression, GrammarError, Rules
from engine.constraints.ranges import Ranges, outside

T = TypeVar("T")
END = 0  # the node at which every rule, and the body of every lookahead, ends
# The kinds of edge. Each has an argument, and a node that it leads to.
(
    EMPTY,
    READ,  # a character of this set
    CALL,  # this rule
    TAIL_CALL,  # this rule, as the last thing, and it may come back to the caller in the same way
    UNLESS,  # only if the text ahead does not lead from this node to END
    OTHERWISE,  # the same, for a node that the regex prefers
    AFTER,  # only if the last character was in this set
    NOT_AFTER,
) = range(8)
Edge = tuple[int, int, int]


@dataclass
class Network:
    """Plain data, so that the child process can send it."""

    start: int
    edges: list[list[Edge]]  # by node
    names: list[str]  # by rule, as are the next two
    entries: list[int]
    nullable: list[bool]
    sets: list[list[int]]  # the classes in each set of characters
    bounds: list[int]  # the first code point of each interval, from 0
    classes: list[int]  # the class of each interval

    def class_of(self, code: int) -> int:
        return self.classes[bisect.bisect_right(self.bounds, code) - 1]

    def first_calls(self, rule: int) -> list[tuple[int, int]]:
        """The rules that `rule` may call before it has read anything, with where each returns."""
        return [
            (callee, target)
            for node in reachable([self.entries[rule]], self._without_reading)
            for kind, callee, target in self.edges[node]
            if kind in (CALL, TAIL_CALL)
        ]

    def callees(self, rule: int, kinds: Iterable[int] = (CALL, TAIL_CALL)) -> set[int]:
        nodes = reachable([self.entries[rule]], lambda n: (edge[2] for edge in self.edges[n]))
        return {edge[1] for node in nodes for edge in self.edges[node] if edge[0] in kinds}

    def _without_reading(self, node: int) -> Iterator[int]:
        for kind, callee, target in self.edges[node]:
            if kind == EMPTY or (kind in (CALL, TAIL_CALL) and self.nullable[callee]):
                yield target


class TooWide(GrammarError):
    """The network would have more edges than its limit."""


def reachable(starts: Iterable[T], onward: Callable[[T], Iterable[T]]) -> list[T]:
    """`starts` and all that they lead to, nearest first."""
    order = list(dict.fromkeys(starts))
    seen = set(order)
    for each in order:
        for other in onward(each):
            if other not in seen:
                seen.add(other)
                order.append(other)
    return order


class Builder:
    """Thompson's construction, from the end backwards. It takes only the rules that are used."""

    def __init__(self, rules: Rules, most_edges: int) -> None:
        self._room = most_edges
        self._edges: list[list[Edge]] = [[]]
        self._sets: dict[Ranges, int] = {}
        self._numbers: dict[str, int] = {}
        self._names: list[str] = []
        self._building = ""
        self._start, self._entries = self._emit(rules.start, END), list[int]()
        for name in self._names:  # it grows as rules are called
            self._building = name
            self._entries.append(self._emit(rules.bodies[name], END))

    def network(self) -> Network:
        bounds, classes, sets = _partition(list(self._sets))
        finishing = self._finishing(reading=True)
        # An edge that can never reach the end would let the mask lead into a dead end.
        edges = [[e for e in each if self._is_open(e, finishing, True)] for each in self._edges]
        empty = self._finishing(reading=False)
        nullable = [entry in empty for entry in self._entries]
        found = Network(
            self._start, edges, self._names, self._entries, nullable, sets, bounds, classes
        )
        _mark_tail_calls(found)
        return found

    def _node(self, *edges: Edge) -> int:
        self._room -= max(1, len(edges))
        if self._room < 0:
            raise TooWide(self._building)
        self._edges.append(list(edges))
        return len(self._edges) - 1

    def _set(self, ranges: Ranges) -> int:
        return self._sets.setdefault(ranges, len(self._sets))

    def _emit(self, expression: Expression, then: int) -> int:
        """A node from which `expression` leads to `then`."""
        match expression:
            case syntax.Characters(ranges):
                readable = outside(outside(ranges))
                return self._node((READ, self._set(readable), then)) if readable else self._node()
            case syntax.Reference(name):
                if name not in self._numbers:
                    self._numbers[name] = len(self._names)
                    self._names.append(name)
                return self._node((CALL, self._numbers[name], then))
            case syntax.Sequence(parts):
                for part in reversed(parts):
                    then = self._emit(part, then)
                return then
            case syntax.Choice():
                return self._choice(expression, then)
            case syntax.Repeat():
                return self._repeat(expression, then)
            case syntax.NotBefore(body):
                return self._node((UNLESS, self._emit(body, END), then))
            case syntax.After(ranges, negated):
                return self._node((NOT_AFTER if negated else AFTER, self._set(ranges), then))

    def _choice(self, choice: syntax.Choice, then: int) -> int:
        entries = [self._emit(each, then) for each in choice.alternatives]
        guarded = entries[:]
        if choice.ordered:
            starts = [_literal_start(each) for each in choice.alternatives]
            for later, text in enumerate(starts):
                for earlier, other in enumerate(starts[:later]):
                    if text.startswith(other) or other.startswith(text):
                        guarded[later] = self._node((OTHERWISE, entries[earlier], guarded[later]))
        return guarded[0] if len(guarded) == 1 else self._node(*((EMPTY, 0, n) for n in guarded))

    def _repeat(self, repeat: syntax.Repeat, then: int) -> int:
        if repeat.most is None:
            node = self._node()
            self._edges[node] = self._optional(repeat, node, then)
        else:
            node = then
            for _ in range(repeat.most - repeat.least):
                node = self._node(*self._optional(repeat, node, then))
        for _ in range(repeat.least):
            entry = self._emit(repeat.body, node)
            if entry == node:  # the body is empty
                break
            node = entry
        return node

    def _optional(self, repeat: syntax.Repeat, again: int, then: int) -> list[Edge]:
        """The edges that take the body once and lead to `again`, or leave for `then`."""
        body = self._emit(repeat.body, again)
        if repeat.prefers is None:
            return [(EMPTY, 0, body), (EMPTY, 0, then)]
        body = self._leaving_if_empty(body, again, then)
        first, second = (body, then) if repeat.prefers == "most" else (then, body)
        return [(EMPTY, 0, first), (OTHERWISE, first, second)]

    def _leaving_if_empty(self, body: int, again: int, then: int) -> int:
        """Python ends a repeat once its body has matched nothing. So copy what reads nothing."""

        def unread(node: int) -> Iterator[int]:
            return (e[2] for e in self._edges[node] if node != again and e[0] != READ)

        if again not in (nodes := reachable([body], unread)):
            return body
        copies = {node: then if node == again else self._node() for node in nodes}
        for node in set(nodes) - {again}:
            self._edges[copies[node]] = [
                (kind, copies[at] if kind == OTHERWISE else at, to if kind == READ else copies[to])
                for kind, at, to in self._edges[node]
            ]
        return copies[body]

    def _is_open(self, edge: Edge, finishing: set[int], reading: bool) -> bool:
        kind, argument, target = edge
        if kind == CALL:
            return target in finishing and self._entries[argument] in finishing
        return target in finishing and (reading or kind == EMPTY)

    def _finishing(self, reading: bool) -> set[int]:
        """The nodes from which END can be reached: at all, or else without reading."""
        waiting_for = defaultdict(list)
        for node, edges in enumerate(self._edges):
            for edge in edges:
                waiting_for[edge[2]].append((node, edge))
                if edge[0] == CALL:
                    waiting_for[self._entries[edge[1]]].append((node, edge))
        found, order = {END}, [END]
        for done in order:
            for node, edge in waiting_for[done]:
                if node not in found and self._is_open(edge, found, reading):
                    found.add(node)
                    order.append(node)
        return found


def _literal_start(expression: Expression) -> str:
    """The characters that every match begins with. Where those differ, two cannot compete."""
    text = ""
    for part in expression.parts if isinstance(expression, syntax.Sequence) else [expression]:
        match part:
            case syntax.Characters([(low, high)]) if low == high:
                text += chr(low)
            case _:
                break
    return text


def _mark_tail_calls(network: Network) -> None:
    """Mark recursion on the right, which the parser can follow without a deeper stack."""
    last_calls = [
        [
            (node, index, callee)
            for node in reachable([entry], lambda n: (edge[2] for edge in network.edges[n]))
            for index, (kind, callee, target) in enumerate(network.edges[node])
            if kind == CALL and target == END
        ]
        for entry in network.entries
    ]
    for rule, calls in enumerate(last_calls):
        for node, index, callee in calls:
            if rule in reachable([callee], lambda each: (call[2] for call in last_calls[each])):
                network.edges[node][index] = (TAIL_CALL, callee, END)


def _partition(sets: list[Ranges]) -> tuple[list[int], list[int], list[list[int]]]:
    """The intervals that `sets` cut Unicode into, their classes, and the classes of each set."""
    bounds = sorted({0, *(edge for each in sets for low, high in each for edge in (low, high + 1))})
    interval = {bound: index for index, bound in enumerate(bounds)}
    holders: list[list[int]] = [[] for _ in bounds]
    for number, ranges in enumerate(sets):
        for low, high in ranges:
            for index in range(interval[low], interval[high + 1]):
                holders[index].append(number)
    numbers: dict[tuple[int, ...], int] = {}
    classes = [numbers.setdefault(tuple(each), len(numbers)) for each in holders]
    members: list[list[int]] = [[] for _ in sets]
    for held_by, number in numbers.items():
        for holder in held_by:
            members[holder].append(number)
    return bounds, classes, members
