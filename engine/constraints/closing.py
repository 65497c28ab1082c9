"""Closing a schema's objects to other keys, in its text as it was typed."""

import json
import re
from typing import Any

from engine.constraints import schema as schemas
from engine.constraints.pasted import unwrapped
from engine.constraints.subschemas import walk

_STRING_OR_BRACE = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|}')
_END = "x-ends-at"


def closed(text: str) -> tuple[str, int]:
    """`text` with `"additionalProperties": false` in each object schema that lists its properties
    and says nothing of others; and how many those are. `text` must be a valid schema.
    """
    body = unwrapped(text)
    # The parser finishes objects in the order of their closing braces.
    ends = (found.start() for found in _STRING_OR_BRACE.finditer(body) if found[0] == "}")

    def placed(node: dict[str, Any]) -> dict[str, Any]:
        end = next(ends)
        is_open = isinstance(node.get("properties"), dict) and "additionalProperties" not in node
        return node | {_END: end} if is_open and node["properties"] else node

    schema = schemas.read(json.loads(body, object_hook=placed))
    places = sorted(node[_END] for _, node, _ in walk(schema) if _END in node)
    pieces, done = [], 0
    for end in places:
        content = body[done:end].rstrip()
        # A brace on a line of its own says that each key has a line too.
        gap = body[done + len(content) : end]
        lead = f"{gap}  " if "\n" in gap else " "
        pieces += [content, f',{lead}"additionalProperties": false']
        done += len(content)
    edited = "".join([*pieces, body[done:]])
    return text.replace("\r\n", "\n").replace(body, edited, 1), len(places)
