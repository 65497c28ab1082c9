"""The answer in a text, the gold answer that it should be, and a vote (Wang et al., 2022)."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from engine.errors import DecodingError, look_up, quoted, validated
from engine.limits import Text
from engine.options import Frozen
from engine.studies.metrics import words

AUTOMATIC = "automatic"  # in place of an extractor: each prompt's gold answer says what to look for
_NUMBER_IN_TEXT = re.compile(
    r"(?:(?<![\w)])-)?(?:[0-9]+(?:,[0-9]{3}(?![0-9]))*(?:\.[0-9]+)?|(?<![\w.)])\.[0-9]+)"
)
_THOUSANDS_BY_COMMAS = re.compile(r"[-+]?[1-9][0-9]{0,2}(,[0-9]{2})*(,[0-9]{3})+(\.[0-9]+)?")
_THOUSANDS_BY_POINTS = re.compile(r"[-+]?[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]+|\.[0-9]{3})")
_PLAIN_NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")


def _canonical(number: str) -> str:
    """One spelling for each value, so that 1200, 1200.0 and 1.2e3 are equal as text."""
    text = format(Decimal(number), "f")
    if "." in text:
        text = text.rstrip("0").rstrip(".")
    return "0" if text == "-0" else text


def _with_plain_digits(text: str) -> str:
    """ASCII digits and minus signs, and no currency sign between a minus and its number."""
    text = re.sub(r"\d", lambda digit: str(unicodedata.decimal(digit[0])), text)
    return re.sub(r"[$€£¥]", "", text).replace("−", "-")


def _last_number(text: str) -> str:
    found = _NUMBER_IN_TEXT.findall(_with_plain_digits(text))
    return _canonical(found[-1].replace(",", "")) if found else ""


def as_number(answer: str) -> str | None:
    """The value of a gold answer that is a number and nothing else, such as $1,200 or 2,5 %."""
    text = re.sub(r"(?<=[0-9])[\s'’](?=[0-9]{3}\b)", "", _with_plain_digits(answer))
    text = text.replace("%", "").strip().removesuffix(".")
    if _THOUSANDS_BY_COMMAS.fullmatch(text):
        text = text.replace(",", "")
    elif _THOUSANDS_BY_POINTS.fullmatch(text):
        text = text.replace(".", "")
    text = text.replace(",", ".")
    return _canonical(text) if _PLAIN_NUMBER.fullmatch(text) else None


EXTRACTORS: dict[str, Callable[[str], str]] = {
    "last number": _last_number,
    "first word": lambda text: "".join(words(text)[:1]),
    "last word": lambda text: "".join(words(text)[-1:]),
    "last line": lambda text: " ".join(words(text.strip().rpartition("\n")[2])),
    "whole text": lambda text: " ".join(words(text)),
}


def is_cut_off(finish: str) -> bool:
    """Whether the length limit or a dead end ended a text, so that it never gave its answer."""
    return finish != "stop"


def count_votes(answers: Iterable[str]) -> list[tuple[str, int]]:
    return Counter(filter(None, answers)).most_common()


@validated
def vote(texts: Sequence[str], extractor: str) -> list[tuple[str, int]]:
    """Answers, the commonest first. A text with no answer casts no vote."""
    return count_votes(map(look_up(EXTRACTORS, extractor, "extractor"), texts))


class Gold(Frozen):
    """What one prompt's texts are judged against. Any one of the `answers` is right."""

    references: tuple[Text, ...] = ()
    answers: tuple[Text, ...] = ()

    @classmethod
    def of(cls, row: Mapping[str, Any], number: int) -> "Gold":
        """From a row of a prompt file. `number` is its place there, for messages."""
        references = _as_list(row.get("references") or row.get("reference"))
        if not all(isinstance(each, str | int | float) for each in references):
            raise DecodingError(
                f"The reference of prompt {number} must be text, or a list of texts."
            )
        answers = _as_list(row.get("answer"))
        if not all(isinstance(each, str | int | float) for each in answers):
            raise DecodingError(
                f"The answer of prompt {number} must be text, a number, or a list of those; got "
                f"{quoted(row['answer'])}."
            )
        # GSM8K gives a worked solution, and then "#### 12".
        finals = [str(each).rpartition("####")[2].strip() for each in answers]
        texts = [str(each) for each in references if str(each).strip()]
        return cls(references=texts, answers=[*filter(None, finals)])


def _as_list(given: Any) -> list[Any]:
    listed = given if isinstance(given, list | tuple) else [given]
    return [each for each in listed if each is not None and each == each]  # pandas' NaN is empty


class AnswerKey:
    """Finds a text's answer to one prompt, in a form that can be compared with `accepted`."""

    def __init__(self, answers: Sequence[str], extractor: str, number: int) -> None:
        self.accepted: list[str]
        numbers = [value for value in map(as_number, answers) if value is not None]
        if extractor == AUTOMATIC and len(numbers) == len(answers):
            extractor = "last number"
        if extractor == "last number":
            self.accepted, expected = numbers, "a number"
        elif extractor in ("first word", "last word"):
            self.accepted = [words(each)[0] for each in answers if len(words(each)) == 1]
            expected = "one word"
        else:
            self.accepted = [" ".join(words(each)) for each in answers if words(each)]
            expected = "made of words or numbers"
        if not self.accepted:
            raise DecodingError(
                f"The answer of prompt {number}, {quoted(answers[0])}, is not {expected}, so the "
                f"extractor {extractor!r} could never find it. Change the answer or the extractor.",
                "extractor",
            )
        self.extract = self._last_words if extractor == AUTOMATIC else EXTRACTORS[extractor]

    def _last_words(self, text: str) -> str:
        """As many as a gold answer has."""
        written = words(text)
        endings = [" ".join(written[-len(each.split()) :]) for each in self.accepted]
        return next((ending for ending in endings if ending in self.accepted), endings[0])

    def vote_score(self, answers: Iterable[str]) -> float:
        """1 if the commonest answer is right. A tie scores the share of its winners that are."""
        counted = count_votes(answers)
        winners = [answer for answer, count in counted if count == counted[0][1]]
        if not winners:
            return 0.0
        return sum(answer in self.accepted for answer in winners) / len(winners)
