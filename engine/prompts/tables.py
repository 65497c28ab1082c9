"""CSV and TSV, as spreadsheets save them."""

import ast
import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from engine.errors import DecodingError, quoted
from engine.prompts.columns import PROMPT, Columns, find_columns, is_known, plain_name, tier_of

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a table of one column, in which a comma is part of the prompt
_LINES_TO_HEADER = 30
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,([0-9]{1,2}|[0-9]{4,})")
_NUMBER = re.compile(r"-?[0-9][0-9.,]*")
_ACCOUNTANTS_NEGATIVE = re.compile(r"\([0-9][0-9.,]*\)|[0-9][0-9.,]*-")
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_PLACEHOLDERS = ("nan", "n/a", "na", "null")

Placed = tuple[str, Any]  # where a row is in its file, as in "line 3", and the row


@dataclass(frozen=True)
class Header:
    line: int  # the last line that it takes up
    delimiter: str
    names: tuple[str, ...]

    @property
    def known(self) -> int:
        return sum(map(is_known, self.names))


def find_header(text: str) -> Header | None:
    """The row near the top that names a prompt and the most other known columns."""
    top = "\n".join(text.split("\n", _LINES_TO_HEADER)[:_LINES_TO_HEADER])
    found: list[tuple[tuple[int, ...], Header]] = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(top), delimiter=delimiter, skipinitialspace=True)
        with contextlib.suppress(csv.Error):  # reading the rows says what is wrong
            for cells in reader:
                tiers = [tier for cell in cells if (tier := tier_of(cell, PROMPT)) is not None]
                if tiers:
                    header = Header(reader.line_num, delimiter, tuple(map(str.strip, cells)))
                    found.append(((-header.known, min(tiers), header.line, -len(cells)), header))
    return min(found, key=lambda each: each[0])[1] if found else None


def read_table(text: str, header: Header, file: str) -> tuple[Columns, list[Placed]]:
    """The rows under `header`, each as a dict of its cells that are not empty."""
    columns = find_columns(header.names, file)
    assert columns is not None
    rows: list[Placed] = []
    for line, cells in _records(text, header, file):
        if not any(cells) or tuple(cells) == header.names:  # joined files repeat their header
            continue
        _check_width(cells, header, f"{file}, line {line}")
        row: dict[str, Any] = {
            n: cell for n, cell in zip(header.names, cells, strict=False) if cell
        }
        for name in (columns.answer, *columns.references):
            if name in row and plain_name(name) in ("answers", "references", "refs"):
                row[name] = _list_in(row[name])
        rows.append((f"line {line}", row))
    if columns.answer is not None:
        _check_answers([(at, row.get(columns.answer)) for at, row in rows], header, file)
        if rows and plain_name(rows[-1][1].get(columns.prompt, "")) in ("total", "grand total"):
            raise DecodingError(f"{file}, {rows[-1][0]} is a row of totals. Delete it.")
    return columns, rows


def _records(text: str, header: Header, file: str) -> list[tuple[int, list[str]]]:
    """Each record with the line that it starts on."""
    delimiter = header.delimiter if len(header.names) > 1 else _NO_DELIMITER

    def read(**quoting: Any) -> Iterator[tuple[int, list[str]]]:
        lines = islice(io.StringIO(text), header.line, None)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, **quoting)
        line = header.line + 1
        try:
            for cells in reader:
                yield line, [cell.strip() for cell in cells]
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise DecodingError(
                f"{file}, line {line}: a cell cannot be read ({error}). A cell that starts with "
                'a quotation mark must end with one, and write each mark inside it as "".'
            ) from None

    try:
        return list(read(strict=True))
    except DecodingError:
        if delimiter != "\t":
            raise
    # Spreadsheets quote the cells of a TSV file. Corpora do not, and their marks are just text.
    return list(read(quoting=csv.QUOTE_NONE))


def _check_width(cells: Sequence[str], header: Header, where: str) -> None:
    width = max(place for place, name in enumerate(header.names, 1) if name)
    if any(cells[width:]):
        raise DecodingError(
            f"{where} has more cells than the header has names. Put a cell that holds "
            f"{header.delimiter!r} in quotation marks, or give every column a name."
        )


def _list_in(cell: str) -> str | list[Any]:
    """pandas and scripts write a list into one cell, as in ['a', 'b']."""
    if cell.startswith("[") and cell.endswith("]"):
        with contextlib.suppress(ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return list(ast.literal_eval(cell))
    return cell


def _check_answers(answers: Sequence[Placed], header: Header, file: str) -> None:
    """Refuse a cell that would silently become another gold answer than the one that was meant."""
    texts = {place: answer for place, answer in answers if isinstance(answer, str)}
    has_numbers = any(map(_NUMBER.fullmatch, texts.values()))
    has_decimal_commas = header.delimiter == ";" or any(
        map(_DECIMAL_COMMA.fullmatch, texts.values())
    )
    for place, text in texts.items():
        if has_decimal_commas and _THOUSANDS_OR_DECIMALS.fullmatch(text):
            fault = (
                f"could be a whole number or a decimal. Write {re.sub('[.,]', '', text)} for the "
                f"first, or {text}0 for the second"
            )
        elif has_numbers and _ACCOUNTANTS_NEGATIVE.fullmatch(text):
            number = text.strip("()-")
            fault = f"may be a negative number. Write -{number} or {number}"
        elif _FORMULA_ERROR.fullmatch(text) or (has_numbers and text.lower() in _PLACEHOLDERS):
            fault = "stands for a missing value. Fill the cell in, or leave it empty"
        else:
            continue
        raise DecodingError(f"{file}, {place}: the answer {quoted(text)} {fault}.")
