"""Sequential Monte Carlo under a constraint (Lew et al., 2023; Loula et al., 2025).

Masking renormalises at every step, so it forgets how much probability the mask removed. Here each
of N particles draws from the masked distribution, and multiplies its weight by the legal mass:

    p(token) = p_masked(token) × legal mass

So a whole text's weight is p(text) ÷ p_masked(text). As N grows, a particle drawn by weight follows
p(text | valid), and the mean weight is an unbiased estimate of p(valid).
"""

import itertools
import math
from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, field_validator

from engine.constraints import Mask
from engine.extend import (
    Array,
    Branch,
    Choice,
    DecodingError,
    Detail,
    Frozen,
    Outcome,
    Rounds,
    Run,
    Strategy,
    TokenLabel,
    parameter,
    percent,
    softmax,
)
from engine.limits import LIMITS, at_most
from engine.samplers.maths import log_total, weights

Status = Literal["live", "finished", "cut", "dead_end"]

_NO_CONSTRAINT = (
    "With no constraint every particle has the same weight, so SMC ran one particle. That is plain "
    "sampling."
)
_NONE_VALID = (
    "No particle finished a valid text, so every weight is zero. The output was drawn by the "
    "weights that the particles had before they were cut off. Resampling favours the texts that "
    "put off an unlikely part of the constraint, so it helps to bound any open text before it."
)


class Particle(Frozen):
    """A particle after one step, and before any resampling."""

    parent: NonNegativeInt  # its place among the particles of the step before
    token: NonNegativeInt | None  # None if it had already ended, or is at a dead end
    weight: float = Field(ge=0, le=1)  # its share of this step's total; all are 0 if that is 0
    status: Status  # "cut": the length limit or a stop string ended it with no valid text


class Population(Detail):
    """One step of SMC."""

    type: str = "smc_population"
    particles: tuple[Particle, ...] = Field(min_length=1)
    ess: float = Field(ge=0)  # the effective sample size, 1 ÷ Σ weight²
    resampled: bool  # after this step; the next step's parents say which particles were copied
    # ln of the mean weight, or None if that is 0. At the last step it estimates ln p(valid).
    log_estimate: float | None
    chosen: NonNegativeInt  # the particle on show; at the last step, the one drawn as the output

    @property
    def estimate(self) -> float:
        """The probability that the model, with no mask, keeps to the constraint this far."""
        return 0.0 if self.log_estimate is None else math.exp(min(0.0, self.log_estimate))

    @property
    def named_tokens(self) -> set[int]:
        return {each.token for each in self.particles if each.token is not None}

    @classmethod
    def check_steps(cls, details: Sequence[Self]) -> None:
        count = len(details[0].particles)
        for step in details:
            places = [step.chosen, *(each.parent for each in step.particles)]
            if len(step.particles) != count or max(places) >= count:
                raise DecodingError("its particles do not form lineages")


def particle_tokens(steps: Sequence[Population]) -> list[tuple[int, ...]]:
    """What each particle of the last of these steps has written, after any forced tokens."""
    written: list[tuple[int, ...]] = [()] * len(steps[0].particles)
    for step in steps:
        written = [
            written[each.parent] + (() if each.token is None else (each.token,))
            for each in step.particles
        ]
    return written


