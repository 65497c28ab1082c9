"""Python code is read as the request that it would make at the moment of the call."""

import pytest
from transformers import TextGenerationPipeline

from engine import DecodingError, Recipe, read_settings
from tests.mutation import crashes, mutated_text

PIPE = 'from transformers import pipeline\npipe = pipeline("text-generation", model="x")\n'
CONFIG = "cfg = GenerationConfig(do_sample=True, temperature=0.7)\n"
HI = '[{"role": "user", "content": "Hi"}]'
BODY = 'body = {"prompt": "Hi", "temperature": 0.2}\n'
SEND = "def send():\n    requests.post(url, json=body)\n"
CHAT = {"prompt": "Hi", "chat": True}
RAW = {"prompt": "Hi", "chat": False}
PROGRAMS = [
    (
        f"{CONFIG}model.generate(generation_config=cfg, do_sample=False)",
        {"do_sample": False, "temperature": 0.7},
    ),
    (
        f"{CONFIG}model.generate(temperature=1.5, generation_config=cfg)\ncfg.top_k = 2",
        {"do_sample": True, "temperature": 1.5},
    ),
    (
        f'{BODY}requests.post(url, json=body)\nbody["temperature"] = 1.5',
        {"temperature": 0.2, **RAW},
    ),
    (f'{BODY}{SEND}body["temperature"] = 1.5\nsend()', {"temperature": 1.5, **RAW}),
    (f'{BODY}{SEND}send()\nbody["temperature"] = 1.5', {"temperature": 0.2, **RAW}),
    (f'm = {HI}\nc.create(messages=m)\nm.append({{"role": "user", "content": "Bye"}})', CHAT),
    (f'm = {HI}\nr = c.create(messages=m)\nm.append({{"role": "assistant", "content": r}})', CHAT),
    ("model.generate(top_k=2)\nmodel.generation_config.top_k = 5\nset_seed(1)", {"top_k": 2}),
    (
        'a = SamplingParams(top_k=2)\nb = SamplingParams(top_k=3)\nllm.generate("Hi", a)',
        {"top_k": 2, **RAW},
    ),
    (
        'generate(model, tokenizer, "Hi", sampler=make_sampler(0.7, 0.9), '
        "logits_processors=make_logits_processors(None, 1.1))",
        {"temperature": 0.7, "top_p": 0.9, "repeat_penalty": 1.1, **RAW},
    ),
    ('import lmstudio as lms\nmodel = lms.llm()\nmodel.respond("Hi")', CHAT),
    (
        'from langchain_ollama import ChatOllama\nllm = ChatOllama(top_k=2)\nllm.invoke("Hi")',
        {"top_k": 2, **CHAT},
    ),
    (
        'llm = ChatOpenAI(seed=1)\nllm.invoke([("system", "S"), ("human", "Hi")])',
        {"seed": 1, "system": "S", **CHAT},
    ),
    ('llm = Llama(model_path="m", seed=1337)\nllm("Hi")', {"seed": 1337, **RAW}),
    ('llm = LLM(model="m", seed=42, tp=2)\nllm.generate("Hi")', {"seed": 42, **RAW}),
    (f'pipeline = transformers.pipeline("text-generation")\npipeline({HI})', CHAT),
    (
        "model.generate(top_k=1, do_sample=True, eos_token_id=tok.eos_token_id)",
        {"top_k": 1, "do_sample": True},
    ),
]


@pytest.mark.parametrize(("code", "values"), PROGRAMS)
def test_what_a_program_asks_for(code, values):
    found = read_settings(code)
    assert (found.values, found.warnings) == (values, ())


@pytest.mark.parametrize("code", [code for code, _ in PROGRAMS], ids=range(len(PROGRAMS)))
def test_a_damaged_program_is_read_or_refused(code):
    assert crashes(read_settings, mutated_text(code, 60)) == []


def test_a_pipeline_has_the_defaults_of_the_installed_one():
    theirs = TextGenerationPipeline._default_generation_config.to_diff_dict()
    del theirs["transformers_version"]
    found = read_settings(f'{PIPE}pipe("Hi")')
    assert (found.added, found.warnings) == (theirs | {"top_k": 50}, ())
    assert Recipe(**found.fields) == Recipe(
        **RAW,
        max_tokens=256,
        chain=[{"type": "temperature", "value": 0.7}, {"type": "top_k", "k": 50}],
    )


def test_a_pipeline_is_greedy_only_if_it_is_told_so():
    assert read_settings(f'{PIPE}pipe("Hi", temperature=0.7)').warnings == ()
    for call in ('pipe("Hi", do_sample=False)', "pipe.model.generate(max_new_tokens=5)"):
        assert read_settings(PIPE + call).fields["strategy"] == {"type": "greedy"}
    with pytest.raises(DecodingError, match="Set do_sample to false"):
        read_settings(f'{PIPE}pipe("Hi", num_beams=2)')


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("model.generate(max_new_tokens=5, eos_token_id=[198, 2])", "eos_token_id is left out"),
        ("model.generate(max_new_tokens=5, eos_token_id=ends)", "eos_token_id is left out"),
        ("SamplingParams(1, top_k=2)", "that have no name are left out"),
        ('s = SamplingParams(top_k=2)\nllm.generate("Hi")', "no call is seen to get them"),
        ('chain = prompt | ChatOpenAI(top_p=0.5)\nchain.invoke({"a": 1})', "prompt is left out"),
        ('ChatOpenAI(top_p=0.5).invoke([HumanMessage("Hi")])', "messages is left out"),
        (
            'llm.generate("Hi", [SamplingParams(top_k=2), SamplingParams(top_k=3)])',
            "settings of the first prompt",
        ),
    ],
)
def test_what_a_call_cannot_give_has_a_warning(code, said):
    (warning,) = read_settings(code).warnings
    assert said in warning


def test_a_models_own_end_tokens_need_no_warning():
    assert read_settings('{"do_sample": false, "eos_token_id": [2, 198]}').warnings == ()
