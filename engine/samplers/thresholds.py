"""Stages that compare each token with one threshold."""

import math

import numpy as np

from engine.options import parameter
from engine.samplers.maths import (
    ROUNDING,
    Array,
    Ids,
    entropy,
    keep,
    percent,
    rank_of,
    ranked,
    softmax,
)
from engine.samplers.stage import Context, Criterion, Stage


class Floor(Stage):
    """Keeps the tokens whose probability reaches a floor. The best token always stays."""

    family = "Truncate"

    def floor(self, probs: Array) -> float:
        raise NotImplementedError

    def working(self, probs: Array) -> str:
        """How the floor came about, ending in its value."""
        raise NotImplementedError

    def apply(self, logits: Array, at: Context) -> Array:
        probs = softmax(logits)
        return keep(logits, probs >= min(self.floor(probs), probs.max()) * (1 - ROUNDING))

    def reason(self, token: int, logits: Array, at: Context) -> str:
        probs = softmax(logits)
        return f"{percent(probs[token])} is below {self.working(probs)}"

    def criterion(self, logits: Array, at: Context) -> Criterion:
        probs, tokens = softmax(logits), ranked(logits)
        caption = f"The cutoff is {self.working(probs)}."
        floor = self.floor(probs) or None
        return Criterion("probability", tokens, probs[tokens], caption, floor, log_scale=True)


class MinP(Floor):
    """Keeps tokens with at least a share p of the highest probability.

    A token is kept if p_i ≥ `p` × p_max (Nguyen et al., 2025).
    """

    name = "Min-p"
    reads = "ratio"
    type: str = "min_p"
    p: float = parameter(
        0.05, "The share of the highest probability; 0 is off.", (0, 1, 0.01), ge=0, le=1
    )

    def floor(self, probs: Array) -> float:
        return self.p * float(probs.max())

    def working(self, probs: Array) -> str:
        return f"{self.p:g} × {percent(probs.max())} = {percent(self.floor(probs))}"


class TopQ(Floor):
    """Keeps tokens whose log-probability is within q of the highest.

    A token is kept if ln p_i ≥ ln p_max - `q`. This equals min-p with `p` = exp(-`q`).
    """

    name = "Top-q"
    reads = "ratio"
    type: str = "top_q"
    q: float = parameter(3.0, "The margin in log-probability.", (0, 12, 0.05), ge=0)

    def floor(self, probs: Array) -> float:
        return math.exp(-self.q) * float(probs.max())

    def working(self, probs: Array) -> str:
        return f"exp(−{self.q:g}) × {percent(probs.max())} = {percent(self.floor(probs))}"


class Epsilon(Floor):
    """Keeps tokens with at least a fixed probability.

    A token is kept if p_i ≥ `cutoff` (Hewitt, Manning and Liang, 2022).
    """

    name = "Epsilon"
    type: str = "epsilon"
    cutoff: float = parameter(
        0.001, "The lowest probability kept; 0 is off.", (0, 0.05, 0.0001), ge=0, lt=1
    )

    def floor(self, probs: Array) -> float:
        return self.cutoff

    def working(self, probs: Array) -> str:
        return f"the cutoff, {percent(self.cutoff)}"


class Eta(Floor):
    """Works like epsilon, but lowers the cutoff where the model is unsure.

    A token is kept if p_i ≥ min(cutoff, √cutoff × exp(-H)) (Hewitt, Manning and Liang, 2022).
    """

    name = "Eta"
    reads = "all"
    type: str = "eta"
    cutoff: float = parameter(
        0.001, "The cutoff where the model is sure; 0 is off.", (0, 0.05, 0.0001), ge=0, lt=1
    )

    def floor(self, probs: Array) -> float:
        return min(self.cutoff, math.sqrt(self.cutoff) * math.exp(-entropy(probs)))

    def working(self, probs: Array) -> str:
        return (
            f"min({self.cutoff:g}, √{self.cutoff:g} × exp(−{entropy(probs):.2f})) "
            f"= {percent(self.floor(probs))}"
        )


class TopNSigma(Stage):
    """Keeps logits within n standard deviations of the highest.

    A token is kept if z_i ≥ z_max - `n` × σ (Tang et al., 2024). As in llama.cpp, σ is the
    population standard deviation of the logits that are left.
    """

    name = "Top-n-sigma"
    family = "Truncate"
    reads = "all"
    type: str = "top_n_sigma"
    n: float = parameter(
        1.0, "How many standard deviations; 0 is off.", (0, 5, 0.05), ge=0, le=1000
    )

    def readings(self, logits: Array, at: Context) -> dict[str, float]:
        return {"sigma": float(logits[logits > -np.inf].std())}

    def cut(self, logits: Array, at: Context) -> tuple[float, str]:
        top, sigma = float(logits.max()), self.readings(logits, at)["sigma"]
        cut = top - self.n * sigma
        return cut, f"{top:.2f} − {self.n:g} × {sigma:.2f} = {cut:.2f}"

    def apply(self, logits: Array, at: Context) -> Array:
        return keep(logits, logits >= self.cut(logits, at)[0]) if self.n else logits

    def reason(self, token: int, logits: Array, at: Context) -> str:
        return f"its logit, {logits[token]:.2f}, is below {self.cut(logits, at)[1]}"

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, (cut, working) = ranked(logits), self.cut(logits, at)
        caption = f"The cut is {working}." if self.n else "At n = 0 nothing is cut."
        return Criterion("logit", tokens, logits[tokens], caption, cut if self.n else None)


