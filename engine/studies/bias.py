"""The bias of masking on a small language: p(text | valid), beside plain masking and SMC."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from engine.constraints.language import Language
from engine.errors import DecodingError, validated
from engine.limits import LIMITS, at_most
from engine.options import Frozen
from engine.records.detail import Detail
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine
from engine.runtime.plan import Plan
from engine.samplers.maths import log_total
from engine.strategies.enumeration import Enumerate, Enumerated
from engine.strategies.smc import SMC, Population, particle_tokens
from engine.studies.base import Study

_PARTICLES_AT_ONCE = 1024  # of all the runs that share their passes
_ADVICE = "Use a choice among a few options, or a short pattern without + or *."


class TextOdds(Frozen):
    """One text's probability in each of the three distributions."""

    text: str
    true: float
    masking: float
    smc: float
    smc_error: float  # the standard error of `smc`, from the spread of the runs


class Bias(Frozen):
    """The distances are total variation distances from the true conditional."""

    texts: tuple[TextOdds, ...]  # by falling true probability
    masking_distance: float
    smc_distance: float
    log_valid: float  # ln p(valid), over the sequences that were explored
    smc_log_valid: float | None  # ln of the runs' mean estimate of it; None if that is 0
    nodes: int  # token sequences that the enumeration had the model read
    unexplored: float  # no `true` is further off than this
    unexplored_masking: float  # the probability that the `masking` figures leave out
    particles: int
    runs: int
    seed: int  # of the first run


