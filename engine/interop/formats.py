"""Reading a command line, a Modelfile or a JSON body into one engine's named values."""

import re
import shlex
from dataclasses import dataclass, field
from typing import Any

from engine.constraints.pasted import unwrapped
from engine.errors import DecodingError, quoted
from engine.files import parse_json
from engine.interop.engines import ENGINES, RUN, SAMPLERS, Values, flags_of
from engine.limits import bounded_text

_LISTS = ("stop", "logit_bias", "dry_sequence_breakers")
_ROUTES = {"ollama": r"/api/(generate|chat)\b", "llama.cpp": r"(?<!v1)(?<!chat)/completions?\b"}
_PROGRAM = re.compile(r"(.*[/\\])?llama([-_](cli|server|completion|run)(\.exe)?|\.cpp:.*)")
_TYPOGRAPHY = str.maketrans({"\u00a0": " ", "\r": "\n"})
_SIGNS = {
    "transformers": {
        "transformers_version",
        "do_sample",
        "max_new_tokens",
        "num_beams",
        "eos_token_id",
        "bos_token_id",
        "no_repeat_ngram_size",
        "penalty_alpha",
        "min_new_tokens",
        "epsilon_cutoff",
        "eta_cutoff",
        "top_h",
    },
    "ollama": {"options", "num_predict"},
    "llama.cpp": {
        "n_predict",
        "repeat_penalty",
        "repeat_last_n",
        "samplers",
        "mirostat",
        "dry_multiplier",
        "xtc_probability",
        "dynatemp_range",
        "top_n_sigma",
    },
}


@dataclass
class Given:
    engine: str
    values: Values = field(default_factory=dict)
    ignored: list[str] = field(default_factory=list)
    guessed: bool = False

    def take(self, name: str, value: Any) -> None:
        """A value under the engine's own name for it."""
        profile = ENGINES[self.engine]
        setting = {theirs: key for key, theirs in profile.names.items()}.get(name, name)
        if profile.knows(setting) and (name == profile.name(setting) or setting == "max_tokens"):
            self.values[setting] = value
        else:
            self.ignored.append(name)


def parse(pasted: str, engine: str | None = None) -> Given:
    text = unwrapped(bounded_text(pasted)).translate(_TYPOGRAPHY).strip()
    if not text:
        raise DecodingError("Paste some settings first.")
    if text.startswith(("{", "[")):
        return _body(parse_json(text, "The pasted text"), engine)
    if re.search(
        r"^\s*(PARAMETER\s|FROM\s+\S+\s*$)", text, re.IGNORECASE | re.MULTILINE
    ) and not re.match(r"\S*llama|-", text):
        return _modelfile(text)
    words = _words(text)
    if "curl" in words[:2]:
        bodies = [
            word[word.index("{") :] for word in words if re.match(r"(-d|--[\w-]+=)?\s*\{", word)
        ]
        if not bodies:
            raise DecodingError("This curl command has no JSON body.")
        address = " ".join(word for word in words if "{" not in word)
        routed = (name for name, route in _ROUTES.items() if re.search(route, address))
        return _body(parse_json(bodies[0], "The request's body"), engine or next(routed, None))
    if other := {"vllm", "ollama"} & {*words[:2]}:
        raise DecodingError(
            f"A {other.pop()} command does not hold its samplers. Paste a request body or a "
            "Modelfile."
        )
    if not any(word.startswith("-") or "llama" in word for word in words):
        raise DecodingError(
            "This is not a llama.cpp command, a Modelfile or JSON: it has no flag, PARAMETER "
            "line or opening brace."
        )
    return _command(words)


def _words(text: str) -> list[str]:
    """As a shell splits it: bash, cmd or PowerShell."""
    if re.search(r"(^|\s)[–—]\w", text):
        raise DecodingError("A flag starts with a typographic dash. Write it with two hyphens.")
    text = re.sub(r"(?:\\|(?<=\s)[\^`])[ \t]*(?:\n|\Z)", " ", text)

    def plain(found: re.Match[str]) -> str:
        """Quoted text stays, a comment goes, and a Windows path keeps its backslashes."""
        word = found[0]
        if word[0] in "#\"'":
            return "" if word[0] == "#" else word
        return shlex.quote(word[1:-1] if word[0] == "“" else word)

    text = re.sub(
        r""""(?:\\.|[^"\\])*"|'[^']*'|“[^”]*”|(?<!\S)#.*|(?<!\S)(?:[A-Za-z]:|\.{1,2})\\\S*""",
        plain,
        text,
    )
    try:
        return shlex.split(text)
    except ValueError as error:
        raise DecodingError(f"The command cannot be read: {str(error).lower()}.") from None


