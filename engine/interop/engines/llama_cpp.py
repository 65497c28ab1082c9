"""llama.cpp, and the two programs that hand their settings to it: Ollama and LM Studio."""

from engine.interop.forms import HOLE, OPENAI_SCHEMA, Api, ExportForm, request_forms
from engine.interop.profile import Clues, EngineProfile, GreedyRule, Ordering, Range

_ORDER = (
    *("logit_bias", "penalties", "dry", "top_n_sigma", "top_k", "typical", "top_p", "min_p"),
    *("xtc", "temperature"),
)
_LISTED = (
    "penalties",
    "dry",
    "top_n_sigma",
    "top_k",
    "typ_p",
    "top_p",
    "min_p",
    "xtc",
    "temperature",
)
_MIROSTAT_ORDER = ("logit_bias", "temperature", "mirostat")
EVERYTHING = 1_000_000  # as a window: llama-server refuses -1, which used to mean it
_NO_ENDLESS_WINDOW = {-1: "Older versions took it as the whole context. Give the context's size."}
_SEEDS = Range(-1, 2**32 - 2)
_RANDOM_SEED = {2**32 - 1: -1}  # -1, as an unsigned number
_DEFAULTS = {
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
}

LLAMA_CPP = EngineProfile(
    title="llama.cpp",
    version="commit 07e4038f, August 2026",
    order=_ORDER,
    defaults=_DEFAULTS,
    others=(
        *("typical_p", "repeat_penalty", "frequency_penalty", "presence_penalty", "dry_multiplier"),
        *("top_n_sigma", "xtc_probability", "dynatemp_range", "mirostat", "adaptive_target"),
        *("logit_bias", "samplers", "ignore_eos"),
    ),
    names={"max_tokens": "n_predict"},
    remark=(
        "Under a constraint it draws first, and applies the mask only if that token breaks it. "
        "With a cut such as top-k, the probabilities then differ from those here."
    ),
    clues=Clues(
        program=r"llama([-_](cli|server|completion|run)(\.exe)?|\.cpp:.*)",
        module="llama_cpp",
        address=r"(?<!v1)(?<!chat)/completions?\b",
        likely_program=r"(main|server)(\.exe)?|.*llama.*(?<!\.py)",
        signs=("n_predict", "samplers", "cache_prompt", "n_probs", ":8080"),
    ),
    request_keys=("response_format", "json_schema", "grammar", "chat_template_kwargs"),
    flags={
        "-n": "max_tokens",
        "-s": "seed",
        "-l": "logit_bias",
        "-r": "stop",
        "-p": "prompt",
        "-sys": "system",
        "-j": "json_schema",
        "-jf": "json_schema_file",
        "-f": "file",
        "-sysf": "system_prompt_file",
        "-rea": "reasoning",
        "--tools": None,
    },
    switches={
        "--ignore-eos": ("ignore_eos", True),
        "-no-cnv": ("raw", True),
        "--no-conversation": ("raw", True),
        "--no-escape": ("escapes", False),
    },
    # llama-cpp-python has a default of its own.
    variants={r"\bcreate_chat_completion\b": {"defaults": _DEFAULTS | {"temperature": 0.2}}},
    meanings={"seed": _RANDOM_SEED},
    written_as={"repeat_last_n": {-1: EVERYTHING}, "dry_penalty_last_n": {-1: EVERYTHING}},
    ranges={"seed": _SEEDS},
    refused=dict.fromkeys(("repeat_last_n", "dry_penalty_last_n"), _NO_ENDLESS_WINDOW),
    lists={"logit_bias": "pairs", "dry_sequence_breakers": "never_empty"},
    greedy=GreedyRule(skips_cuts=False),
    ordering=Ordering(
        "samplers",
        steps={
            **{kind: (kind,) for kind in _ORDER[1:] if kind != "typical"},
            **dict.fromkeys(("typ_p", "typical_p", "typical", "typ"), ("typical",)),
            "nucleus": ("top_p",),
            "temp": ("temperature",),
            "adaptive_p": ("adaptive_p",),
            "tfs_z": (),  # it is gone from llama.cpp, and still in many lists
        },
        first=("logit_bias",),
        letters=dict(zip("edskypmxtaf", (*_LISTED, "adaptive_p", "tfs_z"), strict=True)),
    ),
    mirostat_order=_MIROSTAT_ORDER,
    caveats_after_a_ban={
        "typical": (
            "llama.cpp's typical sampling keeps other tokens when it follows a ban or top-n-sigma, "
            "which makes its entropy NaN."
        ),
        "dynamic_temperature": (
            "llama.cpp's dynamic temperature still counts the tokens that a ban or top-n-sigma "
            "has removed, so it runs cooler."
        ),
    },
    forms={
        **request_forms(
            "llama-server",
            Api(
                8080,
                raw_route="/completion",
                model="",
                # It refuses a grammar while the model may choose a tool.
                when_tools_and_constraint={"tool_choice": "none"},
            ),
            constraints={"schema": {"json_schema": HOLE}, "gbnf": {"grammar": HOLE}},
        ),
        "command": ExportForm(
            "Command line",
            "command",
            "Run it in a shell, with your model's file in place of model.gguf.",
            parts=("system", "thinking", "raw", "seed"),
            constraints={"schema": {"json_schema": HOLE}, "gbnf": {"grammar": HOLE}},
        ),
    },
    usual_form="command",
)

