"""The words of a text, in any script."""

import unicodedata

import regex

from engine.texts.numerals import CJK

_LETTER = rf"[\p{{L}}\p{{N}}_](?<![{CJK}])\p{{M}}*"  # with its accents and vowel signs
WORD = rf"(?:[{CJK}]\p{{M}}*|(?:{_LETTER})+(?:'(?:{_LETTER})+)?)"
_WORD = regex.compile(WORD)


def normalised(text: str) -> str:
    """In lower case, with composed accents and one kind of apostrophe."""
    return unicodedata.normalize("NFC", text.lower()).replace("’", "'").replace("\u02bc", "'")


def words(text: str) -> list[str]:
    """Chinese and Japanese characters count one by one."""
    found: list[str] = _WORD.findall(normalised(text))
    return found
