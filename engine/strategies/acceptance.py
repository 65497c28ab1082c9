"""The rules that judge the guesses at one position against the target's distribution there."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from engine.extend import Array, Guess, Outcome, entropy, percent
from engine.samplers.rng import RngStream, draw, generator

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
        chance = percent(outcome.prob(guess.token))
        if guess.token == token:
            verdict.passed.append(index)
            verdict.reasons[index] = f"the model {verb} this very token ({chance})"
        elif token is not None:
            verdict.reasons[index] = (
                f"the model {verb} {{instead}} ({percent(outcome.prob(token))}), not it ({chance})"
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
    if not guesses or outcome.dead_end:
        return Verdict(outcome.token)
    at, target_probs, verdict = outcome.chain.context, outcome.probs, Verdict(None)
    coins = generator(at.seed, at.position, RngStream.ACCEPT).random(len(guesses))
    for index, (guess, coin) in enumerate(zip(guesses, coins, strict=True)):
        draft_probs = guess.drawn_from
        if draft_probs is None:
            draft_probs = _certain(guess.token, len(target_probs))
        p, q = target_probs[guess.token], draft_probs[guess.token]
        chance, residual = min(1.0, p / q), np.maximum(target_probs - draft_probs, 0)

        reason = (
            f"its chance was min(1, {percent(p)} / {percent(q)}) = {chance:.3f}, and the coin "
            f"fell at {coin:.3f}"
        )
        if guess.drawn_from is None:
            reason += ". It was picked, not drawn, so q counts as 100%"
            if index > 0:
                reason += ", and p is without the guesses before it"
        verdict.reasons[index] = reason

        if coin < chance or not residual.any():
            verdict.passed.append(index)
            return verdict
        target_probs = residual / residual.sum()
    with np.errstate(divide="ignore"):
        verdict.instead = draw(np.log(target_probs), at.seed, at.position, RngStream.RESIDUAL)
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
        if p > floor:
            verdict.passed.append(index)
        side = "over" if p > floor else "not over"
        verdict.reasons[index] = f"{percent(p)} is {side} the threshold of {percent(floor)}"
    return verdict


RULES: dict[RuleName, Rule] = {"exact": exact, "ratio": ratio, "typical": typical}
