"""A small tree of probabilities typed by hand, for working through a search or a mask exactly."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from engine.errors import DecodingError, quoted
from engine.limits import at_most
from engine.samplers.blackboard import is_end
from engine.samplers.blackboard_text import on_line, read_line, typed_lines

ROOT = 0  # the node of the empty text
_MOST = 40
_ROUNDING = 0.00501  # of one probability, so that each of six sixths may be written as 0.17
_SMALLEST = 1e-6  # so that a product of `_MOST` of them does not round to 0
_INDENT = re.compile(r"[,;]+(?=[^\s,;])|\s*")  # in a CSV file, empty cells are the indent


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
        lines = typed_lines(text)
        at_most(len(lines), _MOST, "tokens")
        if not lines:
            raise DecodingError("Type at least one token and its probability, as in cat 0.5.")
        nodes = [Node((), -1, 1.0, 1.0)]
        open_nodes: list[tuple[str, int]] = []  # the last line and its ancestors, with indents
        for number, line in lines.items():
            content = _INDENT.sub("", line, count=1)
            indent = line.removesuffix(content)
            with on_line(number):
                _close(open_nodes, indent)
                nodes.append(_node(nodes, open_nodes[-1][1] if open_nodes else ROOT, content))
            open_nodes.append((indent, len(nodes) - 1))
        return cls(tuple(nodes))

    def children(self, parent: int) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if node.parent == parent]

    @property
    def leaves(self) -> list[int]:
        return [index for index in range(len(self.nodes)) if not self.children(index)]

    @property
    def unfinished(self) -> list[int]:
        """The leaves at which a figure stops early, as it does for the branches that it prunes.

        Only a tree that has an end token can show that a text stops without one.
        """
        stopped = [leaf for leaf in self.leaves if not is_end(self.nodes[leaf].words[-1])]
        if stopped == self.leaves:
            return []
        longest = max(len(node.words) for node in self.nodes)
        return [leaf for leaf in stopped if len(self.nodes[leaf].words) < longest]

    def text(self, index: int) -> str:
        return " ".join(self.nodes[index].words)

    def likeliest_first(self, indices: Iterable[int]) -> list[int]:
        """A tie goes to the earlier line, even where the two products round differently."""
        return sorted(indices, key=lambda n: (-float(f"{self.nodes[n].joint:.12g}"), n))

    def beam_search(self, width: int) -> list[BeamStep]:
        """As textbooks work it: a text that ends keeps its place, so one fewer goes on."""
        if width < 1:
            raise DecodingError(f"A search needs at least one beam; got {width}.")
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
        whole = [self.text(leaf) for leaf in self.leaves]
        lines = typed_lines(texts)
        for number, line in enumerate(texts.splitlines(), 1):
            if line.strip() in whole:  # its first token may look like a bullet
                lines[number] = line
        wanted = [" ".join(line.split()) for line in lines.values()]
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
    elif len(indents) > 1 and indent == f"{indents[-1]} " and indent != f"{indents[-2]}  ":
        raise DecodingError(
            "it is indented by one space more than the line above, where other levels have more. "
            "Line it up with that line, or indent it further if it follows that token."
        )


def _node(nodes: list[Node], parent: int, line: str) -> Node:
    entry = read_line(line)
    name, prob = entry.name, entry.weight
    if not name:
        raise DecodingError(f"{entry} needs a name, as in cat 0.5.")
    if not _SMALLEST <= prob <= 1:
        advice = "A percentage needs its % sign." if prob > 1 else "Leave this token out."
        raise DecodingError(f"{entry} needs a probability from {_SMALLEST:f} to 1. {advice}")
    before = nodes[parent].words
    if before and is_end(before[-1]) and not before[-1].isalpha():  # "end" may be a plain word
        raise DecodingError(f"{entry} is indented under {quoted(before[-1])}, which ends a text.")
    siblings = [node for node in nodes if node.parent == parent]
    if name in (node.words[-1] for node in siblings):
        raise DecodingError(
            f"{quoted(name)} follows the same text twice. Check the indent of this line."
        )
    total = prob + sum(node.conditional for node in siblings)
    if total > 1 + _ROUNDING * (len(siblings) + 1):
        raise DecodingError(
            f"with {entry}, the tokens that follow the same text add up to {total:g}, which is "
            "over 1. Check the numbers, and that each token is indented under the one before it."
        )
    return Node((*before, name), parent, prob, nodes[parent].joint * prob)
