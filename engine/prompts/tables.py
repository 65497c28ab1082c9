"""CSV and TSV, as spreadsheets save them, and Markdown tables."""

import contextlib
import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from engine.errors import DecodingError, quoted
from engine.prompts.cells import check_answers, unpacked
from engine.prompts.columns import PROMPT, Columns, find_columns, is_known, plain_name, tier_of

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\x1f"  # for a table of one column, in which a comma is part of the prompt
_LINES_TO_HEADER = 30
_MARKDOWN_RULE = re.compile(r"[|: ]*-[-|: ]*")
_NO_CONTENT = re.compile(r"[,;|\s]*|\"?sep=.\"?\s*")

Placed = tuple[str, Any]  # where a row is in its file, as in "line 3", and the row
_Record = tuple[int, list[str]]  # the line that it starts on, and its cells


@dataclass(frozen=True)
class Header:
    line: int  # the last line that it takes up
    delimiter: str
    names: tuple[str, ...]
    titles: tuple[str, ...]  # the lines of text above it
    is_markdown: bool

    @property
    def known(self) -> int:
        return sum(map(is_known, self.names))


def find_header(text: str) -> Header | None:
    """The row near the top that names a prompt and the most other known columns."""
    lines = text.split("\n", _LINES_TO_HEADER + 1)
    top = "\n".join(lines[:_LINES_TO_HEADER])
    found: list[tuple[tuple[int, ...], Header]] = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(top), delimiter=delimiter, skipinitialspace=True)
        start = 0
        with contextlib.suppress(csv.Error):  # reading the rows says what is wrong
            for cells in reader:
                end = reader.line_num
                tiers = [tier for cell in cells if (tier := tier_of(cell, PROMPT)) is not None]
                if tiers:
                    titles = tuple(t for t in lines[:start] if not _NO_CONTENT.fullmatch(t))
                    is_ruled = any(map(_MARKDOWN_RULE.fullmatch, lines[end : end + 1]))
                    is_markdown = is_ruled and delimiter == "|" and len(cells) > 1
                    names = tuple(map(str.strip, cells))
                    header = Header(end, delimiter, names, titles, is_markdown)
                    found.append(((-header.known, min(tiers), end, -len(cells)), header))
                start = end
    return min(found, key=lambda each: each[0])[1] if found else None


def is_surely_a_table(text: str, header: Header) -> bool:
    """Excel saves a table with tabs as .txt, but a list of prompts may have a line like a header.

    So the rows must have cells too. With a title or just one known name, only tabs are trusted.
    """
    if header.is_markdown:
        return True
    if len(header.names) < 2 or any(name != name.rstrip(".?!") for name in header.names):
        return False
    try:
        has_cells = [len(cells) > 1 for _, cells in _records(text, header, "") if any(cells)]
    except DecodingError:
        has_cells = [header.delimiter in line for line in _lines_under(header, text)]
    if header.known > 1 and not header.titles:
        return 2 * sum(has_cells) > len(has_cells)
    titles_have_cells = all("\t" in title for title in header.titles)
    is_plausible = header.known > 1 or titles_have_cells
    return header.delimiter == "\t" and is_plausible and bool(has_cells) and all(has_cells)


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
        for name in {columns.answer, *columns.references}:
            if name in row:
                row[name] = unpacked(row[name], name, f"{file}, line {line}")
        rows.append((f"line {line}", row))
    if columns.answer is not None:
        check_answers({at: row.get(columns.answer) for at, row in rows}, header.delimiter, file)
        if rows and plain_name(rows[-1][1].get(columns.prompt, "")) in ("total", "grand total"):
            raise DecodingError(f"{file}, {rows[-1][0]} is a row of totals. Delete it.")
    return replace(columns, remarks=(*columns.remarks, *_skipped(header.titles))), rows


def _skipped(titles: Sequence[str]) -> list[str]:
    if not titles:
        return []
    first = quoted(titles[0].strip(_DELIMITERS + " "))
    if len(titles) == 1:
        return [f"The line above the header was skipped: {first}."]
    return [f"The {len(titles)} lines above the header were skipped, starting with {first}."]


def _lines_under(header: Header, text: str) -> Iterator[str]:
    return islice(io.StringIO(text), header.line, None)


def _records(text: str, header: Header, file: str) -> list[_Record]:
    if header.is_markdown:
        _rule, *lines = enumerate(_lines_under(header, text), header.line + 1)
        return [(number, _markdown_cells(line)) for number, line in lines]
    delimiter = header.delimiter if len(header.names) > 1 else _NO_DELIMITER

    def read(**quoting: Any) -> Iterator[_Record]:
        lines = _lines_under(header, text)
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

    if delimiter != "\t":
        return list(read(strict=True))
    # Spreadsheets quote the cells of a TSV file. Corpora do not, and their marks are just text.
    with contextlib.suppress(DecodingError):
        records = list(read(strict=True))
        if not _merges_rows(records, text, len(header.names)):
            return records
    return list(read(quoting=csv.QUOTE_NONE))


def _merges_rows(records: Sequence[_Record], text: str, width: int) -> bool:
    """Whether a quotation runs over several lines that are each a whole row of a TSV file."""
    lines = text.split("\n")
    ends = [*(start for start, _ in records), len(lines) + 1][1:]
    for (start, _), end in zip(records, ends, strict=True):
        spanned = [line for line in lines[start - 1 : end - 1] if line]
        if len(spanned) > 1 and all(line.count("\t") == width - 1 for line in spanned):
            return True
    return False


def _markdown_cells(line: str) -> list[str]:
    return [cell.replace("\\|", "|").strip() for cell in re.split(r"(?<!\\)\|", line)]


def _check_width(cells: Sequence[str], header: Header, where: str) -> None:
    width = max(place for place, name in enumerate(header.names, 1) if name)
    if any(cells[width:]):
        raise DecodingError(
            f"{where} has more cells than the header has names. Put a cell that holds "
            f"{header.delimiter!r} in quotation marks, or give every column a name."
        )
