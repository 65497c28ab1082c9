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
from engine.extend import Stage
from engine.files import read_text
from playground.features.base import registry
from playground.features.learn.lessons import LAST, Case, Lesson
from playground.features.learn.recording import check_cursors, is_recorded

FOLDER = ASSETS / "lessons"
BLACKBOARD = "blackboard"  # it stands in the place of a lesson
_FILE_NAME = re.compile(r"(?:\d+-)?(?P<id>[a-z][a-z0-9_]*(?:-[a-z][a-z0-9_]*)*)")
_SAVED_BY_AN_EDITOR = (".toml.txt", ".toml.rtf", ".toml.docx")
# What a word processor, a web page or a chat window does to a line that TOML then refuses.
_CAUSES = {
    r"^\s*```": "Remove the lines of backticks that are around the lesson.",
    r"^\{\\rtf": "The file is rich text. Save it as plain text.",
    r"[=\[,]\s*[“”„«\u2018\u2019]|[“”»\u2019]\s*[],]?\s*$": (
        'It has curly quotation marks. Put straight ones (") around each text.'
    ),
    r"[\xa0\u2000-\u200b\u202f\u3000\ufeff]": (
        "It has a no-break or invisible space. Type the spaces of that line again."
    ),
    r"\\": "Write each backslash twice, or put the text between single quotation marks.",
    r'= *"[^"]*$': 'A text that goes on over several lines needs """ at each end.',
}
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
            check_cursors(lesson)
            _added[lesson.id] = lesson
    return replacements(_added.values())


def read_folder(folder: Path) -> dict[str, Lesson]:
    """Its lessons by id, in the order of the numbers in their files' names."""

    def place(path: Path) -> tuple[float, str]:
        number = re.match(r"\d+", path.name)
        return int(number[0]) if number else float("inf"), path.name

    # macOS writes a hidden ._ file beside each file on a shared drive.
    files = [path for path in folder.glob("*") if not path.name.startswith((".", "~$"))]
    paths = [path for path in files if path.suffix.lower() == ".toml"]
    mistakes = [
        f"{path}: save it as plain text, under a name that ends in .toml."
        for path in sorted(files)
        if path.name.lower().endswith(_SAVED_BY_AN_EDITOR) and path.with_suffix("") not in paths
    ]
    if not paths and not mistakes:
        raise DecodingError(f"{folder} is not a folder with a .toml file in it.")
    found: dict[str, Lesson] = {}
    contexts: dict[str, object] = {}
    for path in sorted(paths, key=place):
        try:
            lesson = _read(path)
            if other := found.get(lesson.id):
                raise DecodingError(f"{path} has the same id as {other.file}. Rename one.")
            for number in range(len(lesson.cases)):
                with _blaming(path):
                    _check_case(lesson, number, contexts)
            found[lesson.id] = lesson
        except DecodingError as error:
            mistakes.append(str(error))
    if mistakes:
        raise DecodingError("\n".join(mistakes))
    return found


def _read(path: Path) -> Lesson:
    if not (named := _FILE_NAME.fullmatch(path.stem)):
        raise DecodingError(
            f"{path}: name the file like 01-my-lesson.toml: a number, and then lower-case words "
            "that each begin with a letter."
        )
    if named["id"] == BLACKBOARD:
        raise DecodingError(f"{path}: the blackboard has this id. Rename the file.")
    text = read_text(path)
    try:
        fields = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise DecodingError(f"{path} is not valid TOML: {error}.{_cause(error, text)}") from None
    if given := {"id", "file"} & {*fields}:
        raise DecodingError(f"{path}, {min(given)}: There is no such field.")
    with _blaming(path):
        return Lesson.model_validate({**fields, "id": named["id"], "file": path})


def _cause(error: tomllib.TOMLDecodeError, text: str) -> str:
    """The line at fault, and what is likely to be wrong with it."""
    place = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(place[1]) - 1] if place else text.rstrip().rpartition("\n")[2]
    causes = [cause for sign, cause in _CAUSES.items() if re.search(sign, line[:1000])]
    return " ".join(["", f"That line is {quoted(line)}.", *causes[:1]])


def _advice(field: str, message: str) -> str:
    """TOML gives a field to the last heading above it, which may not be the one that was meant."""
    holder, _, name = field.rpartition(".")
    if message == "There is no such field." and holder:
        if name in Lesson.model_fields:
            return " It belongs to the lesson, so move it above the first heading in brackets."
        if name in Case.model_fields:
            return " It belongs to a case, so move it to just under that case's [[cases]]."
        if name in Stage.registry:
            return f' It is a sampler, so it goes in the chain: chain = [{{ type = "{name}", … }}].'
    if message == "This field is required." and name in Lesson.model_fields and not holder:
        return "" if name == "cases" else " It goes above the first heading in brackets."
    return ""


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
            lines.append(f"{path}, {name}: {said}{_advice(field, message)}")
        raise DecodingError("\n".join(lines)) from None


def _check_recipes(lesson: Lesson, number: int) -> None:
    """A fault is blamed on the lane, the case or the lesson: whichever gives that field."""
    case, at = lesson.cases[number], f"cases.{number}"
    for name, lane in (case.lanes or {"": {}}).items():
        try:
            rule = Recipe.model_validate(lesson.recipe | case.recipe | lane).constraint
            if "\b" in getattr(rule, "pattern", ""):
                raise DecodingError(
                    "TOML reads \\b as a backspace. Put this between single quotation marks.",
                    "constraint.pattern",
                )
        except (DecodingError, ValidationError) as error:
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
    if case.cursor >= LAST:
        raise DecodingError("A case that keeps logits needs its step's number.", f"{at}.cursor")
    # The first step's logits do not depend on how tokens are chosen, but a later step's do.
    read = recipes[0] if case.cursor else recipes[0].replace(chain=(), seed=0, max_tokens=1)
    if contexts.setdefault(case.logits, (read, case.cursor)) != (read, case.cursor):
        raise DecodingError(
            f"Another case keeps the logits of another prompt or step as {case.logits}. "
            "Give these another name.",
            f"{at}.logits",
        )
