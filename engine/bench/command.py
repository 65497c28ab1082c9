"""`python -m engine bench`."""

import json
import os
import platform
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from engine.api import Engine
from engine.assets import ASSETS
from engine.bench.speed import Timings, ours, race
from engine.files import read_prompts
from engine.recipe import DEFAULT_MODEL, Recipe
from engine.terminal import Device, Dtype, plain_errors, progress_bar
from engine.trace import library_versions

PEER = "generate"


def bench(
    model: str = DEFAULT_MODEL,
    prompts: Annotated[Path | None, typer.Option(help="JSON Lines, or one prompt a line.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Use only this many prompts.")] = None,
    max_tokens: int = 128,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0.8,
    top_p: float = 0.9,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Measure tokens a second beside transformers' generate, with the same settings."""
    from engine.bench import peers

    with plain_errors(), progress_bar() as progress:
        rows = read_prompts(prompts or ASSETS / "examples" / "prompts.jsonl")[:limit]
        chain = [{"type": "temperature", "value": temperature}, {"type": "top_p", "p": top_p}]
        settings: dict[str, Any] = (
            {"chain": chain} if temperature else {"strategy": {"type": "greedy"}}
        )
        recipes = [
            Recipe(model=model, prompt=row["prompt"], max_tokens=max_tokens, seed=seed, **settings)
            for seed, row in enumerate(rows)
        ]
        engine = Engine(device, dtype)
        for recipe in recipes:
            engine.plan(recipe)
        info = engine.load(model, progress)
        # top_k=0, or generate would add a top-k of 50.
        sampling = {"temperature": temperature, "top_p": top_p, "top_k": 0} if temperature else {}
        options = {"do_sample": bool(temperature), "repetition_penalty": 1.0, **sampling}
        methods = {
            PEER: peers.generate(engine, peers.load(engine, model), **options),
            "plain": ours(engine),
        }
        timings = race(methods, recipes, progress)

    report = {
        "model": info.model_dump(),
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "libraries": library_versions(),
        "settings": f"temperature {temperature:g}, top-p {top_p:g}" if temperature else "greedy",
        "prompts": len(recipes),
        "methods": {name: _figures(own, timings[PEER]) for name, own in timings.items()},
    }
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        Console(markup=False).print(_table(report))


def _figures(own: Timings, peer: Timings) -> dict[str, Any]:
    return {
        "tokens": own.tokens,
        "tokens_a_second": own.rate,
        "tokens_a_pass": own.tokens_a_pass,
        "against_generate": own.rate / peer.rate,
        "quartiles": own.spread_against(peer),
    }


def _table(report: dict[str, Any]) -> Table:
    model = report["model"]
    table = Table(
        *("Method", "Tokens", "Tokens/s", "Tokens/pass", "× generate (quartiles)"),
        title=f"{model['name']}: {report['prompts']} prompts, {report['settings']}",
        caption=f"{model['device']}, {model['dtype']}, {model['path']} path; {report['machine']}",
    )
    for name, row in report["methods"].items():
        low, high = row["quartiles"]
        table.add_row(
            name,
            f"{row['tokens']:,}",
            f"{row['tokens_a_second']:.1f}",
            f"{row['tokens_a_pass']:.2f}",
            f"{row['against_generate']:.2f} ({low:.2f}–{high:.2f})",
        )
    return table
