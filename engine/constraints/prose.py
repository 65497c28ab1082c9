"""Constraints on running text: words to avoid, and how long it is."""

from collections.abc import Sequence
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field, field_validator, model_validator

from engine.constraints import counting
from engine.constraints.base import Compiled, Constraint
from engine.constraints.contextfree import Parser
from engine.constraints.counting import CLOSERS, STOPS, SURE_STOPS, Fault, Unit
from engine.constraints.language import Check, split
from engine.constraints.mask import fits
from engine.constraints.pattern import escaped
from engine.constraints.sandbox import Sandbox, TooLarge
from engine.constraints.tasks import bans
from engine.errors import DecodingError, quoted
from engine.limits import bounded_text
from engine.samplers.maths import Array, BoolArray
from engine.vocabulary import Piece, Vocabulary, visible

# For each token, whether it starts with white space.
_SPACED: WeakKeyDictionary[Vocabulary, BoolArray] = WeakKeyDictionary()


class _Worded(Parser):
    """A parser that explains itself in its rule's terms. Character classes would say nothing."""

    rule: "Ban | Format"

    def expected(self, data: bytes) -> str:
        data = split(data)[0]
        if isinstance(self.rule, Format):  # a few characters, such as closing quotes, are listed
            choices = sum(high - low + 1 for low, high in self.next_characters(data))
            if choices < 20:
                return super().expected(data)
        words = self.rule.what_may_follow(data.decode())
        return f"{words}, or the end" if self.may_stop(data) else words

    def why_not(self, data: bytes, piece: Piece, ends: bool) -> str:
        read = self.read(data + piece.data)
        writes_too_much = not piece.special and len(data) <= read < len(data + piece.data)
        why = None
        if ends and read >= len(data) and not split(data)[1]:
            why = self.rule.why_not_stop(data.decode())
        elif writes_too_much:
            good = split((data + piece.data)[:read])[0]
            culprit = (data + piece.data)[len(good) :].decode(errors="replace")[0]
            why = None if culprit == "\ufffd" else self.rule.why_not_add(good.decode(), culprit)
        return why or super().why_not(data, piece, ends)


def _beginnings(token: bytes) -> set[str]:
    """In any case. The longer ones also come without the token's space, as in "ofparis"."""
    text = token.decode(errors="replace")
    if "\ufffd" in text:
        return set()
    starts = [text[:length] for length in range(1, len(text)) if text[:length].strip()]
    starts += [text.lstrip()[:length] for length in range(3, len(text))]
    return {case(start) for start in starts for case in (str, str.lower, str.title, str.upper)}


class _WithoutNearMisses(_Worded):
    """A model that is denied " Shakespeare" tries " Shakes", and can then only misspell it.

    So the beginnings of the likeliest refused token are removed too, where they are less likely
    than it. Under a ban on "theory", " the" stays wherever the model prefers it to " theory".
    """

    def narrowed(self, vocabulary: Vocabulary, logits: Array, masked: Array) -> Array:
        size = min(len(logits), len(vocabulary))
        is_refused = (masked[:size] == -np.inf) & vocabulary.writable[:size]
        wanted = int(np.where(is_refused, logits[:size], -np.inf).argmax())
        if not is_refused[wanted]:
            return masked
        narrowed = masked.copy()
        for token in map(vocabulary.find, _beginnings(vocabulary.texts[wanted])):
            if token is not None and token < size and logits[token] < logits[wanted]:
                narrowed[token] = -np.inf
        return narrowed if narrowed.max() > -np.inf else masked

    def why_not(self, data: bytes, piece: Piece, ends: bool) -> str:
        if not ends and fits(self, data, piece):
            return "it repeats the start of a likelier token that would complete a banned word"
        return super().why_not(data, piece, ends)


class _CutAfterLastWord(_Worded):
    """The model's own next word ends the text, as a stop string would.

    Masking that word would leave the model only ways to run on: "incrediblyllylly".
    """

    rule: "Format"

    def cut(self, data: bytes) -> tuple[int, str] | None:
        most = self.rule.max or 1
        words = data.split(None, most)
        if len(words) < most:
            return None
        text = data.removesuffix(b"".join(words[most:])).rstrip()
        if text == data or not self.may_stop(text):
            return None
        limit = f"{most:,} word{'' if most == 1 else 's'}"
        return len(text), f"It reached the limit of {limit}. What follows is cut from the text."

    def next_tokens(self, vocabulary: Vocabulary, output: Sequence[int]) -> BoolArray:
        allowed, data = super().next_tokens(vocabulary, output), vocabulary.written(output)
        if (cut := self.cut(data + b" ")) is None or cut[0] < len(data):
            return allowed
        if vocabulary not in _SPACED:
            _SPACED[vocabulary] = np.array([text[:1].isspace() for text in vocabulary.texts])
        return allowed | _SPACED[vocabulary]


