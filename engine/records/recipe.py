"""A recipe: all that determines a run."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, SerializeAsAny, field_validator

from engine.constraints.base import Constraint
from engine.decoding.strategy import Strategy
from engine.errors import DecodingError
from engine.limits import LIMITS, ModelName, Text, at_most
from engine.models.spec import DEFAULT_MODEL
from engine.options import Frozen
from engine.records.version import VERSION, known_version
from engine.samplers.chain import Stages
from engine.samplers.rng import MAX_SEED
from engine.strategies.sample import Sample


class Recipe(Frozen):
    """The model, the prompt, the samplers, the constraint, the strategy and the seed."""

    version: int = VERSION
    model: ModelName = Field(DEFAULT_MODEL, min_length=1)
    prompt: Text
    chat: bool = True
    system: Text | None = None
    prefix: tuple[Annotated[int, Field(ge=0)], ...] = ()
    max_tokens: int = Field(default_factory=lambda: min(64, LIMITS.output_tokens or 64), ge=1)
    stop: tuple[Text, ...] = ()
    seed: int | None = Field(None, ge=0, le=MAX_SEED)
    chain: Stages = ()
    constraint: Annotated[SerializeAsAny[Constraint], BeforeValidator(Constraint.parse)] | None = (
        None
    )
    strategy: Annotated[SerializeAsAny[Strategy], BeforeValidator(Strategy.parse)] = Sample()

    @field_validator("version", mode="before")
    @classmethod
    def _known(cls, version: Any) -> Any:
        return known_version(version, "recipe")

    @field_validator("prompt")
    @classmethod
    def _not_empty(cls, prompt: str) -> str:
        if not prompt.strip():
            raise DecodingError("The prompt is empty. Type some text to start from.")
        return prompt

    @field_validator("max_tokens")
    @classmethod
    def _short_enough(cls, count: int) -> int:
        at_most(count, LIMITS.output_tokens, "output tokens")
        return count

    @field_validator("stop")
    @classmethod
    def _usable(cls, strings: tuple[str, ...]) -> tuple[str, ...]:
        at_most(len(strings), LIMITS.stop_strings, "stop strings")
        if "" in strings:
            raise DecodingError("A stop string cannot be empty.")
        return strings

    @property
    def models(self) -> tuple[str, ...]:
        """Every model that it runs."""
        return (self.model, *self.strategy.helpers)

    def replace(self, **changes: Any) -> "Recipe":
        """A copy with `changes`, which are validated."""
        return Recipe.model_validate({**dict(self), **changes})
