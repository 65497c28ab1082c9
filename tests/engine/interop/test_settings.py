import json
import random

import numpy as np
import pytest
import torch
from transformers import GenerationConfig

from engine import DecodingError, Recipe, apply_chain, export_settings, read_settings
from engine.interop import ENGINES, under
from tests import tiny

RELEASED = ("transformers", "llama.cpp", "vllm", "ollama")


def labels(found):
    return [stage.label for stage in Recipe(prompt="x", chain=found.fields["chain"]).chain]


@pytest.mark.parametrize(
    "text",
    [
        "llama-cli -m m.gguf --temp 1.5 --top-k 20 -s 3",
        (
            "\ufeff$ ./llama-server \\\r\n  -m m.gguf \\ \r\n\r\n  --temp=1.5 \\\r\n  --top_k 20 "
            "--seed=3\r\n"
        ),
        "```sh\n# mine\nllama-cli.exe -m m.gguf ^\n --temp 1.5 `\n --top-k 20 -s 3\n```",
    ],
)
def test_a_command_line_gets_llama_cpps_order_and_defaults(text):
    found = read_settings(text)
    assert labels(found) == ["Top-k 20", "Top-p 0.95", "Min-p 0.05", "Temperature 1.5"]
    assert (found.added, found.ignored, found.fields["seed"]) == (
        {"top_p": 0.95, "min_p": 0.05},
        ("-m",),
        3,
    )


def test_llama_cpps_special_cases():
    assert (
        labels(read_settings("--samplers 'temp;top_k' --min-p 0.2"))
        == labels(read_settings("--sampling-seq tk"))
        == ["Temperature 0.8", "Top-k 40"]
    )
    found = read_settings("--mirostat 2 --mirostat-ent 3 --repeat-penalty 1.2 -l 15-inf -n -1")
    assert [stage["type"] for stage in found.fields["chain"]] == [
        "logit_bias",
        "temperature",
        "mirostat",
    ]
    assert (found.fields["chain"][2]["tau"], found.inactive) == (3, ("repeat_penalty", "n_predict"))


def test_a_modelfile():
    text = (
        "\ufeffFROM llama3\r\n\r\n# PARAMETER top_k 1\r\nparameter temperature 1\r\nPARAMETER "
        'repeat_penalty 1.1\r\nPARAMETER num_ctx 4096\r\nPARAMETER stop "<|end|>"\r\nSYSTEM '
        '"""Be kind.\r\nPARAMETER top_k 2"""\r\n'
    )
    found = read_settings(text)
    assert labels(found) == ["Penalties 1.1", "Top-k 40", "Top-p 0.9"]
    assert (found.fields["stop"], found.fields["system"]) == (
        ["<|end|>"],
        "Be kind.\nPARAMETER top_k 2",
    )
    assert (found.ignored, found.added["repeat_last_n"]) == (("FROM", "num_ctx"), 64)


def test_a_request_body():
    body = {
        "model": "x",
        "messages": [{"role": "user", "content": "Hi"}],
        "temperature": 0.5,
        "frequency_penalty": 1,
        "extra_body": {"top_k": 5, "min_p": 0.1, "repetition_penalty": 1.2},
    }
    for text in (json.dumps(body), f"curl http://localhost/v1 \\\n -d '{json.dumps(body)}'"):
        found = read_settings(text)
        assert labels(found) == [
            "Penalties 1.2",
            "Frequency penalty 1",
            "Temperature 0.5",
            "Min-p 0.1",
            "Top-k 5",
        ]
        assert [stage["include_prompt"] for stage in found.fields["chain"][:2]] == [True, False]
        assert (found.engine, found.ignored, found.fields["prompt"]) == ("vllm", ("model",), "Hi")


