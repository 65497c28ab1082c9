"""The far side: it takes an order, and yields what happens.

An order is `{"load": model}`, or `{"lanes": [...]}` for runs that share their passes. A message
is `{"info": json}`, `{"error": (message, field)}`, or a lane's `{"lane", "news", "logits"}`.
"""

import logging
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import zip_longest
from typing import Any

from pydantic import ValidationError

from engine.api import Engine
from engine.errors import DecodingError, problems
from engine.loop import Stream
from engine.plan import Plan
from engine.recipe import Recipe
from engine.samplers.maths import Row

Plain = dict[str, Any]  # text, bytes, numbers and lists of them


def lane(plan: Plan, prefix: tuple[int, ...], logits: bool) -> Plain:
    """A run for an order. Its constraint has been vetted here, so the worker starts no child."""
    recipe, rule = plan.recipe.model_copy(update={"prefix": prefix}), plan.recipe.constraint
    return {
        "recipe": recipe.model_dump_json(),
        "prompt": list(plan.start.chain.context.prompt),
        "replies": list(rule.compiled().replies) if rule else [],
        "logits": logits,
    }


def serve(engine: Engine, order: Plain) -> Generator[Plain, None, None]:
    """Errors are messages too: across a boundary an exception may lose its words."""
    try:
        if "load" in order:
            yield {"info": engine.load(order["load"]).model_dump_json()}
        else:
            yield from _run(engine, order["lanes"])
    except (DecodingError, ValidationError) as error:
        field, message = problems(error)[0]
        yield {"error": (message, field)}
    except Exception as error:
        logging.getLogger(__name__).exception("A run failed")
        yield {"error": (f"The worker failed with {type(error).__name__}: {error}"[:300], "")}


def _run(engine: Engine, lanes: list[Plain]) -> Iterator[Plain]:
    runs: list[tuple[Plan, dict[int, Row] | None]] = []
    for each in lanes:
        recipe = Recipe.model_validate_json(each["recipe"])
        if recipe.constraint is not None:
            recipe.constraint.compiled(each["replies"])
        runs.append((engine.plan(recipe, each["prompt"]), {} if each["logits"] else None))
    with ExitStack() as running:
        streams = [running.enter_context(stream) for stream in engine.start(runs)]
        reports = [_reports(stream, rows) for stream, (_, rows) in zip(streams, runs, strict=True)]
        for turn in zip_longest(*reports):
            yield from ({"lane": number, **own} for number, own in enumerate(turn) if own)


def _reports(stream: Stream, logits: dict[int, Row] | None) -> Iterator[Plain]:
    steps = passes = 0
    for taken, _ in enumerate(stream):
        if taken < steps:  # the loop had run ahead, so the last report held this step
            continue
        news = stream.news(steps, passes)
        steps, passes = steps + len(news.steps), passes + len(news.timeline)
        rows = (
            {at: logits.pop(at).astype("float32").tobytes() for at in list(logits)}
            if logits
            else {}
        )
        yield {"news": news.model_dump_json(), "logits": rows}
