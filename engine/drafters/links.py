"""One guess of a draft that is a chain, from the drafter's distribution after the samplers."""

from typing import NamedTuple

from engine.drafters.base import Guess
from engine.drafters.tree import SHOWN
from engine.records.speculation import Shortlist
from engine.samplers.chain import Outcome
from engine.samplers.maths import ranked
from engine.samplers.rng import RngStream, draw


class Link(NamedTuple):
    guess: Guess
    shortlist: Shortlist


def next_link(outcome: Outcome, index: int, source: str, stream: RngStream | None) -> Link | None:
    """It is drawn from `stream`, or with none it is the best token. None at a dead end."""
    if (token := outcome.argmax) is None:
        return None
    probs, drawn_from, at = outcome.probs, None, outcome.chain.context
    if stream is not None:
        token, drawn_from = draw(outcome.logits, at.seed, at.position, stream), probs
    top = ranked(outcome.logits, SHOWN)
    return Link(
        Guess(token, index - 1, source, float(probs[token]), drawn_from),
        Shortlist(source=source, tokens=top.tolist(), probs=probs[top].tolist()),
    )
