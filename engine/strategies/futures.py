"""A tree of futures: the likeliest ways in which a text can go on, under its mask and samplers.

No continuation is likelier than its own beginning, so the likeliest ones always form a tree. It is
found best first: the best few that have not been read yet share a pass, and their children join
the ranking, until every one of the best has been read.
"""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from pydantic import NonNegativeInt, model_validator

from engine.extend import (
    DecodingError,
    Detail,
    Frozen,
    Outcome,
    Path,
    Rounds,
    Run,
    Strategy,
    TokenSequence,
    parameter,
    ranked,
)
from engine.limits import LIMITS, at_most

_IN_A_PASS = 4


class Future(Frozen):
    """One token after the node `parent`, or after the text so far if that is −1."""

    parent: int
    token: int
    prob: float  # given its parent, after the mask and the samplers
    path_prob: float  # the product of those from the root
    ends: bool  # whether the text ends with it


class FutureTree(Detail):
    covers_run = True
    type: str = "future_tree"
    nodes: tuple[Future, ...]  # parents first

    def tokens_to(self, node: int) -> tuple[int, ...]:
        return (
            () if node < 0 else (*self.tokens_to(self.nodes[node].parent), self.nodes[node].token)
        )

    @property
    def named_tokens(self) -> set[int]:
        return {node.token for node in self.nodes}

    @classmethod
    def check_steps(cls, details: Sequence[Self]) -> None:
        for each in details:
            if not all(-1 <= node.parent < index for index, node in enumerate(each.nodes)):
                raise DecodingError("its futures do not form a tree")


@dataclass(eq=False)
class _Node:
    path: Path
    parent: _Node | None = None
    prob: float = 1.0
    path_prob: float = 1.0
    sequence: TokenSequence | None = None  # once the model has read it
    children: Sequence[_Node] = ()


def _breadth_first(root: _Node) -> Iterator[_Node]:
    """So that among equally likely nodes a parent comes before its child."""
    level = [root]
    while level:
        yield from level
        level = [child for node in level for child in node.children]


class Futures(Strategy):
    """Finds the `nodes` likeliest continuations of the prompt and the prefix. It writes no text.

    For each token sequence in `grow`, it then adds as many again under that node.
    """

    title = "The tree of futures"
    needs = "the whole vocabulary"
    offered = writes = replayable = resumable = False
    type: str = "futures"
    nodes: int = parameter(12, "How many are added each time.", ge=1)
    grow: tuple[tuple[NonNegativeInt, ...], ...] = ()

    @model_validator(mode="after")
    def _few_enough(self) -> Self:
        at_most(
            self.nodes * (1 + len(self.grow)), LIMITS.future_nodes, "nodes in a tree of futures"
        )
        return self

    def rounds(self, run: Run) -> Rounds[None]:
        branch = yield from run.prefill(self.pick)
        if branch.finish:
            return
        root = _Node(branch.path, sequence=branch.sequence)
        root.children = self._children(root, branch.outcome)
        shown = {root: -1}  # with their places in the tree
        for tokens in ((), *self.grow):
            named = (node for node in shown if node.path.tokens == branch.tokens + tokens)
            if under := next(named, None):  # other samplers may have left it out
                for node in (yield from self._likeliest(run, under, shown)):
                    shown[node] = len(shown) - 1
        futures = [
            Future(
                parent=shown[node.parent],
                token=node.path.tokens[-1],
                prob=node.prob,
                path_prob=node.path_prob,
                ends=node.path.finish is not None,
            )
            for node in shown
            if node.parent
        ]
        branch.end("length", "The tree of futures only looks ahead, and writes no text.")
        yield run.step(branch, FutureTree(nodes=futures))

    def _likeliest(self, run: Run, under: _Node, shown: dict[_Node, int]) -> Rounds[list[_Node]]:
        """The best descendants of `under` that are not `shown` yet, parents first."""
        while True:
            new = (node for node in _breadth_first(under) if node not in shown)
            best = heapq.nlargest(self.nodes, new, key=lambda node: node.path_prob)
            unread = [node for node in best if not (node.sequence or node.path.finish)]
            if not unread:
                return best
            yield from self._read(run, unread[:_IN_A_PASS])

    def _read(self, run: Run, nodes: Sequence[_Node]) -> Rounds[None]:
        sequences = []
        for node in nodes:
            assert node.parent is not None
            assert node.parent.sequence is not None
            sequences.append(node.parent.sequence.fork().extend(node.path.tokens[-1:]))
        yield from run.forward(*sequences)
        for node, sequence in zip(nodes, sequences, strict=True):
            node.children = self._children(node, node.path.chain.apply(sequence.logits))
            node.sequence = sequence.without_results()

    def _children(self, node: _Node, outcome: Outcome) -> list[_Node]:
        """As many as the whole tree could hold, so that no growth has to read a node again."""
        children = []
        for token in ranked(outcome.logits, self.nodes * (1 + len(self.grow))).tolist():
            prob, path = outcome.prob(token), node.path.extend(outcome.after(token))
            children.append(_Node(path, node, prob, node.path_prob * prob))
        return children

    @property
    def parallel_texts(self) -> int:
        return _IN_A_PASS
