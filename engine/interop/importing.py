"""From an engine's settings to the chain that it would really run."""

import math
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from engine.errors import DecodingError, problems, quoted, validated
from engine.interop.engines import ENGINES, OFF, SAMPLERS, SEARCH, SLOTS, Values, profile_of
from engine.interop.formats import Given, parse
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.samplers.stage import Stage

_WORDS = (
    "samplers",
    "prompt",
    "system",
    "stop",
    "logit_bias",
    "dry_sequence_breakers",
    "do_sample",
    "ignore_eos",
    "early_stopping",
)
_RANDOM_SEED = 2**32 - 1  # llama.cpp's -1, as an unsigned number
_BEFORE_THE_DRAW = ("logit_bias", "penalties", "no_repeat_ngram", "min_tokens")
_ALIASES = {"nucleus": "top_p", "typical_p": "typical", "typ": "typical", "temp": "temperature"}


class Imported(Frozen):
    """`fields` are a recipe's: always `chain` and `strategy`, and others where they were given."""

    engine: str
    guessed: bool  # whether the engine was told from the fields alone
    fields: dict[str, Any]
    added: dict[str, Any]  # defaults that take effect, though nobody gave them
    ignored: tuple[str, ...]
    inactive: tuple[str, ...]  # given, and known to the engine, but without effect
    values: Values  # as given, for running under another engine's order


def read_settings(text: str, engine: str | None = None) -> Imported:
    """A llama.cpp command, an Ollama Modelfile, a generation_config.json or a request body.

    JSON does not name its engine, so that is guessed from its fields unless `engine` says.
    """
    if not isinstance(text, str):
        advice = " Pass json.dumps() of it." if isinstance(text, Mapping) else ""
        raise DecodingError(
            f"Expected settings as text; got {type(text).__name__}.{advice}", "text"
        )
    if engine is not None:
        profile_of(str(engine))
    return _Import(parse(text, engine)).result()


@validated
def under(engine: str, values: Mapping[str, Any]) -> Imported:
    """`values`, as `engine` would run them if it is asked to sample."""
    profile = profile_of(engine)
    searches = _number("num_beams", values.get("num_beams", 1)) > 1 or "penalty_alpha" in values
    asked = {"do_sample": not searches, **values}
    known = {key: value for key, value in asked.items() if profile.knows(key)}
    if not values.get("do_sample", True) and engine != "transformers":
        known["temperature"] = 0
    ignored = [key for key in values if not profile.knows(key) and key != "do_sample"]
    if engine == "transformers" and known.get("temperature") == 0:
        known["do_sample"] = False
    return _Import(Given(engine, known, ignored)).result()


def _number(name: str, value: Any) -> float | int:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not math.isfinite(number) or isinstance(value, bool):
        raise DecodingError(f"{name} must be a number; got {quoted(value)}.")
    return int(number) if number == int(number) else number


def _biases(given: Any) -> list[dict[str, Any]]:
    entries = []
    for entry in (
        given.items() if isinstance(given, dict) else given if isinstance(given, list) else [given]
    ):
        if isinstance(entry, str) and (found := re.fullmatch(r"(\d+)([+-].+)", entry)):
            entry = found.groups()
        if not isinstance(entry, list | tuple) or len(entry) != 2:
            raise DecodingError(f"A logit bias is a token and a shift; got {quoted(entry)}.")
        token, shift = entry
        token = token[0] if isinstance(token, list) and len(token) == 1 else token
        shift = (
            "-inf"
            if shift is False or str(shift).lower() in ("-inf", "-infinity")
            else _number("A logit bias", shift)
        )
        if isinstance(token, list):
            raise DecodingError(
                "A bias on several token ids cannot be run here. Give it as text in a Logit "
                "bias card."
            )
        entries.append(
            {"id": int(token), "shift": shift}
            if str(token).isdecimal()
            else {"text": token, "shift": shift}
        )
    return entries


