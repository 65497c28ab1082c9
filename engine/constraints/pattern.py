r"""From a regex as people write it to one that outlines-core, llguidance and `regex` read alike.

It must match the whole text, so anchors at its ends say nothing. `\d`, `\w` and `\s` are ASCII.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from engine.constraints.pasted import unwrapped
from engine.errors import DecodingError, quoted

_HEX = "[0-9A-Fa-f]"
_CODE = rf"[xu]\{{{_HEX}+\}}|x{_HEX}{{2}}|u{_HEX}{{4}}|U{_HEX}{{8}}|0[0-7]{{0,2}}"
_ESCAPE = rf"\\(?:[pP]\{{[^}}]*\}}|[pP]\w|{_CODE}|.)"
_POSIX = r"\[:\^?[a-z]+:\]"
_TOKEN = re.compile(
    rf"""(?P<escape>{_ESCAPE})
    |(?P<set>\[\^?+\]?+(?:{_POSIX}|\\.|[^\]\\])*+\])
    |(?P<comment>\(\?\#[^)]*\))
    |(?P<flags>\(\?[a-zA-Z]*(?:-[a-zA-Z]+)?[:)])
    |(?P<open>\(\?P?<\w+>|\((?!\?))
    |(?P<unsupported>\(\?(?:<?[=!]|P?.)?)
    |(?P<repeat>(?:[*+?]|\{{(?:[0-9]+,?[0-9]*|,[0-9]*)\}})[?+]?)
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(rf"{_POSIX}|{_ESCAPE}|.", re.DOTALL)
_LITERAL = re.compile(r"/((?:\\.|\[(?:\\.|[^\]\\])*+\]|[^/\\\[])++)/([dgimsuxy]*)", re.DOTALL)
_QUOTED = re.compile(r"""`([^`]+)`|r(["'])(.+)\2""", re.DOTALL)  # Markdown's code, a raw string
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\x09-\x0d\x20"}
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_FEATURES = {
    **dict.fromkeys(("(?=", "(?!"), "A lookahead"),
    **dict.fromkeys(("(?<=", "(?<!"), "A lookbehind"),
    **dict.fromkeys(("(?P=", r"\k", r"\g", *(f"\\{n}" for n in range(1, 10))), "A backreference"),
    **dict.fromkeys((r"\b", r"\B"), "A word boundary"),
    "(?>": "An atomic group",
}


@dataclass
class _Part:
    kind: str  # atom, open, close, or, repeat, flags, start or end
    text: str
    at: int


def _fault(what: str, at: int, source: str) -> DecodingError:
    return DecodingError(
        f"{what} at character {at + 1}: {quoted(source[at : at + 16])}.", "pattern"
    )


def escaped(text: str) -> str:
    """A regex for exactly `text`, which is also safe between Lark's slashes."""
    return "".join(c if c.isalnum() or ord(c) > 127 else f"\\x{ord(c):02x}" for c in text)


def translate(pasted: str) -> str:
    source, flags = unwrapped(pasted), ""
    if code := _QUOTED.fullmatch(source):
        source = code[1] or code[3]
    source = re.sub(r"\A\s+(?=\^)|(?<=\$)(?<!\\\$)\s+\Z", "", source)
    start, end = 0, len(source)
    if literal := _LITERAL.fullmatch(source.strip()):
        shift = len(source) - len(source.lstrip())
        start, end, flags = shift + literal.start(1), shift + literal.end(1), literal[2]
    if start == end:
        raise DecodingError("The pattern is empty.", "pattern")
    parts = list(_parts(source, start, end, "x" in flags))
    _check_structure(parts, source)
    _check_anchors(parts, "start", source)
    _check_anchors(parts[::-1], "end", source)
    lead = "".join(f"(?{flag})" for flag in "is" if flag in flags)
    return lead + "".join(part.text for part in parts)


def _parts(source: str, at: int, end: int, verbose: bool) -> Iterator[_Part]:
    while at < end:
        found = _TOKEN.match(source, at, end)
        assert found is not None
        kind, text, start, at = found.lastgroup, found[0], at, found.end()
        if verbose and text == "#":
            at = end if (line := source.find("\n", at, end)) < 0 else line
        elif kind == "comment" or (verbose and text.isspace()):
            continue
        elif kind == "unsupported" or text in _FEATURES:
            raise _fault(
                f"{_FEATURES.get(text, 'This kind of group')} is not supported,", start, source
            )
        elif text in ("^", r"\A", "$", r"\Z", r"\z"):
            yield _Part("start" if text in ("^", r"\A") else "end", "", start)
        elif kind == "flags":
            if set(text[2:-1]) - set("aimsux-") or (
                "x" in text and (text[-1] == ":" or "-" in text)
            ):
                raise _fault("These flags are not supported,", start, source)
            verbose, kept = verbose or "x" in text, re.sub("[amux]", "", text[2:-1]).rstrip("-")
            if text[-1] == ":":
                yield _Part("open", f"(?{kept}:", start)
            else:
                yield _Part("flags", f"(?{kept})" if kept else "", start)
        elif kind == "open" or text in (")", "|"):
            yield _Part(
                {")": "close", "|": "or"}.get(text, "open"),
                "(?:" if kind == "open" else text,
                start,
            )
        elif kind == "repeat":
            yield _Part("repeat", _repeat(text, start, source), start)
        elif kind == "set":
            yield _Part("atom", _set(text, start, source), start)
        elif text in ("[", "\\"):
            raise _fault(
                "A set is never closed," if text == "[" else "A backslash escapes nothing,",
                start,
                source,
            )
        else:
            char, group = _member(text, start, source)
            # Ignoring case would let the Kelvin sign into \w.
            yield _Part(
                "atom",
                "." if text == "." else f"(?-i:[{group}])" if group else escaped(char),
                start,
            )


def _repeat(text: str, at: int, source: str) -> str:
    if len(text) > 1 and text[-1] == "+":
        raise _fault("A possessive repeat is not supported,", at, source)
    if text[0] != "{":
        return text[0]  # a lazy repeat matches the same whole texts
    low, comma, high = text.rstrip("?")[1:-1].partition(",")
    if max(len(low), len(high)) > 9 or (high and int(low or 0) > int(high)):
        raise _fault("A repeat has impossible bounds,", at, source)
    return f"{{{low or 0}{comma}{high}}}"


def _member(text: str, at: int, source: str) -> tuple[str, str]:
    """Either one character, or a class of them as it is written inside a set."""
    if len(text) == 1:
        return text, ""
    letter = text[1]
    if text[0] == "[" or (letter in "pP" and len(text) > 2):
        try:
            regex.compile(f"[{text}]")
        except regex.error:
            raise _fault("There is no such class of characters,", at, source) from None
        return "", text
    if letter.lower() in _CLASSES:
        members = _CLASSES[letter.lower()]
        return "", members if letter.islower() else f"[^{members}]"
    if letter == "0" or len(text) > 2:
        code = int(text[1:], 8) if letter == "0" else int(text[2:].strip("{}"), 16)
        if code > 0x10FFFF or 0xD800 <= code < 0xE000:
            raise _fault("There is no such character,", at, source)
        return chr(code), ""
    if letter.isascii() and letter.isalnum() and letter not in (*_CONTROLS, "b"):
        raise _fault("There is an unknown escape", at, source)
    return {**_CONTROLS, "b": "\b"}.get(letter, letter), ""


def _set(text: str, at: int, source: str) -> str:
    if (meet := text.find("&&[")) >= 0:
        raise _fault("An intersection of sets is not supported,", at + meet, source)
    opening = "[^" if text[1] == "^" else "["
    found = list(_MEMBER.finditer(text, len(opening), len(text) - 1))
    members = [_member(each[0], at + each.start(), source) for each in found]
    written, index = [], 0
    while index < len(members):
        char, group = members[index]
        if (
            char
            and index + 2 < len(members)
            and found[index + 1][0] == "-"
            and members[index + 2][0]
        ):
            if members[index + 2][0] < char:
                raise _fault("A range runs backwards,", at + found[index].start(), source)
            written.append(f"{escaped(char)}-{escaped(members[index + 2][0])}")
            index += 2
        else:
            written.append(group or escaped(char))
        index += 1
    return f"{opening}{''.join(written)}]"


def _check_structure(parts: list[_Part], source: str) -> None:
    opened, before = list[int](), "open"
    for part in parts:
        if part.kind == "repeat" and before not in ("atom", "close"):
            raise _fault("There is nothing to repeat", part.at, source)
        if part.kind == "close" and not opened:
            raise _fault("A bracket closes nothing,", part.at, source)
        if part.kind == "open":
            opened.append(part.at)
        elif part.kind == "close":
            opened.pop()
        before = part.kind
    if opened:
        raise _fault("A bracket is never closed,", opened[-1], source)


def _check_anchors(parts: list[_Part], anchor: str, source: str) -> None:
    """Refuse an anchor that text could come before. `parts` run backwards for the end anchor."""
    enter, leave = ("open", "close") if anchor == "start" else ("close", "open")
    clear, outer = True, [True]
    for index, part in enumerate(parts):
        if part.kind == anchor and not clear:
            raise _fault("An anchor inside the text is not supported,", part.at, source)
        if part.kind == enter:
            clear = clear and not _repeats(parts, index, enter, leave)
            outer.append(clear)
        elif part.kind == "or":
            clear = outer[-1]
        elif part.kind in ("atom", leave):
            clear = False
            del outer[len(outer) - (part.kind == leave) :]


def _repeats(parts: list[_Part], index: int, enter: str, leave: str) -> bool:
    """Whether the group that is entered at `index` can match more than once."""
    if enter == "close":
        beside = parts[max(0, index - 1)]
    else:
        depth = 0
        for last in range(index, len(parts)):
            depth += (parts[last].kind == enter) - (parts[last].kind == leave)
            if not depth:
                break
        beside = parts[min(last + 1, len(parts) - 1)]
    return beside.kind == "repeat" and beside.text != "?"
