"""Whether speculation pays here: a race against plain decoding, and a sweep of the node budget."""

import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from pydantic import PositiveInt

from engine.drafters.trained import Trained
from engine.errors import DecodingError, validated
from engine.limits import LIMITS
from engine.models.prefix_cache import common_length
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.records.trace import Trace
from engine.runtime.engine import Engine
from engine.runtime.replay import Replay
from engine.samplers.maths import Row
from engine.samplers.rng import gumbel
from engine.strategies.speculative import Speculative
from engine.studies.base import Study, together

BUDGETS = (1, 3, 7, 15, 31, 64)
BATCH = 4
_SWEEP_TOKENS = 32


class Parting(Frozen):
    """Where two texts first differ, and how far ahead plain decoding's token was there.

    `gap` is between the two tokens' logits after the chain. `margin` adds the noise of the draw,
    and is what decided. Both are None where the chain had removed one of the tokens.
    """

    position: int
    plain: str
    speculative: str
    gap: float | None
    margin: float | None


class Race(Frozen):
    """Tokens a second after the first token, so without the prompt."""

    plain: float
    speculative: float
    parting: Parting | None
    disturbed: bool = False  # other runs shared the model, so the rates say little


def speculation_of(recipe: Recipe) -> Speculative:
    if not isinstance(recipe.strategy, Speculative):
        raise DecodingError("This needs a recipe whose strategy is speculative.", "strategy")
    return recipe.strategy


@validated
def race(engine: Engine, recipe: Recipe) -> Study[Race]:
    """Plain, speculative, speculative, plain: a drifting machine favours neither."""
    recipe = engine.plan(recipe).recipe
    plain = recipe.replace(strategy=speculation_of(recipe).plain)
    traces: list[Trace] = []
    for turn, each in enumerate((plain, recipe, recipe, plain)):
        traces += yield from together(engine, [each], turn / 4, (turn + 1) / 4)
    return Race(
        plain=statistics.harmonic_mean(map(_rate, ([traces[0]], [traces[3]]))),
        speculative=statistics.harmonic_mean(map(_rate, ([traces[1]], [traces[2]]))),
        parting=_parting(engine, traces[0], traces[1]),
        disturbed=_were_disturbed(traces, 1),
    )


def _were_disturbed(traces: Sequence[Trace], batch: int) -> bool:
    return any(each.runs > batch for trace in traces for each in trace.timeline)


def _rate(traces: Sequence[Trace]) -> float:
    """Of runs that went on side by side."""
    rates = [trace.tokens_per_second for trace in traces]
    if None in rates:
        raise DecodingError("The text ends at its first token, so there is nothing to time.")
    return sum(filter(None, rates))


def _parting(engine: Engine, plain: Trace, other: Trace) -> Parting | None:
    if plain.tokens == other.tokens:
        return None
    position = common_length(plain.tokens, other.tokens)
    pair = [trace.choices[position].token for trace in (plain, other)]
    vocabulary = engine.spec(plain.recipe.model).vocabulary
    ours, theirs = ("a dead end" if t is None else vocabulary.piece(t).label for t in pair)
    logits: dict[int, Row] = {}
    before = plain.recipe.replace(prefix=plain.tokens[:position], max_tokens=position + 1)
    outcome = Replay(engine.run(before, logits), logits, before, vocabulary).at(position)
    gap = margin = None
    if None not in pair and np.isfinite(both := outcome.logits[np.array(pair)]).all():
        gap = margin = float(both[0] - both[1])
        if not plain.recipe.strategy.takes_best:
            noise = gumbel(outcome.chain.context.seed, position, np.array(pair))
            margin = gap + float(noise[0] - noise[1])
    return Parting(position=position, plain=ours, speculative=theirs, gap=gap, margin=margin)


class Point(Frozen):
    """One node budget at one batch size. A budget of 0 is plain decoding."""

    budget: int
    batch: int
    nodes: float  # drafted in a round, on average: a drafter may leave its budget unused
    tokens_a_pass: float  # after the prompt's pass
    pass_seconds: float  # the target's, on average
    rate: float  # tokens a second, of the whole batch
    disturbed: bool = False  # other runs shared the model, so the times say little


@validated
def budget_curve(
    engine: Engine, recipe: Recipe, budgets: Iterable[PositiveInt] = BUDGETS
) -> Study[list[Point]]:
    """Real runs of the start of `recipe`'s text at each budget: alone, and as a batch of copies."""
    strategy = speculation_of(recipe)
    if isinstance(strategy.drafter, Trained):  # sized, it would draft alike at every large budget
        unsized = strategy.drafter.model_copy(update={"sized": False})
        strategy = strategy.model_copy(update={"drafter": unsized})
    length = min(recipe.max_tokens, len(recipe.prefix) + _SWEEP_TOKENS)
    recipe = engine.plan(recipe.replace(max_tokens=length)).recipe
    allowed = [0, *(budget for budget in budgets if budget <= LIMITS.draft_nodes)]
    settings = [(budget, batch) for budget in allowed for batch in (1, BATCH)]
    work = np.cumsum([0, *(12 + budget * batch for budget, batch in settings)])
    points = []
    for (budget, batch), shares in zip(settings, pairwise(work / work[-1]), strict=True):
        budgeted = strategy.model_copy(update={"nodes": budget}) if budget else strategy.plain
        traces = yield from together(engine, [recipe.replace(strategy=budgeted)] * batch, *shares)
        rate, trace = _rate(traces), traces[0]
        passes = [each for each in trace.timeline if each.kind == "decode"]
        points.append(
            Point(
                budget=budget,
                batch=batch,
                nodes=statistics.fmean(each.nodes - 1 for each in passes),
                tokens_a_pass=(len(trace.tokens) - len(recipe.prefix) - 1) / len(passes),
                pass_seconds=statistics.fmean(each.seconds for each in passes),
                rate=rate,
                disturbed=_were_disturbed(traces, batch),
            )
        )
    return points
