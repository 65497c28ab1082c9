"""The lessons on offer: those that ship with the page, and any from a teacher's folders."""

import functools
import re
import shlex
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pydantic import ValidationError

from engine import DecodingError, Recipe, problems
from engine.assets import ASSETS
from engine.errors import quoted
from engine.files import read_text
from playground.features.base import registry
from playground.features.learn.lessons import Lesson
from playground.features.learn.recording import is_recorded

FOLDER = ASSETS / "lessons"
BLACKBOARD = "blackboard"  # it stands in the place of a lesson
_FILE_NAME = re.compile(r"(?:\d+-)?(?P<id>[a-z][a-z0-9_]*(?:-[a-z][a-z0-9_]*)*)")
_added: dict[str, Lesson] = {}


def lessons() -> dict[str, Lesson]:
    """By id, in the order of the list. A teacher's come first, so the tab opens on one of them.

    One with the id of a built-in lesson takes its place. So a lesson that a later release adds
    cannot stop a teacher's folder from opening.
    """
    return _added | {id: lesson for id, lesson in _built_in().items() if id not in _added}


@functools.cache
def _built_in() -> dict[str, Lesson]:
    return read_folder(FOLDER)


def replacements(found: Iterable[Lesson]) -> list[str]:
    """A sentence for each of these that takes the place of a built-in lesson."""
    return [
        f"{lesson.file} takes the place of the built-in lesson {quoted(other.title)}, which has "
        "the same id. Rename the file to keep both."
        for lesson in found
        if (other := _built_in().get(lesson.id)) and not other.file.samefile(lesson.file)
    ]


def add_lessons(folders: Iterable[Path]) -> list[str]:
    """Offer the recorded lessons of `folders` too. It returns their `replacements`."""
    for folder in folders:
        for lesson in read_folder(folder).values():
            if other := _added.get(lesson.id):
                raise DecodingError(f"{lesson.file} has the same id as {other.file}. Rename one.")
            if not is_recorded(lesson):
                raise DecodingError(
                    f"{lesson.file} has no recording of its present recipes. "
                    f"Run: decoding-playground lessons record {shlex.quote(str(folder))}"
                )
            _added[lesson.id] = lesson
    return replacements(_added.values())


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
            with _blaming(path):
                _check_case(lesson, number, contexts)
        found[lesson.id] = lesson
    return found


def _read(path: Path) -> Lesson:
    if not (named := _FILE_NAME.fullmatch(path.stem)):
        raise DecodingError(
            f"{path}: name the file like 01-my-lesson.toml: a number, and then lower-case words "
            "that each begin with a letter."
        )
    if named["id"] == BLACKBOARD:
        raise DecodingError(f"{path}: the blackboard has this id. Rename the file.")
    try:
        fields = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise DecodingError(f"{path} is not valid TOML: {error}.") from None
    if given := {"id", "file"} & {*fields}:
        raise DecodingError(f"{path}, {min(given)}: There is no such field.")
    with _blaming(path):
        return Lesson.model_validate({**fields, "id": named["id"], "file": path})


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """An error comes out with the file and the field. Items are counted from 1, as people do."""
    try:
        yield
    except (DecodingError, ValidationError) as error:
        found, lines = problems(error), []
        for field, message in found:
            if any(other.field.startswith(f"{field}.") for other in found):
                continue  # a list is "too short" only because its items are wrong
            name = re.sub(r"(?<=\.)\d+(?=\.|$)", lambda index: str(int(index[0]) + 1), field)
            said = message.replace("a valid tuple", "a list, such as [[cases]] or [1, 2]")
            lines.append(f"{path}, {name}: {said}")
        raise DecodingError("\n".join(lines)) from None


def _check_recipes(lesson: Lesson, number: int) -> None:
    """A fault is blamed on the lane, the case or the lesson: whichever gives that field."""
    case, at = lesson.cases[number], f"cases.{number}"
    for name, lane in (case.lanes or {"": {}}).items():
        try:
            Recipe.model_validate(lesson.recipe | case.recipe | lane)
        except ValidationError as error:
            field, message = problems(error)[0]
            layers = {f'{at}.lanes."{name}"': lane, f"{at}.recipe": case.recipe}
            givers = [place for place, given in layers.items() if field.split(".")[0] in given]
            place = [*givers, "recipe"][0]
            raise DecodingError(message, f"{place}.{field}".rstrip(".")) from None


def _check_case(lesson: Lesson, number: int, contexts: dict[str, object]) -> None:
    """`contexts` holds, for each name of kept logits, what the model had read."""
    _check_recipes(lesson, number)
    case, at = lesson.cases[number], f"cases.{number}"
    recipes = [each.recipe for each in lesson.shown(number)]
    if not case.home.can_show(recipes):
        able = [feature.name for feature in registry.features() if feature.can_show(recipes)]
        raise DecodingError(
            f"The {case.home.title} tab cannot show these runs. Check the strategy, the constraint "
            f"and the lanes, or use a tab that can: {', '.join(able) or 'there is none'}.",
            f"{at}.tab",
        )
    if not case.logits:
        return
    if case.lanes:
        raise DecodingError("A case with lanes cannot keep logits.", f"{at}.logits")
    # The first step's logits do not depend on how tokens are chosen, but a later step's do.
    read = recipes[0] if case.cursor else recipes[0].replace(chain=(), seed=0, max_tokens=1)
    if contexts.setdefault(case.logits, (read, case.cursor)) != (read, case.cursor):
        raise DecodingError(
            f"Another case keeps the logits of another prompt or step as {case.logits}. "
            "Give these another name.",
            f"{at}.logits",
        )
