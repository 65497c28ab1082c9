"""Reading the tokens and numbers that a user typed or pasted onto the blackboard.

Text that can be read in two ways is refused, with a message that says how to write each.
"""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from engine.errors import DecodingError, quoted
from engine.limits import at_most, bounded_text

MOST_TOKENS = 50
_DECIMAL = r"[+-]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[eE][+-]?[0-9]+)?"
_NUMBER = rf"{_DECIMAL}(?:%|/{_DECIMAL})?"
_THOUSANDS = r"[1-9]\d{0,2},\d{3}"
_DASH = r" (?:[-\u2013\u2014→]|->) "
_ENTRY = re.compile(rf"(?:(?P<name>.+?)(?: ?[:=,\uff1a] ?|;|{_DASH}| ))??(?P<number>{_NUMBER})")
_LONGEST = 100  # characters in an entry

# These come along with a paste from a chat window, a word processor or a spreadsheet.
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u2060\ufeff]")
_BLANK = re.compile(r"[^\S\t]|[│├└─]")  # other kinds of space, and the branches of a drawn tree
_EMPTY_ROW = re.compile(r"```\w*|[,;|\s]*")
_HEADER_RULE = re.compile(r"\|[ :]*-[-|: ]*")  # it is under the header of a Markdown table
_BULLET = re.compile(r"(?:[-*+•◦▪·\u2013\uf0b7\uf0a7]|o(?=\t)|(?:\d+|[a-z]|[ivx]+)[.)])\s+")
_CAPTIONS = ("Table", "Figure", "Step", "Example", "Exercise")


class Entry(NamedTuple):
    """A token as it was typed. Its name may be empty."""

    name: str
    number: str

    def __str__(self) -> str:
        return quoted(f"{self.name} {self.number}".strip())

    @property
    def weight(self) -> float:
        if (weight := _value(self.number)) < 0:
            raise DecodingError(
                f"{self} is no probability, because it is negative. If it is a natural logarithm, "
                f"write {math.exp(weight):.3g} in its place."
            )
        if not weight <= 1e12:
            raise DecodingError(f"{self} is no probability.")
        return weight


def typed_lines(text: str) -> dict[int, str]:
    """The lines that hold something, by number. They keep their indents and lose their markup."""
    lines: dict[int, str] = {}
    for number, typed in enumerate(_INVISIBLE.sub("", bounded_text(text)).splitlines(), 1):
        line = _BLANK.sub(" ", typed).rstrip()
        content = line.lstrip()
        if _HEADER_RULE.fullmatch(content):
            lines.pop(number - 1, None)
        elif not _EMPTY_ROW.fullmatch(content):
            lines[number] = line.removesuffix(content) + _without_markup(content)
    return lines


def _without_markup(line: str) -> str:
    line = re.sub(" +", " ", line)
    line = re.sub(r"\*\*([^\s*][^*]*)(?<!\s)\*\*", r"\1", line)
    line = re.sub(r"(?<=\d) %(?! [\d.])", "%", line)
    line = re.sub(r"(?<=\D\s)\u2212 ?(?=\d)", "-", line)  # the minus sign of a typeset page
    line = re.sub(rf"(?<=\s)\(({_NUMBER})\)(?=[,;]|$)", r"\1", line)
    line = re.sub(r"^(\D+ \d+) / (\d+)$", r"\1/\2", line)
    if bullet := _BULLET.match(line):
        first, *others = line[bullet.end() :].split()
        is_named = not _is_number(first.rstrip(",;")) or [*map(_is_number, others)] == [True]
        if is_named:  # otherwise the bullet is itself the token, as in "- 0.1"
            line = line[bullet.end() :]
    return line


@contextmanager
def on_line(number: int) -> Iterator[None]:
    """A `DecodingError` that is raised inside comes out with the number of its line."""
    try:
        yield
    except DecodingError as error:
        raise DecodingError(f"Line {number}: {error}") from None


def read_line(line: str) -> Entry:
    """The one entry of a line, such as `cat 0.5` or a spreadsheet's row."""
    if row := _row(line):
        return row
    entry = _entry(text := " ".join(line.split()).rstrip(",;"))
    if _holds_a_probability(entry.name) and not text.startswith(f"{entry.name}:"):
        raise DecodingError(
            f"{quoted(text)} has more than one probability. Give each token a line of its own, "
            f"or write {quoted(f'{entry.name}: {entry.number}')} if that is its name."
        )
    return entry


def _entry(text: str) -> Entry:
    if len(text) > _LONGEST or not (found := _ENTRY.fullmatch(text)):
        raise DecodingError(
            f"{quoted(text)} is not a name and a probability. Write the name first and then a "
            "number in plain digits, as in cat 0.5, and leave out titles and column headings."
        )
    return Entry(found["name"] or "", found["number"])


