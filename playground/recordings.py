"""Runs that ship with the app, so that a page has something to show before a model has loaded."""

import functools
import gzip
from pathlib import Path
from typing import Any

import numpy as np

from engine import Engine, Recipe, Replay, Trace
from engine.extend import Row

Recording = tuple[Trace, dict[int, Row], dict[int, Any]]  # with logits and masks, by position
_NAMED = 400  # tokens labelled at the kept step, for use before the tokenizer has loaded


@functools.cache
def load(folder: Path, name: str, position: int | None, logits_of: str = "") -> Recording:
    """`position` is the step whose logits were kept, here or with the run `logits_of`."""
    trace = Trace.model_validate_json(gzip.decompress((folder / f"{name}.json.gz").read_bytes()))
    if position is None:
        return trace, {}, {}
    logits, masks = np.load(folder / f"{logits_of or name}.npy"), {}
    if trace.constraint:
        masks[position] = np.unpackbits(np.load(folder / f"{name}-mask.npy"), count=len(logits))
    return trace, {position: logits}, masks


def record(
    engine: Engine,
    recipe: Recipe,
    folder: Path,
    name: str,
    position: int | None,
    logits_of: str = "",
) -> None:
    logits: dict[int, Row] = {}
    engine.run(recipe)  # the first run of a process is slower than the page's will be
    engine.registry.prefix_cache.forget()
    trace = engine.run(recipe, logits)
    if position is not None:
        vocabulary = engine.spec(recipe.model).vocabulary
        best = np.argsort(-logits[position])[:_NAMED].tolist()
        if recipe.constraint:
            masked = Replay(trace, logits, recipe, vocabulary).at(position).columns[1]
            best += np.argsort(-masked)[:_NAMED].tolist()
            np.save(folder / f"{name}-mask.npy", np.packbits(masked > -np.inf))
        pieces = {**trace.pieces, **{token: vocabulary.piece(token) for token in best}}
        trace = trace.model_copy(update={"pieces": pieces})
        np.save(folder / f"{logits_of or name}.npy", logits[position])
    text = trace.model_dump_json().encode()
    (folder / f"{name}.json.gz").write_bytes(gzip.compress(text, mtime=0))
    load.cache_clear()