def test_a_generation_config_without_do_sample_is_greedy():
    found = read_settings('{"temperature": 0.6, "top_p": 0.9, "transformers_version": "4.44"}')
    assert (found.fields["strategy"], found.inactive, found.added) == (
        {"type": "greedy"},
        ("temperature", "top_p"),
        {"do_sample": False},
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_generation_config_gives_the_distribution_that_generate_draws_from(seed):
    chance = random.Random(seed)
    options = {
        "temperature": 1.7,
        "top_k": 30,
        "top_p": 0.8,
        "min_p": 0.05,
        "typical_p": 0.9,
        "repetition_penalty": 1.5,
        "epsilon_cutoff": 0.01,
        "eta_cutoff": 0.02,
        "no_repeat_ngram_size": 1,
        "min_new_tokens": 3,
    }
    config = GenerationConfig(
        do_sample=True, max_new_tokens=4, **dict(chance.sample(sorted(options.items()), 4))
    )
    prompt = [chance.randrange(260, 384) for _ in range(40)]
    theirs = tiny.build().generate(
        torch.tensor([prompt]),
        generation_config=config,
        return_dict_in_generate=True,
        output_scores=True,
        output_logits=True,
    )
    chain = read_settings(config.to_json_string()).fields["chain"]
    np.testing.assert_allclose(
        apply_chain(chain, theirs.logits[0][0], prompt, end_tokens=[tiny.END]).probs,
        theirs.scores[0][0].softmax(0),
        atol=1e-5,
    )


def test_equal_values_keep_different_tokens():
    def kept(values):
        return [
            apply_chain(under(name, values).fields["chain"], np.log([0.5, 0.3, 0.15, 0.05])).kept[
                -1
            ]
            for name in ENGINES
        ]

    assert kept({"temperature": 2, "top_p": 0.75}) == [3, 2, 3, 2, 3, 3, 3, 3, 2, 3, 2, 2]
    assert kept({"temperature": 1, "top_p": 0.82, "min_p": 0.2}) == [
        3,
        3,
        2,
        3,
        3,
        3,
        3,
        2,
        3,
        3,
        3,
        3,
    ]


@pytest.mark.parametrize("engine", RELEASED)
def test_an_export_switches_hidden_defaults_off_and_reads_back(engine):
    recipe = Recipe(
        prompt="x",
        stop=["\n\n", "a b"],
        chain=[{"type": "penalties", "repetition": 1.2}, {"type": "top_p", "p": 0.5}],
    )
    exported = export_settings(recipe, engine)
    found = read_settings(exported.text)
    assert (found.engine, labels(found), found.fields["stop"]) == (
        engine,
        ["Penalties 1.2", "Top-p 0.5"],
        ["\n\n", "a b"],
    )
    assert exported.lost == ()


def test_an_export_says_what_is_lost():
    recipe = Recipe(
        prompt="x", chain=[{"type": "temperature", "value": 2}, {"type": "top_p"}, {"type": "xtc"}]
    )
    assert "--samplers 'temperature;top_p;xtc'" in export_settings(recipe, "llama.cpp").text
    assert export_settings(recipe, "llama.cpp").lost == ()
    assert export_settings(recipe, "ollama").lost == (
        "XTC 0.5 would not run.",
        "The order would be: Top-p → Temperature.",
    )
    assert export_settings(recipe.replace(chain=[], strategy={"type": "beam"}), "vllm").lost == (
        "Beam search cannot be set this way. The export is greedy instead.",
    )


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "Paste some"),
        ("hello there", "not a llama.cpp command"),
        ("--temp", "--temp has no value"),
        ("--temp 0,8", "must be a number; got '0,8'"),
        ("--min-p 3", "min_p: .* less than or equal to 1"),
        ('-p "open', "no closing quotation"),
        ("llama-cli —temp 1", "typographic dash"),
        ('{"top_p": 0.9,}', "line 1, column"),
        ("[1]", "JSON object"),
        ("PARAMETER top_k", "has no value"),
    ],
)
def test_bad_text_names_its_cause(text, said):
    with pytest.raises(DecodingError, match=said):
        read_settings(text)


@pytest.mark.parametrize(
    "text",
    [
        "--temp 0.7 # don't --top-k 5",
        r"-m C:\models\ --temp 0.7",
        "docker run -p 80:80 ghcr.io/ggml-org/llama.cpp:server --temp 0.7",
        "-m “my model.gguf --top-k 5” --temp 0.7",
    ],
)
def test_what_surrounds_the_flags_is_not_read_as_one(text):
    found = read_settings(text)
    assert (labels(found)[0], labels(found)[-1], "prompt" in found.fields) == (
        "Top-k 40",
        "Temperature 0.7",
        False,
    )


def test_a_route_or_the_caller_names_the_engine():
    for route, engine in {
        "api/chat": "ollama",
        "completion": "llama.cpp",
        "v1/completions": "vllm",
    }.items():
        assert read_settings(f"curl localhost/{route} -d '{{}}'").engine == engine
    found = read_settings(
        '{"top_k": 5, "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}', "ollama"
    )
    assert (found.guessed, found.ignored, found.fields["prompt"]) == (False, ("top_k",), "Hi")
    assert under("transformers", {"num_beams": 4}).fields["strategy"]["type"] == "beam"


def test_an_export_claims_no_loss_that_is_not_one():
    cold = Recipe(prompt="x", chain=[{"type": "temperature", "value": 0}])
    assert {export_settings(cold, engine).lost for engine in ENGINES} == {()}
    both = cold.replace(chain=[{"type": "penalties", "repetition": 1.2, "frequency": 0.5}])
    assert export_settings(both, "vllm").lost == (
        "The frequency and presence penalties would count the output only.",
    )
