"""Settings as people list them: `name: value`, bullets, tables and short sentences."""

import ast
import re
from typing import Any

from engine.errors import DecodingError, quoted
from engine.interop.engines import ENGINES
from engine.interop.formats.pasted import Entry, Pasted, plain
from engine.interop.settings import is_harmless, usual_name
from engine.interop.values import is_numeric

_BULLET = re.compile(r"^(?:>>> )?(?:/set parameter |[-*+•–·>|] ?|\d{1,2}[.)] )*")
_NAME = r"[A-Za-z][\w \-]{0,40}?"
_ENTRY = re.compile(
    rf"""[*_`"'-]{{0,4}}(?P<name>{_NAME})[*_`"']{{0,3}}
    (?:\ ?\([\w\ -]{{1,30}}\))?  # as in "Top-p (nucleus)"
    (?:\s*+[:=|]|\ [-–—]\ |\s{{2,}}+|\t|\ (?=[-+"]|\.?\d))(?:\*\*)?\s*+(?P<value>.+)""",
    re.VERBOSE,
)
# The gap before a further entry on a line: after a comma, or after the last value.
_NEXT_ENTRY = re.compile(
    rf"""(?:[,;]|(?<=[\d`*])\ )\s*+(?:and\ )?
    (?=[*`"']{{0,2}}{_NAME}[*`"']{{0,2}}(?:\ ?[:=]|\ [\d.]))""",
    re.VERBOSE,
)
_LEAD = re.compile(
    r"(?:[^=]{0,200}(?:\b(?:use|using|set|with|and|suggest|recommend)\s|:\s))(?=.*[:=])",
    re.IGNORECASE,
)
_LEADING_NUMBER = re.compile(r"[-+]?[\d.,]*\d(?:e[-+]?\d+)?(?=[`*]{0,2}(?:[.,;|]?$|\s+[(|#]|\. ))")
_MAY_SET_SOMETHING = re.compile(r'[\d"=]|: \S')  # unlike a heading, or the rule of a table


def read(text: str) -> Pasted:
    pasted = Pasted(exact=False)
    take_heading(text, pasted)

    stops, unread = [], []
    for line in text.split("\n"):
        for piece in _pieces(_BULLET.sub("", line.strip()).strip()):
            entry = _entry(piece)
            if entry is None:
                if _MAY_SET_SOMETHING.search(piece) and not piece.startswith("#"):
                    unread.append(piece)
            elif usual_name(entry.name) == "stop":
                stops += entry.value if isinstance(entry.value, list) else [entry.value]
            else:
                pasted.entries.append(entry)
    if stops:
        pasted.entries.append(Entry("stop", stops))
    if unread:
        more = f", and {len(unread) - 3:,} more" if len(unread) > 3 else ""
        shown = ", ".join(quoted(piece, 40) for piece in unread[:3])
        pasted.warnings.append(f"Some text is not read as a setting: {shown}{more}.")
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
    if setting not in (None, "do_sample", "ignore_eos") and not is_numeric(setting):
        return [line]  # its value is text, which may hold anything
    return [piece.strip() for piece in _NEXT_ENTRY.split(line) if piece.strip()]


def _entry(piece: str) -> Entry | None:
    found = _ENTRY.fullmatch(piece)
    if not (found and usual_name(found["name"])) and (lead := _LEAD.match(piece)):
        found = _ENTRY.fullmatch(piece[lead.end() :].strip()) or found
    if found is None:
        return None
    name, value = found["name"].strip(), found["value"].strip()
    number = _LEADING_NUMBER.match(value.lstrip("`*"))
    if is_numeric(setting := usual_name(name)):
        return Entry(name, number[0] if number else value.strip("`*|, "))
    if setting is not None:
        return Entry(name, _literal(name, value.removesuffix("|").strip(" `")))
    return Entry(name, value) if number or is_harmless(name) else None


def _literal(name: str, value: str) -> Any:
    """Text in quotes and a list in brackets are read as Python reads them."""
    if not value.startswith(('"', "'", "[", "{")):
        return value
    try:
        return plain(ast.literal_eval(value.removesuffix(",")))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise DecodingError(
            f"The value of {name} cannot be read: {quoted(value)}. If the text is YAML or JSON, "
            "check its brackets, quotes and indentation."
        ) from None
