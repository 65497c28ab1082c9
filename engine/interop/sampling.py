"""From an engine's settings to the chain and the strategy that it would really run."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from engine.errors import DecodingError, problems
from engine.interop.profile import EngineProfile, Ordering, TemperatureLast
from engine.interop.settings import DYNAMIC_ENDS, OFF, PENALTIES, SEARCH, SLOTS, Values, is_on
from engine.samplers.stage import Stage

# The steps that also run where there is no draw.
_BEFORE_THE_DRAW = ("logit_bias", *PENALTIES, "dry", "no_repeat_ngram", "min_tokens")
_UNTIL_THE_END = 1_000_000  # tokens, where no length is given


class Sampling:
    """`explicit` holds the settings that were given, already read, in the terms that all share."""

    def __init__(self, profile: EngineProfile, explicit: Values) -> None:
        self._profile, self._explicit = profile, explicit
        self._values = {**OFF, **profile.defaults, **explicit}
        self.used: set[str] = set()  # the settings that have an effect
        self.ignored: list[str] = []
        self.warnings: list[str] = []
        self.strategy = self._strategy()
        stages = [stage for step in self._order() if (stage := self._stage(step))]
        self.chain = _with_penalties_merged(self._end_ban() + self._with_fixed_cut(stages))
        if self.strategy["type"] == "sample":
            self.strategy = self._draw()

    @property
    def caveats(self) -> list[str]:
        """Where the engine's form of a stage or of the strategy differs from ours."""
        kinds = dict.fromkeys(each["type"] for each in (*self.chain, self.strategy))
        always, after_a_ban = self._profile.caveats, self._profile.caveats_after_a_ban
        caveats = [always[kind] for kind in kinds if kind in always]
        caveats += [after_a_ban[kind] for kind in _after_a_ban(self.chain) if kind in after_a_ban]
        if self.strategy["type"] == "beam" and self.chain:
            caveats.append(
                f"Beam search in {self._profile.title} does not renormalise after penalties and "
                "bans, so its scores differ from those here."
            )
        return caveats

    def _strategy(self) -> Values:
        profile, values = self._profile, self._values
        has_switch = profile.knows("do_sample")
        self.used.update(["do_sample"] if has_switch else [])
        if values["num_beams"] > 1:
            if has_switch and values["do_sample"]:
                advice = "Remove one of them."
                if "do_sample" not in self._explicit:
                    advice = "Set do_sample to false, since it is true unless it is given."
                raise DecodingError(
                    f"Beam sampling (num_beams with do_sample) cannot be run here. {advice}"
                )
            self.used.update(SEARCH.values())
            fields = {name: values[key] for name, key in SEARCH.items() if key in values}
            return {"type": "beam", **fields}
        if not values["do_sample"] and values["penalty_alpha"] > 0 and values["top_k"] > 1:
            self.used.update(("penalty_alpha", "top_k"))
            fields = {"k": values["top_k"], "alpha": values["penalty_alpha"]}
            return {"type": "contrastive_search", **fields}
        if not values["do_sample"]:
            return {"type": "greedy"}
        if values["temperature"] <= 0 and profile.greedy.refuses_zero:
            raise DecodingError(
                f"{profile.title} refuses a temperature of 0 with do_sample. Set do_sample to "
                "false."
            )
        if self._is_cold() and profile.greedy.skips_cuts:
            self.used.add("temperature")
            return {"type": "greedy"}
        return {"type": "sample"}

    def _is_cold(self) -> bool:
        greedy, temperature = self._profile.greedy, self._values["temperature"]
        if greedy.unless_given and self._explicit.keys().isdisjoint(greedy.unless_given):
            return True
        return bool(temperature <= 0 or temperature < greedy.below)

    def _draw(self) -> Values:
        """The strategy of an engine that goes through its whole chain."""
        if phrases := self._values["banned_strings"]:
            self.used.add("banned_strings")
            return {"type": "backtrack", "phrases": phrases}
        return {"type": "greedy" if any(map(leaves_one_token, self.chain)) else "sample"}

    def _order(self) -> list[str]:
        profile, values = self._profile, self._values
        steps = profile.steps(profile.order)
        if self.strategy["type"] == "beam" and not profile.beams_keep_penalties:
            return []
        if self.strategy["type"] != "sample":
            return [step for step in steps if step in _BEFORE_THE_DRAW]
        if values["mirostat"] and profile.mirostat_order:
            values["dynatemp_range"] = 0
            return profile.steps(profile.mirostat_order)
        if profile.ordering and profile.ordering.setting in values:
            steps = self._as_listed(profile.ordering, steps)
        if values["temperature_last"] and profile.temperature_last:
            steps = self._with_temperature_last(profile.temperature_last, steps)
        return steps

    def _as_listed(self, ordering: Ordering, usual: list[str]) -> list[str]:
        self.used.add(ordering.setting)
        names = self._values[ordering.setting]
        is_one_word = len(names) == 1 and names[0] not in ordering.steps
        if is_one_word and set(str(names[0])) <= ordering.letters.keys():
            names = [ordering.letters[letter] for letter in names[0]]
        listed: list[str] = []
        spellings: dict[tuple[str, ...], Any] = {}  # a list may hold an old and a new one
        for name in names:
            if name not in ordering.steps:
                self.ignored.append(f"the sampler {name}")
                self.warnings.append(f"{self._profile.title} has no sampler called {name}.")
            elif spellings.setdefault(ordering.steps[name], name) == name:
                listed += self._profile.steps(ordering.steps[name])
        if ordering.unlisted_run_first:
            return [step for step in usual if step not in listed] + listed
        # Adaptive-p replaces the draw, wherever it is listed.
        return sorted([*ordering.first, *listed, *ordering.last], key="adaptive_p".__eq__)

    def _with_temperature_last(self, rule: TemperatureLast, steps: list[str]) -> list[str]:
        self.used.add("temperature_last")
        rest = [step for step in steps if step not in rule.moves]
        if rule.yields_to_dynamic and self._between_ends():
            return rest
        place = rest.index(rule.before) if rule.before else len(rest)
        return [*rest[:place], *rule.moves, *rest[place:]]

    def _stage(self, step: str) -> Values | None:
        if step == "fixed_top_k":
            return {"type": step}
        if step == "logit_bias":
            return self._biases()
        if step == "dynamic_temperature":
            return self._between_ends()
        if step == "temperature" and self._values["dynatemp_range"] > 0:
            step = "dynamic_temperature"
        slots = self._profile.slots(step)
        stage = {"type": step, **{name: self._values[key] for name, key in slots.items()}}
        if stage.get("window", 0) < 0:
            stage["window"] = None
        if "value" in stage:
            floor = self._profile.greedy.floor if stage["value"] > 0 else 0
            stage["value"] = max(stage["value"], floor)
        if not slots or not acts(stage):
            return None
        self.used.update(slots.values())
        if step in PENALTIES:
            stage |= {"type": "penalties", "include_prompt": step not in self._profile.output_only}
        return self._checked(stage, slots)

    def _checked(self, stage: Values, slots: Mapping[str, str]) -> Values:
        """The stage with all its fields. An error names the setting as the engine does."""
        kind = Stage.registry[stage["type"]]
        if not kind.is_built_in():
            raise DecodingError(
                f"{self._profile.name(next(iter(slots.values())))} needs the built-in sampler "
                f"{stage['type']}, but the plug-in {kind.__name__} has taken that type."
            )
        try:
            return dict(kind.model_validate(stage).model_dump(mode="json"))
        except ValidationError as error:
            place, message = problems(error)[0]
            setting = slots.get(place.partition(".")[0], place)
            raise DecodingError(f"{self._profile.name(setting)}: {message}") from None

    def _between_ends(self) -> Values | None:
        """A dynamic temperature that is given by its lowest and its highest value."""
        values = self._values
        if self._profile.knows("dynamic_temperature"):
            is_switched_on = values["dynamic_temperature"]
        else:
            is_switched_on = values["dynatemp_high"] > values["dynatemp_low"]
        if not is_switched_on:
            return None
        self.used.update((*DYNAMIC_ENDS, "dynatemp_exponent"))
        low, high = values["dynatemp_low"], values["dynatemp_high"]
        stage = {
            "type": "dynamic_temperature",
            "value": round((low + high) / 2, 12),
            "range": round((high - low) / 2, 12),
            "exponent": values["dynatemp_exponent"],
        }
        slots = {"value": "dynatemp_low", "range": "dynatemp_high", "exponent": "dynatemp_exponent"}
        return self._checked(stage, slots)

    def _biases(self) -> Values | None:
        """Every bias and every ban of single tokens, as one stage."""
        values, limit = self._values, self._profile.bias_limit
        entries = [
            {**each, "shift": _within(each["shift"], limit)} for each in values["logit_bias"]
        ]
        singles = [ids[0] for ids in values["bad_words_ids"] if len(ids) == 1]
        entries += [{"id": id, "shift": "-inf"} for id in (*values["suppress_tokens"], *singles)]
        entries += [
            {"text": text, "shift": "-inf"}
            for word in values["bad_words"]
            for text in dict.fromkeys((word.lstrip() or word, f" {word.lstrip()}"))
        ]
        if len(singles) < len(values["bad_words_ids"]):
            self.warnings.append("The entries of bad_words_ids with several ids are left out.")
        if any("text" in entry and entry["text"] for entry in entries):
            self.warnings.append(
                "Here a bias or a ban on a text of several tokens acts on its last token, after "
                f"the others. {self._profile.title} may act on other tokens of it."
            )
        sources = ("logit_bias", "suppress_tokens", "bad_words", "bad_words_ids")
        self.used.update(source for source in sources if values[source])
        stage = {"type": "logit_bias", "bias": entries}
        return self._checked(stage, SLOTS["logit_bias"]) if entries else None

    def _end_ban(self) -> list[Values]:
        if not self._values["ignore_eos"]:
            return []
        self.used.add("ignore_eos")
        length = self._values.get("max_tokens", 0)
        stage = {"type": "min_tokens", "n": length if length > 0 else _UNTIL_THE_END}
        return [self._checked(stage, {"n": "max_tokens"})]

    def _with_fixed_cut(self, stages: list[Values]) -> list[Values]:
        """An engine's fixed top-k is shown, unless a top-k that is no larger makes the next cut."""
        marker, size = {"type": "fixed_top_k"}, self._profile.fixed_top_k
        if marker not in stages:
            return stages
        place = stages.index(marker)
        later = [
            stage
            for stage in stages[place + 1 :]
            if stage["type"] not in ("penalties", "temperature")
        ]
        is_hidden = bool(later) and later[0]["type"] == "top_k" and later[0]["k"] <= size
        cut = [] if is_hidden else [{"type": "top_k", "enabled": True, "k": size}]
        return [*stages[:place], *cut, *stages[place + 1 :]]


