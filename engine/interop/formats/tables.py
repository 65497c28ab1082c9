"""Markdown tables of settings, which may run down or across, turned into `name: value` lines."""

import re
from itertools import groupby

from engine.errors import quoted
from engine.interop.settings import usual_name
from engine.interop.values import is_numeric

_BAR = re.compile(r"(?<![<\\])\|(?!>)")  # not one in a token such as <|im_end|>
_RULE = re.compile(r"[|:\- ]+")
_NUMBER = re.compile(r"[`*]*[-+]?\.?\d")


def flattened(lines: list[str], warnings: list[str]) -> list[str]:
    """`lines`, with each table as a list. Of several sets of values the first is read."""
    flat: list[str] = []
    for has_bars, lines_together in groupby(lines, key=lambda line: bool(_BAR.search(line))):
        group = list(lines_together)
        if not (has_bars and any(map(_is_of_a_table, group))):
            flat += group
        elif rows := [_cells(line) for line in group if not _RULE.fullmatch(line.strip())]:
            runs_across = len(rows) > 1 and _is_a_row_of_names(rows[0])
            flat += _across(rows, warnings) if runs_across else _down(rows, warnings)
    return flat


def _is_of_a_table(line: str) -> bool:
    """A table may lack its outer bars, if it has a rule under its heading."""
    return line.lstrip().startswith("|") or bool(_RULE.fullmatch(line.strip()))


def _cells(line: str) -> list[str]:
    cells = _BAR.split(line.strip().removeprefix("|").removesuffix("|"))
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _is_a_row_of_names(row: list[str]) -> bool:
    return any(is_numeric(usual_name(cell)) for cell in row[1:])


def _across(rows: list[list[str]], warnings: list[str]) -> list[str]:
    names, first, *others = rows
    if others:
        warnings.append(
            f"The table has {len(others) + 1:,} rows of settings, and only the first, which starts "
            f"with {quoted(first[0], 40)}, is read."
        )
    pairs = list(zip(names, first, strict=False))
    if not is_numeric(usual_name(names[0])):  # the first cell only labels the row
        pairs = pairs[1:]
    return [f"{name}: {value}" for name, value in pairs if value.strip("-–— ")]


def _down(rows: list[list[str]], warnings: list[str]) -> list[str]:
    has_heading = usual_name(rows[0][0]) is None and not any(map(_NUMBER.match, rows[0]))
    body = rows[1:] if has_heading else rows
    if any(_NUMBER.match(cell) and cell != row[1] for row in body for cell in row[2:]):
        name = f", {quoted(rows[0][1], 40)}," if has_heading and len(rows[0]) > 1 else ""
        warnings.append(
            f"The table has several columns of values, and only the first{name} is read."
        )
    return [": ".join(row[:2]) for row in body]
