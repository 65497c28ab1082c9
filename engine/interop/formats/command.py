"""Command lines: an engine's own program with its flags, or curl with a request."""

import re

from engine.errors import DecodingError
from engine.files import parse_json
from engine.interop.engines import ENGINES
from engine.interop.formats import presets, shell
from engine.interop.formats.pasted import Entry, Pasted
from engine.interop.profile import EngineProfile
from engine.interop.settings import is_harmless, mentions_sampling, some_of, usual_name
from engine.interop.values import is_switch

_USUAL_ENGINE = "llama.cpp"  # of flags with no program before them
# For a program that is not known: no short flags, and every setting under the user's own name.
_ANY_PROGRAM = EngineProfile(title="", version="", order=(), defaults={}, others=())
_FLAG = re.compile(r"--?[A-Za-z]")
_BEFORE_A_PROGRAM = re.compile(r"\w+=.*|\$|sudo|time|nohup|env")
_CURL = re.compile(r"curl(\.exe)?")
_WITHOUT_SAMPLERS = re.compile(r"vllm\s+[a-z]{1,20}|ollama\s+(run|serve|pull|create)\b")
_HERE_DOCUMENT = re.compile(r"""<<-?[ \t]*(['"]?)(\w{1,20})\1[^\n]*\n""")
_REPEATED = ("stop", "logit_bias", "dry_sequence_breakers")
_TEXTS = ("prompt", "system", "system_prompt", "prefill_response", "stop", "dry_sequence_breakers")


def _first_line(text: str) -> str:
    """That is not a comment, without a shell's prompt."""
    lines = (line.strip() for line in text.split("\n"))
    return next((line for line in lines if line and line[0] != "#"), "").removeprefix("$ ")


def _file_name(word: str) -> str:
    return re.split(r"[/\\]", word)[-1]


def _program_of(word: str) -> str | None:
    """The engine whose program `word` names."""
    name = _file_name(word)
    for key, profile in ENGINES.items():
        if profile.clues.program and re.fullmatch(profile.clues.program, name):
            return key
    return None


def starts(text: str) -> bool:
    first, *rest = [*_first_line(text).split(), ""]
    if _FLAG.match(first) or _CURL.fullmatch(first):
        return True
    return _program_of(first) is not None and rest[0].startswith(("-", "\\", "^", "`", "–", "—"))


def is_inside(text: str) -> bool:
    """Whether a command stands behind other words, such as docker's."""
    if found := _WITHOUT_SAMPLERS.match(_first_line(text)):
        raise DecodingError(
            f"The command `{found[0]}` does not hold its samplers. Paste a request body or a "
            "Modelfile."
        )
    flags = re.findall(r"(?<!\S)(?:--|[–—])([A-Za-z][\w-]*)", text)
    programs = (_program_of(word) or _CURL.fullmatch(word) for word in text.split())
    return any(map(usual_name, flags)) or (any(programs) and bool(re.search(r"\s-[A-Za-z]", text)))


def read(text: str) -> Pasted:
    document = []
    if (here := _HERE_DOCUMENT.search(text)) and "@-" in text[: here.start()]:
        document = [text[here.end() :].partition(f"\n{here[2]}")[0]]
        text = text[: here.start()]
    words = [*shell.words(text), *document]
    for index, word in enumerate(words):
        if _CURL.fullmatch(word):
            return _curl(words[index + 1 :])
        if engine := _program_of(word):  # what stands before it, such as docker's flags, is not its
            pasted = Pasted(engine=engine, evidence=f"the command runs {_file_name(word)}")
            pasted.context = " ".join([_file_name(word), *words[index + 1 : index + 2]])
            return _flags(words[index + 1 :], ENGINES[engine], pasted)
        if _FLAG.match(word) and index == 0:
            break
    pasted = _assumed(words)
    return _flags(words, ENGINES[pasted.engine] if pasted.engine else _ANY_PROGRAM, pasted)


