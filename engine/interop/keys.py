"""Sorting pasted keys into those that an engine reads and those that are left out."""

from typing import Any

from engine.errors import quoted
from engine.interop.formats.pasted import Entry, Pasted
from engine.interop.places import Places
from engine.interop.profile import EngineProfile
from engine.interop.settings import (
    DYNAMIC_ENDS,
    OFF,
    ORDERS,
    REQUEST_KEYS,
    SET_BY_HAND,
    SETTINGS,
    UNSUPPORTED,
    Values,
    is_harmless,
    matters,
    some_of,
    usual_name,
)
from engine.interop.values import is_numeric, read_value, says_off


class Keys:
    """`values` holds the settings that the engine reads, and `request` the other parts.

    `strict` says that the engine gets these very keys, so that it misses a misspelled one.
    """

    def __init__(self, pasted: Pasted, profile: EngineProfile, strict: bool) -> None:
        self.values: Values = {}
        self.request: list[Entry] = []
        self.ignored: list[str] = []
        self.warnings: list[str] = []
        self.dropped: Values = {}  # settings that the engine does not get
        self._profile, self._strict = profile, strict
        self._spelled: dict[str, str] = {}
        self._reasons: dict[str, str] = {}
        self._unknown: list[str] = []
        self._is_from_a_person = not pasted.exact
        self._places = Places(pasted, profile, strict)
        for entry in _with_beam_width(pasted.entries, profile):
            self._sort(entry)
        covered = [] if strict else self._translate(pasted)
        for setting, reason in self._reasons.items():
            is_missed = setting not in self.values and setting not in covered
            if is_missed and matters(setting, {**self.dropped, **self.values}):
                self.warnings.append(reason)
        self.warnings += self._places.caution(pasted)
        self._check_lengths()
        if self._unknown:
            self.warnings.append(
                f"Keys that are not known here are left out: {some_of(self._unknown)}."
            )

    def _sort(self, entry: Entry) -> None:
        profile, name, value = self._profile, entry.name, entry.value
        usual = usual_name(name)
        own = profile.setting_named(name)
        if value is None:
            if own and None in profile.meanings.get(own, {}):
                self.values[own] = profile.meaning(own, None)
        elif usual in REQUEST_KEYS:
            self._take_part(entry)
        elif name in profile.unsupported and profile.knows(str(usual)):  # with another meaning
            self._leave_out(name, profile.unsupported[name] if value else "")
        elif setting := own or (usual if usual in SETTINGS else None):
            self._take(str(setting), entry, is_own_name=own is not None)
        elif usual in UNSUPPORTED:
            is_neutral = _is_neutral(value, UNSUPPORTED[str(usual)])
            reason = "it cannot be run here"
            if method := SET_BY_HAND.get(str(usual)):
                reason = f"it is not read from a request; set up {method} yourself"
            self._leave_out(name, "" if is_neutral else reason)
        else:
            self.ignored.append(name)
            if not is_harmless(name) and value not in ("", [], {}):
                self._unknown.append(name)

    def _leave_out(self, name: str, reason: str) -> None:
        self.ignored.append(name)
        if reason:
            self.warnings.append(f"{name} is left out, because {reason}.")

    def _take_part(self, entry: Entry) -> None:
        reason = self._places.of_part(entry)
        if reason and self._places.drops(entry):
            self._leave_out(entry.name, reason)
            return
        self.request.append(entry)
        if reason:
            self.warnings.append(f"The key {entry.name} applies here, but {reason}.")

    def _take(self, setting: str, entry: Entry, is_own_name: bool) -> None:
        profile, name, given = self._profile, entry.name, entry.value
        if self._is_from_a_person and is_numeric(setting) and setting in OFF and says_off(given):
            given = profile.written(setting, OFF[setting])
        value = read_value(setting, name, given)
        if not profile.knows(setting) or setting in profile.unread:
            reason = profile.unsupported.get(setting, f"{profile.title} has no such setting")
        elif self._strict and not is_own_name:
            reason = f"{profile.title} reads it only as {profile.name(setting)}"
        elif misplaced := self._places.of_setting(entry):
            reason = misplaced
        else:
            self._keep(setting, name, value)
            return
        self.ignored.append(name)
        self.dropped[setting] = value
        self._reasons[setting] = f"{name} is left out, because {reason}."

    def _keep(self, setting: str, name: str, given: Any) -> None:
        profile = self._profile
        value = profile.meaning(setting, given)
        if setting in self.values and self.values[setting] != value:
            earlier = f"{self._spelled.get(setting, name)} {quoted(self.values[setting], 30)}"
            self.warnings.append(f"{earlier} is left out, because {name} is given later.")
        self.values[setting], self._spelled[setting] = value, name
        accepted = profile.ranges.get(setting)
        if accepted and setting != "seed" and accepted.nearest(value) != value:
            self.warnings.append(
                f"{profile.title} would refuse this request, because it takes {name} only "
                f"{accepted}."
            )
        if setting in profile.refused and (advice := profile.refused[setting].get(given)):
            self.warnings.append(
                f"{profile.title} would refuse this request, because {name} is {given}. {advice}"
            )

    def _check_lengths(self) -> None:
        profile = self._profile
        values = profile.defaults | self.values
        least, most = values.get("min_tokens", 0), values.get("max_tokens", 0)
        if profile.refuses_min_above_max and least > most > 0:
            self.warnings.append(
                f"{profile.title} would refuse this request, because {self._spelled['min_tokens']} "
                f"is {least:,}, which is above the maximum of {most:,} tokens."
            )

    def _translate(self, pasted: Pasted) -> list[str]:
        """Say in the engine's own way what it lacks a setting for. Returns what is now covered."""
        covered = list(convert_dynamic_temperature(self._profile, self.dropped, self.values))
        if pasted.for_any_backend:  # each backend is sent only its own order
            covered += [*ORDERS, "temperature_last"]
        elif self.dropped.get("do_sample") is False:
            if self.values.get("num_beams", 1) == 1:
                self.values["temperature"] = 0
            covered.append("do_sample")
        return covered


