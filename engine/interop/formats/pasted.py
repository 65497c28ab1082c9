"""What any format is read into: named values, and what the text says about its engine."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from engine.errors import DecodingError, quoted
from engine.interop.engines import ENGINES
from engine.interop.settings import is_harmless, is_setting, usual_name
from engine.limits import LIMITS, at_most, bounded_text

TEMPLATE = "the chat template"  # the place of a value that the user's own code applies
# Keys whose value is an object of further settings.
_CONTAINERS = (
    *("options", "extra_body", "sampling_params", "generation_config", "gen_settings", "config"),
    *("parameters", "inference_params", "model_kwargs", "generate_kwargs", "json", "data"),
)
_DEEPEST = 160  # a schema at its own limit of depth fits, inside a request
_MOST_BITS = 1100  # a whole number with more is past every float


class Entry(NamedTuple):
    name: str
    value: Any
    place: str = ""  # the key of the object that holds it


@dataclass
class Pasted:
    entries: list[Entry] = field(default_factory=list)
    exact: bool = True  # the names are as an engine gets them, and not as a person wrote them down
    engine: str | None = None  # that the text points to
    evidence: str = ""  # for that engine, as a clause
    certain: bool = True  # whether the evidence leaves no doubt
    context: str = ""  # the addresses, the program and the functions that it names
    signs: set[str] = field(default_factory=set)  # ports and functions, beside the entries' names
    is_sent: bool = False  # a server gets the entries in the very places where they stand
    may_be_empty: bool = False  # it asks for an engine's defaults
    for_any_backend: bool = False  # it is a front end's preset, and a backend takes what it knows
    ignored: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, body: dict[str, Any], place: str = "") -> None:
        """The entries of an object, and then those of the objects of settings inside it."""
        inner = {name: value for name, value in body.items() if _holds_settings(name, value)}
        self.entries += [Entry(name, body[name], place) for name in body if name not in inner]
        self.signs.update(inner)
        for name, value in inner.items():
            self.add(value, name)

    def sent_to(self, addresses: list[str]) -> None:
        """Take what the addresses of a request say. Only the route or the port is ever repeated."""
        text = " ".join(addresses)
        self.context += f" {text}"
        self.signs.update(re.findall(r":\d{2,5}\b", text))
        matches = [
            (key, found[0])
            for key, profile in ENGINES.items()
            if profile.clues.address
            for found in re.finditer(profile.clues.address, text)
        ]
        if matches and self.engine is None:
            self.engine, where = min(matches, key=lambda match: match[1].startswith(":"))
            self.certain = not where.startswith(":")  # anything can listen on a port
            place = f"its route {where}" if self.certain else f"its usual port, {where[1:]}"
            self.evidence = f"the request goes to {place}"

    @property
    def is_recognised(self) -> bool:
        return any(usual_name(entry.name) for entry in self.entries)


def _holds_settings(name: str, value: Any) -> bool:
    if not isinstance(value, dict) or usual_name(name) or is_harmless(name):
        return False
    return name in _CONTAINERS or any(
        is_setting(key) or _holds_settings(key, inner) for key, inner in value.items()
    )


def plain(value: Any) -> Any:
    """A copy in JSON's types. It is bounded, since variables and aliases can repeat their parts."""
    size = 0

    def copy(value: Any, depth: int) -> Any:
        nonlocal size
        size += len(value) if isinstance(value, str) and value else 1
        at_most(size, 2 * LIMITS.text_bytes, "characters and values of settings")
        if depth > _DEEPEST:
            raise DecodingError("The pasted text is nested too deeply.")
        if isinstance(value, dict):
            return {str(copy(key, depth + 1)): copy(value[key], depth + 1) for key in value}
        if isinstance(value, list | tuple):
            return [copy(each, depth + 1) for each in value]
        if isinstance(value, int) and value.bit_length() > _MOST_BITS:
            raise DecodingError("The pasted text holds a number with too many digits.")
        if isinstance(value, str):
            return bounded_text(value)
        if value is None or isinstance(value, int | float):
            return value
        raise DecodingError(f"The pasted text holds {quoted(value)}, which JSON does not have.")

    return copy(value, 0)
