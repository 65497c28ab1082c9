"""ZeroGPU: the page stays in this process, and each run is one call of a forked GPU worker."""

import math
import os
from collections.abc import Generator, Sequence

import gradio as gr

from engine import DecodingError, Engine, Recipe, Server
from engine.remote import Message, RemoteEngine, WorkOrder, serve

_START_SECONDS, _STEP_SECONDS, _MOST_SECONDS = 8, 0.04, 60
_READ_IN_A_STEP = 8  # characters or token ids of a scored text, in the time of one step
_DRAFTER_SECONDS = 6  # a new worker reads its heads, and times a few passes


def detected() -> bool:
    return os.environ.get("SPACES_ZERO_GPU", "").lower() in ("1", "t", "true")


def seconds(order: WorkOrder) -> int:
    """What a call declares. That, and not what it takes, must fit the visitor's quota."""
    if "lanes" not in order:
        return _START_SECONDS
    recipes = [Recipe.model_validate_json(lane["recipe"]) for lane in order["lanes"]]
    steps = max(map(_steps, recipes))
    rows = sum(recipe.strategy.parallel_texts for recipe in recipes)
    details = filter(None, (recipe.strategy.step_detail for recipe in recipes))
    drafts = any(detail.verifies_draft for detail in details)
    start = _START_SECONDS + (_DRAFTER_SECONDS if drafts else 0)
    return min(_MOST_SECONDS, math.ceil(start + steps * _STEP_SECONDS * (1 + rows / 8)))


def _steps(recipe: Recipe) -> int:
    if (given := recipe.strategy.given_text) is None:
        return recipe.max_tokens - len(recipe.prefix)
    return len(given) // _READ_IN_A_STEP


def on_zerogpu(
    models: Sequence[str],
    device: str | None = None,
    dtype: str | None = None,
    heads: Sequence[str] = (),
    servers: Sequence[Server | str] = (),
) -> RemoteEngine:
    """Call it on the main thread, before the page is launched: that packs the weights away."""
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # its threads do not survive a fork
    import spaces

    # Nothing else uses this engine here, so no lock in it is held when a worker is forked.
    back = Engine(device, dtype, models=models, heads=heads)
    ready = [back.load(model) for model in models]

    def work(order: WorkOrder) -> Generator[Message, None, None]:
        yield from serve(back, order)

    on_gpu = spaces.GPU(work, duration=seconds)

    def call(order: WorkOrder) -> Generator[Message, None, None]:
        try:
            yield from on_gpu(order)
        except gr.Error as error:  # the quota, the queue, or a worker that was ended
            raise DecodingError(f"{error.title}: {error.message!s}") from None

    front = RemoteEngine(call, ready, models=models, heads=heads, servers=servers)
    front.metered = True
    return front
