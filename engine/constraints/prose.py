"""Constraints on running text: words to avoid, and how long it is."""

import re
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.pattern import escaped
from engine.constraints.sandbox import Sandbox
from engine.errors import DecodingError
from engine.limits import bounded_text

# Scripts that put spaces between words. In the others a word is banned wherever it stands.
_LETTERS = (
    "0-9A-Za-zÀ-ÖØ-öø-\u024f\u0300-\u036f\u0386-\u052f\u05d0-\u05ea\u0620-\u064a"
    "\u0900-\u0963\u0966-\u0d7f\u1e00-\u1fbc"
)
_LETTER = re.compile(f"[{_LETTERS}]")


class Ban(Constraint):
    """Whole words and phrases, in any case and however they are split into tokens."""

    title, source = "Banned words", "words"
    type: str = "ban"
    words: tuple[str, ...] = Field(min_length=1)

    @field_validator("words")
    @classmethod
    def _usable(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        bounded_text(" ".join(words))
        if not all(word.strip() for word in words):
            raise DecodingError("A banned word cannot be empty.")
        return words

    def _phrases(self) -> list[tuple[str, bool, bool]]:
        """Each as a regex, and whether it needs a word's edge before it and after it."""
        return [
            (
                re.sub(r"\\x27|’", "['’]", r"\s+".join(map(escaped, word.split()))),
                bool(_LETTER.match(word[0])),
                bool(_LETTER.match(word[-1])),
            )
            for word in map(str.strip, self.words)
        ]

    def build(self, sandbox: Sandbox) -> Compiled:
        groups: dict[tuple[bool, bool], list[str]] = {}
        for phrase, *edges in self._phrases():
            groups.setdefault((edges[0], edges[1]), []).append(phrase)
        banned = "|".join(
            (f"(?:.*[^{_LETTERS}])?" if before else ".*")
            + f"(?i:{'|'.join(phrases)})"
            + (f"(?:[^{_LETTERS}].*)?" if after else ".*")
            for (before, after), phrases in groups.items()
        )
        parser = Parser.compile(sandbox, f"start: TEXT\nTEXT: /(?s:.*)/ & ~/(?s:{banned})/")
        remark = (
            "Whole words are banned, so the text may pass through one on its way to a longer word."
        )
        return Compiled(parser, "llguidance", remark)

    def faults(self, texts: Sequence[str]) -> list[str]:
        search = re.compile(
            "|".join(
                (f"(?<![{_LETTERS}])" if before else "")
                + f"(?i:{phrase})"
                + (f"(?![{_LETTERS}])" if after else "")
                for phrase, before, after in self._phrases()
            )
        ).search
        return [f"it says {found[0]!r}" if (found := search(text)) else "" for text in texts]

    def instruction(self) -> str:
        return f"Do not use these words: {', '.join(self.words)}."


_STOPS, _CLOSERS = ".!?。！？", "\"')”’»」"  # noqa: RUF001
_TERMINALS = rf"""
WORD: /[^\s\x00-\x1f]+/
LINE: /[^\s\x00-\x1f][^\x00-\x1f]*/
LAST: /[^\s\x00-\x1f]*[{_STOPS}][{_CLOSERS}]*/
GAP: / |\n{{1,2}}/
"""
# For each unit: one of them, what stands between two, and what it means.
_UNITS = {
    "words": ("WORD", "GAP", "A word is what stands between spaces."),
    "sentences": (
        '((WORD & ~LAST) " ")* LAST',
        "GAP",
        "A sentence ends with a word that ends in . ! or ?, before any closing quotes.",
    ),
    "bullets": ('"- " LINE', r'"\n"', "A bullet is a line that starts with a hyphen and a space."),
    "paragraphs": ("LINE", r'"\n\n"', "A paragraph is one line, and a blank line parts two."),
}


class Format(Constraint):
    title = "Length and form"
    type: str = "format"
    unit: Literal["words", "sentences", "bullets", "paragraphs"]
    min: int = Field(1, ge=1, le=10_000)
    max: int | None = Field(None, ge=1, le=10_000)

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise DecodingError(f"max is {self.max}, which is under min, {self.min}.")
        return self

    def build(self, sandbox: Sandbox) -> Compiled:
        one, gap, meaning = _UNITS[self.unit]
        more = f"{{{self.min - 1},{'' if self.max is None else self.max - 1}}}"
        text = "ONE" if self.max == 1 else f"ONE ({gap} ONE){more}"
        parser = Parser.compile(sandbox, f"start: TEXT\nTEXT: {text}\nONE: {one}{_TERMINALS}")
        return Compiled(parser, "llguidance", meaning)

    def faults(self, texts: Sequence[str]) -> list[str]:
        return [self._fault(text) for text in texts]

    def _fault(self, text: str) -> str:
        words, lines = text.split(), [line for line in text.split("\n") if line.strip()]
        ends = [word.rstrip(_CLOSERS).endswith(tuple(_STOPS)) for word in words]
        count = {
            "words": len(words),
            "sentences": sum(ends),
            "bullets": len(lines),
            "paragraphs": sum(bool(part.strip()) for part in text.split("\n\n")),
        }[self.unit]
        if self.unit == "sentences" and words and not ends[-1]:
            return "its last sentence is unfinished"
        if self.unit == "bullets" and not all(line.startswith("- ") for line in lines):
            return "a line is no bullet"
        return (
            ""
            if self.min <= count <= (self.max or count)
            else f"its count of {self.unit} is {count}"
        )

    def instruction(self) -> str:
        span = f"at least {self.min}" if self.max is None else f"{self.min} to {self.max}"
        return f"Write {f'exactly {self.min}' if self.min == self.max else span} {self.unit}."
