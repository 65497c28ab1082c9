"""A distribution typed by hand, on which any chain can run with no model."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.errors import DecodingError, quoted
from engine.limits import at_most, bounded_text
from engine.samplers.chain import Outcome, apply_chain
from engine.vocabulary import Vocabulary

_MOST = 50
_END = ("end", "<end>")
_DECIMAL = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][+-]?\d+)?"
_NUMBER = rf"{_DECIMAL}(?:\s*%|/{_DECIMAL})?"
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
            if len(entry) > _LONGEST or not (found := _ENTRY.fullmatch(entry)):
                raise DecodingError(
                    f"{quoted(entry)} is not a name and a probability, as in cat 0.5."
                )
            if (name := found["name"] or f"t{place}") in typed:
                raise DecodingError(f"{quoted(name)} is there twice.")
            typed[name] = _value(found["number"])
            if not 0 <= typed[name] <= 1e12:
                raise DecodingError(f"{quoted(entry)} is no probability.")
        if not any(typed.values()):
            raise DecodingError("Type at least one probability above 0, as in cat 0.5.")
        return cls(_Words(list(typed)), tuple(typed.values()))

    def run(self, chain: Iterable[Any], written: str = "", seed: int = 0) -> Outcome:
        """`written` holds the names that came before. A token named `end` ends a text."""
        try:
            output = self.vocabulary.encode(bounded_text(written))
            at_most(len(output), 10 * _MOST, "tokens")
        except DecodingError as error:
            raise DecodingError(str(error), "written") from None
        ends = [id for name in _END if (id := self.vocabulary.find(name)) is not None]
        with np.errstate(divide="ignore"):
            logits = np.log(np.array(self.weights) / sum(self.weights))
        return apply_chain(chain, logits, (), output, seed, ends, self.vocabulary)


def _entries(text: str) -> list[str]:
    found = []
    for line in filter(None, map(str.strip, text.splitlines())):
        line = line[1:-1].strip() if line[0] + line[-1] == "[]" else line
        # A comma parts entries after a number, unless it can be that number's decimal mark.
        comma = "," if re.search(r"\.\d", line) else r",(?!\d)"
        for part in re.split(rf"(?<=[\d%]) ?(?:;|{comma})", line):
            found += _spaced(part.replace(" %", "%").split())
    return found


def _spaced(words: list[str]) -> list[str]:
    """Entries with only spaces between them: each ends with its number."""
    if len(words) == 2 and words[0].isdecimal() and not words[1].isdecimal():
        return [" ".join(words)]  # a token that is a number, as in "7 0.5"
    entries: list[list[str]] = [[]]
    for word in words:
        entries[-1].append(word)
        if len(word) <= _LONGEST and re.fullmatch(rf"(?:.+[:=])?{_NUMBER}", word):
            entries.append([])
    return [" ".join(entry) for entry in entries if entry]


def _value(number: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", number):
        raise DecodingError(f"{quoted(number)} can be read in two ways. Write it with no comma.")
    above, _, below = number.replace(",", ".").replace("%", "/100").partition("/")
    return float(above) / float(below or 1) if float(below or 1) else math.inf
