"""What is recorded at each output position."""

import operator
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from engine.errors import DecodingError
from engine.options import Frozen
from engine.samplers.maths import Row, log_total
from engine.samplers.table import Table

Finish = Literal["stop", "length", "dead_end", "cancelled"]
_ROUNDING = 0.01  # a server's log-probabilities can be this far off


class Terms(Frozen):
    """What a strategy weighed for each of its candidates. None is a score that it did not give."""

    TOTAL: ClassVar[str] = "score"  # the name of the value that the other terms make up

    formula: str
    tokens: tuple[int, ...]
    values: dict[str, tuple[float | None, ...]]

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        if any(len(values) != len(self.tokens) for values in self.values.values()):
            raise DecodingError("Each term needs one value for each token.")
        return self

    def of(self, token: int | None) -> dict[str, float | None]:
        """One token's value in each term; nothing if it was no candidate."""
        if token not in self.tokens:
            return {}
        return {name: values[self.tokens.index(token)] for name, values in self.values.items()}


class Choice(Frozen):
    """One output position. `token` is None at a dead end."""

    token: int | None
    picked: int | None  # what the strategy would have taken; only a forced token differs
    forced: bool = False
    jumped: bool = Field(False, exclude_if=operator.not_)  # jump-forward left only this token
    logprob: float | None = None  # of `token` under the model alone, in nats
    prob: float = 0.0  # of `token` after the chain
    removed_by: str | None = None  # for a forced token with no `prob`: a stage's type, or "mask"
    table: Table = Field(repr=False)
    terms: Terms | None = None
    without: tuple[int, ...] = ()  # tokens that were tried here and taken back

    @classmethod
    def of(cls, table: Table, token: int | None, picked: int | None, forced: bool = False) -> Self:
        """The choice of `token`, which has a row in `table`."""
        if token is None:
            return cls(token=None, picked=None, table=table)
        prob, logprob = table.columns[-1].probs[table.tokens.index(token)], table.logprob(token)
        return cls(
            token=token, picked=picked, forced=forced, logprob=logprob, prob=prob, table=table
        )

    @property
    def rank(self) -> int | None:
        """The place of `token` in the table's first column, where 1 is the likeliest."""
        return dict[int | None, int](zip(self.table.tokens, self.table.ranks, strict=True)).get(
            self.token
        )

    @property
    def likelier(self) -> tuple[int, float] | None:
        """The likeliest token after the chain, with its probability, if that is another one."""
        probs = self.table.columns[-1].probs
        token, prob = max(zip(self.table.tokens, probs, strict=True), key=lambda row: row[1])
        return (token, prob) if prob > self.prob else None

    @property
    def is_possible(self) -> bool:
        """Whether its probabilities, counts and ids are in range. A damaged file's may not be."""
        columns = self.table.columns
        probs = [self.prob, *(p for c in columns for p in (*c.probs, c.tail, c.unknown))]
        counts = [*self.table.tokens, *self.table.ranks, *(column.kept for column in columns)]
        return (
            -_ROUNDING <= min(probs) <= max(probs) <= 1 + _ROUNDING
            and 0 <= min(counts) <= max(counts) < 2**32
            and (self.logprob or 0) <= _ROUNDING
        )

    def instead_of(self, label: str, logits: Row, **fields: Any) -> "Choice":
        """For a choice from altered logits: its first column renamed, and `logprob` by `logits`."""
        first, *rest = self.table.columns
        table = self.table.model_copy(
            update={"columns": (first.model_copy(update={"label": label}), *rest)}
        )
        logprob = None if self.token is None else float(logits[self.token]) - log_total(logits)
        return self.model_copy(update={"table": table, "logprob": logprob, **fields})
