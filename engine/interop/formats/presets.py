"""An object of settings: a request body, or a preset that a program turns into one."""

import re
from typing import Any

from engine.errors import DecodingError, quoted
from engine.interop.formats.pasted import Pasted, plain
from engine.interop.settings import OFF, usual_name
from engine.interop.values import as_number, as_switch

LM_STUDIO_PREFIX = "llm.prediction."
LM_STUDIO_MIROSTAT = {
    "version": "mirostat",
    "learningRate": "mirostat_eta",
    "targetEntropy": "mirostat_tau",
}
# SillyTavern's own lists. On loading a preset it inserts the names that the preset's lists lack.
_SILLYTAVERN_ORDERS = {
    "samplers": (
        *("penalties", "dry", "top_n_sigma", "top_k", "typ_p", "top_p", "min_p", "xtc"),
        *("temperature", "adaptive_p"),
    ),
    "sampler_priority": (
        *("repetition_penalty", "presence_penalty", "frequency_penalty", "dry", "temperature"),
        *("dynamic_temperature", "quadratic_sampling", "top_n_sigma", "top_k", "top_p"),
        *("typical_p", "epsilon_cutoff", "eta_cutoff", "tfs", "top_a", "min_p", "adaptive_p"),
        *("mirostat", "xtc", "encoder_repetition_penalty", "no_repeat_ngram"),
    ),
}
# Keys for Aphrodite, and for the size of the context.
_SILLYTAVERN_ONLY = ("samplers_priorities", "max_length")


def read(given: Any) -> Pasted:
    body = plain(given)
    if isinstance(body, list) and body and all(isinstance(m, dict) and "role" in m for m in body):
        body = {"messages": body}
    if not isinstance(body, dict):
        raise DecodingError(f"Expected a JSON object of settings; got {quoted(body)}.")
    if fields := _lm_studio_fields(body):
        return _lm_studio(fields)
    if isinstance(body.get("inference_params"), dict):
        pasted = Pasted(exact=False, engine="lm-studio", evidence="the text is one of its presets")
        settings = body.pop("inference_params")
        settings["system"] = settings.pop("pre_prompt", None)
        pasted.ignored += body
        pasted.add(settings)
        return pasted
    preset = body["preset"] if isinstance(body.get("preset"), dict) else body
    if "temp" in preset and "rep_pen" in preset:
        return _sillytavern(preset)
    pasted = Pasted()
    pasted.add(body)
    return pasted


def _lm_studio_fields(body: dict[str, Any]) -> dict[str, Any]:
    holder = body["operation"] if isinstance(body.get("operation"), dict) else body
    fields = holder["fields"] if isinstance(holder.get("fields"), list) else []
    return {
        each["key"].rpartition(".")[2]: each.get("value")
        for each in fields
        if isinstance(each, dict) and str(each.get("key")).startswith(LM_STUDIO_PREFIX)
    }


def _lm_studio(fields: dict[str, Any]) -> Pasted:
    pasted = Pasted(exact=False, engine="lm-studio", evidence="the text is one of its presets")
    settings: dict[str, Any] = {}
    for name, value in fields.items():
        setting = usual_name(name)
        if name == "mirostatSampling" and isinstance(value, dict):
            settings |= {LM_STUDIO_MIROSTAT.get(key) or key: value[key] for key in value}
        elif name == "tools" and isinstance(value, dict):
            settings[name] = value.get("tools")
        elif not (isinstance(value, dict) and "checked" in value):
            settings[name] = value
        elif value["checked"]:
            settings[name] = value.get("value")
        elif setting in OFF:  # it is off, whatever number stands beside the box
            settings[name] = OFF[setting]
        else:
            pasted.ignored.append(name)
    pasted.add(settings)
    return pasted


def _sillytavern(preset: dict[str, Any]) -> Pasted:
    """The request that SillyTavern makes of a preset. The backend takes from it what it knows."""
    for_kobold = "sampler_order" in preset and "sampler_priority" not in preset
    engine = "koboldcpp" if for_kobold else "text-generation-webui"
    pasted = Pasted(exact=False, engine=engine, certain=False)
    pasted.evidence = "the text is a SillyTavern preset, which does not name its backend, and " + (
        "it holds only that backend's order" if for_kobold else "that is the default one"
    )
    pasted.for_any_backend = True
    pasted.ignored += [name for name in _SILLYTAVERN_ONLY if name in preset]
    body = {name: value for name, value in preset.items() if name not in _SILLYTAVERN_ONLY}

    for name, usual in _SILLYTAVERN_ORDERS.items():
        if isinstance(body.get(name), list):
            for index, sampler in enumerate(usual):
                if sampler not in body[name]:
                    body[name].insert(index, sampler)
    if as_switch("dynatemp", body.get("dynatemp") or False):
        low, high = (as_number(end, body.get(end)) for end in ("min_temp", "max_temp"))
        body["temp"] = (low + high) / 2
    else:
        ends = [name for name in ("min_temp", "max_temp") if name in body]
        pasted.ignored += ends
        body = {name: value for name, value in body.items() if name not in ends}
    if "genamt" in body:
        body["max_tokens"] = body.pop("genamt")
    if not body.get("json_schema"):
        body.pop("json_schema", None)
    if isinstance(body.get("logit_bias"), list):
        body["logit_bias"] = [pair for entry in body["logit_bias"] for pair in _biases(entry)]
    if isinstance(body.get("banned_tokens"), str):
        body |= _bans(body.pop("banned_tokens"))
    pasted.add(body)
    return pasted


def _ids(line: str) -> list[int] | None:
    """SillyTavern writes token ids as a list in brackets."""
    is_a_list = re.fullmatch(r"\[\d{1,9}(,\d{1,9})*\]", line.replace(" ", ""))
    return [int(digits) for digits in re.findall(r"\d+", line)] if is_a_list else None


def _biases(entry: Any) -> list[Any]:
    if not (isinstance(entry, dict) and isinstance(entry.get("text"), str)):
        return [entry]
    text, shift = entry["text"].strip(), entry.get("value")
    if (ids := _ids(text)) is not None:
        return [[token, shift] for token in ids]
    verbatim = text.startswith("{") and text.endswith("}")
    return [{"text": text[1:-1] if verbatim else f" {text}", "shift": shift}] if text else []


def _bans(text: str) -> dict[str, Any]:
    """Each line holds ids in brackets, a phrase in quotes, or text whose tokens are banned."""
    ids, phrases, words = [], [], []
    for line in filter(None, text.split("\n")):
        if (listed := _ids(line)) is not None:
            ids += listed
        elif len(line) > 2 and line[0] == line[-1] == '"':
            phrases.append(line[1:-1])
        else:
            words.append(line)
    bans = {"custom_token_bans": ids, "banned_strings": phrases, "bad_words": words}
    return {name: value for name, value in bans.items() if value}
