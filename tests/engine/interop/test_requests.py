"""A pasted request brings its conversation, strategy and constraint, and says what it leaves."""

import json
from pathlib import Path

import pytest

from engine import LIMITS, DecodingError, Recipe, read_settings
from engine.interop import ENGINES, under
from tests.engine.interop import recipes

CASES = (Path(__file__).parents[2] / "data" / "settings_cases.jsonl").read_text("utf-8")
HI = [{"role": "user", "content": "Hi"}]
SCHEMA = {"type": "json_schema", "schema": recipes.SCHEMA, "backend": "auto"}
OBJECT = {"type": "json_schema", "schema": {"type": "object"}, "backend": "auto"}
REGEX = {"type": "regex", "pattern": "a+"}
GBNF = {"type": "grammar", "text": 'root ::= "a"', "syntax": "gbnf"}


def read(engine=None, **body):
    return read_settings(json.dumps(body), engine)


def labels(found):
    return [stage.label for stage in Recipe(prompt="x", chain=found.fields["chain"]).chain]


def holds(actual, expected):
    if isinstance(expected, dict):
        return all(holds(actual[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(holds, actual, expected))
    return actual == expected


@pytest.mark.parametrize("case", map(json.loads, CASES.splitlines()), ids=lambda case: case["kind"])
def test_a_case_that_was_once_misread(case):
    fields = read_settings(case["input"]["text"]).fields
    for place, value in case["expected"]["values"].items():
        kind, name = place.split(".")
        (stage,) = [stage for stage in fields["chain"] if stage["type"] == kind]
        assert holds(stage[name], value)
    assert holds(fields, case["expected"].get("fields", {}))


def test_a_whole_request():
    as_text = {**recipes.CALL, "function": {"name": "add", "arguments": '{"x": 1}'}}
    messages = [
        {"role": "system", "content": "Be kind."},
        *HI,
        {"role": "assistant", "content": None, "tool_calls": [as_text]},
        {"role": "tool", "tool_call_id": "call_7", "content": [{"type": "text", "text": "2"}]},
        {"role": "assistant", "content": "It is"},
    ]
    found = read(
        model="m",
        messages=messages,
        tools=recipes.TOOLS,
        continue_final_message=True,
        add_generation_prompt=False,
        chat_template_kwargs={"enable_thinking": False},
        response_format={"type": "json_schema", "json_schema": {"schema": recipes.SCHEMA}},
        temperature=0,
        stop="\n",
        seed=4,
        max_completion_tokens=9,
        stream=True,
    )
    messages[2]["tool_calls"], messages[3]["content"] = [recipes.CALL], "2"
    expected = Recipe(
        messages=messages,
        tools=recipes.TOOLS,
        thinking=False,
        constraint=SCHEMA,
        strategy={"type": "greedy"},
        stop=["\n"],
        seed=4,
        max_tokens=9,
    )
    assert Recipe(**found.fields) == Recipe(**{"prompt": "-"} | found.fields) == expected
    assert (found.engine, found.warnings, found.ignored) == ("vllm", (), ("model", "stream"))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"messages": [{"role": "developer", "content": "S"}, *HI]}, ("Hi", "S", True)),
        ({"prompt": "Hi", "max_tokens": 5}, ("Hi", None, False)),
        ({"text": "Hi", "sampling_params": {}}, ("Hi", None, False)),
        ({"prompt": "Hi", "system": "S", "options": {}}, ("Hi", "S", True)),
        ({"prompt": "Hi", "raw": True, "options": {}}, ("Hi", None, False)),
        ({"input": "Hi", "instructions": "S"}, ("Hi", "S", True)),
        ({"messages": HI, "system": [{"type": "text", "text": "S"}]}, ("Hi", "S", True)),
    ],
)
def test_one_question_is_a_prompt_which_is_raw_where_the_engine_has_it_so(body, expected):
    fields = read(**body).fields
    assert (fields["prompt"], fields.get("system"), fields["chat"]) == expected
    assert "messages" not in fields


