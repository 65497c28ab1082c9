"""Reading the files that users hand over, however their editor saved them."""

import io
import json
import sys
from pathlib import Path
from typing import Any

from engine.errors import DecodingError, quoted, validated
from engine.limits import LIMITS


def read_text(path: Path) -> str:
    """A file in UTF-8, UTF-16 or UTF-32. The path `-` is standard input."""
    return decoded(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    """It reads one byte past the limit at most, which is enough for `decoded` to refuse it."""
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            return file.read(LIMITS.file_bytes + 1)
    except OSError as error:
        raise DecodingError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError:  # a zero byte in the name
        raise DecodingError(f"{quoted(str(path))} is not a file name.") from None


@validated
def decoded(data: bytes, name: str, limit: int | None = None) -> str:
    """`data` as text, with every kind of line ending turned into a line feed.

    `limit` takes the place of the usual limit on a file's size.
    """
    if len(data) > (most := limit or LIMITS.file_bytes):
        raise DecodingError(f"{name} is over the limit of {most:,} bytes.")
    try:
        # As `json.loads` reads bytes. It knows the Unicode encodings, and guesses at no other.
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        raise DecodingError(
            f"{name} is not UTF-8 (byte {error.start + 1}). Save it as UTF-8."
        ) from None
    if "\0" in text:
        raise DecodingError(f"{name} is not UTF-8 text: it holds zero bytes. Save it as UTF-8.")
    return text


@validated
def parse_json(text: str, where: str, first_line: int = 1) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if key in found:
                raise DecodingError(f"{where} gives {key!r} twice in one object.")
            found[key] = value
        return found

    def whole(digits: str) -> int:
        try:
            return int(digits)
        except ValueError:
            raise DecodingError(f"{where} holds a number with too many digits.") from None

    try:
        return json.loads(text, object_pairs_hook=unique, parse_int=whole)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno + first_line - 1}, column {error.colno}"
        rest = text[error.pos :].partition("\n")[0]
        found = quoted(rest, 30) if rest else "nothing"
        message = f"{where} is not valid JSON at {place}: {error.msg}; found {found}."
        raise DecodingError(message) from None
    except RecursionError:
        raise DecodingError(f"{where} is nested too deeply.") from None