def _command(words: list[str]) -> Given:
    given, profile = Given("llama.cpp"), ENGINES["llama.cpp"]
    known = {
        flag: key for key in (*profile.defaults, *profile.others, *RUN) for flag in flags_of(key)
    }
    known |= {"--sampling-seq": "letters", "--sampler-seq": "letters"}
    # What stands before the program, such as docker's own flags, is not for it.
    program = next((index for index, word in enumerate(words) if _PROGRAM.fullmatch(word)), 0)
    rest = words[program:][::-1]
    while rest:
        flag, equals, value = rest.pop().partition("=")
        setting = known.get(flag.replace("_", "-"))
        if setting is None:
            given.ignored += [flag] if re.match(r"--?[A-Za-z]", flag) else []
        elif setting == "ignore_eos":
            given.values[setting] = True
        elif not equals and (not rest or rest[-1] in known):
            raise DecodingError(f"{flag} has no value.")
        else:
            value = value if equals else rest.pop()
            if setting in ("prompt", "system", "stop", "dry_sequence_breakers"):
                value = value.replace("\\n", "\n").replace("\\t", "\t")
            if setting == "letters":
                names = {letter: name for name, letter in SAMPLERS.values()}
                given.values["samplers"] = [names.get(letter, letter) for letter in value]
            elif setting in _LISTS:
                given.values.setdefault(setting, []).append(value)
            else:
                given.values[setting] = value
    if "none" in given.values.get("dry_sequence_breakers", ()):
        given.values["dry_sequence_breakers"] = []
    return given


def _modelfile(text: str) -> Given:
    given = Given("ollama")
    instruction = re.compile(
        r'^[ \t]*(\w+)[ \t]+((?:\w+[ \t]+)?""".*?"""|(?:\w+[ \t]+)?"[^"]*"(?=[ \t]*$)|[^\n]*)',
        re.MULTILINE | re.DOTALL,
    )

    def bare(value: str) -> str:
        quote = next(
            (
                q
                for q in ('"""', '"')
                if len(value) >= 2 * len(q) and value.startswith(q) and value.endswith(q)
            ),
            "",
        )
        return value[len(quote) : len(value) - len(quote)]

    for keyword, rest in instruction.findall(text):
        if keyword.upper() == "SYSTEM":
            given.values["system"] = bare(rest.strip())
        elif keyword.upper() != "PARAMETER":
            given.ignored.append(keyword.upper())
        elif len(pair := rest.strip().split(None, 1)) < 2:
            raise DecodingError(f"PARAMETER {rest.strip()} has no value.")
        elif pair[0] == "stop":
            given.values.setdefault("stop", []).append(bare(pair[1]))
        else:
            given.take(pair[0].lower(), bare(pair[1].partition(" #")[0].strip()))
    return given


def _body(body: Any, engine: str | None) -> Given:
    if not isinstance(body, dict):
        raise DecodingError(f"Expected a JSON object of settings; got {quoted(body)}.")
    signed = (name for name, signs in _SIGNS.items() if signs & body.keys())
    given = Given(engine or next(signed, "vllm"), guessed=engine is None)
    if given.engine == "ollama":  # it reads samplers only under "options"
        outside = [key for key in body if key not in ("options", "prompt", "system", "messages")]
        given.ignored += outside
        body = {key: value for key, value in body.items() if key not in outside}
    nested = {
        key: body.pop(key) for key in ("options", "extra_body") if isinstance(body.get(key), dict)
    }
    for name, value in {
        **body,
        **nested.get("options", {}),
        **nested.get("extra_body", {}),
    }.items():
        if name == "messages" and isinstance(value, list):
            said = {_role(message): _content(message) for message in value}
            found = {
                "prompt": said.get("user"),
                "system": said.get("system", said.get("developer")),
            }
            given.values.update({key: text for key, text in found.items() if text})
            if len(value) > sum(map(bool, found.values())):
                given.ignored.append("the earlier messages")
        elif value is not None:
            given.take(
                "max_tokens" if name in ("max_completion_tokens", "max_output_tokens") else name,
                value,
            )
        elif name == "top_k" and given.engine == "transformers":
            given.values[name] = 0
    return given


def _role(message: Any) -> str:
    if not (isinstance(message, dict) and isinstance(role := message.get("role"), str)):
        raise DecodingError(f'A message needs a "role" such as "user"; got {quoted(message)}.')
    return role


def _content(message: dict[str, Any]) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""