class XTC(Stage):
    """At random steps, removes the likeliest tokens.

    XTC stands for Exclude Top Choices (Weidmann, 2024). At each step it acts with the chance
    `probability`. It then finds the tokens with p_i ≥ `threshold`, and removes all of them except
    the least likely.
    """

    name = "XTC"
    family = "Truncate"
    needs_draw = True
    type: str = "xtc"
    probability: float = parameter(
        0.5, "The chance that it acts at a step.", (0, 1, 0.01), ge=0, le=1
    )
    threshold: float = parameter(
        0.1, "Tokens at least this likely may be removed.", (0, 0.5, 0.01), ge=0, le=1
    )

    def obvious(self, logits: Array) -> Ids:
        return ranked(keep(logits, softmax(logits) >= self.threshold * (1 - ROUNDING)))

    def apply(self, logits: Array, at: Context) -> Array:
        if at.coin() >= self.probability:
            return logits
        result = logits.copy()
        result[self.obvious(logits)[:-1]] = -np.inf
        return result

    def cases(self) -> tuple[Stage, ...]:
        if self.probability in (0, 1):
            return (self,)
        return tuple(self.model_copy(update={"probability": sure}) for sure in (0.0, 1.0))

    def readings(self, logits: Array, at: Context) -> dict[str, float]:
        return {"coin": at.coin()}

    def reason(self, token: int, logits: Array, at: Context) -> str:
        probs = softmax(logits)
        return (
            f"the coin, {at.coin():.2f}, fell under {self.probability:g}; {percent(probs[token])} "
            f"reaches the threshold of {percent(self.threshold)}, and only the least likely such "
            f"token ({percent(probs[self.obvious(logits)[-1]])}) stays"
        )

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, acts = ranked(logits), at.coin() < self.probability
        caption = (
            f"The coin is {at.coin():.2f}, so XTC {'acts' if acts else 'rests'} here. "
            f"Tokens at or over the threshold: {len(self.obvious(logits)):,}."
        )
        probs = softmax(logits)[tokens]
        return Criterion(
            "probability", tokens, probs, caption, self.threshold or None, log_scale=True
        )


class TopA(Floor):
    """Works like min-p, but its cutoff falls faster where the model is unsure.

    A token is kept if p_i ≥ `a` × p_max², as in text-generation-webui.
    """

    name = "Top-a"
    type: str = "top_a"
    a: float = parameter(
        0.2, "Multiplies the square of the highest probability; 0 is off.", (0, 1, 0.01), ge=0, le=1
    )

    def floor(self, probs: Array) -> float:
        return self.a * float(probs.max()) ** 2

    def working(self, probs: Array) -> str:
        return f"{self.a:g} × ({percent(probs.max())})² = {percent(self.floor(probs))}"


class TailFree(Stage):
    """Removes the tail, where the curve of sorted probabilities flattens out.

    The curvature at a token is the absolute second difference of the sorted probabilities, in which
    removed tokens count as zeros. Tokens are kept while their running share of the total curvature
    is at most `z`. The likeliest token is always kept, and the least likely token of the whole
    vocabulary is always removed (Bricken, 2019, in text-generation-webui's form).
    """

    name = "Tail-free"
    family = "Truncate"
    reads = "all"
    type: str = "tail_free"
    z: float = parameter(
        0.95, "The share of the curvature to keep; 1 is off.", (0, 1, 0.01), ge=0, le=1
    )

    def select(self, logits: Array) -> tuple[Ids, Array, int]:
        """The tokens by rank, the running share of the curvature at each, and how many stay."""
        tokens = ranked(logits)
        probs = softmax(logits)[tokens]
        if len(tokens) < len(logits):
            probs = np.append(probs, np.zeros(min(2, len(logits) - len(tokens))))
        running = np.cumsum(np.abs(np.diff(probs, 2)))
        share = np.zeros(len(probs))  # it stays 0 on a straight line, which has no tail
        if len(running) and running[-1] > ROUNDING:
            share[1:-1] = running / running[-1]
        if len(probs) > 1:
            share[-1] = 1
        share = share[: len(tokens)]
        return tokens, share, int(np.count_nonzero(share <= self.z + ROUNDING))

    def apply(self, logits: Array, at: Context) -> Array:
        if self.z == 1:
            return logits
        tokens, _, count = self.select(logits)
        return keep(logits, tokens[:count])

    def reason(self, token: int, logits: Array, at: Context) -> str:
        _, share, _ = self.select(logits)
        rank = rank_of(logits, token)
        return (
            f"at rank {rank:,} the running share of the curvature is {share[rank - 1]:.3f}, "
            f"over z = {self.z:g}"
        )

    def criterion(self, logits: Array, at: Context) -> Criterion:
        tokens, share, count = self.select(logits)
        caption = f"z = {self.z:g} admits the first {count:,}."
        return Criterion("running share of the curvature", tokens, share, caption, self.z)
