"""Taking off what copying adds to a pattern, a schema or a grammar."""

import re

_FENCE = re.compile(r"\s*(`{3,}|~{3,})[^\n`]*\n(.*?)\n?[ \t]*\1\s*", re.DOTALL)


def unwrapped(text: str) -> str:
    """Without a byte-order mark, CRLF, a Markdown fence, or line breaks at either end."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    fenced = _FENCE.fullmatch(text)
    return (fenced[2] if fenced else text).strip("\r\n")
