"""Earley's parser (1970), run as an automaton whose states are built as they are met.

An Earley item records where its rule began. Here it records who is waiting for the rule, which is
all that the rest of the parse depends on. Equal situations at different places of a text are then
one state, and share their moves and their mask. Empty rules are stepped over as in Aycock and
Horspool (2002).
"""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from engine.constraints.grammars.lookahead import (
    ALWAYS,
    Condition,
    Lookahead,
    Sets,
    awaited_sets,
    holds_at_the_end,
)
from engine.constraints.grammars.network import (
    AFTER,
    CALL,
    EMPTY,
    END,
    NOT_AFTER,
    READ,
    TAIL_CALL,
    Network,
    reachable,
)

Call = tuple[int, int, "Frame"]  # the rule that is called, the node to return to, and its frame
Item = tuple[int, "Frame", Condition]
TOP = -1  # the rule of the outermost frame, which calls the grammar's first rule
_AMBIGUITY = 50_000  # steps that one state may take, beyond what the grammar's size explains


class TooAmbiguous(Exception):
    """One state has too many parses."""


@dataclass(eq=False, slots=True)
class Frame:
    """A rule that has begun. `calls` were made where it began, and lead to it by first calls."""

    rule: int
    calls: frozenset[Call]
    returns: "list[tuple[int, Frame]] | None" = None


@dataclass(eq=False, slots=True)
class State:
    """`items` have just read a character, of which lookbehinds see `last`."""

    number: int  # from 1
    items: frozenset[Item]
    last: Sets
    moves: "dict[int, State] | None" = None  # by class of character
    accepting: bool = False


@dataclass
class _Closure:
    """What a state's items lead to without reading."""

    reads: dict[int, list[Item]] = field(default_factory=lambda: defaultdict(list))  # by set
    calls: dict[Condition, set[Call]] = field(default_factory=lambda: defaultdict(set))
    accepting: bool = False