class SMC(Strategy):
    """Weighs many masked texts by the probability that the mask left them, and draws one."""

    title = "SMC"
    needs = "the whole vocabulary"
    replayable = resumable = False
    step_detail = Population
    type: str = "smc"
    particles: int = parameter(16, "How many texts are written side by side.", (1, 64, 1), ge=1)

    @field_validator("particles")
    @classmethod
    def _few_enough(cls, particles: int) -> int:
        at_most(particles, LIMITS.particles, "particles")
        return particles

    def reason(self, choice: Choice, detail: Detail | None, label: TokenLabel) -> str:
        return (
            f"One of {self.particles:,} particles drew it, with {percent(choice.prob)}. "
            "That particle's text was then picked by its weight."
        )

    def rounds(self, run: Run) -> Rounds[None]:
        root = yield from run.prefill(self.pick)
        if root.finish:
            return
        count = self.particles
        if not root.path.chain.masked:
            count = 1
            run.warnings.append(_NO_CONSTRAINT)

        # Particles with the same tokens are the same `Branch`, so they share all of their work.
        particles, log_weights = [root] * count, np.zeros(count)
        parents, shown = list(range(count)), 0
        for position in itertools.count(len(root.tokens)):
            earlier = log_weights
            particles, tokens, log_legal = _extend(particles)
            statuses = [_status(particle) for particle in particles]
            uncut = earlier + log_legal
            log_weights = np.where(np.array(statuses) == "cut", -np.inf, uncut)

            shares, rng = softmax(log_weights), run.rng(position)
            ess = 1 / float(shares @ shares) if shares.any() else 0.0
            log_mean = log_total(log_weights) - math.log(count) if shares.any() else None
            resampled = "live" in statuses and ess < count / 2
            survivors = _resample(shares, rng) if resampled else list(range(count))
            if resampled:
                log_weights = np.full(count, log_mean)

            if live := [index for index in survivors if statuses[index] == "live"]:
                # The text on show keeps to one lineage while that lasts, so it seldom jumps.
                shown = max((parents[index] == shown, shares[index], index) for index in live)[2]
            else:
                odds = next(each for each in (log_weights, uncut, earlier) if each.max() > -np.inf)
                shown = survivors[rng.choice(count, p=softmax(odds))]
                if log_mean is None:
                    run.warnings.append(_NONE_VALID)
            population = Population(
                particles=[
                    Particle(parent=parent, token=token, weight=share, status=status)
                    for parent, token, share, status in zip(
                        parents, tokens, shares.tolist(), statuses, strict=True
                    )
                ],
                ess=ess,
                resampled=resampled,
                log_estimate=log_mean,
                chosen=shown,
            )
            yield run.step(particles[shown], population, provisional=bool(live))
            if not live:
                return
            particles, parents = [particles[index] for index in survivors], survivors
            going_on = [each for each in dict.fromkeys(particles) if not each.finish]
            run.keep(*going_on)
            yield from run.forward(*going_on)

    @property
    def label(self) -> str:
        return f"SMC, {self.particles:,} particle{'' if self.particles == 1 else 's'}"

    @property
    def parallel_texts(self) -> int:
        return self.particles


def _extend(particles: Sequence[Branch]) -> tuple[list[Branch], list[int | None], Array]:
    """Each unfinished particle draws a token. Gives the particles, the tokens and ln legal mass."""
    extended, log_legal = list(particles), np.zeros(len(particles))
    tokens: list[int | None] = [None] * len(particles)
    for branch in dict.fromkeys(each for each in particles if not each.finish):
        copies = [index for index, each in enumerate(particles) if each is branch]
        if branch.outcome.dead_end:
            log_legal[copies] = -np.inf
            branch.append(None)
            continue
        log_legal[copies] = _log_legal_mass(branch.outcome)
        # A particle's number is its `sample`, so copies of one particle draw independently.
        draws = [(index, branch.outcome.draw(index)) for index in copies]
        distinct = list(dict.fromkeys(token for _, token in draws if token is not None))
        children = dict[int | None, Branch](zip(distinct, branch.children(distinct), strict=True))
        for index, token in draws:
            extended[index], tokens[index] = children[token], token
        branch.release()  # its columns are as wide as the vocabulary
    return extended, tokens, log_legal


def _log_legal_mass(outcome: Outcome) -> float:
    """ln of the model's probability of the tokens that the mask allows. No sampler enters it."""
    if not outcome.chain.masked:
        return 0.0
    model, masked = outcome.columns[:2]
    return weights(masked).log_total - weights(model).log_total


def _status(particle: Branch) -> Status:
    path = particle.path
    if path.finish is None:
        return "live"
    if path.finish == "dead_end":
        return "dead_end"
    if not (path.chain.stages and isinstance(mask := path.chain.stages[0], Mask)):
        return "finished"
    is_valid = path.finish == "stop" and mask.language.may_stop(path.data)
    return "finished" if is_valid else "cut"


def _resample(shares: Array, rng: np.random.Generator) -> list[int]:
    """Stratified resampling: one draw from each N-th of the cumulative weight."""
    count, cumulative = len(shares), np.cumsum(shares)
    points = (np.arange(count) + rng.random(count)) / count * cumulative[-1]
    drawn = np.searchsorted(cumulative, points, side="right")
    return list(np.minimum(drawn, np.flatnonzero(shares)[-1]).tolist())  # in case of rounding
