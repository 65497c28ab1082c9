"""A small tree of probabilities typed by hand, for working through a search or a mask exactly."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from engine.errors import DecodingError, quoted
from engine.limits import at_most, bounded_text
from engine.samplers.blackboard import read_entry

ROOT = 0  # the node of the empty text
_MOST = 40
_ROUNDING = 1.011  # so that thirds may be written as 0.34, 0.33 and 0.34
_SMALLEST = 1e-6  # so that a product of `_MOST` of them does not round to 0


class Node(NamedTuple):
    words: tuple[str, ...]  # of the text that ends here
    parent: int
    conditional: float  # the probability of its last token, after the others
    joint: float  # the probability of the whole text


class BeamStep(NamedTuple):
    """The candidates of one step, likeliest first."""

    kept: list[int]
    pruned: list[int]


@dataclass(frozen=True)
class BlackboardTree:
    """A node is known by its index, and comes after its parent. A leaf ends a text."""

    nodes: tuple[Node, ...]

    @classmethod
    def read(cls, text: str) -> "BlackboardTree":
        """From lines such as `cat 0.5`, with the tokens that may follow indented under each."""
        lines = bounded_text(text).removeprefix("\ufeff").splitlines()
        entries = {number: line for number, line in enumerate(lines, 1) if line.strip()}
        at_most(len(entries), _MOST, "tokens")
        if not entries:
            raise DecodingError("Type at least one token and its probability, as in cat 0.5.")
        nodes = [Node((), -1, 1.0, 1.0)]
        open_nodes: list[tuple[str, int]] = []  # the last line and its ancestors, with indents
        for number, line in entries.items():
            indent = line[: len(line) - len(line.lstrip())].replace("\xa0", " ")
            try:
                _close(open_nodes, indent)
                nodes.append(_node(nodes, open_nodes[-1][1] if open_nodes else ROOT, line))
            except DecodingError as error:
                raise DecodingError(f"Line {number}: {error}") from None
            open_nodes.append((indent, len(nodes) - 1))
        return cls(tuple(nodes))

    def children(self, parent: int) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if node.parent == parent]

    @property
    def leaves(self) -> list[int]:
        return [index for index in range(len(self.nodes)) if not self.children(index)]

    def text(self, index: int) -> str:
        return " ".join(self.nodes[index].words)

    def likeliest_first(self, indices: Iterable[int]) -> list[int]:
        """A tie goes to the earlier line, even where the two products round differently."""
        return sorted(indices, key=lambda n: (-float(f"{self.nodes[n].joint:.12g}"), n))

    def beam_search(self, width: int) -> list[BeamStep]:
        """As textbooks work it: a text that ends keeps its place, so one fewer goes on."""
        steps, live = [], [ROOT]
        while live:
            candidates = self.likeliest_first(n for beam in live for n in self.children(beam))
            kept = candidates[:width]
            steps.append(BeamStep(kept, candidates[width:]))
            live = [index for index in kept if self.children(index)]
            width -= len(kept) - len(live)
        return steps

    def find(self, texts: str) -> list[int]:
        """The leaves whose texts are on the lines of `texts`."""
        lines = bounded_text(texts).removeprefix("\ufeff").splitlines()
        wanted = dict.fromkeys(" ".join(line.split()) for line in lines if line.strip())
        whole = [self.text(leaf) for leaf in self.leaves]
        if not wanted:
            raise DecodingError(f"Type at least one allowed text, such as {quoted(whole[0])}.")
        if unknown := [text for text in wanted if text not in whole]:
            raise DecodingError(
                f"{quoted(unknown[0])} is not a whole text of the tree, as {quoted(whole[0])} is."
            )
        return [leaf for leaf in self.leaves if self.text(leaf) in wanted]

    def true_conditional(self, allowed: list[int]) -> dict[int, float]:
        total = math.fsum(self.nodes[leaf].joint for leaf in allowed)
        return {leaf: self.nodes[leaf].joint / total for leaf in allowed}

    def masked(self, allowed: list[int]) -> dict[int, Node]:
        """The nodes that lead to an allowed leaf, with their probabilities under the mask."""
        texts = [self.nodes[leaf].words for leaf in allowed]
        legal = [
            index
            for index, node in enumerate(self.nodes)
            if any(words[: len(node.words)] == node.words for words in texts)
        ]
        found = {ROOT: self.nodes[ROOT]}
        for index in legal[1:]:
            node = self.nodes[index]
            siblings = [self.nodes[n] for n in legal if self.nodes[n].parent == node.parent]
            share = node.conditional / math.fsum(each.conditional for each in siblings)
            found[index] = node._replace(conditional=share, joint=found[node.parent].joint * share)
        return found


def _close(open_nodes: list[tuple[str, int]], indent: str) -> None:
    """Leave only the ancestors of a line with `indent`."""
    indents = [each for each, _ in open_nodes]
    if indent in indents:
        del open_nodes[indents.index(indent) :]
    elif indents and not indent.startswith(indents[-1]):
        raise DecodingError(
            "its indent matches no line above it. Use only spaces, or only tabs, and line up the "
            "tokens that follow the same text."
        )


def _node(nodes: list[Node], parent: int, line: str) -> Node:
    entry = " ".join(line.replace(" %", "%").split())
    name, prob = read_entry(entry)
    if not name:
        raise DecodingError(f"{quoted(entry)} needs a name, as in cat 0.5.")
    if not _SMALLEST <= prob <= 1:
        raise DecodingError(f"{quoted(entry)} needs a probability from {_SMALLEST:f} to 1.")
    siblings = [node for node in nodes if node.parent == parent]
    if name in (node.words[-1] for node in siblings):
        raise DecodingError(f"{quoted(name)} follows the same text twice.")
    if (total := prob + sum(node.conditional for node in siblings)) > _ROUNDING:
        raise DecodingError(
            f"with {quoted(entry)}, the tokens that follow the same text add up to {total:g}, "
            "which is over 1."
        )
    return Node((*nodes[parent].words, name), parent, prob, nodes[parent].joint * prob)
