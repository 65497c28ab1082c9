"""How many words, sentences, bullets or paragraphs a text has."""

from collections.abc import Sequence
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field, model_validator

from engine.constraints import counting
from engine.constraints.base import Compiled, Constraint
from engine.constraints.counting import CLOSERS, STOPS, SURE_STOPS, Fault, Unit
from engine.constraints.language import Check
from engine.constraints.sandbox import Sandbox
from engine.constraints.worded import Worded, blamed, compiled_rule
from engine.errors import DecodingError
from engine.samplers.maths import BoolArray
from engine.vocabulary import Vocabulary, visible

# For each token, whether it starts with white space.
_SPACED: WeakKeyDictionary[Vocabulary, BoolArray] = WeakKeyDictionary()


class _Counted(Worded):
    lists_few = True


class _CutAfterLastWord(_Counted):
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
        kind = _CutAfterLastWord if is_cut else _Counted
        return compiled_rule(self, kind, sandbox, f"start: TEXT\nTEXT: {text}{_TERMINALS}", meaning)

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
        return blamed(refused, fault) if fault else refused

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