def _after_a_ban(chain: list[Values]) -> list[str]:
    """The stages that meet tokens at -inf, in an engine where only a cut takes those away."""
    kinds, pending = [], set[str]()
    for stage in chain:
        kind = stage["type"]
        if pending:
            kinds.append(kind)
        bans = any(entry["shift"] == "-inf" for entry in stage.get("bias", ()))
        if bans or kind in ("min_tokens", "top_n_sigma"):
            pending.add(kind)
        elif kind in ("top_p", "min_p"):
            pending.clear()
        elif kind == "top_k":  # top-n-sigma may leave fewer than k tokens
            pending &= {"top_n_sigma"}
    return kinds


def _within(shift: float | str, limit: float) -> float | str:
    return shift if isinstance(shift, str) else max(-limit, min(limit, shift))


def _with_penalties_merged(stages: list[Values]) -> list[Values]:
    """Neighbouring penalties share a stage where that stage would do the same."""
    merged: list[Values] = []
    for stage in stages:
        if merged and _can_join(merged[-1], stage):
            merged[-1] |= {name: stage[name] for name in PENALTIES[1:] if stage[name]}
        else:
            merged.append(stage)
    return merged


def _can_join(first: Values, second: Values) -> bool:
    if not first["type"] == second["type"] == "penalties":
        return False
    same_tokens = all(first[name] == second[name] for name in ("window", "include_prompt"))
    overlaps = any(first[name] and second[name] for name in PENALTIES[1:])
    return same_tokens and second["repetition"] == 1 and not overlaps


def leaves_one_token(stage: Mapping[str, Any]) -> bool:
    if stage["type"] == "temperature":
        return bool(stage["value"] == 0)
    return bool(stage["type"] == "top_k" and stage["k"] == 1)


def acts(stage: Mapping[str, Any]) -> bool:
    """Whether a step of `SLOTS` with these values can change a distribution."""
    if stage["type"] == "dynamic_temperature":
        return True
    name, setting = next(iter(SLOTS[stage["type"]].items()))
    is_blocked = (
        stage.get("window") == 0 or stage.get("threshold", 0) > 0.5 or stage.get("base", 1) < 1
    )
    return is_on(setting, stage[name]) and not is_blocked
