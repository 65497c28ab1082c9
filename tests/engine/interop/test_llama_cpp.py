"""Exports for llama.cpp, given to the real llama-server and llama-completion."""

import json
import random
import shlex
import subprocess

import httpx
import numpy as np
import pytest

from engine import Recipe, apply_chain, export_settings
from engine.interop import read_answer
from tests import llama_cpp, tiny
from tests.engine.interop import recipes

pytestmark = pytest.mark.slow

# Like the tiny model's own, and it also shows the tools and the setting for thinking.
TEMPLATE = (
    "{% if tools %}Tools: {{ tools[0].function.name }}\n{% endif %}"
    "{% if enable_thinking %}Think first.\n{% endif %}" + tiny.TEMPLATE
)
KINDS = (
    *("temperature", "top_k", "top_p", "min_p", "typical", "top_q", "top_n_sigma", "xtc"),
    *("dynamic_temperature", "penalties", "dry", "logit_bias", "min_tokens"),
)


@pytest.fixture(scope="module")
def file(tmp_path_factory, tiny_model):
    return llama_cpp.tiny_gguf(tiny_model, tmp_path_factory.mktemp("gguf"))


@pytest.fixture(scope="module")
def url(file):
    with llama_cpp.serving(file, "--jinja", "--chat-template", TEMPLATE) as address:
        yield address


def send(url, recipe, route=None, **more):
    exported = export_settings(recipe, "llama.cpp", "json")
    route = route or exported.usage.partition("localhost:8080")[2].removesuffix(".")
    response = httpx.post(url + route, json=json.loads(exported.text) | more, timeout=60)
    assert response.is_success, (response.text, exported.text)
    return response


def probabilities(url, body):
    """The server fails when it draws a byte that is no character, so another seed is tried."""
    asked = {"n_probs": tiny.WIDTH, "post_sampling_probs": True}
    for seed in range(30):
        response = httpx.post(f"{url}/completion", json={**body, **asked, "seed": seed})
        assert response.is_success or "Failed to parse input" in response.text, body
        for position in response.json().get("completion_probabilities", ()):
            probs = np.zeros(tiny.WIDTH)
            for each in position["top_probs"]:
                probs[each["id"]] = each["prob"]
            return probs
    return None


def test_its_probabilities_after_the_samplers_are_ours(url, engine, tiny_model, vocabulary):
    chance, compared = random.Random(0), 0
    plain = Recipe(model=tiny_model, prompt="the cat the cat the", chat=False, max_tokens=1)
    prompt = engine.run(plain).prompt_tokens
    logits = engine.logits_after(tiny_model, prompt)
    for _ in range(200):
        recipe = plain.replace(chain=recipes.chain(chance, KINDS))
        exported = export_settings(recipe, "llama.cpp", "json")
        theirs = probabilities(url, json.loads(exported.text))
        if exported.lost or theirs is None:
            continue
        ends = [0, tiny.END]  # llama.cpp knows <|endoftext|> as an end token by its name
        ours = apply_chain(recipe.chain, logits, prompt, end_tokens=ends, tokenizer=vocabulary)
        np.testing.assert_allclose(theirs, ours.probs, atol=2e-3, err_msg=str(recipe.chain))
        compared += 1
    assert compared >= 120


def test_it_accepts_any_request(url):
    chance = random.Random(0)
    for _ in range(100):
        recipe = recipes.request(chance).replace(max_tokens=1, strategy={"type": "greedy"})
        assert len(read_answer(send(url, recipe).text)) < 60  # the text, and not the whole body


@pytest.mark.parametrize("chat", [True, False])
@pytest.mark.parametrize("constraint", [recipes.CONSTRAINTS[index] for index in (0, 3, 4)])
def test_it_obeys_the_constraint(url, constraint, chat):
    recipe = Recipe(prompt="Hi", chat=chat, constraint=constraint, max_tokens=150)
    texts = [read_answer(send(url, recipe.replace(seed=seed)).text) for seed in range(4)]
    assert recipe.constraint.faults(texts) == [""] * 4, texts


@pytest.mark.parametrize("constraint", [None, recipes.CONSTRAINTS[3]])
def test_its_template_gets_the_whole_conversation(url, constraint):
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Hello"},
        {"role": "user", "content": "Why?"},
        {"role": "assistant", "content": "Because"},
    ]
    recipe = Recipe(messages=messages, tools=recipes.TOOLS, thinking=True, constraint=constraint)
    expected = tiny.tokenizer().apply_chat_template(
        messages,
        tools=recipes.TOOLS,
        enable_thinking=True,
        chat_template=TEMPLATE,
        continue_final_message=True,
        tokenize=False,
    )
    assert send(url, recipe, "/apply-template").json()["prompt"] == expected


@pytest.mark.parametrize("chat", [True, False])
@pytest.mark.parametrize("stream", [True, False])
def test_greedy_text_is_ours_up_to_the_stop_string(url, engine, tiny_model, chat, stream):
    recipe = Recipe(
        model=tiny_model, prompt="Hello", chat=chat, max_tokens=12, strategy={"type": "greedy"}
    )
    whole = engine.run(recipe).text
    recipe = recipe.replace(stop=[whole[-4:-1]])
    assert read_answer(send(url, recipe, stream=stream).text) == engine.run(recipe).text != whole


@pytest.mark.parametrize("prompt", [r"C:\new \x41 \\ it's", '--temp 2\n\t"$HOME" `id`'])
def test_the_command_runs_in_a_shell_with_the_users_text(file, engine, tiny_model, prompt):
    recipe = Recipe(
        model=tiny_model,
        prompt=prompt,
        chat=False,
        max_tokens=8,
        chain=[{"type": "penalties", "repetition": 1.3}, {"type": "min_tokens", "n": 8}],
        strategy={"type": "greedy"},
    )
    llama_cpp.program("llama-completion")
    command = (
        f"{export_settings(recipe, 'llama.cpp', 'command').text} {shlex.join(llama_cpp.EXACT)}"
    )
    result = subprocess.run(
        command, shell=True, cwd=file.parent, capture_output=True, text=True, timeout=60
    )
    assert result.stdout.rstrip() == (prompt + engine.run(recipe).text).rstrip()


def test_it_draws_before_it_applies_the_mask_as_the_manual_says(url):
    grammar = {"type": "grammar", "syntax": "gbnf", "text": "root ::= [a-z ]+"}
    recipe = Recipe(
        prompt="Hi",
        chat=False,
        max_tokens=1,
        constraint=grammar,
        chain=[{"type": "top_k", "k": 20}],
    )
    asked = {"n_probs": 20, "post_sampling_probs": True}
    candidates = set()
    for seed in range(30):
        answer = send(url, recipe.replace(seed=seed), **asked).json()
        candidates.add(
            frozenset(p["id"] for p in answer["completion_probabilities"][0]["top_probs"])
        )
    assert len(candidates) == 2  # the best 20 of all tokens, or the best 20 of the legal ones
