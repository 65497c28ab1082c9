"""What the commands share: their options, their error messages and their progress bars."""

import io
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError
from rich.console import Console
from rich.progress import Progress as Bars

from engine.errors import DecodingError, problems
from engine.files import read_text
from engine.models.hub import Progress
from engine.version import __version__

_LOG_SECONDS = 30

Device = Annotated[
    str | None, typer.Option(envvar="PLAYGROUND_DEVICE", help="auto, cpu, cuda, cuda:N or mps.")
]
Dtype = Annotated[
    str | None, typer.Option(envvar="PLAYGROUND_DTYPE", help="auto, float32, bfloat16 or float16.")
]
Heads = Annotated[
    list[str] | None,
    typer.Option(
        envvar="PLAYGROUND_HEADS",
        help="Trained heads: a folder, a file or a hub name, or MODEL=that.",
    ),
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        envvar="PLAYGROUND_PLUGIN",
        help="A .py file or module with samplers, strategies or drafters.",
    ),
]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"decoding-playground {__version__}")
        raise typer.Exit


Version = Annotated[
    bool,
    typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
]


def write_utf8() -> None:
    # A model may write any character, and a pipe on Windows has a legacy code page by default.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")


def given_text(text: str | None, file: Path | None) -> str:
    """A command's text, which is its argument or else a file."""
    if (text is None) == (file is None):
        raise DecodingError("Give either the text or --file.")
    # An editor ends a file with a line break that is no part of the text.
    return read_text(file).removesuffix("\n") if file else text or ""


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
    """A bar on standard error; in a log file, a line now and then."""
    console = Console(stderr=True)
    if console.is_terminal:
        with Bars(console=console, transient=True) as bars:
            task = bars.add_task("", total=1)
            yield lambda message, share: bars.update(
                task, description=message, completed=share or 0
            )
        return
    last = time.monotonic()

    def line(message: str, share: float | None) -> None:
        nonlocal last
        if time.monotonic() - last > _LOG_SECONDS:
            last = time.monotonic()
            typer.echo(message, err=True)

    yield line
