"""transformers' `generate`."""

from engine.interop.forms import ExportForm
from engine.interop.profile import Clues, EngineProfile, GreedyRule, Range
from engine.interop.settings import SEARCH

_PROGRAM = """\
from transformers import AutoModelForCausalLM, AutoTokenizer, set_seed

name = $model
tokenizer = AutoTokenizer.from_pretrained(name)
model = AutoModelForCausalLM.from_pretrained(name)
prompt = $prompt
inputs = tokenizer(prompt, add_special_tokens=$raw, return_tensors="pt")
${set_seed}output = model.generate(
    **inputs,
    tokenizer=tokenizer,
$samplers
$run
)
print(tokenizer.decode(output[0, inputs.input_ids.shape[1] :], skip_special_tokens=True))
"""
_DEFAULTS = {"do_sample": False, "top_k": 50}

TRANSFORMERS = EngineProfile(
    title="transformers",
    version="5.27.1",
    order=(
        *("logit_bias", "penalties", "no_repeat_ngram", "min_tokens", "temperature", "top_h"),
        *("top_k", "top_p", "min_p", "typical", "epsilon", "eta"),
    ),
    defaults=_DEFAULTS,
    others=(
        *("temperature", "top_p", "min_p", "typical_p", "top_h", "epsilon_cutoff", "eta_cutoff"),
        *("repeat_penalty", "no_repeat_ngram_size", "min_tokens", "logit_bias", "suppress_tokens"),
        *("bad_words_ids", "penalty_alpha", *SEARCH.values()),
    ),
    names={
        "repeat_penalty": "repetition_penalty",
        "min_tokens": "min_new_tokens",
        "max_tokens": "max_new_tokens",
        "stop": "stop_strings",
        "logit_bias": "sequence_bias",
    },
    remark="A model's own generation_config.json overrides the defaults.",
    clues=Clues(
        module="transformers",
        signs=(
            *("transformers_version", "bos_token_id", "eos_token_id", "pad_token_id"),
            *("GenerationConfig", "AutoModelForCausalLM", "pipeline", "return_tensors"),
        ),
        needs=(
            *("do_sample", "max_new_tokens", "min_new_tokens", "num_beams", "penalty_alpha"),
            *("no_repeat_ngram_size", "epsilon_cutoff", "eta_cutoff", "top_h", "sequence_bias"),
            *("suppress_tokens", "bad_words_ids"),
        ),
    ),
    unsupported={
        "max_length": "it counts the prompt too, unlike max_new_tokens",
        "min_length": "it counts the prompt too, unlike min_new_tokens",
    },
    variants={
        # The text-generation pipeline has defaults of its own, which a call of `generate` skips.
        r"^(?!.*\.generate\b).*\bpipeline\b": {
            "defaults": _DEFAULTS | {"do_sample": True, "temperature": 0.7, "max_tokens": 256}
        }
    },
    meanings={"top_k": {None: 0}},
    ranges={"typical_p": Range(0, above=True)},
    lists={"logit_bias": "sequences"},
    greedy=GreedyRule(refuses_zero=True),
    beams_keep_penalties=True,
    forms={
        "python": ExportForm(
            "Python",
            "python",
            "Run it as a Python program.",
            template=_PROGRAM,
            for_encoder_decoders={
                "ForCausalLM": "ForSeq2SeqLM",
                ", inputs.input_ids.shape[1] :": "",
            },
        ),
        "config": ExportForm(
            "generation_config.json",
            "config",
            "Save it as the model's generation_config.json, and give generate() your prompt.",
            parts=("raw",),
        ),
    },
    usual_form="config",
    takes_generation_config=True,
)
