"""A distribution typed by hand, on which any chain can run with no model."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.errors import DecodingError, in_field, quoted
from engine.limits import at_most, bounded_text
from engine.samplers.chain import Outcome, apply_chain
from engine.vocabulary import Vocabulary

_MOST = 50
_END = ("end", "<end>")
_DECIMAL = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_NUMBER = rf"{_DECIMAL}(?:\s*%|/{_DECIMAL})?"
_THOUSANDS = r"[1-9]\d{0,2},\d{3}"
_ENTRY = re.compile(rf"(?:(?P<name>.*?)(?:\s*[:=,]\s*|\s+))??(?P<number>{_NUMBER})", re.ASCII)
_LONGEST = 100  # characters in an entry


class _Words(Vocabulary):
    """Each name is one token."""

    def __init__(self, names: Sequence[str]) -> None:
        self.data, self.special = [name.encode() for name in names], frozenset()
        self._pieces = {}

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        if (whole := self.find(text.strip())) is not None:
            return [whole]
        words = [word if self.find(word) is not None else word.strip(",;") for word in text.split()]
        if unknown := [word for word in words if self.find(word) is None]:
            raise DecodingError(f"{quoted(unknown[0])} is not on the blackboard.")
        return [self.find(word) or 0 for word in words]


@dataclass(frozen=True)
class Blackboard:
    """`weights` are as typed. Their logarithms are the logits."""

    vocabulary: Vocabulary
    weights: tuple[float, ...]

    @classmethod
    def read(cls, text: str) -> "Blackboard":
        """From entries such as `cat 0.5`, `dog: 30%` or `1/5`, on lines or with commas between."""
        entries = _entries(bounded_text(text).removeprefix("\ufeff"))
        at_most(len(entries), _MOST, "tokens")
        typed: dict[str, float] = {}
        for place, entry in enumerate(entries, 1):
            given, weight = read_entry(entry)
            if (name := given or f"t{place}") in typed:
                raise DecodingError(f"{quoted(name)} is there twice.")
            typed[name] = weight
        if not any(typed.values()):
            raise DecodingError("Type at least one probability above 0, as in cat 0.5.")
        return cls(_Words(list(typed)), tuple(typed.values()))

    def run(self, chain: Iterable[Any], written: str = "", seed: int = 0) -> Outcome:
        """`written` holds the names that came before. A token named `end` ends a text."""
        with in_field("written"):
            output = self.vocabulary.encode(bounded_text(written))
            at_most(len(output), 10 * _MOST, "tokens")
        ends = [id for name in _END if (id := self.vocabulary.find(name)) is not None]
        with np.errstate(divide="ignore"):
            logits = np.log(np.array(self.weights) / sum(self.weights))
        return apply_chain(chain, logits, (), output, seed, ends, self.vocabulary)


def read_entry(entry: str) -> tuple[str, float]:
    """The name, which may be empty, and the number of an entry such as `cat 0.5`."""
    if len(entry) > _LONGEST or not (found := _ENTRY.fullmatch(entry)):
        raise DecodingError(f"{quoted(entry)} is not a name and a probability, as in cat 0.5.")
    if not 0 <= (weight := _value(found["number"])) <= 1e12:
        raise DecodingError(f"{quoted(entry)} is no probability.")
    return found["name"] or "", weight


def _entries(text: str) -> list[str]:
    parts = []
    for line in filter(None, map(str.strip, text.splitlines())):
        line = line[1:-1].strip() if line[0] + line[-1] == "[]" else line
        # A comma parts entries after a number, unless it can be that number's decimal mark.
        comma = "," if re.search(r"\.\d", line) else r",(?!\d)"
        if grouped := re.search(rf"(?<![\d.,]){_THOUSANDS}(?![\d.,])", line):
            raise _comma_or_point(grouped[0])
        for part in re.split(rf"(?<=[\d%]) ?(?:;|{comma})", line):
            parts.append(part.replace(" %", "%").split())
    parts = list(filter(None, parts))
    is_table = len(parts) > 1 and all(
        len(words) == 2 or not _is_number(words[0]) for words in parts
    )
    return [
        entry
        for words in parts
        for entry in (
            _bare(words, is_table, len(parts) == 1)
            if all(map(_is_number, words))
            else _spaced(words)
        )
    ]


def _is_number(word: str) -> bool:
    return len(word) <= _LONGEST and bool(re.fullmatch(_NUMBER, word))


def _bare(numbers: list[str], is_table: bool, is_alone: bool) -> list[str]:
    """Numbers with only spaces between them. In a table, every line has a name and a number."""
    whole = [number.isdecimal() for number in numbers]
    if whole == [True, False] or (whole == [True, True] and is_table):
        return [" ".join(numbers)]  # a token that is a number, as in "7 0.5" or "1 50"
    is_lone_pair = whole == [True, True] and is_alone
    may_be_a_name = is_table and _value(numbers[0]) > 1
    if is_lone_pair or may_be_a_name or whole == [True, False] * (len(whole) // 2):
        raise _two_readings(*numbers[:2])
    return numbers


def _spaced(words: list[str]) -> list[str]:
    """Entries with only spaces between them: each ends with its number."""
    entries: list[list[str]] = [[]]
    for word, following in zip(words, [*words[1:], ""], strict=True):
        entry = entries[-1]
        entry.append(word)
        is_named = len(entry) > 1 and entry[-2][-1] not in ":="
        if is_named and _is_number(word) and _is_number(following):
            if following.isdecimal() or not word.isdecimal():
                raise _two_readings(" ".join(entry), following)
            continue  # the number belongs to the name, as in "route 66 0.3"
        if len(word) <= _LONGEST and re.fullmatch(rf"(?:.+[:=])?{_NUMBER}", word):
            entries.append([])
    return [" ".join(entry) for entry in entries if entry]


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
