"""text-generation-webui, with the loaders that sample through transformers."""

from engine.interop.forms import HOLE, Api, request_forms
from engine.interop.profile import Clues, EngineProfile, Ordering, Range, TemperatureLast

# Its names in `sampler_priority`, in their usual order, with the step that each stands for.
_STEPS = {
    "repetition_penalty": ("repetition",),
    "presence_penalty": ("presence",),
    "frequency_penalty": ("frequency",),
    "dry": ("dry",),
    "top_n_sigma": ("top_n_sigma",),
    "temperature": ("temperature",),
    "dynamic_temperature": ("dynamic_temperature",),
    "quadratic_sampling": ("smoothing",),
    "top_k": ("top_k",),
    "top_p": ("top_p",),
    "typical_p": ("typical",),
    "epsilon_cutoff": ("epsilon",),
    "eta_cutoff": ("eta",),
    "tfs": ("tail_free",),
    "top_a": ("top_a",),
    "min_p": ("min_p",),
    "adaptive_p": ("adaptive_p",),
    "mirostat": ("mirostat",),
    "xtc": ("xtc",),
    "encoder_repetition_penalty": (),
    "no_repeat_ngram": ("no_repeat_ngram",),
}

WEBUI = EngineProfile(
    title="text-generation-webui",
    version="commit 1dcde41d, May 2026",
    order=(
        *("logit_bias", "penalties", "dry", "top_n_sigma", "temperature", "dynamic_temperature"),
        *("smoothing", "top_k", "top_p", "typical", "epsilon", "eta", "tail_free", "top_a"),
        *("min_p", "adaptive_p", "mirostat", "xtc", "no_repeat_ngram"),
    ),
    defaults={
        "repeat_last_n": 1024,
        "dynatemp_low": 1,
        "dynatemp_high": 1,
        "dynatemp_exponent": 1,
        "smoothing_curve": 1,
        "xtc_threshold": 0.1,
        "dry_base": 1.75,
        "dry_allowed_length": 2,
        "dry_sequence_breakers": ["\n", ":", '"', "*"],
        "adaptive_decay": 0.9,
        "mirostat_tau": 5,
        "mirostat_eta": 0.1,
    },
    others=(
        *("temperature", "top_k", "top_p", "min_p", "typical_p", "tfs", "top_a", "top_n_sigma"),
        *("epsilon_cutoff", "eta_cutoff", "smoothing_factor", "dynamic_temperature", "mirostat"),
        *("repeat_penalty", "frequency_penalty", "presence_penalty", "no_repeat_ngram_size"),
        *("dry_multiplier", "xtc_probability", "adaptive_target", "logit_bias", "suppress_tokens"),
        *("ignore_eos", "do_sample", "penalty_alpha", "temperature_last", "sampler_priority"),
    ),
    names={
        "repeat_penalty": "repetition_penalty",
        "repeat_last_n": "repetition_penalty_range",
        "mirostat": "mirostat_mode",
        "suppress_tokens": "custom_token_bans",
        "ignore_eos": "ban_eos_token",
    },
    remark=(
        "This holds for the loaders that sample through transformers. Its epsilon_cutoff and "
        "eta_cutoff are in units of 0.0001, and the app starts with top-p 0.95."
    ),
    clues=Clues(
        signs=(
            *("sampler_priority", "repetition_penalty_range", "dynatemp_low", "continue_"),
            *("mode", "instruction_template"),
        )
    ),
    synonyms={"max_new_tokens": "max_tokens", "stopping_strings": "stop"},
    request_keys=("grammar_string", "enable_thinking"),
    meanings={"repeat_last_n": {0: -1}, "mirostat": {1: 0}, "adaptive_target": {0: -1}},
    written_as={"repeat_last_n": {-1: 0}},
    units={"epsilon_cutoff": 1e-4, "eta_cutoff": 1e-4},
    ranges={"typical_p": Range(0, above=True), "seed": Range(-1, 2**32 - 1)},
    bias_limit=1e30,
    lists={"dry_sequence_breakers": "json", "suppress_tokens": "commas"},
    windows={"dry": "repeat_last_n"},
    ordering=Ordering("sampler_priority", _STEPS, unlisted_run_first=True),
    temperature_last=TemperatureLast(moves=("temperature", "dynamic_temperature", "smoothing")),
    caveats={
        "dry": (
            "text-generation-webui's DRY takes one token for each breaker, while here any token "
            "that holds a breaker counts."
        ),
        "top_n_sigma": (
            "text-generation-webui's top-n-sigma counts a removed token as a logit of 0, so it "
            "may keep other tokens."
        ),
        "xtc": "text-generation-webui's XTC never removes a line break or the end token.",
    },
    forms=request_forms(
        "text-generation-webui's API",
        Api(
            5000,
            model="",
            when_chat={"mode": "instruct"},
            prefill={"continue_": True},
            thinking={"enable_thinking": HOLE},
        ),
        constraints={"gbnf": {"grammar_string": HOLE}},
    ),
)
