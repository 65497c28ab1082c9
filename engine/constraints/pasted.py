"""Taking off what copying adds to a pattern, a schema or a grammar."""

import re

_OPENING = re.compile(r"\s*+(`{3,}+|~{3,}+)[^\n`]*+\n")


def unwrapped(text: str) -> str:
    """Without a byte-order mark, CRLF, a Markdown fence, or line breaks at either end."""
    text, start, end = unwrapped_span(text)
    return text[start:end]


def unwrapped_span(text: str) -> tuple[str, int, int]:
    """`text` with its lines and columns as they were typed, and where `unwrapped` lies in it."""
    text = text.replace("\r\n", "\n")
    start, end = int(text.startswith("\ufeff")), len(text)
    if (opening := _OPENING.match(text, start)) and text.rstrip().endswith(
        opening[1], opening.end()
    ):
        start, end = opening.end(), len(text.rstrip().removesuffix(opening[1]).rstrip(" \t"))
    body = text[start:end].lstrip("\r\n")
    start = end - len(body)
    return text, start, start + len(body.rstrip("\r\n"))


def line_and_column(text: str, at: int) -> str:
    """The words by which the editor marks `text[at]`. Both numbers count from 1."""
    lines = text[:at].split("\n")
    return f"line {len(lines)}, column {len(lines[-1]) + 1}"
