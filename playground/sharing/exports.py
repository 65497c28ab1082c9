"""Runs as files: their traces, their steps and their recipes; and traces read back."""

import csv
import io
import pprint
from collections.abc import Sequence

from pydantic import ValidationError

from engine import (
    LIMITS,
    DecodingError,
    Trace,
    as_text,
    decoded,
    known_version,
    parse_json,
    problems,
)


def traces_json(traces: Sequence[Trace]) -> str:
    """One trace as it is, and the lanes of a comparison as a list."""
    texts = [trace.model_dump_json() for trace in traces]
    return texts[0] if len(texts) == 1 else f"[{','.join(texts)}]"


def read_traces(data: bytes) -> list[Trace]:
    given = parse_json(decoded(data, "The file"), "The file")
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
        named = {token for step in trace.steps for token in step.named}
        written = [choice.token for choice in trace.choices if choice.token is not None]
        if not trace.steps or written != trace.tokens or not named <= trace.pieces.keys():
            raise DecodingError("The trace is damaged: its steps do not spell its tokens.")
        traces.append(trace)
    return traces


def steps_csv(traces: Sequence[Trace]) -> str:
    """A row for each token of each run. The last three columns are after the samplers."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(
        [
            "run",
            "position",
            "id",
            "token",
            "bytes",
            "forced",
            "logprob",
            "rank",
            "prob",
            "kept",
            "entropy_bits",
        ]
    )
    for number, trace in enumerate(traces, 1):
        for position, choice in enumerate(trace.choices):
            if choice.token is not None:
                piece, table = trace.pieces[choice.token], choice.table
                token = (choice.token, as_text(piece.label), f"0x{piece.hex}", choice.forced)
                model = (choice.logprob, table.ranks[table.tokens.index(choice.token)])
                after = (choice.prob, table.columns[-1].kept, table.columns[-1].entropy)
                writer.writerow([number, position, *token, *model, *after])
    return file.getvalue()


def snippet(traces: Sequence[Trace]) -> str:
    recipes = [trace.recipe.model_dump(mode="json") for trace in traces]
    return (
        "from engine import Engine\n\n"
        f"recipes = {pprint.pformat(recipes, width=88, sort_dicts=False)}\n"
        "for trace in Engine().compare(recipes):\n    print(trace.text)\n"
    )
