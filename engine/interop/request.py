"""The parts of a request beside its samplers: the conversation, thinking and the constraint."""

from typing import Any

from engine.errors import DecodingError, quoted
from engine.files import parse_json
from engine.interop.constraints import read_constraint
from engine.interop.formats.pasted import TEMPLATE, Entry, plain
from engine.interop.profile import EngineProfile
from engine.interop.settings import CONSTRAINT_KEYS, SYSTEM_KEYS, THINKING_KEYS, Values, usual_name
from engine.interop.values import as_switch

RECIPE_FIELDS = ("messages", "prompt", "system", "chat", "tools", "thinking", "constraint")
_PROMPTS = ("prompt", "prompts", "text", "inputs", "input")
_PREFILLS = ("response_prefix", "prefill_response")
_CONTINUES = ("continue_final_message", "continue_", "continue_assistant_turn")
_VARIABLES = ("chat_template_kwargs", "template_vars", "chat_template_config")


class RequestParts:
    """`fields` are the recipe's.

    `strict` says that the engine gets these very keys, so that one which it does not read earns
    a warning. `raw` says whether a prompt skips the chat template, unless the request says.
    """

    def __init__(self, entries: list[Entry], profile: EngineProfile, strict: bool, raw: bool):
        self.fields: Values = {}
        self.warnings: list[str] = []
        self._profile, self._strict = profile, strict
        self._given: Values = {}
        self._applied_by_user = any(entry.place == TEMPLATE for entry in entries)
        for entry in entries:
            key = str(usual_name(entry.name))
            if key == "text" and isinstance(entry.value, dict):  # OpenAI's Responses API
                self._constraint("format", Entry("text", entry.value.get("format")))
            elif key in CONSTRAINT_KEYS:
                self._constraint(key, entry)
            elif key in THINKING_KEYS:
                self._thinking(key, entry)
            else:
                self._given[key] = entry.value
        self._conversation(as_switch("raw", self._given.get("raw", raw)))
        if self._given.get("tools"):
            self.fields["tools"] = self._given["tools"]

    def _warn_if_unread(self, entry: Entry, there: str) -> None:
        if (
            self._strict
            and entry.place != TEMPLATE
            and entry.name not in self._profile.request_keys
        ):
            self.warnings.append(
                f"{self._profile.title} does not read {entry.name}, so {there}. Here it applies."
            )

    def _constraint(self, key: str, entry: Entry) -> None:
        if (constraint := read_constraint(key, entry.value)) is None:
            return
        if self.fields.setdefault("constraint", constraint) != constraint:
            self.warnings.append(f"{entry.name} is left out, because a run has one constraint.")
        else:
            self._warn_if_unread(entry, "its output is not constrained")

    def _thinking(self, key: str, entry: Entry) -> None:
        value = entry.value
        if key in _VARIABLES:
            variables = parse_json(value, entry.name) if isinstance(value, str) else value
            if not isinstance(variables, dict):
                raise DecodingError(f"{entry.name} must be an object; got {quoted(value)}.")
            value = variables.get("enable_thinking")
            self.warnings += [
                f"The chat template's variable {quoted(name)} is left out."
                for name in variables
                if name != "enable_thinking"
            ]
        elif isinstance(value, dict):  # as in {"type": "enabled"} or {"effort": "low"}
            value = value.get("type", value.get("enabled", value.get("effort")))
        if value in (None, "auto", "adaptive"):
            return
        if value in ("minimal", "low", "medium", "high", "max"):
            self.warnings.append(f"Thinking is switched on, but its level, {value}, is left out.")
            value = True
        self.fields["thinking"] = value != "none" and as_switch(entry.name, value)
        self._warn_if_unread(entry, "its chat template keeps its default for thinking")

    def _first(self, keys: tuple[str, ...]) -> Any:
        return next((self._given[key] for key in keys if self._given.get(key)), None)

    def _conversation(self, raw: bool) -> None:
        given, prompt = self._given.get("messages"), self._first(_PROMPTS)
        if isinstance(prompt, list) and isinstance(prompt[0], dict):
            given, prompt = given or prompt, None
        if given and prompt:
            self.warnings.append("The prompt is left out, because the request has messages too.")
        text = None if given else self._prompt(prompt)
        if not isinstance(given or [], list):
            raise DecodingError(f"messages must be a list; got {quoted(given)}.")
        messages = [self._message(message) for message in given or []]
        if text:
            messages = [{"role": "user", "content": text}]
        if system := self._first(SYSTEM_KEYS):
            messages.insert(0, self._message({"role": "system", "content": system}))
        if messages and messages[-1]["role"] == "assistant":
            self._check_prefill(messages[-1])
        if messages and (prefill := self._first(_PREFILLS)):
            messages.append({"role": "assistant", "content": prefill})
        if not any(str(message["content"] or "").strip() for message in messages):
            if messages:
                self.warnings.append("The messages hold no text, so they are left out.")
            return
        self.fields |= _simplest(messages)
        if given or text:
            is_raw = raw and bool(text) and "input" not in self._given
            self.fields["chat"] = not is_raw or "messages" in self.fields

    def _prompt(self, prompt: Any) -> str | None:
        if isinstance(prompt, list) and all(isinstance(each, str) for each in prompt):
            if len(prompt) > 1:
                self.warnings.append(f"Only the first of the {len(prompt):,} prompts is read.")
            return str(prompt[0])
        if isinstance(prompt, list):
            self.warnings.append("The prompt is left out, because it is given as token ids.")
            return None
        if prompt is not None and not isinstance(prompt, str):
            raise DecodingError(f"The prompt must be text; got {quoted(prompt)}.")
        return prompt

    def _check_prefill(self, message: Values) -> None:
        """Some engines start a new answer after a last assistant message, unless told not to."""
        message["content"] = message["content"] or ""
        title = self._profile.title
        apis = [form.api for form in self._profile.forms.values() if form.api]
        needed = [key for api in apis for key in api.prefill if key in _CONTINUES]
        asked = next((self._given[key] for key in _CONTINUES if key in self._given), None)
        if asked is False or (self._applied_by_user and not asked):
            there = "the request asks for a new answer after it"
        elif self._strict and not asked and needed and needed[0] != "continue_assistant_turn":
            there = f"{title} does so only with {needed[0]}, and otherwise starts a new answer"
        elif (
            self._strict
            and apis
            and "prefill" not in next(iter(self._profile.forms.values())).parts
        ):
            there = f"{title} may start a new answer after it"
        else:
            return
        self.warnings.append(f"The last assistant message is continued here, but {there}.")

    def _message(self, given: Any) -> Values:
        if not (isinstance(given, dict) and isinstance(given.get("role"), str)):
            raise DecodingError(f'A message needs a "role" such as "user"; got {quoted(given)}.')
        message = {key: value for key, value in given.items() if value is not None}
        has_media, content = bool(message.pop("images", None)), message.get("content")
        if isinstance(content, list):
            parts = [part.get("text") if isinstance(part, dict) else part for part in content]
            has_media = has_media or not all(isinstance(part, str) for part in parts)
            content = "".join(part for part in parts if isinstance(part, str))
        if has_media:
            self.warnings.append(
                "Parts of a message that are not text, such as images, are left out."
            )
        if message.get("tool_calls") == []:  # a template may take the key itself for a call
            del message["tool_calls"]
        if isinstance(message.get("tool_calls"), list):
            message["tool_calls"] = [with_arguments_parsed(call) for call in message["tool_calls"]]
        if content is None and message["role"] != "assistant":
            content = ""
        return {**message, "content": content}


def with_arguments_parsed(call: Any) -> Any:
    """A tool call whose arguments are an object, as a server hands it to the chat template."""
    function = call.get("function") if isinstance(call, dict) else None
    if not (isinstance(function, dict) and isinstance(function.get("arguments"), str)):
        return call
    arguments = plain(parse_json(function["arguments"] or "{}", "A tool call's `arguments`"))
    return {**call, "function": {**function, "arguments": arguments}}


def _simplest(messages: list[Values]) -> Values:
    """One question, with or without a system prompt, needs no list of messages."""
    roles = [message["role"].replace("developer", "system") for message in messages]
    are_plain = all(message.keys() == {"role", "content"} for message in messages)
    has_question = bool(str(messages[-1]["content"]).strip())
    if are_plain and has_question and roles in (["user"], ["system"], ["system", "user"]):
        names = ["prompt" if role == "user" else "system" for role in roles]
        return {name: message["content"] for name, message in zip(names, messages, strict=True)}
    # The empty prompt displaces one that these fields are laid over.
    return {"messages": messages, "prompt": ""}