def _compiled(
    rule: "Ban | Format", kind: type[_Worded], sandbox: Sandbox, lark: str, meaning: str
) -> Compiled:
    parser = kind.compile(sandbox, lark)
    assert isinstance(parser, _Worded)
    parser.rule = rule
    return Compiled(parser, "llguidance", meaning)


def _blamed(refused: Check, fault: Fault) -> Check:
    message = f"{fault.clause[0].upper()}{fault.clause[1:]}."
    return refused.model_copy(update={"message": message, "span": fault.span})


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
        kind = _WithoutNearMisses if self.variants else _Worded
        return _compiled(self, kind, sandbox, lark, meaning)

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
        return _blamed(refused, fault or Fault("it says a banned word"))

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


_BLANK = r"\s\x00-\x1f"
_TERMINALS = rf"""
WORD: /[^{_BLANK}]+/
LINE: /[^{_BLANK}][^\x00-\x1f]*/
LAST: /[^{_BLANK}]*[{STOPS}][{CLOSERS}]*/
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

# With `clean_end`, ONE is a unit, NEXT a unit that another follows, and FINAL the last allowed one.
_CLEAN = {
    "words": rf"""
ONE: /[^{_BLANK}]{{1,{counting.LONGEST_WORD}}}/
NEXT: ONE GAP
FINAL: ONE""",
    "sentences": rf"""
