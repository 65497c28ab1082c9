"""Each engine's order and defaults, as its source has them, and how the engine is chosen."""

import json
import re
from pathlib import Path

import pytest

from engine import DecodingError, Recipe, read_settings
from engine.extend import Stage
from engine.interop import ENGINES, under
from engine.interop.settings import SETTINGS, usual_name
from tests.engine.interop.recipes import SILLYTAVERN

CUTS = {"temperature": 1.5, "top_k": 9, "top_p": 0.8, "min_p": 0.1}


def read(engine=None, **body):
    return read_settings(json.dumps(body), engine)


def order(found):
    chain = Recipe(prompt="x", chain=found.fields["chain"]).chain
    return ", ".join(stage.label for stage in chain)


@pytest.mark.parametrize(
    ("engine", "body", "expected"),
    [
        ("sglang", CUTS, "Temperature 1.5, Top-p 0.8, Top-k 9, Min-p 0.1"),
        (
            "sglang",
            {"top_k": -1, "repetition_penalty": 1.2, "presence_penalty": 1},
            "Presence penalty 1, Penalties 1.2",
        ),
        ("tensorrt-llm", CUTS, "Temperature 1.5, Min-p 0.1, Top-k 9, Top-p 0.8"),
        (
            "exllamav2",
            {"max_new_tokens": 5},
            "Penalties 1.025, Temperature 0.8, Top-k 50, Top-p 0.8",
        ),
        (
            "exllamav2",
            {
                "token_repetition_penalty": 1,
                "top_p": 0,
                "top_a": 0.2,
                "tfs": 0.9,
                "smoothing_factor": 0.3,
                "temperature_last": True,
                "mirostat": True,
            },
            "Smoothing 0.3, Top-k 50, Top-a 0.2, Tail-free 0.9, Mirostat 2, tau 1.5, "
            "Temperature 0.8",
        ),
        (
            "tabbyapi",
            CUTS | {"temperature_last": True, "xtc_probability": 0.5, "adaptive_target": 1},
            "Top-k 9, Top-p 0.8, Min-p 0.1, Temperature 1.5, XTC 0.5",
        ),
        ("koboldcpp", {"max_length": 5}, "Top-k 100, Top-p 0.92, Temperature 0.75"),
        (
            "koboldcpp",
            CUTS | {"sampler_order": [2, 5, 0], "smoothing_factor": 0.2, "rep_pen": 2},
            "Top-k 3000, Top-p 0.8, Min-p 0.1, Temperature 1.5, Smoothing 0.2, Top-k 9",
        ),
        (
            "koboldcpp",
            CUTS | {"mirostat": 2, "rep_pen": 1.1, "xtc_probability": 1},
            "Top-k 3000, Penalties 1.1, Temperature 1.5, Mirostat 2, tau 5",
        ),
        (
            "text-generation-webui",
            CUTS | {"eta_cutoff": 3, "mirostat_mode": 1},
            "Temperature 1.5, Top-k 9, Top-p 0.8, Eta 0.0003, Min-p 0.1",
        ),
        (
            "text-generation-webui",
            CUTS | {"sampler_priority": "min_p\ntop_k"},
            "Temperature 1.5, Top-p 0.8, Min-p 0.1, Top-k 9",
        ),
        (
            "text-generation-webui",
            {
                "dynamic_temperature": True,
                "dynatemp_low": 0.5,
                "dynatemp_high": 2,
                "temperature_last": True,
                "min_p": 0.1,
            },
            "Min-p 0.1, Dynamic temperature 1.25",
        ),
        (
            "mlx-lm",
            CUTS | {"repetition_penalty": 0},
            "Top-p 0.8, Min-p 0.1, Top-k 9, Temperature 1.5",
        ),
        (
            "lm-studio",
            {"seed": 1},
            "Penalties 1.1, Top-k 40, Top-p 0.95, Min-p 0.05, Temperature 0.8",
        ),
    ],
)
def test_an_engines_order_and_defaults(engine, body, expected):
    assert order(read(engine, **body)) == expected


@pytest.mark.parametrize(
    ("engine", "expected"),
    [
        ("vllm", [(None, True), (None, False)]),
        ("sglang", [(None, False), (None, False)]),
        ("tensorrt-llm", [(None, True)]),
        ("text-generation-webui", [(1024, True)]),
        ("koboldcpp", [(320, True)]),
        ("mlx-lm", [(20, True)]),
    ],
)
def test_which_tokens_the_penalties_count(engine, expected):
    chain = under(engine, {"repeat_penalty": 1.2, "presence_penalty": 1}).fields["chain"]
    penalties = [stage for stage in chain if stage["type"] == "penalties"]
    assert [(stage["window"], stage["include_prompt"]) for stage in penalties] == expected


