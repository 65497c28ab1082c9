"""Which calls of some Python code reach an engine, and the request that they add up to."""

import re
from typing import Any

from engine.errors import quoted
from engine.interop.formats.literals import (
    ENCODERS,
    SETTINGS_CLASSES,
    Call,
    Encoded,
    SettingsObject,
    Unknown,
)
from engine.interop.formats.pasted import TEMPLATE, Pasted, plain
from engine.interop.settings import is_harmless, is_setting, usual_name
from engine.limits import LIMITS, at_most

SENDERS = ("post", "request")
_RESPONDERS = ("respond", "respond_stream")  # they take a text as the user's message
_GENERATORS = (
    *("generate", "stream_generate", "async_generate", "beam_search", "chat", "create", "parse"),
    *("create_completion", "create_chat_completion", "completion", "complete", *_RESPONDERS),
)
_SEEDERS = ("set_seed", "manual_seed")
_CALLABLE_MODELS = ("pipeline", "Llama")  # what they make writes text when it is called
_LOADERS = ("Llama", "LLM")  # of their many keywords, only the seed bears on the text
_LANGCHAIN_MODEL = re.compile(r"(Azure)?Chat[A-Z]\w+|Ollama(LLM)?|OpenAI|LlamaCpp|VLLM(OpenAI)?")
_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant"}
# Keywords that many other functions have too, so that they alone mark no call as ours.
_COMMON = ("seed", "max_length", "stop")


def is_for_an_engine(call: Call) -> bool:
    if call.name in (*SETTINGS_CLASSES, *ENCODERS, *_SEEDERS) or _writes(call):
        return True
    if _LANGCHAIN_MODEL.fullmatch(call.name):
        return any(usual_name(name) for name in call.keywords if isinstance(name, str))
    has_seed = _is_a_loader(call) and "seed" in call.keywords
    return call.name not in SENDERS and (has_seed or _has_settings(call))


def _has_settings(call: Call) -> bool:
    named = any(is_setting(str(name)) and name not in _COMMON for name in call.keywords)
    return named or any(isinstance(value, SettingsObject) for value in call.keywords.values())


def _is_a_loader(call: Call) -> bool:
    return call.name in _LOADERS or call.name == "from_pretrained"


def _is_a_called_model(call: Call) -> bool:
    return not call.is_method and call.made_by in _CALLABLE_MODELS


def _is_an_invocation(call: Call) -> bool:
    """Whether it runs a model or a chain of LangChain's."""
    is_on_a_model = bool(_LANGCHAIN_MODEL.fullmatch(call.made_by))
    streams = is_on_a_model and call.name in ("stream", "astream")
    return call.is_method and (call.name in ("invoke", "ainvoke") or streams)


def _writes(call: Call) -> bool:
    """Whether this call is one that asks for the text."""
    if call.name in SENDERS:
        return "json" in call.keywords or "data" in call.keywords
    if call.name == "parse":
        return "messages" in call.keywords
    return call.name in _GENERATORS or _is_a_called_model(call) or _is_an_invocation(call)


def _label(call: Call) -> str:
    """`pipeline = transformers.pipeline(...)` and `pipeline(...)` are different functions."""
    is_shadowed = _is_a_called_model(call) and call.name in ("", call.made_by)
    return f"the {call.made_by} object" if is_shadowed else call.name


def _objects_in(call: Call) -> list[SettingsObject]:
    given = [*call.arguments, *call.keywords.values()]
    values = [each for value in given for each in (value if isinstance(value, list) else [value])]
    return [value for value in values if isinstance(value, SettingsObject)]


def _in_effect(calls: list[Call]) -> list[Call]:
    """Without the preparations that come too late, and settings that are read where passed."""
    passed = {each.made_by for call in calls for each in _objects_in(call)}
    end = max((index for index, call in enumerate(calls) if _writes(call)), default=len(calls))
    preparations = ("setattr", *ENCODERS, *_SEEDERS)
    return [
        call
        for index, call in enumerate(calls)
        if call.name not in passed and not (index > end and call.name in preparations)
    ]


