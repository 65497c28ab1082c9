"""The version of the saved formats."""

from typing import Any

from engine.errors import DecodingError, quoted

VERSION = 1


def known_version(version: Any, what: str) -> Any:
    if not isinstance(version, int | float) or version != VERSION:
        newer = isinstance(version, int) and version > VERSION
        advice = " Upgrade to open it." if newer else ""
        raise DecodingError(f"This {what} has version {quoted(version)}, not {VERSION}.{advice}")
    return version
