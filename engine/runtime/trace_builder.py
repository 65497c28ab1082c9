"""The one place where a trace is assembled, for a run in this process or in a worker."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata

from engine.constraints.base import Validity
from engine.models.spec import ModelInfo
from engine.records.choice import Finish
from engine.records.steps import Pass, Step
from engine.records.trace import Trace
from engine.runtime.plan import Plan

STOPPED = "It was stopped."


@dataclass(frozen=True)
class Status:
    """Where a run stands after its latest step. These are fields of its trace."""

    model: ModelInfo
    warnings: Sequence[str]
    text: str = ""
    tokens: Sequence[int] = ()
    finish: Finish | None = None
    finish_detail: str = ""
    reused_tokens: int = 0
    drafter: str = ""
    seconds: float = 0.0

    @classmethod
    def of(cls, trace: Trace) -> "Status":
        return cls(**{name: getattr(trace, name) for name in cls.__dataclass_fields__})


class TraceBuilder:
    """One thread adds to it, and any may read it."""

    def __init__(self, plan: Plan, status: Status) -> None:
        self.steps: list[Step] = []
        self.timeline: list[Pass] = []
        self.recipe = plan.recipe
        self._plan = plan
        self._validator = OutputValidator()
        # Swapped whole, so that no thread sees a status and a step count that disagree.
        self._latest = (status, 0)

    @property
    def status(self) -> Status:
        return self._latest[0]

    def update(self, status: Status, steps: Sequence[Step] = ()) -> None:
        self.steps += steps
        self._latest = (status, len(self.steps))

    def trace(self) -> Trace:
        trace = self._validator.validated(self.delta(0, 0))
        if trace.finish != "stop" or trace.recipe.strategy.given_text is None:
            return trace
        verdict = trace.verdict_from(trace.obstacles, trace.recipe)
        return trace.model_copy(update={"verdict": verdict})

    def delta(self, first_step: int, first_pass: int) -> Trace:
        """The trace from this step and this pass on, with its output not yet validated."""
        (status, count), start = self._latest, self._plan.start
        steps, timeline = self.steps[first_step:count], self.timeline[first_pass:]
        context, kinds = start.chain.context, [each.kind for each in timeline]
        named = set() if first_step else {*self._plan.prompt, *context.prompt, *context.end_tokens}
        named.update(token for step in steps for token in step.named)
        return Trace(
            **vars(status),
            recipe=self.recipe,
            libraries=library_versions(),
            passes=kinds.count("decode") + min(1, kinds.count("prefill")),
            prompt_tokens=list(self._plan.prompt),
            opening=self._plan.opening,
            end_tokens=list(context.end_tokens),
            constraint=self._plan.enforcement,
            steps=steps,
            timeline=timeline,
            pieces={token: start.rules.vocabulary.piece(token) for token in sorted(named)},
        )


class OutputValidator:
    """Checks one run's output against its constraint, once.

    The thread that asks for the trace does the waiting, so the scheduler never does.
    """

    _validity: Validity | None = None

    def validated(self, trace: Trace) -> Trace:
        if trace.constraint is None or not (trace.finish and trace.recipe.strategy.writes):
            return trace
        validity = self._validity = self._validity or _validity(trace)
        warnings = list(trace.warnings)
        if validity.status in ("incomplete", "invalid"):
            warnings.append(f"The output is {validity.status}: {validity.detail}.")
        constraint = trace.constraint.model_copy(update={"validity": validity})
        return trace.model_copy(update={"constraint": constraint, "warnings": warnings})


def as_stopped(trace: Trace) -> Trace:
    """`trace` as it would be if its run had been stopped here."""
    if trace.finish:
        return trace
    stopped = trace.model_copy(update={"finish": "cancelled", "finish_detail": STOPPED})
    return OutputValidator().validated(stopped)


def _validity(trace: Trace) -> Validity:
    assert trace.recipe.constraint is not None
    if trace.finish != "stop":
        cause = {"length": "the length limit cut it", "cancelled": "it was stopped"}
        return Validity(
            status="incomplete", detail=cause.get(str(trace.finish), "no token could follow")
        )
    (found,) = trace.recipe.constraint.validity([trace.text])
    was_written = trace.recipe.strategy.given_text is None
    if found.status == "invalid" and was_written and not {*trace.tokens[-1:]} & {*trace.end_tokens}:
        return Validity(status="incomplete", detail="a stop string cut it")
    return found


@functools.cache
def library_versions() -> dict[str, str]:
    return {name: metadata.version(name) for name in ("torch", "transformers", "numpy")}
