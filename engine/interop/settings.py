"""The settings that engines share: what each does, and every name that it goes by.

A setting goes by llama.cpp's name where it has one, and otherwise by transformers'.
"""

import re
from collections.abc import Mapping
from typing import Any

from engine.errors import quoted

Values = dict[str, Any]

# For each stage: the setting behind each field. The first setting switches it on.
SLOTS: dict[str, dict[str, str]] = {
    "logit_bias": {"bias": "logit_bias"},
    "min_tokens": {"n": "min_tokens"},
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
    "top_a": {"a": "top_a"},
    "tail_free": {"z": "tfs"},
    "epsilon": {"cutoff": "epsilon_cutoff"},
    "eta": {"cutoff": "eta_cutoff"},
    "xtc": {"probability": "xtc_probability", "threshold": "xtc_threshold"},
    "temperature": {"value": "temperature"},
    "dynamic_temperature": {
        "range": "dynatemp_range",
        "value": "temperature",
        "exponent": "dynatemp_exponent",
    },
    "smoothing": {"factor": "smoothing_factor", "curve": "smoothing_curve"},
    "mirostat": {"version": "mirostat", "tau": "mirostat_tau", "eta": "mirostat_eta"},
    "adaptive_p": {"target": "adaptive_target", "decay": "adaptive_decay"},
    # Engines order and scope the three fields of the stage `penalties` one by one.
    "repetition": {"repetition": "repeat_penalty", "window": "repeat_last_n"},
    "frequency": {"frequency": "frequency_penalty", "window": "repeat_last_n"},
    "presence": {"presence": "presence_penalty", "window": "repeat_last_n"},
}
PENALTIES = ("repetition", "frequency", "presence")
# The fields of a beam search.
SEARCH = {
    "beams": "num_beams",
    "length_penalty": "length_penalty",
    "early_stopping": "early_stopping",
    "groups": "num_beam_groups",
    "diversity_penalty": "diversity_penalty",
}
RUN = ("seed", "max_tokens", "stop")  # settings of the run, which every engine has
SETTINGS_OF_A_DRAW = (
    *("temperature", "top_k", "top_p", "min_p", "typical_p", "top_h"),
    *("epsilon_cutoff", "eta_cutoff"),
)
# Some engines take the two ends of a dynamic temperature, and others its range about the middle.
DYNAMIC_ENDS = ("dynamic_temperature", "dynatemp_low", "dynatemp_high")

# The value at which a setting does nothing.
OFF: Values = {
    **dict.fromkeys(("temperature", "top_p", "typical_p", "tfs", "repeat_penalty"), 1.0),
    **dict.fromkeys(("min_p", "top_a", "top_h", "top_n_sigma", "xtc_probability"), 0.0),
    **dict.fromkeys(("epsilon_cutoff", "eta_cutoff", "dynatemp_range", "smoothing_factor"), 0.0),
    **dict.fromkeys(("frequency_penalty", "presence_penalty", "dry_multiplier"), 0.0),
    **dict.fromkeys(("top_k", "min_tokens", "mirostat", "no_repeat_ngram_size"), 0),
    **dict.fromkeys(("ignore_eos", "temperature_last", "dynamic_temperature"), False),
    **{name: [] for name in ("logit_bias", "suppress_tokens", "bad_words", "bad_words_ids")},
    "banned_strings": [],
    "adaptive_target": -1.0,
    "do_sample": True,
    "num_beams": 1,
    "rep_pen_slope": 1.0,
    "penalty_alpha": 0.0,
}
_OFF_FROM_ONE_UP = ("top_p", "typical_p", "tfs")
_OFF_FROM_ZERO_DOWN = (
    *("top_k", "min_p", "top_a", "top_h", "top_n_sigma", "xtc_probability", "epsilon_cutoff"),
    *("eta_cutoff", "dynatemp_range", "smoothing_factor", "dry_multiplier", "min_tokens"),
    "no_repeat_ngram_size",
)
# Settings that only adjust another, and so do nothing while that one is off.
ADJUSTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(list(SLOTS["dry"].values())[1:], ("dry_multiplier",)),
    **dict.fromkeys(("mirostat_tau", "mirostat_eta"), ("mirostat",)),
    **dict.fromkeys(list(SEARCH.values())[1:], ("num_beams",)),
    **dict.fromkeys(("dynatemp_low", "dynatemp_high"), ("dynamic_temperature",)),
    "dynatemp_exponent": ("dynatemp_range", "dynamic_temperature"),
    "rep_pen_slope": ("repeat_penalty",),
    "xtc_threshold": ("xtc_probability",),
    "smoothing_curve": ("smoothing_factor",),
    "adaptive_decay": ("adaptive_target",),
    "repeat_last_n": ("repeat_penalty", "frequency_penalty", "presence_penalty"),
    "frequency_context_size": ("frequency_penalty",),
    "presence_context_size": ("presence_penalty",),
}
ORDERS = ("samplers", "sampler_order", "sampler_priority")  # each engine's list has its own form