class CallReader:
    """The settings that some calls are given."""

    def __init__(self, given: list[Call]) -> None:
        self.pasted, self._visited = Pasted(), 0
        calls = _in_effect(given)
        by_label: dict[str, list[Call]] = {}
        for call in calls:
            by_label.setdefault(_label(call), []).append(call)
        writes = any(map(_writes, calls))
        for label, same in by_label.items():
            if label not in ("setattr", *ENCODERS) and len(same) > 1:
                self.pasted.warnings.append(
                    f"The code calls {label} {len(same):,} times, and only the last call is read."
                )
            if label in SETTINGS_CLASSES and writes:
                self.pasted.warnings.append(
                    f"The settings from {label} apply here, but no call is seen to get them."
                )
        self._is_templated = "apply_chat_template" in by_label
        for call in calls:
            if call.name == "setattr" or call is by_label[_label(call)][-1]:
                self._take(call)

    def _add(self, body: dict[Any, Any], place: str = "") -> None:
        self.pasted.add(plain(self.literal_part(body)), place)

    def _take(self, call: Call) -> None:
        if call.name == "apply_chat_template":
            body = self._positional(call)
            body |= {"messages" if k == "conversation" else k: v for k, v in call.keywords.items()}
            wanted = {key: body[key] for key in body if key == "**" or usual_name(key)}
            wanted.pop("max_length", None)  # of the prompt
            self._add(wanted, TEMPLATE)
        elif call.name in ENCODERS:
            if not self._is_templated:
                self._add(self._positional(call))
        elif call.name in _SEEDERS and call.arguments:
            self._add({"seed": call.arguments[0]})
        elif call.name in SENDERS:
            sent = call.keywords.get("json", call.keywords.get("data"))
            self.pasted.is_sent = True
            self._add(sent if isinstance(sent, dict) else {"json": sent})
        elif _is_a_loader(call) and not _has_settings(call):
            self._add({"seed": call.keywords.get("seed")})
        else:
            self._take_arguments(call)

    def _take_arguments(self, call: Call) -> None:
        """A call's own keywords win over the object of settings that it is given."""
        if call.name in SETTINGS_CLASSES and call.arguments:
            self.pasted.warnings.append(
                f"The arguments of {call.name} that have no name are left out. Name them."
            )
        objects = _objects_in(call)
        first = {each.made_by: each for each in reversed(objects)}
        if len(first) < len(objects):
            self.pasted.warnings.append("Only the settings of the first prompt are read.")
        body = {key: value for each in first.values() for key, value in each.items()}
        body |= self._positional(call)
        body |= {key: value for key, value in call.keywords.items() if not _is_settings(value)}
        ends = body.get("eos_token_id")
        ends = ends if isinstance(ends, list) else [ends]
        if not all(end is None or _is_the_end_token(end) for end in ends):
            self.pasted.warnings.append(
                "eos_token_id is left out, so here the text ends only at the model's own end "
                "tokens. Give any other as a stop string."
            )
        # OpenAI's SDK moves the keys of extra_body to the top of the request that it sends.
        extra = body.get("extra_body") if call.name in ("create", "parse") else None
        if isinstance(extra, dict):
            self.pasted.is_sent = True
            self._add({key: value for key, value in body.items() if key != "extra_body"})
            self._add(extra)
        else:
            self._add(body)

    def _positional(self, call: Call) -> dict[Any, Any]:
        """The prompt, the messages or the settings among the arguments that have no name."""
        if _is_an_invocation(call):
            return self._invocation(call)
        is_a_function = not call.is_method and call.name.islower()
        may_be_a_model = is_a_function and call.name not in ("pipeline", *SETTINGS_CLASSES)
        if not (may_be_a_model or _writes(call) or call.name in ENCODERS):
            return {}
        named = {"prompt", "prompts", "messages"} & call.keywords.keys()
        body: dict[Any, Any] = {}
        unknown = None
        for value in call.arguments:
            first = value[0] if isinstance(value, list) and value else value
            if _is_settings(value):
                continue
            if isinstance(value, dict):
                body |= value
            elif isinstance(first, dict):
                body["messages"] = value
            elif isinstance(value, str) and call.name in _RESPONDERS:
                body["messages"] = [{"role": "user", "content": value}]
            elif isinstance(first, str) and call.name != "chat" and not named:
                body["prompt"] = value
            elif isinstance(first, Encoded):
                named.add("prompt")
            elif isinstance(first, Unknown) and not _is_the_model(first):
                unknown = value
        if unknown is not None and not named and not {"prompt", "messages"} & body.keys():
            body["prompt"] = unknown
        return body

    def _invocation(self, call: Call) -> dict[Any, Any]:
        """LangChain takes a text, or messages that may each be a text or a role with a text."""
        if not call.arguments:
            return {}
        given = call.arguments[0]
        if not _LANGCHAIN_MODEL.fullmatch(call.made_by) or isinstance(given, dict):
            self.pasted.warnings.append(
                f"The prompt is left out, because {call.name} is called on an object that may "
                "change it."
            )
            return {}
        if "Chat" not in call.made_by and not isinstance(given, list):
            return {"prompt": given}
        turns = given if isinstance(given, list) else [given]
        return {"messages": [_langchain_message(turn) for turn in turns]}

    def literal_part(self, body: dict[Any, Any]) -> dict[Any, Any]:
        """`body` without the values that are not literals, each of which gets a warning."""
        kept = {}
        for key, value in body.items():
            name = key.source if isinstance(key, Unknown) else str(plain(key))
            if usual_name(name) == "stop" and isinstance(value, list):
                value = [each for each in value if not _is_the_end_token(each)]
            if isinstance(value, dict) and not usual_name(name) and not is_harmless(name):
                kept[name] = self.literal_part(value)
            elif (inside := self._not_literal(value)) is None:
                kept[name] = value
            elif isinstance(inside, Unknown):
                self._leave_out(name, inside)
        return kept

    def _leave_out(self, name: str, value: Unknown) -> None:
        what = "A part of the call" if name == "**" else name
        self.pasted.ignored.append(f"**{value.source}"[:60] if name == "**" else name)
        if not is_harmless(name):
            self.pasted.warnings.append(
                f"{what} is left out, because {quoted(value.source)} is not a literal and the "
                "code is never run."
            )

    def _not_literal(self, value: Any) -> Unknown | Encoded | None:
        waiting = [value]
        while waiting:
            self._visited += 1
            at_most(self._visited, LIMITS.text_bytes, "values, with the variables expanded,")
            each = waiting.pop()
            if isinstance(each, Unknown | Encoded):
                return each
            if isinstance(each, dict):
                waiting += [*each, *each.values()]
            elif isinstance(each, list):
                waiting += each
        return None


def _is_the_model(value: Unknown) -> bool:
    return bool(re.match(r"(self\.)?(model|tokenizer|load\()", value.source))


def _is_the_end_token(value: Any) -> bool:
    return isinstance(value, Unknown) and value.source.endswith("eos_token_id")


def _is_settings(value: Any) -> bool:
    return isinstance(value[0] if isinstance(value, list) and value else value, SettingsObject)


def _langchain_message(turn: Any) -> Any:
    match turn:
        case str():
            return {"role": "user", "content": turn}
        case [str(role), content]:
            return {"role": _LANGCHAIN_ROLES.get(role, role), "content": content}
    return turn
