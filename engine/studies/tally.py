"""Each acceptance rule run many times at one position, to show which keep the distribution."""

from collections import Counter
from dataclasses import replace

import numpy as np
from pydantic import PositiveInt

from engine.drafters.base import ROOT, Guess
from engine.drafters.draft_model import DraftModel
from engine.errors import DecodingError, validated
from engine.options import Frozen
from engine.records.steps import Step
from engine.records.trace import Trace
from engine.runtime.engine import Engine
from engine.runtime.replay import Replay
from engine.samplers.maths import Row, ranked, resized
from engine.samplers.rng import RngStream, draw
from engine.strategies.acceptance import RULES, RuleName
from engine.studies.base import Study
from engine.studies.speedup import speculation_of

_ROWS = 7


class Tally(Frozen):
    """How often each rule wrote each token. The last entry of a row is all the other tokens."""

    draws: int
    labels: tuple[str, ...]
    drafted: tuple[bool, ...]
    target: tuple[float, ...]
    counts: dict[RuleName, tuple[int, ...]]


@validated
def tally(engine: Engine, trace: Trace, step: Step, draws: PositiveInt = 2000) -> Study[Tally]:
    """Judge the first guesses of a round with seeds 0, 1, 2, ...

    The distributions stay as they are: only the seed of the rule, and of a sampled draft, changes.
    """
    drafter, position = speculation_of(trace.recipe).drafter, step.position
    vocabulary = engine.spec(trace.recipe.model).vocabulary
    before = trace.recipe.replace(
        prefix=trace.tokens[:position], max_tokens=position + 1, strategy={"type": "sample"}
    )
    logits: dict[int, Row] = {}
    target = Replay(engine.run(before, logits), logits, before, vocabulary).at(position)
    if target.dead_end:
        raise DecodingError("No token is allowed here, so there is nothing to draw.")
    guesses = [
        Guess(n.token, ROOT, n.source)
        for n in (step.round.nodes if step.round else ())
        if n.parent == ROOT
    ]
    draft = None
    if isinstance(drafter, DraftModel) and drafter.sampled and guesses:
        row = engine.logits_at(trace, target.chain.context.position, drafter.model)
        draft = target.chain.apply(resized(row, len(target.logits)))

    counts: dict[RuleName, Counter[int | None]] = {name: Counter() for name in RULES}
    for seed in range(draws):
        chain = replace(target.chain, context=replace(target.chain.context, seed=seed))
        outcome = replace(target, chain=chain)
        for name, rule in RULES.items():
            if draft is not None and not draft.dead_end:
                token = draw(
                    draft.logits,
                    seed,
                    position,
                    RngStream.DRAW if name == "exact" else RngStream.DRAFT,
                )
                guesses = [Guess(token, ROOT, "", drawn_from=draft.probs)]
            verdict = rule(outcome, guesses)
            passed = [guesses[index].token for index in verdict.passed]
            counts[name][max(passed, key=outcome.probs.__getitem__, default=verdict.instead)] += 1
        yield seed / draws

    favourites = [
        token
        for counter in counts.values()
        for token, _ in counter.most_common(1)
        if token is not None
    ]
    shown = list(dict.fromkeys([*ranked(target.logits, _ROWS).tolist(), *favourites]))
    fixed = set() if draft else {guess.token for guess in guesses}
    return Tally(
        draws=draws,
        labels=(*(vocabulary.piece(token).label for token in shown), "the rest"),
        drafted=(*(token in fixed for token in shown), False),
        target=(*target.probs[shown].tolist(), float(np.delete(target.probs, shown).sum())),
        counts={
            name: (
                *(counter[token] for token in shown),
                draws - sum(counter[token] for token in shown),
            )
            for name, counter in counts.items()
        },
    )
