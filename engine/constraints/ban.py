"""Words that a text must avoid."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field, field_validator

from engine.constraints.base import Compiled, Constraint
from engine.constraints.counting import Fault
from engine.constraints.language import Check
from engine.constraints.mask import fits
from engine.constraints.pattern import escaped
from engine.constraints.sandbox import Sandbox, TooLarge
from engine.constraints.tasks import bans
from engine.constraints.worded import Worded, blamed, compiled_rule
from engine.errors import DecodingError, quoted
from engine.limits import bounded_text
from engine.samplers.maths import Array
from engine.vocabulary import Piece, Vocabulary


def _beginnings(token: bytes) -> set[str]:
    """In any case. The longer ones also come without the token's space, as in "ofparis"."""
    text = token.decode(errors="replace")
    if "\ufffd" in text:
        return set()
    starts = [text[:length] for length in range(1, len(text)) if text[:length].strip()]
    starts += [text.lstrip()[:length] for length in range(3, len(text))]
    return {case(start) for start in starts for case in (str, str.lower, str.title, str.upper)}


class _WithoutNearMisses(Worded):
    """A model that is denied " Shakespeare" tries " Shakes", and can then only misspell it.

    So the beginnings of the likeliest refused token are removed too, where they are less likely
    than it. Under a ban on "theory", " the" stays wherever the model prefers it to " theory".
    """

    def narrowed(self, vocabulary: Vocabulary, logits: Array, masked: Array) -> Array:
        size = min(len(logits), len(vocabulary))
        refused = np.flatnonzero((masked[:size] == -np.inf) & vocabulary.writable[:size])
        if not len(refused):
            return masked
        wanted = int(refused[logits[refused].argmax()])
        near_misses = [
            token
            for token in map(vocabulary.find, _beginnings(vocabulary.texts[wanted]))
            if token is not None and token < size and logits[token] < logits[wanted]
        ]
        narrowed = masked.copy()
        narrowed[near_misses] = -np.inf
        return narrowed if narrowed.max() > -np.inf else masked

    def why_not(self, data: bytes, piece: Piece, ends: bool) -> str:
        if not ends and fits(self, data, piece):
            return "it repeats the start of a likelier token that would complete a banned word"
        return super().why_not(data, piece, ends)


_LETTERS = "".join(f"{chr(low)}-{chr(high)}" for low, high in bans.LETTERS)
_WITH_ACCENTS = {
    base: "".join(sorted(letter for letter, own in bans.UNACCENTED.items() if own == base))
    for base in "abcdefghijklmnopqrstuvwxyz"
}
_MOST_WITH_VARIANTS = 2_500  # characters of banned words; more would exhaust llguidance's lexer
_QUICK_SEARCH = 500_000  # characters of text times characters of words; more go to the child


