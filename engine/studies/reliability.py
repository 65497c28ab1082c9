"""How often asking for a format works, beside enforcing it."""

from pydantic import PositiveInt

from engine.constraints.base import Validity
from engine.constraints.pasted import unwrapped
from engine.errors import DecodingError, validated
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.records.trace import Trace
from engine.runtime.engine import Engine
from engine.studies.base import Study, together

SEEDS = 6
_QUOTED = 400  # characters of a failed answer, in the prompt of its retry


class Attempt(Frozen):
    text: str
    valid: bool
    detail: str


class Reliability(Frozen):
    """For each way, one attempt a seed."""

    ways: dict[str, tuple[Attempt, ...]]


@validated
def reliability(engine: Engine, recipe: Recipe, seeds: PositiveInt = SEEDS) -> Study[Reliability]:
    """Every way has the same seeds, and a prompt that states the rule."""
    if (rule := recipe.constraint) is None:
        raise DecodingError("This needs a recipe with a constraint.", "constraint")
    first, prompt = (
        engine.plan(recipe).recipe.seed or 0,
        f"{recipe.question}\n\n{rule.instruction()}",
    )
    told = [
        recipe.with_question(prompt).replace(prefix=(), seed=(first + n) % 2**53)
        for n in range(seeds)
    ]
    free = [each.replace(constraint=None) for each in told]

    def judged(traces: list[Trace]) -> tuple[Attempt, ...]:
        # A program that only asks would take off a code fence and spaces before it gave up.
        texts = [
            t.text if t.recipe.constraint == rule else unwrapped(t.text).strip() for t in traces
        ]
        return tuple(
            Attempt(
                text=trace.text,
                valid=trace.finish == "stop"
                and (
                    engine.check(rule, text).accepted
                    if found.status == "unchecked"
                    else found.status == "valid"
                ),
                detail=found.detail if trace.finish == "stop" else "it did not finish",
            )
            for trace, text, found in zip(traces, texts, rule.validity(texts), strict=True)
        )

    asked = judged((yield from together(engine, free, 0, 0.3)))
    retries = [
        each.with_question(
            f"{prompt}\n\nYou answered:\n{one.text[:_QUOTED]}\n\nThat failed: {one.detail}. "
            "Try again."
        )
        for each, one in zip(free, asked, strict=True)
        if not one.valid
    ]
    second = iter(judged((yield from together(engine, retries, 0.3, 0.6))))
    ways = {
        "Prompt only": asked,
        "With one retry": tuple(one if one.valid else next(second) for one in asked),
    }
    if rule.type == "json_schema":
        any_json = [each.replace(constraint={"type": "json"}) for each in told]
        ways["JSON mode"] = judged((yield from together(engine, any_json, 0.6, 0.8)))
    ways["The constraint"] = judged((yield from together(engine, told, 0.8)))
    return Reliability(ways=ways)


class Unconstrained(Frozen):
    text: str
    validity: Validity


@validated
def unconstrained(engine: Engine, recipe: Recipe) -> Study[Unconstrained]:
    """The answer to the same prompt with the same seed and no mask, judged by the constraint."""
    if recipe.constraint is None:
        raise DecodingError("This needs a recipe with a constraint.", "constraint")
    (trace,) = yield from together(engine, [recipe.replace(constraint=None, prefix=())], 0)
    (found,) = recipe.constraint.validity([trace.text])
    if trace.finish != "stop" and (
        found.status == "valid"
        or not recipe.constraint.compiled().language.refusal(b"", trace.text.encode())
    ):
        found = Validity(status="incomplete", detail="the length limit cut it")
    return Unconstrained(text=trace.text, validity=found)
