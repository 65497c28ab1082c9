"""`python -m engine bench`."""

import itertools
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console, RenderableType

from engine.assets import ASSETS
from engine.bench import masks, quality, report
from engine.bench.plot import svg
from engine.bench.scatter import scatter_svg
from engine.bench.speed import ours, race
from engine.drafters.store import FILES
from engine.errors import DecodingError
from engine.files import parse_json, read_bytes
from engine.models.spec import DEFAULT_MODEL
from engine.plugins import load_plugin
from engine.prompts import evenly_spread, parse_prompts
from engine.records.recipe import Recipe
from engine.runtime.engine import Engine
from engine.studies import (
    AGAINST,
    AUTOMATIC,
    EXTRACTORS,
    METHOD,
    METRICS,
    Axes,
    assumptions,
    comma_remark,
    remarks,
)
from engine.studies.sweep import Sweep
from engine.terminal import Device, Dtype, Heads, Plugins, plain_errors, progress_bar


def bench(
    model: str = DEFAULT_MODEL,
    prompts: Annotated[
        Path | None, typer.Option(help="CSV, TSV, JSON Lines, JSON, or one prompt a line.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="Use only this many prompts, evenly spread.")
    ] = None,
    max_tokens: int = 128,
    temperature: Annotated[float, typer.Option(help="0 is greedy.")] = 0.8,
    top_p: float = 0.9,
    drafters: Annotated[
        list[str] | None,
        typer.Option(
            "--drafter",
            help="Also measure a type, TYPE-sized, auto-unsized or JSON; :NODES sets a budget.",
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
    seeds: Annotated[int, typer.Option(min=1, help="For each prompt of a sweep.")] = 4,
    csv: Annotated[Path | None, typer.Option(help="Write each run of a sweep here.")] = None,
    plugins: Plugins = None,
    heads: Heads = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    device: Device = None,
    dtype: Dtype = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Measure every drafter that the model has.")
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the speeds, or a sweep, into this SVG file.")
    ] = None,
    shape: Annotated[
        str | None, typer.Option(help="Measure random weights instead: SmolLM2-1.7B, Llama-3-8B.")
    ] = None,
    bandwidth: Annotated[
        float | None,
        typer.Option(min=0.1, help="The memory's, in GB/s; by default it is measured."),
    ] = None,
    summary_csv: Annotated[
        Path | None, typer.Option(help="Write each setting of a sweep here, with its intervals.")
    ] = None,
    extractor: Annotated[
        str, typer.Option(help=f"A text's answer, in a sweep: {', '.join(EXTRACTORS)}.")
    ] = AUTOMATIC,
    metric: Annotated[
        str | None, typer.Option(help=f"What a sweep's plot shows: {', '.join(METRICS)}.")
    ] = None,
    cost: Annotated[
        str | None, typer.Option(help=f"What it is plotted against: {', '.join(AGAINST)}.")
    ] = None,
    scoring: Annotated[
        bool, typer.Option("--scoring", help="Measure scoring of longer and longer texts instead.")
    ] = False,
    openvino_folder: Annotated[
        Path | None,
        typer.Option("--openvino", help="Measure OpenVINO GenAI too, on this export of the model."),
    ] = None,
    with_passes: Annotated[
        bool,
        typer.Option("--passes", help="Measure wide passes, a long prompt and a busy machine."),
    ] = False,
) -> None:
    """Measure tokens a second beside transformers' generate, with the same settings."""
    from engine.bench import openvino, passes, peers, shapes
    from engine.bench.scoring import growth
    from engine.bench.search import branches

    found: Any
    table: RenderableType | None = None
    picture: str | None = None
    notes: list[str] = []
    with plain_errors(), progress_bar() as progress:
        for plugin in plugins or []:
            load_plugin(plugin)
        engine = Engine(device, dtype, heads=heads or ())
        source = prompts or ASSETS / "examples" / "prompts.jsonl"
        file = parse_prompts(read_bytes(source), str(source))
        rows = evenly_spread(file.rows, limit)
        chain = [{"type": "temperature", "value": temperature}, {"type": "top_p", "p": top_p}]
        settings: dict[str, Any] = (
            {"chain": chain[: 1 + (top_p != 1)]}
            if temperature
            else {"strategy": {"type": "greedy"}}
        )
        recipes = [
            Recipe(model=model, prompt=row["prompt"], max_tokens=max_tokens, seed=seed, **settings)
            for seed, row in enumerate(rows)
        ]
        other = schemas or constraints or search or scoring or with_passes
        sweeps = (sweep or lanes) and not (schemas or constraints)
        if (other or sweeps) and (everything or shape):
            raise DecodingError("--all and --shape go only with the speed benchmark.")
        if plot and other and not sweeps:
            raise DecodingError("--plot goes only with the speed benchmark or a sweep.")
        if (summary_csv or extractor != AUTOMATIC) and not sweeps:
            raise DecodingError("--summary-csv and --extractor go only with --sweep or --lanes.")
        if (metric or cost) and not (sweeps and plot):
            raise DecodingError("--metric and --cost go only with the --plot of a sweep.")
        if bandwidth and not shape:
            raise DecodingError("--bandwidth goes only with --shape.")
        if plot and (plot.suffix != ".svg" or plot.is_dir() or not os.access(plot.parent, os.W_OK)):
            raise DecodingError(f"{plot} must be an .svg file in a folder that can be written.")
        if openvino_folder:
            if other or sweeps or shape or not with_peers:
                raise DecodingError(
                    "--openvino goes only with the speed benchmark of a model, with its peers."
                )
            openvino.require_usable(engine, openvino_folder)
        if shape:
            found = shapes.measure(
                engine, shape, max(8, max_tokens), bandwidth and bandwidth * 1e9, progress
            )
            table = report.table(found)
        elif schemas:
            found = masks.coverage(schemas, progress)
        elif constraints:
            found = masks.costs(engine, model, progress)
        elif sweeps:
            parameter, _, values = (each.strip() for each in (sweep or "").partition("="))
            if remark := comma_remark(parameter, values):
                typer.echo(remark, err=True)  # now, since the sweep may be long or be refused
            varied = quality.settings_of(recipes[0], sweep, lanes)
            study = Sweep(varied, rows, range(seeds), extractor=extractor.replace("_", " "))
            axes = Axes.among(study.measures, metric, cost)
            quality.run(engine, study, csv, summary_csv, progress)
            summaries = study.summary()
            found, table = [each.as_json() for each in summaries], quality.tables(summaries)
            notes = [f"{prompts}: {file.about}"] if prompts else []
            notes += assumptions(recipes[0], parameter)
            notes += [*remarks(study, summaries), METHOD]
            picture = scatter_svg(study, summaries, axes) if plot else None
        elif scoring:
            found = growth(engine, recipes, progress)
        elif with_passes:
            found = passes.costs(engine, recipes, progress)
        elif search:
            found = branches(engine, recipes, progress)
        else:
            for recipe in recipes:
                engine.plan(recipe)
            drafters = [
                *(_available_drafters(engine, model, draft) if everything else ()),
                *(drafters or ()),
            ]
            strategies = _speculations(drafters, draft, nodes or [7], not temperature)
            for strategy in strategies.values():
                for needed in engine.plan(recipes[0].replace(strategy=strategy)).recipe.models:
                    engine.load(needed, progress)
            info, methods = engine.load(model, progress), {report.PLAIN: ours(engine)}
            methods |= {name: ours(engine, strategy=each) for name, each in strategies.items()}
            if with_peers:
                kinds = {each["drafter"].get("type") for each in strategies.values()}
                assistant = draft if "model" in kinds else None
                methods |= peers.methods(
                    engine, model, assistant, temperature, top_p, "lookup" in kinds, openvino_folder
                )
            said = f"temperature {temperature:g}, top-p {top_p:g}" if temperature else "greedy"
            categories = [str(row.get("category", "all")) for row in rows]
            found = report.figures(info, said, race(methods, recipes, progress), categories)
            table = report.table(found)
    if as_json or table is None:
        print(json.dumps(found, indent=2))
    else:
        Console(markup=False, width=None if sys.stdout.isatty() else 130).print(table)
    for note in notes:
        typer.echo(note, err=as_json)
    if plot:
        plot.write_text(picture or svg(found), "utf-8")


def _available_drafters(engine: Engine, model: str, draft: str) -> list[str]:
    trained = [kind for kind in FILES if engine.resources.heads.find(model, kind)]
    related = (
        draft != model
        and engine.spec(model).vocabulary.first_difference(engine.spec(draft).vocabulary) is None
    )
    return ["auto", *trained, "lookup", *(["model"] if related else [])]


def _speculations(
    drafters: Sequence[str], draft: str, budgets: Sequence[int], greedy: bool
) -> dict[str, dict[str, Any]]:
    strategies = {}
    for given, budget in itertools.product(drafters, budgets):
        name, _, given_budget = given.rpartition(":")
        if given_budget.isdecimal():
            label, budget = f"{name} {given_budget}", int(given_budget)
        else:
            name, label = given, f"{given} {budget}" if len(budgets) > 1 else given
        named: dict[str, Any] = {"type": name, **({"model": draft} if name == "model" else {})}
        kind, _, sizing = name.rpartition("-")
        if sizing in ("sized", "unsized"):
            named = {"type": kind, "sized": sizing == "sized"}
        drafter = parse_json(name, "--drafter") if name.startswith("{") else named
        strategies[label] = {
            "type": "speculative",
            "drafter": drafter,
            "nodes": budget,
            "greedy": greedy,
        }
    return strategies
