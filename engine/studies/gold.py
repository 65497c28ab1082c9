"""What a row of a prompt file gives to judge its texts against."""

from collections.abc import Mapping, Sequence
from typing import Any

from engine.errors import DecodingError, quoted
from engine.limits import bounded_text
from engine.options import Frozen
from engine.texts.extractors import terms

_ANSWER_FIELDS = ("value", "aliases", "text")  # TriviaQA has the first two, and SQuAD the last


class Gold(Frozen):
    """Any one of the `answers` is right. A fault says why the row's own could not be used."""

    references: tuple[str, ...] = ()
    answers: tuple[str, ...] = ()
    reference_fault: str = ""
    answer_fault: str = ""

    @classmethod
    def of(cls, row: Mapping[str, Any], number: int) -> "Gold":
        """From a row of a prompt file. `number` is its place there, for messages."""
        fields: dict[str, Any] = {}
        for name, read, given in (
            ("reference", _texts, row.get("references") or row.get("reference")),
            ("answer", _answers, row.get("answer")),
        ):
            try:
                fields[f"{name}s"] = read(given)
            except DecodingError as error:
                fields[f"{name}_fault"] = (
                    f"The {name} of prompt {number:,}, {quoted(given)}, was left out. {error}"
                )
        return cls(**fields)


def left_out_remarks(golds: Sequence[Gold]) -> list[str]:
    """The first answer and the first reference that could not be used, and how many more."""
    said = []
    for name, faults in (
        ("answers", [gold.answer_fault for gold in golds if gold.answer_fault]),
        ("references", [gold.reference_fault for gold in golds if gold.reference_fault]),
    ):
        if faults:
            total = f" In all, the {name} of {len(faults):,} prompts were left out."
            said.append(faults[0] + (total if len(faults) > 1 else ""))
    return said


def _answers(given: Any) -> list[str]:
    listed = []
    for each in _as_list(given):
        if not isinstance(each, Mapping):
            listed.append(each)
        elif any(name in each for name in _ANSWER_FIELDS):
            listed += [text for name in _ANSWER_FIELDS for text in _as_list(each.get(name))]
        else:
            raise DecodingError('It is an object with no "value", "aliases" or "text".')
    # GSM8K gives a worked solution, and then "#### 12".
    finals = [text.rpartition("####")[2].strip() for text in _texts(listed)]
    usable = [*dict.fromkeys(filter(terms, finals))]
    if any(finals) and not usable:
        raise DecodingError("It has no word, number or mathematical sign to look for in a text.")
    return usable


def _texts(given: Any) -> list[str]:
    listed = _as_list(given)
    if not all(isinstance(each, str | int | float) for each in listed):
        raise DecodingError("It must be text, a number, or a list of those.")
    return [bounded_text(str(each)) for each in listed if str(each).strip()]


def _as_list(given: Any) -> list[Any]:
    listed = given if isinstance(given, list | tuple) else [given]
    return [each for each in listed if each is not None and each == each]  # pandas' NaN is empty
