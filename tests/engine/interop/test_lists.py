"""Lists, tables, sentences and commands: what is evident is read, and the rest has a warning."""

import pytest

from engine import DecodingError, Recipe, read_settings
from tests.mutation import crashes, mutated_text

ACROSS = "| Mode | Temperature | Top-p |\n|---|---|---|\n| Thinking | 0.6 | 0.95 |"
BOTH = {"temperature": 0.6, "top_p": 0.95}
GREEDY = {"do_sample": False, "repeat_penalty": 1.1}
EVIDENT = [
    ("- Greedy decoding\n- Repetition penalty: 1.1", GREEDY),
    ("Use greedy decoding with repetition_penalty=1.1", GREEDY),
    ("Decoding: greedy\nRepetition penalty: 1.1", GREEDY),
    ("Beam search with 5 beams", {"do_sample": False, "num_beams": 5}),
    ("- Beam search\n- Beam size: 3", {"do_sample": False, "num_beams": 3}),
    ("Temperature of 1.0\nTop_K of 64", {"temperature": 1, "top_k": 64}),
    ("We recommend a temperature of 0.6 and top_p=0.95.", BOTH),
    ("Set the temperature to 0.6 for code. Top-p (nucleus): 0.95", BOTH),
    ("Temp 0.6 / Top P 0.95", BOTH),
    (ACROSS, BOTH),
    ("Mode | Temperature | Top-p\n-|-|-\nThinking | 0.6 | 0.95", BOTH),
    ("greedy: true\nrepetition_penalty: 1.1", GREEDY),
    ("top_k: 5\nStop: ```", {"top_k": 5, "stop": ["```"]}),
    ("| Name | Value | Why |\n|-|-|-|\n| Stop | <|end|> | It ends |", {"stop": ["<|end|>"]}),
    ("Temperature: 0.7\nTop-K: off", {"temperature": 0.7, "top_k": 0}),
    ("- Top-P: disabled", {"top_p": 1}),
    (
        "Temperature: 0.7\nSystem: Answer in C# only, as in issue #12\nStop: ###",
        {"temperature": 0.7, "system": "Answer in C# only, as in issue #12", "stop": ["###"]},
    ),
    ("seed: 0123", {"seed": 123}),
    ("Stop: </s>, <|im_end|>", {"stop": ["</s>", "<|im_end|>"]}),
    ("- Stop: `</s>`, `<|im_end|>`", {"stop": ["</s>", "<|im_end|>"]}),
    ('stop: "a, b"  # one', {"stop": ["a, b"]}),
    ("stop: [/INST]", {"stop": ["[/INST]"]}),
    ("stop: \\n\\n", {"stop": ["\n\n"]}),
    ("stop:  # two\n  - ###\n  - no", {"stop": ["###", "no"]}),
    (
        "ollama run llama3\n>>> /set parameter top_k 10\nSet parameter 'top_k' to '10'\n"
        '>>> /set system "Be kind."\n>>> /set nothink',
        {"top_k": 10, "system": "Be kind.", "thinking": False},
    ),
]


def labels(found):
    return [stage.label for stage in Recipe(prompt="x", chain=found.fields["chain"]).chain]


@pytest.mark.parametrize(("text", "values"), EVIDENT)
def test_what_is_evident_is_read(text, values):
    found = read_settings(text)
    assert (found.values, found.warnings) == (values, ())


@pytest.mark.parametrize("text", [text for text, _ in EVIDENT], ids=range(len(EVIDENT)))
def test_a_damaged_list_is_read_or_refused(text):
    assert crashes(read_settings, mutated_text(text, 60)) == []


@pytest.mark.parametrize("engine", [None, "vllm", "llama.cpp"])
def test_greedy_in_words_is_greedy_for_any_engine(engine):
    found = read_settings(EVIDENT[0][0], engine)
    assert (found.fields["strategy"], found.warnings) == ({"type": "greedy"}, ())


@pytest.mark.parametrize(
    "text",
    ["- Temperature: 1.2\n- Min-P: 0.1\n- Temperature last", "Temperature: 1.2 (last)\nMin-P: 0.1"],
)
def test_temperature_last_in_words(text):
    found = read_settings(text)
    assert (labels(found), found.warnings) == (["Min-p 0.1", "Temperature 1.2"], ())


@pytest.mark.parametrize(
    ("text", "values", "said"),
    [
        (
            "- Beam search\n- Length penalty: 0.6",
            {"do_sample": False, "num_beams": 4, "length_penalty": 0.6},
            "no number of beams, so 4 is assumed",
        ),
        ("Top-p: 0.95\nDo not use greedy decoding.", {"top_p": 0.95}, "not use greedy decoding"),
        ("Do not use a temperature of 1.5. Use top_p=0.95", {"top_p": 0.95}, "'Do not use a"),
        (
            "For math, use greedy decoding. For chat, top_p=0.95",
            {"do_sample": False, "top_p": 0.95},
            "greedy decoding, which does not use 'top_p'",
        ),
        ("- Top-p: 0.95\n- Mirostat helps", {"top_p": 0.95}, "'Mirostat helps'"),
        ("Temperature: 0.6 (thinking) / 0.7 (non-thinking)", {"temperature": 0.6}, "/ 0.7"),
        ("Temperature: 0.6 to 0.7", {"temperature": 0.6}, "'to 0.7'"),
        (f"{ACROSS}\n| Other | 0.7 | 0.8 |", BOTH, "first, which starts with 'Thinking'"),
        (
            "| | Thinking | Non-thinking |\n|-|-|-|\n| Temperature | 0.6 | 0.7 |",
            {"temperature": 0.6},
            "only the first, 'Thinking', is read",
        ),
        ("system: Be kind # or not", {"system": "Be kind"}, "'# or not' is read as a comment"),
        ("Stop: well, then", {"stop": ["well, then"]}, "read as one stop string"),
        (">>> /set parameter top_k 2\n>>> Why?", {"top_k": 2}, "and not 'Why?'"),
        (
            "llama-cli -m m --jinja --top-p 0.95 --smoothing 0.3 --top-kk 5",
            {"top_p": 0.95},
            "left out: '--smoothing' and '--top-kk'.",
        ),
        ("llama-cli --top-p 0.95 --temp-last", {"top_p": 0.95}, "--temp-last is left out"),
    ],
)
def test_what_is_thrown_away_has_a_warning(text, values, said):
    found = read_settings(text)
    (warning,) = found.warnings
    assert found.values == values
    assert said in warning


@pytest.mark.parametrize(
    ("text", "engine", "guessed"),
    [
        (
            "python generate.py --model llama --temperature 0.7 --do_sample true",
            "transformers",
            True,
        ),
        ("python generate.py --do_sample --temperature 0.7", "transformers", True),
        ("python run.py --temperature 0.7", "vllm", True),
        ("./koboldcpp --model m.gguf --temperature 0.7", "koboldcpp", False),
        ("--temp 0.7 --top-k 5", "llama.cpp", True),
        ("sudo ./main --temp 0.7", "llama.cpp", True),
    ],
)
def test_only_an_engines_own_program_settles_the_engine(text, engine, guessed):
    found = read_settings(text)
    assert (found.engine, found.guessed, "assumed" in found.why) == (engine, guessed, guessed)
    assert "Temperature 0.7" in labels(found)
    assert any("not known here" in each for each in found.warnings) == text.startswith("python")


def test_a_command_with_no_samplers_is_named():
    with pytest.raises(DecodingError, match="The command `ollama run` does not hold its samplers"):
        read_settings("ollama run llama3")
