"""Settings as people list them: `name: value`, bullets, tables and short sentences."""

import ast
import re
from typing import Any

from engine.errors import DecodingError, quoted
from engine.interop.engines import ENGINES
from engine.interop.formats import tables
from engine.interop.formats.pasted import Entry, Pasted, plain
from engine.interop.formats.phrases import (
    BRACKETED_TOKEN,
    Phrases,
    could_matter,
    has_a_phrase,
    stop_strings,
)
from engine.interop.settings import is_harmless, some_of, usual_name
from engine.interop.values import is_numeric, is_switch

_BULLET = re.compile(r"^(?:>>> )?(?:/set parameter |[-*+•–·>] ?|\d{1,2}[.)] )*")
_NAME = r"[A-Za-z][\w \-]{0,40}?"
_ASIDE = r"\ ?\([\w\ -]{1,30}\)"  # as in "Top-p (nucleus)"
_ENTRY = re.compile(
    rf"""[*_`"'-]{{0,4}}(?P<name>{_NAME})[*_`"']{{0,3}}
    (?P<aside>{_ASIDE})?
    (?:\s*+[:=|]|\ [-–—]\ |\s{{2,}}+|\t|\ (?=[-+"]|\.?\d))(?:\*\*)?\s*+(?P<value>.+)""",
    re.VERBOSE,
)
# The gap before a further entry on a line: after a comma, a slash, a sentence or a value.
_NEXT_ENTRY = re.compile(
    rf"""(?:[,;]|\ /\ |\.\ |(?<=[\d`*])\ )\s*+(?:and\ )?
    (?!(?:to|or|and)\ [\d.])  # that is the rest of a range
    (?=[*`"']{{0,2}}{_NAME}[*`"']{{0,2}}(?:(?:{_ASIDE})?\ ?[:=]|\ [\d.]))""",
    re.VERBOSE,
)
_LEAD = re.compile(
    r"(?:[^=]{0,200}(?:\b(?:use|using|set|with|and|suggest|recommend(?:ed)?|try|an?|the|low|high)\s"
    r"|:\s))(?=.*[:=\d])",
    re.IGNORECASE,
)
# As in "a temperature of 0.6".
_LINK = re.compile(r"[`*]{0,2} (?:of|to|at|set to|such as) [`*]{0,2}(?=[-+]?\.?\d)")
_NUMBER = r"[-+]?[\d.,]*\d(?:e[-+]?\d+)?"
_LONE_NUMBER = re.compile(rf"{_NUMBER}(?=[`*]{{0,2}}(?:[.,;|]?$|\s+[(|#]|\. ))")
# After a name that is known, the sentence may go on.
_LEADING_VALUE = re.compile(
    rf"(?:{_NUMBER}|off|disabled)(?=[`*]{{0,2}}(?:[.,;|]?$|[.,;]?\s+[(|#/a-z]))", re.IGNORECASE
)
_ADVICE_AGAINST = re.compile(r"(?:n['’]t|\b(?:not|never|avoid))\b[^,:]*$", re.IGNORECASE)
_MAY_SET_SOMETHING = re.compile(r'[\d"=]|: \S')  # unlike a heading, or the rule of a table


def read(text: str) -> Pasted:
    pasted = Pasted(exact=False)
    take_heading(text, pasted)

    reader = _LineReader(pasted)
    for line in tables.flattened(text.split("\n"), pasted.warnings):
        for piece in _pieces(_BULLET.sub("", line.strip()).strip()):
            reader.take(piece)
    reader.finish()
    return pasted


def take_heading(text: str, pasted: Pasted) -> None:
    """A heading such as "Settings for llama.cpp:" names the engine."""
    heading = text.strip().partition("\n")[0]
    if pasted.engine is None and (heading.startswith("#") or heading.rstrip("*").endswith(":")):
        named = [
            key
            for key, profile in ENGINES.items()
            if re.search(rf"\b{re.escape(profile.title)}\b", heading, re.IGNORECASE)
        ]
        if len(named) == 1:
            pasted.engine, pasted.evidence = named[0], "the first line names it"


