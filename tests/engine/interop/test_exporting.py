"""An export is accepted by its engine, and reads back as the same run or says why it does not."""

import functools
import json
import random
import re
import shutil
import subprocess

import numpy as np
import pytest
from transformers import GenerationConfig

from engine import DecodingError, Recipe, apply_chain, export_settings, read_settings
from engine.constraints import Constraint
from engine.extend import Stage
from engine.interop import ENGINES
from tests import tiny
from tests.engine.interop import recipes

FORMS = [(engine, form) for engine, profile in ENGINES.items() for form in profile.forms]
WITHOUT_A_PROMPT = ("config", "modelfile", "preset")
TALK = [
    {"role": "system", "content": "Be kind."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Hello"},
    {"role": "user", "content": "Why is the sky blue?"},
    {"role": "assistant", "content": "The sky is"},
]


def read_back(exported, engine):
    found = read_settings(exported.text, engine)
    return Recipe.model_validate({"prompt": "-", **found.fields}), found


def distributions(recipe, vocabulary):
    """What is drawn from at three steps. The first tokens of the output repeat the prompt."""
    noise, rows = np.random.default_rng(0), []
    for output in ([], [270, 271, 280, 270, 271], [280, 281] * 4):
        logits = noise.normal(0, 2, tiny.WIDTH)
        logits[[0, tiny.END, 270, 271, 272, 273, 280, 281]] = noise.normal(5, 0.5, 8)
        context = {"prompt": [281, 270, 271, 280], "output": output, "end_tokens": [tiny.END]}
        outcome = apply_chain(recipe.chain, logits, tokenizer=vocabulary, **context)
        if recipe.strategy.type == "greedy" and not outcome.dead_end:
            rows.append(np.eye(tiny.WIDTH)[outcome.argmax])
        else:
            rows.append(outcome.probs)
    return np.array(rows)


@pytest.mark.parametrize(("engine", "form"), FORMS)
def test_the_same_distribution_comes_back_or_a_loss_is_named(engine, form, vocabulary):
    chance, unchanged = random.Random(f"{engine} {form}"), 0
    for _ in range(150):
        strategy = {"type": chance.choice(["sample"] * 4 + ["greedy"])}
        recipe = Recipe(prompt="Hi", max_tokens=20, chain=recipes.chain(chance), strategy=strategy)
        exported = export_settings(recipe, engine, form)
        back, found = read_back(exported, engine)
        assert [each for each in found.warnings if each not in exported.lost] == [], exported.text
        # The tiny vocabulary is too small for KoboldCpp's fixed cut to act.
        if set(exported.lost) <= {"Top-k 3000 would also run."}:
            unchanged += 1
            ours, theirs = (distributions(each, vocabulary) for each in (recipe, back))
            np.testing.assert_allclose(theirs, ours, atol=1e-9, err_msg=f"{recipe}\n{back}")
    assert unchanged >= 40


@pytest.mark.parametrize(("engine", "form"), FORMS)
def test_the_same_request_comes_back_or_each_loss_is_named(engine, form):
    chance = random.Random(f"{engine} {form}")
    for _ in range(100):
        recipe = recipes.request(chance)
        exported = export_settings(recipe, engine, form)
        back, _ = read_back(exported, engine)
        lost = " ".join(exported.lost)
        ours, theirs = parts(recipe), parts(back)
        if form in WITHOUT_A_PROMPT:
            theirs["question"] = ours["question"]
        if form == "config":  # it serves a raw prompt as well as a templated one
            theirs["chat template"] = ours["chat template"]
        for name in ours:
            is_named = bool(re.search(rf"\b{name}", lost))
            assert (ours[name] != theirs[name]) == is_named, (name, lost, exported.text)


def parts(recipe):
    """By a word that a sentence on its loss would hold."""
    messages = recipe.conversation
    prefill = messages.pop() if messages[-1]["role"] == "assistant" else None
    system = messages.pop(0) if messages[0]["role"] == "system" else None
    return {
        "question": messages[-1],
        "turns": messages[:-1],
        "system prompt": system,
        "prefill": prefill,
        "chat template": recipe.chat,
        "tools are": recipe.tools,
        "thinking": recipe.thinking,
        "constraint": recipe.constraint and admitted(recipe.constraint.model_dump_json()),
        "stop string": recipe.stop,
        "seed": recipe.seed,
        "length": recipe.max_tokens,
    }


@functools.cache
def admitted(constraint):
    """A constraint that comes back as another type must still admit the same texts."""
    samples = ['{"ok":true}', "[1]", "yes", 'n"o', "a\\b c", "ab.12", "ab", "a\n", "a", "b"]
    return [not fault for fault in Constraint.parse(json.loads(constraint)).faults(samples)]


@pytest.mark.parametrize("engine", ENGINES)
def test_every_engine_has_a_runnable_form_first_and_says_how_to_use_each(engine):
    forms = ENGINES[engine].forms
    assert next(iter(forms)) in ("curl", "python")
    for key, form in forms.items():
        exported = export_settings(Recipe(prompt="Hi"), engine, key)
        assert (exported.form, exported.usage[-1], len(form.title) < 25) == (key, ".", True)
        assert "{" not in exported.usage


@pytest.mark.parametrize(
    ("engine", "plain", "whole"),
    [
        ("transformers", "config", "python"),
        ("llama.cpp", "command", "json"),
        ("vllm", "json", "json"),
        ("ollama", "modelfile", "json"),
    ],
)
def test_the_usual_form_is_kept_until_it_cannot_hold_the_conversation(engine, plain, whole):
    assert export_settings(Recipe(prompt="Hi", system="Be kind.", seed=1), engine).form == plain
    exported = export_settings(Recipe(messages=TALK), engine)
    assert (exported.form, exported.lost) == (whole, ())


def test_ollama_gets_the_system_prompt_and_the_schema():
    recipe = Recipe(prompt="Hi", system="Be kind.")
    assert 'SYSTEM """Be kind."""' in export_settings(recipe, "ollama").text
    ruled = export_settings(recipe.replace(constraint=recipes.CONSTRAINTS[0]), "ollama")
    body = json.loads(ruled.text)
    assert (body["format"], body["messages"][0]["content"]) == (recipes.SCHEMA, "Be kind.")
    assert "http://localhost:11434/api/chat" in ruled.usage


def test_tool_arguments_are_text_for_openais_form_and_an_object_for_ollama():
    called = {"role": "assistant", "tool_calls": [recipes.CALL]}
    recipe = Recipe(messages=[TALK[1], called, {"role": "tool", "content": "2"}])

    def arguments(engine):
        message = json.loads(export_settings(recipe, engine, "json").text)["messages"][1]
        return message["tool_calls"][0]["function"]["arguments"]

    assert (arguments("vllm"), arguments("ollama")) == ('{"x": 1}', {"x": 1})


@pytest.mark.parametrize("engine", ["vllm", "sglang"])
def test_no_value_is_written_that_the_server_rejects(engine):
    """The bounds are those of each server's SamplingParams."""
    chance = random.Random(0)
    for _ in range(400):
        recipe = recipes.request(chance).replace(chain=recipes.chain(chance), max_tokens=10)
        body = json.loads(export_settings(recipe, engine).text)
        assert 0 < body["top_p"] <= 1
        assert abs(body.get("presence_penalty", 0)) <= 2
        assert abs(body.get("frequency_penalty", 0)) <= 2
        assert body.get("min_tokens", 0) <= body["max_tokens"]
        assert isinstance(body["top_k"], int)
        assert "ignore_eos" not in body
        if engine == "vllm":
            assert 0 <= body["temperature"] <= 2
            assert len(body.get("stop", [])) <= 4
            assert all(abs(shift) <= 100 for shift in body.get("logit_bias", {}).values())
        else:
            assert body["top_k"] != 0
            assert 0 < body["repetition_penalty"] <= 2


def test_a_changed_value_is_named_with_its_reason():
    chain = [
        {"type": "penalties", "presence": 3, "include_prompt": False},
        {"type": "top_p", "p": 0},
    ]
    assert export_settings(Recipe(prompt="Hi", chain=chain), "vllm").lost == (
        "vLLM takes presence_penalty only from -2 up to 2, so 3 becomes 2.",
        "vLLM takes top_p only above 0 up to 1, so 0 becomes 1e-06.",
    )


def test_a_ban_on_the_end_token_is_written_in_each_engines_way():
    recipe = Recipe(prompt="Hi", max_tokens=9, chain=[{"type": "min_tokens", "n": 50}])
    assert json.loads(export_settings(recipe, "vllm").text)["min_tokens"] == 9
    assert "--ignore-eos" in export_settings(recipe, "llama.cpp").text
    assert export_settings(recipe, "ollama").lost == ("Minimum length 9 would not run.",)


def test_greedy_decoding_loses_no_sampler_that_cannot_change_it():
    chain = [{"type": "penalties", "repetition": 1.2}, {"type": "top_p"}, {"type": "eta"}]
    recipe = Recipe(prompt="Hi", chain=chain, strategy={"type": "greedy"})
    for engine in ("transformers", "llama.cpp", "vllm", "ollama", "mlx-lm", "tabbyapi"):
        exported = export_settings(recipe, engine)
        assert (exported.lost, read_back(exported, engine)[0].strategy.type) == ((), "greedy")


def test_forced_tokens_a_date_and_a_plug_in_are_named(own_registries):
    class Mine(Stage):
        type: str = "mine"

    recipe = Recipe(prompt="Hi", prefix=[5], date="2026-01-02", chain=[Mine()])
    lost = " ".join(export_settings(recipe, "vllm").lost)
    assert re.fullmatch(r"Mine would not run\. The forced tokens .* The date .*", lost)


def test_a_plug_in_that_has_taken_a_type_is_not_exported_as_the_built_in(own_registries):
    with pytest.warns(UserWarning, match="now built in"):

        class Mine(Stage):
            type: str = "top_a"

    exported = export_settings(Recipe(prompt="Hi", chain=[Mine()]), "text-generation-webui")
    assert (exported.lost, "top_a" in exported.text) == (("Top a would not run.",), False)
    with pytest.raises(DecodingError, match=r"top_a needs the built-in sampler .* plug-in Mine"):
        read_settings("top_a: 0.2")
    assert read_settings("top_a: 0\ntfs: 0.9").fields["chain"][0]["type"] == "tail_free"


def test_backtracking_is_written_as_banned_strings():
    recipe = Recipe(prompt="Hi", strategy={"type": "backtrack", "phrases": ["shiver"]})
    exported = export_settings(recipe, "tabbyapi")
    assert json.loads(exported.text)["banned_strings"] == ["shiver"]
    assert read_back(exported, "tabbyapi")[0].strategy == recipe.strategy


def test_a_scored_text_is_exported_as_the_request_that_would_write_it():
    recipe = Recipe(prompt="Hi", strategy={"type": "greedy"})
    scored = recipe.replace(strategy={"type": "score", "text": "Hello", "under": recipe.strategy})
    assert export_settings(scored, "vllm") == export_settings(recipe, "vllm")


def test_an_unknown_form_lists_the_forms():
    with pytest.raises(DecodingError, match="Choose from: curl, json, modelfile"):
        export_settings(Recipe(prompt="Hi"), "Ollama", "command")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("text", recipes.TEXTS)
def test_a_shell_hands_the_users_text_to_curl_unchanged(text):
    exported = export_settings(Recipe(prompt=text), "vllm", "curl")
    script = 'curl() { printf %s "${@: -1}"; }\n' + exported.text
    body = subprocess.run(["bash", "-c", script], capture_output=True, check=True).stdout
    assert json.loads(body)["messages"] == [{"role": "user", "content": text}]


@pytest.mark.filterwarnings("ignore:Unfeasible length")  # the test asks for two tokens only
@pytest.mark.parametrize("seed", range(40))
def test_transformers_accepts_its_config(seed, tmp_path):
    chance = random.Random(seed)
    strategy = {"type": chance.choice(["sample", "greedy", "beam"])}
    chain = [each for each in recipes.chain(chance) if not Stage.parse(each).needs_draw]
    text = export_settings(Recipe(prompt="Hi", chain=chain, strategy=strategy), "transformers").text
    config = GenerationConfig(**json.loads(text))
    config.validate(strict=True)
    output = tiny.build().generate(
        **tiny.tokenizer()("Hi", return_tensors="pt"), generation_config=config, max_new_tokens=2
    )
    assert output.shape[1] > 2


@pytest.mark.parametrize(
    "changes",
    [
        {"messages": TALK, "chain": [{"type": "penalties", "repetition": 1.5}], "stop": ["zq"]},
        {"prompt": 'it\'s a \\ "cat"', "chat": False, "seed": 3},
        {"prompt": "Hi", "system": "Be kind.", "strategy": {"type": "beam", "beams": 3}},
    ],
    ids=["prefill", "raw", "beam"],
)
def test_the_program_for_transformers_writes_our_text(engine, tiny_model, changes, capsys):
    recipe = Recipe(
        **{"model": tiny_model, "max_tokens": 8, "strategy": {"type": "greedy"}} | changes
    )
    exported = export_settings(recipe, "transformers", "python")
    names = {}
    exec(exported.text, names)
    assert exported.lost == ()
    assert names["inputs"].input_ids[0].tolist() == list(engine.run(recipe).prompt_tokens)
    assert capsys.readouterr().out == engine.run(recipe).text + "\n"
