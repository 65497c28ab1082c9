"""Several settings over several seeds and prompts: likelihood against diversity."""

import csv
import io
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from engine.api import Engine
from engine.errors import DecodingError, quoted
from engine.limits import LIMITS, at_most
from engine.options import Frozen
from engine.recipe import Recipe
from engine.samplers.maths import Array
from engine.samplers.stage import Stage
from engine.studies.base import Study, together
from engine.studies.metrics import DEFINITIONS, metrics, ngrams, words
from engine.trace import Trace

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


def varied(recipe: Recipe, parameter: str, values: Sequence[object]) -> dict[str, Recipe]:
    """`recipe` for each value of `stage.field` or `strategy.field`. A missing stage goes last."""
    owner, _, name = parameter.partition(".")
    given = recipe.model_dump()
    if owner != "strategy" and owner not in Stage.registry:
        raise DecodingError(
            f"Name a parameter as top_p.p or strategy.beams; got {quoted(parameter)}.", "sweep"
        )
    chain = given["chain"] = list(given["chain"])
    if owner != "strategy" and not any(stage["type"] == owner for stage in chain):
        chain.append(Stage.parse({"type": owner}).model_dump())
    holder = (
        given["strategy"] if owner == "strategy" else next(s for s in chain if s["type"] == owner)
    )
    if name not in (own := [key for key in holder if key not in ("type", "enabled")]):
        raise DecodingError(
            (
                f"{holder['type']} has no parameter {quoted(name)}. It has: "
                f"{', '.join(own) or 'none'}."
            ),
            "sweep",
        )
    settings = {}
    for value in values:
        holder.update({name: value}, **({} if owner == "strategy" else {"enabled": True}))
        settings[f"{parameter} = {value}"] = Recipe.model_validate(given)
    return settings


@dataclass
class Sweep:
    """`rows` fills as it runs, so a sweep that is stopped still has a summary and a CSV."""

    settings: Mapping[str, Recipe]
    prompts: Sequence[str]
    seeds: Sequence[int]
    rows: list[Sampled] = field(default_factory=list)

    def run(self, engine: Engine) -> Study["Sweep"]:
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
            for row, own in zip(self.rows, pairs, strict=True)
            for pair in own
        )
        return [
            sum(written[row.setting, row.prompt, pair] == 1 for pair in own) / len(own)
            if own and peers[row.setting, row.prompt] > 1
            else None
            for row, own in zip(self.rows, pairs, strict=True)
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