class Recognizer:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.work = 0  # steps taken so far, which also bound the memory that is held
        self.states: list[State] = []
        self._known: dict[tuple[frozenset[Item], Sets], State] = {}
        self._frames: dict[tuple[int, frozenset[Call]], Frame] = {}
        self._lookahead = Lookahead(network)
        self._first_calls = functools.cache(network.first_calls)
        self._left_corners = functools.cache(self._find_left_corners)
        self._alike = functools.cache(self._find_alike)
        self._predicted = functools.cache(self._predict)
        edges = [edge for each in network.edges for edge in each]
        self._behind = frozenset(edge[1] for edge in edges if edge[0] in (AFTER, NOT_AFTER))
        self._allowance, self._limit = _AMBIGUITY + 4 * len(edges), 0
        self._top = Frame(TOP, frozenset())
        self.start = self._state([(network.start, self._top, ALWAYS)], frozenset())

    def moves(self, state: State) -> dict[int, State]:
        """Where each class of character leads. It also sets `state.accepting`."""
        if state.moves is None:
            self._limit = self.work + self._allowance
            closure = _Closure()
            self._close(state.items, state.last, closure, completing=True)
            for condition, calls in closure.calls.items():
                for wanted, items in self._predicted(frozenset(calls), condition, state.last):
                    closure.reads[wanted] += items
            state.accepting, state.moves = closure.accepting, self._scan(closure.reads)
        return state.moves

    def stacks(self, state: State) -> list[list[int]]:
        """For each rule that may have read the last character, the rules around it, from the top.

        Where there are several ways to a rule, it is the shortest.
        """
        self._limit, found = self.work + self._allowance, {}
        for innermost in {frame for _, frame, _ in state.items} - {self._top}:
            inside: dict[Frame, Frame] = {innermost: innermost}
            for frame in (order := [innermost]):
                for _, caller in sorted(self._returns(frame), key=lambda each: each[0]):
                    if caller not in inside:
                        inside[caller] = frame
                        order.append(caller)
            frame, stack = self._top, []
            while frame is not innermost:
                stack.append((frame := inside[frame]).rule)
            found[len(stack), *stack] = stack
        return [stack for _, stack in sorted(found.items())]

    def _close(self, items: Iterable[Item], last: Sets, found: _Closure, completing: bool) -> None:
        """Follow the edges that read nothing. A predicted item neither completes nor calls, since
        `_predict` and the step over empty rules have done that for it.
        """
        edges, nullable = self.network.edges, self.network.nullable
        waiting, seen = list(items), set[Item]()
        while waiting:
            self._spend(1)
            if (item := waiting.pop()) in seen:
                continue
            seen.add(item)
            node, frame, condition = item
            if node == END and completing:
                found.accepting |= frame is self._top and holds_at_the_end(condition)
                waiting += [(back, caller, condition) for back, caller in self._returns(frame)]
            for kind, argument, target in edges[node]:
                left: Condition | None = condition
                if kind == READ:
                    found.reads[argument].append((target, frame, condition))
                    continue
                if kind in (CALL, TAIL_CALL):
                    if completing:
                        backs = [(target, frame)] if kind == CALL else self._returns(frame)
                        found.calls[condition].update((argument, *back) for back in backs)
                        self._spend(len(backs))
                    left = condition if nullable[argument] else None
                elif kind in (AFTER, NOT_AFTER):
                    left = condition if (argument in last) == (kind == AFTER) else None
                elif kind != EMPTY:
                    left = self._lookahead.unless(condition, argument, last)
                    self._spend(len(left or ()) // 8)
                if left is not None:
                    waiting.append((target, frame, left))

    def _predict(
        self, calls: frozenset[Call], condition: Condition, last: Sets
    ) -> list[tuple[int, list[Item]]]:
        """What the rules that may begin here wait to read."""
        leading = defaultdict(list)
        for call in calls:
            self._spend(len(corners := self._left_corners(call[0])))
            for rule in corners:
                leading[rule].append(call)
        entries, found = self.network.entries, _Closure()
        frames = (self._frame(rule, frozenset(each)) for rule, each in leading.items())
        self._close(
            ((entries[f.rule], f, condition) for f in frames), last, found, completing=False
        )
        return list(found.reads.items())

    def _scan(self, reads: dict[int, list[Item]]) -> dict[int, State]:
        conditions = {condition for items in reads.values() for _, _, condition in items}
        awaited = {each for condition in conditions for each in awaited_sets(condition)}
        moves: dict[int, State] = {}
        for character, members in self._alike(frozenset({*reads, *awaited, *self._behind})).items():
            last, items = character & self._behind, list[Item]()
            for node, frame, condition in (item for s in character for item in reads.get(s, ())):
                if (left := self._lookahead.after(condition, character, last)) is not None:
                    items.append((node, frame, left))
            if items:
                self.work += len(items) + len(members) // 8
                moves |= dict.fromkeys(members, self._state(items, last))
        return moves

    def _find_alike(self, numbers: Sets) -> dict[Sets, list[int]]:
        """The classes that these sets do not tell apart, by the sets that hold them."""
        sets_of = defaultdict(list)
        for number in numbers:
            self.work += 1 + len(self.network.sets[number]) // 8
            for member in self.network.sets[number]:
                sets_of[member].append(number)
        alike = defaultdict(list)
        for member, sets in sets_of.items():
            alike[frozenset(sets)].append(member)
        return alike

    def _returns(self, frame: Frame) -> list[tuple[int, Frame]]:
        """Where the parse goes on when the rule of `frame` is complete."""
        if frame.returns is None:
            returns = [(back, caller) for rule, back, caller in frame.calls if rule == frame.rule]
            self._spend(len(frame.calls))
            for rule in {each for call in frame.calls for each in self._left_corners(call[0])}:
                backs = [back for callee, back in self._first_calls(rule) if callee == frame.rule]
                if backs:
                    calls = frozenset(c for c in frame.calls if rule in self._left_corners(c[0]))
                    returns += [(back, self._frame(rule, calls)) for back in backs]
            frame.returns = returns
        return frame.returns

    def _find_left_corners(self, rule: int) -> frozenset[int]:
        """`rule`, and those that it may begin with."""
        return frozenset(reachable([rule], lambda r: (each for each, _ in self._first_calls(r))))

    def _frame(self, rule: int, calls: frozenset[Call]) -> Frame:
        if (rule, calls) not in self._frames:
            self._frames[rule, calls] = Frame(rule, calls)
        return self._frames[rule, calls]

    def _state(self, items: Iterable[Item], last: Sets) -> State:
        if (key := (frozenset(items), last)) not in self._known:
            self._known[key] = State(len(self.states) + 1, *key)
            self.states.append(self._known[key])
        return self._known[key]

    def _spend(self, steps: int) -> None:
        self.work += steps
        if self.work > self._limit:
            raise TooAmbiguous
