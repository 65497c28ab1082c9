"""A request is read as its server would read it: by route, by place, and with its refusals."""

import json

import pytest

from engine import read_settings
from engine.interop import ENGINES

HI = {"messages": [{"role": "user", "content": "Hi"}]}
COLD = {"temperature": 0.1}
CHAT = "8000/v1/chat/completions"


def sent(route, body):
    return read_settings(f"curl localhost:{route} -d '{json.dumps(body)}'")


@pytest.mark.parametrize(
    ("route", "body", "said"),
    [
        (CHAT, HI | {"extra_body": COLD}, "extra_body exists only in OpenAI's Python SDK"),
        (CHAT, HI | {"options": COLD}, "not inside options"),
        (CHAT, HI | {"sampling_params": COLD}, "not inside sampling_params"),
        ("11434/v1/chat/completions", HI | {"options": COLD}, "not inside options"),
        ("8080/completion", {"prompt": "Hi", "options": COLD}, "not inside options"),
        ("30000/generate", {"text": "Hi", **COLD}, "only inside sampling_params"),
        (CHAT, HI | {"system": "S"}, 'only as a message of role "system"'),
        ("11434/api/chat", HI | {"system": "S"}, 'only as a message of role "system"'),
    ],
)
def test_a_key_in_the_wrong_place_is_left_out(route, body, said):
    found = sent(route, body)
    (warning,) = found.warnings
    assert found.values.keys() == {"prompt", "chat"}
    assert said in warning


@pytest.mark.parametrize(
    ("route", "body"),
    [
        (CHAT, HI | COLD),
        ("30000/v1/chat/completions", HI | COLD),
        ("30000/generate", {"text": "Hi", "sampling_params": COLD | {"regex": "a+"}}),
        ("11434/api/generate", {"prompt": "Hi", "system": "S", "options": COLD}),
        ("8000/v1/messages", HI | COLD | {"system": "S"}),
    ],
)
def test_a_key_in_the_right_place_has_no_warning(route, body):
    found = sent(route, body)
    assert (found.values["temperature"], found.warnings) == (0.1, ())


def test_python_is_held_to_the_places_of_what_it_sends():
    url = f"'http://localhost:{CHAT}'"
    ollama = "OpenAI(base_url='http://a:11434/v1')"
    for code, applies in {
        f"requests.post({url}, json={HI | COLD})": True,
        f"requests.post({url}, json={HI | {'extra_body': COLD}})": False,
        f"client.create(**{HI}, extra_body={COLD})": True,
        f"{ollama}.create(**{HI}, extra_body={{'options': {COLD}}})": False,
    }.items():
        found = read_settings(code)
        assert ("temperature" in found.values, found.warnings == ()) == (applies, applies), code


@pytest.mark.parametrize(
    ("route", "body", "field"),
    [
        (CHAT, HI | {"extra_body": {"structured_outputs": {"regex": "a"}}}, "constraint"),
        ("30000/generate", {"text": "Hi", "regex": "a"}, "constraint"),
        ("11434/api/generate", HI, "prompt"),
        ("80/proxy", HI | {"extra_body": COLD}, "temperature"),
        (None, HI | {"system": "S"}, "system"),
    ],
)
def test_what_applies_though_the_server_would_miss_it_has_a_warning(route, body, field):
    found = sent(route, body) if route else read_settings(json.dumps(body))
    (warning,) = found.warnings
    assert field in found.values
    assert " here, but " in warning


@pytest.mark.parametrize(
    ("route", "body"),
    [
        ("30000/generate", {"text": "Hi", "sampling_params": {"top_k": 0}}),
        ("30000/generate", {"text": "Hi", "sampling_params": {"min_new_tokens": 129}}),
        (CHAT, HI | {"min_tokens": 50, "max_tokens": 10}),
        ("8080/completion", {"prompt": "Hi", "repeat_last_n": -1}),
        ("11434/api/chat", HI | {"options": {"repeat_last_n": -1}}),
    ],
)
def test_a_value_that_the_engine_refuses_has_a_warning(route, body):
    (warning,) = sent(route, body).warnings
    assert "would refuse this request" in warning


def test_a_route_or_a_program_brings_its_default_length():
    found = sent("30000/generate", {"text": "Hi"})
    assert (found.fields["max_tokens"], found.added) == (128, {"max_new_tokens": 128})
    assert "max_tokens" not in sent("30000/v1/chat/completions", HI).fields
    assert read_settings("mlx_lm.generate --temp 1").fields["max_tokens"] == 100
    assert read_settings("mlx_lm.generate --temp 1 -m 7").fields["max_tokens"] == 7
    assert sent(CHAT[4:], HI | {"repetition_context_size": 5}).fields["max_tokens"] == 512


def test_a_key_that_cannot_be_run_here_still_counts_for_its_engine():
    body = {"model": "m", "prompt": "Hi", "max_tokens": 128, "ignore_eos": True, "temperature": 1.0}
    found = read_settings(json.dumps(body))
    assert (found.engine, found.fields["chain"]) == ("vllm", [])


def test_only_a_request_in_openais_form_is_told_about_its_order():
    assert "OpenAI does not publish its order" in read_settings(json.dumps(HI)).why
    assert "OpenAI" not in sent(CHAT, HI).why + read_settings("top_k: 2").why
    assert "OpenAI" not in ENGINES["vllm"].remark
