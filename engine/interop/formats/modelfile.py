"""Ollama's Modelfile."""

import re
from typing import Any

from engine.errors import DecodingError
from engine.interop.formats.pasted import Pasted

_INSTRUCTION = re.compile(
    r'^[ \t]*(\w+)[ \t]+((?:\w+[ \t]+)?(?>""".*?"""+|"[^"]*")(?=[ \t]*$)|[^\n]*)',
    re.MULTILINE | re.DOTALL,
)
_WITHOUT_SETTINGS = ("FROM", "ADAPTER", "LICENSE", "REQUIRES", "RENDERER", "PARSER")


def matches(text: str) -> bool:
    pattern = r"^[ \t]*(PARAMETER[ \t]+\w|FROM[ \t]+\S+[ \t]*$)"
    return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))


def read(text: str) -> Pasted:
    pasted = Pasted(engine="ollama", evidence="the text is a Modelfile")
    options: dict[str, Any] = {}
    request: dict[str, Any] = {}
    for word, rest in _INSTRUCTION.findall(text):
        keyword, pair = word.upper(), rest.strip().split(None, 1)
        if keyword in ("PARAMETER", "MESSAGE") and len(pair) < 2:
            raise DecodingError(f"{keyword} {rest.strip()} has no value.")
        if keyword == "PARAMETER" and pair[0].lower() == "stop":
            options.setdefault("stop", []).append(_bare(pair[1]))
        elif keyword == "PARAMETER":
            options[pair[0].lower()] = _bare(pair[1].partition(" #")[0].strip())
        elif keyword == "MESSAGE":
            message = {"role": pair[0].lower(), "content": _bare(pair[1])}
            request.setdefault("messages", []).append(message)
        elif keyword == "SYSTEM":
            request["system"] = _bare(rest.strip())
        elif keyword == "TEMPLATE":
            pasted.ignored.append(keyword)
            pasted.warnings.append("TEMPLATE is left out: the model's own chat template is used.")
        elif keyword in _WITHOUT_SETTINGS:
            pasted.ignored.append(keyword)
    if "messages" in request and request["messages"][-1]["role"] == "assistant":
        pasted.warnings.append(
            "The Modelfile's messages end with an answer, which is continued here. Ollama would "
            "wait for the next question."
        )
    if "messages" in request and "system" in request:
        request["messages"].insert(0, {"role": "system", "content": request.pop("system")})
    pasted.add(request)
    pasted.add(options, "options")
    return pasted


def _bare(value: str) -> str:
    for quote in ('"""', '"'):
        if len(value) >= 2 * len(quote) and value.startswith(quote) and value.endswith(quote):
            return value[len(quote) : -len(quote)]
    return value
