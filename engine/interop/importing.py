"""From pasted settings to the fields of a recipe, with all that was assumed or left out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from engine.errors import DecodingError, problems, quoted, validated
from engine.interop.detection import EngineChoice, choose
from engine.interop.engines import ENGINES, key_of
from engine.interop.formats import parse
from engine.interop.keys import Keys, convert_dynamic_temperature
from engine.interop.places import is_a_request
from engine.interop.profile import EngineProfile
from engine.interop.request import RECIPE_FIELDS, RequestParts
from engine.interop.sampling import Sampling
from engine.interop.settings import ORDERS, SETTINGS, SETTINGS_OF_A_DRAW, Values, listed, matters
from engine.interop.values import read_value
from engine.limits import LIMITS
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.samplers.rng import MAX_SEED

_NOTHING = (
    "No setting was recognised. This is not a llama.cpp command, a Modelfile, a request, a preset, "
    "a Python call or a list such as `temperature: 0.7`, or it is one that sets nothing."
)


class Imported(Frozen):
    """`fields` are a recipe's: always `chain` and `strategy`, and others where they were given."""

    engine: str
    guessed: bool  # whether the engine is an assumption, which the text does not settle
    fields: dict[str, Any]
    added: dict[str, Any]  # defaults that take effect, though nobody gave them
    ignored: tuple[str, ...]
    inactive: tuple[str, ...]  # given, and known to the engine, but without effect
    values: Values  # as given, for running under another engine's order
    why: str = ""  # a sentence on which engine the text was read for, and on what evidence
    warnings: tuple[str, ...] = ()  # a sentence on each thing that is left out or approximated


def read_settings(text: str, engine: str | None = None) -> Imported:
    """A request, a command line, a Modelfile, a preset, Python code, YAML or a list of settings.

    The engine is told from the text, unless `engine` names one.
    """
    if not isinstance(text, str):
        advice = " Pass json.dumps() of it." if isinstance(text, Mapping) else ""
        raise DecodingError(
            f"Expected settings as text; got {type(text).__name__}.{advice}", "text"
        )
    asked = None if engine is None else key_of(engine)
    pasted = parse(text)
    choice = choose(pasted, asked)
    source = pasted.engine or choice.engine
    if source == choice.engine:
        profile = ENGINES[source].variant(pasted.context)
    else:  # the numbers keep the units that they were written in
        profile = replace(ENGINES[choice.engine], units=ENGINES[source].units)
    # Names are held to the engine's own spelling where it is the one that would get them.
    is_received = not choice.guessed or is_a_request(pasted)
    strict = pasted.exact and source == choice.engine and is_received
    keys = Keys(pasted, profile, strict)
    raw = pasted.exact and not ENGINES[source].templates_prompt
    request = RequestParts(keys.request, profile, strict, raw)
    warnings = [*pasted.warnings, *request.warnings, *keys.warnings]
    if not (keys.values or keys.dropped or request.fields):
        if not pasted.may_be_empty:
            raise DecodingError(" ".join([_NOTHING, *warnings[:3]]))
        warnings.append(f"The request is empty, so these are {profile.title}'s defaults.")
    given = _Given(keys.values, request.fields, [*pasted.ignored, *keys.ignored], warnings)
    return _imported(choice, profile, given)


@validated
def under(engine: str, values: Mapping[str, Any]) -> Imported:
    """`values`, as `engine` would run them if it is asked to sample."""
    key = key_of(engine)
    profile = ENGINES[key]
    settings = {
        name: read_value(name, profile.name(name), value)
        for name, value in values.items()
        if name in SETTINGS
    }
    known = {name: value for name, value in settings.items() if profile.knows(name)}
    dropped = {name: value for name, value in settings.items() if name not in known}
    covered = ("do_sample", *convert_dynamic_temperature(profile, dropped, known))
    _ask_to_sample(profile, settings, known)
    ignored = [name for name in values if name not in (*known, *covered, *RECIPE_FIELDS)]
    warnings = [
        f"{name} is left out, because {profile.title} has no such setting."
        for name in ignored
        if name not in ORDERS and (name not in settings or matters(name, settings))
    ]
    request = {name: values[name] for name in RECIPE_FIELDS if name in values}
    why = f"The settings are run as {profile.title} would run them, because you chose that engine."
    return _imported(
        EngineChoice(key, False, why), profile, _Given(known, request, ignored, warnings)
    )


