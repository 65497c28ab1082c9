"""Recording a lesson's runs, and telling whether a recording is still that of its file."""

import json
import zlib
from pathlib import Path

from pydantic_core import to_json

from engine import DEFAULT_MODEL, DecodingError, Engine
from playground.features.base.scene import Host
from playground.features.learn.lessons import LAST, Lesson
from playground.runs.store import RunStore
from playground.ui.state import applied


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


def check_cursors(lesson: Lesson) -> None:
    """Refuse a case that opens past the end of its runs, which have been recorded."""
    for number, case in enumerate(lesson.cases):
        if 0 < case.cursor < LAST and case.cursor >= (steps := _steps(lesson, number)):
            raise DecodingError(
                f"{lesson.file}, cases.{number + 1}.cursor: There is no step {case.cursor}. Steps "
                f'count from 0, so the last one is {steps - 1}. Write that, or "last".'
            )


def _steps(lesson: Lesson, number: int) -> int:
    """Each tab has its own idea of a step, so the case's tab counts them. No model is loaded."""
    case, shown, store = lesson.cases[number], lesson.shown(number), RunStore()
    for recording in shown:
        store.add_recorded(recording)
    host, home = Host(Engine(), store, (DEFAULT_MODEL,), DEFAULT_MODEL), case.home
    ui = applied(home.opening(host), home.show([each.saved() for each in shown], [*case.lanes]))
    return home.scene(host, home, {}, ui).count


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
            field = f" (the recipe's {error.field})" if error.field else ""
            raise DecodingError(f"{lesson.file}, cases.{number + 1}{field}: {error}") from None
    _stamp_file(lesson).write_bytes(to_json(_stamp(lesson)) + b"\n")
