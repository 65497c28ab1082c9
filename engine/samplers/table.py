"""A step's distributions as plain data: a few tokens, followed through every stage."""

import math
from collections.abc import Iterable

import numpy as np

from engine.options import Frozen
from engine.samplers.chain import Outcome
from engine.samplers.maths import Array, Ids, best, rank_of, weights

ROWS = 11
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


class Table(Frozen):
    """Rows in the model's order; the model's column, then one for each enabled stage."""

    tokens: tuple[int, ...]
    ranks: tuple[int, ...]
    columns: tuple[Column, ...]

    def logprob(self, token: int) -> float | None:
        """Under the model, in nats; exact also where the probability is too small for a float."""
        model = self.columns[0]
        top, own = model.logits[0], model.logits[self.tokens.index(token)]
        return None if top is None or own is None else own - top + math.log(model.probs[0])


def tabulate(
    outcome: Outcome, also: Iterable[int | None] = (), rows: int = ROWS, source: str = "Model"
) -> Table:
    """The model's best `rows` tokens, the best few of the last column, and the tokens in `also`."""
    model, chain = outcome.columns[0], outcome.chain
    top = best(model, rows).tolist()
    extra = {*_best_left(outcome.logits, 3), *(t for t in also if t is not None)} - {*top}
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
        columns.append(_column(stage.label, outcome, index + 1, tokens, finite))
    if chain.partial:
        for index in range(outcome.exact_from):
            columns[index] = columns[index].model_copy(update={"approximate": True})
        columns[0] = _with_the_unknown(columns[0], model)
    return Table(tokens=tuple(order), ranks=tuple(ranks), columns=tuple(columns))


def _with_the_unknown(column: Column, logprobs: Array) -> Column:
    known = min(1.0, weights(logprobs).total * math.exp(weights(logprobs).top))
    probs, tail = tuple(known * p for p in column.probs), known * column.tail + 1 - known
    return column.model_copy(update={"probs": probs, "tail": tail, "unknown": 1 - known})


def _best_left(logits: Array, count: int) -> list[int]:
    ids = weights(logits).ids
    return list((best(logits, count) if ids is None else ids[best(logits[ids], count)]).tolist())


def _column(
    label: str, outcome: Outcome, index: int, tokens: Ids, readings: dict[str, float]
) -> Column:
    own, shown = weights(outcome.columns[index]), outcome.columns[index][tokens]
    probs, tail, nats, kept = np.zeros(len(tokens)), 0.0, 0.0, own.kept
    if kept:
        rows = tokens if own.ids is None else np.searchsorted(own.ids, tokens[shown > -np.inf])
        probs = np.exp(shown - own.top) / own.total
        nats = math.log(own.total) - own.moment / own.total
        tail = 1 - float(probs.sum())
        if tail < _SMALL_TAIL:  # summed instead, so that a tiny or an empty tail is exact
            others = own.values.copy()
            others[rows] = 0
            tail = float(others.sum()) / own.total
    return Column(
        label=label,
        probs=tuple(probs.tolist()),
        logits=tuple(value if value > -math.inf else None for value in shown.tolist()),
        tail=tail,
        kept=kept,
        entropy=nats / math.log(2),
        readings=readings,
    )
