"""The same settings, however they are written down, and text that is damaged or too large."""

import json

import pytest

from engine import DecodingError, Recipe, export_settings, read_settings
from engine.interop import ENGINES
from tests.engine.interop import recipes
from tests.mutation import crashes, mutated_json, mutated_text

# Each of these gives temperature 0.6 and top-k 20, and nothing that needs a warning.
WAYS = [
    '{"temperature": 0.6, "top_k": 20}',
    '{\u00a0"topK":\u00a020, "temp": 0.6}',
    "{'temperature': 0.6, 'top_k': 20, 'stream': True}",
    '// mine\n{"temperature": 0.6,\n  # warm\n  "top_k": 20}',
    'POST /v1/completions HTTP/1.1\nHost: a:8000\n\n{"temperature": 0.6, "top_k": 20}',
    '"temperature": 0.6,\n"top_k": 20,',
    'curl a/v1 --data-raw $\'{"temperature": 0.6,\\n"top_k": 20}\'',
    'curl.exe a/v1 ^\n -d "{\\"temperature\\": 0.6, \\"top_k\\": 20}"',
    'curl a/v1 -d @- <<\'EOF\'\n{"temperature": 0.6, "top_k": 20, "user": "it\'s"}\nEOF',
    "CUDA_VISIBLE_DEVICES=0 ./main --temp 0.6 --top-k=20",
    "# sampling\ntemperature: 6e-1  # warm\ntop_k: 20\n",
    "model: x\ngeneration:\n  temperature: 0.6\n  top_k: 20\n",
    "base: &base\n  top_k: 20\nchat:\n  <<: *base\n  temperature: 0.6\n",
    "temperature:\n  override: 0.6\n  force: false\ntop_k:\n  override: 20\n",
    "temperature = 0.6\ntop_k = 20",
    "temperature=0.6, top_k=20",
    "temp 0.6 top-k 20",
    "Recommended:\n\n* **Temperature:** 0.6 (for code)\n* **Top-K**: `20`",
    "• Temperature – 0.6\r\n• Top K – 20\r\n",
    "1. Temperature: 0.6;\n2. TopK: 20.",
    "| Setting | Value |\n|---|---|\n| Temperature | 0.6 |\n| Top K | 20 |",
    "Temperature\t0.6\nTop K\t20",
    "We suggest using `Temperature=0.6`, and `TopK=20`.",
    ">>> /set parameter temperature 0.6\n>>> /set parameter top_k 20",
    "$ ollama show x --parameters\ntemperature      0.6\ntop_k            20",
    "    SamplingParams(\n        temperature=0.6,\n        top_k=20,\n    )",
    ">>> k = 20\n>>> SamplingParams(temperature=0.6,\n...     top_k=k)",
    "common = dict(top_k=20)\nreply = await client.create(temperature=0.6, **common)",
    "body = {'temperature': 1}\nbody['top_k'] = 20\nbody.update(temperature=0.6)\n"
    "requests.post(url, data=json.dumps(body), timeout=9)",
    "def main():\n    s = SamplingParams()\n    s.temperature = 0.6\n    s.top_k = 20",
    "```python\nsettings = {'temperature': 0.6, 'top_k': 20}\n```",
]
PROGRAM = """\
from transformers import AutoModelForCausalLM, AutoTokenizer
question = "Why?"
messages = [{"role": "system", "content": "Be kind."}]
messages.append({"role": "user", "content": question})
text = tokenizer.apply_chat_template(messages, tokenize=False, enable_thinking=False)
inputs = tokenizer([text], return_tensors="pt", max_length=9).to(model.device)
set_seed(3)
print(model.generate(**inputs, max_new_tokens=5, num_beams=2, pad_token_id=tokenizer.eos_token_id))
"""
SHOWN = """\
  Model
    architecture        llama
    parameters          8.0B

  Parameters
    stop           "###       User:"
    stop           "\\n\\n"
    num_ctx        4096
    temperature    0.3

  System
    Use --temp 2.
    ...

  License
    Temperature 451
"""