@pytest.mark.parametrize(
    ("engine", "body", "expected"),
    [
        ("vllm", {"response_format": {"type": "json_object"}}, OBJECT),
        ("vllm", {"response_format": {"type": "text"}}, None),
        ("vllm", {"structured_outputs": {"json": json.dumps(recipes.SCHEMA)}}, SCHEMA),
        ("vllm", {"structured_outputs": {"regex": "a+", "json": None}}, REGEX),
        ("vllm", {"structured_outputs": {"choice": ["a"]}}, {"type": "choice", "options": ["a"]}),
        (
            "vllm",
            {"structured_outputs": {"grammar": 'start: "a"'}},
            {"type": "grammar", "text": 'start: "a"', "syntax": "lark"},
        ),
        ("llama.cpp", {"json_schema": recipes.SCHEMA, "grammar": ""}, SCHEMA),
        (
            "llama.cpp",
            {"response_format": {"type": "json_object", "schema": recipes.SCHEMA}},
            SCHEMA,
        ),
        ("ollama", {"format": "json"}, OBJECT),
        ("ollama", {"format": recipes.SCHEMA}, SCHEMA),
        ("sglang", {"sampling_params": {"ebnf": GBNF["text"]}}, GBNF),
        ("sglang", {"sampling_params": {"json_schema": json.dumps(recipes.SCHEMA)}}, SCHEMA),
        ("tabbyapi", {"regex_pattern": "a+"}, REGEX),
        ("tensorrt-llm", {"response_format": {"type": "regex", "regex": "a+"}}, REGEX),
        ("koboldcpp", {"grammar": json.dumps(recipes.SCHEMA)}, SCHEMA),
        ("text-generation-webui", {"grammar_string": GBNF["text"]}, GBNF),
    ],
)
def test_each_engines_constraint(engine, body, expected):
    found = read(engine, messages=HI, **body)
    assert (found.fields.get("constraint"), found.warnings) == (expected, ())


@pytest.mark.parametrize(
    ("engine", "body"),
    [
        ("transformers", {"do_sample": False, "temperature": 0.7}),
        ("transformers", {"do_sample": True, "top_k": 1}),
        ("llama.cpp", {"temperature": 0}),
        ("llama.cpp", {"temperature": -1}),
        ("ollama", {"options": {"temperature": 0}}),
        ("vllm", {"temperature": 0, "top_p": 0.5}),
        ("sglang", {"temperature": 1e-7}),
        ("exllamav2", {"temperature": 0.005}),
        ("tabbyapi", {"temperature": 0}),
        ("tensorrt-llm", {"max_tokens": 5}),
        ("koboldcpp", {"temperature": 0}),
        ("text-generation-webui", {"do_sample": False}),
        ("mlx-lm", {"max_tokens": 5}),
        ("lm-studio", {"top_k": 1}),
    ],
)
def test_greedy_settings_give_a_greedy_recipe(engine, body):
    assert read(engine, **body).fields["strategy"] == {"type": "greedy"}


def test_greedy_stays_greedy_under_another_engine():
    assert read_settings("do_sample: false", "llama.cpp").fields["strategy"] == {"type": "greedy"}
    for engine in ENGINES:
        assert under(engine, {"do_sample": False}).fields["strategy"] == {"type": "greedy"}
        assert under(engine, {"top_p": 0.5}).fields["strategy"] == {"type": "sample"}


def test_beams_for_vllm_run_with_no_penalty():
    found = read(prompt="a", use_beam_search=True, n=3, length_penalty=0.5, repetition_penalty=2)
    assert holds(found.fields, {"chain": [], "strategy": {"beams": 3, "length_penalty": 0.5}})
    assert found.inactive == ("repetition_penalty",)
    assert "beams by rules of its own" in found.warnings[0]