def test_a_dynamic_temperature_keeps_its_ends_under_every_engine_that_has_one():
    values = read_settings("--temp 1 --dynatemp-range 0.25").values
    for engine in ("llama.cpp", "koboldcpp", "text-generation-webui", "exllamav2"):
        found = under(engine, under("text-generation-webui", values).values)
        (stage,) = [each for each in found.fields["chain"] if "temperature" in each["type"]]
        assert (stage["value"], stage["range"], found.ignored) == (1, 0.25, ())


@pytest.mark.parametrize("engine", ENGINES)
def test_a_table_is_consistent(engine):
    profile = ENGINES[engine]
    assert set(profile.order) <= Stage.registry.keys()
    assert {*profile.defaults, *profile.others} <= set(SETTINGS)
    assert {setting: usual_name(name) for setting, name in profile.names.items()} == {
        setting: setting for setting in profile.names
    }
    assert profile.usual_form in profile.forms
    assert read(profile.title.upper(), seed=1).engine == engine
    manual = (Path(__file__).parents[3] / "docs" / "engines.md").read_text("utf-8")
    assert re.search(rf"^\| `{engine}` \| {re.escape(profile.version)} \|", manual, re.MULTILINE)


@pytest.mark.parametrize(
    ("text", "engine", "guessed", "evidence"),
    [
        ("llama-server -m a --temp 1", "llama.cpp", False, "runs llama-server"),
        ("python -m mlx_lm.generate --temp 1", "mlx-lm", False, "runs mlx_lm.generate"),
        ("curl localhost:5001/api/v1/generate -d '{\"top_k\": 1}'", "koboldcpp", False, "route"),
        ("curl localhost:1234/v1/completions -d '{\"top_k\": 1}'", "lm-studio", True, "port, 1234"),
        ("curl localhost:8080/v1/completions -d '{\"top_k\": 1}'", "llama.cpp", True, "port 8080"),
        ("from tensorrt_llm import X\nSamplingParams(top_k=2)", "tensorrt-llm", False, "uses"),
        ("import transformers, vllm\nSamplingParams(top_k=2)", "vllm", False, "uses vllm"),
        ('LLM("meta-llama/Llama-3").generate(SamplingParams(top_k=2))', "vllm", True, "Sampling"),
        ("- Temperature: 0.6\n- Max new tokens: 5", "vllm", True, "names no engine"),
        ("For KoboldCpp:\n- Temperature: 0.6", "koboldcpp", False, "first line"),
        ("tfs: 0.9\ntop_a: 0.1", "text-generation-webui", True, "the most of its keys"),
        ('{"options": {"mirostat": 2, "seed": 1}}', "ollama", True, "has options"),
        ('{"typical_p": 0.9, "repetition_penalty": 1.1}', "text-generation-webui", True, "most"),
    ],
)
def test_the_engine_is_named_with_its_evidence(text, engine, guessed, evidence):
    found = read_settings(text)
    assert (found.engine, found.guessed) == (engine, guessed)
    assert re.fullmatch(rf"The .*{ENGINES[engine].title}, because .*{evidence}.*\.", found.why)


@pytest.mark.parametrize(
    "text",
    [
        "llama-cli --temp 0.5 --repeat-penalty 1.2",
        "PARAMETER temperature 0.5\nPARAMETER repeat_penalty 1.2",
        "import ollama\nollama.chat(options={'temperature': 0.5, 'repeat_penalty': 1.2})",
        "Temperature: 0.5\nRepeat penalty: 1.2",
    ],
)
def test_the_caller_overrides_the_engine_of_any_format(text):
    found = read_settings(text, "vLLM")
    assert (found.engine, found.guessed, found.warnings) == ("vllm", False, ())
    assert (order(found), "you chose" in found.why) == ("Penalties 1.2, Temperature 0.5", True)


def test_ollamas_openai_route_has_other_defaults():
    found = read_settings('curl localhost:11434/v1/completions -d \'{"top_p": 0.5, "top_k": 2}\'')
    assert (order(found), found.ignored) == ("Top-k 40, Top-p 0.5", ("top_k",))


