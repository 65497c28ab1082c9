"""The engine's commands. `decoding-playground` has them all, and so has `python -m engine`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from engine.bench.command import bench
from engine.constraints.base import Constraint
from engine.constraints.pasted import unwrapped
from engine.files import parse_json, read_text
from engine.plugins import load_plugin
from engine.runtime.engine import Engine
from engine.samplers import reference
from engine.score_command import score
from engine.terminal import (
    Device,
    Dtype,
    Heads,
    Plugins,
    Version,
    given_text,
    plain_errors,
    progress_bar,
    write_utf8,
)
from engine.training.command import train

app = typer.Typer(
    help="Run and measure decoding recipes, and train drafters.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.callback()
def _start(version: Version = False) -> None:
    write_utf8()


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


@app.command()
def check(
    constraint: Annotated[
        Path, typer.Argument(help="A constraint, or a recipe with one, as JSON.")
    ],
    text: Annotated[str | None, typer.Argument(help="The text to check.")] = None,
    file: Annotated[
        Path | None, typer.Option(help="Read the text from here; - is standard input.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result as JSON.")] = False,
) -> None:
    """Say whether a constraint admits a text. The status is 1 if it does not."""
    with plain_errors():
        text = given_text(text, file)
        given = parse_json(unwrapped(read_text(constraint)), str(constraint))
        if isinstance(given, dict) and "type" not in given and "constraint" in given:
            given = given["constraint"]
        elif isinstance(given, dict) and (
            given.get("type") not in [*Constraint.registry] or "json_schema" in given
        ):
            given = _bare_schema(given)
        rule = Constraint.parse(given)
        result, (second,) = Engine().check(rule, text), rule.validity([text])
    print(result.model_dump_json() if as_json else result.message)
    warnings = list(rule.compiled().warnings)
    if disputed := result.accepted and second.status == "invalid":
        warnings.append(f"The mask admits it, but it is not valid: {second.detail}.")
    for warning in warnings:
        typer.echo(f"Note: {warning}", err=True)
    raise typer.Exit(0 if result.accepted and not disputed else 1)


def _bare_schema(given: dict[str, Any]) -> dict[str, Any]:
    """A schema may stand for its constraint. A mistyped constraint must not pass for a schema."""
    kinds = ("object", "array", "string", "number", "integer", "boolean", "null")
    marked = given.keys() & {
        "$schema",
        "$ref",
        "properties",
        "anyOf",
        "enum",
        "json_schema",
        "response_format",
    }
    return (
        {"type": "json_schema", "schema": given} if marked or given.get("type") in kinds else given
    )


app.command()(score)
app.command()(bench)
app.add_typer(train, name="train")


@app.command()
def samplers(plugins: Plugins = None) -> None:
    """Describe every sampler, in Markdown."""
    with plain_errors():
        for plugin in plugins or []:
            load_plugin(plugin)
    print(reference.markdown(), end="")
