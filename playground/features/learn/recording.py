"""Recording a lesson's runs, and telling whether a recording is still that of its file."""

import json
import zlib
from pathlib import Path

from pydantic_core import to_json

from engine import DecodingError, Engine
from playground.features.learn.lessons import Lesson


def _stamp_file(lesson: Lesson) -> Path:
    return lesson.folder / f"{lesson.id}-recorded.json"


def _stamp(lesson: Lesson) -> object:
    """All that the recordings depend on, as the file has it. New wording does not change it."""
    cases = [
        {
            "tab": case.tab,
            "recipe": lesson.recipe | case.recipe,
            "lanes": list(case.lanes.values()),
            "logits": [case.logits, case.cursor] if case.logits else None,
            "studies": sorted(lesson.studies(number)),
        }
        for number, case in enumerate(lesson.cases)
    ]
    return json.loads(to_json(cases))


def is_recorded(lesson: Lesson) -> bool:
    try:
        if json.loads(_stamp_file(lesson).read_bytes()) != _stamp(lesson):
            return False
        for recording in lesson.recordings():
            recording.load()
        for number in range(len(lesson.cases)):
            for path in lesson.studies(number).values():
                json.loads(path.read_bytes())
    except (OSError, EOFError, ValueError, zlib.error):
        return False
    return True


def record(lesson: Lesson, engine: Engine) -> None:
    """The stamp is written last, so a recording that was cut short does not count as one."""
    lesson.folder.mkdir(exist_ok=True)
    _stamp_file(lesson).unlink(missing_ok=True)
    for number, case in enumerate(lesson.cases):
        shown = lesson.shown(number)
        try:
            for recording in (each for run in shown for each in case.home.with_companion(run)):
                recording.record(engine)
            for name, path in lesson.studies(number).items():
                found = case.home.exhibits().studies[name].measure(engine, shown[0].recipe)
                path.write_bytes(to_json(found) + b"\n")
        except DecodingError as error:
            raise DecodingError(f"{lesson.file}, cases.{number + 1}: {error}") from None
    _stamp_file(lesson).write_bytes(to_json(_stamp(lesson)) + b"\n")
