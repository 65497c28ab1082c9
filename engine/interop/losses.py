"""Comparing a chain with the one that another engine would run for it."""

import json
import math
from collections.abc import Iterable
from itertools import combinations
from typing import Any

from engine.interop.engines.llama_cpp import EVERYTHING
from engine.interop.sampling import acts, leaves_one_token
from engine.interop.settings import PENALTIES, SLOTS, Values
from engine.samplers.stage import Stage

_BANS = ("min_tokens", "no_repeat_ngram")
_SHIFTS = ("logit_bias", "frequency", "presence", "dry")
# Any two steps of one group give the same distribution in either order.
_COMMUTING = (
    (*_BANS, *_SHIFTS),
    (*_BANS, "repetition", "temperature"),
    ("top_k", "temperature"),
    ("top_k", "min_p"),
)
_KEEP_THE_BEST = (
    *("temperature", "dynamic_temperature", "top_k", "top_p", "min_p", "top_a", "tail_free"),
    *("epsilon", "eta", "top_h", "top_n_sigma", "mirostat"),
)


def as_steps(chain: Iterable[Values], greedy: bool, max_tokens: int) -> tuple[list[Values], bool]:
    """The steps of a chain that decide the text, spelled in one way, and whether it is greedy."""
    steps: list[Values] = []
    for stage in chain:
        for step in filter(acts, _split(stage, max_tokens)):
            if steps and steps[-1]["type"] == step["type"] == "logit_bias":
                steps[-1] = {**step, "bias": _summed([steps[-1]["bias"], step["bias"]])}
            else:
                steps.append(step)
    single = next((index for index, step in enumerate(steps) if leaves_one_token(step)), None)
    if single is not None:  # from there on, only a ban could change the token
        greedy = True
        if not any(step["type"] in (*_BANS, "logit_bias") for step in steps[single:]):
            steps = steps[:single]
    while greedy and steps and _keeps_the_best(steps[-1]):
        steps.pop()
    return steps, greedy


def _keeps_the_best(step: Values) -> bool:
    return step["type"] in _KEEP_THE_BEST or (step["type"] == "smoothing" and step["curve"] <= 3)


def _split(stage: Values, max_tokens: int) -> list[Values]:
    step = {name: value for name, value in stage.items() if name != "enabled"}
    if (step.get("window") or 0) >= EVERYTHING:
        step["window"] = None
    match step["type"]:
        case "penalties":
            scope = {"window": step["window"], "include_prompt": step["include_prompt"]}
            return [{"type": name, name: step[name], **scope} for name in PENALTIES]
        case "top_q":
            return [{"type": "min_p", "p": math.exp(-step["q"])}]
        case "min_tokens":
            return [{**step, "n": min(step["n"], max_tokens)}]
        case "logit_bias":
            shifts = [{_token(each): float(each["shift"])} for each in step["bias"]]
            return [{**step, "bias": _summed(shifts)}] if shifts else []
        case "dynamic_temperature" if step["range"] == 0:
            return [{"type": "temperature", "value": step["value"]}]
        case "dynamic_temperature" if step["range"] > step["value"]:  # its low end stops at 0
            middle = (step["value"] + step["range"]) / 2
            return [{**step, "value": middle, "range": middle}]
    return [step]


def _token(entry: Values) -> int | str:
    token: int | str = entry["text"] if entry["id"] is None else entry["id"]
    return token


def _summed(biases: list[dict[int | str, float]]) -> dict[int | str, float]:
    total: dict[int | str, float] = {}
    for bias in biases:
        for token, shift in bias.items():
            total[token] = total.get(token, 0) + shift
    return total


def can_be_compared(stage: Stage) -> bool:
    """Whether another engine may have this stage."""
    return stage.is_built_in() and stage.type in (*SLOTS, "penalties", "top_q")


def differences(wanted: list[Values], got: list[Values]) -> list[str]:
    """A sentence for each way in which running `got` differs from running `wanted`."""
    twins: dict[int, int] = {}  # from a place in `wanted` to one in `got`
    for is_twin in (_is_equal, lambda ours, theirs: ours["type"] == theirs["type"]):
        for index, step in enumerate(wanted):
            free = (at for at in range(len(got)) if at not in twins.values())
            twin = next((at for at in free if is_twin(step, got[at])), None)
            if index not in twins and twin is not None:
                twins[index] = twin

    lost = []
    for index, step in enumerate(wanted):
        if index in twins:
            lost += _changes(step, got[twins[index]])
        else:
            lost.append(f"{_label(step)} would not run.")
    extra = [step for at, step in enumerate(got) if at not in twins.values()]
    lost += [f"{_label(step)} would also run." for step in extra]
    for first, second in combinations(sorted(twins), 2):
        kinds = {wanted[first]["type"], wanted[second]["type"]}
        if twins[first] > twins[second] and not any(kinds <= {*group} for group in _COMMUTING):
            titles = [_title(got[at]) for at in sorted(twins.values())]
            lost.append(f"The order would be: {' → '.join(titles)}.")
            break
    return lost


def _is_same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-12)
    return bool(ours == theirs)


def _is_equal(ours: Values, theirs: Values) -> bool:
    return ours.keys() == theirs.keys() and all(_is_same(ours[key], theirs[key]) for key in ours)


def _title(step: Values) -> str:
    if step["type"] in PENALTIES:
        return f"{step['type'].capitalize()} penalty"
    return str(Stage.registry[step["type"]].title())


def _label(step: Values) -> str:
    if step["type"] in PENALTIES:
        return f"{_title(step)} {step[step['type']]:g}"
    return _title(step) if step["type"] == "logit_bias" else Stage.parse(step).label


def _changes(ours: Values, theirs: Values) -> list[str]:
    sentences, values = [], []
    for name in (name for name in ours if not _is_same(ours[name], theirs[name])):
        if name == "include_prompt":
            is_scaled = ours["type"] == "repetition"
            which = "repetition penalty" if is_scaled else "frequency and presence penalties"
            counted = "the prompt too" if theirs[name] else "the output only"
            sentences.append(f"The {which} would count {counted}.")
        elif name == "window":
            seen = "all tokens" if theirs[name] is None else f"the last {theirs[name]:,} tokens"
            sentences.append(f"{_label(ours)} would look at {seen}.")
        elif name == "bias":
            sentences += _bias_changes(ours[name], theirs[name])
        else:
            values.append(f"{name} {json.dumps(theirs[name], ensure_ascii=False)}")
    if values:
        sentences.append(f"{_label(ours)} would run with {', '.join(values)}.")
    return sentences


def _bias_changes(ours: dict[int | str, float], theirs: dict[int | str, float]) -> list[str]:
    sentences = []
    if any(isinstance(token, str) for token in ours):
        sentences.append("The logit biases that are given as text are left out. Give their ids.")
    ids = [token for token in {**ours, **theirs} if isinstance(token, int)]
    if changed := [id for id in ids if not _is_same(ours.get(id, 0.0), theirs.get(id, 0.0))]:
        first, shift = changed[0], theirs.get(changed[0], 0)
        was = "The ban on" if ours.get(first) == -math.inf else "The logit bias of"
        more = f", and {len(changed) - 1:,} more would change" if len(changed) > 1 else ""
        sentences.append(f"{was} token {first} would be a shift of {shift:g}{more}.")
    return sentences
