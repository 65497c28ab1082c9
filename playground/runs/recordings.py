"""Runs that ship with the app, so that a page has something to show before a model has loaded."""

import functools
import gzip
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from engine import DecodingError, Engine, Recipe, Replay, Trace
from engine.extend import Row
from playground.runs.run import SavedRun

Loaded = tuple[Trace, dict[int, Row], dict[int, Any]]  # with logits and masks, by position
_NAMED = 400  # tokens labelled at the kept step, for use before the tokenizer has loaded


@dataclass(frozen=True)
class Recording:
    folder: Path
    id: str
    recipe: Recipe = field(compare=False)
    position: int | None = None  # the step whose logits are kept, so that its sliders work
    logits_of: str = ""  # the name of the logits' file, where several recordings share one
    companion: str | None = None

    def saved(self) -> SavedRun:
        return _saved(self)

    def load(self) -> Loaded:
        return _load(self)

    def record(self, engine: Engine) -> None:
        logits: dict[int, Row] = {}
        recipe, position = self.recipe, self.position
        engine.run(recipe)  # the first run of a process is slower than the page's will be
        engine.registry.prefix_cache.forget()
        trace = engine.run(recipe, logits)
        if position is not None:
            if position not in logits:
                raise DecodingError(
                    f"The run has {len(trace.choices)} tokens, so it has no step {position} whose "
                    "logits could be kept. The cursor counts steps from 0."
                )
            vocabulary = engine.spec(recipe.model).vocabulary
            best = np.argsort(-logits[position])[:_NAMED].tolist()
            if recipe.constraint:
                masked = Replay(trace, logits, recipe, vocabulary).at(position).columns[1]
                best += np.argsort(-masked)[:_NAMED].tolist()
                np.save(self.folder / f"{self.id}-mask.npy", np.packbits(masked > -np.inf))
            pieces = {**trace.pieces, **{token: vocabulary.piece(token) for token in best}}
            trace = trace.model_copy(update={"pieces": pieces})
            np.save(self.folder / f"{self.logits_of or self.id}.npy", logits[position])
        text = trace.model_dump_json().encode()
        (self.folder / f"{self.id}.json.gz").write_bytes(gzip.compress(text, mtime=0))
        _load.cache_clear()


@functools.cache
def _load(recording: Recording) -> Loaded:
    folder, id, position = recording.folder, recording.id, recording.position
    trace = Trace.model_validate_json(gzip.decompress((folder / f"{id}.json.gz").read_bytes()))
    if position is None:
        return trace, {}, {}
    logits, masks = np.load(folder / f"{recording.logits_of or id}.npy"), {}
    if trace.constraint:
        masks[position] = np.unpackbits(np.load(folder / f"{id}-mask.npy"), count=len(logits))
    return trace, {position: logits}, masks


def _saved(recording: Recording) -> SavedRun:
    trace = recording.load()[0]
    return SavedRun(
        id=recording.id, recipe=trace.recipe, tokens=tuple(trace.tokens), text=trace.text
    )
