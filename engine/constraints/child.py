"""The work that input can make unbounded, as a script for a process of its own.

outlines-core aborts its process when memory runs out, and a validator can backtrack for ever.
It reads one JSON request, calls one function of `tasks/`, and writes one JSON reply.
The last line on standard error is the processor time that it took.
"""

import contextlib
import errno
import importlib
import json
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

# A task is named "module.function". Plug-ins may still give these by the function alone.
_RELEASED = {
    "automaton": "regular.automaton",
    "by_regex": "regular.by_regex",
    "by_schema": "schemas.by_schema",
    "grammar": "guidance.grammar",
    "by_lark": "derivations.by_lark",
}


def _task(name: str) -> Callable[..., Any]:
    """Importing the engine takes a second, so its two outer `__init__` files are passed over."""
    here = Path(__file__).parent
    for package, folder in (("engine", here.parent), ("engine.constraints", here)):
        sys.modules[package] = ModuleType(package)
        sys.modules[package].__path__ = [str(folder)]
    module, function = _RELEASED.get(name, name).split(".")
    found: Callable[..., Any] = getattr(
        importlib.import_module(f"engine.constraints.tasks.{module}"), function
    )
    return found


def main() -> None:
    request = json.load(sys.stdin)
    seconds, size = request.pop("limits")
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_PROF, seconds)  # the signal ends it, even in Rust
    with contextlib.suppress(ImportError, ValueError, OSError):  # Windows, and macOS for memory
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_AS, (size, size))
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # numpy reserves memory for each of its threads
    task = _task(request.pop("task"))
    try:
        reply = {"result": task(**request)}
    except (MemoryError, RecursionError):
        sys.exit(1)
    except Exception as error:  # the libraries have no base class in common
        if getattr(error, "errno", None) == errno.ENOMEM or "failed to map" in str(error):
            sys.exit(1)
        reply = {"error": str(error)[:600]}
    print(json.dumps(reply), end="", flush=True)
    print(f"\n{time.process_time()}", file=sys.stderr, flush=True)
    os._exit(0)  # freeing a large parse takes time that nobody needs to wait for


if __name__ == "__main__":
    main()
