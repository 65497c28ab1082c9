"""A recipe: all that determines a run."""

import datetime
import operator
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from engine.constraints.base import Constraint
from engine.decoding.strategy import Strategy
from engine.errors import DecodingError, quoted
from engine.limits import LIMITS, ModelName, Text, at_most
from engine.models.chat import one_turn
from engine.models.spec import DEFAULT_MODEL
from engine.options import Frozen
from engine.records.messages import Messages, Tools
from engine.records.version import VERSION, known_version
from engine.samplers.chain import Stages
from engine.samplers.rng import MAX_SEED
from engine.strategies.sample import Sample
from engine.strategies.score import Score

_MISSING = object()


def _only_reads(strategy: Any) -> bool:
    """Whether it scores a text, and so needs no prompt."""
    try:
        return Strategy.parse(strategy).given_text is not None
    except ValueError:
        return False


class Recipe(Frozen):
    """The model, the prompt, the samplers, the constraint, the strategy and the seed."""

    version: int = VERSION
    model: ModelName = Field(DEFAULT_MODEL, min_length=1)
    messages: Messages = ()  # in place of `prompt` and `system`
    prompt: Text = ""
    chat: bool = True
    system: Text | None = None
    tools: Tools = ()
    thinking: bool | None = None  # None leaves the chat template's default
    date: datetime.date | None = None  # that a chat template prints; None takes today's
    heal: bool = Field(False, exclude_if=operator.not_)  # token healing of the prompt's end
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

    @model_validator(mode="before")
    @classmethod
    def _mark_a_missing_prompt(cls, given: Any) -> Any:
        """It depends on later fields, but is reported as the prompt's fault, with any others."""
        if not isinstance(given, Mapping) or given.get("messages"):
            return given
        prompt = given.get("prompt", "")
        if not isinstance(prompt, str) or prompt.strip() or _only_reads(given.get("strategy")):
            return given
        return {**given, "prompt": _MISSING}

    @field_validator("prompt", mode="before")
    @classmethod
    def _not_missing(cls, prompt: Any) -> Any:
        if prompt is _MISSING:
            raise DecodingError("The prompt is empty. Type some text to start from.")
        return prompt

    @field_validator("prompt", "system")
    @classmethod
    def _not_beside_messages(cls, text: str | None, info: ValidationInfo) -> str | None:
        if text and info.data.get("messages"):
            raise DecodingError(f"Give either messages or {info.field_name}, not both.")
        return text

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

    @property
    def has_prompt(self) -> bool:
        return bool(self.prompt.strip() or self.messages)

    @property
    def conversation(self) -> list[dict[str, Any]]:
        """The messages as plain data. A prompt and a system prompt count as messages too."""
        return [each.model_dump() for each in self.messages] or one_turn(self.prompt, self.system)

    @property
    def question(self) -> str:
        """The prompt, or the user's last message."""
        asked = [each["content"] for each in self.conversation if each["role"] == "user"]
        return asked[-1] if asked else ""

    def conversation_with(self, question: str) -> list[dict[str, Any]]:
        """`conversation`, with another last message from the user."""
        messages = self.conversation
        asked = [message for message in messages if message["role"] == "user"]
        if not asked:
            raise DecodingError("The conversation has no message from the user.", "messages")
        asked[-1]["content"] = question
        return messages

    def with_question(self, question: str) -> "Recipe":
        """A copy with another `question`. The other messages and the prefill stay."""
        if self.messages:
            return self.replace(messages=self.conversation_with(question))
        return self.replace(prompt=question)

    def replace(self, **changes: Any) -> "Recipe":
        """A copy with `changes`, which are validated.

        New messages take the place of a prompt and a system prompt, and a new prompt takes the
        place of messages.
        """
        displaced: dict[str, Any] = {}
        if changes.get("messages"):
            displaced = {"prompt": "", "system": None}
        elif changes.get("prompt"):
            displaced = {"messages": ()}
        return Recipe.model_validate({**dict(self), **displaced, **changes})


def scoring(text: str | Sequence[int], recipe: Recipe | Mapping[str, Any] | None = None) -> Recipe:
    """The recipe that scores `text` under the settings of `recipe`, in place of its output."""
    if not isinstance(recipe, Recipe | Mapping | None):
        raise DecodingError(f"Expected a recipe; got {quoted(recipe)}.", "recipe")
    fields = dict(recipe or {})
    # Checked as a recipe's, so that a fault in it is reported under the name that the caller used.
    under = Recipe.model_validate({"prompt": "-", "strategy": fields.get("strategy", Sample())})
    strategy = Score(text=text, under=under.strategy)
    return Recipe.model_validate({**fields, "prefix": (), "strategy": strategy})
