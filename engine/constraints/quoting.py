"""Finding a regex within what was pasted: a fence, slashes, quotes, or a call that compiles it."""

import re
from dataclasses import dataclass

from engine.constraints.pasted import line_and_column, unwrapped_span
from engine.errors import DecodingError, quoted

_LITERAL = re.compile(r"/((?:\\.|\[(?:\\.|[^\]\\])*+\]|[^/\\\[])++)/([dgimsuxy]*)", re.DOTALL)
_CODE = re.compile(r"`([^`]+)`")  # Markdown's
_ASSIGNED = r"(?:\w++[ ]*+=[ ]*+)?"
_RAW = re.compile(rf"{_ASSIGNED}r(\"\"\"|'''|[\"'])(.+)\1", re.DOTALL)
_CALL = re.compile(
    rf"""(?:(?:const|let|var)\ )?{_ASSIGNED}(?:new\ )?
    (?P<name>(?:\w++(?:\.|::))*+
        (?:[Rr]eg[Ee]xp?|(?<=[.:])(?:compile|(?:Must)?Compile|new|(?:full)?match|search)))
    \(\s*+{_ASSIGNED}(?=[rbf]{{0,2}}["'`/])""",
    re.VERBOSE,
)
_ONLY_ARGUMENT = re.compile(
    r"""(?P<raw>r)?(?P<quote>\"\"\"|'''|["'])
    (?P<body>(?:\\.|(?!(?P=quote))[^\\])*+)(?P=quote)\s*+,?\s*+\);?\s*""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Source:
    """A regex that lies from `start` to `end` of the text as it was `typed`."""

    typed: str
    start: int
    end: int
    flags: str = ""  # from after a closing slash

    @property
    def text(self) -> str:
        return self.typed[self.start : self.end]

    def fault(self, what: str, at: int) -> DecodingError:
        place = line_and_column(self.typed, at)
        if "\n" not in self.typed.rstrip("\n"):
            place = f"character {at + 1} ({place})"
        near = self.typed[at : min(at + 16, self.end)]
        return DecodingError(f"{what} at {place}: {quoted(near)}.", "pattern")


def source_of(pasted: str) -> Source:
    typed, start, end = unwrapped_span(pasted)
    if code := _CODE.fullmatch(typed, start, end):
        start, end = code.span(1)
    if raw := _RAW.fullmatch(typed, start, end):
        start, end = raw.span(2)
    elif call := _CALL.match(typed, _without_spaces(typed, start, end)[0], end):
        argument = _ONLY_ARGUMENT.fullmatch(typed, call.end(), end)
        # Each language reads the backslashes of an ordinary string in its own way.
        if not argument or ("\\" in argument["body"] and not argument["raw"]):
            advice = "Paste the pattern alone, with any flags written as (?i). It is code"
            raise Source(typed, start, end).fault(
                f"This call of {call['name'][-40:]} cannot be read. {advice}", call.start("name")
            )
        start, end = argument.span("body")
    first, last = _without_spaces(typed, start, end)
    if literal := _LITERAL.fullmatch(typed, first, last):
        return Source(typed, *literal.span(1), literal[2])
    if typed.startswith("^", first, last):
        start = first
    if typed.endswith("$", first, last) and not typed.endswith(r"\$", first, last):
        end = last
    if start == end:
        raise DecodingError("The pattern is empty.", "pattern")
    return Source(typed, start, end)


def _without_spaces(text: str, start: int, end: int) -> tuple[int, int]:
    first = end - len(text[start:end].lstrip())
    return first, first + len(text[first:end].rstrip())
