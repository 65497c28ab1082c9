"""Figures of one run's text, each with its definition."""

import math
import statistics
from collections.abc import Sequence
from typing import TypeVar

from engine.errors import validated
from engine.records.trace import Trace
from engine.texts.words import words

T = TypeVar("T")
DEFINITIONS = {
    "mean_logprob": "The mean ln p of the tokens, under the model alone. Nearer 0 is likelier.",
    "perplexity": "e to the minus mean log-probability: as unsure as among this many equal tokens.",
    "repetition": "The share of runs of 4 tokens that came earlier in the same text.",
    "type_token_ratio": "Different words ÷ words, ignoring case. It falls as any text grows.",
    "distinct_2": "Different pairs of neighbouring words ÷ all such pairs.",
    "distinct_3": "Different runs of 3 words ÷ all such runs.",
    "mean_kept": "The mean number of tokens left after the mask and the samplers.",
    "passes": "Passes of the model, the prompt counting as one.",
    "seconds": (
        "From the start to the last token. Runs side by side share their passes, and so their time."
    ),
}


def ngrams(items: Sequence[T], n: int) -> list[tuple[T, ...]]:
    return [tuple(items[start : start + n]) for start in range(len(items) - n + 1)]


def _distinct(items: Sequence[T], n: int) -> float | None:
    runs = ngrams(items, n)
    return len(set(runs)) / len(runs) if runs else None


@validated
def metrics(trace: Trace) -> dict[str, float | None]:
    """None where the text is too short for a figure."""
    choices, text_words = trace.choices, words(trace.text)
    logprobs = [choice.logprob for choice in choices if choice.logprob is not None]
    mean, fresh = statistics.fmean(logprobs) if logprobs else None, _distinct(trace.tokens, 4)
    return {
        "mean_logprob": mean,
        "perplexity": None if mean is None else math.exp(min(700, -mean)),
        "repetition": None if fresh is None else 1 - fresh,
        "type_token_ratio": _distinct(text_words, 1),
        "distinct_2": _distinct(text_words, 2),
        "distinct_3": _distinct(text_words, 3),
        "mean_kept": statistics.fmean(c.table.columns[-1].kept for c in choices)
        if choices
        else None,
        "passes": trace.passes,
        "seconds": trace.seconds,
    }
