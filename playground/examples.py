"""The recorded runs that the page opens on. `python -m playground.examples` records them again."""

import gzip

import numpy as np

from engine import ASSETS, Engine, Recipe, Row, Trace, read_prompts

FOLDER = ASSETS / "examples"
PROMPTS = read_prompts(FOLDER / "prompts.jsonl")
_NAMED = 400  # tokens labelled at the opening step, for use before the tokenizer has loaded

# For each tab: a recipe, and the position whose full logits are kept.
RECORDINGS = {
    "sample": (
        Recipe.model_validate(
            {
                "prompt": PROMPTS[0]["prompt"],
                "seed": 7,
                "chain": [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}],
            }
        ),
        9,
    ),
}


def load(name: str) -> tuple[Trace, dict[int, Row]]:
    trace = Trace.model_validate_json(gzip.decompress((FOLDER / f"{name}.json.gz").read_bytes()))
    return trace, {RECORDINGS[name][1]: np.load(FOLDER / f"{name}.npy")}


def record(engine: Engine, name: str) -> None:
    recipe, position = RECORDINGS[name]
    logits: dict[int, Row] = {}
    engine.run(recipe)  # the first run of a process is slower than the page's will be
    engine.shelf.prefixes.forget()
    trace = engine.run(recipe, logits)
    vocabulary = engine.card(recipe.model).vocabulary
    best = np.argsort(-logits[position])[:_NAMED].tolist()
    pieces = {**trace.pieces, **{token: vocabulary.piece(token) for token in best}}
    text = trace.model_copy(update={"pieces": pieces}).model_dump_json()
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(text.encode(), mtime=0))
    np.save(FOLDER / f"{name}.npy", logits[position])


if __name__ == "__main__":
    recorder = Engine("cpu")
    for example in RECORDINGS:
        record(recorder, example)
