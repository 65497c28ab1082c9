"""A table's cells of answers and references: the lists in them, and values that are unclear."""

import ast
import contextlib
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

from engine.errors import DecodingError, quoted
from engine.prompts.columns import plain_name

_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"{_STRING}|-?[0-9][0-9.eE+-]*+|True|False|None|nan")
_PLURALS = ("answers", "references", "refs")
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_DECIMAL_COMMA = re.compile(r"-?[0-9]+,([0-9]{1,2}|[0-9]{4,})")
_NUMBER = re.compile(r"-?[0-9][0-9.,]*")
_ACCOUNTANTS_NEGATIVE = re.compile(r"\([0-9][0-9.,]*\)|[0-9][0-9.,]*-")
_FORMULA_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_PLACEHOLDERS = ("nan", "n/a", "na", "null")
_NOT_A_LITERAL = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError)


def unpacked(cell: str, column: str, where: str) -> Any:
    """The list or the object that pandas or a script wrote into one cell; otherwise the cell."""
    name, brackets = plain_name(column), cell[0] + cell[-1]
    with contextlib.suppress(*_NOT_A_LITERAL):
        if brackets == "[]":
            return _list_in(cell, name in _PLURALS)
        if brackets == "{}" and (name == "answers" or re.search(r"aliases['\"]:", cell)):
            return json.loads(json.dumps(_literal(cell)))
    if name == "answers" and brackets in ("[]", "{}"):
        raise DecodingError(
            f"{where}: the answers {quoted(cell)} cannot be read as a list. Write them as "
            "['Paris', 'Lutetia'], or save the file as JSON Lines."
        )
    return cell


def _list_in(cell: str, is_plural: bool) -> str | list[str]:
    """Python parts the items with commas, and numpy with spaces."""
    if _ITEM.sub("", cell[1:-1]).replace(",", "").strip():
        raise ValueError("Something other than items is between the brackets.")
    items = [item for item in _ITEM.findall(cell) if item not in ("None", "nan")]
    if not is_plural and not (items and all(item[0] in "'\"" for item in items)):
        return cell  # under "answer", [0, 1] is likelier to be one answer than two
    return [_literal(item) if item[0] in "'\"" else item for item in items]


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError):
        return json.loads(text)
    with warnings.catch_warnings(action="ignore"):  # about a backslash that escapes nothing
        return ast.literal_eval(text)


def check_answers(answers: Mapping[str, Any], delimiter: str, file: str) -> None:
    """Refuse a cell that would silently become another gold answer than the one that was meant."""
    texts = {place: answer for place, answer in answers.items() if isinstance(answer, str)}
    has_numbers = any(map(_NUMBER.fullmatch, texts.values()))
    has_decimal_commas = delimiter == ";" or any(map(_DECIMAL_COMMA.fullmatch, texts.values()))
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
