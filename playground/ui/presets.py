"""The ready prompts and constraints, and the recipe that the recorded examples start from."""

import functools
import json
from typing import Any

from engine import Recipe, read_prompts
from engine.assets import ASSETS

FOLDER = ASSETS / "examples"
PROMPTS = read_prompts(FOLDER / "prompts.jsonl")
TRANSLATOR = "google-t5/t5-small"
TRANSLATIONS = read_prompts(FOLDER / "translations.jsonl")
CONSTRAINTS = read_prompts(FOLDER / "constraints.json")
STORY = Recipe.model_validate(
    {
        "prompt": PROMPTS[0]["prompt"],
        "seed": 7,
        "chain": [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}],
    }
)


@functools.cache
def studies(name: str) -> dict[str, Any]:
    """What was measured on a recorded example."""
    return dict(json.loads((FOLDER / f"{name}-studies.json").read_bytes()))
