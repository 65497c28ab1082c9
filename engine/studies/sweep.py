"""Several settings over several seeds and prompts: likelihood against diversity."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from engine.errors import DecodingError, quoted, validated
from engine.limits import LIMITS, at_most
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.records.trace import Trace
from engine.runtime.engine import Engine
from engine.samplers.maths import Array
from engine.samplers.stage import Stage
from engine.studies.base import Study, together
from engine.studies.metrics import DEFINITIONS, metrics, ngrams, words

DIVERSITY = "The share of a text's word pairs that no other seed wrote for the same prompt."
_RESAMPLES, _AT_ONCE = 1000, 8


class Estimate(Frozen):
    """A mean, and its 95% interval from resampling prompts and seeds."""

    mean: float
    low: float
    high: float


class Summary(Frozen):
    setting: str
    runs: int
    likelihood: Estimate | None
    diversity: Estimate | None


@dataclass(frozen=True)
class Sampled:
    setting: str
    prompt: int
    seed: int
    text: str
    finish: str
    figures: dict[str, float | None]


@validated
def varied(recipe: Recipe, parameter: str, values: Iterable[Any]) -> dict[str, Recipe]:
    """`recipe` for each value of `stage.field` or `strategy.field`. A missing stage goes last."""
    owner, _, name = parameter.partition(".")
    if owner != "strategy" and owner not in Stage.registry:
        raise DecodingError(
            f"Name a parameter as top_p.p or strategy.beams; got {quoted(parameter)}.", "sweep"
        )
    chain: list[Any] = list(recipe.chain)
    if owner != "strategy" and all(stage.type != owner for stage in chain):
        chain.append(Stage.parse({"type": owner}))
    place = next((index for index, stage in enumerate(chain) if stage.type == owner), 0)
    fields = dict(recipe.strategy if owner == "strategy" else chain[place])
    if name not in (names := [key for key in fields if key not in ("type", "enabled")]):
        raise DecodingError(
            f"{fields['type']} has no parameter {quoted(name)}. "
            f"It has: {', '.join(names) or 'none'}.",
            "sweep",
        )

    def with_value(value: object) -> Recipe:
        if owner == "strategy":
            return recipe.replace(strategy={**fields, name: value})
        chain[place] = {**fields, name: value, "enabled": True}
        return recipe.replace(chain=chain)

    return {f"{parameter} = {value}": with_value(value) for value in values}


@dataclass
class Sweep:
    """`rows` fills as it runs, so a sweep that is stopped still has a summary and a CSV."""

    settings: Mapping[str, Recipe]
    prompts: Sequence[str]
    seeds: Sequence[int]
    rows: list[Sampled] = field(default_factory=list)

    def __post_init__(self) -> None:
        given: Any = (self.settings, self.prompts, self.seeds)
        self.settings, self.prompts, self.seeds = _checked(*given)

    def run(self, engine: Engine) -> Study["Sweep"]:
        """Every setting on every prompt with every seed."""
        if not isinstance(engine, Engine):
            raise DecodingError(f"Expected an Engine; got {quoted(engine)}.", "engine")
        if not (self.settings and self.prompts) or len(self.seeds) < 2:
            raise DecodingError(
                "A sweep needs a setting, a prompt and two seeds at least.", "sweep"
            )
        at_most(
            len(self.settings) * len(self.prompts) * len(self.seeds),
            LIMITS.sweep_runs,
            "runs",
            "sweep",
        )
        todo = [
            (name, number, seed, recipe.replace(prompt=prompt, seed=seed))
            for number, prompt in enumerate(self.prompts)
            for seed in self.seeds
            for name, recipe in self.settings.items()
        ]
        for *_, seed, recipe in todo:
            if seed == self.seeds[0]:
                engine.plan(recipe)

        def keep(first: int, offset: int, trace: Trace) -> None:
            self.rows.append(
                Sampled(*todo[first + offset][:3], trace.text, str(trace.finish), metrics(trace))
            )

        for start in range(0, len(todo), _AT_ONCE):
            batch = [recipe for *_, recipe in todo[start : start + _AT_ONCE]]
            shares = (start / len(todo), (start + len(batch)) / len(todo))
            yield from together(engine, batch, *shares, partial(keep, start))
        return self

    def diversities(self) -> list[float | None]:
        pairs = [set(ngrams(words(row.text), 2)) for row in self.rows]
        peers = Counter((row.setting, row.prompt) for row in self.rows)
        written = Counter(
            (row.setting, row.prompt, pair)
            for row, row_pairs in zip(self.rows, pairs, strict=True)
            for pair in row_pairs
        )
        return [
            sum(written[row.setting, row.prompt, pair] == 1 for pair in row_pairs) / len(row_pairs)
            if row_pairs and peers[row.setting, row.prompt] > 1
            else None
            for row, row_pairs in zip(self.rows, pairs, strict=True)
        ]

    def summary(self) -> list[Summary]:
        grids = {
            name: np.full((2, len(self.prompts), len(self.seeds)), np.nan) for name in self.settings
        }
        for row, diversity in zip(self.rows, self.diversities(), strict=True):
            grids[row.setting][:, row.prompt, self.seeds.index(row.seed)] = np.array(
                [row.figures["mean_logprob"], diversity], float
            )
        runs = Counter(row.setting for row in self.rows)
        return [
            Summary(
                setting=name,
                runs=runs[name],
                likelihood=_estimate(grid[0]),
                diversity=_estimate(grid[1]),
            )
            for name, grid in grids.items()
        ]

    def csv(self) -> str:
        file = io.StringIO()
        writer, names = csv.writer(file), list(self.rows[0].figures if self.rows else DEFINITIONS)
        writer.writerow(["setting", "prompt", "seed", "text", "finish", "diversity", *names])
        for row, diversity in zip(self.rows, self.diversities(), strict=True):
            setting, prompt, text = map(as_text, (row.setting, self.prompts[row.prompt], row.text))
            writer.writerow(
                [
                    setting,
                    prompt,
                    row.seed,
                    text,
                    row.finish,
                    diversity,
                    *map(row.figures.get, names),
                ]
            )
        return file.getvalue()


@validated
def _checked(
    settings: dict[Any, Recipe], prompts: list[str], seeds: list[int]
) -> tuple[dict[Any, Recipe], list[str], list[int]]:
    return settings, prompts, seeds


@validated
def as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return (
        f"'{cell}"
        if cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
        else cell
    )


def _estimate(grid: Array) -> Estimate | None:
    """Runs of one prompt, or of one seed, are alike, so whole rows and columns are resampled."""
    known = np.isfinite(grid)
    if not known.any():
        return None
    chance, values = np.random.default_rng(0), np.where(known, grid, 0)
    rows, columns = (chance.multinomial(n, [1 / n] * n, _RESAMPLES) for n in grid.shape)
    totals, counts = (
        np.einsum("ri,ij,rj->r", rows, each, columns) for each in (values, known.astype(float))
    )
    low, high = np.quantile(totals[counts > 0] / counts[counts > 0], [0.025, 0.975])
    return Estimate(mean=grid[known].mean(), low=low, high=high)
