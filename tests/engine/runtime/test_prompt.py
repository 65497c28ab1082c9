"""Conversations, against transformers' own `apply_chat_template`."""

import datetime
import random

import pytest
from pydantic import ValidationError

from engine import DecodingError, Engine, Recipe, problems
from tests import tiny

# It has what real templates have: tools, tool calls, a switch for thinking, and today's date.
RICH = (
    "<|im_start|>system\nToday is {{ strftime_now('%d %B %Y') }}."
    "{% for tool in tools or [] %} {{ tool | tojson }}{% endfor %}<|im_end|>\n"
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content | trim }}"
    "{% for call in message.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}"
    "<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking is defined and not enable_thinking %}<think></think>{% endif %}"
    "{% endif %}"
)
TOOLS = [{"type": "function", "function": {"name": "sun", "parameters": {"type": "object"}}}]
CALL = {
    "role": "assistant",
    "content": None,
    "tool_calls": [{"function": {"name": "sun", "arguments": {"at": "é"}}}],
}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.fixture(scope="module")
def with_template():
    engine = Engine("cpu")

    def add(template):
        tokenizer = tiny.tokenizer()
        tokenizer.chat_template = template
        engine.add_model("mine", tiny.build(max_position_embeddings=1024), tokenizer)
        return tokenizer, lambda **fields: engine.run({"model": "mine", "max_tokens": 1, **fields})

    return add


@pytest.mark.parametrize("seed", range(20))
def test_the_prompt_ids_are_those_of_transformers(with_template, seed):
    chance = random.Random(seed)
    tokenizer, run = with_template(chance.choice([RICH, tiny.TEMPLATE]))
    words = ["the sky", " blue ", "a\nb", "你好", "{{ x }}", "<|im_end|>"]
    messages = [{"role": "system", "content": "Be kind."}][: chance.randrange(2)]
    for turn in range(chance.randint(1, 5)):
        messages.append((user, assistant)[turn % 2](chance.choice(words)))
    if chance.random() < 0.4:
        messages += [CALL, {"role": "tool", "content": "warm", "tool_call_id": "1"}]
    tools, thinking = chance.choice([None, TOOLS]), chance.choice([None, True, False])
    prefilled = messages[-1]["role"] == "assistant"
    expected = tokenizer.apply_chat_template(
        messages,
        tools=tools,
        add_generation_prompt=not prefilled,
        continue_final_message=prefilled,
        **({} if thinking is None else {"enable_thinking": thinking}),
    )["input_ids"]
    trace = run(messages=messages, tools=tools, thinking=thinking)
    assert trace.prompt_tokens == expected
    assert Recipe.model_validate_json(trace.recipe.model_dump_json()).conversation == messages


def test_the_date_is_reported_only_where_a_template_prints_it(with_template):
    tokenizer, run = with_template(RICH)
    today = run(prompt="Hi")
    assert today.recipe.date == datetime.date.today()
    assert run(**dict(today.recipe)).prompt_tokens == today.prompt_tokens
    then = run(prompt="Hi", date="2024-02-29")
    assert "Today is 29 February 2024." in tokenizer.decode(then.prompt_tokens)

    tokenizer, run = with_template("{{ date_string or '26 Jul 2024' }}")
    assert tokenizer.decode(run(prompt="Hi", date="2025-01-02").prompt_tokens) == "02 Jan 2025"
    plain = run(prompt="Hi")
    assert (tokenizer.decode(plain.prompt_tokens), plain.recipe.date) == ("26 Jul 2024", None)


def test_what_a_template_ignores_is_named(with_template):
    given = {"messages": [user("Hi"), CALL, user("So?")], "tools": TOOLS, "thinking": True}
    assert with_template(RICH)[1](**given).warnings == []
    # This one fails on a message with no content, as SmolLM2's does.
    tokenizer, run = with_template("{% for m in messages %}{{ m.role + m.content }}{% endfor %}")
    trace = run(**given)
    assert tokenizer.decode(trace.prompt_tokens) == "userHiassistantuserSo?"
    assert [each.partition(" ignores ")[2] for each in trace.warnings] == [
        "the tools, so the model is not told of them.",
        "the tool calls in the messages.",
        "the setting for thinking.",
    ]
    assert run(prompt="Hi", chat=False, tools=TOOLS, thinking=False).warnings == [
        "The tools are not used, because the prompt is raw text."
    ]


def test_a_role_that_a_template_drops_is_named(with_template):
    _, run = with_template("{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}")
    (warning,) = run(messages=[{"role": "developer", "content": "In French."}, user("Hi")]).warnings
    assert warning.endswith("ignores messages with the role developer.")


def test_a_conversation_that_cannot_be_templated_is_refused_by_name(with_template):
    with pytest.raises(DecodingError, match="mine has none"):
        with_template(None)[1](messages=[user("Hi")])
    with pytest.raises(DecodingError, match="refuses this: Roles must alternate") as caught:
        with_template("{{ raise_exception('Roles must alternate') }}")[1](messages=[user("Hi")])
    assert caught.value.field == "messages"


@pytest.mark.parametrize(
    ("fields", "field", "said"),
    [
        ({}, "prompt", "The prompt is empty"),
        ({"messages": []}, "prompt", "The prompt is empty"),
        ({"messages": [user("a")], "prompt": "b"}, "prompt", "either messages or prompt"),
        ({"messages": [user("a")], "system": "b"}, "system", "either messages or system"),
        ({"messages": [{"role": "usr", "content": "a"}]}, "messages.0.role", "'user'"),
        ({"messages": [user(" ")]}, "messages", "Every message is empty"),
        ({"messages": [{"role": "user", "text": "a"}]}, "messages", "Message 1 has no content"),
        ({"messages": [user("a"), CALL]}, "messages", "Message 2 has no content"),
        ({"messages": [user([{"type": "image_url"}])]}, "messages.0.content", "'image_url'"),
        ({"messages": [user("a" * 150_000)] * 2}, "messages", "over the limit"),
        ({"prompt": "a", "date": "Tuesday"}, "date", "valid date"),
    ],
)
def test_a_bad_conversation_names_its_one_cause(fields, field, said):
    with pytest.raises(ValidationError) as caught:
        Recipe(**fields)
    (found,) = problems(caught.value)
    assert (found.field, said in found.message) == (field, True)


def test_a_question_can_be_changed_in_either_form():
    parts = [{"type": "text", "text": "b"}, {"type": "text", "text": "c"}]
    talk = Recipe(messages=[user("a"), assistant("A"), user(parts), assistant("B")])
    assert (talk.question, talk.with_question("d").conversation) == (
        "bc",
        [user("a"), assistant("A"), user("d"), assistant("B")],
    )
    plain = Recipe(prompt="a", system="s")
    assert plain.with_question("b") == Recipe(prompt="b", system="s")
    assert plain.replace(messages=talk.messages) == talk
    assert talk.replace(prompt="a", system="s") == plain