def _assumed(words: list[str]) -> Pasted:
    """For a command that names no engine's program. With no engine here, its settings decide."""
    program = next((word for word in words if not _BEFORE_A_PROGRAM.fullmatch(word)), "")
    if _FLAG.match(program):
        evidence = "the text has flags with no program, and they are like those of its programs"
        return Pasted(engine=_USUAL_ENGINE, evidence=evidence, certain=False)
    name = _file_name(program)[-60:]
    for key, profile in ENGINES.items():
        if profile.clues.likely_program and re.fullmatch(profile.clues.likely_program, name):
            evidence = f"the command runs {name}, which may be one of its programs"
            return Pasted(engine=key, evidence=evidence, certain=False)
    warning = (
        "The command runs a program that is not known here, so its own defaults are missing, and "
        "only the flags that spell out a setting are read."
    )
    return Pasted(warnings=[warning])


def _curl(words: list[str]) -> Pasted:
    bodies = [word[word.index("{") :] for word in words if re.match(r"(-d|--[\w-]+=)?\s*\{", word)]
    if not bodies:
        in_a_file = any(word.startswith(("@", "-d@")) for word in words)
        advice = " It is in a file: paste that file's text." if in_a_file else ""
        raise DecodingError(f"This curl command has no JSON body.{advice}")
    body = parse_json(bodies[0], "The request's body")
    pasted = presets.read(body)
    pasted.may_be_empty, pasted.is_sent = not body, True
    pasted.sent_to([word for word in words if not re.search(r"[{\s]", word)])
    return pasted


def _setting_of(flag: str, profile: EngineProfile) -> str | None:
    if flag in profile.flags:
        return profile.flags[flag]
    return usual_name(flag) if _FLAG.match(flag) and len(flag) > 3 else None


def _flags(words: list[str], profile: EngineProfile, pasted: Pasted) -> Pasted:
    entries: dict[str, Entry] = {}
    rest = words[::-1]
    while rest:
        flag, equals, value = rest.pop().partition("=")
        if (switch := profile.switches.get(flag.replace("_", "-"))) is not None:
            entries[switch[0]] = Entry(*switch)
        elif (setting := _setting_of(flag, profile)) is not None:
            if not equals and is_switch(setting) and (not rest or _FLAG.match(rest[-1])):
                value = "true"
            elif not equals:
                if not rest or (setting not in _TEXTS and _setting_of(rest[-1], profile)):
                    raise DecodingError(f"{flag} has no value.")
                value = rest.pop()
            if setting in _REPEATED:
                entries.setdefault(setting, Entry(setting, [])).value.append(value)
            elif profile.knows(setting) or flag in profile.flags:
                entries[setting] = Entry(setting, value)
            else:  # a warning should name it as the user did
                entries[setting] = Entry(flag, value)
        elif _FLAG.match(flag):
            pasted.ignored.append(flag)

    _warn_of_unknown_samplers(pasted)
    escapes = entries.pop("escapes", Entry("escapes", profile is not _ANY_PROGRAM)).value
    entries.setdefault("raw", Entry("raw", False))
    for setting, entry in entries.items():
        given = entry.value
        if setting == "dry_sequence_breakers" and "none" in given:
            given = []
        if escapes and setting in _TEXTS:
            repeated = isinstance(given, list)
            given = list(map(shell.unescaped, given)) if repeated else shell.unescaped(given)
        pasted.entries.append(Entry(entry.name, given))
    pasted.exact = False
    return pasted


def _warn_of_unknown_samplers(pasted: Pasted) -> None:
    """Most flags that are not read say how to load the model, and so need no warning."""
    flags = [flag for flag in pasted.ignored if mentions_sampling(flag) and not is_harmless(flag)]
    if flags:
        pasted.warnings.append(f"Flags that are not known here are left out: {some_of(flags)}.")
