"""Token sequences that share a KV cache: forking one copies nothing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self
from weakref import WeakSet

import numpy as np

from engine.errors import DecodingError
from engine.models.tree import Model, Node, Request, Scores, Tree
from engine.samplers.chain import token_ids
from engine.samplers.maths import Row

if TYPE_CHECKING:
    from torch import Tensor


def read_only(row: Row) -> Row:
    """Forks share a row of logits, and the trace is made from it."""
    view = row.view()
    view.flags.writeable = False
    return view


def logit_lens(
    model: Model, layers: Sequence[int], states: Sequence[Tensor], normalise: bool
) -> Row:
    """[layers, vocabulary], from one state [1, hidden] for each of `layers`."""
    import torch

    stacked, logits = torch.cat(list(states)), np.empty((len(layers), model.spec.width), np.float32)
    has_had_the_norm = np.isin(layers, (-1, model.layer_count))
    for rows, needs_norm in ((has_had_the_norm, False), (~has_had_the_norm, normalise)):
        if rows.any():
            logits[rows] = model.unembed(stacked[np.flatnonzero(rows).tolist()], needs_norm)
    return logits


class SequenceGroup:
    """The sequences in one token tree. A cache slot is freed once none of them needs it."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.members: WeakSet[TokenSequence] = WeakSet()
        self.pinned: Node | None = None  # the prefix cache refers to the path that it ends
        self.tip: Node | None = None  # the prefix cache is offered its path when the run ends

    def free_unused(self) -> None:
        ends = [self.pinned, self.tip, *(member.node for member in self.members)]
        self.tree.keep(*filter(None, ends))

    def request(self, sequences: Sequence[TokenSequence], layers: tuple[int, ...]) -> Request:
        """One request for what `sequences` have not read. Shared tokens are in it once."""
        self.tree.model.check_layers(layers)
        self.free_unused()
        nodes = list(dict.fromkeys(node for sequence in sequences for node in sequence.unread))
        ends = {sequence.node for sequence in sequences}
        first_end = next(index for index, node in enumerate(nodes) if node in ends)
        return Request(self.tree, nodes, len(nodes) - first_end, layers)


@dataclass(frozen=True)
class _Reading:
    """A sequence's share of a pass: `rows` are the places of its new tokens in the request."""

    scores: Scores
    request: Request
    rows: list[int]


class TokenSequence:
    """Tokens in a model's context. `Run.forward` reads the new ones, and brings their results."""

    def __init__(self, group: SequenceGroup, node: Node | None = None) -> None:
        self.group = group
        self.node = node  # the last token
        self.unread: list[Node] = []
        self._reading: _Reading | None = None
        group.members.add(self)

    @property
    def model(self) -> Model:
        return self.group.tree.model

    @property
    def length(self) -> int:
        return self.node.depth + 1 if self.node else 0

    @property
    def released(self) -> bool:
        return self not in self.group.members

    @property
    def last_read(self) -> Node | None:
        return self.unread[0].parent if self.unread else self.node

    def fork(self) -> TokenSequence:
        """An independent sequence with the same tokens."""
        self._require_held()
        twin = TokenSequence(self.group, self.node)
        twin.unread, twin._reading = self.unread[:], self._reading
        return twin

    def without_results(self) -> TokenSequence:
        """A fork that holds no logits, and is only for going on from. The model has read it."""
        self._results()
        return TokenSequence(self.group, self.node)

    def extend(self, tokens: Iterable[int]) -> Self:
        """Add tokens for the next `Run.forward` to read."""
        self._require_held()
        spec = self.model.spec
        ids = token_ids(tokens, spec.width, "tokens")
        if spec.context is not None and self.length + len(ids) > spec.context:
            raise DecodingError(
                f"{self.length + len(ids):,} tokens do not fit the context of {spec.name}, which "
                f"holds {spec.context:,}."
            )
        if new := self.group.tree.extend(ids, self.node):
            self.unread += new
            self.node, self._reading = new[-1], None
        return self

    def release(self) -> None:
        """Give back the cache slots that only it needs. Dropping the object does the same."""
        self.group.members.discard(self)
        self._reading = None

    def drop_results(self) -> None:
        """Free its logits and hidden states. `Run.forward` then reads its last token again."""
        if self._reading and self.node:
            self.unread, self._reading = [self.node], None

    def prepare(self, layers: tuple[int, ...]) -> None:
        """Before a pass: if it lacks one of these `layers`, have its last token read again."""
        self._require_held()
        if self._reading and not {*layers} <= {*self._reading.request.layers}:
            self.drop_results()

    def receive(self, request: Request, scores: Scores, places: dict[Node, int]) -> None:
        self._reading = _Reading(scores, request, [places[node] for node in self.unread])
        self.unread = []

    @property
    def logits(self) -> Row:
        """[vocabulary]: the model's logits for the token after its last."""
        reading = self._results()
        return read_only(reading.scores.logits[reading.rows[-1] - len(reading.request.nodes)])

    @property
    def all_logits(self) -> Row:
        """[tokens, vocabulary]: the logits that `Run.read` kept, for its last tokens."""
        reading = self._results()
        rows = [row - len(reading.request.nodes) for row in reading.rows]
        return reading.scores.logits[[row for row in rows if -row <= len(reading.scores.logits)]]

    def hidden_states(self, layer: int) -> Tensor:
        """[tokens, hidden]: one of the `layers` of the last pass, for the tokens read in it."""
        reading = self._results()
        self.model.check_layers((layer,))
        depths = range(self.model.layer_count + 1)
        asked = [depths[each] for each in reading.request.layers]
        if depths[layer] not in asked:
            raise DecodingError(f"Layer {layer} was not among the `layers` of the last pass.")
        states = reading.scores.hidden[asked.index(depths[layer])]
        first, count = reading.rows[0], len(reading.rows)
        in_a_row = reading.rows[-1] - first == count - 1  # a slice is quicker, and copies nothing
        return states[first : first + count] if in_a_row else states[reading.rows]

    def layer_logits(self, layer: int, normalise: bool = True) -> Row:
        """The logit lens: the last token's state at `layer`, through the final norm and head."""
        row: Row = logit_lens(self.model, [layer], [self.hidden_states(layer)[-1:]], normalise)[0]
        return row

    def _results(self) -> _Reading:
        self._require_held()
        if self._reading is None:
            raise DecodingError(
                "The model has not read the last token yet. Use `yield from run.forward(...)`."
            )
        return self._reading

    def _require_held(self) -> None:
        if self.released:
            raise DecodingError("This branch has been released, so it cannot go on.")
