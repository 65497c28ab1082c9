"""A step's distributions as plain data: a few tokens, followed through every stage."""

import math
import operator
from collections.abc import Iterable
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from engine.errors import DecodingError, quoted
from engine.options import Frozen
from engine.samplers.chain import Outcome, token_ids
from engine.samplers.maths import Array, Ids, best, rank_of, weights
from engine.samplers.top_logprobs import TopLogprobs

ROWS = 11
_BEST_AFTER = 3  # tokens that get a row for being the best after the chain
_SMALL_TAIL = 1e-3


class Column(Frozen):
    """The distribution after one stage. A removed token has probability 0 and logit None."""

    label: str
    probs: tuple[float, ...]
    logits: tuple[float | None, ...]
    tail: float  # the probability of all the tokens that have no row
    kept: int
    entropy: float  # in bits
    readings: dict[str, float]
    unknown: float = 0.0  # the part of `tail` that a server did not list
    approximate: bool = False  # it leaves out those tokens; in the model's column, only `entropy`
    favoured: tuple[bool, ...] = Field((), exclude_if=operator.not_)  # by row, if the stage says


class Table(Frozen):
    """Rows in the model's order; the model's column, then one for each enabled stage.

    On a server's top log-probabilities, those tokens renormalised stand second.
    """

    tokens: tuple[int, ...]
    ranks: tuple[int, ...]
    columns: tuple[Column, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _rectangular(self) -> Self:
        rows = len(self.tokens)
        if len(self.ranks) != rows:
            raise DecodingError(f"The table has {rows} tokens but {len(self.ranks)} ranks.")
        for column in self.columns:
            if not len(column.probs) == len(column.logits) == rows:
                raise DecodingError(
                    f"The table has {rows} tokens, but its column {quoted(column.label)} has "
                    f"{len(column.probs)} probabilities and {len(column.logits)} logits."
                )
        return self

    def logprob(self, token: int) -> float | None:
        """Under the model, in nats; exact also where the probability is too small for a float."""
        model = self.columns[0]
        top, logit = model.logits[0], model.logits[self.tokens.index(token)]
        return None if top is None or logit is None else logit - top + math.log(model.probs[0])


def tabulate(
    outcome: Outcome,
    also: Iterable[int | None] = (),
    rows: int = ROWS,
    source: str = "Model",
) -> Table:
    """The model's best `rows` tokens, the best few of the last column, and the tokens in `also`."""
    # Checked by hand, because every step of every run comes through here.
    if not (isinstance(outcome, Outcome) and isinstance(also, Iterable)):
        raise DecodingError("Expected an outcome, and a list of token ids to add to its table.")
    if not (isinstance(rows, int | np.integer) and rows > 0):
        raise DecodingError(f"rows must be a whole number above 0; got {quoted(rows)}.", "rows")
    model, chain = outcome.columns[0], outcome.chain
    top = best(model, rows).tolist()
    asked = token_ids([token for token in also if token is not None], len(model), "also")
    extra = {*asked} - {*top}
    if outcome.logits is not model or rows < _BEST_AFTER:
        extra |= {*_best_left(outcome.logits, _BEST_AFTER)} - {*top}
    if chain.masked:
        extra |= {*_best_left(outcome.columns[1], 5)} - {*top}
    order = sorted([*top, *extra], key=lambda token: (-model[token], token))
    ranks = [*range(1, len(top) + 1), *(rank_of(model, token) for token in order[len(top) :])]
    tokens = np.array(order, dtype=np.intp)
    columns = [_column(source, outcome, 0, tokens, {})]
    for index, stage in enumerate(chain.stages):
        before = outcome.columns[index]
        readings = stage.readings(before, chain.context_of(index)) if weights(before).kept else {}
        finite = {name: value for name, value in readings.items() if math.isfinite(value)}
        column = _column(stage.label, outcome, index + 1, tokens, finite)
        if any(favoured := stage.favours(tokens, before, outcome.columns[index + 1])):
            column = column.model_copy(update={"favoured": tuple(map(bool, favoured))})
        columns.append(column)
    if chain.top_logprobs:
        columns[:1] = _top_logprobs_columns(columns[0], chain.top_logprobs, model)
    return Table(tokens=tuple(order), ranks=tuple(ranks), columns=tuple(columns))


def _top_logprobs_columns(renormalised: Column, top: TopLogprobs, logprobs: Array) -> list[Column]:
    """The model's true probabilities with the unknown rest, and the ones that the chain sees."""
    known = top.known_mass(logprobs)
    true = {
        "probs": tuple(known * p for p in renormalised.probs),
        "tail": known * renormalised.tail + 1 - known,
        "unknown": 1 - known,
    }
    changes = (true, {"label": f"Known top {top.count}"})
    return [renormalised.model_copy(update=change) for change in changes]


def _best_left(logits: Array, count: int) -> list[int]:
    ids = weights(logits).ids
    return list((best(logits, count) if ids is None else ids[best(logits[ids], count)]).tolist())


def _column(
    label: str, outcome: Outcome, index: int, tokens: Ids, readings: dict[str, float]
) -> Column:
    weighted, shown = weights(outcome.columns[index]), outcome.columns[index][tokens]
    probs, tail, nats, kept = np.zeros(len(tokens)), 0.0, 0.0, weighted.kept
    if kept:
        rows = (
            tokens
            if weighted.ids is None
            else np.searchsorted(weighted.ids, tokens[shown > -np.inf])
        )
        probs = np.exp(shown - weighted.top) / weighted.total
        nats = math.log(weighted.total) - weighted.moment / weighted.total
        tail = 1 - float(probs.sum())
        if tail < _SMALL_TAIL:  # summed instead, so that a tiny or an empty tail is exact
            others = weighted.values.copy()
            others[rows] = 0
            tail = float(others.sum()) / weighted.total
    return Column(
        label=label,
        probs=tuple(probs.tolist()),
        logits=tuple(value if value > -math.inf else None for value in shown.tolist()),
        tail=tail,
        kept=kept,
        entropy=nats / math.log(2),
        readings=readings,
        approximate=index < outcome.exact_from,
    )
