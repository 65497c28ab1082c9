"""A step's distributions as plain data: a few tokens, followed through every stage."""

import math
from collections.abc import Iterable

import numpy as np

from engine.options import Frozen
from engine.samplers.chain import Outcome
from engine.samplers.maths import Array, Ids, best, rank_of

ROWS = 11


class Column(Frozen):
    """The distribution after one stage. A removed token has probability 0 and logit None."""

    label: str
    probs: tuple[float, ...]
    logits: tuple[float | None, ...]
    tail: float  # the probability of all the tokens that have no row
    kept: int
    entropy: float  # in bits
    readings: dict[str, float]


class Table(Frozen):
    """Rows in the model's order; the model's column, then one for each enabled stage."""

    tokens: tuple[int, ...]
    ranks: tuple[int, ...]
    columns: tuple[Column, ...]


def tabulate(outcome: Outcome, also: Iterable[int | None] = (), rows: int = ROWS) -> Table:
    """The model's best `rows` tokens, the best few of the last column, and the tokens in `also`."""
    model, chain = outcome.columns[0], outcome.chain
    top = best(model, rows).tolist()
    extra = {*best(outcome.logits, 3).tolist(), *(t for t in also if t is not None)} - {*top}
    order = sorted([*top, *extra], key=lambda token: (-model[token], token))
    ranks = [*range(1, len(top) + 1), *(rank_of(model, token) for token in order[len(top) :])]
    tokens = np.array(order, dtype=np.intp)
    columns = [_column("Model", model, tokens, {})]
    for index, stage in enumerate(chain.stages):
        before, after = outcome.columns[index : index + 2]
        readings = stage.readings(before, chain.context_of(index)) if outcome.kept[index] else {}
        finite = {name: value for name, value in readings.items() if math.isfinite(value)}
        columns.append(_column(stage.label, after, tokens, finite))
    return Table(tokens=tuple(order), ranks=tuple(ranks), columns=tuple(columns))


def _column(label: str, logits: Array, tokens: Ids, readings: dict[str, float]) -> Column:
    ids = np.flatnonzero(logits > -np.inf)
    shown, probs, tail, nats = logits[tokens], np.zeros(len(tokens)), 0.0, 0.0
    if len(ids):
        top = logits.max()
        shifted = (logits if len(ids) == len(logits) else logits[ids]) - top
        weights = np.exp(shifted)
        total = weights.sum()
        probs = np.exp(shown - top) / total
        nats = math.log(total) - float((weights * shifted).sum() / total)
        # Summed, not subtracted from 1, so that a tiny or an empty tail is exact.
        weights[np.searchsorted(ids, tokens[shown > -np.inf])] = 0
        tail = float(weights.sum() / total)
    return Column(
        label=label,
        probs=tuple(probs.tolist()),
        logits=tuple(value if value > -math.inf else None for value in shown.tolist()),
        tail=tail,
        kept=len(ids),
        entropy=nats / math.log(2),
        readings=readings,
    )
