"""What passes cost: over more nodes, over a long prompt, and beside a busy process."""

import itertools
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from engine.bench import peers
from engine.bench.speed import Method, Output, ours, race
from engine.models.hub import Progress
from engine.models.tree import Request, Tree
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine

NODES = (1, 2, 4, 8, 12, 16, 32, 64)
LONG_PROMPT = 1800
_CONTEXT = 150  # tokens before the nodes: a usual prompt, and half of its answer
_BUSY_TOKENS = 48


def costs(engine: Engine, recipes: Sequence[Recipe], progress: Progress) -> dict[str, Any]:
    """The texts are the recipes' prompts, one after another."""
    spec = engine.spec(recipes[0].model)
    engine.load(spec.name, progress)
    words = spec.vocabulary.encode("\n\n".join(recipe.prompt for recipe in recipes))
    length = min(LONG_PROMPT, (spec.context or LONG_PROMPT + 1) - 1)
    text = list(itertools.islice(itertools.cycle(words), length))
    progress("Timing passes", None)
    found = _by_nodes(engine, spec.name, text[: min(_CONTEXT, length // 2)])
    found |= _beside_a_busy_process(engine, recipes, progress)
    progress("Reading a long prompt", None)
    return found | _long_prompt(engine, spec.name, text)


def _medians(works: Mapping[Any, Callable[[], object]], turns: int) -> dict[Any, float]:
    """Seconds. The works take turns, so that a drifting machine favours none."""
    times = {name: list[float]() for name in works}
    for _, (name, work) in itertools.product(range(turns), works.items()):
        start = time.perf_counter()
        work()
        times[name].append(time.perf_counter() - start)
    return {name: statistics.median(each) for name, each in times.items()}


def _by_nodes(engine: Engine, name: str, text: list[int]) -> dict[str, Any]:
    """A pass over a tree in which each node has up to three children, with all their logits."""
    model = engine.registry.model(name)
    tree = Tree(model)
    read = tree.extend(text, None)
    model.forward([Request(tree, read, 0)])

    def score(count: int) -> None:
        tree.keep(read[-1])
        nodes = [tree.add(text[0], read[-1])]
        for index in range(1, count):
            nodes.append(tree.add(text[index % len(text)], nodes[(index - 1) // 3]))
        model.forward([Request(tree, nodes)])

    seconds = _medians({count: partial(score, count) for count in NODES}, 25)
    return {
        "plain_pass_ms": 1000 * seconds[1],
        "plain_passes_by_nodes": {count: each / seconds[1] for count, each in seconds.items()},
    }


def _long_prompt(engine: Engine, name: str, text: list[int]) -> dict[str, Any]:
    """Up to the logits of the first token. transformers computes only that row too."""
    source = peers.load(engine, name)

    def read() -> None:
        engine.registry.prefix_cache.forget()
        engine.logits_after(name, text)

    @torch.inference_mode()
    def read_with_transformers() -> None:
        source(torch.tensor([text], device=source.device), logits_to_keep=1).logits.cpu()

    seconds = _medians({"ours": read, "theirs": read_with_transformers}, 3)
    return {
        "long_prompt_tokens": len(text),
        "long_prompt_seconds": seconds["ours"],
        "long_prompt_speed_against_transformers": seconds["theirs"] / seconds["ours"],
    }


@contextmanager
def _busy_process() -> Iterator[None]:
    """It spins until its parent has gone, or has ended it."""
    spin = "import os\nparent = os.getppid()\nprint(flush=True)\nwhile os.getppid() == parent:\n"
    command = [sys.executable, "-c", spin + "    sum(range(1_000_000))"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            process.stdout.readline()
            yield
        finally:
            process.kill()


def _beside_a_busy_process(
    engine: Engine, recipes: Sequence[Recipe], progress: Progress
) -> dict[str, float]:
    quiet = ours(engine, max_tokens=_BUSY_TOKENS)

    def disturbed(recipe: Recipe) -> Output:
        with _busy_process():
            return quiet(recipe)

    methods: dict[str, Method] = {"quiet": quiet, "busy": disturbed}
    timings = race(methods, recipes, progress)
    return {"share_of_speed_beside_a_busy_process": timings["busy"].rate / timings["quiet"].rate}
