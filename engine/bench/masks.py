"""What constraints cost, and how many real schemas they get right."""

import json
import random
import statistics
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from engine.assets import ASSETS
from engine.constraints.base import Constraint, forget_compiled
from engine.constraints.mask import Mask
from engine.errors import DecodingError
from engine.files import parse_json, read_text
from engine.models.hub import Progress
from engine.prompts import read_prompts
from engine.records.recipe import Recipe
from engine.records.trace import Trace
from engine.runtime.engine import Engine
from engine.samplers.chain import Chain
from engine.samplers.maths import Row
from engine.samplers.stage import Context
from engine.samplers.table import tabulate
from engine.vocabulary import Vocabulary

LARGE = 150_000
_TURNS = 3
_CHAIN = [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}]
_ONE_FOR_EACH_BACKEND = (
    {"type": "regex", "pattern": "a"},
    {"type": "json_schema", "schema": {}},
    {"type": "grammar", "text": 'root ::= "(" root? ")"', "syntax": "gbnf"},
)


def enlarged(tokenizer: Any, size: int = LARGE) -> Any:
    """A byte-level BPE with more tokens, each two of its own joined. Its ids keep their meaning."""
    from tokenizers import Tokenizer
    from transformers import PreTrainedTokenizerFast

    stored, chance = json.loads(tokenizer.backend_tokenizer.to_str()), random.Random(0)
    ids = stored["model"]["vocab"]
    for token in stored["added_tokens"]:
        ids.setdefault(token["content"], token["id"])
    common = list(ids)[len(stored["added_tokens"]) : 6000]
    while len(ids) < size:
        ids.setdefault(chance.choice(common) + chance.choice(common), len(ids))
    backend = Tokenizer.from_str(json.dumps(stored))
    return PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token=tokenizer.eos_token,
        chat_template=tokenizer.chat_template,
    )


def costs(engine: Engine, model: str, progress: Progress) -> dict[str, Any]:
    """Each ready example from cold, on the model's vocabulary and on a synthetic large one."""
    engine.load(model, progress)
    base = engine.spec(model).vocabulary
    vocabularies = {len(each): each for each in (base, Vocabulary(enlarged(base.tokenizer)))}
    rows, report = read_prompts(ASSETS / "examples" / "constraints.json"), {}
    for vocabulary in vocabularies.values():  # indexing it is a part of loading a tokenizer
        for warming in _ONE_FOR_EACH_BACKEND:
            Constraint.parse(warming).compiled().language.next_tokens(vocabulary, ())
    for number, row in enumerate(rows):
        progress(row["title"], number / len(rows))
        fields = {name: row[name] for name in ("prompt", "constraint", "max_tokens")}
        recipe, logits = (
            Recipe.model_validate({**fields, "model": model, "seed": 7, "chain": _CHAIN}),
            dict[int, Row](),
        )
        trace = engine.run(recipe, logits)
        plain = engine.run(
            recipe.replace(
                constraint=None,
                prefix=trace.tokens[:-1][:8],
                max_tokens=20,
                chain=[*_CHAIN, {"type": "min_tokens", "n": 20}][::-1],
            )
        )
        step = 1 / (plain.tokens_per_second or 1)
        assert trace.constraint is not None
        assert trace.constraint.validity is not None
        report[row["title"]] = {
            "backend": trace.constraint.backend,
            "output": trace.constraint.validity.status,
            "plain_step_ms": round(1000 * step, 1),
            **{
                f"{size} tokens": _median_cost(trace, logits, each, step)
                for size, each in vocabularies.items()
            },
        }
    return report


def _median_cost(
    trace: Trace, logits: dict[int, Row], vocabulary: Vocabulary, step: float
) -> dict[str, float]:
    """Each turn starts from cold. A text has few tokens, so one pause would decide its mean."""
    turns = [_cost(trace, logits, vocabulary, step) for _ in range(_TURNS)]
    return {name: statistics.median(turn[name] for turn in turns) for name in turns[0]}


def _cost(
    trace: Trace, logits: dict[int, Row], vocabulary: Vocabulary, step: float
) -> dict[str, float]:
    """The mask's cost is that of a step's chain and record with it, less that without it."""
    forget_compiled()
    start = time.perf_counter()
    mask = Mask.of(trace.recipe.constraint)
    context = Context(tuple(trace.prompt_tokens), (), 7, tuple(trace.end_tokens), vocabulary)
    assert mask is not None
    mask.allowed(context, len(vocabulary))
    compiled, added, alone = time.perf_counter() - start, [], []
    for position, row in logits.items():
        wide = np.resize(row, max(len(row), len(vocabulary)))
        at = replace(context, output=tuple(trace.tokens[:position]))
        precise, times = wide.astype(np.float64), [time.perf_counter()]
        allowed = mask.allowed(at, len(wide))
        times.append(time.perf_counter())
        left = np.where(allowed, precise, -np.inf)  # the chain's time counts this
        times.append(time.perf_counter())
        mask.language.narrowed(vocabulary, precise, left)
        times.append(time.perf_counter())
        ready = mask.model_copy(update={"known": {position: allowed}})
        for first in (ready, None):
            tabulate(
                Chain.start(
                    trace.recipe.chain, replace(at, vocabulary=None), len(wide), first
                ).apply(wide)
            )
            times.append(time.perf_counter())
        finding, _, narrowing, masked, unmasked = np.diff(times)
        alone.append(finding + narrowing)
        added.append(finding + narrowing + masked - unmasked)
    return {
        "compile_s": round(compiled, 2),
        "mask_ms": round(1000 * statistics.fmean(alone), 2),
        "added_to_a_step": round(statistics.fmean(added) / step, 3),
    }


def coverage(path: Path, progress: Progress) -> dict[str, Any]:
    """Each line holds a `schema`, and `instances` with `data` and `valid`."""
    lines = [(n, line) for n, line in enumerate(read_text(path).split("\n"), 1) if line.strip()]
    counts, misses = Counter[str](schemas=len(lines), right=0, invalid_accepted=0), {}
    for number, line in lines:
        progress("Checking", number / len(lines))
        row = parse_json(line, str(path), number)
        try:
            schema, cases = (
                row["schema"],
                [(each["data"], each["valid"]) for each in row["instances"]],
            )
        except (KeyError, TypeError):
            raise DecodingError(
                f"{path}, line {number}: expected a schema and instances with data and valid."
            ) from None
        name = row.get("name", f"line {number}")
        try:
            compiled = Constraint.parse({"type": "json_schema", "schema": schema}).compiled()
        except ValueError as error:
            misses[name] = f"Refused. {error}"
            continue
        counts[compiled.backend] += 1
        for data, valid in cases:
            result = compiled.language.check(
                json.dumps(data, separators=(",", ":"), ensure_ascii=False)
            )
            counts["invalid_accepted"] += result.accepted and not valid
            if result.accepted != valid:
                misses.setdefault(name, result.message)
        counts["right"] += name not in misses
    return {**counts, "misses": misses}
