r"""From a regex as people write it to the parts of one that outlines-core and llguidance read.

It must match the whole text, so anchors at its ends say nothing. `\d`, `\w` and `\s` are ASCII.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from engine.constraints.quoting import Source, source_of

_HEX = "[0-9A-Fa-f]"
_CODE = rf"[xu]\{{{_HEX}+\}}|x{_HEX}{{2}}|u{_HEX}{{4}}|U{_HEX}{{8}}|0[0-7]{{0,2}}"
_ESCAPE = rf"\\(?:[pP]\{{[^}}]{{0,99}}\}}|[pP]\w|{_CODE}|.)"
_POSIX = r"\[:\^?[a-z]+:\]"
_TOKEN = re.compile(
    rf"""(?P<escape>{_ESCAPE})
    |(?P<set>\[\^?+\]?+(?:{_POSIX}|\\.|[^\]\\])*+\])
    |(?P<comment>\(\?\#[^)]*\))
    |(?P<flags>\(\?[a-zA-Z]*(?:-[a-zA-Z]+)?[:)])
    |(?P<open>\(\?P?<\w+>|\((?!\?))
    |(?P<ahead>\(\?[=!])
    |(?P<unsupported>\(\?(?:<[=!]|P?.)?)
    |(?P<repeat>(?:[*+?]|\{{(?:[0-9]++,?[0-9]*+|,[0-9]*+)\}})[?+]?)
    |(?P<other>.)""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(rf"{_POSIX}|{_ESCAPE}|.", re.DOTALL)
_DEEPEST = 250  # the backends read no more
_CLASSES = {"d": "0-9", "w": "0-9A-Za-z_", "s": r"\x09-\x0d\x20"}
_CONTROLS = dict(zip("afnrtv", "\a\f\n\r\t\v", strict=True))
_FEATURES = {
    **dict.fromkeys(("(?<=", "(?<!"), "A lookbehind"),
    **dict.fromkeys(("(?P=", r"\k", r"\g", *(f"\\{n}" for n in range(1, 10))), "A backreference"),
    "(?>": "An atomic group",
}
_POSITIONS = {
    **dict.fromkeys(("^", r"\A"), ("start", "^")),
    **dict.fromkeys(("$", r"\Z", r"\z"), ("end", "$")),
    **{text: ("boundary", text) for text in (r"\b", r"\B")},
}


@dataclass
class Part:
    kind: str  # atom, open, ahead, close, or, repeat, flags, start, end or boundary
    text: str
    at: int
    in_lookahead: bool = False  # its brackets included

    @property
    def looks_around(self) -> bool:
        return self.in_lookahead or self.kind == "boundary"


def escaped(text: str) -> str:
    """A regex for exactly `text`, which is also safe between Lark's slashes."""
    return "".join(c if c.isalnum() or ord(c) > 127 else f"\\x{ord(c):02x}" for c in text)


def translate(pasted: str) -> str:
    return joined(whole_text_parts(source_of(pasted)))


def joined(parts: list[Part]) -> str:
    return "".join(
        part.text for part in parts if part.in_lookahead or part.kind not in ("start", "end")
    )


def for_others(pasted: str) -> str:
    """The pattern as it was typed, unless it stands in quotes, slashes, a call or a fence."""
    return pasted if source_of(pasted).text == pasted else translate(pasted)


def whole_text_parts(source: Source) -> list[Part]:
    """The parts of a pattern that must match the whole text."""
    parts = parts_of(source)
    writing = [part for part in parts if not part.looks_around]
    _check_anchors(writing, "start", source)
    _check_anchors(writing[::-1], "end", source)
    return parts


def parts_of(source: Source, ascii_space: bool = True) -> list[Part]:
    """In a JSON Schema's patterns, unlike ours, `\\s` is any of Unicode's white space."""
    classes = _CLASSES if ascii_space else {**_CLASSES, "s": r"\s"}
    lead = [Part("flags", f"(?{flag})", source.start) for flag in "is" if flag in source.flags]
    parts = [*lead, *_parts(source, classes)]
    _check_structure(parts, source)
    if is_multiline(source):
        for part in parts:
            if part.in_lookahead and source.typed[part.at] in "^$":
                raise source.fault("The flag m is not supported for a lookahead's anchor,", part.at)
    return parts


def is_multiline(source: Source) -> bool:
    return "m" in source.flags or bool(re.search(r"\(\?[aisux]*m", source.text))


def _parts(source: Source, classes: dict[str, str]) -> Iterator[Part]:
    at, end, verbose = source.start, source.end, "x" in source.flags
    while at < end:
        found = _TOKEN.match(source.typed, at, end)
        assert found is not None
        kind, text, start, at = found.lastgroup, found[0], at, found.end()
        if verbose and text == "#":
            at = end if (line := source.typed.find("\n", at, end)) < 0 else line
        elif kind == "comment" or (verbose and text.isspace()):
            continue
        elif kind == "unsupported" or text in _FEATURES:
            raise source.fault(
                f"{_FEATURES.get(text, 'This kind of group')} is not supported,", start
            )
        elif text in _POSITIONS:
            yield Part(*_POSITIONS[text], start)
        elif kind == "ahead":
            yield Part("ahead", text, start)
        elif kind == "flags":
            if set(text[2:-1]) - set("aimsux-") or (
                "x" in text and (text[-1] == ":" or "-" in text)
            ):
                raise source.fault("These flags are not supported,", start)
            verbose, kept = verbose or "x" in text, re.sub("[amux]", "", text[2:-1]).rstrip("-")
            if text[-1] == ":":
                yield Part("open", f"(?{kept}:", start)
            else:
                yield Part("flags", f"(?{kept})" if kept else "", start)
        elif kind == "open" or text in (")", "|"):
            yield Part(
                {")": "close", "|": "or"}.get(text, "open"),
                "(?:" if kind == "open" else text,
                start,
            )
        elif kind == "repeat":
            yield Part("repeat", _repeat(text, start, source), start)
        elif kind == "set":
            yield Part("atom", _set(text, start, source, classes), start)
        elif text in ("[", "\\"):
            raise source.fault(
                "A set is never closed," if text == "[" else "A backslash escapes nothing,", start
            )
        else:
            char, group = _member(text, start, source, classes)
            # Ignoring case would let the Kelvin sign into \w.
            yield Part(
                "atom",
                "." if text == "." else f"(?-i:[{group}])" if group else escaped(char),
                start,
            )


def _repeat(text: str, at: int, source: Source) -> str:
    if len(text) > 1 and text[-1] == "+":
        raise source.fault("A possessive repeat is not supported,", at)
    if text[0] != "{":
        return text[0]  # a lazy repeat matches the same whole texts
    low, comma, high = text.rstrip("?")[1:-1].partition(",")
    if max(len(low), len(high)) > 9 or (high and int(low or 0) > int(high)):
        raise source.fault("A repeat has impossible bounds,", at)
    return f"{{{low or 0}{comma}{high}}}"


def _member(text: str, at: int, source: Source, classes: dict[str, str]) -> tuple[str, str]:
    """Either one character, or a class of them as it is written inside a set."""
    if len(text) == 1:
        return text, ""
    letter = text[1]
    if text[0] == "[" or (letter in "pP" and len(text) > 2):
        try:
            regex.compile(f"[{text}]")
        except regex.error:
            raise source.fault("There is no such class of characters,", at) from None
        return "", text
    if letter.lower() in classes:
        members = classes[letter.lower()]
        return "", members if letter.islower() else f"[^{members}]"
    if letter == "0" or len(text) > 2:
        code = int(text[1:], 8) if letter == "0" else int(text[2:].strip("{}"), 16)
        if code > 0x10FFFF or 0xD800 <= code < 0xE000:
            raise source.fault("There is no such character,", at)
        return chr(code), ""
    if letter.isascii() and letter.isalnum() and letter not in (*_CONTROLS, "b"):
        raise source.fault("There is an unknown escape", at)
    return {**_CONTROLS, "b": "\b"}.get(letter, letter), ""


def _set(text: str, at: int, source: Source, classes: dict[str, str]) -> str:
    if (meet := text.find("&&[")) >= 0:
        raise source.fault("An intersection of sets is not supported,", at + meet)
    opening = "[^" if text[1] == "^" else "["
    found = list(_MEMBER.finditer(text, len(opening), len(text) - 1))
    members = [_member(each[0], at + each.start(), source, classes) for each in found]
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
                raise source.fault("A range runs backwards,", at + found[index].start())
            written.append(f"{escaped(char)}-{escaped(members[index + 2][0])}")
            index += 2
        else:
            written.append(group or escaped(char))
        index += 1
    return f"{opening}{''.join(written)}]"


def _check_structure(parts: list[Part], source: Source) -> None:
    """Refuse brackets and repeats that are out of place, and note what is in a lookahead."""
    opened, repeatable = list[Part](), False
    for part in parts:
        if part.kind == "repeat" and not repeatable:
            raise source.fault("There is nothing to repeat", part.at)
        if part.kind == "close" and not opened:
            raise source.fault("A bracket closes nothing,", part.at)
        part.in_lookahead = part.kind == "ahead" or bool(opened and opened[-1].in_lookahead)
        repeatable = part.kind == "atom"
        if part.kind in ("open", "ahead"):
            opened.append(part)
            if len(opened) > _DEEPEST:
                raise source.fault(f"Brackets are nested over {_DEEPEST} deep,", part.at)
        elif part.kind == "close":
            repeatable = opened.pop().kind == "open"
    if opened:
        raise source.fault("A bracket is never closed,", opened[-1].at)


def _check_anchors(parts: list[Part], anchor: str, source: Source) -> None:
    """Refuse an anchor that text could come before. `parts` run backwards for the end anchor."""
    enter, leave = ("open", "close") if anchor == "start" else ("close", "open")
    clear, outer, repeated = True, [True], repeated_groups(parts[:: 1 if anchor == "start" else -1])
    for part in parts:
        if part.kind == anchor and not clear:
            raise source.fault("An anchor inside the text is not supported,", part.at)
        if part.kind == enter:
            clear = clear and part.at not in repeated
            outer.append(clear)
        elif part.kind == "or":
            clear = outer[-1]
        elif part.kind in ("atom", leave):
            clear = False
            del outer[len(outer) - (part.kind == leave) :]


def repeated_groups(parts: list[Part]) -> set[int]:
    """The places of both brackets of each group that can match more than once."""
    found, opened = set[int](), []
    for part, following in zip(parts, [*parts[1:], None], strict=False):
        if part.kind == "open":
            opened.append(part.at)
        elif part.kind == "close":
            opening = opened.pop()
            if following and following.kind == "repeat" and following.text != "?":
                found |= {opening, part.at}
    return found