@pytest.mark.parametrize("text", WAYS)
def test_every_way_of_writing_two_settings(text):
    found = read_settings(text)
    assert (found.values, found.warnings) == ({"temperature": 0.6, "top_k": 20}, ())


def test_a_program_brings_its_conversation():
    found = read_settings(PROGRAM)
    assert Recipe(**found.fields) == Recipe(
        prompt="Why?",
        system="Be kind.",
        thinking=False,
        seed=3,
        max_tokens=5,
        strategy={"type": "beam", "beams": 2},
    )
    assert (found.engine, found.warnings) == ("transformers", ())


@pytest.mark.parametrize(
    ("before", "value"),
    [
        ("", "args.t"),
        ("", "0.2 * 3"),
        ("t = 0.5\nt += 0.1\n", "t"),
        ("t = 0.5\nif hot:\n    t = 2\n", "t"),
        ("if hot:\n    t = 2\nelse:\n    t = 0.5\n", "t"),
        ("t = 0.5\nfor t in (1, 2): pass\n", "t"),
        ("t = 0.5\ndef run(t=1): ", "t"),
    ],
)
def test_a_value_that_only_running_would_give_is_reported(before, value):
    found = read_settings(f"{before}SamplingParams(top_k=3, temperature={value})")
    assert found.values == {"top_k": 3}
    assert found.warnings == (
        f"temperature is left out, because '{value}' is not a literal and the code is never run.",
    )


def test_code_is_never_run(tmp_path):
    file = tmp_path / "made"
    found = read_settings(f"SamplingParams(top_k=3, seed=open({str(file)!r}, 'w').write('a'))")
    assert (file.exists(), found.ignored) == (False, ("seed",))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("SamplingParams(top_k=2)\nSamplingParams(top_p=0.5)", "only the last call is read"),
        ("SamplingParams(top_k=2, **rest)", "'rest' is not a literal"),
        ("llm.generate(prompts, SamplingParams(top_k=2))", "prompt is left out"),
        ("top_k: 2\nsomething about 3 cats", "not read as a setting: 'something about 3 cats'"),
        (
            "top_k: 2\nmessages:\n- role: user\n    content: Hi",
            "not read as a setting: 'role: user'",
        ),
        ("- Top-k: 2\n- Flux: 3", "not known here are left out: 'Flux'"),
        ('My request:\n```json\n{"top_k": 2}\n```\nWhy?', "Only the first block"),
        ("llama-cli --top-k 2 --grammar-file a.gbnf", "--grammar-file is left out"),
        ("llama-cli --top-k 2 --tfs 0.9", "--tfs is left out"),
        ('FROM a\nTEMPLATE """{{ .Prompt }}"""\nPARAMETER top_k 2', "TEMPLATE is left out"),
    ],
)
def test_what_a_format_cannot_give_has_a_warning(text, said):
    (warning,) = read_settings(text).warnings
    assert said in warning


def test_what_ollama_show_prints():
    found = read_settings(SHOWN)
    assert (found.engine, found.guessed, found.ignored) == ("ollama", False, ("num_ctx",))
    assert found.values == {
        "temperature": 0.3,
        "stop": ["### User:", "\n\n"],
        "system": "Use --temp 2.",
    }


def test_a_modelfile_brings_its_messages():
    text = (
        'FROM a\nSYSTEM Be kind.\nMESSAGE user Hi\nMESSAGE assistant """A\nB"""\nMESSAGE user So?'
    )
    contents = [message["content"] for message in read_settings(text).fields["messages"]]
    assert contents == ["Be kind.", "Hi", "A\nB", "So?"]


def test_yaml_brings_its_messages():
    text = "messages:\n  - role: user\n    content: |\n      Use --temp 2\n      now\nseed: 1\n"
    assert read_settings(text).fields["prompt"] == "Use --temp 2\nnow\n"


