"""`python -m engine bench`."""

import itertools
import json
import os
import platform
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from engine.api import Engine
from engine.assets import ASSETS
from engine.bench import masks, quality
from engine.bench.speed import Timings, ours, race
from engine.files import parse_json, read_prompts
from engine.models.card import DEFAULT_MODEL
from engine.plugins import load_plugin
from engine.recipe import Recipe
from engine.terminal import Device, Dtype, Heads, Plugins, plain_errors, progress_bar
from engine.trace import library_versions

PEER, PLAIN = "generate", "plain"


def bench(
    model: str = DEFAULT_MODEL,
    prompts: Annotated[Path | None, typer.Option(help="JSON Lines, or one prompt a line.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Use only this many prompts, evenly spread.")
    ] = None,
    max_tokens: int = 128,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0.8,
    top_p: float = 0.9,
    drafters: Annotated[
        list[str] | None,
        typer.Option(
            "--drafter", help="Also measure medusa, lookup or model, or one given as JSON."
        ),
    ] = None,
    draft: Annotated[str, typer.Option(help="The model for --drafter model.")] = DEFAULT_MODEL,
    nodes: Annotated[
        list[int] | None, typer.Option(help="Draft nodes a round; by default 7.")
    ] = None,
    with_peers: Annotated[
        bool, typer.Option("--peers/--no-peers", help="Measure transformers too.")
    ] = True,
    constraints: Annotated[
        bool, typer.Option("--constraints", help="Measure the ready constraints instead.")
    ] = False,
    schemas: Annotated[
        Path | None, typer.Option(help="Measure coverage of these schemas instead.")
    ] = None,
    search: Annotated[
        bool, typer.Option("--search", help="Measure lanes and beams instead.")
    ] = False,
    sweep: Annotated[
        str | None, typer.Option(help="Sweep a parameter instead: top_p.p=0.5,0.9")
    ] = None,
    lanes: Annotated[
        Path | None, typer.Option(help="Sweep these instead: JSON, name to recipe fields.")
    ] = None,
    seeds: Annotated[int, typer.Option(min=2, help="For each prompt of a sweep.")] = 4,
    csv: Annotated[Path | None, typer.Option(help="Write each run of a sweep here.")] = None,
    plugins: Plugins = None,
    heads: Heads = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    device: Device = None,
    dtype: Dtype = None,
) -> None:
    """Measure tokens a second beside transformers' generate, with the same settings."""
    if constraints or schemas:
        with plain_errors(), progress_bar() as progress:
            found = (
                masks.coverage(schemas, progress)
                if schemas
                else masks.costs(Engine(device, dtype), model, progress)
            )
        print(json.dumps(found, indent=2))
        return
    from engine.bench import peers
    from engine.bench.search import branches

    with plain_errors(), progress_bar() as progress:
        for plugin in plugins or []:
            load_plugin(plugin)
        rows = read_prompts(prompts or ASSETS / "examples" / "prompts.jsonl")
        count = min(len(rows), limit or len(rows))
        rows = [rows[index * len(rows) // count] for index in range(count)]
        chain = [{"type": "temperature", "value": temperature}, {"type": "top_p", "p": top_p}]
        settings: dict[str, Any] = (
            {"chain": chain} if temperature else {"strategy": {"type": "greedy"}}
        )
        recipes = [
            Recipe(model=model, prompt=row["prompt"], max_tokens=max_tokens, seed=seed, **settings)
            for seed, row in enumerate(rows)
        ]
        engine = Engine(device, dtype, heads=heads or ())
        for recipe in recipes:
            engine.plan(recipe)
        if sweep or lanes:
            tried = quality.sweep(
                engine, quality.settings_of(recipes[0], sweep, lanes), rows, seeds, csv, progress
            )
            print(json.dumps(tried, indent=2)) if as_json else _console().print(
                quality.table(tried)
            )
            return
        if search:
            print(json.dumps(branches(engine, recipes, progress), indent=2))
            return
        methods = {PLAIN: ours(engine)}
        budgets = nodes or [7]
        for name, budget in itertools.product(drafters or (), budgets):
            own = {"type": name, **({"model": draft} if name == "model" else {})}
            drafter = parse_json(name, "--drafter") if name.startswith("{") else own
            strategy = {
                "type": "speculative",
                "drafter": drafter,
                "nodes": budget,
                "greedy": not temperature,
            }
            for needed in engine.plan(recipes[0].replace(strategy=strategy)).recipe.models:
                engine.load(needed, progress)
            methods[f"{name} {budget}" if len(budgets) > 1 else name] = ours(
                engine, strategy=strategy
            )
        info = engine.load(model, progress)
        if with_peers:
            # top_k=0, or generate would add a top-k of 50.
            sampling = (
                {"temperature": temperature, "top_p": top_p, "top_k": 0} if temperature else {}
            )
            options = {"do_sample": bool(temperature), "repetition_penalty": 1.0, **sampling}
            theirs = peers.load(engine, model)
            methods[PEER] = peers.generate(engine, theirs, **options)
            if "model" in (drafters or ()):
                assistant = peers.load(engine, draft)
                methods["assisted"] = peers.generate(
                    engine, theirs, assistant_model=assistant, **options
                )
        timings = race(methods, recipes, progress)

    report = {
        "model": info.model_dump(),
        "machine": f"{platform.machine()}, {os.cpu_count()} cores",
        "libraries": library_versions(),
        "settings": f"temperature {temperature:g}, top-p {top_p:g}" if temperature else "greedy",
        "prompts": len(recipes),
        "methods": {
            name: _figures(own, timings[PLAIN], timings.get(PEER)) for name, own in timings.items()
        },
    }
    if as_json:
        print(json.dumps(report, indent=2))
    else:
        _console().print(_table(report))


def _console() -> Console:
    return Console(markup=False, width=None if sys.stdout.isatty() else 110)


def _figures(own: Timings, plain: Timings, peer: Timings | None) -> dict[str, Any]:
    pairs = zip(own.outputs, plain.outputs, strict=True)
    return {
        "tokens": own.tokens,
        "tokens_a_second": own.rate,
        "tokens_a_pass": own.tokens_a_pass,
        "same_as_plain": sum(a.tokens == b.tokens for a, b in pairs),
        "against_plain": own.rate / plain.rate,
        "quartiles_against_plain": own.spread_against(plain),
        "against_generate": peer and own.rate / peer.rate,
        "quartiles": peer and own.spread_against(peer),
    }


def _ratio(value: float | None, quartiles: tuple[float, float]) -> str:
    return "" if value is None else f"{value:.2f} ({quartiles[0]:.2f}–{quartiles[1]:.2f})"


def _table(report: dict[str, Any]) -> Table:
    model = report["model"]
    table = Table(
        *("Method", "Tokens", "Tokens/s", "Tokens/pass", "× plain", "× generate", "Same"),
        title=f"{model['name']}: {report['prompts']} prompts, {report['settings']}",
        caption=f"{model['device']}, {model['dtype']}, {model['path']} path; {report['machine']}. "
        "In brackets: quartiles over the prompts. Same: outputs equal to plain decoding's.",
    )
    for name, row in report["methods"].items():
        table.add_row(
            name,
            f"{row['tokens']:,}",
            f"{row['tokens_a_second']:.1f}",
            f"{row['tokens_a_pass']:.2f}",
            _ratio(row["against_plain"], row["quartiles_against_plain"]),
            _ratio(row["against_generate"], row["quartiles"]),
            str(row["same_as_plain"]),
        )
    return table
