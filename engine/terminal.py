"""What the commands share: their options, their error messages and their progress bars."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from pydantic import ValidationError
from rich.console import Console
from rich.progress import Progress as Bars

from engine.errors import DecodingError, problems
from engine.models.hub import Progress

Device = Annotated[
    str | None, typer.Option(envvar="PLAYGROUND_DEVICE", help="auto, cpu, cuda, cuda:N or mps.")
]
Dtype = Annotated[
    str | None, typer.Option(envvar="PLAYGROUND_DTYPE", help="auto, float32, bfloat16 or float16.")
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin", envvar="PLAYGROUND_PLUGIN", help="A .py file or module with samplers."
    ),
]


@contextmanager
def plain_errors() -> Iterator[None]:
    """Bad input ends the command with a sentence and status 2, not a traceback."""
    try:
        yield
    except (DecodingError, ValidationError) as error:
        for field, message in problems(error):
            typer.echo(f"Error: {field}: {message}" if field else f"Error: {message}", err=True)
        raise typer.Exit(2) from None


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on standard error, where that is a terminal."""
    console = Console(stderr=True)
    with Bars(console=console, transient=True, disable=not console.is_terminal) as bars:
        task = bars.add_task("", total=1)
        yield lambda message, share: bars.update(task, description=message, completed=share or 0)
