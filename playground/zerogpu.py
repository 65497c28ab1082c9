"""ZeroGPU: the page stays in this process, and each run is one call of a forked GPU worker."""

import json
import math
import os
from collections.abc import Generator, Sequence
from typing import Any

import gradio as gr

from engine import DecodingError, Engine, Front, Server, serve

_START_SECONDS, _STEP_SECONDS, _MOST_SECONDS = 8, 0.04, 60
_DRAFTER_SECONDS = 6  # a new worker reads its heads, and times a few passes


def detected() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def seconds(order: dict[str, Any]) -> int:
    """What a call declares. That, and not what it takes, must fit the visitor's quota."""
    recipes = [json.loads(lane["recipe"]) for lane in order["lanes"]]
    steps = max(recipe["max_tokens"] - len(recipe["prefix"]) for recipe in recipes)
    rows = sum(recipe["strategy"].get("beams", 1) for recipe in recipes)
    start = _START_SECONDS + _DRAFTER_SECONDS * any("drafter" in r["strategy"] for r in recipes)
    return min(_MOST_SECONDS, math.ceil(start + steps * _STEP_SECONDS * (1 + rows / 8)))


def on_zerogpu(
    models: Sequence[str],
    device: str | None = None,
    dtype: str | None = None,
    heads: Sequence[str] = (),
    servers: Sequence[Server | str] = (),
) -> Front:
    """Call it on the main thread, before the page is launched: that packs the weights away."""
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # its threads do not survive a fork
    import spaces

    # Nothing else uses this engine here, so no lock in it is held when a worker is forked.
    back = Engine(device, dtype, models=models, heads=heads)
    ready = [back.load(model) for model in models]

    def work(order: dict[str, Any]) -> Generator[dict[str, Any], None, None]:
        yield from serve(back, order)

    on_gpu = spaces.GPU(work, duration=seconds)

    def call(order: dict[str, Any]) -> Generator[dict[str, Any], None, None]:
        try:
            yield from on_gpu(order)
        except gr.Error as error:  # the quota, the queue, or a worker that was ended
            raise DecodingError(f"{error.title}: {error.message!s}") from None

    front = Front(call, ready, models=models, heads=heads, servers=servers)
    front.metered = True
    return front
