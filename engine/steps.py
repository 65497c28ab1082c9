"""What a strategy records at each step. Plain data: views draw it and never reconstruct it."""

from typing import Any, Literal

from engine.options import Frozen
from engine.samplers.maths import Row, log_total
from engine.samplers.table import Table

Finish = Literal["stop", "length", "dead_end", "cancelled"]


class Terms(Frozen):
    """What a strategy weighed for each of its candidates. None is a score that it did not give."""

    formula: str
    tokens: tuple[int, ...]
    values: dict[str, tuple[float | None, ...]]


class Choice(Frozen):
    """One output position. `token` is None at a dead end."""

    token: int | None
    picked: int | None  # what the strategy would have taken; only a forced token differs
    forced: bool = False
    logprob: float | None = None  # of `token` under the model alone, in nats
    prob: float = 0.0  # of `token` after the chain
    table: Table
    terms: Terms | None = None
    without: tuple[int, ...] = ()  # tokens that were tried here and taken back

    def instead_of(self, label: str, logits: Row, **fields: Any) -> "Choice":
        """For a choice from altered logits: its first column renamed, and `logprob` by `logits`."""
        first, *rest = self.table.columns
        table = self.table.model_copy(
            update={"columns": (first.model_copy(update={"label": label}), *rest)}
        )
        logprob = None if self.token is None else float(logits[self.token]) - log_total(logits)
        return self.model_copy(update={"table": table, "logprob": logprob, **fields})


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


class Hypothesis(Frozen):
    """A beam plus one token. Id 0 is the text that the search starts from."""

    id: int
    parent: int
    token: int
    group: int
    running: float  # the sum of log-probabilities, less any diversity penalty
    score: float  # `running` ÷ length^penalty
    status: Literal["live", "pruned", "finished"]
    cutoff: float | None  # the running score that a pruned one had to beat


class Finalist(Frozen):
    id: int
    tokens: tuple[int, ...]
    text: str
    running: float
    score: float
    finish: Finish


class Search(Frozen):
    """One step of a beam search. The last also has the `ranking`, and says why it is the last."""

    hypotheses: tuple[Hypothesis, ...]
    pool: tuple[int, ...]  # the finished ones that are kept after this step, best first
    ranking: tuple[Finalist, ...] = ()
    ending: str = ""


class Rewind(Frozen):
    """Tokens that were taken back, because they wrote `phrase`."""

    tokens: tuple[int, ...]
    phrase: str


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
    search: Search | None = None
    rewind: Rewind | None = None

    @property
    def tokens(self) -> list[int]:
        return [choice.token for choice in self.choices if choice.token is not None]

    @property
    def named(self) -> set[int]:
        """Every token that it mentions."""
        tokens = {
            token
            for choice in self.choices
            for token in (*choice.table.tokens, *(choice.terms.tokens if choice.terms else ()))
        }
        tokens.update(
            self.round.tokens if self.round else (), self.rewind.tokens if self.rewind else ()
        )
        return tokens | {each.token for each in (self.search.hypotheses if self.search else ())}


class Pass(Frozen):
    """One call of a model on behalf of a run. A long prompt takes several."""

    kind: Literal["prefill", "decode", "draft"]
    model: str
    nodes: int
    start: float  # seconds since the run began
    seconds: float
    cache_bytes: int  # the keys and values that the run holds after it
    runs: int = 1  # how many runs shared it