ONE: BODY (SPACED | SURE)
NEXT: (BODY (SPACED GAP | SURE GAP?)) & ~(/(.*: )?/ LISTED)
FINAL: LISTED? (BARE " " | BARE? ": " LISTED)* BARE? STOP
STOP: /([.!?]{{1,3}}|[{SURE_STOPS}])[{CLOSERS}]{{0,2}}/
BODY: LISTED? (INNER " " | /[^{_BLANK}{SURE_STOPS}]*: / LISTED)*
INNER: /[^{_BLANK}{SURE_STOPS}]+/ & ~SPACED
LISTED: /[0-9]\. /
SPACED: /[^{_BLANK}{SURE_STOPS}]*[.!?][{CLOSERS}]*/
SURE: /[^{_BLANK}{SURE_STOPS}]*[{SURE_STOPS}][{CLOSERS}]*/
BARE: /([^{_BLANK}.!?{SURE_STOPS}]|[0-9](\.[0-9])+)+/""",
    "bullets": '\nONE: "- " LINE\nNEXT: ONE "\\n"\nFINAL: ONE',
    "paragraphs": '\nONE: LINE\nNEXT: ONE "\\n\\n"\nFINAL: ONE',
}
_ENDINGS = {
    "words": "The text must end after the last allowed word, even in the middle of a sentence, "
    "so ask for the length in the prompt too. The token that starts one more word is cut.",
    "sentences": "The last allowed sentence ends at its first stop, and then the text must end.",
    "bullets": "A line break after the last allowed bullet ends the text.",
    "paragraphs": "A line break after the last allowed paragraph ends the text.",
}
_SPACING = {
    "words": "one space or up to two line breaks part two words",
    "sentences": "one space parts two words, and a line breaks only between sentences",
    "bullets": "one line break parts two bullets, and one space follows the hyphen",
    "paragraphs": "a paragraph is one line, and one blank line parts two",
}


class Format(Constraint):
    """So many words, sentences, bullets or paragraphs.

    A model that has more to say, and may not start another unit, says it all in the last one:
    "because,under,a". `clean_end` lets it close that unit in the usual way, and then ends the text.
    """

    title = "Length and form"
    type: str = "format"
    unit: Unit
    min: int = Field(1, ge=1, le=10_000)
    max: int | None = Field(None, ge=1, le=10_000)
    clean_end: bool = False

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.max is not None and self.max < self.min:
            raise DecodingError(f"max is {self.max}, which is under min, {self.min}.")
        return self

    def build(self, sandbox: Sandbox) -> Compiled:
        one, gap, meaning = _UNITS[self.unit]
        if self.clean_end:
            text, ending = self._with_clean_end(), _ENDINGS[self.unit]
        else:
            more = f"{{{self.min - 1},{'' if self.max is None else self.max - 1}}}"
            text = ("ONE" if self.max == 1 else f"ONE ({gap} ONE){more}") + f"\nONE: {one}"
            ending = f"The last allowed {self.unit[:-1]} may run on without end."
        meaning += f" {ending}" if self.max else ""
        is_cut = self.clean_end and self.unit == "words" and self.max is not None
        kind = _CutAfterLastWord if is_cut else _Worded
        return _compiled(self, kind, sandbox, f"start: TEXT\nTEXT: {text}{_TERMINALS}", meaning)

    def _with_clean_end(self) -> str:
        def repeated(least: int, most: int | None) -> str:
            return "" if most == 0 else f"NEXT{{{least},{most or ''}}} "

        if self.max is None:
            ways = [f"{repeated(self.min - 1, None)}ONE"]
        else:
            ways = [f"{repeated(self.max - 1, self.max - 1)}FINAL"]
            if self.min < self.max:
                ways.append(f"{repeated(self.min - 1, self.max - 2)}ONE")
        return f"({' | '.join(ways)}) GAP?{_CLEAN[self.unit]}"

    def _fault(self, text: str) -> Fault | None:
        return counting.fault(text, self.unit, self.min, self.max, self.clean_end)

    def faults(self, texts: Sequence[str]) -> list[str]:
        return [fault.clause if (fault := self._fault(text)) else "" for text in texts]

    def explained(self, text: str, refused: Check) -> Check:
        fault = self._fault(text) or self._spelling(text, refused.position or 0)
        return _blamed(refused, fault) if fault else refused

    def _spelling(self, text: str, at: int) -> Fault | None:
        """What the count lets pass and the mask refuses at `at`: white space, or a control."""
        start, end = len(text[:at].rstrip()), len(text) - len(text[at:].lstrip())
        if text[at : at + 1] < " " and at < len(text) and not text[at].isspace():
            shown = visible(text[at].encode())
            return Fault(f"the mask does not write the control character {shown}", (at, at + 1))
        if start == end:
            return None
        where = f" here: {_SPACING[self.unit]}"
        if start == 0 or end == len(text):
            where = f" at the {'end' if start else 'start'} of the text"
        return Fault(f"the mask does not write this white space{where}", (start, end))

    def what_may_follow(self, text: str) -> str:
        """A unit goes on if one more letter would not start another."""
        number = len(counting.units(text + "a", self.unit, self.clean_end))
        is_new = number > len(counting.units(text, self.unit, self.clean_end))
        unit = f"{self.unit[:-1]} {number:,}"
        if number == self.max:
            return f"{'' if is_new else 'the rest of '}{unit}, the last allowed"
        return unit if is_new else f"more of {unit}, or the next {self.unit[:-1]}"

    def why_not_stop(self, text: str) -> str | None:
        fault = self._fault(text)
        return f"the text may not stop here, since {fault.clause}" if fault else None

    def why_not_add(self, text: str, char: str) -> str | None:
        one, going_on = self.unit[:-1], text + char + ("a" if char.isspace() else "")
        spans = counting.units(going_on, self.unit, self.clean_end)
        if self.max is not None and len(spans) > self.max:
            return f"it would start {one} {self.max + 1:,}, and the limit is {self.max:,}"
        if self.unit == "bullets" and not "- ".startswith((text + char).rpartition("\n")[2][:2]):
            return "a bullet starts with a hyphen and a space"
        if char.isspace() or text[-1:].isspace():
            return _SPACING[self.unit] if char.isspace() or self.unit == "paragraphs" else None
        if self.clean_end and self.unit == "words" and char >= " ":
            return f"a word may have at most {counting.LONGEST_WORD} characters"
        if self.clean_end and self.unit == "sentences" and len(spans) == self.max:
            return "the last allowed sentence may not run on"
        return None

    def instruction(self) -> str:
        span = f"at least {self.min}" if self.max is None else f"{self.min} to {self.max}"
        unit = self.unit[:-1] if (self.max or self.min) == 1 else self.unit
        return f"Write {f'exactly {self.min}' if self.min == self.max else span} {unit}."
