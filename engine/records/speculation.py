"""What a speculative round records."""

from typing import Literal, Self

from pydantic import Field, model_validator

from engine.errors import DecodingError
from engine.options import Frozen
from engine.records.detail import Detail


class Shortlist(Frozen):
    """The best tokens of one source, such as a head, whether or not they got a node."""

    source: str
    tokens: tuple[int, ...]
    probs: tuple[float, ...]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if len(self.tokens) != len(self.probs):
            raise DecodingError("A shortlist needs one probability for each token.")
        return self


class DraftNode(Frozen):
    """A guess and what became of it. `parent` is an earlier node's index, or -1 for the root."""

    token: int
    parent: int
    source: str
    q: float | None  # the drafter's probability, where it has one
    p: float | None  # the target's, after the chain; None where its parent was not reached
    model_p: float  # the target's, before the chain
    status: Literal["accepted", "rejected", "unreached"]
    reason: str


class Round(Detail):
    """A draft tree, verified in one pass. Its root is the last token of the step before."""

    verifies_draft = True
    type: str = Field("round", exclude=True, repr=False)
    root: int
    nodes: tuple[DraftNode, ...]
    shortlists: tuple[Shortlist, ...] = ()
    remark: str = ""

    @model_validator(mode="after")
    def _a_tree(self) -> Self:
        for index, node in enumerate(self.nodes):
            if not -1 <= node.parent < index:
                raise DecodingError(f"The parent of draft node {index} is not an earlier node.")
        return self

    def path(self, index: int) -> list[int]:
        """The nodes from the root's child down to `index`."""
        return [] if index < 0 else [*self.path(self.nodes[index].parent), index]

    @property
    def accepted(self) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if node.status == "accepted"]

    @property
    def tokens(self) -> set[int]:
        listed = (token for shortlist in self.shortlists for token in shortlist.tokens)
        return {self.root, *(node.token for node in self.nodes), *listed}

    @property
    def named_tokens(self) -> set[int]:
        return self.tokens
