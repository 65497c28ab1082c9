"""Which engine pasted settings are for, and why."""

from typing import NamedTuple

from engine.interop.engines import ASSUMED_FIRST, ENGINES
from engine.interop.formats.pasted import TEMPLATE, Pasted
from engine.interop.profile import EngineProfile
from engine.interop.settings import SETTINGS, usual_name

_STRATEGY_SETTINGS = {"do_sample", "num_beams", "penalty_alpha"}


class EngineChoice(NamedTuple):
    engine: str
    guessed: bool
    why: str


def choose(pasted: Pasted, asked: str | None) -> EngineChoice:
    if asked is not None:
        why = f"The text is read for {ENGINES[asked].title}, because you chose that engine"
        if pasted.engine not in (None, asked) and pasted.certain:
            why += f", though it was written for {ENGINES[pasted.engine].title}"
        return EngineChoice(asked, False, f"{why}.")
    if pasted.engine is None:
        return _guess(pasted)
    title = ENGINES[pasted.engine].title
    if pasted.certain:
        why = f"The text is read for {title}, because {pasted.evidence}."
        return EngineChoice(pasted.engine, False, why)
    return EngineChoice(
        pasted.engine, True, f"The engine is assumed to be {title}, because {pasted.evidence}."
    )


def _guess(pasted: Pasted) -> EngineChoice:
    """An engine that has a sign in the text comes first, and then one that reads more of it."""
    names = {entry.name for entry in pasted.entries if entry.place != TEMPLATE}
    settings = {usual_name(name) for name in names} & {*SETTINGS}

    def signs(profile: EngineProfile) -> list[str]:
        return [sign for sign in profile.clues.signs if sign in names or sign in pasted.signs]

    def is_plausible(profile: EngineProfile) -> bool:
        if signs(profile):
            return True
        if not pasted.exact and profile.defaults.get("do_sample") is False:
            return bool(settings & _STRATEGY_SETTINGS)  # a list of samplers is not meant as greedy
        return profile.clues.needs is None or not names.isdisjoint(profile.clues.needs)

    def merit(key: str) -> tuple[bool, int, int]:
        profile = ENGINES[key]
        as_spelled = {profile.setting_named(name) for name in names} - {None}
        as_spelled |= names & {*profile.request_keys}
        # A key that the engine has counts for it even where it cannot be run here.
        unsupported = {usual_name(name) for name in names & {*profile.unsupported}}
        as_spelled |= unsupported
        known = sum(profile.knows(str(setting)) or setting in unsupported for setting in settings)
        return bool(signs(profile)), len(as_spelled) if pasted.exact else 0, known

    keys = [key for key in dict.fromkeys((*ASSUMED_FIRST, *ENGINES)) if is_plausible(ENGINES[key])]
    engine = max(keys, key=merit)
    profile = ENGINES[engine]
    note = ""
    if found := signs(profile):
        sign = f"the port {found[0][1:]}" if found[0].startswith(":") else found[0]
        reason = f"the text has {sign}, which points to it"
    elif engine == ASSUMED_FIRST[0]:
        reason = "the text names no engine, and this one adds no defaults of its own"
        if pasted.exact and not names.isdisjoint(("model", "messages")):
            note = " The request has OpenAI's form, and OpenAI does not publish its order."
    else:
        reason = "the text names no engine, and this one reads the most of its keys"
    return EngineChoice(
        engine, True, f"The engine is assumed to be {profile.title}, because {reason}.{note}"
    )
