"""A compiled constraint: the texts that it admits, read one byte at a time."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from engine.constraints import characters
from engine.constraints.ranges import Ranges
from engine.options import Frozen
from engine.samplers.maths import Array, BoolArray
from engine.vocabulary import Piece, Vocabulary, visible

_FORCED = 60  # characters of forced text that are looked for


class Check(Frozen):
    """`position` is the first rejected character, from 0; the text's length if it ends too soon.

    `span` is the start and the end of the word or value that is to blame, where that is known.
    """

    accepted: bool
    position: int | None = None
    character: str | None = None
    expected: str = ""
    message: str
    span: tuple[int, int] | None = None


@dataclass(frozen=True)
class Refusal:
    """What rules a token out: its `number`th character, where only `expected` could come."""

    number: int
    character: str
    expected: str


def split(data: bytes) -> tuple[bytes, bytes]:
    """The whole characters, and the start of an unfinished one."""
    whole = codecs.utf_8_decode(data, "replace", False)[1]
    return data[:whole], data[whole:]


class Language(ABC):
    """Every method takes the text so far, so a fork or a draft needs no state of its own."""

    nbytes: int

    @abstractmethod
    def read(self, data: bytes) -> int:
        """How many leading bytes of `data` some admitted text begins with."""

    @abstractmethod
    def may_stop(self, data: bytes) -> bool: ...

    @abstractmethod
    def next_characters(self, data: bytes) -> Ranges:
        """Those that may follow `data`, which ends in a whole character."""

    @abstractmethod
    def next_tokens(self, vocabulary: Vocabulary, output: Sequence[int]) -> BoolArray:
        """For each id of `vocabulary`, whether its bytes may follow. Special tokens never do."""

    def cut(self, data: bytes) -> tuple[int, str] | None:
        """Where a run's text ends and why, if `data` goes past a limit that acts as a stop string.

        A token that begins at such a place is allowed, though the text never holds it.
        """
        return None

    def narrowed(self, vocabulary: Vocabulary, logits: Array, masked: Array) -> Array:
        """`masked`, without any tokens that fit the language but lead the model astray."""
        return masked

    def expected(self, data: bytes) -> str:
        ranges = self.next_characters(split(data)[0])
        ways = [characters.describe(ranges)] if ranges else []
        if self.may_stop(split(data)[0]):
            ways.append("the end")
        return " or ".join(ways) or "nothing"

    def forced(self, data: bytes) -> str:
        """The text that must follow, as far as there is no choice."""
        text, data = "", split(data)[0]
        while len(text) < _FORCED and not self.may_stop(data):
            if (only := characters.single(self.next_characters(data))) is None:
                break
            text, data = text + only, data + only.encode()
        return text

    def refusal(self, data: bytes, more: bytes) -> Refusal | None:
        """Why `more` cannot follow `data`; None if it can."""
        both = data + more
        if (read := self.read(both)) == len(both):
            return None
        good = split(both[:read])[0]
        culprit = both[len(good) :].decode(errors="surrogateescape")[0]
        number = len(good[len(split(data)[0]) :].decode()) + 1
        return Refusal(
            number, visible(culprit.encode(errors="surrogateescape")), self.expected(good)
        )

    def why_not(self, data: bytes, piece: Piece, ends: bool) -> str:
        """What keeps a masked token from following `data`."""
        if self.read(data) < len(data):
            return "the text has already left the constraint"
        if ends:
            return f"the text may not stop here; expected {self.expected(data)}"
        if piece.special or not piece.data:
            return "a token that writes no text is never allowed"
        if (refusal := self.refusal(data, piece.data)) is None:
            return "the grammar's lexer does not take it here"
        if refusal.number == 1 and split(data)[1]:
            return "it does not continue the character that has been begun"
        return f"character {refusal.number} is {refusal.character}; expected {refusal.expected}"

    def check(self, text: str) -> Check:
        data = text.encode()
        if refusal := self.refusal(b"", data):
            at, expected = refusal.number - 1, refusal.expected
            message = f"Rejected at character {at + 1:,}, {refusal.character}: expected {expected}"
            return Check(
                accepted=False, position=at, character=text[at], expected=expected, message=message
            )
        if self.may_stop(data):
            return Check(accepted=True, message="It passes.")
        expected = self.expected(data)
        message = f"It ends too soon, after character {len(text):,}: expected {expected}"
        return Check(accepted=False, position=len(text), expected=expected, message=message)
