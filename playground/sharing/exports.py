"""Runs as files: their traces, their steps and their recipes; and traces read back."""

import csv
import gzip
import io
import os
import pprint
import zlib
from collections.abc import Iterator, Sequence

from pydantic import BaseModel, ValidationError

from engine import LIMITS, DecodingError, Trace, __version__, problems
from engine.files import decoded, parse_json
from engine.options import Option
from engine.records import TOKEN_COLUMNS, known_version, token_rows
from engine.studies import as_text


def traces_json(traces: Sequence[Trace]) -> str:
    """One trace as it is, and the lanes of a comparison as a list. It is known to open again."""
    texts = [trace.model_dump_json() for trace in traces]
    text = texts[0] if len(texts) == 1 else f"[{','.join(texts)}]"
    data = text.encode()
    # The browser compresses a file that it opens, at least as well as the quickest level does.
    sent = len(data) if len(data) <= LIMITS.file_bytes else len(gzip.compress(data, 1))
    if len(data) > LIMITS.trace_bytes or sent > LIMITS.file_bytes:
        raise DecodingError(
            f"This trace takes {len(data):,} bytes, and would be too large to open again. Save "
            "fewer or shorter runs, or copy a link."
        )
    return text


def unpacked(packed: bytes) -> bytes:
    """A file that was compressed with gzip. One byte past the limit is enough to refuse it."""
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(packed)).read(LIMITS.trace_bytes + 1)
    except (OSError, EOFError, zlib.error):
        raise DecodingError("The file is damaged: it cannot be unpacked as gzip.") from None


def read_traces(data: bytes) -> list[Trace]:
    given = parse_json(decoded(data, "The file", LIMITS.trace_bytes), "The file")
    listed = given if isinstance(given, list) else [given]
    if not 0 < len(listed) <= LIMITS.lanes or not all(
        isinstance(each, dict) and "steps" in each for each in listed
    ):
        raise DecodingError(f"The file holds neither a trace nor a list of up to {LIMITS.lanes}.")
    traces = []
    for each in listed:
        known_version(each.get("version"), "trace")
        try:
            trace = Trace.model_validate(each)
        except ValidationError as error:
            field, message = problems(error)[0]
            raise DecodingError(f"The trace cannot be opened. At {field}: {message}") from None
        trace.check()
        if not trace.steps:
            raise DecodingError("The trace holds no steps, so there is nothing to show.")
        if not _has_its_strategys_steps(trace):
            raise DecodingError("The trace is damaged: its steps are not those of its strategy.")
        traces.append(trace)
    return traces


def _has_its_strategys_steps(trace: Trace) -> bool:
    kind, chosen = trace.recipe.strategy.step_detail, trace.steps[len(trace.recipe.prefix) :]
    if kind is None:
        return True
    # A draft needs a token to start from, so there the first step is a plain one.
    return all(isinstance(step.detail, kind) for step in chosen[1 if kind.verifies_draft else 0 :])


def steps_csv(traces: Sequence[Trace]) -> str:
    """A row for each token of each run. From `prob` on, the columns are after the samplers."""
    file = io.StringIO()
    columns = ["run", *("bytes" if name == "text" else name for name in TOKEN_COLUMNS)]
    writer = csv.DictWriter(file, columns, extrasaction="ignore")
    writer.writeheader()
    for number, trace in enumerate(traces, 1):
        for row in token_rows(trace.choices, trace.pieces, trace.opening.lead):
            token = {"token": as_text(row["token"]), "bytes": f"0x{trace.pieces[row['id']].hex}"}
            writer.writerow({**row, **token, "run": number})
    return file.getvalue()


def snippet(traces: Sequence[Trace]) -> str:
    """A run that was stopped is cut to the length that it reached."""
    recipes = [trace.recipe.model_dump(mode="json") for trace in traces]
    for recipe, trace in zip(recipes, traces, strict=True):
        if trace.finish == "cancelled" and trace.recipe.strategy.given_text is None:
            recipe["max_tokens"] = max(1, len(trace.tokens), len(trace.recipe.prefix))
    names, setup, settings = ["Engine"], [], ""
    if served := next((trace.model for trace in traces if trace.model.top), None):
        server = {
            "name": served.name,
            "model": "ITS TOKENIZER",
            "url": "http://ITS-ADDRESS",
            "top": served.top,
        }
        names.append("Server")
        setup.append(f"server = Server(**{server!r})  # fill these in")
        settings = "servers=[server]"
    if plugins := sorted({kind for trace in traces for kind in _plugin_types(trace.recipe)}):
        setup.append(f"# These come from plug-ins: {plugins!r}. Load each file first:")
        setup.append('# from engine import load_plugin; load_plugin("ITS FILE.py")')
    printed = "trace.verdict.message" if all(trace.verdict for trace in traces) else "trace.text"
    lines = [
        *_installation(),
        f"from engine import {', '.join(names)}",
        "",
        *setup,
        f"recipes = {pprint.pformat(recipes, width=88, sort_dicts=False)}",
        f"for trace in Engine({settings}).compare(recipes):",
        f"    print({printed})",
    ]
    return "\n".join(lines) + "\n"


def _installation() -> list[str]:
    space = os.environ.get("SPACE_ID")
    source = f"https://huggingface.co/spaces/{space}" if space else "the project's repository"
    return [
        f"# `engine` is part of Decoding Playground {__version__}, for Python 3.11 or newer.",
        f"# It is not on PyPI. Clone {source}, and in that folder run:",
        "#     pip install .",
    ]


def _plugin_types(option: object) -> Iterator[str]:
    """Those in a recipe, at any depth."""
    if isinstance(option, Option) and not option.is_built_in():
        yield option.type
    if isinstance(option, BaseModel | tuple):
        for inner in vars(option).values() if isinstance(option, BaseModel) else option:
            yield from _plugin_types(inner)
