"""The recorded runs that the page opens on. `python -m playground.examples` records them again."""

import json
import sys
from typing import Any

from pydantic_core import to_json

from engine import Engine, Recipe, budget_curve, complete, race, read_prompts, tally
from engine.assets import ASSETS
from engine.studies import unconstrained
from playground import recordings

FOLDER = ASSETS / "examples"
PROMPTS = read_prompts(FOLDER / "prompts.jsonl")
CONSTRAINTS = read_prompts(FOLDER / "constraints.json")
TASKS = read_prompts(FOLDER / "tasks.json")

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


def load(name: str) -> recordings.Recording:
    """The trace, then the logits and the mask of the step that it opens on."""
    return recordings.load(FOLDER, name, RECORDINGS[name][1])


def record(engine: Engine, name: str) -> None:
    recipe, position = RECORDINGS[name]
    recordings.record(engine, recipe, FOLDER, name, position)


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
