"""What scoring costs as the text grows, beside one plain pass of transformers."""

import gc
import itertools
import statistics
import time
from collections.abc import Sequence
from typing import Any

import psutil
import torch

from engine.bench import peers
from engine.limits import LIMITS, MB
from engine.models.hub import Progress
from engine.records.recipe import Recipe, scoring
from engine.records.trace import Trace
from engine.runtime.engine import Engine

LENGTHS = (200, 500, 1000, 2000)
_TURNS = 3


def growth(engine: Engine, recipes: Sequence[Recipe], progress: Progress) -> dict[str, Any]:
    """The text is the recipes' prompts, one after another, under the first recipe's samplers."""
    spec, settings = engine.spec(recipes[0].model), recipes[0].replace(prompt="-", chat=False)
    words = spec.vocabulary.encode("\n\n".join(recipe.prompt for recipe in recipes))
    lengths = [n for n in LENGTHS if spec.context is None or n < spec.context]
    texts = {n: list(itertools.islice(itertools.cycle(words), n)) for n in lengths}
    engine.score(texts[lengths[0]], settings)  # the first run of a process is slower
    # Before transformers runs, whose freed memory would be there to use again.
    memory = _peak_growth(engine, scoring(texts[lengths[-1]], settings))
    source, turns = peers.load(engine, spec.name), {n: list[dict[str, float]]() for n in lengths}
    for _, length in itertools.product(range(_TURNS), lengths):
        progress(f"Scoring {length:,} tokens", None)
        engine.registry.prefix_cache.forget()
        start, trace = time.perf_counter(), engine.score(texts[length], settings)
        turns[length].append(_beside_transformers(trace, time.perf_counter() - start, source))
    medians = {
        length: {name: statistics.median(turn[name] for turn in found) for name in found[0]}
        for length, found in turns.items()
    }
    shortest, longest = medians[lengths[0]], medians[lengths[-1]]
    return {
        "lengths": medians,
        "growth": longest["seconds"] / shortest["seconds"],
        "growth_of_transformers": longest["transformers_seconds"]
        / shortest["transformers_seconds"],
        "peak_memory_growth_mb": memory / MB,
        "all_logits_mb": 4 * spec.width * lengths[-1] / MB,
        "logits_budget_mb": LIMITS.logit_bytes / MB,
    }


def _peak_growth(engine: Engine, recipe: Recipe) -> int:
    """Of the process's resident memory, which includes the KV cache and the trace."""
    gc.collect()
    process = psutil.Process()
    before = process.memory_info().rss
    return int(max(process.memory_info().rss for _ in engine.stream(recipe)) - before)


@torch.inference_mode()
def _beside_transformers(trace: Trace, seconds: float, source: Any) -> dict[str, float]:
    ids = torch.tensor([trace.prompt_tokens + trace.tokens], device=source.device)
    start = time.perf_counter()
    logits = source(ids, use_cache=False).logits[0, len(trace.prompt_tokens) - 1 : -1].float()
    tokens = ids[0, -len(trace.tokens) :, None]
    logprobs = logits.log_softmax(1).gather(1, tokens)[:, 0].tolist()
    ranks = ((logits > logits.gather(1, tokens)).sum(1) + 1).tolist()
    theirs, choices = time.perf_counter() - start, trace.choices
    return {
        "seconds": seconds,
        "seconds_in_passes": sum(each.seconds for each in trace.timeline),
        "transformers_seconds": theirs,
        "largest_logprob_difference": max(
            abs((choice.logprob or 0) - expected)
            for choice, expected in zip(choices, logprobs, strict=True)
        ),
        "equal_ranks": sum(c.rank == rank for c, rank in zip(choices, ranks, strict=True)),
    }