@pytest.mark.parametrize(
    ("backend", "expected", "dropped"),
    [
        (
            None,
            "Penalties 1.1, Top-p 0.9, Top-k 30, Epsilon 0.00015, Tail-free 0.95, Top-a 0.4, "
            "Temperature 1.3",
            [],
        ),
        (
            "koboldcpp",  # there a range of 0 switches the penalty off
            "Temperature 1.3, Top-k 30, Top-a 0.4, Top-p 0.9, Tail-free 0.95",
            ["epsilon_cutoff"],
        ),
        (
            "transformers",
            "Penalties 1.1, Temperature 1.3, Top-k 30, Top-p 0.9, Epsilon 0.00015",
            ["top_a", "tfs", "rep_pen_range"],
        ),
        ("llama.cpp", "Top-k 30, Top-p 0.9, Temperature 1.3", ["top_a", "tfs", "epsilon_cutoff"]),
    ],
)
def test_a_sillytavern_preset_has_an_order_for_each_backend(backend, expected, dropped):
    found = read(backend, **SILLYTAVERN)
    assert order(found) == expected
    assert [each.split()[0] for each in found.warnings if "left out" in each] == dropped
    assert "constraint" not in found.fields


def test_sillytavern_inserts_the_samplers_that_an_old_list_lacks():
    found = read("llama.cpp", **SILLYTAVERN | {"rep_pen_range": 9, "xtc_probability": 0.5})
    # That is where XTC stands in the lists of SillyTavern's present presets, too.
    assert order(found) == "Penalties 1.1, Top-k 30, XTC 0.5, Top-p 0.9, Temperature 1.3"


def test_sillytaverns_own_forms_of_biases_bans_and_dynamic_temperature():
    changes = {
        "logit_bias": [{"id": "a-b", "text": "[5, 6]", "value": -2}, {"text": "cat", "value": 1}],
        "banned_tokens": '[9]\n"a shiver"',
        "dynatemp": True,
        "min_temp": 0.5,
    }
    fields = read("koboldcpp", **SILLYTAVERN | changes).fields
    biases = [(each["id"] or each["text"], each["shift"]) for each in fields["chain"][0]["bias"]]
    assert biases == [(5, -2), (6, -2), (" cat", 1), (9, "-inf")]
    (dynamic,) = [stage for stage in fields["chain"] if stage["type"] == "dynamic_temperature"]
    assert (dynamic["value"], dynamic["range"]) == (1.25, 0.75)
    assert fields["strategy"] == {"type": "backtrack", "phrases": ["a shiver"]}


def test_sillytavern_is_no_engine():
    with pytest.raises(DecodingError, match="Choose the backend"):
        read("SillyTavern", **SILLYTAVERN)


def test_an_lm_studio_preset_ignores_the_number_beside_an_empty_box():
    fields = {
        "topPSampling": {"checked": False, "value": 0.5},
        "repeatPenalty": {"checked": False, "value": 1.3},
        "maxPredictedTokens": {"checked": False, "value": 1000},
        "llama.xtcProbability": {"checked": True, "value": 0.4},
        "llama.mirostatSampling": {"version": 0, "learningRate": 0.1, "targetEntropy": 5},
        "llama.cpuThreads": 4,
        "reasoning.parsing": {"enabled": True, "startString": "<think>"},
        "tools": {"type": "none"},
        "systemPrompt": "Be kind.",
        "stopStrings": ["##"],
        "structured": {"type": "gbnf", "gbnfGrammar": 'root ::= "a"', "jsonSchema": {}},
    }
    listed = [{"key": f"llm.prediction.{key}", "value": value} for key, value in fields.items()]
    found = read(name="mine", operation={"fields": listed})
    assert (order(found), found.warnings) == ("Top-k 40, Min-p 0.05, XTC 0.4, Temperature 0.8", ())
    assert found.fields.keys() == {"chain", "strategy", "system", "stop", "constraint"}
    assert found.fields["constraint"]["syntax"] == "gbnf"


def test_an_older_lm_studio_preset():
    settings = {"temp": 0.3, "repeat_penalty": 1, "pre_prompt": "Be kind.", "antiprompt": ["##"]}
    found = read(name="mine", load_params={"seed": 1}, inference_params=settings)
    assert order(found) == "Top-k 40, Top-p 0.95, Min-p 0.05, Temperature 0.3"
    assert (found.fields["system"], found.fields["stop"]) == ("Be kind.", ["##"])
