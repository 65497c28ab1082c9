"""What a strategy records at each step. Plain data: views draw it and never reconstruct it."""

from typing import Literal

from engine.options import Frozen
from engine.samplers.table import Table

Finish = Literal["stop", "length", "dead_end", "cancelled"]


class Choice(Frozen):
    """One output position. `token` is None at a dead end."""

    token: int | None
    picked: int | None  # what the strategy would have taken; only a forced token differs
    forced: bool = False
    logprob: float | None = None  # of `token` under the model alone, in nats
    prob: float = 0.0  # of `token` after the chain
    table: Table


class Shortlist(Frozen):
    """The best tokens of one source, such as a head, whether or not they got a node."""

    source: str
    tokens: tuple[int, ...]
    probs: tuple[float, ...]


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


class Round(Frozen):
    """A draft tree, verified in one pass. Its root is the last token of the step before."""

    root: int
    nodes: tuple[DraftNode, ...]
    shortlists: tuple[Shortlist, ...] = ()
    remark: str = ""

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


class Split(Frozen):
    """Where a step's seconds went. `rest` is the chain, the rule, the record and any waiting."""

    draft: float
    verify: float
    rest: float


class Step(Frozen):
    """One round. Its tokens follow the first `position` tokens of the output."""

    position: int
    choices: tuple[Choice, ...]
    text: str = ""  # what this step released: whole characters that can be no stop string
    seconds: float = 0.0  # since the run began
    round: Round | None = None
    split: Split | None = None  # of a round

    @property
    def tokens(self) -> list[int]:
        return [choice.token for choice in self.choices if choice.token is not None]


class Pass(Frozen):
    """One call of a model on behalf of a run. A long prompt takes several."""

    kind: Literal["prefill", "decode", "draft"]
    model: str
    nodes: int
    start: float  # seconds since the run began
    seconds: float
    cache_bytes: int  # the keys and values that the run holds after it
    runs: int = 1  # how many runs shared it
