"""ExLlamaV2, and TabbyAPI, which serves ExLlamaV3."""

from engine.interop.forms import HOLE, Api, ExportForm, request_forms
from engine.interop.profile import Clues, EngineProfile, GreedyRule, TemperatureLast

_PROGRAM = """\
from exllamav2 import ExLlamaV2, ExLlamaV2Cache, ExLlamaV2Config, ExLlamaV2Tokenizer
from exllamav2.generator import ExLlamaV2DynamicGenerator, ExLlamaV2Sampler
from transformers import AutoTokenizer

folder = "path/to/model"
config = ExLlamaV2Config(folder)
model = ExLlamaV2(config)
cache = ExLlamaV2Cache(model, lazy=True)
model.load_autosplit(cache)
generator = ExLlamaV2DynamicGenerator(model, cache, ExLlamaV2Tokenizer(config))
tokenizer = AutoTokenizer.from_pretrained(folder)
prompt = $prompt
settings = ExLlamaV2Sampler.Settings(
$samplers
)
output = generator.generate(
    prompt,
    gen_settings=settings,
    stop_conditions=[tokenizer.eos_token_id$stops],
    encode_special_tokens=True,
    add_bos=$raw,
    completion_only=True,
$run
)
print(output)
"""

EXLLAMAV2 = EngineProfile(
    title="ExLlamaV2",
    version="commit da07fac, December 2025",
    order=(
        *("penalties", "min_tokens", "dry", "smoothing", "temperature", "top_k", "top_p", "top_a"),
        *("min_p", "tail_free", "typical", "mirostat", "dynamic_temperature", "xtc"),
    ),
    defaults={
        "repeat_penalty": 1.025,
        "temperature": 0.8,
        "top_k": 50,
        "top_p": 0.8,
        "repeat_last_n": -1,
        "dry_base": 1.75,
        "dry_allowed_length": 2,
        "dry_penalty_last_n": -1,
        "mirostat_tau": 1.5,
        "mirostat_eta": 0.1,
        "dynatemp_low": 0,
        "dynatemp_high": 0,
        "dynatemp_exponent": 1,
        "xtc_threshold": 0.1,
    },
    others=(
        *("frequency_penalty", "presence_penalty", "top_a", "min_p", "tfs", "typical_p"),
        *("smoothing_factor", "dry_multiplier", "xtc_probability", "mirostat", "temperature_last"),
        *("min_tokens", "banned_strings"),
    ),
    names={
        "repeat_penalty": "token_repetition_penalty",
        "repeat_last_n": "token_repetition_range",
        "frequency_penalty": "token_frequency_penalty",
        "presence_penalty": "token_presence_penalty",
        "typical_p": "typical",
        "dry_penalty_last_n": "dry_range",
        "dynatemp_low": "min_temp",
        "dynatemp_high": "max_temp",
        "dynatemp_exponent": "temp_exponent",
        "min_tokens": "min_new_tokens",
        "max_tokens": "max_new_tokens",
        "stop": "stop_conditions",
    },
    clues=Clues(
        module="exllamav2", signs=("token_repetition_penalty", "ExLlamaV2Sampler"), needs=()
    ),
    meanings={
        "top_p": {0: 1},
        "tfs": {0: 1},
        "typical_p": {0: 1},
        "min_p": {1: 0},
        "mirostat": {1: 2},
        "dry_penalty_last_n": {0: -1},
    },
    written_as={
        "top_p": {0: 1e-6},
        "tfs": {0: 1e-6},
        "typical_p": {0: 1e-6},
        "min_p": {1: 0.999999},
        "mirostat": {1: True, 2: True},
        "dry_penalty_last_n": {-1: 0},
    },
    greedy=GreedyRule(below=0.01),
    temperature_last=TemperatureLast(before="dynamic_temperature", yields_to_dynamic=True),
    caveats={
        "dry": "ExLlamaV2's DRY has breakers of its own, and looks for repeats of up to 20 tokens.",
        "tail_free": (
            "ExLlamaV2's tail-free sampling leaves removed tokens out of its sums, so it may keep "
            "other tokens."
        ),
        "xtc": "ExLlamaV2's XTC never removes a line break or the end token.",
    },
    forms={
        "python": ExportForm(
            "Python",
            "python",
            "Run it as a Python program, with your model's folder in place of path/to/model.",
            template=_PROGRAM,
        )
    },
    usual_form="python",
)

TABBYAPI = EngineProfile(
    title="TabbyAPI",
    version="commit e632af4, August 2026, with ExLlamaV3",
    order=(
        *("logit_bias", "penalties", "min_tokens", "temperature", "top_k", "top_p", "min_p"),
        *("xtc", "adaptive_p"),
    ),
    defaults={"repeat_last_n": -1, "xtc_threshold": 0.1, "adaptive_decay": 0.9},
    others=(
        *("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "frequency_penalty"),
        *("presence_penalty", "xtc_probability", "adaptive_target", "temperature_last"),
        *("logit_bias", "suppress_tokens", "banned_strings", "min_tokens", "ignore_eos"),
    ),
    names={
        "repeat_penalty": "repetition_penalty",
        "repeat_last_n": "penalty_range",
        "suppress_tokens": "banned_tokens",
        "ignore_eos": "ban_eos_token",
    },
    remark=(
        "Its sample configuration changes the defaults to temperature 0.8 and top-p 0.9. Add "
        "your API key to a request as the header x-api-key."
    ),
    clues=Clues(signs=("penalty_range", "regex_pattern", "template_vars", "response_prefix")),
    synonyms={
        "rep_pen": "repeat_penalty",
        "rep_pen_range": "repeat_last_n",
        "repetition_range": "repeat_last_n",
        "repetition_penalty_range": "repeat_last_n",
        "custom_token_bans": "suppress_tokens",
        "ignore_eos": "ignore_eos",
        "min_length": "min_tokens",
        "max_length": "max_tokens",
        "stop_sequence": "stop",
    },
    request_keys=(
        *("response_format", "json_schema", "regex_pattern", "grammar_string"),
        *("template_vars", "chat_template_kwargs", "enable_thinking"),
    ),
    meanings={"adaptive_target": {1: -1}},
    bias_limit=1e30,
    temperature_last=TemperatureLast(before="xtc"),
    forms=request_forms(
        "TabbyAPI",
        Api(
            5000,
            model="",
            prefill={"response_prefix": HOLE},
            thinking={"template_vars": {"enable_thinking": HOLE}},
        ),
        without=("seed",),
        constraints={"schema": {"json_schema": HOLE}, "regex": {"regex_pattern": HOLE}},
    ),
)
