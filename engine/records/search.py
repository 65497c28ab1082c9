"""What the searches record: a step of a beam search, and a step back."""

from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field

from engine.errors import DecodingError
from engine.options import Frozen
from engine.records.choice import Finish
from engine.records.detail import Detail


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


class Search(Detail):
    """One step of a beam search. The last also has the `ranking`, and says why it is the last."""

    type: str = Field("search", exclude=True, repr=False)
    hypotheses: tuple[Hypothesis, ...]
    pool: tuple[int, ...]  # the finished ones that are kept after this step, best first
    ranking: tuple[Finalist, ...] = ()
    ending: str = ""

    @property
    def named_tokens(self) -> set[int]:
        return {hypothesis.token for hypothesis in self.hypotheses}

    @classmethod
    def check_steps(cls, details: Sequence[Self]) -> None:
        seen, live = {0}, {0}
        for search in details:
            parents = {hypothesis.parent for hypothesis in search.hypotheses}
            ids = {hypothesis.id for hypothesis in search.hypotheses}
            ranked = {*search.pool, *(finalist.id for finalist in search.ranking)}
            unique = len(ids) == len(search.hypotheses) and not ids & seen
            seen |= ids
            if not (unique and parents <= live and ranked <= seen - {0}):
                raise DecodingError("its hypotheses do not form a tree")
            live = {each.id for each in search.hypotheses if each.status == "live"}


class Rewind(Detail):
    """Tokens that were taken back, because they wrote `phrase`."""

    type: str = Field("rewind", exclude=True, repr=False)
    tokens: tuple[int, ...]
    phrase: str

    @property
    def named_tokens(self) -> set[int]:
        return set(self.tokens)