def test_a_command_reads_escapes_as_llama_cpp_does():
    assert read_settings(r"-p 'a\nb\\n\x41\q'").fields["prompt"] == "a\nb\\nA\\q"
    assert read_settings(r"--no-escape -p 'a\nb'").fields["prompt"] == r"a\nb"
    assert read_settings(r"-rea off -j '{}' -sys S -p P").fields["thinking"] is False


DOUBLING = "".join(f"a{n + 1} = [a{n}, a{n}]\n" for n in range(60))
ALIASES = "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("I like llamas - a lot", "No setting was recognised"),
        ("The temperature is 20 degrees.", "No setting was recognised"),
        ("llama-cli -m model.gguf", "No setting was recognised"),
        ('print("llama")', "No setting was recognised"),
        ("SamplingParams(temperature=t)", "No setting was recognised.* 't' is not a literal"),
        ("SamplingParams(temperature=0.5,\n top_k=)", "The Python cannot be read at line 2"),
        ("Temperature: 0.5-0.7", "Temperature must be a number; got '0.5-0.7'"),
        ("temperature: 0,7", "must be a number; got '0,7'"),
        ("top_k: 1\ntop_k: 2", "gives top_k twice"),
        ("curl a/v1 -d @body.json", "It is in a file"),
        ("vllm serve a --seed 1", "does not hold its samplers"),
        (f"a0 = 1\n{DOUBLING}create(messages=a60)", "over the limit"),
        ("a = []\na.append(a)\ncreate(messages=a)", "over the limit"),
        ("a = {}\na['b'] = a\ncreate(**a)", "nested too deeply"),
        (f"a0: &a0 {{top_k: 1}}\n{ALIASES}", "over the limit"),
        ("stop: &a [*a]", "over the limit"),
        ("stop: " + "[" * 5000, "nested too deeply"),
        ('{"tools": ' + "[" * 300 + "]" * 300 + "}", "nested too deeply"),
        ("top_k: 0x" + "f" * 9000, "too many digits"),
        ("create(top_k=0x" + "f" * 9000 + ")", "too many digits"),
        ("create(top_k=" + "-" * 50_000 + "1)", "nested too deeply"),
        ("top_k: !!python/object/apply:os.getpid []", "top_k must be a number"),
    ],
    ids=lambda value: value[:30],
)
def test_text_that_cannot_be_read_names_its_cause(text, said):
    with pytest.raises(DecodingError, match=said):
        read_settings(text)


def read_and_export(text):
    try:
        found = read_settings(text)
    except ValueError as error:  # pydantic's own error would be no message for a user
        assert isinstance(error, DecodingError), text  # noqa: PT017
        raise
    export_settings(Recipe.model_validate({"prompt": "-", **found.fields}), found.engine)


@pytest.mark.parametrize("text", [*WAYS, PROGRAM, SHOWN], ids=range(len(WAYS) + 2))
def test_damaged_text_is_read_or_refused(text):
    assert crashes(read_and_export, mutated_text(text, 150)) == []


@pytest.mark.parametrize("engine", ENGINES)
def test_a_damaged_request_is_read_or_refused(engine):
    called = {"role": "assistant", "content": "a", "tool_calls": [recipes.CALL]}
    recipe = Recipe(
        messages=[{"role": "user", "content": "Hi"}, called],
        tools=recipes.TOOLS,
        thinking=True,
        constraint=recipes.CONSTRAINTS[0],
        chain=[{"type": kind} for kind in ("top_p", "dry", "mirostat", "dynamic_temperature")],
        stop=["a"],
        seed=1,
    )
    texts = [export_settings(recipe, engine, form).text for form in ENGINES[engine].forms]
    bodies = [recipes.SILLYTAVERN, *(json.loads(text) for text in texts if text[0] == "{")]
    damaged = [json.dumps(each) for body in bodies for each in mutated_json(body, 300, engine)]
    damaged += [each for text in texts for each in mutated_text(text, 100)]
    assert crashes(read_and_export, damaged) == []
    assert crashes(lambda text: read_settings(text, engine), damaged) == []
