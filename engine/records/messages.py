"""A recipe's messages and tools, in the form of OpenAI's chat requests."""

import json
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    field_validator,
)

from engine.constraints.pasted import unwrapped
from engine.errors import DecodingError, quoted
from engine.files import parse_json
from engine.limits import Text, bounded_text
from engine.options import Frozen

Role = Literal["system", "developer", "user", "assistant", "tool", "function"]


class Message(Frozen):
    """One turn. Any other key, such as `tool_calls`, goes to the chat template as it is."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    role: Role
    content: Text | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _as_text(cls, content: Any) -> Any:
        """A list of text parts is joined."""
        if not isinstance(content, list | tuple):
            return content
        for part in content:
            if not (isinstance(part, dict) and isinstance(part.get("text"), str)):
                kind = part.get("type") if isinstance(part, dict) else part
                raise DecodingError(f"Only text can be read here; one part is {quoted(kind)}.")
        return "".join(part["text"] for part in content)


def _small_enough(items: tuple[Any, ...]) -> tuple[Any, ...]:
    plain = [dict(item) for item in items]
    try:
        bounded_text(json.dumps(plain, ensure_ascii=False, allow_nan=False))
    except DecodingError:
        raise
    except ValueError:
        raise DecodingError("It holds NaN or an infinity, which JSON does not have.") from None
    return items


def _complete(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    for number, message in enumerate(messages, 1):
        may_be_empty = message.role == "assistant" and number < len(messages)
        if message.content is None and not may_be_empty:
            raise DecodingError(f"Message {number} has no content.")
    if messages and not any((message.content or "").strip() for message in messages):
        raise DecodingError("Every message is empty. Type some text to start from.")
    return messages


def _listed_tools(given: Any) -> Any:
    """They may be given as JSON text, as a schema may."""
    if isinstance(given, str):
        text = unwrapped(bounded_text(given))
        given = parse_json(text, "The list of tools") if text.strip() else None
    if isinstance(given, dict):
        raise DecodingError("Tools are a list. Put this object in square brackets.")
    return () if given is None else given


Messages = Annotated[
    tuple[Message, ...],
    BeforeValidator(lambda given: () if given is None else given),
    AfterValidator(_small_enough),
    AfterValidator(_complete),
]
Tools = Annotated[
    tuple[dict[str, JsonValue], ...], BeforeValidator(_listed_tools), AfterValidator(_small_enough)
]