@validated
def masking_bias(
    engine: Engine,
    recipe: Recipe,
    particles: PositiveInt = 64,
    runs: Annotated[int, Field(ge=2)] = 16,
) -> Study[Bias]:
    """It leaves out the recipe's samplers, stop strings, length limit, strategy and jump-forward.

    The true conditional and plain masking come from one enumeration. SMC is measured on `runs`
    consecutive seeds. A run draws its output by its final weights, so their mean over the runs
    estimates the same distribution as counting outputs would, with less noise.
    """
    if recipe.constraint is None:
        raise DecodingError("This needs a recipe with a constraint.", "constraint")
    at_most(runs, LIMITS.sweep_runs, "runs", "runs")
    smc = SMC(particles=particles)
    texts = yield from _all_texts(recipe.constraint.compiled().language)
    # The longest tokenisation has a token for each byte, and an end token.
    length = max(len(text.encode()) for text in texts) + 1
    rule = recipe.constraint.model_copy(update={"jump_forward": False})  # every spelling counts
    plain = recipe.replace(chain=(), stop=(), max_tokens=length, strategy=smc, constraint=rule)
    plan = engine.plan(plain)
    if plan.start.room < length:
        message = "The model's context has no room for the longest valid text. Shorten the prompt."
        raise DecodingError(message, "prompt")
    bare, seed = plan.recipe, plan.recipe.seed or 0
    if set(bare.prefix) & set(plan.start.rules.end_tokens):
        raise DecodingError("The prefix ends the text, so nothing is left to draw.", "prefix")

    recipes = [bare.replace(strategy=Enumerate())]
    recipes += [bare.replace(seed=(seed + n) % 2**53) for n in range(runs)]
    details, size = list[list[Detail]](), 1 + max(1, _PARTICLES_AT_ONCE // particles)
    for first in range(0, len(recipes), size):
        span = first / len(recipes), min(1, (first + size) / len(recipes))
        details += yield from _details(engine, recipes[first : first + size], *span)
    walk = details[0][-1]
    assert isinstance(walk, Enumerated)
    if not walk.texts:
        raise DecodingError(
            f"The enumeration reached no whole text in {walk.nodes:,} token sequences. {_ADVICE}"
        )

    log_valid = log_total(np.array([each.log_model for each in walk.texts]))
    true = Counter({each.text: math.exp(each.log_model - log_valid) for each in walk.texts})
    masking = {each.text: each.masking for each in walk.texts}
    steps = [[each for each in run if isinstance(each, Population)] for run in details[1:]]
    finals = [_final_weights(run, bare.prefix, plan) for run in steps]
    rows = []
    for text in sorted(texts, key=lambda text: -true[text]):
        shares = np.array([final.get(text, 0.0) for final in finals])
        rows.append(
            TextOdds(
                text=text,
                true=true[text],
                masking=masking.get(text, 0.0),
                smc=shares.mean(),
                smc_error=shares.std(ddof=1) / math.sqrt(runs),
            )
        )
    estimates = [run[-1].log_estimate for run in steps if run[-1].log_estimate is not None]
    return Bias(
        texts=rows,
        masking_distance=_distance((row.true, row.masking) for row in rows),
        smc_distance=_distance((row.true, row.smc) for row in rows),
        log_valid=log_valid,
        smc_log_valid=log_total(np.array(estimates)) - math.log(runs) if estimates else None,
        nodes=walk.nodes,
        unexplored=walk.unexplored,
        unexplored_masking=walk.unexplored_masking,
        particles=particles,
        runs=runs,
        seed=seed,
    )


def _all_texts(language: Language) -> Study[list[str]]:
    """Every text of a small language, a character at a time. It refuses any other language."""
    texts, prefixes = list[str](), [b""]
    while prefixes:
        longer = list[bytes]()
        for prefix in prefixes:
            if len(prefix) > LIMITS.enumerated_bytes:
                raise _too_large(f"texts of more than {LIMITS.enumerated_bytes:,} bytes")
            if language.may_stop(prefix):
                texts.append(prefix.decode())
            for low, high in language.next_characters(prefix):
                # Each prefix leads to a text of its own.
                if len(texts) + len(longer) + high - low + 1 > LIMITS.enumerated_texts:
                    raise _too_large(f"more than {LIMITS.enumerated_texts:,} texts")
                # A language may give a wide choice of characters only roughly.
                options = (prefix + chr(code).encode() for code in range(low, high + 1))
                longer += [each for each in options if language.read(each) == len(each)]
            yield 0.0
        prefixes = longer
    if not texts:
        raise DecodingError("No text can match this constraint.", "constraint")
    return texts


def _too_large(what: str) -> DecodingError:
    message = f"This constraint admits {what}, so its texts cannot all be compared. {_ADVICE}"
    return DecodingError(message)  # it names no field, since the constraint itself is sound


def _details(
    engine: Engine, recipes: Sequence[Recipe], start: float, end: float
) -> Study[list[list[Detail]]]:
    """The details of each run's steps. Asking for traces would have every output checked too."""
    found: list[list[Detail]] = [[] for _ in recipes]
    with ExitStack() as lanes:
        streams = [lanes.enter_context(engine.stream(recipe)) for recipe in recipes]
        for turn, steps in enumerate(zip_longest(*streams), 1):
            for details, step in zip(found, steps, strict=True):
                if step and step.detail:
                    details.append(step.detail)
            # How many passes an enumeration takes is not known beforehand.
            yield start + (end - start) * turn / (turn + recipes[0].max_tokens / 2)
    return found


def _final_weights(
    steps: Sequence[Population], prefix: tuple[int, ...], plan: Plan
) -> dict[str, float]:
    """The probability with which a run's last draw takes each valid text."""
    shares: dict[str, float] = {}
    for particle, tokens in zip(steps[-1].particles, particle_tokens(steps), strict=True):
        if particle.status == "finished":
            text = plan.start.rules.vocabulary.written(
                prefix + tokens[:-1], plan.opening.lead
            ).decode()
            shares[text] = shares.get(text, 0.0) + particle.weight
    return shares


def _distance(pairs: Iterable[tuple[float, float]]) -> float:
    """Total variation, in the form that also holds when the second lacks some of its mass."""
    return math.fsum(max(0.0, true - other) for true, other in pairs)
