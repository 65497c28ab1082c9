"""KoboldCpp."""

from engine.interop.engines.llama_cpp import EVERYTHING
from engine.interop.forms import HOLE, HOLE_AS_JSON, Api, request_forms
from engine.interop.profile import Clues, EngineProfile, GreedyRule, Ordering, Range

_FIRST = ("logit_bias", "dry", "fixed_top_k")

KOBOLDCPP = EngineProfile(
    title="KoboldCpp",
    version="the order of October 2024, with later defaults",
    order=(
        *("logit_bias", "dry", "penalties", "top_k", "top_a", "tail_free", "typical", "top_p"),
        *("min_p", "temperature", "smoothing", "top_n_sigma", "xtc", "adaptive_p"),
    ),
    defaults={
        "temperature": 0.75,
        "top_k": 100,
        "top_p": 0.92,
        "repeat_last_n": 320,
        "sampler_order": [6, 0, 1, 3, 4, 2, 5],
        "mirostat_tau": 5,
        "mirostat_eta": 0.1,
        "dry_base": 1.75,
        "dry_allowed_length": 2,
        "dry_penalty_last_n": 320,
        "dry_sequence_breakers": [],
        "xtc_threshold": 0.2,
        "dynatemp_exponent": 1,
        "smoothing_curve": 1,
        "adaptive_decay": 0.9,
    },
    others=(
        *("min_p", "top_a", "typical_p", "tfs", "top_n_sigma", "repeat_penalty", "mirostat"),
        *("presence_penalty", "dry_multiplier", "xtc_probability", "dynatemp_range", "logit_bias"),
        *("smoothing_factor", "adaptive_target", "ignore_eos", "banned_strings", "suppress_tokens"),
    ),
    names={
        "repeat_penalty": "rep_pen",
        "repeat_last_n": "rep_pen_range",
        "typical_p": "typical",
        "top_n_sigma": "nsigma",
        "ignore_eos": "ban_eos_token",
        "suppress_tokens": "custom_token_bans",
    },
    remark="It never considers more than the 3,000 likeliest tokens.",
    clues=Clues(
        program=r"koboldcpp[\w-]*(\.exe|\.py)?",
        address=r"/api/(v1|latest|extra)/generate\b|:5001\b",
        signs=("sampler_order", "max_context_length", "rep_pen", "sampler_seed"),
    ),
    synonyms={
        "max_length": "max_tokens",
        "stop_sequence": "stop",
        "sampler_seed": "seed",
        "repeat_penalty": "repeat_penalty",
        "repetition_penalty": "repeat_penalty",
        "mirostat_mode": "mirostat",
        "banned_tokens": "banned_strings",
        "use_default_badwordsids": "ignore_eos",
    },
    request_keys=("response_format", "grammar", "chat_template_kwargs"),
    unsupported={
        "rep_pen_slope": "here the older half of the window is penalised as much as the newer"
    },
    meanings={"dry_penalty_last_n": {0: -1}, "adaptive_target": {0: -1}},
    written_as={"repeat_last_n": {-1: EVERYTHING}, "dry_penalty_last_n": {-1: 0}},
    ranges={"seed": Range(-1, 2**31 - 1)},
    bias_limit=100,
    lists={"suppress_tokens": "commas"},
    greedy=GreedyRule(skips_cuts=False),
    fixed_top_k=3000,
    ordering=Ordering(
        "sampler_order",
        steps={
            0: ("top_k",),
            1: ("top_a",),
            2: ("top_p", "min_p"),
            3: ("tail_free",),
            4: ("typical",),
            5: ("temperature", "smoothing", "top_n_sigma"),
            6: ("penalties",),
        },
        first=_FIRST,
        last=("xtc", "adaptive_p"),
    ),
    mirostat_order=(*_FIRST, "penalties", "temperature", "smoothing", "mirostat"),
    caveats={
        "tail_free": "KoboldCpp's tail-free sampling keeps about one token fewer than this one.",
        "top_n_sigma": "The place of top-n-sigma in KoboldCpp's order is unconfirmed.",
        "adaptive_p": (
            "The place of adaptive-p in KoboldCpp's order is unconfirmed, and with neither top-p "
            "nor min-p it adds a min-p of 0.002."
        ),
    },
    forms=request_forms(
        "KoboldCpp",
        Api(5001, model="", prefill={"continue_assistant_turn": True}),
        without=("thinking",),
        constraints={"schema": {"grammar": HOLE_AS_JSON}, "gbnf": {"grammar": HOLE}},
    ),
)
