"""The answer in a text, spelled so that equal answers are equal strings."""

from collections.abc import Callable

import regex

from engine.texts.numerals import CJK, NUMERAL, SIGN, last_number, spelling, with_plain_numerals
from engine.texts.words import WORD, normalised

_OPERATORS = "+*/^=<>≤≥≠±×÷√∞"
_TERM = regex.compile(
    rf"""
    (?: (?<![\w)][ ]?) \+ )? (?P<numeral>{NUMERAL}) (?P<suffix> (?![{CJK}]) {WORD} )?  # -2x, 3rd
  | \b [abcdfo]b? - (?![\w(-]|[ ][\w(])  # a grade or a blood group, as in A-
  | (?: {SIGN} (?=[a-z]\b) )? {WORD} (?: [+\#]++ (?![\w(]) )?  # -x, C++, C sharp
  | {SIGN} (?=[(√∞π]|\\[a-z])
  | (?<=[\w)]) \* (?=[\w(]) | (?<=\w[ ]) \* (?=[ ]\w)  # any other star is Markdown
  | (?!\*) [{regex.escape(_OPERATORS)}]
    """,
    regex.VERBOSE,
)


def terms(text: str) -> list[str]:
    """Its words, numbers and mathematical signs. Case and other punctuation make no difference."""
    return [
        spelling(term["numeral"]) + (term["suffix"] or "") if term["numeral"] else term[0]
        for term in _TERM.finditer(with_plain_numerals(normalised(text)))
    ]


def words_and_numbers(text: str) -> list[str]:
    return [term for term in terms(text) if term not in f"-{_OPERATORS}"]


EXTRACTORS: dict[str, Callable[[str], str]] = {
    "last number": last_number,
    "first word": lambda text: "".join(words_and_numbers(text)[:1]),
    "last word": lambda text: "".join(words_and_numbers(text)[-1:]),
    "last line": lambda text: " ".join(terms(text.strip().rpartition("\n")[2])),
    "whole text": lambda text: " ".join(terms(text)),
}
