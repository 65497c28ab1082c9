"""Telling which format pasted text is in, and reading it into named values."""

import re
import textwrap

from engine.constraints.pasted import unwrapped
from engine.errors import DecodingError
from engine.files import parse_json
from engine.interop.formats import (
    command,
    lines,
    modelfile,
    ollama_run,
    ollama_show,
    presets,
    python,
    yaml_text,
)
from engine.interop.formats.pasted import Pasted
from engine.limits import bounded_text

# A web page gives no-break spaces for spaces. Between quotes they are the user's own.
_QUOTED_OR_NO_BREAK = re.compile(r""""(?:\\.|[^"\\\n])*"|'[^'\n]*'|\\.|\u00a0""")
# Prose, which has no quote or brace that a fence could be inside, and then a fenced block.
_BLOCK_AFTER_PROSE = re.compile(r'[^"{=|]*?^```[^\n]*\n(.*?)^```(.*)', re.DOTALL | re.MULTILINE)
_COMMENT_LINE = re.compile(r"^[ \t]*+(//|#).*", re.MULTILINE)
_HTTP_REQUEST = re.compile(r"POST (\S++)[^\n]*+\n(?:[\w-]++:[^\n]*+\n)*+\s*+(?=\{)")


def parse(pasted: str) -> Pasted:
    text = unwrapped(bounded_text(pasted)).replace("\r", "\n")
    text = _QUOTED_OR_NO_BREAK.sub(lambda found: " " if found[0] == "\u00a0" else found[0], text)
    text = textwrap.dedent(unwrapped(text)) if text[:1].isspace() else text
    if not text.strip():
        raise DecodingError("Paste some settings first.")
    if ollama_show.matches(text):
        return ollama_show.read(text)
    if ollama_run.matches(text):
        return ollama_run.read(text)
    if block := _BLOCK_AFTER_PROSE.match(text):
        return _block(block)
    if (bare := _COMMENT_LINE.sub("", text)).lstrip().startswith(("{", "[")):
        return _bracketed(bare, text)
    if request := _HTTP_REQUEST.match(text):
        found = presets.read(parse_json(text[request.end() :], "The request's body"))
        found.is_sent = True
        found.sent_to([request[1], *re.findall(r"(?im)^host: *(\S+)", request[0])])
        return found
    if command.starts(text):
        return command.read(text)
    if (program := python.read(text)) is not None:
        return program
    if modelfile.matches(text):
        return modelfile.read(text)
    if (document := yaml_text.read(text)) is not None:
        return document
    if command.is_inside(text):
        return command.read(text)
    return lines.read(text)


def _block(found: re.Match[str]) -> Pasted:
    pasted = parse(found[1])
    pasted.warnings.append("Only the first block of code is read, and not the text around it.")
    return pasted


def _bracketed(bare: str, text: str) -> Pasted:
    """JSON, or a dict as Python prints it."""
    try:
        body = parse_json(bare, "The pasted text")
    except DecodingError:
        if re.search(r"[{,]\s*'|:\s*(True|False|None)\b", text) and (found := python.read(text)):
            return found
        raise
    return presets.read(body)