class Ban(Constraint):
    """Words and phrases, in any case and however they are split into tokens.

    A model that may write "Paris" on its way to a longer word does so, and is left with "Parises".
    `variants` stops it at the banned word itself, with or without accents, and it takes another.
    """

    title, source = "Banned words", "words"
    type: str = "ban"
    words: tuple[str, ...] = Field(min_length=1)
    variants: bool = False

    @field_validator("words")
    @classmethod
    def _usable(cls, words: tuple[str, ...]) -> tuple[str, ...]:
        bounded_text(" ".join(words))
        if not all(word.strip() for word in words):
            raise DecodingError("A banned word cannot be empty.")
        return words

    def _spellings(self, char: str) -> str:
        """A regex for one character of a banned word, to be read without regard to case."""
        if char in "'’":
            return "['’]"
        base = bans.UNACCENTED.get(char, char.lower())
        if self.variants and base in _WITH_ACCENTS:
            return f"[{base}{_WITH_ACCENTS[base]}]"
        return escaped(char)

    def _phrase(self, phrase: str) -> list[str]:
        """A regex for each of its characters, and for each run of white space."""
        chars = " ".join(phrase.split())
        return [r"\s+" if char == " " else self._spellings(char) for char in chars]

    def build(self, sandbox: Sandbox) -> Compiled:
        if self.variants and (size := sum(map(len, self.words))) > _MOST_WITH_VARIANTS:
            raise DecodingError(
                f"The words have {size:,} characters in all, and with their variants the limit is "
                f"{_MOST_WITH_VARIANTS:,}. Ban fewer words, or whole words only."
            )
        groups: dict[tuple[str, str], list[str]] = {}  # by what stands before and after them
        for word in map(str.strip, self.words):
            before = f"(?:.*[^{_LETTERS}])?" if bans.is_letter(word[0]) else ".*"
            after = f"(?:[^{_LETTERS}].*)?" if bans.is_letter(word[-1]) else ".*"
            after = "" if self.variants else after
            first, *rest = self._phrase(word)
            groups.setdefault((before, after), []).append("".join([first, *rest]))
            initial = bans.UNACCENTED.get(word[0], word[0])
            if self.variants and initial.isascii() and initial.isalpha():  # as in "ofParis"
                capital = f"(?-i:{initial.upper()})"
                groups.setdefault((".*[a-z]", after), []).append("".join([capital, *rest]))
        banned = "|".join(
            f"{before}(?i:{'|'.join(phrases)}){after}"
            for (before, after), phrases in groups.items()
        )
        meaning = (
            "A longer word that starts with a banned one is banned too, and accents are ignored. "
            "Where the model wants a banned token, that token's beginnings are removed too. It can "
            "still misspell a word that it writes in several tokens, and after a first name it "
            "often repeats that or makes up a surname."
            if self.variants
            else "Only whole words are banned, so the text may pass through one on its way to a "
            "longer word."
        )
        # After ".*" llguidance would search for a way to go on, which a long list makes too costly.
        anything = r" ~/[^\s\S]/" if self.variants else ""
        lark = f"start: TEXT\nTEXT: /(?s:.*)/ & ~(/(?s:{banned})/{anything})"
        kind = _WithoutNearMisses if self.variants else Worded
        return compiled_rule(self, kind, sandbox, lark, meaning)

    def _is_quick(self, texts: Sequence[str]) -> bool:
        return sum(map(len, texts)) * sum(map(len, self.words)) <= _QUICK_SEARCH

    def _search(self, texts: Sequence[str]) -> list[Fault | None]:
        if self._is_quick(texts):
            matches = bans.first_matches(list(texts), list(self.words), self.variants)
        else:
            matches = Sandbox().run(
                "bans.first_matches", texts=texts, words=self.words, variants=self.variants
            )
        return [
            self._fault(text, *match) if match else None
            for text, match in zip(texts, matches, strict=True)
        ]

    def _fault(self, text: str, start: int, end: int, index: int) -> Fault:
        said, word = text[start:end], self.words[index].strip()
        if said.casefold().split() == word.casefold().split():
            return Fault(f"it says {quoted(said)}, which is banned", (start, end))
        return Fault(f"it says {quoted(said)}, and {quoted(word)} is banned", (start, end))

    def faults(self, texts: Sequence[str]) -> list[str]:
        return [fault.clause if fault else "" for fault in self._search(texts)]

    def explained(self, text: str, refused: Check) -> Check:
        try:
            (fault,) = self._search([text])
        except TooLarge:
            fault = None
        return blamed(refused, fault or Fault("it says a banned word"))

    def _culprit(self, text: str) -> str:
        """The banned word that `text` has just written, by name if that is quick to find."""
        match = self._is_quick([text]) and bans.first_match(text, self.words, self.variants)
        return f"the banned {quoted(self.words[match[2]].strip())}" if match else "a banned word"

    def what_may_follow(self, text: str) -> str:
        return "anything that does not complete a banned word"

    def why_not_stop(self, text: str) -> str | None:
        return f"the text would end in {self._culprit(text)}"

    def why_not_add(self, text: str, char: str) -> str | None:
        return f"it would complete {self._culprit(text + char)}"

    def instruction(self) -> str:
        longer = ", or words that start with them" if self.variants else ""
        return f"Do not use these words{longer}: {', '.join(self.words)}."
