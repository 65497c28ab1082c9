"""Stages that put the tokens in an order and keep the first few."""

import numpy as np

from engine.options import parameter
from engine.samplers.maths import (
    ROUNDING,
    Array,
    Ids,
    alive,
    best,
    count_reaching,
    entropy,
    keep,
    log_softmax,
    percent,
    rank_of,
    ranked,
    softmax,
    weights,
)
from engine.samplers.stage import Context, Criterion, Stage


class TopK(Stage):
    """Keeps the k most likely tokens.

    It never keeps more than `k`: a tie goes to the lower token id (Fan, Lewis and Dauphin, 2018).
    """

    name = "Top-k"
    family = "Truncate"
    reads = "ratio"
    type: str = "top_k"
    k: int = parameter(40, "How many tokens stay; 0 is off.", (1, 200, 1), ge=0, le=10**7)

    def apply(self, logits: Array, at: Context) -> Array:
        return keep(logits, best(logits, self.k)) if self.k else logits

    def reason(self, token: int, logits: Array, at: Context) -> str:
        chance, rank = percent(softmax(logits)[token]), rank_of(logits, token)
        return f"with {chance} it is at rank {rank:,}, and k is {self.k:,}"

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens = ranked(logits)
        probs = softmax(logits)[tokens]
        kept = probs[: self.k or None]
        caption = f"The first {len(kept):,} hold {percent(min(1, kept.sum()))} of the probability."
        return Criterion("probability", tokens, probs, caption, log_scale=True)


class TopP(Stage):
    """Keeps the fewest tokens whose probabilities add up to at least p.

    This is nucleus sampling (Holtzman et al., 2020). The token that takes the sum past `p` is kept.
    """

    name = "Top-p"
    family = "Truncate"
    type: str = "top_p"
    p: float = parameter(0.9, "The total to keep; 1 is off.", (0, 1, 0.01), ge=0, le=1)

    def count(self, logits: Array) -> int:
        if self.p == 1:
            return len(alive(logits))
        return self._nucleus(logits)[1]

    def _nucleus(self, logits: Array) -> tuple[Ids, int]:
        """Tokens that include the nucleus, by id, and its size."""
        weighted = weights(logits)
        # The tokens under this floor hold less than 1 - p together, so they need no sorting.
        floor = weighted.total * (1 - self.p) / (2 * weighted.kept)
        places = np.flatnonzero(weighted.values >= floor)
        count = count_reaching(np.sort(weighted.values[places] / weighted.total)[::-1], self.p)
        return places if weighted.ids is None else weighted.ids[places], count

    def apply(self, logits: Array, at: Context) -> Array:
        if self.p == 1:
            return logits
        likely, count = self._nucleus(logits)
        return keep(logits, likely[best(logits[likely], count)])

    def reason(self, token: int, logits: Array, at: Context) -> str:
        probs, count = softmax(logits), self.count(logits)
        return (
            f"the first {count:,} already hold {percent(probs[best(logits, count)].sum())}, which "
            f"reaches p = {self.p:g}; with {percent(probs[token])} it is at rank "
            f"{rank_of(logits, token):,}"
        )

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens = ranked(logits)
        caption = f"p = {self.p:g} is reached at rank {self.count(logits):,}."
        total = np.cumsum(softmax(logits)[tokens])
        return Criterion("cumulative probability", tokens, total, caption, self.p)


class Typical(Stage):
    """Keeps the tokens whose surprise is nearest the average.

    It orders the tokens by |-ln p_i - H|, smallest first, and keeps them until their probabilities
    add up to at least `p`. It can therefore remove the likeliest token (Meister et al., 2023).
    """

    name = "Typical"
    family = "Truncate"
    reads = "all"
    type: str = "typical"
    p: float = parameter(0.9, "The total to keep; 1 is off.", (0, 1, 0.01), ge=0, le=1)

    def select(self, logits: Array) -> tuple[Ids, Array, int]:
        """The tokens from most to least typical, their distances in nats, and how many stay."""
        probs, tokens = softmax(logits), alive(logits)
        distance = np.abs(-log_softmax(logits)[tokens] - entropy(probs))
        order = np.argsort(distance, kind="stable")
        count = len(order) if self.p == 1 else count_reaching(probs[tokens[order]], self.p)
        return tokens[order], distance[order], count

    def apply(self, logits: Array, at: Context) -> Array:
        tokens, _, count = self.select(logits)
        return keep(logits, tokens[:count])

    def reason(self, token: int, logits: Array, at: Context) -> str:
        tokens, distance, count = self.select(logits)
        return (
            f"its surprise is {distance[tokens == token][0] / np.log(2):.2f} bits from the "
            f"entropy, and the {count:,} within {distance[count - 1] / np.log(2):.2f} bits "
            f"already reach p = {self.p:g}"
        )

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, distance, count = self.select(logits)
        bits = distance / np.log(2)
        caption = f"The {count:,} most typical tokens reach p = {self.p:g}."
        return Criterion(
            "|surprise − entropy|, bits", tokens, bits, caption, bits[count - 1], "typicality"
        )


class TopH(Stage):
    """Keeps the likeliest tokens, up to a share of the entropy.

    It takes the 100 likeliest tokens and rescales their probabilities q_i to add up to 1. In order
    of probability, it keeps tokens while the running sum of -q_i ln q_i is at most `h` times the
    sum over all 100. This is transformers' form of Baghaei Potraghloo et al., 2025.
    """

    name = "Top-h"
    family = "Truncate"
    reads = "all"
    type: str = "top_h"
    h: float = parameter(0.4, "The share of the entropy to keep.", (0.01, 1, 0.01), gt=0, le=1)

    def select(self, logits: Array) -> tuple[Ids, Array, int]:
        """The best 100 tokens, their running share of the entropy, and how many stay."""
        tokens = ranked(logits, 100)
        logprobs = log_softmax(logits[tokens])
        running = np.cumsum(-np.exp(logprobs) * logprobs)
        share = running / running[-1] if running[-1] > 0 else np.ones_like(running)
        return tokens, share, max(1, int(np.count_nonzero(share <= self.h + ROUNDING)))

    def apply(self, logits: Array, at: Context) -> Array:
        tokens, _, count = self.select(logits)
        return keep(logits, tokens[:count])

    def reason(self, token: int, logits: Array, at: Context) -> str:
        tokens, share, _ = self.select(logits)
        rank = rank_of(logits, token)
        if rank > len(tokens):
            return f"it is at rank {rank:,}, and top-h looks only at the best {len(tokens)}"
        return f"the first {rank} hold {share[rank - 1]:.3f} of the entropy, over h = {self.h:g}"

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, share, count = self.select(logits)
        caption = f"h = {self.h:g} admits the first {count} of the best {len(tokens)}."
        return Criterion("running share of the entropy", tokens, share, caption, self.h)