def convert_dynamic_temperature(
    profile: EngineProfile, dropped: Values, values: Values
) -> tuple[str, ...]:
    """Put it into `values` in the form that the engine has. Returns the settings now covered."""
    both = {**dropped, **values}
    has_ends = "dynatemp_low" in both and "dynatemp_high" in both
    if has_ends and both.get("dynamic_temperature", both["dynatemp_high"] > both["dynatemp_low"]):
        if profile.knows("dynatemp_range") and "dynatemp_range" not in values:
            low, high = both["dynatemp_low"], both["dynatemp_high"]
            values |= {"temperature": (low + high) / 2, "dynatemp_range": (high - low) / 2}
        if profile.knows("dynatemp_range") or profile.knows("dynatemp_low"):
            return (*DYNAMIC_ENDS, "dynatemp_range")
    elif dropped.get("dynatemp_range", 0) > 0 and profile.knows("dynatemp_low"):
        middle, spread = values.get("temperature", 1), dropped["dynatemp_range"]
        ends = {"dynatemp_low": max(0, middle - spread), "dynatemp_high": middle + spread}
        values |= {"temperature": 1, **ends}
        if profile.knows("dynamic_temperature"):
            values["dynamic_temperature"] = True
        return ("dynatemp_range",)
    return ()


def _is_neutral(value: Any, neutral: tuple[Any, ...]) -> bool:
    """A command line gives a number as text."""
    return value in ("", [], {}, *neutral) or str(value) in map(str, neutral)


def _with_beam_width(entries: list[Entry], profile: EngineProfile) -> list[Entry]:
    """OpenAI-style servers take `use_beam_search`, with the number of beams in `best_of` or `n`."""
    given = {entry.name: entry.value for entry in entries}
    others = [entry for entry in entries if entry.name != "use_beam_search"]
    if not given.get("use_beam_search"):
        return others
    width = Entry(profile.name("num_beams"), given.get("best_of") or given.get("n") or 1)
    return [*(entry for entry in others if entry.name not in ("n", "best_of")), width]
