"""mlx-lm."""

from engine.interop.forms import Api, request_forms
from engine.interop.profile import Clues, EngineProfile, Range

_WINDOWS = ("repeat_last_n", "presence_context_size", "frequency_context_size")
_DEFAULTS = {"temperature": 0, **dict.fromkeys(_WINDOWS, 20), "xtc_threshold": 0.1}

MLX_LM = EngineProfile(
    title="mlx-lm",
    version="0.32.2",
    order=("logit_bias", "penalties", "top_p", "min_p", "xtc", "top_k", "temperature"),
    defaults=_DEFAULTS,
    others=(
        *("top_p", "min_p", "top_k", "xtc_probability", "repeat_penalty", "presence_penalty"),
        *("frequency_penalty", "logit_bias"),
    ),
    names={"repeat_penalty": "repetition_penalty", "repeat_last_n": "repetition_context_size"},
    clues=Clues(
        program=r"mlx_lm(\.\w+)?",
        module="mlx_lm",
        signs=(
            *("repetition_context_size", "presence_context_size", "frequency_context_size"),
            *("make_sampler", "make_logits_processors"),
        ),
        needs=(),
    ),
    synonyms={"temp": "temperature"},
    request_keys=("chat_template_kwargs",),
    flags={"-p": "prompt", "-m": "max_tokens"},
    switches={"--ignore-chat-template": ("raw", True)},
    signatures={
        "make_sampler": (
            *("temp", "top_p", "min_p", "min_tokens_to_keep", "top_k", "xtc_probability"),
            "xtc_threshold",
        ),
        "make_logits_processors": (
            *("logit_bias", "repetition_penalty", "repetition_context_size", "presence_penalty"),
            *("presence_context_size", "frequency_penalty", "frequency_context_size"),
        ),
    },
    variants={
        r"mlx_lm[. ]generate\b": {"defaults": _DEFAULTS | {"max_tokens": 100}},
        r"mlx_lm[. ]server\b|/completions\b": {"defaults": _DEFAULTS | {"max_tokens": 512}},
    },
    meanings={
        "top_p": {0: 1},
        "repeat_penalty": {0: 1},
        **{window: {0: -1} for window in _WINDOWS},
    },
    written_as={"top_p": {0: 1e-6}, **{window: {-1: 0} for window in _WINDOWS}},
    ranges={"xtc_threshold": Range(0, 0.5)},
    bias_limit=1e30,
    penalties=("repetition", "presence", "frequency"),
    windows={"presence": "presence_context_size", "frequency": "frequency_context_size"},
    caveats={"xtc": "mlx-lm's XTC never removes a line break or the end token."},
    forms=request_forms("mlx_lm.server", Api(8080, model=""), without=("prefill",)),
)