_OTHER_NAMES = {
    "temperature": ("temp",),
    "top_k": ("top_k_sampling",),
    "top_p": ("top_p_sampling", "nucleus"),
    "min_p": ("min_p_sampling",),
    "typical_p": ("typical", "typical_sampling", "locally_typical_sampling"),
    "tfs": ("tfs_z", "tail_free", "tail_free_sampling"),
    "top_n_sigma": ("nsigma",),
    "repeat_penalty": ("repetition_penalty", "rep_pen", "rep_penalty", "token_repetition_penalty"),
    "frequency_penalty": ("freq_pen", "token_frequency_penalty"),
    "presence_penalty": ("presence_pen", "token_presence_penalty"),
    "repeat_last_n": (
        *("rep_pen_range", "repetition_penalty_range", "repetition_range", "penalty_range"),
        *("token_repetition_range", "repetition_context_size"),
    ),
    "dry_penalty_last_n": ("dry_range",),
    "dry_sequence_breakers": ("dry_sequence_breaker",),
    "mirostat": ("mirostat_mode",),
    "mirostat_tau": ("mirostat_ent",),
    "mirostat_eta": ("mirostat_lr",),
    "dynamic_temperature": ("dynatemp",),
    "dynatemp_low": ("min_temp",),
    "dynatemp_high": ("max_temp",),
    "dynatemp_exponent": ("dynatemp_exp", "temp_exponent"),
    "logit_bias": ("sequence_bias",),
    "suppress_tokens": ("custom_token_bans", "banned_tokens"),
    "ignore_eos": ("ban_eos_token", "use_default_badwordsids"),
    "min_tokens": ("min_new_tokens", "min_length"),
    "num_beams": ("beam_width", "beam_size"),
    "temperature_last": ("temp_last",),
    "samplers": ("sampler_seq", "sampling_seq"),
    "seed": ("sampler_seed", "sampling_seed"),
    "max_tokens": (
        *("max_new_tokens", "max_completion_tokens", "max_output_tokens", "max_length"),
        *("n_predict", "num_predict", "predict", "max_predicted_tokens"),
    ),
    "stop": (
        *("stop_strings", "stopping_strings", "stop_sequence", "stop_sequences"),
        *("stop_conditions", "reverse_prompt", "antiprompt", "extra_eos_token"),
    ),
}

