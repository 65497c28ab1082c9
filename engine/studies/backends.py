"""A run's constraint under four libraries: their times, and the tokens on which they disagree."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

import numpy as np
from pydantic import InstanceOf

from engine.constraints.backends import LIBRARIES, Masks, Measurement, Trial, shared_form
from engine.constraints.mask import Mask
from engine.errors import DecodingError, validated
from engine.options import Frozen
from engine.records.recipe import scoring
from engine.records.trace import Trace
from engine.runtime.engine import Engine
from engine.samplers.maths import Array, BoolArray, Row, softmax
from engine.samplers.stage import Context
from engine.studies.base import Study
from engine.vocabulary import Vocabulary

THIS_RUN = "this run"  # the name of the mask that the run itself used
BACKENDS_NEED = "Comparing backends needs a JSON Schema, any JSON, a regex or a choice."
_LISTED = 8


class DisputedToken(Frozen):
    token: int
    label: str
    prob: float  # under the model alone
    allowed_by: tuple[str, ...]


class Disagreement(Frozen):
    """One position. A library that gave no mask here is not named."""

    allowed: dict[str, int]  # how many tokens each mask allows
    seconds: dict[str, float]
    disputed: int  # tokens that some masks allow and others do not
    disputed_prob: float
    tokens: tuple[DisputedToken, ...]  # the likeliest of those, and the one that was written


class BackendComparison(Frozen):
    backends: tuple[Measurement, ...]
    positions: tuple[Disagreement, ...]


@validated
def compare_backends(
    engine: Engine,
    trace: Trace,
    logits: InstanceOf[Mapping] | None = None,  # type: ignore[type-arg]
    backends: Sequence[str] = tuple(LIBRARIES),
) -> Study[BackendComparison]:
    """Have each library compile the constraint of `trace`, and find its mask at every position.

    `logits` are those that the run stored. If any is missing, the model reads the text again.
    """
    recipe, count = trace.recipe, len(trace.choices)
    if (form := shared_form(recipe.constraint)) is None:
        raise DecodingError(BACKENDS_NEED, "constraint")
    if unknown := [name for name in backends if name not in LIBRARIES]:
        message = f"Unknown backend {unknown[0]!r}. Choose from: {', '.join(LIBRARIES)}."
        raise DecodingError(message, "backends")
    if not (count and trace.end_tokens):
        raise DecodingError("This needs a run with a token, by a model with an end token.", "trace")
    if trace.opening.lead:
        cause = "token healing" if trace.opening.healed else "this model's leading space"
        message = f"The libraries cannot be compared, since they know nothing of {cause}."
        raise DecodingError(message, "trace")
    spec, names = engine.spec(recipe.model), list(dict.fromkeys(backends))
    vocabulary, size = spec.vocabulary, max(spec.width, len(spec.vocabulary))
    trial = Trial(*form, vocabulary, size, trace.end_tokens, trace.tokens[: count - 1])

    found: dict[str, Masks] = {}
    for name in names:
        with closing(trial.masks_of(name)) as waiting:
            try:
                while True:
                    next(waiting)
                    yield len(found) / (len(names) + 1)
            except StopIteration as end:
                found[name] = end.value

    mask, positions = Mask.of(recipe.constraint), list[Disagreement]()
    assert mask is not None
    for position, row in enumerate(_model_logits(engine, trace, logits or {})):
        at = Context((), tuple(trace.tokens[:position]), 0, tuple(trace.end_tokens), vocabulary)
        reached = {name: each for name, each in found.items() if position < len(each.packed)}
        masks = {name: each.at(position, size) for name, each in reached.items()}
        positions.append(
            _disagreement(
                {THIS_RUN: mask.allowed(at, size), **masks},
                {name: each.seconds[position] for name, each in reached.items()},
                np.pad(softmax(row.astype(np.float64)), (0, size - len(row))),
                trace.tokens[position : position + 1],
                vocabulary,
            )
        )
        yield (len(names) + position / count) / (len(names) + 1)
    measurements = tuple(each.measurement for each in found.values())
    return BackendComparison(backends=measurements, positions=tuple(positions))


def _model_logits(engine: Engine, trace: Trace, stored: Mapping[int, Row]) -> Iterator[Row]:
    """A row for each of the trace's choices."""
    recipe, count = trace.recipe, len(trace.choices)
    shape = (engine.spec(recipe.model).width,)
    rows = [stored.get(position) for position in range(count)]
    usable = [row for row in rows if isinstance(row, np.ndarray) and row.shape == shape]
    if len(usable) == count and not recipe.strategy.replaces_logits:
        yield from usable
        return
    text = [*trace.tokens, 0][:count]  # at a dead end any token will do
    plain = recipe.replace(chain=(), constraint=None, strategy={"type": "sample"})
    read = dict[int, Row]()
    plan = engine.plan(scoring(text, plain), trace.prompt_tokens)
    with engine.start([(plan, read)])[0] as stream:
        for step in stream:
            yield read.pop(step.position)


def _disagreement(
    masks: dict[str, BoolArray],
    seconds: dict[str, float],
    probs: Array,
    written: Sequence[int],
    vocabulary: Vocabulary,
) -> Disagreement:
    votes = np.sum(list(masks.values()), axis=0)
    disputed = np.flatnonzero((votes > 0) & (votes < len(masks)))
    likeliest_first = disputed[np.argsort(-probs[disputed], kind="stable")]
    listed = likeliest_first[:_LISTED].tolist()
    listed += [token for token in written if token in disputed and token not in listed]
    return Disagreement(
        allowed={name: int(mask.sum()) for name, mask in masks.items()},
        seconds=seconds,
        disputed=len(disputed),
        disputed_prob=min(1.0, float(probs[disputed].sum())),
        tokens=tuple(
            DisputedToken(
                token=token,
                label=vocabulary.piece(token).label,
                prob=float(probs[token]),
                allowed_by=tuple(name for name, mask in masks.items() if mask[token]),
            )
            for token in listed
        ),
    )
