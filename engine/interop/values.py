"""Reading a setting's value, in whatever shape an engine or a person gives it."""

import math
import re
from collections.abc import Callable
from typing import Any

from engine.errors import DecodingError, quoted
from engine.files import parse_json
from engine.interop.settings import ORDERS, SETTINGS

_SWITCH_WORDS = {
    **dict.fromkeys(("true", "yes", "on", "1", "enabled"), True),
    **dict.fromkeys(("false", "no", "off", "0", "disabled"), False),
}
_BANS = ("-inf", "-infinity", "false")


def as_number(name: str, value: Any) -> float | int:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or isinstance(value, bool):
        raise DecodingError(f"{name} must be a number; got {quoted(value)}.")
    return int(number) if number == int(number) else number


def as_switch(name: str, value: Any) -> bool:
    word = str(value).lower().rstrip(".,")
    if word not in _SWITCH_WORDS:
        raise DecodingError(f"{name} must be true or false; got {quoted(value)}.")
    return _SWITCH_WORDS[word]


def _as_mirostat(name: str, value: Any) -> float | int:
    return int(value) if isinstance(value, bool) else as_number(name, value)


def _as_early_stopping(name: str, value: Any) -> bool | str:
    return "never" if value == "never" else as_switch(name, value)


def _as_list(name: str, value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _as_texts(name: str, value: Any) -> list[str]:
    texts = _as_list(name, value)
    if not all(isinstance(text, str) for text in texts):
        raise DecodingError(f"{name} must be text or a list of texts; got {quoted(value)}.")
    return [text for text in texts if text]


def _as_breakers(name: str, value: Any) -> list[str]:
    """A list, or JSON strings inside one string, with or without the brackets."""
    if isinstance(value, str):
        value = parse_json(value if value.lstrip().startswith("[") else f"[{value}]", name)
    return _as_texts(name, value)


def _as_ids(name: str, value: Any) -> list[float | int]:
    words = value.replace(",", " ").split() if isinstance(value, str) else _as_list(name, value)
    return [as_number(f"A token id in {name}", word) for word in words]


def _as_id_sequences(name: str, value: Any) -> list[list[float | int]]:
    return [_as_ids(name, sequence) for sequence in _as_list(name, value)]


def _as_order(name: str, value: Any) -> list[Any]:
    """The names or numbers of samplers. One word may still be a row of letters."""
    words = re.split(r"[;,\n]", value) if isinstance(value, str) else _as_list(name, value)
    names = [str(word).strip().replace("-", "_") for word in words]
    return [int(word) if re.fullmatch("[0-9]", word) else word for word in names if word]


def _as_biases(name: str, given: Any) -> list[dict[str, Any]]:
    """The entries of a Logit bias stage."""
    entries = given.items() if isinstance(given, dict) else _as_list(name, given)
    return [_bias(entry) for entry in entries]


def _bias(entry: Any) -> dict[str, Any]:
    if isinstance(entry, dict) and "shift" in entry:
        return {**entry, "shift": _shift(entry["shift"])}
    if isinstance(entry, str) and (found := re.fullmatch(r"(\d+)([+-].+)", entry)):
        entry = found.groups()
    if not isinstance(entry, list | tuple) or len(entry) != 2:
        raise DecodingError(f"A logit bias is a token and a shift; got {quoted(entry)}.")
    token, shift = entry
    token = token[0] if isinstance(token, list) and len(token) == 1 else token
    if isinstance(token, list):
        raise DecodingError(
            "A bias on several token ids cannot be run here. Give it as text in a Logit bias card."
        )
    if str(token).isdecimal():
        return {"id": as_number("A token id", token), "shift": _shift(shift)}
    return {"text": token, "shift": _shift(shift)}


def _shift(given: Any) -> float | str:
    return "-inf" if str(given).lower() in _BANS else as_number("A logit bias", given)


# Every other setting is a number.
_READERS: dict[str, Callable[[str, Any], Any]] = {
    **dict.fromkeys(
        ("do_sample", "ignore_eos", "temperature_last", "dynamic_temperature"), as_switch
    ),
    **dict.fromkeys(("bad_words", "banned_strings"), _as_texts),
    **dict.fromkeys(ORDERS, _as_order),
    "stop": _as_list,
    "mirostat": _as_mirostat,
    "early_stopping": _as_early_stopping,
    "logit_bias": _as_biases,
    "dry_sequence_breakers": _as_breakers,
    "suppress_tokens": _as_ids,
    "bad_words_ids": _as_id_sequences,
}


def is_numeric(setting: str | None) -> bool:
    return setting in SETTINGS and (setting not in _READERS or setting == "mirostat")


def is_switch(setting: str | None) -> bool:
    return _READERS.get(str(setting)) in (as_switch, _as_early_stopping)


def says_off(value: Any) -> bool:
    """Whether a person wrote a word such as "off" in place of a number."""
    return str(value).lower().rstrip(".,") in ("off", "disabled", "none", "no", "false")


def read_value(setting: str, name: str, value: Any) -> Any:
    """`name` is the setting as the user spelled it. A value that was read reads the same again."""
    read: Callable[[str, Any], Any] = _READERS.get(setting) or as_number
    return read(name, value)
