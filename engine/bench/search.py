"""What branches cost: lanes, guidance and reranking against one run, and beam searches."""

import time
from typing import Any

from engine.bench import peers
from engine.bench.speed import Output, ours, race
from engine.models.hub import Progress
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine

LANES = BEAMS = 4
_LENGTH = 64
_NEGATIVE = "Give a short and dull answer."


def branches(engine: Engine, given: list[Recipe], progress: Progress) -> dict[str, Any]:
    def lasting(recipe: Recipe, length: int) -> Recipe:
        return recipe.replace(
            max_tokens=length, chain=[{"type": "min_tokens", "n": length}, *recipe.chain]
        )

    def lanes(recipe: Recipe) -> Output:
        engine.registry.prefix_cache.forget()
        traces = engine.compare([recipe.replace(seed=seed) for seed in range(LANES)])
        return Output([token for trace in traces for token in trace.tokens], traces[0].passes)

    sampling = race(
        {"one": ours(engine), "lanes": lanes},
        [r.replace(max_tokens=_LENGTH) for r in given],
        progress,
    )
    # A lane that ends early would flatter the ratio, so only prompts where none did count.
    whole = [
        n for n, each in enumerate(sampling["lanes"].outputs) if len(each.tokens) == LANES * _LENGTH
    ]
    whole = [n for n in whole if len(sampling["one"].outputs[n].tokens) == _LENGTH]
    one, four = (sum(sampling[name].seconds[n] for n in whole) for name in ("one", "lanes"))
    compared = {
        "plain": ours(engine),
        "guidance": ours(engine, strategy={"type": "guidance", "negative": _NEGATIVE}),
        "best_of": ours(engine, strategy={"type": "best_of", "n": LANES}),
    }
    timed = race(compared, [lasting(r, _LENGTH) for r in given], progress)
    plain = sum(timed.pop("plain").seconds)
    searches = [
        r.replace(max_tokens=_LENGTH, chain=[], strategy={"type": "beam", "beams": BEAMS})
        for r in given
    ]
    theirs = peers.generate(
        engine,
        peers.load(engine, given[0].model),
        num_beams=BEAMS,
        do_sample=False,
        repetition_penalty=1.0,
    )
    beams = race({"ours": ours(engine), "theirs": theirs}, searches, progress)
    report: dict[str, Any] = {
        "prompts": len(given),
        "prompts_with_whole_lanes": len(whole),
        "four_lanes_against_one": four / one if whole else None,
        **{f"{name}_against_plain": sum(each.seconds) / plain for name, each in timed.items()},
        "beam_speed_against_generate": sum(beams["theirs"].seconds) / sum(beams["ours"].seconds),
        "beam_outputs_equal": sum(
            a.tokens == b.tokens
            for a, b in zip(beams["ours"].outputs, beams["theirs"].outputs, strict=True)
        ),
    }
    for length in (_LENGTH, 10 * _LENGTH):
        progress(f"A search of {length} tokens", None)
        engine.registry.prefix_cache.forget()
        start, trace = time.perf_counter(), engine.run(lasting(searches[0], length))
        report[f"search_of_{length}"] = {
            "seconds": time.perf_counter() - start,
            "share_in_passes": sum(each.seconds for each in trace.timeline) / trace.seconds,
            "largest_cache_mb": max(each.cache_bytes for each in trace.timeline) / 1e6,
        }
    return report
