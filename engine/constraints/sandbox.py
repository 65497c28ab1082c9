"""Running child.py within the limits of time and memory."""

import json
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from engine.errors import DecodingError
from engine.limits import LIMITS

CHILD = [sys.executable, "-P", str(Path(__file__).with_name("child.py"))]
_AT_ONCE = threading.BoundedSemaphore(LIMITS.child_processes)
# While slow tasks hold all of those places, a task is first tried briefly in one of these.
_EXPRESS, _EXPRESS_SECONDS = threading.BoundedSemaphore(2), 0.6
# A child's time is that of its processor, so that a busy machine does not make an input too large.
# By the clock it may take this many times longer. Windows has the clock alone.
_HAS_TIMER = hasattr(signal, "setitimer")
_PATIENCE = 4 if _HAS_TIMER else 1
# No input makes a child end by these: SIGHUP, SIGINT, SIGKILL and SIGTERM.
FROM_OUTSIDE = {-1, -2, -9, -15}


class TooLarge(DecodingError):
    """The child ran out of time or memory."""


class Refused(DecodingError):
    """A library refused the input; this is its own message."""


class Interrupted(DecodingError):
    """The child was killed, or got no turn. It says nothing about the input."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The process that works on constraints {cause}. This is no fault of the constraint; "
            "try again."
        )


class Sandbox:
    """One allowance of time, which several attempts may share.

    Given the `replies` that another process got for the same input, it starts no child.
    """

    def __init__(
        self,
        replies: Sequence[bytes] | None = None,
        *,
        seconds: float | None = None,
        memory: int | None = None,
    ) -> None:
        self.seconds, self.memory = (
            seconds or LIMITS.compile_seconds,
            memory or LIMITS.compile_bytes,
        )
        self.left = float(self.seconds)
        self.replies: list[bytes] = []  # JSON: a "result", an "error", or neither past a limit
        self._given = None if replies is None else iter(replies)

    @property
    def limits(self) -> str:
        return f"the limits of {self.seconds:g} s and {self.memory / 1e6:,.0f} MB"

    def run(self, task: str, share: float = 1.0, **arguments: Any) -> Any:
        """`share` is how much of the time that is left this task may take."""
        said = self._ask(task, share, arguments) if self._given is None else next(self._given)
        self.replies.append(said)
        reply = json.loads(said)
        if "error" in reply:
            raise Refused(reply["error"].strip())
        if "result" not in reply:
            raise TooLarge(
                f"It cannot be compiled within {self.limits}. Use smaller counts or less nesting."
            )
        return reply["result"]

    def _ask(self, task: str, share: float, arguments: dict[str, Any]) -> bytes:
        if (seconds := self.left * share) <= 0:
            return b"{}"
        is_free = _AT_ONCE.acquire(blocking=False)
        if not is_free and seconds > _EXPRESS_SECONDS:
            with _EXPRESS:
                before = self.left
                if (said := self._in_a_child(task, _EXPRESS_SECONDS, arguments)) != b"{}":
                    return said
                self.left = before
        if not is_free:
            _AT_ONCE.acquire()
        try:
            return self._in_a_child(task, seconds, arguments)
        finally:
            _AT_ONCE.release()

    def _in_a_child(self, task: str, seconds: float, arguments: dict[str, Any]) -> bytes:
        request = json.dumps({"task": task, "limits": [seconds, self.memory], **arguments}).encode()
        start, patience = time.monotonic(), _PATIENCE * (self.seconds if _HAS_TIMER else seconds)
        try:
            child = subprocess.run(CHILD, input=request, capture_output=True, timeout=patience)
        except subprocess.TimeoutExpired:
            if _HAS_TIMER:
                raise Interrupted("got too little time on this busy machine") from None
            self.left -= seconds
            return b"{}"
        except OSError as error:
            raise Interrupted(f"could not be started ({error.strerror})") from None
        if child.returncode in FROM_OUTSIDE:
            raise Interrupted("was ended from outside")
        if child.returncode:
            self.left -= min(seconds, time.monotonic() - start)
            return b"{}"
        self.left -= float(child.stderr.splitlines()[-1])
        return child.stdout
