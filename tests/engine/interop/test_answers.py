"""The text in a server's response is found, and any other text is left alone."""

import json

import pytest

from engine import DecodingError
from engine.interop import read_answer
from tests.mutation import crashes, mutated_json

TEXT = ' A "cat"\n'
MESSAGE = {"role": "assistant", "content": TEXT}
BODIES = {
    "openai chat": {"object": "chat.completion", "choices": [{"index": 0, "message": MESSAGE}]},
    "trimmed chat": {"choices": [{"message": MESSAGE}]},
    "openai completion": {
        "choices": [{"index": 1, "text": "x"}, {"index": 0, "text": TEXT, "finish_reason": "stop"}]
    },
    "openai response": {
        "object": "response",
        "output": [{"type": "reasoning"}, {"role": "assistant", "content": [{"text": TEXT}]}],
    },
    "ollama chat": {"model": "m", "message": MESSAGE, "done": True},
    "ollama generate": {"model": "m", "response": TEXT, "done": True},
    "llama.cpp": {"content": TEXT, "stop": True, "tokens_predicted": 4},
    "sglang": [{"text": TEXT, "meta_info": {}}],
    "koboldcpp": {"results": [{"text": TEXT, "finish_reason": "length"}]},
    "transformers": [{"generated_text": TEXT}],
}
PIECES = [" A", " A", "\n"]
STREAMS = {
    "openai": [
        *({"choices": [{"index": 0, "delta": {"content": piece}}]} for piece in PIECES),
        {"choices": [{"index": 1, "delta": {"content": "x"}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        {"choices": [], "usage": {}},
    ],
    "responses": [
        {"type": "response.created"},
        *({"type": "response.output_text.delta", "delta": piece} for piece in PIECES),
    ],
    "llama.cpp": [{"content": piece, "stop": False} for piece in PIECES],
    "koboldcpp": [{"token": piece, "finish_reason": None} for piece in PIECES],
    "sglang": [{"text": "".join(PIECES[: n + 1]), "meta_info": {}} for n in range(3)],
}


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_response_body(name, indent):
    assert read_answer(f"\ufeff{json.dumps(BODIES[name], indent=indent)}\r\n") == TEXT


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_of_events(name):
    events = [f"event: message\r\ndata: {json.dumps(chunk)}\r\n\r\n" for chunk in STREAMS[name]]
    assert read_answer("".join([": ping\n", *events, "data: [DONE]"])) == " A A\n"


def test_ollamas_lines_of_json():
    chunks = [{"model": "m", "response": piece, "done": False} for piece in PIECES]
    assert read_answer("\n".join(map(json.dumps, chunks))) == " A A\n"


@pytest.mark.parametrize(
    "text",
    [
        *("", " plain text \n", "null", "[]", "data: 5 apples", "[" * 100_000),
        '{"text": "a"}',
        '{"response": "a", "done": true}',
        '{"content": "a", "stop": true}',
        '{"question": "Why?", "id": 1, "choices": [{"index": 0, "text": "a"}]}',
        '{"results": [{"text": "a", "score": 1}]}',
        '{"error": {"message": "No."}}',
        '{"model": "m", "response": "a", "done": true}\nand more',
    ],
    ids=lambda text: text[:30],
)
def test_other_text_is_unchanged(text):
    assert read_answer(text) == text


@pytest.mark.parametrize("name", BODIES)
def test_a_damaged_body_gives_text(name):
    damaged = map(json.dumps, mutated_json(BODIES[name], 200))
    assert crashes(lambda text: read_answer(text) + read_answer(f"data: {text}"), damaged) == []


def test_only_text_is_taken():
    with pytest.raises(DecodingError, match="Expected an answer as text; got dict"):
        read_answer(BODIES["ollama chat"])
