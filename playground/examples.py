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
    Row,
    Trace,
    budget_curve,
    complete,
    race,
    read_prompts,
    tally,
)

FOLDER = ASSETS / "examples"
PROMPTS = read_prompts(FOLDER / "prompts.jsonl")
_NAMED = 400  # tokens labelled at the opening step, for use before the tokenizer has loaded

_STORY = Recipe.model_validate(
    {
        "prompt": PROMPTS[0]["prompt"],
        "seed": 7,
        "chain": [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}],
    }
)
OPENING_ROUND = 15

# For each tab: a recipe, and the position whose full logits are kept, if a slider needs them.
RECORDINGS: dict[str, tuple[Recipe, int | None]] = {
    "sample": (_STORY, 9),
    "speculate": (_STORY.replace(strategy={"type": "speculative"}), None),
}


def studies() -> dict[str, Any]:
    """The race, the budget curve and the tally of the speculative example."""
    return dict(json.loads((FOLDER / "studies.json").read_bytes()))


def load(name: str) -> tuple[Trace, dict[int, Row]]:
    trace = Trace.model_validate_json(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    position = RECORDINGS[name][1]
    return trace, {} if position is None else {position: np.load(FOLDER / f"{name}.npy")}


def record(engine: Engine, name: str) -> None:
    recipe, position = RECORDINGS[name]
    logits: dict[int, Row] = {}
    engine.run(recipe)  # the first run of a process is slower than the page's will be
    engine.shelf.prefixes.forget()
    trace = engine.run(recipe, logits)
    if position is not None:
        vocabulary = engine.card(recipe.model).vocabulary
        best = np.argsort(-logits[position])[:_NAMED].tolist()
        pieces = {**trace.pieces, **{token: vocabulary.piece(token) for token in best}}
        trace = trace.model_copy(update={"pieces": pieces})
        np.save(FOLDER / f"{name}.npy", logits[position])
    (FOLDER / f"{name}.json.gz").write_bytes(
        gzip.compress(trace.model_dump_json().encode(), mtime=0)
    )


def record_studies(engine: Engine) -> None:
    trace = load("speculate")[0]
    step = next(step for step in trace.steps if step.round)
    found = {
        "race": complete(race(engine, trace.recipe)),
        "curve": complete(budget_curve(engine, trace.recipe)),
        "tally": complete(tally(engine, trace, step)),
    }
    (FOLDER / "studies.json").write_bytes(to_json(found) + b"\n")


if __name__ == "__main__":
    recorder = Engine("cpu")
    for example in sys.argv[1:] or RECORDINGS:
        record(recorder, example)
        if example == "speculate":
            record_studies(recorder)
