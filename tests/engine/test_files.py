import pytest

from engine import LIMITS, DecodingError, read_prompts
from engine.files import parse_json, read_text

PROMPTS = ["Café, s’il vous plaît", "Two\u2028parts"]
FORMS = {
    "p.txt": "{0}\n\n {1} \n",
    "p.jsonl": '{{"prompt": "{0}", "title": "x"}}\n\n{{"prompt": "{1}"}}',
    "p.json": '[\n"{0}",\n{{"prompt": "{1}"}}\n]\n',
}


def prompts(tmp_path, name, data):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return [row["prompt"] for row in read_prompts(tmp_path / name)]


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [
        ("utf-8", "\n"),
        ("utf-8", "\r"),
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-16-le", "\n"),
        ("utf-32", "\n"),
    ],
)
def test_prompts_read_the_same_however_they_were_saved(tmp_path, name, encoding, newline):
    text = FORMS[name].format(*PROMPTS).replace("\n", newline)
    assert prompts(tmp_path, name, text.encode(encoding)) == PROMPTS


def test_a_text_file_may_start_with_a_bracket(tmp_path):
    assert prompts(tmp_path, "p.txt", "[1] Who?") == ["[1] Who?"]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("p.txt", " \n", "holds no prompts"),
        ("p.txt", "Café".encode("cp1252"), "not UTF-8 (byte 4)"),
        ("p.txt", "漢字 a".encode("utf-16-le"), "not UTF-8"),
        ("p.csv", "Hello\nWhy?", 'needs a header row with a column named "prompt"'),
        ("p.jsonl", '{"prompt": "a"}\n\n{"prompt": }', "line 3, column 12"),
        ("p.jsonl", '{"prompt": "a"}\n{"text": "b"}', 'line 2: expected some text under "prompt"'),
        ("p.json", '["a", 5]', "item 2"),
    ],
)
def test_a_bad_prompts_file_says_where(tmp_path, name, data, words):
    with pytest.raises(DecodingError) as caught:
        prompts(tmp_path, name, data)
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"seed": 1, "seed": 2}', "'seed' twice"),
        ('{\n"seed": 1 2}', "line 2, column 11"),
        ("// a note\n{}", "found '// a note'"),
        ("", "found nothing"),
        ("[" * 100_000, "nested too deeply"),
        ("9" * 5000, "too many digits"),
    ],
    ids=["twice", "syntax", "comment", "empty", "deep", "digits"],
)
def test_bad_json_is_refused(text, words):
    with pytest.raises(DecodingError, match=words):
        parse_json(text, "recipe.json")


def test_a_file_that_is_missing_or_too_large_is_refused(tmp_path, monkeypatch):
    with pytest.raises(DecodingError, match="cannot be read"):
        read_text(tmp_path / "p.txt")
    monkeypatch.setattr(LIMITS, "file_bytes", 4)
    assert prompts(tmp_path, "p.txt", "four") == ["four"]
    with pytest.raises(DecodingError, match="over the limit of 4 bytes"):
        prompts(tmp_path, "p.txt", "five!")
