"""What a strategy records at each step. Plain data: views draw it and never reconstruct it."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from engine.options import Frozen
from engine.records.choice import Choice
from engine.records.detail import Detail
from engine.records.search import Rewind, Search
from engine.records.speculation import Round

# The trace format saves these details in a field of their own, and every other one in `detail`.
_NAMED_DETAILS = ("round", "search", "rewind")


def _saved_by_name(detail: Detail | None) -> bool:
    return detail is None or detail.type in _NAMED_DETAILS


class Split(Frozen):
    """Where a step's seconds went. `rest` is the chain, the rule, the record and any waiting."""

    draft: float
    verify: float
    rest: float


class Step(Frozen):
    """One round. Its tokens follow the first `position` tokens of the output."""

    position: int = Field(ge=0)
    choices: tuple[Choice, ...]
    text: str = ""  # what this step released: whole characters that can be no stop string
    seconds: float = 0.0  # since the run began
    round: Round | None = Field(None, repr=False)
    split: Split | None = None  # of a round
    search: Search | None = Field(None, repr=False)
    rewind: Rewind | None = Field(None, repr=False)
    detail: Annotated[SerializeAsAny[Detail], BeforeValidator(Detail.parse)] | None = Field(
        None, exclude_if=_saved_by_name
    )

    @model_validator(mode="after")
    def _share_the_detail(self) -> Self:
        """A named detail can be given, and read, either by its name or as `detail`."""
        if detail := self.detail or self.round or self.search or self.rewind:
            vars(self)["detail"] = detail
            if _saved_by_name(detail):
                vars(self)[detail.type] = detail
        return self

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
        details = filter(None, (self.detail, self.round, self.search, self.rewind))
        return tokens.union(*(detail.named_tokens for detail in details))


class Pass(Frozen):
    """One call of a model on behalf of a run. A long prompt takes several.

    `draft` is any pass over another context than the run's own, such as a draft model's.
    `encode` is an encoder's pass over the source.
    """

    kind: Literal["prefill", "decode", "draft", "encode"]
    model: str
    nodes: int
    start: float  # seconds since the run began
    seconds: float
    cache_bytes: int  # the keys and values that the run holds after it
    runs: int = 1  # how many runs shared it
