"""What a pass and a draft step cost on this device, measured once for each loaded model."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field

from engine.drafters.base import DraftRequest, Resources
from engine.drafters.tree import Candidate
from engine.models import device_lock
from engine.models.tree import Model, Request, Tree
from engine.samplers.chain import Chain
from engine.samplers.stage import Context

if TYPE_CHECKING:
    from engine.drafters.trained import TrainedProposer

_SIZES = (1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 65)  # nodes in a pass, with the root
_CONTEXT, _REPEATS = 32, 3
_HOPELESS = 4  # plain passes; no tree of that cost is profitable, so no larger one is timed
_RECORD = 0.015  # of a plain pass: about what judging and recording one more guess adds

_SECONDS: WeakKeyDictionary[Model, dict[object, float]] = WeakKeyDictionary()
_LOCK = threading.Lock()


Cost = Annotated[float, Field(ge=0, le=1e6)]


@dataclass(frozen=True)
class Costs:
    """In plain passes."""

    verify: Annotated[tuple[Cost, ...], Field(min_length=2)]  # a pass with 0, 1, 2, ... guesses
    draft: Cost  # one step of the trained drafter


def measure(
    model: Model, trained: Callable[[], "TrainedProposer"] | None, budget: int, resources: Resources
) -> Costs:
    with _LOCK:
        seconds = _SECONDS.setdefault(model, {})
        drafting = trained() if trained else None
        needed = [
            size for below, size in zip((0, *_SIZES), _SIZES, strict=False) if below <= budget
        ]
        if not {*needed, type(drafting)} <= seconds.keys():
            with resources.exclusive(), device_lock.using(model.info.device):
                timed = _timed(model, drafting, needed)
            seconds.update(
                {name: min(took, seconds.get(name, took)) for name, took in timed.items()}
            )
    # A wider pass is never cheaper, so where it was timed as such, the narrower one was disturbed.
    times = np.minimum.accumulate([seconds[size] for size in needed][::-1])[::-1]
    nodes = np.arange(budget + 1)
    verify = np.interp(nodes + 1, needed, times / times[0]) + _RECORD * nodes
    return Costs(
        tuple(verify.round(2).tolist()), round(float(seconds[type(drafting)] / times[0]), 2)
    )


def _timed(
    model: Model, drafting: "TrainedProposer | None", sizes: list[int]
) -> dict[object, float]:
    """The least of a few turns each, since other work can only add time."""
    tokens = tuple(range(min(_CONTEXT, model.spec.width, (model.spec.context or _CONTEXT) // 2)))
    tree = Tree(model, source=tokens if model.spec.is_encoder_decoder else ())
    layers = drafting.layers if drafting else ()
    text = tree.extend(tokens, None)
    hidden = model.forward([Request(tree, text, 0, layers)])[0].hidden
    least: dict[object, float] = {**dict.fromkeys(sizes, math.inf), type(drafting): math.inf}

    def time_of(name: object, work: Callable[[], object]) -> None:
        start = time.perf_counter()
        work()
        least[name] = min(least[name], time.perf_counter() - start)

    for turn in range(_REPEATS):
        for size in sizes:
            tree.keep(text[-1])
            nodes = [tree.add(tokens[n % len(tokens)], text[-1]) for n in range(size)]
            time_of(size, partial(model.forward, [Request(tree, nodes, layers=layers)]))
            if turn and least[size] > _HOPELESS * least[1]:
                break
        if drafting:
            drafting.learn([layer[-1:] for layer in hidden] if turn else hidden)
            chain = Chain((), (), Context(tokens, (0,) * (turn + 1)))
            request = DraftRequest(chain, sizes[-1], drafting.max_depth, None)
            time_of(type(drafting), partial(drafting.next_tokens, request, [Candidate((0,))]))
    return least if drafting else {**least, type(None): 0.0}
