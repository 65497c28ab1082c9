"""What the strategies share that give the samplers other logits than the model's."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from engine.extend import (
    Array,
    Branch,
    Choice,
    Outcome,
    Rounds,
    Row,
    Run,
    Terms,
    TokenSequence,
    percent,
    ranked,
)
from engine.samplers.maths import BoolArray

_SHOWN = 8


def plausible(branch: Branch, logprobs: Array, share: float) -> BoolArray:
    """The tokens with at least `share` of the best one's probability (Li et al., 2022).

    Under a constraint the best legal token sets the bar, or nothing legal might reach it.
    """
    best_legal = branch.path.chain.apply_mask(logprobs).max()
    floor = best_legal + math.log(share) if share else -np.inf
    return (logprobs >= floor) & (logprobs > -np.inf)


def shown_tokens(scores: Row, written: int | None, count: int = _SHOWN) -> list[int]:
    """The best few, and the one that is written."""
    best: list[int] = ranked(scores, count).tolist()
    return best if written is None or written in best else [*best, written]


def listed(scores: Row, tokens: Sequence[int]) -> list[float | None]:
    """For `Terms`, in which a token that is ruled out has no score."""
    return [float(scores[token]) if scores[token] > -np.inf else None for token in tokens]


def contrast_terms(
    formula: str, contrast: Array, **logprobs: Array
) -> Callable[[int | None], Terms]:
    """For `append_from`: each distribution's probabilities, at the first one's best tokens."""

    def terms(written: int | None) -> Terms:
        shown = shown_tokens(next(iter(logprobs.values())), written)
        values = {name: np.exp(row[shown]).tolist() for name, row in logprobs.items()}
        values["score"] = listed(contrast, shown)
        return Terms(formula=formula, tokens=shown, values=values)

    return terms


def append_from(
    branch: Branch,
    logits: Row,
    label: str,
    pick: Callable[[Outcome], int | None],
    terms: Callable[[int | None], Terms | None],
) -> None:
    """Write the next token from `logits`. `terms` is given the token that is written."""
    branch.replace_logits(logits, label)
    picked = pick(branch.outcome)
    branch.append(picked, terms(picked if branch.forced_token is None else branch.forced_token))


def in_step_with(
    run: Run,
    other: TokenSequence,
    pick: Callable[[Outcome], int | None],
    append: Callable[[Branch, Row], None],
) -> Rounds[None]:
    """Decode beside a second context that gets the same tokens, and whose logits `append` is given.

    `other` has read the forced tokens, and holds the logits before each of them.
    """
    at_forced = iter(other.all_logits)
    branch = yield from run.prefill(pick, append=lambda branch: append(branch, next(at_forced)))
    while not branch.finish:
        append(branch, other.logits)
        yield run.step(branch)
        if not branch.finish:
            yield from run.forward(branch, other.extend(branch.tokens[-1:]))


def drawn_from_contrast(choice: Choice, **sources: str) -> str:
    """A token's reason. `sources` names the terms that are probabilities, and who gave each."""
    values = choice.terms.of(choice.token) if choice.terms else {}
    given = [f"{percent(values[term] or 0)} {who}" for term, who in sources.items() if values]
    before = f"It had {' and '.join(given)}. " if given else ""
    return (
        f"{before}After their contrast and the samplers it was drawn, with {percent(choice.prob)}."
    )
