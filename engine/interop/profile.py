"""The shape of an engine's table. Reading and writing settings know an engine only by this."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from engine.interop.forms import ExportForm
from engine.interop.settings import PENALTIES, RUN, SLOTS, Values

_OPENAI_LENGTHS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_JUST_ABOVE = 1e-6
# How an engine takes a list, where that is not as a JSON list, or for biases an object by id:
# [[id, shift]], [[[id], shift]], JSON inside a string, "1,2,3", or with [""] for no items.
ListStyle = Literal["pairs", "sequences", "json", "commas", "never_empty"]


@dataclass(frozen=True)
class Clues:
    """How pasted text shows that it is for this engine. The first three are regexes, and decide."""

    program: str = ""  # a word of a command line
    module: str = ""  # that Python code imports
    address: str = ""  # to which a request is sent
    likely_program: str = ""  # a regex for names that other programs have too
    signs: tuple[str, ...] = ()  # keys, calls and ports that point to it
    # Without a sign, it is assumed only for text with one of these keys. None means any text.
    needs: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Range:
    """The values that an engine accepts for a setting."""

    low: float
    high: float = math.inf
    above: bool = False  # `low` itself is refused

    def nearest(self, value: float) -> float:
        if self.above and value <= self.low:
            return self.low + _JUST_ABOVE
        return min(max(value, self.low), self.high)

    def __str__(self) -> str:
        start = f"above {self.low:,.10g}" if self.above else f"from {self.low:,.10g}"
        return start if self.high == math.inf else f"{start} up to {self.high:,.10g}"


@dataclass(frozen=True)
class GreedyRule:
    """When an engine takes the best token, and what still runs then."""

    below: float = 0  # a temperature under this is greedy, as 0 is
    floor: float = 0  # any other temperature is raised to this
    unless_given: tuple[str, ...] = ()  # it is also greedy when none of these is given
    skips_cuts: bool = True  # only penalties, biases and bans run
    refuses_zero: bool = False  # a temperature of 0 is an error unless do_sample is false


@dataclass(frozen=True)
class Ordering:
    """A setting that lists the samplers in the order in which they are to run."""

    setting: str
    steps: Mapping[Any, tuple[str, ...]]  # for each name; the first name of a step is written
    first: tuple[str, ...] = ()  # steps that run before the list, whatever it says
    last: tuple[str, ...] = ()
    letters: Mapping[str, str] = field(default_factory=dict)  # for a list written as one word
    unlisted_run_first: bool = False  # otherwise they do not run


@dataclass(frozen=True)
class TemperatureLast:
    """What the setting `temperature_last` does."""

    moves: tuple[str, ...] = ("temperature",)
    before: str | None = None  # the step ahead of which they go; None is the end
    yields_to_dynamic: bool = False  # a dynamic temperature then takes the plain one's place


@dataclass(frozen=True)
class EngineProfile:
    """The order in which an engine runs its samplers, and its settings."""

    title: str
    version: str
    order: tuple[str, ...]  # of stage types
    defaults: Values
    others: tuple[str, ...]  # settings that it has beside its defaults, off unless given
    names: Mapping[str, str] = field(default_factory=dict)  # its names, where they differ
    remark: str = ""

    # What it reads
    clues: Clues = Clues()
    synonyms: Mapping[str, str] = field(default_factory=dict)  # its further names, with settings
    request_keys: tuple[str, ...] = ()  # the keys for a constraint or thinking that it reads
    unsupported: Mapping[str, str] = field(default_factory=dict)  # its keys that we lack, and why
    unread: tuple[str, ...] = ()  # defaults that a request cannot change
    nested_under: str = ""  # the only place in a request where it looks for settings
    nested_keys: tuple[str, ...] = ()  # those of `request_keys` that belong there too
    templates_prompt: bool = False  # a request's `prompt` goes through the chat template
    # Command-line flags that do not spell their setting. None marks one that only seems to.
    flags: Mapping[str, str | None] = field(default_factory=dict)
    switches: Mapping[str, tuple[str, Any]] = field(default_factory=dict)  # flags with no value
    # For its Python functions: the names of the arguments that may be given by position.
    signatures: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    # Changes to this table, where a regex matches the address, the program or a function called.
    variants: Mapping[str, Values] = field(default_factory=dict)

    # What its values mean
    meanings: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)  # its value: ours
    written_as: Mapping[str, Mapping[Any, Any]] = field(default_factory=dict)  # our value: its
    units: Mapping[str, float] = field(default_factory=dict)
    ranges: Mapping[str, Range] = field(default_factory=dict)
    # Values that it refuses though other engines take them, each with what to give instead.
    refused: Mapping[str, Mapping[Any, str]] = field(default_factory=dict)
    refuses_min_above_max: bool = False  # of the lengths
    most_stops: int | None = None
    bias_limit: float = math.inf  # it clamps every shift to this size
    lists: Mapping[str, ListStyle] = field(default_factory=dict)

    # How it samples
    greedy: GreedyRule = GreedyRule()
    penalties: tuple[str, ...] = PENALTIES  # in order
    output_only: tuple[str, ...] = ()  # the penalties that do not count the prompt
    windows: Mapping[str, str] = field(default_factory=dict)  # a step's window, if not the usual
    fixed_top_k: int = 0  # a cut that always runs, as the step "fixed_top_k"
    ordering: Ordering | None = None
    mirostat_order: tuple[str, ...] | None = None  # all that runs while Mirostat is on
    temperature_last: TemperatureLast | None = None
    beams_keep_penalties: bool = False
    caveats: Mapping[str, str] = field(default_factory=dict)  # by the type of a stage or strategy
    # For a stage that still sees the tokens which a ban or top-n-sigma has set to -inf.
    caveats_after_a_ban: Mapping[str, str] = field(default_factory=dict)

    # What can be written for it. The first form runs as it is.
    forms: Mapping[str, ExportForm] = field(default_factory=dict)
    usual_form: str = "json"
    takes_generation_config: bool = False  # whatever a strategy asks of transformers

    def knows(self, setting: str) -> bool:
        return setting in (*self.defaults, *self.others, *RUN)

    def name(self, setting: str) -> str:
        return self.names.get(setting, setting)

    def setting_named(self, name: str) -> str | None:
        """The setting that it reads under exactly this name."""
        if name in self.synonyms:
            return self.synonyms[name]
        if name in _OPENAI_LENGTHS:
            return "max_tokens"
        own = {self.name(setting): setting for setting in (*self.defaults, *self.others, *RUN)}
        return None if own.get(name) in self.unread else own.get(name)

    def slots(self, step: str) -> dict[str, str]:
        """The setting behind each field of a step. It is empty if the engine lacks the step."""
        slots = dict(SLOTS.get(step, {}))
        if not slots or not self.knows(next(iter(slots.values()))):
            return {}
        if step in self.windows:
            slots["window"] = self.windows[step]
        return {name: setting for name, setting in slots.items() if self.knows(setting)}

    def steps(self, order: tuple[str, ...]) -> list[str]:
        """`order`, with each of the penalties as a step of its own."""
        return [
            step for kind in order for step in (self.penalties if kind == "penalties" else [kind])
        ]

    def meaning(self, setting: str, value: Any) -> Any:
        """Its value for a setting, in the terms that all engines share."""
        if setting in self.units:
            return float(f"{value * self.units[setting]:.12g}")
        return self.meanings[setting].get(value, value) if setting in self.meanings else value

    def written(self, setting: str, value: Any) -> Any:
        """The reverse of `meaning`."""
        if setting in self.units:
            return float(f"{value / self.units[setting]:.12g}")
        return self.written_as[setting].get(value, value) if setting in self.written_as else value

    def variant(self, context: str) -> "EngineProfile":
        """This table as it holds for an address or a function."""
        for pattern, changes in self.variants.items():
            if re.search(pattern, context):
                return replace(self, **changes)
        return self
