"""Python code that calls an engine or sends it a request."""

import ast
import re
from typing import Any

from engine.errors import DecodingError, quoted
from engine.interop.engines import ENGINES
from engine.interop.formats import presets
from engine.interop.formats.literals import (
    ENCODERS,
    SETTINGS_CLASSES,
    Call,
    CodeReader,
    Encoded,
    Unknown,
)
from engine.interop.formats.pasted import TEMPLATE, Pasted, plain
from engine.interop.settings import is_harmless, is_setting, usual_name
from engine.limits import LIMITS, at_most

_GENERATORS = (
    *("generate", "stream_generate", "async_generate", "beam_search", "chat", "create", "parse"),
    *("create_completion", "create_chat_completion", "completion", "respond"),
)
_SENDERS = ("post", "request")
_SEEDERS = ("set_seed", "manual_seed")
# Keywords that many other functions have too, so that they alone mark no call as ours.
_COMMON = ("seed", "max_length", "stop")
_LOOKS_LIKE_CODE = re.compile(r"^(from \w[\w.]* import |import \w)|\w\(\s*+\w+=", re.MULTILINE)
_ADDRESS = re.compile(r"(https?://|/)\S*|\S*:\d{2,5}\S*")


def read(text: str) -> Pasted | None:
    """None for text that is not Python, or that neither calls anything nor holds a dict."""
    source = re.sub(r"^(>>>|\.\.\.)( |$)", "", text, flags=re.MULTILINE)
    reader = CodeReader()
    try:
        module = ast.parse(source)
        reader.visit(module)
        return _settings(module, reader)
    except SyntaxError as error:
        if _LOOKS_LIKE_CODE.search(source) and not re.search(r"^\w+:|^FROM ", source, re.MULTILINE):
            place = f" at line {error.lineno}" if error.lineno else ""
            raise DecodingError(f"The Python cannot be read{place}: {error.msg}.") from None
        return None
    except (RecursionError, MemoryError):
        raise DecodingError("The pasted text is nested too deeply.") from None
    except DecodingError:
        raise
    except ValueError:  # a zero byte, or a number that is too long to print
        return None


def _settings(module: ast.Module, reader: CodeReader) -> Pasted | None:
    calls = [call for call in reader.calls if _is_for_an_engine(call)]
    objects = [value for value in reader.variables.values() if isinstance(value, dict)]
    if calls:
        pasted = _CallReader(calls).pasted
    elif bodies := [each for each in objects if any(usual_name(str(key)) for key in each)]:
        known = _CallReader([])
        pasted = presets.read(known.literal_part(bodies[-1]))
        pasted.warnings += known.pasted.warnings
    else:
        return None

    names = {node.id for node in ast.walk(module) if isinstance(node, ast.Name)}
    pasted.signs |= names | {call.name for call in reader.calls}
    pasted.signs |= {name for call in calls if call.name in ENCODERS for name in call.keywords}
    pasted.context = " ".join(call.name for call in calls)
    # Code for any engine may import transformers for its tokenizer, so that counts last.
    for key in sorted(ENGINES, key=lambda key: key == "transformers"):
        pattern = ENGINES[key].clues.module
        roots = (name.partition(".")[0] for name in (*reader.modules, *sorted(names)))
        if used := next((root for root in roots if pattern and re.fullmatch(pattern, root)), None):
            if key != "transformers" or not any(
                call.name in (*_SENDERS, "create") for call in calls
            ):
                pasted.engine, pasted.evidence = key, f"the code uses {used}"
            break
    texts = (node.value for node in ast.walk(module) if isinstance(node, ast.Constant))
    pasted.sent_to([text for text in texts if isinstance(text, str) and _ADDRESS.fullmatch(text)])
    return pasted


def _is_for_an_engine(call: Call) -> bool:
    if call.name in _SENDERS:
        return "json" in call.keywords or "data" in call.keywords
    if call.name in (*SETTINGS_CLASSES, *ENCODERS, *_SEEDERS):
        return True
    if any(is_setting(name) and name not in _COMMON for name in call.keywords):
        return True
    return call.name in _GENERATORS and (call.name != "parse" or "messages" in call.keywords)


class _CallReader:
    """The settings that some calls are given."""

    def __init__(self, calls: list[Call]) -> None:
        self.pasted, self._visited = Pasted(), 0
        last = {call.name: call for call in calls if call.name != "setattr"}
        for name in last:
            if name not in ENCODERS and (count := sum(call.name == name for call in calls)) > 1:
                self.pasted.warnings.append(
                    f"The code calls {name} {count:,} times, and only the last call is read."
                )
        self._is_templated = "apply_chat_template" in last
        for call in calls:
            if call.name == "setattr" or call is last[call.name]:
                self._take(call)

    def _take(self, call: Call) -> None:
        body = self._positional(call)
        if call.name == "apply_chat_template":
            body |= {"messages" if k == "conversation" else k: v for k, v in call.keywords.items()}
            wanted = {key: body[key] for key in body if key == "**" or usual_name(key)}
            wanted.pop("max_length", None)  # of the prompt
            self.pasted.add(plain(self.literal_part(wanted)), TEMPLATE)
        elif call.name in ENCODERS:
            if not self._is_templated:
                self.pasted.add(plain(self.literal_part(body)))
        elif call.name in _SEEDERS and call.arguments:
            self.pasted.add(plain(self.literal_part({"seed": call.arguments[0]})))
        elif call.name in _SENDERS:
            sent = call.keywords.get("json", call.keywords.get("data"))
            self.pasted.add(plain(self.literal_part({"json": sent})))
        else:
            # An object of settings that was built by a call has been read at that call.
            self.pasted.add(plain(self.literal_part(body | call.keywords)))

    def _positional(self, call: Call) -> dict[Any, Any]:
        """The prompt, the messages or the settings among the arguments that have no name."""
        is_a_model = not call.is_method and call.name.islower() and call.name != "pipeline"
        if not (is_a_model or call.name in (*_GENERATORS, *ENCODERS)):
            return {}
        named = {"prompt", "prompts", "messages"} & call.keywords.keys()
        body: dict[Any, Any] = {}
        unknown = None
        for value in call.arguments:
            first = value[0] if isinstance(value, list) and value else value
            if isinstance(value, dict):
                body |= value
            elif isinstance(first, dict):
                body["messages"] = value
            elif isinstance(first, str) and call.name != "chat" and not named:
                body["prompt"] = value
            elif isinstance(first, Encoded):
                named.add("prompt")
            elif isinstance(first, Unknown) and not _is_the_model(first):
                unknown = value
        if unknown is not None and not named and not {"prompt", "messages"} & body.keys():
            body["prompt"] = unknown
        return body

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
