"""Where an output ends, and which text each step releases."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import Engine
from tests import tiny


@pytest.fixture
def write(engine, recipe, vocabulary):
    """Runs a recipe that is forced to write `text` and nothing more."""

    def run(text, **changes):
        tokens = vocabulary.encode(text) if isinstance(text, str) else text
        return engine.run(recipe(prefix=tokens, max_tokens=len(tokens), **changes))

    return run


def texts(trace):
    return [step.text for step in trace.steps]


def test_a_stop_string_may_begin_and_end_inside_tokens(write):
    trace = write(" the sky is blue", stop=["e sk"])
    assert (trace.finish, trace.text, texts(trace)) == ("stop", " th", [" th", ""])


def test_text_held_for_a_stop_string_is_released_when_it_cannot_be_one(write):
    assert texts(write("zqxzq", stop=["zqj"])) == ["", "", "zqx", "", "zq"]


def test_the_stop_string_that_starts_first_wins(write):
    assert write(" the sky", stop=["y", "sky"]).text == " the "


def test_a_stop_string_in_the_prompt_does_not_count(write):
    assert write("zz", prompt="q", chat=False, stop=["q", "qz"]).finish == "length"


def test_a_special_token_writes_nothing_but_can_be_a_stop(write):
    assert write("z<|im_start|>q").text == "zq"
    trace = write("z<|im_start|>q", stop=["<|im_start|>"])
    assert (trace.finish, trace.text) == ("stop", "z")


def test_a_character_is_held_back_until_it_is_whole(write):
    assert texts(write("z😊q")) == ["z", "", "", "", "😊", "q"]


def test_an_unfinished_last_character_is_left_out_and_reported(write, vocabulary):
    trace = write(vocabulary.encode("z😊")[:3])
    assert trace.text == "z"
    assert "bytes F0 9F" in trace.warnings[-1]


def test_bytes_that_form_no_character_are_replaced(write, vocabulary):
    assert write(vocabulary.encode("😊")[:2] + vocabulary.encode("z")).text == "\ufffdz"


@given(
    text=st.text("zqé€", min_size=1, max_size=10),
    stops=st.lists(st.text("zqé€", min_size=1, max_size=3), max_size=3),
)
def test_steps_join_to_the_text_before_the_first_stop(engine, tiny_model, vocabulary, text, stops):
    tokens = vocabulary.encode(text)
    forced = {"prefix": tokens, "max_tokens": len(tokens)}
    trace = engine.run({"model": tiny_model, "prompt": "a", "stop": stops, **forced})
    expected = text, "length"
    for end in range(len(text), 0, -1):
        if starts := [text.find(stop, 0, end) for stop in stops if stop in text[:end]]:
            expected = text[: min(starts)], "stop"
    assert (trace.text, trace.finish) == expected
    assert "".join(texts(trace)) == trace.text


def test_any_end_token_ends_the_run_and_writes_nothing(tiny_model, tmp_path, recipe, vocabulary):
    folder, (z, q) = shutil.copytree(tiny_model, tmp_path / "model"), vocabulary.encode("zq")
    Path(folder, "generation_config.json").write_text(json.dumps({"eos_token_id": [0, q]}))
    engine = Engine("cpu")
    for end in (0, tiny.END, q):
        trace = engine.run(recipe(model=str(folder), prefix=[z, end], max_tokens=2))
        assert (trace.finish, trace.tokens, trace.text) == ("stop", [z, end], "z")


@given(
    parts=st.lists(st.sampled_from(["z", "q", "<|im_start|>"]), min_size=1, max_size=6),
    stop=st.sampled_from(["z<|im_start|>", "<|im_start|>q", "im_start", "q<|im", "|>z", "zq"]),
)
def test_a_stop_string_matches_the_text_of_special_tokens(
    engine, tiny_model, vocabulary, parts, stop
):
    ids = [vocabulary.find(part) for part in parts]
    given = {"model": tiny_model, "prompt": "a", "stop": [stop], "max_tokens": len(ids)}
    trace = engine.run({**given, "prefix": ids})
    # Each character, and whether it is part of the text.
    marked = [(char, len(part) == 1) for part in parts for char in part]
    expected = "".join(char for char, shown in marked if shown), "length"
    for end in reversed(range(1, len(parts) + 1)):
        spelled = "".join(parts[:end])
        if stop in spelled:
            before = marked[: spelled.find(stop)]
            expected = "".join(char for char, shown in before if shown), "stop"
        elif stop in (text := spelled.replace("<|im_start|>", "")):
            expected = text[: text.find(stop)], "stop"
    assert (trace.text, trace.finish) == expected
    assert "".join(texts(trace)) == trace.text


def test_a_stop_string_may_end_in_the_end_token(write):
    assert write("zq<|im_end|>", stop=["q<|im_end|>"]).text == "z"
    whole = write("zq<|im_end|>", stop=["<|im_end|>"])
    assert (whole.text, whole.finish_detail) == ("zq", "The model wrote an end token.")
