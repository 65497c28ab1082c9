"""Splitting a command as a shell does: bash, cmd or PowerShell. Nothing is run or expanded."""

import re
import shlex

from engine.errors import DecodingError

_PIECES = re.compile(
    r"""(?P<with_escapes>\$'(?:\\.|[^'\\])*')
    |(?P<continuation>(?:\\|(?<=\s)[\^`])[ \t]*(?:\n|\Z))
    |(?P<as_it_is>"(?:\\.|[^"\\])*"|'[^']*'|\\.)
    |(?P<curly>“[^“”]*”|‘[^‘’]*’)
    |(?P<comment>(?<!\S)\#[^\n]*)
    |(?P<windows_path>(?<!\S)(?:[A-Za-z]:|\.{1,2})\\\S*)
    |(?P<dash>(?<!\S)[–—]\w)""",  # noqa: RUF001
    re.VERBOSE | re.DOTALL,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "'": "'", '"': '"', "\\": "\\"}


def words(text: str) -> list[str]:
    try:
        return shlex.split(_PIECES.sub(_for_shlex, text))
    except DecodingError:
        raise
    except ValueError as error:
        raise DecodingError(f"The command cannot be read: {str(error).lower()}.") from None


def _for_shlex(found: re.Match[str]) -> str:
    piece = found[0]
    match found.lastgroup:
        case "with_escapes":
            return shlex.quote(unescaped(piece[2:-1]))
        case "continuation" | "comment":
            return " "
        case "curly":
            return shlex.quote(piece[1:-1])
        case "windows_path":
            return shlex.quote(piece)
        case "dash":
            raise DecodingError("A flag starts with a typographic dash. Write it with two hyphens.")
    return piece


def unescaped(text: str) -> str:
    r"""With the escapes that llama.cpp reads in a prompt, such as \n and \xC3\xA9, replaced."""

    def replaced(found: re.Match[str]) -> str:
        if found[1]:
            return bytes.fromhex(found[1].replace("\\x", "")).decode(errors="replace")
        return _ESCAPES.get(found[2], found[0])

    return re.sub(r"((?:\\x[0-9A-Fa-f]{2})+)|\\(.)", replaced, text, flags=re.DOTALL)


def escaped(text: str) -> str:
    """The reverse of `unescaped`."""
    return text.translate({ord(_ESCAPES[letter]): f"\\{letter}" for letter in "nrt\\"})
