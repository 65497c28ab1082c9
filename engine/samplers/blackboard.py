"""A distribution typed by hand, on which any chain can run with no model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from engine.errors import DecodingError, in_field, quoted
from engine.limits import at_most, bounded_text
from engine.samplers.blackboard_text import MOST_TOKENS, check_scale, read_entries, typed_lines
from engine.samplers.chain import Outcome, apply_chain
from engine.vocabulary import Vocabulary

_END = ("end", "<end>", "eos", "<eos>", "</s>")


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
        entries = read_entries(typed_lines(text))
        typed: dict[str, float] = {}
        for place, entry in enumerate(entries, 1):
            if (name := entry.name or f"t{place}") in typed:
                raise DecodingError(f"{quoted(name)} is there twice.")
            typed[name] = entry.weight
        if not any(typed.values()):
            raise DecodingError("Type at least one probability above 0, as in cat 0.5.")
        check_scale(entries)
        return cls(_Words(list(typed)), tuple(typed.values()))

    def run(self, chain: Iterable[Any], written: str = "", seed: int = 0) -> Outcome:
        """`written` holds the names that came before. A token such as `end` ends a text."""
        with in_field("written"):
            output = self.vocabulary.encode(bounded_text(written))
            at_most(len(output), 10 * MOST_TOKENS, "tokens")
        ends = [id for id, name in enumerate(self.vocabulary.data) if is_end(name.decode())]
        with np.errstate(divide="ignore"):
            logits = np.log(np.array(self.weights) / sum(self.weights))
        return apply_chain(chain, logits, (), output, seed, ends, self.vocabulary)


def is_end(name: str) -> bool:
    """Whether it is one of the names that textbooks give the end token."""
    return name.casefold() in _END
