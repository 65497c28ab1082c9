"""Running child.py within the limits of time and memory."""

import json
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from engine.errors import DecodingError
from engine.limits import LIMITS

_AT_ONCE = threading.BoundedSemaphore(2)


class TooLarge(DecodingError):
    """The child ran out of time or memory."""


class Refused(DecodingError):
    """A library refused the input; this is its own message."""


class Sandbox:
    """One allowance of time, which several attempts may share.

    Given the `replies` that another process got for the same input, it starts no child.
    """

    def __init__(self, replies: Sequence[bytes] | None = None) -> None:
        self.left = float(LIMITS.compile_seconds)
        self.replies: list[bytes] = []  # JSON: a "result", an "error", or neither past a limit
        self._given = None if replies is None else iter(replies)

    def run(self, task: str, share: float = 1.0, **arguments: Any) -> Any:
        """`share` is how much of the time that is left this task may take."""
        said = self._ask(task, share, arguments) if self._given is None else next(self._given)
        self.replies.append(said)
        reply = json.loads(said)
        if "error" in reply:
            raise Refused(reply["error"].strip())
        if "result" not in reply:
            raise TooLarge(
                f"It cannot be compiled within the limits of {LIMITS.compile_seconds} s and "
                f"{LIMITS.compile_bytes / 1e6:,.0f} MB. Use smaller counts or less nesting."
            )
        return reply["result"]

    def _ask(self, task: str, share: float, arguments: dict[str, Any]) -> bytes:
        limits = [LIMITS.compile_seconds + 1, LIMITS.compile_bytes]
        request = json.dumps({"task": task, "limits": limits, **arguments}).encode()
        command = [sys.executable, "-P", str(Path(__file__).with_name("child.py"))]
        with _AT_ONCE:
            start, seconds = time.monotonic(), max(0.0, self.left * share)
            try:
                return subprocess.run(
                    command, input=request, capture_output=True, timeout=seconds, check=True
                ).stdout
            except subprocess.SubprocessError:
                return b"{}"
            finally:
                self.left -= time.monotonic() - start
