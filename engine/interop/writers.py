"""The text of a request, in each syntax."""

import json
import pprint
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from string import Template
from typing import Any

from engine.interop.formats.presets import LM_STUDIO_MIROSTAT, LM_STUDIO_PREFIX
from engine.interop.formats.shell import escaped
from engine.interop.forms import HOLE, HOLE_AS_JSON, Api, ExportForm, Syntax
from engine.interop.profile import EngineProfile
from engine.interop.request import with_arguments_parsed
from engine.interop.settings import OFF, Values


@dataclass
class Contents:
    """What a text is to hold. Whatever its form cannot hold is already gone."""

    profile: EngineProfile
    form: ExportForm
    model: str
    settings: Values
    messages: list[Values]  # a raw prompt is the one message
    chat: bool
    tools: list[Values]
    thinking: bool | None
    constraint: Values  # its keys in this form

    @property
    def named_settings(self) -> Values:
        return {self.profile.name(setting): value for setting, value in self.settings.items()}

    def text_of(self, role: str) -> str | None:
        return next((each["content"] for each in self.messages if each["role"] == role), None)


def filled(pattern: Any, value: Any) -> Any:
    """A pattern of keys, with `value` in its hole."""
    if isinstance(pattern, dict):
        return {key: filled(inner, value) for key, inner in pattern.items()}
    if pattern == HOLE_AS_JSON:
        return json.dumps(value, ensure_ascii=False)
    return value if pattern == HOLE else pattern


def unwritable(syntax: Syntax, text: str) -> str:
    """A part of `text` that this syntax has no way to write, if there is one."""
    if syntax == "command":
        return "\0" if "\0" in text else ""
    if syntax == "modelfile":  # Ollama drops what is not printable, such as a no-break space
        dropped = (each for each in text if not each.isprintable() and each not in "\n\t")
        return '"""' if '"""' in text else next(dropped, "")
    return ""


def _json(value: Any) -> str:
    """Indented, with a list of numbers or short texts on one line."""
    text = json.dumps(value, indent=2, ensure_ascii=False).replace("\u00a0", "\\u00a0")
    # A line break is never inside a JSON string, so this joins only lines of the layout.
    short_list = r'\[\n(?: *+(?:[^\n\[{"]{1,30}+|"[^\n]{0,30}",?)\n){1,12}? *\]'
    return re.sub(short_list, lambda found: _on_one_line(found[0]), text)


def _on_one_line(lines: str) -> str:
    return "[" + " ".join(line.strip() for line in lines.split("\n")[1:-1]) + "]"


def _body(contents: Contents) -> str:
    api, nest = contents.form.api, contents.profile.nested_under
    assert api is not None
    body: Values = {"model": api.model or contents.model} if api.model != "" else {}
    if contents.chat:
        body |= _conversation(contents, api) | api.when_chat
    else:
        body |= {"prompt": contents.text_of("user"), **api.when_raw}
    settings = {nest: contents.named_settings} if nest else contents.named_settings
    return _json(body | settings | contents.constraint | api.always)


def _conversation(contents: Contents, api: Api) -> Values:
    messages = [_with_arguments(each, api.arguments_as_text) for each in contents.messages]
    body: Values = {"messages": messages}
    if messages[-1]["role"] == "assistant":
        body |= filled(api.prefill, messages[-1]["content"])
        if HOLE in api.prefill.values():
            messages.pop()
    if contents.tools:
        body |= {"tools": contents.tools, **api.when_tools}
    if contents.tools and contents.constraint:
        body |= api.when_tools_and_constraint
    if contents.thinking is not None:
        body |= filled(api.thinking, contents.thinking)
    return body


def _with_arguments(message: Values, as_text: bool) -> Values:
    """OpenAI's form has a tool call's arguments as JSON text, and Ollama's as an object."""
    if not isinstance(message.get("tool_calls"), list):
        return message
    calls = []
    for number, call in enumerate(message["tool_calls"], 1):
        match call:
            case {"function": {"arguments": dict(arguments)} as function} if as_text:
                text = json.dumps(arguments, ensure_ascii=False)
                required = {"id": f"call_{number}", "type": "function"}
                call = {**required, **call, "function": {**function, "arguments": text}}
            case {"function": {"arguments": str()}} if not as_text:
                call = with_arguments_parsed(call)
        calls.append(call)
    return {**message, "tool_calls": calls}


def _curl(contents: Contents) -> str:
    assert contents.form.api is not None
    return (
        f"curl {contents.form.api.url(contents.chat)} \\\n"
        "  -H 'Content-Type: application/json' \\\n"
        f"  -d {shlex.quote(_body(contents))}"
    )


def _config(contents: Contents) -> str:
    return _json(contents.named_settings)


# llama.cpp's flags, where they are not the setting's name with hyphens.
_FLAGS = {
    "temperature": "--temp",
    "typical_p": "--typical",
    "top_n_sigma": "--top-nsigma",
    "dynatemp_exponent": "--dynatemp-exp",
    "mirostat_tau": "--mirostat-ent",
    "mirostat_eta": "--mirostat-lr",
    "dry_sequence_breakers": "--dry-sequence-breaker",
    "max_tokens": "--n-predict",
    "stop": "--reverse-prompt",
}


