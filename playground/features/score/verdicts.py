"""The verdict on a scored text under other settings, from its stored logits."""

import threading
from dataclasses import dataclass

from cachetools import LRUCache

from engine import Engine, MissingLogits, Recipe, Replay, Verdict
from engine.records import Obstacle
from playground.features.base.step import REPLAYS_KEPT
from playground.runs.run import StoredRun
from playground.runs.store import leading_rows

_JUDGED: LRUCache[object, "Judgement"] = LRUCache(REPLAYS_KEPT)
_LOCK = threading.Lock()


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    judged: int  # how many tokens it covers; the logits of a long text are not all stored
    awaits_logits: bool = False  # one pass would bring back rows that it lacks


def judge(engine: Engine, run: StoredRun, settings: Recipe) -> Judgement:
    """`settings` may belong to the other model's run of the same text."""
    trace = run.trace
    if _judging(settings) == _judging(trace.recipe):
        recorded = trace.verdict if settings.stop == trace.recipe.stop else None
        verdict = recorded or trace.verdict_from(trace.obstacles, settings)
        return Judgement(verdict, len(trace.tokens))
    key = run.edition, repr(_judging(settings)), settings.stop
    with _LOCK:
        if known := _JUDGED.get(key):
            return known
    found = _replayed(engine, run, settings)
    if not found.awaits_logits:
        with _LOCK:
            _JUDGED[key] = found
    return found


def _judging(recipe: Recipe) -> object:
    """All that the obstacles depend on."""
    return recipe.chain, recipe.constraint, recipe.strategy.takes_best


def _replayed(engine: Engine, run: StoredRun, settings: Recipe) -> Judgement:
    trace, obstacles, judged = run.trace, dict[int, Obstacle](), 0
    spec = engine.registry.loaded_spec(trace.recipe.model)
    if spec is None:
        return Judgement(trace.verdict_from({}, settings), 0, awaits_logits=True)
    try:
        for obstacle in Replay(trace, run.logits, settings, spec.vocabulary).obstacles():
            if obstacle:
                obstacles[judged] = obstacle
            judged += 1
    except MissingLogits:
        pass
    storable = min(len(trace.tokens), leading_rows(spec.width))
    return Judgement(trace.verdict_from(obstacles, settings), judged, judged < storable)
