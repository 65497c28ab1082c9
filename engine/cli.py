"""The command line: `python -m engine`."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer

from engine.api import Engine
from engine.bench.command import bench
from engine.files import parse_json, read_text
from engine.plugins import load_plugin
from engine.terminal import Device, Dtype, Heads, Plugins, plain_errors, progress_bar
from engine.training.command import train

app = typer.Typer(
    help="Run and measure decoding recipes, and train drafters.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.callback()
def _write_utf8() -> None:
    # A model may write any character, and a pipe on Windows has a legacy code page by default.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


@app.command()
def run(
    recipe: Annotated[Path, typer.Argument(help="A recipe as JSON; - reads standard input.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole trace.")] = False,
    device: Device = None,
    dtype: Dtype = None,
    heads: Heads = None,
    plugins: Plugins = None,
) -> None:
    """Run a recipe and print its text."""
    with plain_errors():
        for plugin in plugins or []:
            load_plugin(plugin)
        given = parse_json(read_text(recipe), str(recipe))
        engine = Engine(device, dtype, heads=heads or ())
        checked = engine.plan(given).recipe
        with progress_bar() as progress:
            for model in checked.models:
                engine.load(model, progress)
        with engine.stream(checked) as stream:
            for step in stream:
                if not as_json and sys.stdout.isatty():
                    print(step.text, end="", flush=True)
        trace = stream.trace
    print(trace.model_dump_json() if as_json else "" if sys.stdout.isatty() else trace.text)
    for warning in trace.warnings:
        typer.echo(f"Note: {warning}", err=True)
    if given.get("seed") is None:
        typer.echo(f"Seed: {checked.seed}", err=True)


app.command()(bench)
app.add_typer(train, name="train")
