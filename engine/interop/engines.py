"""Each engine's order of samplers, its defaults, and its names for them.

A setting goes by llama.cpp's name where it has one, and otherwise by transformers'.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from engine.errors import DecodingError, look_up

Values = dict[str, Any]

# For each stage: the setting behind each field. The first setting switches it on.
SLOTS: dict[str, dict[str, str]] = {
    "logit_bias": {"bias": "logit_bias"},
    "min_tokens": {"n": "min_tokens"},
    "penalties": {
        "repetition": "repeat_penalty",
        "frequency": "frequency_penalty",
        "presence": "presence_penalty",
        "window": "repeat_last_n",
    },
    "dry": {
        "multiplier": "dry_multiplier",
        "base": "dry_base",
        "allowed_length": "dry_allowed_length",
        "window": "dry_penalty_last_n",
        "breakers": "dry_sequence_breakers",
    },
    "no_repeat_ngram": {"n": "no_repeat_ngram_size"},
    "top_n_sigma": {"n": "top_n_sigma"},
    "top_h": {"h": "top_h"},
    "top_k": {"k": "top_k"},
    "typical": {"p": "typical_p"},
    "top_p": {"p": "top_p"},
    "min_p": {"p": "min_p"},
    "epsilon": {"cutoff": "epsilon_cutoff"},
    "eta": {"cutoff": "eta_cutoff"},
    "xtc": {"probability": "xtc_probability", "threshold": "xtc_threshold"},
    "temperature": {"value": "temperature"},
    "dynamic_temperature": {
        "range": "dynatemp_range",
        "value": "temperature",
        "exponent": "dynatemp_exponent",
    },
    "mirostat": {"version": "mirostat", "tau": "mirostat_tau", "eta": "mirostat_eta"},
    "adaptive_p": {"target": "adaptive_target", "decay": "adaptive_decay"},
}
# The value at which a setting does nothing.
OFF: Values = {
    **dict.fromkeys(("temperature", "top_p", "typical_p", "repeat_penalty"), 1),
    **dict.fromkeys(
        ("top_k", "min_p", "frequency_penalty", "presence_penalty", "min_tokens", "mirostat"), 0
    ),
    **dict.fromkeys(
        ("dry_multiplier", "no_repeat_ngram_size", "top_n_sigma", "top_h", "xtc_probability"), 0
    ),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "dynatemp_range"), 0),
    "adaptive_target": -1,
    "logit_bias": [],
}
RUN = ("seed", "max_tokens", "stop", "prompt", "system")  # settings of the run, not of a sampler
SEARCH = {
    "beams": "num_beams",
    "length_penalty": "length_penalty",
    "early_stopping": "early_stopping",
    "groups": "num_beam_groups",
    "diversity_penalty": "diversity_penalty",
}


@dataclass(frozen=True)
class EngineProfile:
    """The order in which an engine runs its samplers, and its settings."""

    title: str
    version: str
    order: tuple[str, ...]
    defaults: Values
    others: tuple[str, ...]  # settings that it has beside its defaults, off unless given
    names: Mapping[str, str] = field(
        default_factory=dict
    )  # its names for settings, where they differ
    remark: str = ""

    def knows(self, setting: str) -> bool:
        return setting in (*self.defaults, *self.others, *RUN)

    def name(self, setting: str) -> str:
        return self.names.get(setting, setting)


_LLAMA_ORDER = (
    "logit_bias",
    "penalties",
    "dry",
    "top_n_sigma",
    "top_k",
    "typical",
    "top_p",
    "min_p",
    "xtc",
    "temperature",
)
ENGINES = {
    "transformers": EngineProfile(
        "transformers",
        "5.27.1",
        (
            "logit_bias",
            "penalties",
            "no_repeat_ngram",
            "min_tokens",
            "temperature",
            "top_h",
            "top_k",
            "top_p",
            "min_p",
            "typical",
            "epsilon",
            "eta",
        ),
        {"do_sample": False, "top_k": 50},
        (
            *(
                "temperature",
                "top_p",
                "min_p",
                "typical_p",
                "top_h",
                "epsilon_cutoff",
                "eta_cutoff",
                "repeat_penalty",
            ),
            *(
                "no_repeat_ngram_size",
                "min_tokens",
                "logit_bias",
                "penalty_alpha",
                *SEARCH.values(),
            ),
        ),
        {
            "repeat_penalty": "repetition_penalty",
            "min_tokens": "min_new_tokens",
            "max_tokens": "max_new_tokens",
            "stop": "stop_strings",
            "logit_bias": "sequence_bias",
        },
        "A model's own generation_config.json overrides the defaults.",
    ),
    "llama.cpp": EngineProfile(
        "llama.cpp",
        "commit 07e4038f, August 2026",
        _LLAMA_ORDER,
        {
            "temperature": 0.8,
            "top_k": 40,
            "top_p": 0.95,
            "min_p": 0.05,
            "repeat_last_n": 64,
            "dry_base": 1.75,
            "dry_allowed_length": 2,
            "dry_penalty_last_n": 64,
            "dry_sequence_breakers": ["\n", ":", '"', "*"],
            "xtc_threshold": 0.1,
            "dynatemp_exponent": 1,
            "mirostat_tau": 5,
            "mirostat_eta": 0.1,
            "adaptive_decay": 0.9,
        },
        (
            *(
                "typical_p",
                "repeat_penalty",
                "frequency_penalty",
                "presence_penalty",
                "dry_multiplier",
                "top_n_sigma",
            ),
            *(
                "xtc_probability",
                "dynatemp_range",
                "mirostat",
                "adaptive_target",
                "logit_bias",
                "samplers",
                "ignore_eos",
            ),
        ),
        {"max_tokens": "n_predict"},
    ),
    "vllm": EngineProfile(
        "vLLM",
        "its main branch in 2026, V1 sampler",
        ("min_tokens", "logit_bias", "penalties", "temperature", "min_p", "top_k", "top_p"),
        {},
        (
            "temperature",
            "top_k",
            "top_p",
            "min_p",
            "repeat_penalty",
            "frequency_penalty",
            "presence_penalty",
            "min_tokens",
            "logit_bias",
            "ignore_eos",
        ),
        {"repeat_penalty": "repetition_penalty"},
        (
            "A model's own generation_config.json overrides the defaults. OpenAI does not "
            "publish its order."
        ),
    ),
    "ollama": EngineProfile(
        "Ollama",
        "commit fb307609, August 2026, with GGUF models",
        _LLAMA_ORDER,
        {"temperature": 0.8, "top_k": 40, "top_p": 0.9, "repeat_last_n": 64},
        ("min_p", "typical_p", "repeat_penalty", "frequency_penalty", "presence_penalty"),
        {"max_tokens": "num_predict"},
        (
            "The parameters of the model in FROM override the defaults. Before v0.32.10 "
            "repeat_penalty was 1.1."
        ),
    ),
}

# llama.cpp's --samplers: each stage's name and letter.
SAMPLERS = {
    "penalties": ("penalties", "e"),
    "dry": ("dry", "d"),
    "top_n_sigma": ("top_n_sigma", "s"),
    "top_k": ("top_k", "k"),
    "typical": ("typ_p", "y"),
    "top_p": ("top_p", "p"),
    "min_p": ("min_p", "m"),
    "xtc": ("xtc", "x"),
    "temperature": ("temperature", "t"),
    "adaptive_p": ("adaptive_p", "a"),
}
# Its flags, where they are not the setting's name with hyphens. The first is the one to write.
FLAGS = {
    "temperature": ("--temp", "--temperature"),
    "typical_p": ("--typical", "--typical-p"),
    "top_n_sigma": ("--top-nsigma", "--top-n-sigma"),
    "dynatemp_exponent": ("--dynatemp-exp",),
    "mirostat_tau": ("--mirostat-ent",),
    "mirostat_eta": ("--mirostat-lr",),
    "dry_sequence_breakers": ("--dry-sequence-breaker",),
    "logit_bias": ("--logit-bias", "-l"),
    "seed": ("--seed", "-s"),
    "max_tokens": ("--n-predict", "--predict", "-n"),
    "stop": ("--reverse-prompt", "-r"),
    "prompt": ("--prompt", "-p"),
    "system": ("--system-prompt", "-sys"),
}


def profile_of(engine: str) -> EngineProfile:
    if engine.lower() == "openai":
        raise DecodingError(
            'OpenAI does not publish how it samples. Use "vllm", which takes its request bodies.',
            "engine",
        )
    return look_up(ENGINES, engine, "engine")


def flags_of(setting: str) -> tuple[str, ...]:
    return FLAGS.get(setting, (f"--{setting.replace('_', '-')}",))
