"""The recorded runs that the page opens on. `python -m playground.examples` records them again."""

import gzip
import json
import sys
from typing import Any

import numpy as np
from pydantic_core import to_json

from engine import (
    ASSETS,
    Engine,
    Recipe,
    Replay,
    Row,
    Trace,
    budget_curve,
    complete,
    race,
    read_prompts,
    tally,
    unconstrained,
)

FOLDER = ASSETS / "examples"
PROMPTS = read_prompts(FOLDER / "prompts.jsonl")
CONSTRAINTS = read_prompts(FOLDER / "constraints.json")
TASKS = read_prompts(FOLDER / "tasks.json")
_NAMED = 400  # tokens labelled at the opening step, for use before the tokenizer has loaded

_STORY = Recipe.model_validate(
    {
        "prompt": PROMPTS[0]["prompt"],
        "seed": 7,
        "chain": [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}],
    }
)
_SCHEMA = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "mood": {"enum": ["calm", "eerie"]}},
    "required": ["title", "mood"],
    "additionalProperties": False,
}
OPENING_STEP = 4
OPENING_ROUND = 15

# For each tab: a recipe, and the position whose full logits are kept, if a slider needs them.
RECORDINGS: dict[str, tuple[Recipe, int | None]] = {
    "sample": (_STORY, 9),
    "compare-greedy": (_STORY.replace(chain=[], strategy={"type": "greedy"}), None),
    "compare-beam": (_STORY.replace(chain=[], strategy={"type": "beam"}), None),
    "compare-nucleus": (_STORY, None),
    "compare-min-p": (
        _STORY.replace(chain=[{"type": "temperature", "value": 1.5}, {"type": "min_p", "p": 0.1}]),
        None,
    ),
    "beam": (_STORY.replace(strategy={"type": "beam"}), None),
    "beam-greedy": (_STORY.replace(strategy={"type": "greedy"}), None),
    "constrain": (_STORY.replace(constraint={"type": "json_schema", "schema": _SCHEMA}), 18),
    "speculate": (_STORY.replace(strategy={"type": "speculative"}), None),
}


def studies(name: str) -> dict[str, Any]:
    """What was measured on an example."""
    return dict(json.loads((FOLDER / f"{name}-studies.json").read_bytes()))


def load(name: str) -> tuple[Trace, dict[int, Row], dict[int, Any]]:
    """The trace, then the logits and the mask of the step that it opens on."""
    trace = Trace.model_validate_json(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    if (position := RECORDINGS[name][1]) is None:
        return trace, {}, {}
    logits, masks = np.load(FOLDER / f"{name}.npy"), {}
    if trace.constraint:
        masks[position] = np.unpackbits(np.load(FOLDER / f"{name}-mask.npy"), count=len(logits))
    return trace, {position: logits}, masks


def record(engine: Engine, name: str) -> None:
    recipe, position = RECORDINGS[name]
    logits: dict[int, Row] = {}
    engine.run(recipe)  # the first run of a process is slower than the page's will be
    engine.shelf.prefixes.forget()
    trace = engine.run(recipe, logits)
    if position is not None:
        vocabulary = engine.card(recipe.model).vocabulary
        best = np.argsort(-logits[position])[:_NAMED].tolist()
        if recipe.constraint:
            masked = Replay(trace, logits, recipe, vocabulary).at(position).columns[1]
            best += np.argsort(-masked)[:_NAMED].tolist()
            np.save(FOLDER / f"{name}-mask.npy", np.packbits(masked > -np.inf))
        pieces = {**trace.pieces, **{token: vocabulary.piece(token) for token in best}}
        trace = trace.model_copy(update={"pieces": pieces})
        np.save(FOLDER / f"{name}.npy", logits[position])
    (FOLDER / f"{name}.json.gz").write_bytes(
        gzip.compress(trace.model_dump_json().encode(), mtime=0)
    )


def record_studies(engine: Engine, name: str) -> None:
    trace = load(name)[0]
    if trace.constraint:
        found = dict(complete(unconstrained(engine, trace.recipe)))
    elif rounds := [step for step in trace.steps if step.round]:
        found = {
            "race": complete(race(engine, trace.recipe)),
            "curve": complete(budget_curve(engine, trace.recipe)),
            "tally": complete(tally(engine, trace, rounds[0])),
        }
    else:
        return
    (FOLDER / f"{name}-studies.json").write_bytes(to_json(found) + b"\n")


if __name__ == "__main__":
    recorder = Engine("cpu")
    for example in sys.argv[1:] or RECORDINGS:
        record(recorder, example)
        record_studies(recorder, example)
