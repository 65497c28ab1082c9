"""A transcript of `ollama run`, in which `/set` commands give the settings."""

import re
from typing import Any

from engine.errors import DecodingError
from engine.interop.formats.pasted import Pasted
from engine.interop.settings import some_of

_START = re.compile(r"\s*+((\S*[$%>] )?ollama run\b|(>>> )?/set )")
_SET = re.compile(r'^(?:>>> )?/set (\w+)[ \t]*+((?s:""".*?""")|.*)', re.MULTILINE)
_OTHER_INPUT = re.compile(r"^>>> (?!/set |/bye|/show|/save|Send a message)(\S.*)", re.MULTILINE)
_SWITCHES = {"think": ("think", True), "nothink": ("think", False), "noformat": ("format", None)}


def matches(text: str) -> bool:
    return bool(_START.match(text) and _SET.search(text))


def read(text: str) -> Pasted:
    pasted = Pasted(engine="ollama", evidence="the text has the `/set` commands of `ollama run`")
    options: dict[str, Any] = {}
    request: dict[str, Any] = {}
    for command, rest in _SET.findall(text):
        words = rest.split()
        if command == "parameter":
            if len(words) < 2:
                raise DecodingError(f"/set parameter {rest.strip()[:40]} has no value.")
            name, *values = words
            options[name] = [each.strip('"') for each in values] if name == "stop" else values[0]
        elif command in ("system", "format", "think") and words:
            request[command] = re.sub(r"\A\.\.\. |(?<=\n)\.\.\. ", "", rest.strip().strip('"'))
        elif command in _SWITCHES:
            request.update([_SWITCHES[command]])
        else:
            pasted.ignored.append(f"/set {command}")
    if others := _OTHER_INPUT.findall(text):
        pasted.warnings.append(f"Only the `/set` commands are read, and not {some_of(others, 3)}.")
    pasted.add(request)
    pasted.add(options, "options")
    return pasted