def _pieces(line: str) -> list[str]:
    """The entries of a line, which may hold several, as in "Use Temperature=0.6, TopP=0.95"."""
    first = _ENTRY.match(line)
    setting = usual_name(first["name"]) if first else None
    if setting is not None and not is_switch(setting) and not is_numeric(setting):
        return [line]  # its value is text, which may hold anything
    pieces = _NEXT_ENTRY.split(_LINK.sub(_as_equals_sign, line))
    return [piece.strip() for piece in pieces if piece.strip()]


def _as_equals_sign(link: re.Match[str]) -> str:
    words = link.string[max(0, link.start() - 40) : link.start()].split()
    follows_a_name = any(is_numeric(usual_name("".join(words[-n:]))) for n in (1, 2, 3, 4))
    return "=" if follows_a_name else link[0]


class _LineReader:
    """Every part of a piece becomes a setting, or is checked for what it may have asked for."""

    def __init__(self, pasted: Pasted) -> None:
        self._pasted, self._phrases = pasted, Phrases()
        self._stops: list[Any] = []
        self._unread: list[str] = []

    def take(self, piece: str) -> None:
        found = _ENTRY.fullmatch(piece)
        if not (found and usual_name(found["name"])) and (lead := _LEAD.match(piece)):
            after = _ENTRY.fullmatch(piece[lead.end() :].strip())
            if after and usual_name(after["name"]):
                if _ADVICE_AGAINST.search(lead[0]):
                    self._unread.append(piece)
                    return
                found = after
                self._leftover(lead[0].strip())
        if found and (setting := usual_name(found["name"])):
            self._setting(setting, found)
        elif found and _is_another_key(found) and not has_a_phrase(piece):
            self._pasted.entries.append(Entry(found["name"].strip(), found["value"].strip()))
        elif piece.startswith("#"):  # a heading or a comment
            self._unread += [piece] if has_a_phrase(piece.lstrip("# ")) else []
        else:
            left = self._phrases.take(piece)
            if _MAY_SET_SOMETHING.search(left) or could_matter(left):
                self._unread.append(piece)

    def _setting(self, setting: str, found: re.Match[str]) -> None:
        name, text = found["name"].strip(), found["value"].strip()
        value: Any
        if is_numeric(setting):
            text = text.lstrip("`*")
            leading = _LEADING_VALUE.match(text)
            value = leading[0] if leading else text.strip("`*|, ")
            for aside in (found["aside"] or "", text[leading.end() :] if leading else ""):
                self._aside(setting, aside.strip("`*.,; "))
        else:
            text = text.removesuffix("|").strip()
            value = _literal(name, text.strip(" `") or text)
        if setting != "stop":
            self._pasted.entries.append(Entry(name, value))
        elif isinstance(value, str) and not text.lstrip("`").startswith(('"', "'")):
            self._stops += stop_strings(value, self._pasted.warnings)
        else:
            self._stops += value if isinstance(value, list) else [value]

    def _aside(self, setting: str, text: str) -> None:
        """Words beside a number, such as "(last)" or "(for code)"."""
        if setting == "temperature" and re.fullmatch(r"\(?(\w+ )?last\)?", text, re.IGNORECASE):
            self._leftover(f"temperature {text}")
        elif not text.startswith("#") and usual_name(text) != setting:  # as "Top-p (nucleus)" is
            self._leftover(text)

    def _leftover(self, text: str) -> None:
        if could_matter(self._phrases.take(text)):
            self._unread.append(text)

    def finish(self) -> None:
        self._phrases.finish(self._pasted)
        if self._stops:
            self._pasted.entries.append(Entry("stop", self._stops))
        if self._unread:
            self._pasted.warnings.append(
                f"Some text is not read as a setting: {some_of(self._unread, 3)}."
            )


def _is_another_key(found: re.Match[str]) -> bool:
    return bool(_LONE_NUMBER.match(found["value"].lstrip("`*"))) or is_harmless(found["name"])


def _literal(name: str, value: str) -> Any:
    """Text in quotes and a list in brackets are read as Python reads them."""
    if not value.startswith(('"', "'", "[", "{")) or BRACKETED_TOKEN.match(value):
        return value
    try:
        return plain(ast.literal_eval(value.removesuffix(",")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise DecodingError(
            f"The value of {name} cannot be read: {quoted(value)}. If the text is YAML or JSON, "
            "check its brackets, quotes and indentation."
        ) from None
