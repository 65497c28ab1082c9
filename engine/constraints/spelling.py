"""Why a mask refuses JSON that is valid: it allows only some ways to write a value."""

import bisect
import re

from engine.constraints.jsontext import Cause, Span, spans
from engine.constraints.language import Language
from engine.constraints.regular import Automaton

_ESCAPE = re.compile(r"(\\u....|\\/|\x7f)|\\.")
_TRIED = 8  # other keys, and other places for a key


def spelling_cause(text: str, position: int, language: Language) -> Cause | None:
    """`position` is that of the first character that `language` refuses.

    It gives None if the spelling does not account for the refusal.
    """
    span = spans(text)
    while inner := _holding(span.values, position):
        span = inner
    token = _holding(span.keys, position) or span
    first = text[token.start]
    within = token.start <= position < token.end
    if text[position : position + 1].isspace() and not (within and first == '"'):
        most = "up to 20 characters of white space"
        if isinstance(language, Automaton):
            most = "no indentation or line break, only one space,"
        if not text[:position].strip() or not text[position:].strip():
            return Cause(position, "the mask allows no white space before or after the JSON")
        return Cause(position, f"the mask allows {most} between JSON's tokens")
    if within and first == '"' and _in_escape(text, token, position):
        return Cause(position, "the mask writes a character as itself, unless it needs an escape")
    if key := _misplaced_key(text, span, position, language):
        return Cause(
            key.start, "the mask writes keys in the schema's order, and any others last", key.end
        )
    number = _number_at(text, span, position)
    if number and re.search(r"[eE]|\.\d*0$|^-0$", number.of(text)):
        return Cause(
            number.start,
            "the mask writes this number with no exponent or needless zeros",
            number.end,
        )
    return None


def _holding(parts: list[Span], position: int) -> Span | None:
    index = bisect.bisect(parts, position, key=lambda part: part.start) - 1
    return parts[index] if index >= 0 and position < parts[index].end else None


def _in_escape(text: str, token: Span, position: int) -> bool:
    """Whether the character has two spellings, and this is the one that a mask may not write."""
    escapes = _ESCAPE.finditer(text, token.start, token.end)
    return any(found[1] and found.start() <= position < found.end() for found in escapes)


def _number_at(text: str, span: Span, position: int) -> Span | None:
    """A number may be refused at the character after it, if the mask wanted more digits."""
    number = _holding(span.values, position - 1) or span
    return number if text[number.start] in "-0123456789" else None


def _misplaced_key(text: str, span: Span, position: int, language: Language) -> Span | None:
    """The key at or after `position`, if it could come earlier or a later one could come here."""
    index = bisect.bisect(span.keys, position, key=lambda key: key.end)
    if index == len(span.keys) or (index and position < span.values[index - 1].end):
        return None

    def fits(key: Span, place: Span) -> bool:
        data = f"{text[: place.start]}{key.of(text)}:".encode()
        return language.read(data) == len(data)

    key, earlier, later = span.keys[index], span.keys[:index], span.keys[index + 1 :]
    if any(fits(key, place) for place in [*earlier[:1], *earlier[-_TRIED:]]):
        return key
    begun = '"' + language.forced(f'{text[: key.start]}"'.encode())
    likely = [other for other in later if begun.startswith(other.of(text))][:1]
    return key if any(fits(other, key) for other in [*likely, *later[:_TRIED]]) else None