OLLAMA = EngineProfile(
    title="Ollama",
    version="commit fb307609, August 2026, with GGUF models",
    order=_ORDER,
    defaults={"temperature": 0.8, "top_k": 40, "top_p": 0.9, "repeat_last_n": 64},
    others=("min_p", "typical_p", "repeat_penalty", "frequency_penalty", "presence_penalty"),
    names={"max_tokens": "num_predict"},
    remark=(
        "The parameters of the model in FROM override the defaults. Before v0.32.10 "
        "repeat_penalty was 1.1."
    ),
    clues=Clues(
        module="ollama|langchain_ollama",
        address=r"/api/(generate|chat)\b|:11434\b",
        signs=("options", "num_predict", "num_ctx", "keep_alive", "think"),
    ),
    request_keys=("format", "think"),
    nested_under="options",
    templates_prompt=True,
    variants={
        r"/v1\b": {  # its OpenAI-style routes
            "title": "Ollama's OpenAI-style API",
            "defaults": {"top_k": 40, "repeat_last_n": 64},
            "others": ("temperature", "top_p", "frequency_penalty", "presence_penalty"),
            "unread": ("top_k", "repeat_last_n"),
            "names": {},
            "request_keys": ("response_format",),
            "nested_under": "",
        },
        # LangChain's classes put their keywords into `options` themselves.
        r"\b(ChatOllama|OllamaLLM|Ollama)\b": {
            "request_keys": ("format", "reasoning"),
            "nested_under": "",
        },
    },
    meanings={"seed": _RANDOM_SEED},
    written_as={"repeat_last_n": {-1: EVERYTHING}},
    ranges={"seed": _SEEDS},
    refused={"repeat_last_n": _NO_ENDLESS_WINDOW},
    greedy=GreedyRule(skips_cuts=False),
    forms={
        **request_forms(
            "Ollama",
            Api(
                11434,
                chat_route="/api/chat",
                raw_route="/api/generate",
                model="your-model",
                always={"stream": False},
                when_raw={"raw": True},
                thinking={"think": HOLE},
                arguments_as_text=False,
            ),
            constraints={"schema": {"format": HOLE}},
        ),
        "modelfile": ExportForm(
            "Modelfile",
            "modelfile",
            "Save it as Modelfile with your model in FROM, run “ollama create mine”, and give "
            "your prompt to “ollama run mine”.",
            parts=("system", "seed"),
        ),
    },
    usual_form="modelfile",
)

LM_STUDIO = EngineProfile(
    title="LM Studio",
    version="lmstudio-js commit 6ec11db1, August 2026, with GGUF models",
    order=(
        *("logit_bias", "penalties", "top_k", "tail_free", "typical", "top_p", "min_p", "xtc"),
        "temperature",
    ),
    defaults={
        "temperature": 0.8,
        "top_k": 40,
        "top_p": 0.95,
        "min_p": 0.05,
        "repeat_penalty": 1.1,
        "repeat_last_n": 64,
        "xtc_threshold": 0.1,
        "mirostat_tau": 5,
        "mirostat_eta": 0.1,
    },
    others=(
        *("frequency_penalty", "presence_penalty", "typical_p", "tfs", "xtc_probability"),
        *("mirostat", "logit_bias"),
    ),
    remark="It does not publish its order or its penalties' window, so llama.cpp's are assumed.",
    clues=Clues(module="lmstudio", address=r":1234\b", needs=()),
    synonyms={
        "maxTokens": "max_tokens",
        "stopStrings": "stop",
        "topKSampling": "top_k",
        "topPSampling": "top_p",
        "minPSampling": "min_p",
        "repeatPenalty": "repeat_penalty",
    },
    request_keys=("response_format", "structured"),
    ranges={"seed": _SEEDS},
    bias_limit=100,
    greedy=GreedyRule(skips_cuts=False),
    mirostat_order=_MIROSTAT_ORDER,
    caveats={"tail_free": "LM Studio's presets hold tail-free sampling, which may no longer run."},
    forms={
        **request_forms(
            "LM Studio's server",
            Api(1234, model="your-model"),
            without=("prefill", "thinking"),
            constraints={"schema": OPENAI_SCHEMA},
            lacks=(
                *("repeat_last_n", "typical_p", "tfs", "xtc_probability", "xtc_threshold"),
                *("mirostat", "mirostat_tau", "mirostat_eta"),
            ),
        ),
        "preset": ExportForm(
            "Preset",
            "preset",
            "Save it as a .preset.json file, import it in LM Studio, and type your prompt there.",
            parts=("system", "thinking", "seed"),
            constraints={
                "schema": {"structured": {"type": "json", "jsonSchema": HOLE}},
                "gbnf": {"structured": {"type": "gbnf", "gbnfGrammar": HOLE}},
            },
            lacks=("repeat_last_n",),
        ),
    },
)
