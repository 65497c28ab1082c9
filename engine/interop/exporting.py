"""From a recipe to another engine's settings, with what is lost on the way."""

import json
import math
import shlex
from typing import Any

from engine.errors import validated
from engine.interop.engines import ENGINES, OFF, SAMPLERS, SLOTS, Values, flags_of, profile_of
from engine.interop.importing import acts, read_settings
from engine.options import Frozen
from engine.records.recipe import Recipe
from engine.samplers.stage import Stage

_EVERYTHING = 1_000_000  # as a window: llama-server refuses -1, which used to mean it


class Exported(Frozen):
    text: str
    lost: tuple[str, ...]


@validated
def export_settings(recipe: Recipe, engine: str) -> Exported:
    """`recipe`'s settings for "transformers", "llama.cpp", "vllm" or "ollama".

    Hidden defaults are switched off by name. What is lost is found by reading the text back.
    """
    profile = profile_of(engine)
    registered = [stage for stage in recipe.chain if stage.type in Stage.registry]
    wanted = _plain([stage.model_dump(mode="json") for stage in registered])
    values = {key: OFF[key] for key in profile.defaults if key in OFF} | {"temperature": 1}
    for stage in wanted:
        slots = SLOTS.get(stage["type"], {})
        if stage["type"] == "penalties" or (slots and profile.knows(next(iter(slots.values())))):
            for name, key in slots.items():
                unused_penalty = (
                    stage["type"] == "penalties" and key in OFF and stage[name] == OFF[key]
                )
                if profile.knows(key) and not unused_penalty:
                    values[key] = _value(key, stage[name], engine)
    lost = _strategy(recipe, engine, values)
    order = [stage["type"].removeprefix("dynamic_") for stage in wanted]
    listed = [kind for kind in dict.fromkeys(order) if kind in SAMPLERS]
    in_usual_order = listed == [kind for kind in profile.order if kind in listed]
    if engine == "llama.cpp" and not in_usual_order:
        values["samplers"] = ";".join(
            SAMPLERS[kind][0] for kind in dict.fromkeys([*listed, "temperature"])
        )
    run = {
        "seed": None if engine == "transformers" else recipe.seed,
        "max_tokens": recipe.max_tokens,
        "stop": list(recipe.stop) or None,
    }
    text = _written(
        engine, values | {key: value for key, value in run.items() if value is not None}
    )

    greedy = values["temperature"] == 0 or not values.get("do_sample", True)
    got = _plain(read_settings(text, engine).fields["chain"])
    if len(split := [stage for stage in got if stage["type"] == "penalties"]) == 2 and not all(
        stage in wanted for stage in split
    ):
        got.remove(split[1])  # vLLM's second half, which counts the output only
        split[0].update(frequency=split[1]["frequency"], presence=split[1]["presence"])
        lost.append("The frequency and presence penalties would count the output only.")
    missing = [
        stage
        for stage in wanted
        if stage not in got and not (greedy and stage["type"] == "temperature")
    ]
    for stage in missing:
        title = Stage.parse(stage).label
        twin = next(
            (other for other in got if other["type"] == stage["type"] and other not in wanted), None
        )
        changed = [
            f"{name} {json.dumps(twin[name])}"
            for name in stage
            if twin and twin[name] != stage[name]
        ]
        lost.append(
            f"{title} would run with {', '.join(changed)}." if twin else f"{title} would not run."
        )
    ours, theirs = (
        [stage["type"] for stage in a if stage in b] for a, b in ((wanted, got), (got, wanted))
    )
    if ours != theirs:
        lost.append(
            f"The order would be: {' → '.join(Stage.registry[kind].title() for kind in theirs)}."
        )
    lost += [f"{s.label} would not run." for s in recipe.chain if s.enabled and s not in registered]
    if recipe.constraint:
        lost.append("The constraint is left out.")
    return Exported(text=text, lost=lost)


def _plain(chain: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The stages that act, with top-q in min-p's units and equal meanings spelled alike."""
    stages = []
    for stage in (dict(each) for each in chain if each["enabled"]):
        if stage["type"] == "top_q":
            stage = {"type": "min_p", "enabled": True, "p": math.exp(-stage["q"])}
        if stage["type"] in ("penalties", "dry") and (stage["window"] or 0) >= _EVERYTHING:
            stage["window"] = None
        if acts(stage):
            stages.append(stage)
    return stages


def _value(key: str, value: Any, engine: str) -> Any:
    if key.endswith("last_n") and value is None:
        return _EVERYTHING
    if key != "logit_bias":
        return value
    by_id = {entry["id"]: float(entry["shift"]) for entry in value if entry["id"] is not None}
    if engine == "llama.cpp":
        return [f"{token}{shift:+g}" for token, shift in by_id.items()]
    if engine == "vllm":
        return {str(token): max(-100, min(100, shift)) for token, shift in by_id.items()}
    return [[[token], max(-1e9, shift)] for token, shift in by_id.items()] or None


def _strategy(recipe: Recipe, engine: str, values: Values) -> list[str]:
    """Add the strategy's settings to `values`, and return what is lost."""
    strategy = recipe.strategy
    greedy = strategy.takes_best or values["temperature"] == 0
    lost = (
        [] if strategy.is_plain else [f"{strategy.title or strategy.type} cannot be set this way."]
    )
    if engine == "transformers":
        values["do_sample"] = not greedy
        values["temperature"] = values["temperature"] or 1
        if config := strategy.generation_config():
            settings, lost = config
            values |= settings
    elif greedy:
        values["temperature"] = 0
    if engine == "vllm" and values["temperature"] > 2:
        lost.append("vLLM refuses a temperature over 2.")
    return lost


def _written(engine: str, values: Values) -> str:
    name = ENGINES[engine].name
    if engine in ("transformers", "vllm"):
        floats = {"temperature", "repeat_penalty"}  # transformers refuses a whole number for these
        return json.dumps(
            {
                name(key): float(v) if key in floats else v
                for key, v in values.items()
                if v is not None
            },
            indent=2,
            ensure_ascii=False,
        )
    if values.get("dry_sequence_breakers") == []:
        values["dry_sequence_breakers"] = ["none"]
    pairs = [
        (key, each)
        for key, value in values.items()
        for each in (value if isinstance(value, list) else [value])
    ]
    if engine == "ollama":
        lines = [
            f'PARAMETER stop """{v}"""' if key == "stop" else f"PARAMETER {name(key)} {v}"
            for key, v in pairs
        ]
        return "\n".join(["FROM your-model", *lines])
    words = [
        flags_of(key)[0] + " " + shlex.quote(str(v).replace("\n", "\\n").replace("\t", "\\t"))
        for key, v in pairs
    ]
    return " ".join(["llama-cli -m model.gguf", *words])
