"""Every bound on input and on caches. `PLAYGROUND_MAX_<NAME>` in the environment changes one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import PurePath
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from engine.errors import DecodingError, quoted

MB = 1_000_000
_ON_A_SPACE = {
    "prompt_tokens": 2048,
    "output_tokens": 512,
    "sweep_runs": 240,
    "running_bytes": 800 * MB,
    "search_tokens": 12_000,
}


@dataclass
class Limits:
    prompt_tokens: int | None = None  # None: the model's context is the only bound
    output_tokens: int | None = None
    source_tokens: int = 4096  # an encoder reads them all at once, in memory that grows as n²
    text_bytes: int = 200_000
    file_bytes: int = 20 * MB
    upload_bytes: int = 1 * MB  # of a file that the browser keeps with the visitor's work
    stages: int = 32
    stop_strings: int = 32
    lanes: int = 6
    beams: int = 16
    particles: int = 256
    candidates: int = 32
    future_nodes: int = 200
    sweep_runs: int | None = None
    draft_nodes: int = 64
    running_jobs: int = 8
    waiting_jobs: int = 256
    running_bytes: int | None = None  # of the runs under way; past it, the large ones take turns
    search_tokens: int | None = None  # in the KV cache of one run with several beams or particles
    schema_depth: int = 64
    compile_seconds: int = 5
    compile_bytes: int = 1000 * MB
    child_processes: int = 6  # that compile or check constraints at one time
    mask_milliseconds: int = 1000  # for all the masks of one step
    grammar_edges: int = 200_000
    automaton_states: int = 12_000
    enumerated_texts: int = 1000
    enumerated_bytes: int = 100  # of one of those texts
    enumerated_nodes: int = 2000
    constraint_bytes: int = 128 * MB
    model_bytes: int | None = None  # None: whatever memory is free
    prefix_bytes: int = 256 * MB
    logit_bytes: int = 256 * MB
    trace_bytes: int = 128 * MB

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Limits":
        public = "SPACE_ID" in environment
        limits = cls(**_ON_A_SPACE) if public else cls()
        for field in fields(cls):
            name = f"PLAYGROUND_MAX_{field.name.upper()}"
            if value := environment.get(name, "").strip():
                if not value.isdecimal() or int(value) == 0:
                    raise DecodingError(f"{name} must be a whole number above 0; got {value!r}.")
                setattr(limits, field.name, int(value))
        return limits


LIMITS = Limits.from_environment(os.environ)


def at_most(count: int, limit: int | None, what: str, field: str = "") -> None:
    """Refuse `count` of `what` when that is over `limit`."""
    if limit is not None and count > limit:
        raise DecodingError(f"{count:,} {what} is over the limit of {limit:,}.", field)


def bounded_text(text: str) -> str:
    if not isinstance(text, str):
        raise DecodingError(f"Expected text; got {quoted(text)}.")
    try:
        size = len(text.encode())
    except UnicodeEncodeError as error:
        raise DecodingError(f"Character {error.start + 1} is not valid Unicode.") from None
    at_most(size, LIMITS.text_bytes, "bytes of text")
    return text


Text = Annotated[str, AfterValidator(bounded_text)]
# A model's name may be given as a path.
ModelName = Annotated[
    Text, BeforeValidator(lambda name: str(name) if isinstance(name, PurePath) else name)
]
