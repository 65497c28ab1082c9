"""A recipe checked against its model: the prompt's tokens, and the context."""

from pathlib import Path

import pytest

from engine import LIMITS, DecodingError, Engine
from tests import tiny


def prompt_text(plan):
    return tiny.tokenizer().decode(plan.start.chain.context.prompt)


def test_chat_applies_the_template(engine, recipe):
    assert prompt_text(engine.plan(recipe(prompt="Hi\nthere", system="Be kind."))) == (
        "<|im_start|>system\nBe kind.<|im_end|>\n"
        "<|im_start|>user\nHi\nthere<|im_end|>\n<|im_start|>assistant\n"
    )


def test_raw_text_is_taken_as_it_is_and_an_unused_system_prompt_is_reported(engine, recipe):
    plan = engine.plan(recipe(prompt=" Hi ", chat=False, system="Be kind."))
    assert prompt_text(plan) == " Hi "
    assert "because the prompt is raw text" in plan.warnings[0]


def test_a_model_with_no_template_takes_raw_text(tmp_path, recipe):
    Path(tiny.save(tmp_path), "chat_template.jinja").unlink()
    plan = Engine().plan(recipe(model=str(tmp_path), prompt="Hi", system="Be kind."))
    assert prompt_text(plan) == "Hi"
    assert "no chat template" in plan.warnings[0]


def test_a_template_that_refuses_a_system_prompt_is_quoted(tmp_path, recipe):
    Path(tiny.save(tmp_path), "chat_template.jinja").write_text(
        "{{ raise_exception('No system') }}"
    )
    with pytest.raises(DecodingError, match="refuses this: No system") as caught:
        Engine().plan(recipe(model=str(tmp_path), system="Be kind."))
    assert caught.value.field == "system"


@pytest.mark.parametrize("forced", [[], [70] * 6])
def test_the_output_is_cut_to_a_table_of_positions(tmp_path, recipe, forced):
    folder = tiny.save(tmp_path, "gpt2", max_position_embeddings=16)
    trace = Engine("cpu").run(recipe(model=folder, prompt="z" * 10, chat=False, prefix=forced))
    assert (trace.finish, len(trace.tokens)) == ("length", 6)
    assert "leaves room for 6 of the 12" in trace.warnings[-1]


def test_the_longest_prompt_leaves_room_for_one_token(engine, recipe):
    assert len(engine.run(recipe(prompt="z" * (tiny.CONTEXT - 1), chat=False)).tokens) == 1


@pytest.mark.parametrize(
    ("changes", "field", "words"),
    [
        ({"prompt": "z" * 256, "chat": False}, "prompt", "has 256 tokens.*holds 256"),
        ({"prefix": [384]}, "prefix", "from 0 to 383"),
        ({"prefix": [70] * 13}, "prefix", "13 tokens.*only 12"),
        (
            {
                "chain": [
                    {"type": "top_k"},
                    {"type": "logit_bias", "bias": [{"id": 384, "shift": 1}]},
                ]
            },
            "chain.1.bias",
            "384 is no token",
        ),
    ],
)
def test_what_does_not_fit_the_model_is_refused(engine, recipe, changes, field, words):
    with pytest.raises(DecodingError, match=words) as caught:
        engine.plan(recipe(**changes))
    assert caught.value.field == field


def test_the_operators_limit_on_the_prompt_holds(engine, recipe, monkeypatch):
    monkeypatch.setattr(LIMITS, "prompt_tokens", 5)
    assert prompt_text(engine.plan(recipe(prompt="z" * 5, chat=False))) == "z" * 5
    with pytest.raises(DecodingError, match="6 prompt tokens is over the limit of 5"):
        engine.plan(recipe(prompt="z" * 6, chat=False))
