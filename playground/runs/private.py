"""Keeping the server's own paths out of what visitors are told."""

import os
import re
from pathlib import PurePath

# An absolute path of two parts or more, up to a space, a quote or closing punctuation.
_PATH = re.compile(r"""(?<![\w:/\\.#~-])(?:[A-Za-z]:)?(?:[/\\]+[^\s/\\'"`:,;()\[\]<>]+){2,}""")
_WITH_SPACES = re.compile(r"""(?: [^\s/\\]+)+?(?:[/\\]+[^\s/\\'"`:,;()\[\]<>]+)+""")


def without_paths(message: str, known: str = "") -> str:
    """`message`, with each of this machine's paths cut to its last part.

    A path in `known` stays, since the visitor typed it or was offered it as a model's name.
    """
    said, end = [], 0
    while found := _PATH.search(message, end):
        path = found[0]
        # A folder's name may hold spaces.
        while more := _WITH_SPACES.match(message, found.start() + len(path)):
            if not os.path.isdir(path + re.split(r"[/\\]", more[0])[0]):
                break
            path += more[0]
        said.append(message[end : found.start()])
        said.append(PurePath(path).name if _is_private(path.rstrip("."), known) else path)
        end = found.start() + len(path)
    return "".join([*said, message[end:]])


def _is_private(path: str, known: str) -> bool:
    """A JSON pointer or a regex can look like a path, but starts in no folder of this machine."""
    return path not in known and os.path.isdir(PurePath(*PurePath(path).parts[:2]))
