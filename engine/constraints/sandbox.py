"""Running child.py within the limits of time and memory."""

import json
import subprocess
import sys
import threading
import time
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
    """One allowance of time, which several attempts may share."""

    def __init__(self) -> None:
        self.left = float(LIMITS.compile_seconds)

    def run(self, task: str, share: float = 1.0, **arguments: Any) -> Any:
        """`share` is how much of the time that is left this task may take."""
        limits = [LIMITS.compile_seconds + 1, LIMITS.compile_bytes]
        request = json.dumps({"task": task, "limits": limits, **arguments}).encode()
        command = [sys.executable, "-P", str(Path(__file__).with_name("child.py"))]
        with _AT_ONCE:
            start = time.monotonic()
            try:
                done = subprocess.run(
                    command,
                    input=request,
                    capture_output=True,
                    timeout=max(0.0, self.left * share),
                    check=True,
                )
            except subprocess.SubprocessError:
                raise TooLarge(
                    f"It cannot be compiled within the limits of {LIMITS.compile_seconds} s and "
                    f"{LIMITS.compile_bytes / 1e6:,.0f} MB. Use smaller counts or less nesting."
                ) from None
            finally:
                self.left -= time.monotonic() - start
        reply = json.loads(done.stdout)
        if "error" in reply:
            raise Refused(reply["error"].strip())
        return reply["result"]
