"""The one reader of prompt files, for a path on the command line and an upload alike."""

import contextlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import Any, TypeVar

from engine.errors import DecodingError, quoted, validated
from engine.files import decoded, parse_json, read_bytes
from engine.prompts.columns import Columns, find_columns, listed, plain_name
from engine.prompts.tables import Placed, find_header, is_surely_a_table, read_table

T = TypeVar("T")
_TABLES = (".csv", ".tsv", ".tab")
_JSON = (".json", ".jsonl", ".ndjson")
_WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")
_ONLY_PROMPTS = Columns("prompt", None, (), ())


@dataclass(frozen=True)
class PromptFile:
    """A row has its own fields, and a `prompt`, `answer` and `reference` whatever their names."""

    rows: list[dict[str, Any]]
    columns: Columns

    @property
    def about(self) -> str:
        """Which column was taken for what, and what was left out."""
        return " ".join([self._about_columns(), *self.columns.remarks])

    def _about_columns(self) -> str:
        columns = self.columns
        if replace(columns, remarks=()) == _ONLY_PROMPTS:
            return "It has no references and no gold answers."
        parts = [f"The prompts are in {listed([columns.prompt])}"]
        if columns.answer is not None:
            parts.append(f"the gold answers in {listed([columns.answer])}")
        if columns.references:
            parts.append(f"the references in {listed(columns.references)}")
        unused = f" Not used: {listed(columns.unused)}." if columns.unused else ""
        return f"{', '.join(parts)}.{unused}"


@validated
def read_prompts(path: Path) -> list[dict[str, Any]]:
    """Rows with a `prompt`, from CSV, TSV, JSON Lines, JSON, or text with one on each line."""
    return parse_prompts(read_bytes(path), str(path)).rows


def parse_prompts(data: bytes, file: str, limit: int | None = None) -> PromptFile:
    """`file` is the file's name. `limit` takes the place of the usual limit on its size."""
    suffix = PurePath(file).suffix.lower()
    if suffix in _WORKBOOKS:
        raise DecodingError(f'{file} is a workbook. Save its sheet as "CSV UTF-8".')
    text = _without_fence(decoded(data, file, limit))
    if not text.strip():
        raise DecodingError(f"{file} holds no prompts.")
    columns, rows = _rows(text, suffix, file)
    if not rows:
        raise DecodingError(f"{file} holds no prompts.")
    return PromptFile([_renamed(row, columns, f"{file}, {at}") for at, row in rows], columns)


def evenly_spread(rows: Sequence[T], count: int | None) -> list[T]:
    """At most `count` of `rows`, from the whole of the file. None takes them all."""
    count = min(len(rows), count or len(rows))
    return [rows[index * len(rows) // count] for index in range(count)]


def _without_fence(text: str) -> str:
    """Text copied from a chat comes in a Markdown code block. Its lines keep their numbers."""
    fenced = re.fullmatch(r"```\w*(\n.*\n)```", text.rstrip(), re.DOTALL)
    return fenced[1] if fenced else text


def _rows(text: str, suffix: str, file: str) -> tuple[Columns, list[Placed]]:
    header = find_header(text)
    is_json_lines = text.startswith("{") and _is_json(text.partition("\n")[0])
    if suffix in _TABLES and header is not None and not is_json_lines:
        return read_table(text, header, file)
    if suffix in _JSON or (suffix != ".txt" and text.lstrip().startswith(("{", "["))):
        return _json_rows(text, file)
    if suffix in _TABLES:
        first = text.strip().partition("\n")[0]
        raise DecodingError(
            f'{file} needs a header row with a column named "prompt" or "question", and perhaps '
            f'one named "reference" or "answer". Its first line is {quoted(first)}.'
        )
    if header is not None and is_surely_a_table(text, header):
        return read_table(text, header, file)
    columns = _ONLY_PROMPTS
    if header is not None and len(header.names) > 1:
        remark = (
            f"Every line is a prompt, though line {header.line} looks like a header. If the file "
            "is a table, end its name with .csv or .tsv."
        )
        columns = replace(columns, remarks=(remark,))
    return columns, [(f"line {n}", {"prompt": line}) for n, line in _lines(text)]


def _lines(text: str) -> list[tuple[int, str]]:
    return [(n, line.strip()) for n, line in enumerate(text.split("\n"), 1) if line.strip()]


def _json_rows(text: str, file: str) -> tuple[Columns, list[Placed]]:
    lines = _lines(text)
    if len(lines) > 1 and _is_json(lines[0][1]):
        given = [(f"line {n}", parse_json(line, file, n)) for n, line in lines]
    else:
        items = _items(parse_json(text, file), file)
        given = [(f"item {n}", item) for n, item in enumerate(items, 1)]
    fields = [field for _, row in given if isinstance(row, dict) for field in row.items()]
    keys = list(dict.fromkeys(key for key, _ in fields))
    # An object, as under "summary" or "label", is some other data that happens to have that name.
    plain = {key for key, value in fields if not isinstance(value, dict)}
    names = [key for key in keys if key in plain or plain_name(key) in ("answer", "answers")]
    columns = find_columns(names, file, prefer_exact=True) if names else _ONLY_PROMPTS
    if columns is None:
        raise DecodingError(f'{file}: expected some text under "prompt". It has {listed(keys)}.')
    used = set(names) - set(columns.unused)
    columns = replace(columns, unused=tuple(key for key in keys if key not in used))
    return columns, [(at, {columns.prompt: r} if isinstance(r, str) else r) for at, r in given]


def _is_json(line: str) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(line)
        return True
    return False


def _items(document: Any, file: str) -> list[Any]:
    """A list, the one list in an object such as {"prompts": [...]}, or a single row."""
    if isinstance(document, list):
        return document
    if isinstance(document, dict):
        columns = find_columns(list(document), file, prefer_exact=True)
        is_a_row = columns is not None and isinstance(document[columns.prompt], str)
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        if lists and not is_a_row:
            if len(lists) > 1:
                raise DecodingError(
                    f"{file} holds several lists: {listed(lists)}. Give one list, with an object "
                    'such as {"prompt": "...", "answer": "..."} for each prompt.'
                )
            return next(iter(lists.values()))
    return [document]


def _renamed(given: Any, columns: Columns, where: str) -> dict[str, Any]:
    prompt = given.get(columns.prompt) if isinstance(given, dict) else None
    if not isinstance(prompt, str) or not prompt.strip():
        raise DecodingError(f'{where}: expected some text under "{columns.prompt}".')
    row = {**given, "prompt": prompt}
    if columns.answer in given:
        row["answer"] = given[columns.answer]
    references = [given[name] for name in columns.references if given.get(name)]
    if len(references) > 1:
        row["references"] = references
    elif references:
        row["references" if isinstance(references[0], list) else "reference"] = references[0]
    return row