def _cells(line: str, separator: str) -> list[str]:
    """The cells that are not empty, without the quotation marks that a spreadsheet adds."""
    try:
        cells = next(csv.reader([line], delimiter=separator, strict=True))
    except csv.Error:  # a quotation mark that is never closed is a token
        cells = line.split(separator)
    return [cell.strip() for cell in cells if cell.strip()]


def _row(line: str, is_csv: bool = False) -> Entry | None:
    """The entry of a table's row, if the line is one: a name and a number in two cells."""
    if "\t" in line or line[0] + line[-1] == "||":
        cells = _cells(line, "\t" if "\t" in line else "|")
    elif re.search(r"\d[,;] ", line) and not (is_csv or line.startswith('"')):
        return None  # a list, as in "0.5, 0.3"
    elif re.match(r'[^\w"]\S*; ', line):
        return None  # the semicolon is part of a token, as in "); 0.3"
    else:
        # Between two digits, a comma is a decimal mark unless something shows that it is not.
        commas = is_csv or re.search(r',\d*\.\d|",|,"', line)
        cells = _cells(line, "," if commas else ";")
        cells = cells if len(cells) == 2 else _cells(line, ";")
        if cells and _holds_a_probability(cells[0]) and not line.startswith('"'):
            return None
    if len(cells) != 2 or len(cells[0]) > _LONGEST or not _is_number(cells[1]):
        return None
    return Entry(re.sub(r"(?<=\w) ?[:=]$", "", cells[0]), cells[1])


def _holds_a_probability(name: str) -> bool:
    """Whether a name looks like more than a name, as `cat 0.5 dog` does and `route 66` does not."""
    fields = [field.rstrip(",") for field in re.split(r"[\s;]|,(?=\d*\.)", name)]
    return any(_is_number(field) and not field.isdecimal() for field in fields[1:])


def read_entries(lines: dict[int, str]) -> list[Entry]:
    at_most(len(lines), MOST_TOKENS, "lines")
    texts = [line.strip() for line in lines.values()]
    at_most(sum(map(len, texts)), 2 * MOST_TOKENS * _LONGEST, "characters")
    _check_commas(texts)
    # A line such as "cat,70" shows what the comma means in "route 66,30".
    has_named_row = any(re.fullmatch(r"[^,]*[^\d\s,], ?[\d.][^,\s]*", text) for text in texts)
    is_csv = has_named_row and all("," in text for text in texts)
    parts: dict[int, list[list[str]]] = {}
    rows: dict[int, Entry] = {}
    for number, text in zip(lines, texts, strict=True):
        row = _row(text, is_csv)
        if row and (is_csv or not _is_number(row.name)):
            rows[number] = row
        else:
            # Two numbers in cells are as open to two readings as they are with a space between.
            is_in_table = len(lines) > 1 or re.search(r"[\t|]", text)
            parts[number] = [[*row]] if row and is_in_table else _parts(text)
    every_part = [words for each in parts.values() for words in each]
    count = len(rows) + len(every_part)
    pairs = [len(words) == 2 for words in every_part if all(map(_is_number, words))]
    layout = _Layout(count == 1, count > 1 and all(pairs), sum(pairs) > 1)
    entries: list[Entry] = []
    for number, text in zip(lines, texts, strict=True):
        with on_line(number):
            entries += [rows[number]] if number in rows else _listed(text, parts[number], layout)
    at_most(len(entries), MOST_TOKENS, "tokens")
    return entries


class _Layout(NamedTuple):
    """What the rest of the text says about a pair of numbers such as `1 50`."""

    is_alone: bool
    is_table: bool  # whether every line has a name and a number
    has_other_pairs: bool


def _parts(line: str) -> list[list[str]]:
    """The words of each part of a line. Parts have a comma, a semicolon or a tab between them."""
    line = line[1:-1].strip() if line[0] + line[-1] == "[]" else line
    # A comma parts entries after a number, unless it can be that number's decimal mark.
    comma = "," if re.search(r"\.\d", line) else r",(?!\d)"
    parts = re.split(rf"(?<=[\d%]) ?(?:[;\t]|{comma})(?:[,;]+$)?", line)
    return [part.split() for part in parts if part.strip()]


def _listed(line: str, parts: list[list[str]], layout: _Layout) -> list[Entry]:
    entries = [
        _entry(text)
        for words in parts
        for text in (_bare(words, layout) if all(map(_is_number, words)) else _spaced(words))
    ]
    is_mixed = len({bool(entry.name) for entry in entries}) > 1
    if is_mixed and not re.search(r"[\d%][,;] ", line):
        raise DecodingError(
            f"{quoted(' '.join(line.split()))} has a number too many. Keep only the name and the "
            "probability, and put a colon between them if the name has a number in it."
        )
    return entries


def _is_number(word: str) -> bool:
    return len(word) <= _LONGEST and bool(re.fullmatch(_NUMBER, word))


