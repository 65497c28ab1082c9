"""The rules that judge the guesses at one position against the target's distribution there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from engine.drafters.base import Guess
from engine.samplers.chain import Outcome
from engine.samplers.luck import Luck, draw, generator
from engine.samplers.maths import Array, entropy, percent

RuleName = Literal["exact", "ratio", "typical"]
TYPICAL_EPSILON, TYPICAL_DELTA = 0.09, 0.3


@dataclass
class Verdict:
    """`passed` lists the guesses that may go on; with none, `instead` is written.

    `reasons` has a sentence for each guess that was tested. In it `{instead}` stands for the
    token that this position ends up with.
    """

    instead: int | None
    passed: list[int] = field(default_factory=list)
    reasons: dict[int, str] = field(default_factory=dict)


Rule = Callable[[Outcome, Sequence[Guess]], Verdict]


def _matching(outcome: Outcome, guesses: Sequence[Guess], token: int | None, verb: str) -> Verdict:
    verdict = Verdict(token)
    for index, guess in enumerate(guesses):
        own = percent(outcome.probs[guess.token])
        if guess.token == token:
            verdict.passed.append(index)
            verdict.reasons[index] = f"the model {verb} this very token ({own})"
        elif token is not None:
            verdict.reasons[index] = (
                f"the model {verb} {{instead}} ({percent(outcome.probs[token])}), not it ({own})"
            )
    return verdict


def greedy(outcome: Outcome, guesses: Sequence[Guess]) -> Verdict:
    """What every rule comes to when the target always takes its best token."""
    return _matching(outcome, guesses, outcome.argmax, "chose")


def exact(outcome: Outcome, guesses: Sequence[Guess]) -> Verdict:
    """Make plain decoding's own draw, and accept the guess that equals it."""
    return _matching(outcome, guesses, outcome.token, "drew")


def ratio(outcome: Outcome, guesses: Sequence[Guess]) -> Verdict:
    """Accept with min(1, p / q), and otherwise go on with max(p - q, 0), renormalised.

    q must be what the guess was really drawn from, so a guess that was picked has q = 1: it passes
    with probability p, and is struck from p if it fails (Leviathan et al., 2023; Li et al., 2024).
    """
    at, p, verdict = outcome.chain.context, outcome.probs, Verdict(None)
    if not guesses or outcome.dead_end:
        return Verdict(outcome.token)
    coins = generator(at.seed, at.position, Luck.ACCEPT).random(len(guesses))
    for index, (guess, coin) in enumerate(zip(guesses, coins, strict=True)):
        q = _certain(guess.token, len(p)) if guess.drawn_from is None else guess.drawn_from
        chance, residual = min(1.0, p[guess.token] / q[guess.token]), np.maximum(p - q, 0)
        passes = coin < chance or not residual.any()
        verdict.reasons[index] = (
            f"its chance was min(1, {percent(p[guess.token])} / {percent(q[guess.token])}) = "
            f"{chance:.3f}, and the coin fell at {coin:.3f}"
        )
        if guess.drawn_from is None:
            verdict.reasons[index] += ". It was picked, not drawn, so q counts as 100%"
            verdict.reasons[index] += ", and p is without the guesses before it" * (index > 0)
        if passes:
            verdict.passed.append(index)
            return verdict
        p = residual / residual.sum()
    with np.errstate(divide="ignore"):
        verdict.instead = draw(np.log(p), at.seed, at.position, Luck.RESIDUAL)
    return verdict


def _certain(token: int, width: int) -> Array:
    q = np.zeros(width)
    q[token] = 1
    return q


def typical(outcome: Outcome, guesses: Sequence[Guess]) -> Verdict:
    """Accept any guess with p > min(epsilon, delta exp(-H)), and otherwise take the best token.

    Medusa's own rule (Cai et al., 2024). It draws nothing, so it changes the distribution.
    """
    verdict = Verdict(outcome.argmax)
    floor = min(TYPICAL_EPSILON, TYPICAL_DELTA * math.exp(-entropy(outcome.probs)))
    for index, guess in enumerate(guesses):
        p = outcome.probs[guess.token]
        verdict.passed += [index] if p > floor else []
        side = "over" if p > floor else "not over"
        verdict.reasons[index] = f"{percent(p)} is {side} the threshold of {percent(floor)}"
    return verdict


RULES: dict[RuleName, Rule] = {"exact": exact, "ratio": ratio, "typical": typical}
