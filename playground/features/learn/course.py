"""The lessons on offer: those that ship with the page, and any from a teacher's folders."""

import functools
import re
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from engine import DecodingError, problems
from engine.assets import ASSETS
from engine.files import read_text
from playground.features.learn.lessons import Lesson
from playground.features.learn.recording import is_recorded

FOLDER = ASSETS / "lessons"
BLACKBOARD = "blackboard"  # it stands in the place of a lesson
_FILE_NAME = re.compile(r"(?:\d+-)?(?P<id>[a-z][a-z0-9_]*(?:-[a-z][a-z0-9_]*)*)")
_added: dict[str, Lesson] = {}


def lessons() -> dict[str, Lesson]:
    """By id, in the order of the list. A teacher's come first, so the tab opens on one of them."""
    return _added | _built_in()


@functools.cache
def _built_in() -> dict[str, Lesson]:
    return read_folder(FOLDER)


def add_lessons(folders: Iterable[Path]) -> None:
    """Offer the recorded lessons of `folders` too."""
    for folder in folders:
        found = read_folder(folder)
        if taken := {*found} & {*lessons()}:
            raise DecodingError(
                f"{folder}: another lesson already has the id {min(taken)}. Rename the file."
            )
        for lesson in found.values():
            if not is_recorded(lesson):
                raise DecodingError(
                    f"The lesson {lesson.id} has no recording of its present recipes. "
                    f"Run: decoding-playground lessons record {folder}"
                )
        _added.update(found)


def read_folder(folder: Path) -> dict[str, Lesson]:
    """Its lessons by id, in the order of the numbers in their files' names."""

    def place(path: Path) -> tuple[float, str]:
        number = re.match(r"\d+", path.name)
        return int(number[0]) if number else float("inf"), path.name

    # macOS writes a hidden ._ file beside each file on a shared drive.
    paths = [path for path in folder.glob("*.toml") if not path.name.startswith(".")]
    if not paths:
        raise DecodingError(f"{folder} is not a folder with a .toml file in it.")
    found: dict[str, Lesson] = {}
    contexts: dict[str, object] = {}
    for path in sorted(paths, key=place):
        lesson = _read(path)
        if lesson.id in found:
            raise DecodingError(f"{path}: another file has the id {lesson.id}. Rename one.")
        for number in range(len(lesson.cases)):
            with _blaming(path, f"cases.{number}"):
                _check_case(lesson, number, contexts)
        found[lesson.id] = lesson
    return found


def _read(path: Path) -> Lesson:
    if not (named := _FILE_NAME.fullmatch(path.stem)) or named["id"] == BLACKBOARD:
        raise DecodingError(
            f"{path}: name the file like 01-my-lesson.toml: a number, and then lower-case words "
            f"that each begin with a letter. The id {BLACKBOARD} is taken."
        )
    try:
        fields = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DecodingError(f"{path} is not valid TOML: {error}.") from None
    if given := {"id", "folder"} & {*fields}:
        raise DecodingError(f"{path}, {min(given)}: There is no such field.")
    with _blaming(path):
        return Lesson.model_validate({**fields, "id": named["id"], "folder": path.parent / "runs"})


@contextmanager
def _blaming(path: Path, within: str = "") -> Iterator[None]:
    """An error comes out with the file and the field. Items are counted from 1, as people do."""
    try:
        yield
    except (DecodingError, ValidationError) as error:
        lines = []
        for field, message in problems(error):
            parts = filter(None, f"{within}.{field}".split("."))
            name = ".".join(str(int(part) + 1) if part.isdecimal() else part for part in parts)
            lines.append(f"{path}, {name}: {message}")
        raise DecodingError("\n".join(lines)) from None


def _check_case(lesson: Lesson, number: int, contexts: dict[str, object]) -> None:
    """`contexts` holds, for each name of kept logits, what the model had read."""
    case = lesson.cases[number]
    try:
        recipes = [each.recipe for each in lesson.shown(number)]
    except ValidationError as error:
        field, message = problems(error)[0]
        raise DecodingError(message, f"recipe.{field}") from None
    if not case.home.can_show(recipes):
        raise DecodingError(f"The {case.home.title} tab cannot show this case's runs.", "tab")
    if not case.logits:
        return
    if case.lanes:
        raise DecodingError("A case with lanes cannot keep logits.", "logits")
    # The first step's logits do not depend on how tokens are chosen, but a later step's do.
    read = recipes[0] if case.cursor else recipes[0].replace(chain=(), seed=0, max_tokens=1)
    if contexts.setdefault(case.logits, (read, case.cursor)) != (read, case.cursor):
        raise DecodingError(
            f"Another case keeps the logits of another prompt or step as {case.logits}. "
            "Give these another name.",
            "logits",
        )
