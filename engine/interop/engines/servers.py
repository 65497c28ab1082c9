"""The servers for data centres: vLLM, SGLang and TensorRT-LLM."""

from engine.interop.forms import HOLE, OPENAI_SCHEMA, Api, request_forms
from engine.interop.profile import Clues, EngineProfile, GreedyRule, Range

_SETTINGS = (
    *("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "frequency_penalty"),
    *("presence_penalty", "min_tokens", "logit_bias", "num_beams"),
)
_NAMES = {"repeat_penalty": "repetition_penalty", "num_beams": "beam_width"}
_RANGES = {
    "top_p": Range(0, 1, above=True),
    "frequency_penalty": Range(-2, 2),
    "presence_penalty": Range(-2, 2),
}
_UNSUPPORTED = {
    "ignore_eos": (
        "there the end token is still drawn, and the text goes on after it, while here it ends "
        "the run"
    )
}
_OTHER_BEAMS = "{} ends and scores its beams by rules of its own, so it may find another text."

VLLM = EngineProfile(
    title="vLLM",
    version="0.36.0",
    order=("min_tokens", "logit_bias", "penalties", "temperature", "min_p", "top_k", "top_p"),
    defaults={},
    others=(*_SETTINGS, "bad_words", "length_penalty"),
    names=_NAMES,
    remark="A model's own generation_config.json overrides the defaults.",
    clues=Clues(
        module="vllm",
        signs=(
            *("structured_outputs", "guided_decoding", "guided_json", "guided_regex"),
            *("guided_choice", "guided_grammar", "SamplingParams", "BeamSearchParams", ":8000"),
        ),
    ),
    request_keys=("response_format", "structured_outputs", "chat_template_kwargs"),
    unsupported=_UNSUPPORTED,
    ranges={**_RANGES, "temperature": Range(0, 2)},
    refuses_min_above_max=True,
    most_stops=4,
    bias_limit=100,
    greedy=GreedyRule(floor=0.01),
    output_only=("frequency", "presence"),
    caveats={"beam": _OTHER_BEAMS.format("vLLM")},
    forms=request_forms(
        "vllm serve",
        Api(
            8000,
            # The template still gets the tools. "auto" is refused unless the server has a parser.
            when_tools={"tool_choice": "none"},
            prefill={"continue_final_message": True, "add_generation_prompt": False},
        ),
        constraints={
            "schema": OPENAI_SCHEMA,
            "regex": {"structured_outputs": {"regex": HOLE}},
            "choice": {"structured_outputs": {"choice": HOLE}},
            "gbnf": {"structured_outputs": {"grammar": HOLE}},
            "lark": {"structured_outputs": {"grammar": HOLE}},
        },
    ),
)

SGLANG = EngineProfile(
    title="SGLang",
    version="1.0.1",
    # It cuts by top-k and top-p at once, so top-p sees the distribution before top-k.
    order=("penalties", "min_tokens", "logit_bias", "temperature", "top_p", "top_k", "min_p"),
    defaults={},
    others=_SETTINGS,
    names=_NAMES,
    remark=(
        "A model's own generation_config.json overrides the defaults. A seed acts only if the "
        "server runs with --enable-deterministic-inference."
    ),
    clues=Clues(
        module="sglang",
        address=r":30000\b",
        signs=("sampling_params", "sampling_seed", "ebnf", "stop_regex", "separate_reasoning"),
    ),
    synonyms={
        "max_new_tokens": "max_tokens",
        "min_new_tokens": "min_tokens",
        "sampling_seed": "seed",
    },
    request_keys=("response_format", "json_schema", "regex", "ebnf", "chat_template_kwargs"),
    unsupported=_UNSUPPORTED,
    variants={
        r"/generate\b": {  # its own route
            "defaults": {"max_tokens": 128},
            "names": _NAMES | {"max_tokens": "max_new_tokens"},
            "nested_under": "sampling_params",
            "nested_keys": ("json_schema", "regex", "ebnf"),
        }
    },
    meanings={"top_k": {-1: 0}},
    written_as={"top_k": {0: -1}},
    ranges={**_RANGES, "repeat_penalty": Range(0, 2, above=True)},
    refused={"top_k": {0: "Give -1 to switch it off."}},
    refuses_min_above_max=True,
    bias_limit=1e30,
    greedy=GreedyRule(below=1e-6),
    penalties=("frequency", "presence", "repetition"),
    output_only=("frequency", "presence", "repetition"),
    caveats={"beam": _OTHER_BEAMS.format("SGLang")},
    forms=request_forms(
        "SGLang's server",
        Api(30000, prefill={"continue_final_message": True}),
        constraints={"schema": OPENAI_SCHEMA, "regex": {"regex": HOLE}, "gbnf": {"ebnf": HOLE}},
    ),
)

TENSORRT_LLM = EngineProfile(
    title="TensorRT-LLM",
    version="commit 04086c68, 2026",
    order=(
        *("logit_bias", "penalties", "no_repeat_ngram", "min_tokens", "temperature", "min_p"),
        *("top_k", "top_p"),
    ),
    defaults={},
    others=(*_SETTINGS, "no_repeat_ngram_size", "length_penalty"),
    names=_NAMES,
    remark="The order among its penalties, and the place of a logit bias, are unconfirmed.",
    clues=Clues(module="tensorrt_llm", signs=("top_p_min", "top_p_decay"), needs=()),
    request_keys=("response_format", "guided_decoding", "chat_template_kwargs"),
    unsupported=_UNSUPPORTED,
    bias_limit=100,
    greedy=GreedyRule(unless_given=("temperature", "top_p", "top_k", "min_p")),
    caveats={"beam": _OTHER_BEAMS.format("TensorRT-LLM")},
    forms=request_forms(
        "trtllm-serve",
        Api(8000),
        without=("prefill",),
        constraints={
            "schema": {"response_format": {"type": "json", "schema": HOLE}},
            "regex": {"response_format": {"type": "regex", "regex": HOLE}},
            "gbnf": {"response_format": {"type": "ebnf", "ebnf": HOLE}},
        },
        lacks=("no_repeat_ngram_size",),  # its server refuses any key that it does not know
    ),
)
