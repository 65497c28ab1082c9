"""mlx-lm."""

from engine.interop.forms import Api, request_forms
from engine.interop.profile import Clues, EngineProfile, Range

_WINDOWS = ("repeat_last_n", "presence_context_size", "frequency_context_size")

MLX_LM = EngineProfile(
    title="mlx-lm",
    version="0.32.2",
    order=("logit_bias", "penalties", "top_p", "min_p", "xtc", "top_k", "temperature"),
    defaults={"temperature": 0, **dict.fromkeys(_WINDOWS, 20), "xtc_threshold": 0.1},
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