# The parts of a request beside its samplers, under every name.
CONSTRAINT_KEYS = (
    *("response_format", "format", "structured", "structured_outputs", "guided_decoding"),
    *("json_schema", "guided_json", "regex", "regex_pattern", "guided_regex", "guided_choice"),
    *("grammar", "grammar_string", "guided_grammar", "ebnf"),
)
THINKING_KEYS = (
    *("chat_template_kwargs", "template_vars", "chat_template_config"),
    *("enable_thinking", "think", "thinking", "reasoning"),
)
SYSTEM_KEYS = ("system", "system_prompt", "instructions")
CONVERSATION_KEYS = (
    *("prompt", "prompts", "text", "input", "inputs", "messages", "raw", "tools"),
    *(*SYSTEM_KEYS, "response_prefix", "prefill_response"),
    *("continue_final_message", "continue_", "continue_assistant_turn", "add_generation_prompt"),
)
REQUEST_KEYS = (*CONSTRAINT_KEYS, *THINKING_KEYS, *CONVERSATION_KEYS)

# Keys that change the output and are not taken over, with the values at which they do nothing.
UNSUPPORTED: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("n", "best_of", "num_return_sequences", "n_cmpl"), (1,)),
    **dict.fromkeys(("guidance_scale", "cfg_scale"), (1,)),
    **dict.fromkeys(("encoder_repetition_penalty", "encoder_rep_pen", "top_p_decay"), (1,)),
    **dict.fromkeys(("min_keep", "min_tokens_to_keep"), (0, 1)),
    **dict.fromkeys(("skew", "rep_pen_decay", "repetition_decay", "token_repetition_decay"), (0,)),
    **dict.fromkeys(("top_p_min", "prompt_ignore_length", "encoder_no_repeat_ngram_size"), (0,)),
    **dict.fromkeys(("token_healing", "ignore_eos_token", "bypass_eos"), (False,)),
    **dict.fromkeys(("reasoning_budget", "thinking_token_budget"), (-1,)),
    **dict.fromkeys(("penalize_nl", "penalize_newline", "add_bos_token"), (True,)),
    "tool_choice": ("auto", "none"),
    "mode": ("instruct",),
    **dict.fromkeys(
        (
            *("negative_prompt", "cfg_negative_prompt", "stop_token_ids", "stop_regex"),
            *("allowed_token_ids", "allowed_tokens", "begin_suppress_tokens", "force_words_ids"),
            *("forced_bos_token_id", "forced_eos_token_id", "exponential_decay_length_penalty"),
            *("dola_layers", "watermark", "watermarking", "watermarking_config", "token_bias"),
            *("logits_processor", "custom_logit_processor", "stopping_criteria", "structural_tag"),
            *("reasoning_effort", "chat_template", "chat_template_file", "template", "suffix"),
            *("prompt_template", "images", "image", "documents", "context", "memory", "functions"),
            *("file", "system_prompt_file", "grammar_file", "json_schema_file", "input_ids"),
            *("in_prefix", "in_suffix", "pre_prompt", "guided_whitespace_pattern"),
        ),
        (),
    ),
}
# Of those, the keys for methods that we have. Engines differ too much in what they mean by them.
SET_BY_HAND = {
    "best_of": "the strategy Best of n",
    "dola_layers": "the strategy DoLa",
    "token_healing": "token healing",
    **dict.fromkeys(
        ("guidance_scale", "cfg_scale", "negative_prompt", "cfg_negative_prompt"),
        "the strategy Guidance",
    ),
    **dict.fromkeys(("watermark", "watermarking", "watermarking_config"), "the sampler Watermark"),
}
# Keys that say how to load a model, or how to deliver its output.
_HARMLESS = (
    *("model", "name", "identifier", "changed", "user", "id", "metadata", "store", "keep_alive"),
    *("stream", "stream_options", "streaming", "streamer", "echo", "timeout", "headers", "verbose"),
    *("logprobs", "top_logprobs", "prompt_logprobs", "n_probs", "post_sampling_probs", "use_tqdm"),
    *("num_ctx", "num_gpu", "num_thread", "num_batch", "num_keep", "n_keep", "n_ctx", "n_batch"),
    *("n_threads", "n_gpu_layers", "cpu_threads", "main_gpu", "use_mmap", "use_mlock", "numa"),
    *("max_context_length", "truncation_length", "context_overflow_policy", "max_tokens_second"),
    *("cache_prompt", "id_slot", "timings_per_token", "return_tokens", "genkey", "quiet"),
    *("transformers_version", "_from_model_config", "use_cache", "cache_implementation"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "decoder_start_token_id", "attention_mask"),
    *("output_scores", "output_logits", "output_attentions", "output_hidden_states"),
    *("return_dict_in_generate", "return_dict", "return_tensors", "return_full_text", "tokenize"),
    *("tokenizer", "device", "device_map", "dtype", "torch_dtype", "trust_remote_code"),
    *("skip_special_tokens", "spaces_between_special_tokens", "add_special_tokens", "trim_stop"),
    *("include_stop_str_in_output", "encode_special_tokens", "completion_only", "add_bos"),
    *("parallel_tool_calls", "include_reasoning", "reasoning_format", "service_tier", "priority"),
    *("api_key", "base_url", "url", "api_type", "api_server", "extensions", "genamt"),
    *("draft_model", "num_draft_tokens", "tool_naming", "parsing"),
    *("speculative_ngram", "rep_pen_size", "json_schema_allow_empty", "guided_decoding_backend"),
)


