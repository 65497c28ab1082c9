"""From a recipe's chain and strategy to an engine's settings, with what is lost on the way."""

import json
import math
from typing import Any

from engine.interop.forms import ExportForm
from engine.interop.losses import as_steps, can_be_compared, differences
from engine.interop.profile import EngineProfile, Ordering
from engine.interop.sampling import Sampling
from engine.interop.settings import OFF, PENALTIES, SETTINGS_OF_A_DRAW, Values
from engine.interop.values import read_value
from engine.records.recipe import Recipe

# These are always written, since a model or a server may bring defaults of its own for them.
_ALWAYS = ("temperature", "top_k", "top_p", "min_p", "repeat_penalty")
_CUTS = ("top_k", "top_p", "min_p", "top_a", "tail_free", "typical", "mirostat")
_LARGE_SHIFT = 1e9  # for a ban, where there is neither a way to write one nor a limit


class Translation:
    """`settings` holds the engine's values, each under the name that all engines share."""

    def __init__(self, recipe: Recipe, profile: EngineProfile, form: ExportForm) -> None:
        self._recipe, self._profile, self._form = recipe, profile, form
        self._values: Values = {key: OFF[key] for key in _ALWAYS if self._has(key)}
        self.lost: list[str] = []
        searches = self._search()
        enabled = [stage for stage in recipe.chain if stage.enabled]
        chain = [stage.model_dump(mode="json") for stage in enabled if can_be_compared(stage)]
        takes_best = recipe.strategy.takes_best and not searches
        wanted, is_greedy = as_steps(chain, takes_best, recipe.max_tokens)
        for step in wanted:
            self._take(step)
        if profile.ordering:
            self._list(profile.ordering, wanted)
        elif profile.temperature_last:
            self._place_temperature(wanted)
        if is_greedy or (searches and not recipe.strategy.replaces_logits):
            self._stop_drawing()
        elif self._has("do_sample"):
            self._values["do_sample"] = True
        self._values |= searches | {"max_tokens": recipe.max_tokens}

        values = {key: value for key, value in self._values.items() if key not in form.lacks}
        self.settings = {key: self._written(key, value) for key, value in values.items()}
        there = self._read_back()
        is_greedy_there = there.strategy["type"] == "greedy"
        got, _ = as_steps(there.chain, is_greedy_there, recipe.max_tokens)
        self.lost += [*differences(wanted, got), *there.caveats]
        self.lost += [f"{s.label} would not run." for s in enabled if not can_be_compared(s)]

    def _has(self, setting: str) -> bool:
        return self._profile.knows(setting) and setting not in self._form.lacks

    def _search(self) -> Values:
        """The settings of a strategy that searches or replaces the logits. Others have none."""
        strategy = self._recipe.strategy
        if strategy.type == "backtrack" and self._has("banned_strings"):
            self._values["banned_strings"] = list(dict(strategy)["phrases"])
            return {}
        if (config := strategy.generation_config()) is not None:
            settings, caveats = config
            if self._profile.takes_generation_config:
                self.lost += caveats
                return settings
            if all(map(self._has, settings)):
                return settings
        instead = " The export is greedy instead." if strategy.takes_best else ""
        self.lost.append(f"{strategy.title or strategy.type} cannot be set this way.{instead}")
        return {}

    def _take(self, step: Values) -> None:
        """Set what one step needs. A value that the engine refuses is changed in the step too."""
        kind, values = step["type"], self._values
        if kind == "logit_bias":
            self._take_biases(step["bias"])
        elif kind == "dynamic_temperature" and self._has("dynatemp_low"):
            values["dynatemp_low"] = round(step["value"] - step["range"], 12)
            values["dynatemp_high"] = round(step["value"] + step["range"], 12)
            values["dynatemp_exponent"] = step["exponent"]
            if self._has("dynamic_temperature"):
                values["dynamic_temperature"] = True
        elif kind == "min_tokens" and not self._has("min_tokens"):
            if step["n"] == self._recipe.max_tokens and self._has("ignore_eos"):
                values["ignore_eos"] = True
        else:
            for name, setting in self._profile.slots(kind).items():
                step[name] = self._accepted(setting, step[name])
                if kind not in PENALTIES or name != "window" or setting not in values:
                    values[setting] = -1 if step[name] is None else step[name]

    def _accepted(self, setting: str, value: Any) -> Any:
        accepted = self._profile.ranges.get(setting)
        if accepted is None or accepted.nearest(value) == value:
            return value
        self.lost.append(
            f"{self._profile.title} takes {self._profile.name(setting)} only {accepted}, so "
            f"{value:g} becomes {accepted.nearest(value):g}."
        )
        return float(accepted.nearest(value))

    def _take_biases(self, bias: dict[int | str, float]) -> None:
        by_id = {token: shift for token, shift in bias.items() if isinstance(token, int)}
        if self._has("suppress_tokens"):
            if bans := [token for token, shift in by_id.items() if shift == -math.inf]:
                self._values["suppress_tokens"] = bans
            by_id = {token: shift for token, shift in by_id.items() if shift > -math.inf}
        if by_id and self._has("logit_bias"):
            self._values["logit_bias"] = by_id

    def _list(self, ordering: Ordering, wanted: list[Values]) -> None:
        """Write the order of the samplers, where it is not the usual one."""
        profile = self._profile
        names: dict[str, Any] = {}  # the first name of each step
        for name, kinds in reversed(list(ordering.steps.items())):
            names |= dict.fromkeys(profile.steps(kinds), name)
        names.setdefault("dynamic_temperature", names["temperature"])

        def listed(steps: list[str]) -> list[Any]:
            """Of a step that comes twice, the last has given the values."""
            backwards = (names[step] for step in reversed(steps) if step in names)
            return list(dict.fromkeys(backwards))[::-1]

        ours, usual = (
            listed([step["type"] for step in wanted]),
            listed(profile.steps(profile.order)),
        )
        if ours != [name for name in usual if name in ours]:
            self._values[ordering.setting] = list(dict.fromkeys([*ours, names["temperature"]]))

    def _place_temperature(self, wanted: list[Values]) -> None:
        kinds = [step["type"] for step in wanted]
        if "temperature" in kinds:
            before = kinds[: kinds.index("temperature")]
            self._values["temperature_last"] = any(kind in _CUTS for kind in before)

    def _stop_drawing(self) -> None:
        if not self._has("do_sample"):
            self._values["temperature"] = 0.0
            self._values.pop("dynatemp_range", None)
            return
        # transformers warns of a sampler that is set though nothing is drawn.
        for setting in SETTINGS_OF_A_DRAW:
            self._values.pop(setting, None)
        self._values["do_sample"] = False

    def _written(self, setting: str, value: Any) -> Any:
        style = self._profile.lists.get(setting)
        if setting == "logit_bias":
            limit = min(self._profile.bias_limit, _LARGE_SHIFT)
            if style == "pairs":
                return [
                    [id, False if s == -math.inf else max(-limit, s)] for id, s in value.items()
                ]
            shifts = {id: float(max(-limit, min(limit, shift))) for id, shift in value.items()}
            if style == "sequences":
                return [[[id], shift] for id, shift in shifts.items()]
            return {str(id): shift for id, shift in shifts.items()}
        if style == "json":
            return json.dumps(value, ensure_ascii=False)
        if style == "never_empty":
            return value or [""]
        if style == "commas":
            return ",".join(map(str, value))
        return self._profile.written(setting, value)

    def _read_back(self) -> Sampling:
        """What the engine makes of the settings."""
        profile = self._profile
        values = {
            setting: profile.meaning(setting, read_value(setting, setting, value))
            for setting, value in self.settings.items()
            if profile.knows(setting)
        }
        return Sampling(profile, values)
