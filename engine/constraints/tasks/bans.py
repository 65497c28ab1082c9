"""Searching a text for banned words, by plain string search. The mask is a regex instead."""

import functools
import unicodedata
from collections.abc import Iterator, Sequence

# The letters and digits of scripts that put spaces between words. In the other scripts a word has
# no visible edge, so it is banned wherever it stands.
LETTERS = (
    *((0x30, 0x39), (0x41, 0x5A), (0x61, 0x7A), (0xC0, 0xD6), (0xD8, 0xF6), (0xF8, 0x24F)),
    *((0x300, 0x36F), (0x386, 0x52F), (0x5D0, 0x5EA), (0x620, 0x64A), (0x900, 0x963)),
    *((0x966, 0xD7F), (0x1E00, 0x1FBC)),
)
_LETTERS = frozenset(chr(code) for low, high in LETTERS for code in range(low, high + 1))
# Each Latin letter with accents, and the letter without them. The dotless i has no decomposition.
UNACCENTED = {"\u0131": "i"} | {
    letter: base.lower()
    for letter in _LETTERS
    if (base := unicodedata.normalize("NFD", letter)[0]) != letter and base.isascii()
}
Match = tuple[int, int, int]  # its start and end in the text, and the index of the banned word


def is_letter(char: str) -> bool:
    return char in _LETTERS


@functools.lru_cache(4096)
def _folded(char: str, variants: bool) -> str:
    """The one character that stands for all the ways to write it."""
    if char.isspace():
        return " "
    if variants and char in UNACCENTED:
        return UNACCENTED[char]
    return next(each for each in (char.casefold(), char.lower(), char) if len(each) == 1)


def _normalised(text: str, variants: bool) -> tuple[str, list[int]]:
    """Folded, with one space for each run of white space; and where each character came from."""
    chars: list[str] = []
    origins = []
    for index, char in enumerate(text.replace("’", "'")):
        folded = _folded(char, variants)
        if folded != " " or chars[-1:] != [" "]:
            chars.append(folded)
            origins.append(index)
    return "".join(chars), origins


def _occurrences(part: str, text: str) -> Iterator[int]:
    at = text.find(part)
    while at >= 0:
        yield at
        at = text.find(part, at + 1)


def first_match(text: str, words: Sequence[str], variants: bool) -> Match | None:
    """The earliest banned word. With `variants`, it may be the start of a longer word."""

    def starts_a_word(at: int) -> bool:
        before = text[at - 1 : at]
        is_glued = "a" <= before <= "z" and "A" <= text[at] <= "Z"  # as in "ofParis"
        return not is_letter(before) or (variants and is_glued)

    normal, origins = _normalised(text, variants)
    found = []
    for index, word in enumerate(map(str.strip, words)):
        phrase = _normalised(word, variants)[0]
        for at in _occurrences(phrase, normal):
            start, end = origins[at], origins[at + len(phrase) - 1] + 1
            goes_on = is_letter(word[-1]) and is_letter(text[end : end + 1])
            if (not is_letter(word[0]) or starts_a_word(start)) and (variants or not goes_on):
                found.append((start, end, index))
                break
    if not found:
        return None
    start, end, index = min(found)
    while is_letter(text[end - 1]) and is_letter(text[end : end + 1]):
        end += 1
    return start, end, index


def first_matches(texts: list[str], words: list[str], variants: bool) -> list[Match | None]:
    return [first_match(text, words, variants) for text in texts]