def _ask_to_sample(profile: EngineProfile, given: Values, known: Values) -> None:
    """Some engines are greedy unless told otherwise, and each is told to be greedy in its way."""
    if profile.knows("do_sample"):
        searches = known.get("num_beams", 1) > 1 or known.get("penalty_alpha", 0) > 0
        known.setdefault("do_sample", not searches)
        if known.get("temperature") == 0:
            known["do_sample"] = False
    elif not given.get("do_sample", True):
        known["temperature"] = 0
    elif profile.greedy.unless_given or profile.defaults.get("temperature") == 0:
        known.setdefault("temperature", 1)


@dataclass
class _Given:
    settings: Values
    request: Values  # fields of the recipe
    ignored: list[str]
    warnings: list[str]


def _imported(choice: EngineChoice, profile: EngineProfile, given: _Given) -> Imported:
    settings = given.settings
    sampling = Sampling(profile, settings)
    run, cut = _run(profile.defaults | settings)
    fields = {"chain": sampling.chain, "strategy": sampling.strategy, **given.request, **run}
    used = sampling.used | run.keys()
    warnings = [*given.warnings, *cut, *sampling.warnings, *sampling.caveats]
    warnings += _surprises(profile, settings, sampling)
    return Imported(
        engine=choice.engine,
        guessed=choice.guessed,
        why=choice.why,
        fields=_checked(fields, profile),
        added={
            profile.name(setting): value
            for setting, value in profile.defaults.items()
            if setting in used and setting not in settings
        },
        ignored=list(dict.fromkeys([*given.ignored, *sampling.ignored])),
        inactive=[profile.name(setting) for setting in settings if setting not in used],
        values={**settings, **given.request},
        warnings=list(dict.fromkeys(warnings)),
    )


def _run(settings: Values) -> tuple[Values, list[str]]:
    """The stop strings, the seed and the length, with a warning for each that is changed."""
    fields: Values = {}
    warnings = []
    stops = settings.get("stop", [])
    if texts := [stop for stop in stops if isinstance(stop, str) and stop]:
        fields["stop"] = texts
    if others := [stop for stop in stops if not isinstance(stop, str)]:
        warnings.append(f"The stops {quoted(others)} are left out, because they are not text.")
    if (seed := settings.get("seed", -1)) > MAX_SEED:
        warnings.append(f"The seed is left out, because seeds here end at {MAX_SEED:,}.")
    elif seed >= 0:
        fields["seed"] = seed
    if (length := settings.get("max_tokens", 0)) > 0:
        fields["max_tokens"] = min(length, LIMITS.output_tokens or length)
        if fields["max_tokens"] < length:
            warnings.append(
                f"The length of {length:,} tokens is cut to the limit of {fields['max_tokens']:,}."
            )
    return fields, warnings


def _surprises(profile: EngineProfile, settings: Values, sampling: Sampling) -> list[str]:
    """Warnings for settings that the engine takes and that still do not run."""
    warnings = []
    idle = [
        profile.name(setting)
        for setting in SETTINGS_OF_A_DRAW
        if setting in settings and setting not in sampling.used and matters(setting, settings)
    ]
    switch = "do_sample" if profile.knows("do_sample") else "temperature"
    if idle and sampling.strategy["type"] == "greedy" and switch not in settings:
        warnings.append(
            f"{profile.title} is greedy unless {switch} is set, so it does not use {listed(idle)}."
        )
    if settings.get("banned_strings") and "banned_strings" not in sampling.used:
        warnings.append("banned_strings is left out, because here it needs a random draw.")
    return warnings


def _checked(fields: Values, profile: EngineProfile) -> Values:
    try:
        recipe = Recipe.model_validate({"prompt": "-", **fields})
    except ValidationError as error:
        place, message = problems(error)[0]
        raise DecodingError(f"{profile.name(place)}: {message}") from None
    return recipe.model_dump(mode="json", include={*fields})
