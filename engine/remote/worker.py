"""The worker's side: it takes an order, and yields what happens."""

import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import chain, zip_longest

from pydantic import ValidationError

from engine.accounts import Claim
from engine.errors import DecodingError, problems, validated
from engine.records.recipe import Recipe
from engine.remote.messages import Delta, Failed, Lane, Loaded, Message, WorkOrder
from engine.runtime.engine import Engine
from engine.runtime.plan import Plan
from engine.runtime.stream import Stream
from engine.samplers.maths import Row


@validated
def serve(engine: Engine, order: WorkOrder) -> Generator[Message, None, None]:
    """Carry out `order` on `engine`. A run that fails gives a message, and raises nothing."""
    try:
        if "load" in order:
            yield Loaded(info=engine.load(order["load"]).model_dump_json())
        else:
            yield from _run(engine, order["lanes"])
    except (DecodingError, ValidationError) as error:
        field, message = problems(error)[0]
        yield Failed(error=(message, field))
    except Exception as error:
        logging.getLogger(__name__).exception("A run failed")
        yield Failed(error=(f"The worker failed with {type(error).__name__}: {error}"[:300], ""))


def _run(engine: Engine, lanes: list[Lane]) -> Iterator[Delta]:
    runs: list[tuple[Plan, dict[int, Row] | None]] = []
    for lane in lanes:
        recipe = Recipe.model_validate_json(lane["recipe"])
        if recipe.constraint is not None:
            recipe.constraint.compiled(lane["replies"])
        runs.append((engine.plan(recipe, lane["prompt"]), {} if lane["logits"] else None))
    with ExitStack() as running:
        with Claim().active():  # the calls that a worker serves at once share it fairly
            streams = [running.enter_context(stream) for stream in engine.start(runs)]
        deltas = [_deltas(lane, stream, runs[lane][1]) for lane, stream in enumerate(streams)]
        for turn in zip_longest(*deltas):
            yield from filter(None, turn)


def _deltas(lane: int, stream: Stream, logits: dict[int, Row] | None) -> Iterator[Delta]:
    steps = passes = 0
    # One more turn after the last step, for a run that ends without taking one.
    for taken, _ in enumerate(chain(stream, [None])):
        if taken < steps:  # the scheduler had run ahead, so the last message held this step
            continue
        delta = stream.delta(steps, passes)
        steps, passes = steps + len(delta.steps), passes + len(delta.timeline)
        rows = {}
        if logits is not None:
            # A strategy that may return to a text that it took back needs that text's rows again.
            take = logits.pop if delta.recipe.strategy.resumable else logits.get
            first = min((step.position for step in delta.steps), default=len(delta.tokens))
            for position in range(
                first, len(delta.tokens) + (1 if delta.finish == "dead_end" else 0)
            ):
                if (row := take(position, None)) is not None:
                    rows[position] = row.astype("float32").tobytes()
        yield Delta(lane=lane, news=delta.model_dump_json(), logits=rows)
        if delta.finish:
            return
