"""A conversation, and the tokens that a model's chat template makes of it."""

import datetime
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from engine.errors import DecodingError
from engine.vocabulary import Vocabulary

# transformers gives a template the clock, and no way to set it. So each call is written out.
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_DATE_VARIABLE, _DATE_FORMAT = "date_string", "%d %b %Y"  # in Llama 3.1, which has no clock


@dataclass(frozen=True)
class Chat:
    """All that a template is given. A last message from the assistant is a prefill."""

    messages: Sequence[dict[str, Any]]
    tools: Sequence[dict[str, Any]] = ()
    thinking: bool | None = None
    date: datetime.date | None = None


def one_turn(prompt: str, system: str | None) -> list[dict[str, Any]]:
    """A prompt and a system prompt, as messages."""
    question = {"role": "user", "content": prompt}
    return [{"role": "system", "content": system}, question] if system else [question]


@dataclass(frozen=True)
class ChatTemplate:
    model: str
    vocabulary: Vocabulary

    def _mentions(self, pattern: str | re.Pattern[str]) -> bool:
        given = self.vocabulary.tokenizer.chat_template
        sources = given.values() if isinstance(given, dict) else [given or ""]
        return any(re.search(pattern, source) for source in sources)

    @property
    def reads_clock(self) -> bool:
        """Whether it prints today's date, and so gives other tokens tomorrow."""
        return self._mentions(_CLOCK)

    @property
    def has_thinking_switch(self) -> bool:
        return self._mentions("enable_thinking")

    def encode(self, chat: Chat, field: str = "messages") -> list[int]:
        """The ids of transformers' `apply_chat_template`. `field` is blamed for a refusal."""
        from jinja2 import TemplateError

        try:
            return self._apply(chat)
        except (TemplateError, TypeError, ValueError) as error:
            if any(message["content"] is None for message in chat.messages):
                # A message that only calls a tool has no content, which many templates need.
                filled = [{**each, "content": each["content"] or ""} for each in chat.messages]
                return self.encode(replace(chat, messages=filled), field)
            reason = str(error).partition("\n")[0][:300]
            message = f"The chat template of {self.model} refuses this: {reason}"
            raise DecodingError(message, field) from None

    def unused(self, chat: Chat, tokens: Sequence[int]) -> list[str]:
        """A warning for each part of `chat` that leaves no mark on `tokens`, its encoding."""
        ignored = []
        if chat.tools and self._gives(tokens, replace(chat, tools=())):
            ignored.append("the tools, so the model is not told of them")
        if any(message.get("tool_calls") for message in chat.messages):
            plain = [{**message, "tool_calls": None} for message in chat.messages]
            if self._gives(tokens, replace(chat, messages=plain)):
                ignored.append("the tool calls in the messages")
        roles = dict.fromkeys(each["role"] for each in chat.messages if each["content"])
        for role in roles if len(chat.messages) > 1 else ():
            reworded = [
                {**each, "content": f"x{each['content']}x"} if each["role"] == role else each
                for each in chat.messages
            ]
            if self._gives(tokens, replace(chat, messages=reworded)):
                ignored.append(f"messages with the role {role}")
        if chat.thinking and not self.has_thinking_switch:
            ignored.append("the setting for thinking")
        return [f"The chat template of {self.model} ignores {what}." for what in ignored]

    def _gives(self, tokens: Sequence[int], chat: Chat) -> bool:
        try:
            return self.encode(chat) == list(tokens)
        except DecodingError:
            return False

    def _apply(self, chat: Chat) -> list[int]:
        tokenizer, tools = self.vocabulary.tokenizer, list(chat.tools) or None
        source, variables = tokenizer.get_chat_template(None, tools), dict[str, Any]()
        if chat.thinking is not None:
            variables["enable_thinking"] = chat.thinking
        if (date := chat.date) is not None:
            source, calls = _CLOCK.subn(lambda call: json.dumps(date.strftime(call[2])), source)
            if not calls:
                variables[_DATE_VARIABLE] = date.strftime(_DATE_FORMAT)
        prefilled = chat.messages[-1]["role"] == "assistant"
        with self.vocabulary.lock:
            ids = tokenizer.apply_chat_template(
                list(chat.messages),
                tools=tools,
                chat_template=source,
                add_generation_prompt=not prefilled,
                continue_final_message=prefilled,
                return_dict=False,
                tokenizer_kwargs={"verbose": False},
                **variables,
            )
        return list(ids)
