"""Counting a text's words, sentences, bullets or paragraphs, in time linear in its length.

This checks the `format` constraint by splitting the text, and shares no pattern with its mask.
"""

import re
from dataclasses import dataclass
from string import digits
from typing import Literal

Unit = Literal["words", "sentences", "bullets", "paragraphs"]
Span = tuple[int, int]

STOPS, CLOSERS = ".!?。！？", "\"')”’»」"  # noqa: RUF001
# The rest is for `clean_end`. These stops have no other use, so each one ends a sentence.
SURE_STOPS = "。！？؟।"  # noqa: RUF001
LONGEST_WORD = 40


@dataclass(frozen=True)
class Fault:
    clause: str  # as in "it has 7 words; at most 5 are allowed"
    span: Span | None = None


def _parts(text: str, separator: str) -> list[Span]:
    spans, start = [], 0
    for part in text.split(separator):
        if part.strip():
            spans.append((start, start + len(part)))
        start += len(part) + len(separator)
    return spans


def _words(text: str) -> list[Span]:
    return [found.span() for found in re.finditer(r"\S+", text)]


def _numbers_a_list(text: str, start: int, at: int) -> bool:
    """Whether `at` is the point of a "1. Pears" that starts its sentence or follows a colon."""
    before, after = text[max(start, at - 3) : at], text[at : at + 3]
    is_placed = before[:-1] in ("", ": ") and before[-1:] in tuple(digits)
    return is_placed and after[:2] == ". " and bool(after[2:].strip())


def _sentences(text: str, clean_end: bool) -> tuple[list[Span], bool]:
    """Each sentence, and whether the last one is finished."""
    spans, start, has_stopped = [], None, False
    for index, char in enumerate(text):
        if start is None and char.isspace():
            continue
        start = index if start is None else start
        if char not in CLOSERS:
            is_sure = clean_end and char in SURE_STOPS
            is_listed = clean_end and char == "." and _numbers_a_list(text, start, index)
            has_stopped = is_sure or (char in STOPS and not is_listed)
        following = text[index + 1 : index + 2] or " "
        if has_stopped and (following.isspace() or (is_sure and following not in CLOSERS)):
            spans.append((start, index + 1))
            start, has_stopped = None, False
    return (spans, True) if start is None else ([*spans, (start, len(text.rstrip()))], False)


def units(text: str, unit: Unit, clean_end: bool) -> list[Span]:
    """Where each one is. An unfinished sentence counts."""
    if unit == "sentences":
        return _sentences(text, clean_end)[0]
    return _words(text) if unit == "words" else _parts(text, "\n" if unit == "bullets" else "\n\n")


def _overrun(sentence: str) -> int | None:
    """Where a sentence goes on after its first stop, if it does. A decimal point is no stop."""
    for index, char in enumerate(sentence):
        around = sentence[index - 1 : index] + sentence[index + 1 : index + 2]
        is_decimal = char == "." and len(around) == 2 and around.isascii() and around.isdecimal()
        if char in STOPS + SURE_STOPS and not (is_decimal or _numbers_a_list(sentence, 0, index)):
            rest = sentence[index:]
            stops = 1 if char in SURE_STOPS else min(3, len(rest) - len(rest.lstrip(".!?")))
            closers = min(2, len(rest[stops:]) - len(rest[stops:].lstrip(CLOSERS)))
            return index + stops + closers if stops + closers < len(rest) else None
    return None


def _running_on(text: str, spans: list[Span], unit: Unit, most: int | None) -> Fault | None:
    """What `clean_end` forbids."""
    for start, end in spans if unit == "words" else ():
        if end - start > LONGEST_WORD:
            return Fault(f"a word is longer than {LONGEST_WORD} characters", (start, end))
    if len(spans) != most:
        return None
    start, end = spans[-1]
    if unit == "sentences" and (at := _overrun(text[start:end])) is not None:
        return Fault("its last allowed sentence goes on after its first stop", (start + at, end))
    return None


def fault(text: str, unit: Unit, least: int, most: int | None, clean_end: bool) -> Fault | None:
    spans = units(text, unit, clean_end)
    for start, end in spans if unit == "bullets" else ():
        if not text.startswith("- ", start):
            line = text.count("\n", 0, start) + 1
            return Fault(f"line {line:,} is no bullet: it does not start with '- '", (start, end))
    has = f"it has {len(spans):,} {unit[:-1] if len(spans) == 1 else unit}"
    if most is not None and len(spans) > most:
        return Fault(f"{has}; at most {most:,} {'is' if most == 1 else 'are'} allowed", spans[most])
    if clean_end and (found := _running_on(text, spans, unit, most)):
        return found
    if unit == "sentences" and not _sentences(text, clean_end)[1]:
        return Fault("its last sentence is unfinished: it does not end in . ! or ?", spans[-1])
    if len(spans) < least:
        return Fault(f"{has}; at least {least:,} {'is' if least == 1 else 'are'} needed")
    return None