def _command(contents: Contents) -> str:
    texts = {"system_prompt": contents.text_of("system"), "prompt": contents.text_of("user")}
    values = contents.settings | {name: text for name, text in texts.items() if text}
    pairs = [
        (_FLAGS.get(name, f"--{name.replace('_', '-')}"), word)
        for name, value in values.items()
        for word in _words(name, value)
    ]
    for name, value in contents.constraint.items():  # llama.cpp reads no escapes in these
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        pairs.append((f"--{name.replace('_', '-')}", text))
    if contents.thinking is not None:
        pairs.append(("--reasoning", "on" if contents.thinking else "off"))
    words = [flag if word is None else f"{flag} {shlex.quote(word)}" for flag, word in pairs]
    if contents.chat:
        return " ".join(["llama-cli -m model.gguf", *words, "--single-turn"])
    return " ".join(["llama-completion -m model.gguf", *words, "-no-cnv"])


def _words(setting: str, value: Any) -> list[str | None]:
    """What follows the flag, for each time that it is given."""
    if value is True:
        return [None]
    if setting == "samplers":
        return [";".join(value)]
    if setting == "logit_bias":
        return [f"{id}-inf" if shift is False else f"{id}{shift:+}" for id, shift in value]
    if setting == "dry_sequence_breakers" and not any(value):
        return ["none"]
    return [escaped(str(each)) for each in (value if isinstance(value, list) else [value])]


def _modelfile(contents: Contents) -> str:
    lines = ["FROM your-model"]
    if system := contents.text_of("system"):
        lines.append(f'SYSTEM """{system}"""')
    for name, value in contents.named_settings.items():
        words = [f'"""{text}"""' for text in value] if isinstance(value, list) else [value]
        lines += [f"PARAMETER {name} {word}" for word in words]
    return "\n".join(lines)


def _python(contents: Contents) -> str:
    template, settings = contents.form.template, dict(contents.settings)
    seed = settings.pop("seed", None) if "${set_seed}" in template else None
    stops = settings.pop("stop", []) if "$stops" in template else []
    of_the_run = ("max_tokens", "min_tokens", "seed", "stop", "banned_strings")

    def keywords(of_run: bool) -> str:
        chosen = {key: value for key, value in settings.items() if (key in of_the_run) == of_run}
        return _keywords({contents.profile.name(key): value for key, value in chosen.items()})

    program = Template(template).substitute(
        model=repr(contents.model),
        prompt=_python_prompt(contents),
        raw=not contents.chat,
        set_seed="" if seed is None else f"set_seed({seed})\n",
        stops="".join(f", {stop!r}" for stop in stops),
        samplers=keywords(of_run=False),
        run=keywords(of_run=True),
    )
    return program.rstrip()


def _keywords(values: Values) -> str:
    lines = []
    for name, value in values.items():
        start = f"    {name}="
        text = pprint.pformat(value, width=99 - len(start), sort_dicts=False)
        lines.append(start + text.replace("\n", "\n" + " " * len(start)) + ",")
    return "\n".join(lines)


def _python_prompt(contents: Contents) -> str:
    if not contents.chat:
        return repr(contents.text_of("user"))
    is_prefilled = contents.messages[-1]["role"] == "assistant"
    keywords: Values = {"conversation": contents.messages}
    if contents.tools:
        keywords["tools"] = contents.tools
    if contents.thinking is not None:
        keywords["enable_thinking"] = contents.thinking
    keywords["continue_final_message" if is_prefilled else "add_generation_prompt"] = True
    return f"tokenizer.apply_chat_template(\n{_keywords(keywords | {'tokenize': False})}\n)"


# LM Studio's keys, and whether each has a tick box.
_PRESET_KEYS = {
    "temperature": ("temperature", False),
    "top_k": ("topKSampling", False),
    "top_p": ("topPSampling", True),
    "min_p": ("minPSampling", True),
    "repeat_penalty": ("repeatPenalty", True),
    "presence_penalty": ("llama.presencePenalty", True),
    "frequency_penalty": ("llama.frequencyPenalty", True),
    "xtc_probability": ("llama.xtcProbability", True),
    "xtc_threshold": ("llama.xtcThreshold", True),
    "tfs": ("llama.tailFreeSampling", True),
    "typical_p": ("llama.locallyTypicalSampling", True),
    "max_tokens": ("maxPredictedTokens", True),
    "seed": ("seed", True),
    "stop": ("stopStrings", False),
}


def _preset(contents: Contents) -> str:
    settings, fields = contents.settings, dict(contents.constraint)
    for setting, (key, has_box) in _PRESET_KEYS.items():
        if setting in settings:
            value = settings[setting]
            is_ticked = setting not in OFF or value != OFF[setting]
            fields[key] = {"checked": is_ticked, "value": value} if has_box else value
    if "mirostat" in settings:
        fields["llama.mirostatSampling"] = {
            theirs: settings[ours] for theirs, ours in LM_STUDIO_MIROSTAT.items()
        }
    if "logit_bias" in settings:
        fields["llama.logitBias"] = [[int(id), s] for id, s in settings["logit_bias"].items()]
    if system := contents.text_of("system"):
        fields["systemPrompt"] = system
    if contents.thinking is not None:
        fields["reasoning.enableThinking"] = contents.thinking
    listed = [{"key": LM_STUDIO_PREFIX + key, "value": value} for key, value in fields.items()]
    names = {"identifier": "@local:decoding-playground", "name": "Decoding Playground"}
    return _json({**names, "operation": {"fields": listed}, "load": {"fields": []}})


WRITERS: dict[Syntax, Callable[[Contents], str]] = {
    "curl": _curl,
    "body": _body,
    "config": _config,
    "command": _command,
    "modelfile": _modelfile,
    "python": _python,
    "preset": _preset,
}
