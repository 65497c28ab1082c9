"""The Constrain tab's state, and a step of a run that has a constraint."""

import json
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

from pydantic import Field, ValidationError

from engine import DecodingError, Recipe
from engine.constraints import Automaton, Constraint, Diagram, Measurement, TooLarge, Validity
from engine.extend import Frozen, Outcome
from engine.samplers import percent
from engine.strategies import SMC
from engine.studies import Bias, Reliability
from playground.features.base.step import StepScene, StepwiseState
from playground.features.constrain.rows import Progress, neighbourhood
from playground.runs.run import StoredRun
from playground.ui import labels
from playground.ui.actions import Set


class Form(Frozen):
    """Every kind's fields as they were typed, so that switching kinds loses nothing.

    The switches are off, as in a recipe and in work that was saved before they existed.
    """

    type: str = "json_schema"
    pattern: str = "(yes|no), because [a-z ]+\\."
    options: tuple[str, ...] = ("yes", "no")
    json_schema: str = ""
    backend: str = "auto"
    text: str = 'start: "(" start* ")" | "word"'
    syntax: str = "lark"
    words: tuple[str, ...] = ("the",)
    variants: bool = False
    unit: str = "sentences"
    min: Any = 1
    max: Any = 1
    clean_end: bool = False
    jump_forward: bool = False

    def constraint(self) -> dict[str, Any]:
        kind = Constraint.registry.get(self.type)
        names = kind.model_fields if kind else ["type"]
        fields = {name: value for name, value in self if name in names}
        if "words" in fields:
            fields["words"] = [w for line in self.words for w in line.split(",") if w.strip()]
        return fields | ({"schema": self.json_schema} if self.type == "json_schema" else {})


def typed(constraint: Mapping[str, Any]) -> dict[str, Any]:
    """A constraint as fields of the form."""
    fields = dict(constraint)
    if "schema" in fields:
        schema = _pretty(fields.pop("schema"))
        fields.update(json_schema=schema, backend=fields.get("backend", "auto"))
    return fields


def _pretty(value: Any, indent: str = "") -> str:
    """JSON for a narrow box: only what does not fit on a line is broken."""
    flat = json.dumps(value, ensure_ascii=False)
    if not isinstance(value, dict) or len(flat) < 30:
        return flat
    lines = [
        f"{indent} {json.dumps(key)}: {_pretty(each, indent + ' ')}" for key, each in value.items()
    ]
    return "{\n" + ",\n".join(lines) + "}"


class Unconstrained(Frozen):
    """The answer with no constraint. `key` stands for the recipes that it belongs beside."""

    key: str
    text: str
    validity: Validity


class Tried(Frozen):
    key: str  # of the recipe that was tried
    about: str
    result: Reliability


BIAS_PARTICLES = 64


class Compared(Frozen):
    """The bias of masking. `result` holds only the texts on show."""

    key: str  # of the settings that it was measured for
    question: str
    result: Bias
    others: int  # how many texts are not on show
    others_hold: tuple[float, float, float]  # their probability in each distribution


class Benchmarked(Frozen):
    """Each library's times. The server holds the masks' differences under `id`."""

    id: str
    key: str  # of the run that was measured
    backends: tuple[Measurement, ...]


def key_of(recipe: Recipe) -> str:
    """The same for a text and for whatever goes on from it."""
    return labels.digest(recipe.model_dump_json(exclude={"prefix", "max_tokens"}))


class ConstrainState(StepwiseState):
    looking: ClassVar[tuple[str, ...]] = (*StepwiseState.looking, "whole")
    aside: ClassVar[tuple[str, ...]] = (
        *StepwiseState.aside,
        "form",
        "text",
        "free",
        "tried",
        "bias",
        "bias_particles",
    )
    defaults: ClassVar[dict[str, dict[str, Any]]] = {"form": Form().model_dump(mode="json")}

    form: Form
    text: str = ""  # for "Would this text pass?"
    whole: bool = False  # whether all of a large automaton is on show
    free: Unconstrained | None = None
    tried: Tried | None = None
    libraries: Benchmarked | None = None
    bias: Compared | None = None
    bias_particles: int = Field(BIAS_PARTICLES, ge=1)

    def recipe_fields(self) -> dict[str, Any]:
        return {**super().recipe_fields(), "constraint": self.form.constraint()}


FORM = ConstrainState.at("form")


def fill_form(constraint: Mapping[str, Any]) -> Set:
    return Set({FORM / name: value for name, value in typed(constraint).items()})


def put_in_form(rule: Constraint | None) -> Set:
    """A run's constraint. Unlike a ready example, it also decides on jump-forward."""
    fields = {**rule.model_dump(mode="json"), "jump_forward": rule.jump_forward} if rule else {}
    return fill_form(fields)


def _diagram(run: StoredRun) -> Diagram | str | None:
    """A sentence in its place says why the run's automaton is not drawn."""
    rule = run.trace.recipe.constraint
    language = rule.compiled().language if rule else None
    try:
        return Diagram.of(language) if isinstance(language, Automaton) else None
    except TooLarge as error:
        return str(error)


class ConstrainScene(StepScene):
    ui: ConstrainState

    @property
    def rule(self) -> Constraint:
        """The run's constraint."""
        if (rule := self.run.trace.recipe.constraint) is None:
            raise DecodingError("This run has no constraint. Generate makes one that has.")
        return rule

    @cached_property
    def typed_rule(self) -> Constraint:
        """The constraint in the editor."""
        rule = Recipe.model_validate({"prompt": "-", "constraint": self.ui.form.constraint()})
        assert rule.constraint is not None
        return rule.constraint

    @property
    def rule_is_edited(self) -> bool:
        try:
            return self.typed_rule != self.rule
        except (DecodingError, ValidationError):
            return True

    def explain(self, outcome: Outcome, token: int) -> str:
        """Under SMC no single draw decides a token, so the draw's noise explains nothing."""
        is_open = token != self.picked and outcome.logits[token] > -math.inf
        if not (isinstance(self.settings.strategy, SMC) and is_open):
            return super().explain(outcome, token)
        return (
            f"No stage removed it: each particle with this text draws it with probability "
            f"{percent(outcome.probs[token])}. The particle on show drew another."
        )

    @property
    def diagram(self) -> Diagram | None:
        """None where there is no automaton, or one that is too large to draw."""
        found = self.run.derived(_diagram)
        return found if isinstance(found, Diagram) else None

    @property
    def why_not_drawn(self) -> str | None:
        found = self.run.derived(_diagram)
        return found if isinstance(found, str) else None

    @cached_property
    def progress(self) -> Progress:
        assert self.diagram is not None
        before, after = (self.run.written(self.cursor + more) for more in (0, 1))
        return Progress(self.diagram.walk(before), self.diagram.walk(after))

    @cached_property
    def states_shown(self) -> set[int]:
        assert self.diagram is not None
        return neighbourhood(self.width("automaton"), self.diagram, self.progress, self.ui.whole)
