"""`python -m engine score`."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Table

from engine.files import parse_json, read_text
from engine.plugins import load_plugin
from engine.records.recipe import scoring
from engine.records.trace import Trace
from engine.records.verdict import Verdict
from engine.runtime.engine import Engine
from engine.samplers import percent
from engine.studies import RANK_LABELS, Likelihood
from engine.terminal import Device, Dtype, Plugins, given_text, plain_errors, progress_bar
from engine.vocabulary import parse_ids


def score(
    text: Annotated[str | None, typer.Argument(help="The text to score.")] = None,
    file: Annotated[
        Path | None, typer.Option(help="Read the text from here; - is standard input.")
    ] = None,
    ids: Annotated[bool, typer.Option("--ids", help="The text is a list of token ids.")] = False,
    recipe: Annotated[
        Path | None, typer.Option(help="The prompt and the settings to judge it by, as JSON.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="In place of the recipe's.")] = None,
    prompt: Annotated[str | None, typer.Option(help="In place of the recipe's.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole trace.")] = False,
    device: Device = None,
    dtype: Dtype = None,
    plugins: Plugins = None,
) -> None:
    """Say how likely a text is, and whether a recipe could have written it."""
    with plain_errors():
        for plugin in plugins or []:
            load_plugin(plugin)
        typed = given_text(text, file)
        given = parse_ids(typed) if ids else typed
        fields: Any = parse_json(read_text(recipe), str(recipe)) if recipe else {}
        changes = {name: value for name, value in (("model", model), ("prompt", prompt)) if value}
        engine = Engine(device, dtype)
        checked = engine.plan(scoring(given, fields).replace(**changes)).recipe
        with progress_bar() as progress:
            engine.load(checked.model, progress)
        trace = engine.run(checked)
    if as_json:
        print(trace.model_dump_json())
    else:
        _report(trace)
    for warning in [*trace.warnings, *([] if ids else [Verdict.OTHER_SPLITS])]:
        typer.echo(f"Note: {warning}", err=True)


def _report(trace: Trace) -> None:
    found, verdict, choices = Likelihood.of(trace), trace.verdict, trace.choices
    assert verdict is not None
    obstacles = trace.obstacles
    ranks = (f"{label}: {count:,}" for label, count in zip(RANK_LABELS, found.ranks, strict=True))
    print(
        f"Tokens: {found.tokens:,}. Perplexity: {found.perplexity:,.2f}. Bits: {found.bits:,.1f}."
    )
    print(f"Tokens by rank: {'; '.join(ranks)}.")
    print(verdict.message)
    table = Table(
        "Place", "Token", "Model", "Rank", "Ruled out by", title="The least likely tokens"
    )
    for position in found.least_likely:
        choice = choices[position]
        table.add_row(
            f"{position + 1:,}",
            trace.pieces[trace.tokens[position]].label,
            percent(0 if choice.logprob is None else math.exp(choice.logprob)),
            f"{choice.rank:,}",
            obstacles[position].cause if position in obstacles else "",
        )
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 130).print(table)
