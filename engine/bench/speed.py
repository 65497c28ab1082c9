"""Tokens a second by the clock, for this engine and for transformers."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from engine.models.hub import Progress
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine


@dataclass(frozen=True)
class Output:
    tokens: list[int]
    passes: int


Method = Callable[[Recipe], Output]


@dataclass
class Timings:
    """One method's outputs and times, a prompt at a time. The times include reading the prompt."""

    outputs: list[Output] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return sum(len(output.tokens) for output in self.outputs)

    @property
    def rate(self) -> float:
        return self.tokens / sum(self.seconds)

    @property
    def rates(self) -> list[float]:
        return [len(o.tokens) / s for o, s in zip(self.outputs, self.seconds, strict=True)]

    @property
    def tokens_a_pass(self) -> float:
        return self.tokens / sum(output.passes for output in self.outputs)

    def among(self, categories: Sequence[str], name: str) -> "Timings":
        """Of the prompts in one category."""
        places = [place for place, category in enumerate(categories) if category == name]
        return Timings([self.outputs[at] for at in places], [self.seconds[at] for at in places])

    def spread_against(self, other: "Timings") -> tuple[float, float]:
        """The quartiles of the speed ratio over the prompts."""
        ratios = [
            rate / other_rate for rate, other_rate in zip(self.rates, other.rates, strict=True)
        ]
        if len(ratios) == 1:
            return ratios[0], ratios[0]
        low, _, high = statistics.quantiles(ratios, method="inclusive")
        return low, high


def ours(engine: Engine, **changes: Any) -> Method:
    """The engine as the page uses it: the full trace, and every row of logits kept."""

    def method(recipe: Recipe) -> Output:
        engine.registry.prefix_cache.forget()  # transformers reads the whole prompt, so we do too
        trace = engine.run(recipe.replace(**changes), logits={})
        return Output(trace.tokens, trace.passes)

    return method


def race(
    methods: Mapping[str, Method], recipes: Sequence[Recipe], progress: Progress
) -> dict[str, Timings]:
    """Every method on every recipe. The order rotates, so a drifting machine favours none."""
    names = list(methods)
    for name in names:
        progress("Warming up", 0)
        methods[name](recipes[0].replace(max_tokens=4))
    timings = {name: Timings() for name in names}
    for index, recipe in enumerate(recipes):
        progress(f"Prompt {index + 1} of {len(recipes)}", index / len(recipes))
        turn = index % len(names)
        for name in names[turn:] + names[:turn]:
            start = time.perf_counter()
            timings[name].outputs.append(methods[name](recipe))
            timings[name].seconds.append(time.perf_counter() - start)
    return timings
