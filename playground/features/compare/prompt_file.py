"""The visitor's own file of prompts. The browser keeps its rows, and sends them with the job."""

import json
from typing import Any

from markupsafe import Markup

from engine import LIMITS, DecodingError
from engine.files import parse_json
from engine.prompts import evenly_spread, parse_prompts
from engine.studies import AUTOMATIC, EXTRACTORS, Gold, left_out_remarks
from playground.features.base.feature import Uploaded
from playground.features.base.panel import Panel
from playground.features.compare.state import CompareScene, CompareState, UploadedFile
from playground.runs.run import new_id
from playground.runs.task import Task
from playground.ui import controls, labels
from playground.ui.actions import Focus, Upload
from playground.ui.cards import count, note
from playground.ui.markup import join, slot, tag

UPLOAD = "prompts"
_SUFFIXES = ".csv,.tsv,.jsonl,.json,.txt,.ndjson,.tab"
_BUTTON = "upload-prompts"
at = CompareState.at


def layout() -> Markup:
    return tag("div", slot("prompt-file"), controls.job_status(UPLOAD), cls="prompt-file")


def read(name: str, data: bytes) -> Uploaded:
    file = parse_prompts(data, name, LIMITS.upload_bytes)
    golds = [Gold.of(row, number) for number, row in enumerate(file.rows, 1)]
    rows = [_kept(row, gold) for row, gold in zip(file.rows, golds, strict=True)]
    found = UploadedFile(
        id=new_id(),
        name=name,
        count=len(rows),
        about=" ".join([file.about, *left_out_remarks(golds)]),
        first=labels.fitted(" ".join(file.rows[0]["prompt"].split()), 100),
        has_answers=any(gold.answers for gold in golds),
    )
    kept = {found.id: json.dumps(rows, ensure_ascii=False)}
    return Uploaded(CompareState.put(prompt_file=found, prompt_limit=None), kept)


def _kept(row: dict[str, Any], gold: Gold) -> dict[str, Any]:
    """What could not be used stays as it was given, so that the sweep can say why."""
    references = row.get("references") or row.get("reference")
    return {
        "prompt": row["prompt"],
        "references": references if gold.reference_fault else gold.references,
        "answer": row["answer"] if gold.answer_fault else gold.answers,
    }


def sweep_field(name: str, control: Markup) -> Markup:
    """It has no place for a message, since the sweep's status just above it shows them."""
    return tag("div", tag("label", tag("span", name), control, cls="stack"), cls="field")


def rows_of(task: Task, file: UploadedFile, limit: object) -> list[Any]:
    """The rows that a sweep is to use. `limit` is as it was typed."""
    if limit is not None and not (isinstance(limit, int) and limit > 0):
        message = "Give the number of prompts to use, or leave it empty to use them all."
        raise DecodingError(message, "prompt_limit")
    text = task.kept.get(file.id)
    rows = parse_json(text, file.name) if isinstance(text, str) else None
    if not isinstance(rows, list):
        raise DecodingError(f"This browser no longer holds {file.name}. Upload it again.")
    return evenly_spread(rows, limit)


def _panel(scene: CompareScene) -> Markup:
    file, action = scene.ui.prompt_file, Upload(UPLOAD, _SUFFIXES, LIMITS.upload_bytes)
    label = "Upload prompts…" if file is None else "Upload another file…"
    upload = controls.button(label, action, data_key=_BUTTON)
    if file is None:
        hint = "CSV, TSV, JSON or text. With a reference or an answer column, texts are scored."
        return tag("div", upload, tag("span", hint, cls="help"), cls="tools")
    remove = controls.button(
        "✕",
        CompareState.put(prompt_file=None),
        Focus(_BUTTON),
        cls="icon",
        aria_label="Remove the file",
    )
    name = tag("span", tag("b", tag("bdi", file.name)), f": {count(file.count, 'prompt')}")
    limit = controls.number(at("prompt_limit"), optional=True, placeholder="all")
    fields = [sweep_field("Prompts to use, evenly spread", limit)]
    if file.has_answers:
        options = {
            AUTOMATIC: "whatever suits the gold answer",
            **{n: f"its {n}" for n in EXTRACTORS},
        }
        select = controls.select(at("extractor"), "A text's answer is", options)
        fields.append(sweep_field("A text's answer is", select))
    return join(
        tag("div", upload, name, remove, cls="tools"),
        note(file.about, " The first prompt is “", tag("bdi", file.first), "”."),
        tag("div", fields, cls="sweep-fields"),
    )


PANELS = {"prompt-file": Panel(_panel)}
