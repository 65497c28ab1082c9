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
        kind, own = trace.recipe.strategy.type, trace.steps[len(trace.recipe.prefix) :]
        if any(
            bool(s.search) != (kind == "beam") or (s.round and kind != "speculative") for s in own
        ):
            raise DecodingError("The trace is damaged: its steps are not those of its strategy.")
        traces.append(trace)
    return traces


def steps_csv(traces: Sequence[Trace]) -> str:
    """A row for each token of each run. From `prob` on, the columns are after the samplers."""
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
            "approximate",
        ]
    )
    for number, trace in enumerate(traces, 1):
        for position, choice in enumerate(trace.choices):
            if choice.token is not None:
                piece, table = trace.pieces[choice.token], choice.table
                token = (choice.token, as_text(piece.label), f"0x{piece.hex}", choice.forced)
                model = (choice.logprob, table.ranks[table.tokens.index(choice.token)])
                last = table.columns[-1]
                after = (choice.prob, last.kept, last.entropy, last.approximate)
                writer.writerow([number, position, *token, *model, *after])
    return file.getvalue()


def snippet(traces: Sequence[Trace]) -> str:
    """A run that was stopped is cut to the length that it reached."""
    recipes = [trace.recipe.model_dump(mode="json") for trace in traces]
    for recipe, trace in zip(recipes, traces, strict=True):
        if trace.finish == "cancelled":
            recipe["max_tokens"] = max(1, len(trace.tokens), len(trace.recipe.prefix))
    servers = [
        {"name": name, "model": "ITS TOKENIZER", "url": "http://ITS-ADDRESS", "top": top}
        for name, top in {trace.model.name: trace.model.top for trace in traces}.items()
        if top
    ]
    return (
        f"from engine import Engine{', Server' * bool(servers)}\n\n"
        + "".join(f"server = Server(**{server!r})  # fill these in\n" for server in servers[:1])
        + f"recipes = {pprint.pformat(recipes, width=88, sort_dicts=False)}\n"
        f"for trace in Engine({'servers=[server]' * bool(servers)}).compare(recipes):\n"
        "    print(trace.text)\n"
    )
