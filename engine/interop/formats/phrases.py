"""What people write in words: a strategy, the place of the temperature, and stop strings."""

import re

from engine.errors import quoted
from engine.interop.formats import shell
from engine.interop.formats.pasted import Entry, Pasted
from engine.interop.settings import SETTINGS_OF_A_DRAW, mentions_sampling, some_of, usual_name

BRACKETED_TOKEN = re.compile(r"\[/?[A-Z_]+\]")  # such as [INST], which is not a list
_ASSUMED_BEAMS = 4
_PHRASE = re.compile(
    r"""(?:\b(?:decoding|sampling|sampler|strategy|method|search)[\w ]{0,10}[*`]{0,2}:[\ *`]*)?
    (?:(?P<greedy>\bgreedy\ (?:decoding|search|sampling)\b
        |(?:^|(?<=[:*`])\ ?|use\ )greedy\b(?!\ \w))
    |(?P<beam>\bbeam[\ -]search\b(?:[:(,=\ ]+(?:with\ )?(?P<width>\d{1,6})\b(?![.,]\d)(?:\ beams)?)?
        |\b(?P<count>\d{1,6})\ beams\b)
    |(?P<last>\btemp(?:erature)?[\ (]+(?:(?:is|goes|runs|applied)\ )*last\b))
    (?:[*`]*:[\ *`]*(?:true|yes|on)\b)?""",
    re.VERBOSE | re.IGNORECASE,
)
# With one of these, a phrase may be a warning or one of several choices.
_DOUBT = re.compile(
    r"n['’]t\b|\b(not?|never|avoid\w*|false|off|disabled?|without|instead|than|unlike|unless|or|if"
    r"|vs|worse|bad|poor\w*|leads?|causes?|discouraged)\b",
    re.IGNORECASE,
)
_NUMBER_OR_ORDER = re.compile(
    r"(?<![\w.-])\.?\d|=|\b(first|last|k|degrees|percent)\b", re.IGNORECASE
)
_ONLY_A_TITLE = re.compile(r"\bsampl(ing|er (settings|param\w+))\b", re.IGNORECASE)
_SPECIAL_TOKEN = re.compile(r"<[^ ]+>|\[[^ ]+\]|[^\w ]+|(\\[nrt])+|\w+:")


def has_a_phrase(text: str) -> bool:
    return bool(_PHRASE.search(text))


def could_matter(text: str) -> bool:
    """Whether words that are not read may have asked for something."""
    return bool(_NUMBER_OR_ORDER.search(text)) or mentions_sampling(_ONLY_A_TITLE.sub("", text))


class Phrases:
    """It takes each text that is not `name: value`, and `finish` adds what they asked for."""

    def __init__(self) -> None:
        self._asked: set[str] = set()
        self._width: int | None = None

    def take(self, text: str) -> str:
        """What is left of `text` once its evident phrases are read."""
        return text if _DOUBT.search(text) else _PHRASE.sub(self._note, text)

    def _note(self, found: re.Match[str]) -> str:
        self._asked.update(kind for kind in ("greedy", "beam", "last") if found[kind])
        if width := found["width"] or found["count"]:
            self._width = int(width)
        return ""

    def finish(self, pasted: Pasted) -> None:
        """The entries go first, so that a setting which is given by name wins, with a warning."""
        entries = [Entry("temperature_last", True)] if "last" in self._asked else []
        if self._asked & {"greedy", "beam"}:
            entries.append(Entry("do_sample", False))
        if self._asked >= {"greedy", "beam"}:
            pasted.warnings.append("Greedy decoding is left out, because beam search is named too.")
        given = [entry.name for entry in pasted.entries]
        idle = [name for name in given if usual_name(name) in SETTINGS_OF_A_DRAW]
        if idle and self._asked & {"greedy", "beam"}:
            strategy = "beam search" if "beam" in self._asked else "greedy decoding"
            pasted.warnings.append(
                f"The text asks for {strategy}, which does not use {some_of(idle)}."
            )
        has_width = "num_beams" in map(usual_name, given)
        if self._width is not None:
            entries.append(Entry("num_beams", self._width))
        elif "beam" in self._asked and not has_width:
            entries.append(Entry("num_beams", _ASSUMED_BEAMS))
            pasted.warnings.append(
                f"The text gives no number of beams, so {_ASSUMED_BEAMS} is assumed."
            )
        pasted.entries[:0] = entries


def stop_strings(text: str, warnings: list[str]) -> list[str]:
    """The stop strings in text that has no quotes, such as "</s>, <|im_end|>"."""
    if text.lower() == "none":
        return []
    parts = [re.sub(r"^`(?=[^`])|(?<=[^`])`$", "", part) for part in re.split(", +", text)]
    if len(parts) > 1 and not all(map(_SPECIAL_TOKEN.fullmatch, parts)):
        parts = [text]
        warnings.append(
            f"{quoted(text, 40)} is read as one stop string. To give several, put each in quotes."
        )
    return [shell.unescaped(part) for part in parts]