def squeezed(name: str) -> str:
    """What "top_p", "Top-P" and "topP" have in common."""
    return re.sub("[^a-z0-9]", "", name.lower())


SETTINGS = (*OFF, *ADJUSTS, *ORDERS, *RUN)
_KNOWN = {
    **{squeezed(name): name for name in (*SETTINGS, *REQUEST_KEYS, *UNSUPPORTED)},
    **{squeezed(name): setting for setting, names in _OTHER_NAMES.items() for name in names},
}
_HARMLESS_SQUEEZED = frozenset(map(squeezed, _HARMLESS))
_WORD_OF_SAMPLING = re.compile(
    r"(?<![a-z])(temp(?!l|or)|top(?!i)|min[-_ ]?p|rep(e[at]|(?![a-z]))|penal|smooth|sampl|dry|xtc"
    r"|mirostat|typical(?!ly)|tfs|beam|greedy|nucleus|contrastive|bias|dynatemp|cutoff)",
    re.IGNORECASE,
)


def usual_name(name: str) -> str | None:
    """The setting, part of a request or unsupported key that `name` spells, if any."""
    return _KNOWN.get(squeezed(name))


def is_setting(name: str) -> bool:
    return usual_name(name) in SETTINGS


def is_harmless(name: str) -> bool:
    return squeezed(name) in _HARMLESS_SQUEEZED


def mentions_sampling(text: str) -> bool:
    """Whether text that is not understood has a word from the name of a sampler or a strategy."""
    return bool(_WORD_OF_SAMPLING.search(text))


def is_on(setting: str, value: Any) -> bool:
    """Whether a setting that has an entry in `OFF` does anything at `value`."""
    if setting in _OFF_FROM_ONE_UP:
        return bool(value < 1)
    if setting in _OFF_FROM_ZERO_DOWN:
        return bool(value > 0)
    if setting == "adaptive_target":
        return bool(value >= 0)
    return bool(value != OFF[setting])


def matters(setting: str, values: Mapping[str, Any]) -> bool:
    """Whether an engine that has all of `values` would sample differently without `setting`."""
    if setting in OFF and not is_on(setting, values[setting]):
        return False
    if setting in ADJUSTS:
        return any(other in values and matters(other, values) for other in ADJUSTS[setting])
    return True


def listed(words: Any) -> str:
    """As in "a, b and c"."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else str(last)


def some_of(texts: list[str], most: int = 12) -> str:
    """The first few of the user's own texts, in quotes, and how many more there are."""
    shown = list(dict.fromkeys(quoted(text, 40) for text in texts))
    more = [f"{len(shown) - most:,} more"] if len(shown) > most else []
    return listed(shown[:most] + more)
