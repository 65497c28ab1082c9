"""The libraries that mask tokens, each measured as itself in a child process of its own."""

import base64
import json
import re
import statistics
import subprocess
import tempfile
import threading
import time
import zlib
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Literal

import numpy as np

from engine.constraints.base import Constraint
from engine.constraints.formal import OneOf, Regex
from engine.constraints.pattern import escaped, for_others
from engine.constraints.sandbox import CHILD, FROM_OUTSIDE
from engine.constraints.structured import AnyJson, JsonSchema
from engine.limits import LIMITS
from engine.options import Frozen
from engine.samplers.maths import BoolArray
from engine.vocabulary import Vocabulary

Kind = Literal["schema", "regex"]
Status = Literal["measured", "missing", "refused", "parted", "too_large", "failed"]

# What each library's defaults mean for a schema.
LIBRARIES = {
    "outlines-core": "At most one space between JSON's tokens, and keys in the schema's order.",
    "llguidance": "Any white space, and keys in the schema's order. Forced text gets one spelling.",
    "xgrammar": "Any white space, keys in the schema's order, and no unlisted keys. One thread.",
    "lm-format-enforcer": "Up to 12 white-space characters in a row, keys in any order, and "
    "arrays of up to 20 items.",
}
_FOR_A_PATTERN = {"llguidance": "Forced text gets one spelling.", "xgrammar": "One thread."}
_PATIENCE = 4  # times the limit on compiling, since it also finds every mask
_STARTING_SECONDS = 120  # to import a library and give it the vocabulary
_LOOK_SECONDS = 0.05
# These children live long, so they must not take the places of those that compile.
_AT_ONCE = threading.BoundedSemaphore(2)


class Measurement(Frozen):
    """How one library fared. It gave masks at the first `positions`; `problem` says why no more."""

    name: str
    version: str = ""
    settings: str = ""
    status: Status
    problem: str = ""
    positions: int = 0
    compile_seconds: float | None = None
    median_mask_seconds: float | None = None
    slowest_mask_seconds: float | None = None


@dataclass(frozen=True)
class Masks:
    """A library's masks along a text, with the seconds that each took."""

    measurement: Measurement
    packed: Sequence[str] = ()
    seconds: Sequence[float] = ()

    def at(self, position: int, size: int) -> BoolArray:
        data = zlib.decompress(base64.b64decode(self.packed[position]))
        return np.unpackbits(np.frombuffer(data, np.uint8), count=size).view(np.bool_)


def shared_form(constraint: Constraint | None) -> tuple[Kind, str] | None:
    """`constraint` as a schema or a pattern, the two forms that all the libraries read."""
    match constraint:
        case JsonSchema():
            return "schema", json.dumps(constraint.schema_)
        case AnyJson():
            return "schema", "{}"
        case Regex():
            return "regex", for_others(constraint.pattern)
        case OneOf():
            return "regex", "|".join(map(escaped, constraint.options))
    return None


@dataclass(frozen=True)
class Trial:
    """What each library is given: a constraint, `size` tokens, and an output to follow."""

    kind: Kind
    source: str
    vocabulary: Vocabulary
    size: int
    ends: Sequence[int]
    output: Sequence[int]

    def masks_of(self, name: str) -> Generator[None, None, Masks]:
        """It yields while it waits. Closing it ends the child process."""
        try:
            version = metadata.version(name)
        except metadata.PackageNotFoundError:
            problem = f"It is not installed. Add it with: pip install {name}"
            return Masks(Measurement(name=name, status="missing", problem=problem))
        reply = yield from _in_a_child(self._request(name))
        times = reply.get("times", [])
        measurement = Measurement(
            name=name,
            version=version,
            settings=(LIBRARIES if self.kind == "schema" else _FOR_A_PATTERN).get(name, ""),
            status=reply["status"],
            problem=self._problem(reply["status"], _one_line(reply.get("error", "")), len(times)),
            positions=len(times),
            compile_seconds=reply.get("compile"),
            median_mask_seconds=statistics.median(times) if times else None,
            slowest_mask_seconds=max(times, default=None),
        )
        return Masks(measurement, reply.get("masks", ()), times)

    def _request(self, name: str) -> dict[str, Any]:
        texts = [text.hex() for text in self.vocabulary.texts]
        texts += [""] * (self.size - len(texts))
        for end in self.ends:
            texts[end] = ""
        return {
            "library": name,
            "kind": self.kind,
            "source": self.source,
            "texts": texts,
            "ends": list(self.ends),
            "tokenizer": self._tokenizer_json() if name == "llguidance" else "",
            "output": list(self.output),
            "seconds": _PATIENCE * LIMITS.compile_seconds,
            "size": LIMITS.compile_bytes,
        }

    def _tokenizer_json(self) -> str:
        """llguidance tokenises forced text, so the tokens' bytes are not enough for it."""
        if (backend := getattr(self.vocabulary.tokenizer, "backend_tokenizer", None)) is None:
            return ""
        with self.vocabulary.lock:
            stored = backend.to_str()
        return json.dumps({**json.loads(stored), "padding": None, "truncation": None})

    def _problem(self, status: Status, error: str, positions: int) -> str:
        where = f" at token {positions + 1:,}" if positions else ""
        match status:
            case "refused":
                return f"It refuses this {self.kind}: {error}"
            case "parted":
                piece = self.vocabulary.piece(self.output[positions - 1]).label
                return f"It refuses token {positions:,}, {piece}, so it has no masks after that."
            case "too_large":
                seconds, size = _PATIENCE * LIMITS.compile_seconds, LIMITS.compile_bytes / 1e6
                return f"It ran past the limits of {seconds} s and {size:,.0f} MB{where}."
            case "failed":
                return f"It failed{where}: {error}"
        return ""


def _one_line(error: str) -> str:
    """xgrammar begins its messages with the time and a place in its source."""
    line = " ".join(re.sub(r"^\[[\d:]+\] \S+:\d+: ", "", error).split())
    return line if len(line) <= 240 else f"{line[:239]}…"


def _in_a_child(arguments: dict[str, Any]) -> Generator[None, None, dict[str, Any]]:
    """The reply of `tasks.backends.measure`, which sets its own limits once it has started."""
    seconds = _STARTING_SECONDS + arguments["seconds"]
    request = {"task": "backends.measure", "limits": [seconds, 2**46], **arguments}
    while not _AT_ONCE.acquire(timeout=_LOOK_SECONDS):
        yield
    try:
        with tempfile.TemporaryFile() as asked, tempfile.TemporaryFile() as said:
            asked.write(json.dumps(request).encode())
            asked.seek(0)
            child = subprocess.Popen(CHILD, stdin=asked, stdout=said, stderr=subprocess.DEVNULL)
            try:
                deadline = time.monotonic() + seconds
                while (code := child.poll()) is None and time.monotonic() < deadline:
                    time.sleep(_LOOK_SECONDS)
                    yield
            finally:
                child.kill()
                child.wait()
            said.seek(0)
            reply = json.load(said) if code == 0 else {}
    except OSError as error:
        return {"status": "failed", "error": f"its process could not run ({error.strerror})."}
    finally:
        _AT_ONCE.release()
    if code is None:  # its limit is on processor time, so a busy machine can cause this
        return {"status": "failed", "error": f"it gave no answer in {seconds} s. Try again."}
    if code in FROM_OUTSIDE:
        return {"status": "failed", "error": "something else ended its process. Try again."}
    if "error" in reply:
        return {"status": "refused", "error": reply["error"]}
    return dict(reply.get("result", {"status": "too_large"}))