@pytest.mark.parametrize(
    ("engine", "body", "said"),
    [
        ("vllm", {"typical_p": 0.5}, "typical_p is left out, because vLLM has no such setting"),
        ("vllm", {"ignore_eos": True}, "the end token is still drawn"),
        ("vllm", {"presence_penalty": 3}, "vLLM would refuse this request"),
        ("vllm", {"temprature": 0.5}, "not known here are left out: 'temprature'"),
        ("vllm", {"n": 4}, "n is left out"),
        ("vllm", {"stop_token_ids": [7]}, "stop_token_ids is left out"),
        ("vllm", {"stop": ["a", 7]}, "The stops [7] are left out"),
        ("vllm", {"seed": 2**60}, "The seed is left out"),
        ("vllm", {"tool_choice": "required"}, "tool_choice is left out"),
        ("vllm", {"guided_regex": "a+"}, "vLLM does not read guided_regex"),
        ("vllm", {"enable_thinking": False}, "vLLM does not read enable_thinking"),
        ("vllm", {"chat_template_kwargs": {"tone": 1}}, "variable 'tone' is left out"),
        ("vllm", {"top_k": 3, "extra_body": {"top_k": 4}}, "top_k 3 is left out"),
        ("vllm", {"bad_words": ["a b"]}, "acts on its last token"),
        (
            "vllm",
            {"messages": [*HI, {"role": "assistant", "content": "A"}]},
            "only with continue_final_message",
        ),
        (
            "vllm",
            {"messages": [{"role": "user", "content": [{"text": "a"}, {"type": "image_url"}]}]},
            "such as images, are left out",
        ),
        ("vllm", {"messages": None, "prompt": ["a", "b"]}, "first of the 2 prompts"),
        ("sglang", {"regex": "a", "ebnf": GBNF["text"]}, "ebnf is left out"),
        ("llama.cpp", {"repetition_penalty": 1.2}, "reads it only as repeat_penalty"),
        ("llama.cpp", {"samplers": ["top_z"]}, "no sampler called top_z"),
        ("ollama", {"temperature": 0.2}, "reads it only inside options"),
        ("ollama", {"think": "high"}, "its level, high, is left out"),
        ("transformers", {"temperature": 0.2}, "greedy unless do_sample is set"),
        ("transformers", {"num_beams": 2, "repetition_penalty": 2}, "does not renormalise"),
        ("transformers", {"max_length": 50}, "it counts the prompt too"),
        ("transformers", {"bad_words_ids": [[4, 5]]}, "with several ids are left out"),
        ("tabbyapi", {"dry_multiplier": 0.8}, "dry_multiplier is left out"),
        ("koboldcpp", {"rep_pen": 1.1, "rep_pen_slope": 0.7}, "the older half of the window"),
    ],
)
def test_what_differs_from_the_engine_has_one_warning(engine, body, said):
    (warning,) = read(engine, **{"messages": HI} | body).warnings
    assert warning.endswith(".")
    assert said in warning


def test_keys_that_change_nothing_have_no_warning():
    idle = {"typical_p": 1, "mirostat": 0, "mirostat_tau": 5, "n": 1, "ignore_eos": False}
    found = read("vllm", messages=HI, model="m", stream=True, num_ctx=9, **idle)
    assert (found.warnings, set(found.ignored)) == ((), {"model", "stream", "num_ctx", *idle})


def test_ignore_eos_bans_the_end_token_only_where_the_engine_does():
    assert labels(read("llama.cpp", ignore_eos=True, n_predict=9))[0] == "Minimum length 9"
    assert labels(read("vllm", ignore_eos=True, max_tokens=9)) == []


def test_a_length_over_the_limit_is_cut_and_named(monkeypatch):
    monkeypatch.setattr(LIMITS, "output_tokens", 512)
    found = read(max_tokens=4096)
    assert found.fields["max_tokens"] == 512
    assert found.warnings == ("The length of 4,096 tokens is cut to the limit of 512.",)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"messages": [{"role": "robot", "content": "a"}]}, "messages.0.role"),
        ({"messages": "Hi"}, "messages must be a list"),
        ({"response_format": {"type": "yaml"}}, "'yaml' cannot be run here"),
        ({"json_schema": "{"}, "The schema is not valid JSON"),
        ({"think": "perhaps"}, "think must be true or false"),
        ({"model": "m", "stream": True}, "No setting was recognised"),
    ],
)
def test_a_bad_request_names_its_cause(body, said):
    with pytest.raises(DecodingError, match=said):
        read(**body)
