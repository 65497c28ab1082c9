"""`decoding-playground lessons`: the commands of a teacher who writes lessons."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from engine import DEFAULT_MODEL, DecodingError, Engine, load_plugin
from engine.errors import look_up
from engine.terminal import Device, Heads, Plugins, plain_errors

app = typer.Typer(help="Record your own lessons, or export the course.", no_args_is_help=True)
LessonFolders = Annotated[
    list[Path] | None,
    typer.Option(
        "--lessons", envvar="PLAYGROUND_LESSONS", help="Add the recorded lessons in this folder."
    ),
]


def offer_lessons(folders: list[Path] | None) -> None:
    """Add them to the course, and say which built-in lessons they replace."""
    from playground.features.learn.course import add_lessons

    for notice in add_lessons(folders or []):
        typer.echo(notice, err=True)


@app.command()
def record(
    folder: Annotated[Path, typer.Argument(help="It holds one .toml file for each lesson.")],
    ids: Annotated[
        list[str] | None,
        typer.Argument(help="Record these lessons again, even if they have not changed."),
    ] = None,
    device: Device = None,
    heads: Heads = None,
    plugins: Plugins = None,
) -> None:
    """Check the lessons in FOLDER, and record the runs of those that are new or changed."""
    from playground.features.learn import course, recording

    with plain_errors():
        for plugin in plugins or []:
            load_plugin(plugin)
        found = course.read_folder(folder)
        named = [look_up(found, id, "lesson") for id in ids or []]
        wanted = named or [each for each in found.values() if not recording.is_recorded(each)]
        for notice in course.replacements(found.values()):
            typer.echo(notice, err=True)
        engine = Engine(device, heads=heads or ())
        for lesson in wanted:
            typer.echo(f"Recording {lesson.id}")
            with _naming_the_file():
                recording.record(lesson, engine)
        for lesson in filter(recording.is_recorded, found.values()):
            recording.check_cursors(lesson)
        typer.echo(f"Recorded {len(wanted)} of {len(found)} lessons, in {folder / 'runs'}.")


@app.command()
def export(
    site: Annotated[Path, typer.Argument(help="The folder to write the site into.")],
    folders: LessonFolders = None,
    plugins: Plugins = None,
) -> None:
    """Write the whole course as a static site, which needs no server and no model."""
    from playground.server.page import Page
    from playground.sharing.course_site import write_site

    with plain_errors():
        for plugin in plugins or []:
            load_plugin(plugin)
        offer_lessons(folders)
        with _naming_the_file():
            write_site(Page(Engine("cpu"), [DEFAULT_MODEL]).host, site)
        typer.echo(f"Wrote {site / 'index.html'}.")


@contextmanager
def _naming_the_file() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DecodingError(f"{error.filename} cannot be written: {error.strerror}.") from None


if __name__ == "__main__":  # `python -m playground.lessons [ID…]` records the built-in lessons
    import sys

    from playground.features.learn.course import FOLDER, lessons

    record(FOLDER, sys.argv[1:] or list(lessons()), "cpu")
