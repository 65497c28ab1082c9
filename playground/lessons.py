"""`decoding-playground lessons`: the commands of a teacher who writes lessons."""

from pathlib import Path
from typing import Annotated

import typer

from engine import DecodingError, Engine, load_plugin
from engine.errors import look_up
from engine.terminal import Device, Plugins, plain_errors

app = typer.Typer(help="Record your own lessons.", no_args_is_help=True)


@app.command()
def record(
    folder: Annotated[Path, typer.Argument(help="It holds one .toml file for each lesson.")],
    ids: Annotated[
        list[str] | None,
        typer.Argument(help="Record these lessons again, even if they have not changed."),
    ] = None,
    device: Device = None,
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
        engine = Engine(device)
        for lesson in wanted:
            typer.echo(f"Recording {lesson.id}")
            try:
                recording.record(lesson, engine)
            except OSError as error:
                raise DecodingError(f"{error.filename}: {error.strerror}.") from None
        typer.echo(f"Recorded {len(wanted)} of {len(found)} lessons, in {folder / 'runs'}.")


if __name__ == "__main__":  # `python -m playground.lessons [ID…]` records the built-in lessons
    import sys

    from playground.features.learn.course import FOLDER, lessons

    record(FOLDER, sys.argv[1:] or list(lessons()), "cpu")