def _bare(numbers: list[str], layout: _Layout) -> list[str]:
    """Numbers with only spaces between them."""
    whole = [number.isdecimal() for number in numbers]
    if whole == [True, False] or (whole == [True, True] and layout.is_table):
        return [" ".join(numbers)]  # a token that is a number, as in "7 0.5" or "1 50"
    is_open_pair = whole == [True, True] and (layout.is_alone or layout.has_other_pairs)
    may_be_a_name = layout.is_table and _value(numbers[0]) > 1
    if is_open_pair or may_be_a_name or whole == [True, False] * (len(whole) // 2):
        raise _two_readings(*numbers[:2])
    return numbers


def _spaced(words: list[str]) -> list[str]:
    """Entries with only spaces between them: each ends with its number."""
    line, inner = " ".join(words), [word for word in words[:-1] if _is_number(word)]
    # In "top 10 list 0.3", a count beside a probability is more likely to be part of a name.
    has_counts = inner and all(word.isdecimal() and int(word) > 1 for word in inner)
    if has_counts and words[-2] not in inner and _is_number(words[-1]) and _value(words[-1]) < 1:
        if re.search(rf"(?:: |{_DASH})\S+$", line):
            return [line]
        raise DecodingError(
            f"{quoted(line)} can be read in two ways. Put a colon before {words[-1]} for one "
            f"token, or a comma after {inner[0]} for more."
        )
    entries: list[list[str]] = [[]]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        entry = entries[-1]
        entry.append(word)
        is_named = len(entry) > 1 and entry[-2][-1] not in ":="
        if is_named and _is_number(word) and _is_number(following):
            if following.isdecimal() or not word.isdecimal():
                raise _two_readings(" ".join(entry), following)
            continue  # the number belongs to the name, as in "route 66 0.3"
        if len(word) <= _LONGEST and re.fullmatch(rf"(?:.+[:=\uff1a])?{_NUMBER}", word):
            entries.append([])
    return [" ".join(entry) for entry in entries if entry]


def _check_commas(lines: list[str]) -> None:
    """Between two digits, a comma may be a decimal mark, group thousands, or separate cells."""
    for line in lines:
        if grouped := re.search(rf"(?<![\d.,]){_THOUSANDS}(?![\d.,])", line):
            raise _comma_or_point(grouped[0])
        if re.fullmatch(r"\[?\d+(?:,\d+){2,}]?", line):
            raise DecodingError(
                f"{quoted(line)} can be read in two ways. Put a space after each comma that "
                "separates two numbers."
            )
    if len(lines) > 1 and all(re.fullmatch(rf"\d+, {_NUMBER}", line) for line in lines):
        raise DecodingError(
            f"{quoted(lines[0])} can be read in two ways. Write a colon for the comma if each line "
            "is one token, or give each number a line of its own."
        )
    if lines and all(re.fullmatch(r"\d+,\d+", line) for line in lines):
        names = {line.partition(",")[0] for line in lines}
        if len(names) == len(lines) and names != {"0"}:
            named, decimal = (quoted(lines[0].replace(",", mark)) for mark in (": ", "."))
            raise DecodingError(
                f"{quoted(lines[0])} can be read in two ways. Write {named} for a name and a "
                f"number, or {decimal} for one number, and do the same on every line."
            )


def check_scale(entries: list[Entry]) -> None:
    """The numbers are divided by their sum, so one that does not belong would change them all."""
    first, last, total = entries[0], entries[-1], math.fsum(entry.weight for entry in entries)
    if any(entry.number.endswith("%") for entry in entries):
        for entry in entries:
            if entry.weight > 1 and not entry.number.endswith("%"):
                raise DecodingError(f"{entry} has no % sign, and others have one. Add it.")
    if len(entries) < 3:
        return
    is_sum = math.isclose(2 * last.weight, total, rel_tol=0.02)
    if is_sum and last.name.casefold() in ("total", "sum") and last.weight >= 1:
        raise DecodingError(
            f"{last} looks like the sum of the others. Remove it, or move it up if it is a token."
        )
    if first.name in _CAPTIONS and first.weight >= 1 and total - first.weight < 1.02:
        raise DecodingError(
            f"{first} looks like a title. Remove it, or move it down if it is a token."
        )


def _two_readings(first: str, second: str) -> DecodingError:
    typed, one, two = (quoted(f"{first}{between}{second}") for between in (" ", ": ", ", "))
    return DecodingError(
        f"{typed} can be read in two ways. Write {one} for one token, or {two} for two."
    )


def _comma_or_point(number: str) -> DecodingError:
    return DecodingError(f"{quoted(number)} can be read in two ways. Write it with no comma.")


def _value(number: str) -> float:
    if re.fullmatch(_THOUSANDS, number):
        raise _comma_or_point(number)
    above, _, below = number.replace(",", ".").replace("%", "/100").partition("/")
    return float(above) / float(below or 1) if float(below or 1) else math.inf