class _Import:
    def __init__(self, given: Given) -> None:
        self.given, self.profile = given, ENGINES[given.engine]
        self.explicit: Values = {key: self._read(key, value) for key, value in given.values.items()}
        self.values = {**OFF, **self.profile.defaults, **self.explicit}
        self.used: set[str] = set()

    def _read(self, key: str, value: Any) -> Any:
        if key == "logit_bias":
            return _biases(value)
        return value if key in _WORDS else _number(self.profile.name(key), value)

    def result(self) -> Imported:
        strategy = self._strategy()
        chain = [
            stage
            for kind in self._order(strategy["type"] != "sample")
            for stage in self._stages(kind)
        ]
        fields = {"chain": chain, "strategy": strategy, **self._run(chain)}
        try:
            checked = Recipe.model_validate({"prompt": "-", **fields}).model_dump(
                mode="json", include={*fields}
            )
        except ValidationError as error:
            place, message = problems(error)[0]
            parts = [*place.split("."), "", ""]
            setting = (
                SLOTS[chain[int(parts[1])]["type"]].get(parts[2], place)
                if parts[1].isdecimal() and parts[0] == "chain"
                else place
            )
            raise DecodingError(f"{self.profile.name(setting)}: {message}") from None
        name = self.profile.name
        return Imported(
            engine=self.given.engine,
            guessed=self.given.guessed,
            fields=checked,
            added={
                name(key): value
                for key, value in self.profile.defaults.items()
                if key in self.used and key not in self.explicit
            },
            ignored=list(dict.fromkeys(self.given.ignored)),
            inactive=[name(key) for key in self.explicit if key not in self.used],
            values={key: value for key, value in self.explicit.items() if key != "logit_bias"}
            | (
                {"logit_bias": self.given.values["logit_bias"]}
                if "logit_bias" in self.explicit
                else {}
            ),
        )

    def _strategy(self) -> dict[str, Any]:
        values, engine = self.values, self.given.engine
        if engine == "vllm" and values["temperature"] == 0:
            self.used.add("temperature")
            return {"type": "greedy"}
        if engine != "transformers":
            return {"type": "sample"}
        self.used.add("do_sample")
        if values.get("num_beams", 1) > 1:
            if values["do_sample"]:
                raise DecodingError(
                    "Beam sampling (num_beams with do_sample) cannot be run here. Remove one "
                    "of them."
                )
            self.used.update(SEARCH.values())
            return {
                "type": "beam",
                **{name: values[key] for name, key in SEARCH.items() if key in values},
            }
        if values["do_sample"]:
            if values["temperature"] <= 0:
                raise DecodingError(
                    "transformers refuses a temperature of 0 with do_sample. Set do_sample "
                    "to false."
                )
            return {"type": "sample"}
        if values.get("penalty_alpha", 0) > 0 and values["top_k"] > 1:
            self.used.update(("penalty_alpha", "top_k"))
            return {
                "type": "contrastive_search",
                "k": values["top_k"],
                "alpha": values["penalty_alpha"],
            }
        return {"type": "greedy"}

    def _order(self, no_draw: bool) -> list[str]:
        order = list(self.profile.order)
        if no_draw:
            return [kind for kind in order if kind in _BEFORE_THE_DRAW]
        if self.values["mirostat"]:
            self.values["dynatemp_range"] = 0
            return ["logit_bias", "temperature", "mirostat"]
        if (listed := self.values.get("samplers")) is None:
            return order
        self.used.add("samplers")
        names = {
            **{name: kind for kind, (name, _) in SAMPLERS.items()},
            **{kind: kind for kind in SAMPLERS},
            **_ALIASES,
        }
        words = [
            str(word).strip().replace("-", "_")
            for word in (listed if isinstance(listed, list) else str(listed).split(";"))
        ]
        self.given.ignored += [
            f"the sampler {word}" for word in words if word and word not in names
        ]
        # Adaptive-p replaces the draw, wherever it is listed.
        return [
            "logit_bias",
            *sorted((names[word] for word in words if word in names), key="adaptive_p".__eq__),
        ]

    def _stages(self, kind: str) -> list[dict[str, Any]]:
        values = self.values
        if kind == "temperature" and values["dynatemp_range"] > 0:
            kind = "dynamic_temperature"
        slots = {name: key for name, key in SLOTS[kind].items() if self.profile.knows(key)}
        stage = {"type": kind, **{name: values[key] for name, key in slots.items()}}
        if stage.get("window") == -1:
            stage["window"] = None
        if kind == "temperature":
            stage["value"] = max(
                stage["value"], 0.01 if self.given.engine == "vllm" and stage["value"] > 0 else 0
            )
        if not slots or not acts(stage):
            return []
        self.used.update(slots.values())
        if kind == "penalties" and self.given.engine == "vllm":  # these two count the output only
            parts = [
                {**stage, "frequency": 0, "presence": 0},
                {**stage, "repetition": 1, "include_prompt": False},
            ]
            return [part for part in parts if acts(part)]
        return [stage]

    def _run(self, chain: list[dict[str, Any]]) -> dict[str, Any]:
        explicit, fields = self.explicit, {}
        for key in ("prompt", "system", "stop"):
            if explicit.get(key):
                fields[key] = (
                    [explicit[key]]
                    if key == "stop" and isinstance(explicit[key], str)
                    else explicit[key]
                )
        if explicit.get("seed", -1) >= 0 and explicit["seed"] != _RANDOM_SEED:
            fields["seed"] = explicit["seed"]
        if explicit.get("max_tokens", 0) > 0:
            fields["max_tokens"] = explicit["max_tokens"]
        if explicit.get("ignore_eos") is True:
            chain.insert(0, {"type": "min_tokens", "n": fields.get("max_tokens", 1_000_000)})
            self.used.add("ignore_eos")
        self.used.update(fields)
        return fields


def acts(stage: Mapping[str, Any]) -> bool:
    """Whether a stage with these values can change a distribution."""
    kind = stage["type"]
    if kind == "penalties":
        factors = (stage.get("repetition", 1), stage.get("frequency", 0), stage.get("presence", 0))
        return factors != (1, 0, 0) and stage.get("window") != 0
    if kind not in SLOTS:
        return kind in Stage.registry
    name, key = next(iter(SLOTS[kind].items()))
    value = stage[name]
    if kind in ("top_p", "typical"):
        return bool(value < 1)
    if kind in ("temperature", "logit_bias", "dynamic_temperature"):
        return bool(value != OFF[key]) or kind == "dynamic_temperature"
    blocked = stage.get("threshold", 0) > 0.5 or (
        kind == "dry" and (stage["base"] < 1 or stage["window"] == 0)
    )
    return bool(value >= 0 if kind == "adaptive_p" else value > 0) and not blocked
