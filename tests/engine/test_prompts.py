"""Files of prompts as spreadsheets and scripts save them. test_files.py has the encodings."""

import pytest

from engine import DecodingError, read_prompts
from engine.prompts import evenly_spread, parse_prompts
from engine.studies import Gold
from tests.mutation import crashes, mutated_text

FIRST, SECOND = 'Say "7 + 5", then; stop', "Two\nlines"
QUOTED = '"Say ""7 + 5"", then; stop"', '"Two\nlines"'
TABLE = "prompt,answer\n{0},12\n{1},Paris\n"


def read(name, text):
    rows = parse_prompts(text.encode(), name).rows
    return [(row["prompt"], Gold.of(row, 1)) for row in rows]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", TABLE),
        ("p.CSV", "\ufeffsep=;\r\nprompt;answer\r\n{0};12\r\n{1};Paris"),
        ("p.csv", "Questions,,\n,,\n Question , Gold_Answer ,\n{0}, 12 ,\n,,\n\n{1},Paris,\n,,\n"),
        ("p.csv", ",label,text\n0,12,{0}\n1,Paris,{1}\n"),
        ("p.csv", "source,question,answer\ngsm,{0},#### 12\nsource,question,answer\nx,{1},Paris"),
        ("p.csv", f"```csv\n{TABLE}```\n"),
        ("p.tsv", "prompt\tanswer\n{0}\t12\n{1}\tParis\n"),
        ("p.txt", "Prompt\tAnswer\n{0}\t12\n{1}\tParis\n"),
        ("-", TABLE),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(name, text):
    expected = [(FIRST, Gold(answers=["12"])), (SECOND, Gold(answers=["Paris"]))]
    assert read(name, text.format(*QUOTED)) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.jsonl", '{"question": "Sum?", "answer": "7 + 5 = 12\\n#### 12"}'),
        ("p.json", '{\n "Prompt": "Sum?",\n "answer": 12\n}'),
        ("p.json", '{"name": "sums", "data": [{"input": "Sum?", "answers": ["12"]}]}'),
        ("p.jsonl", '[{"prompt": "Sum?", "answer": 12, "reference": null}]'),
        ("p.jsonl", '{"prompt": "Sum?", "label": 12, "summary": {"steps": 2}}'),
    ],
)
def test_json_may_use_the_usual_names_and_shapes(name, text):
    assert read(name, text) == [("Sum?", Gold(answers=["12"]))]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", "src,ref1,Reference 2\nHi,Hallo,Servus"),
        ("p.csv", "prompt,references\nHi,\"['Hallo', 'Servus']\""),
        ("p.jsonl", '{"prompt": "Hi", "reference": ["Hallo", "Servus", ""]}'),
    ],
)
def test_a_prompt_may_have_several_references(name, text):
    assert read(name, text) == [("Hi", Gold(references=["Hallo", "Servus"]))]


def test_marks_that_are_part_of_a_prompt_stay_in_it():
    assert read("p.csv", "prompt\nWell, why; how?") == [("Well, why; how?", Gold())]
    corpus = 'source\ttarget\n"No," he said.\t"Nein", sagte er.'
    assert read("p.tsv", corpus) == [('"No," he said.', Gold(references=['"Nein", sagte er.']))]
    assert [p for p, _ in read("p.txt", "Question\nText, please")] == ["Question", "Text, please"]


@pytest.mark.parametrize("name", ["p.txt", "-"])
@pytest.mark.parametrize("line", ["Question, answer", "Text\tHello there", "Question\tAnswer"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_list_of_prompts_keeps_a_line_that_looks_like_a_header(name, line, place):
    prompts = ["Name a fruit", "Tell a joke, please"]
    prompts.insert(place, line)
    file = parse_prompts("\n".join(prompts).encode(), name)
    assert [row["prompt"] for row in file.rows] == prompts
    assert f"line {place + 1} looks like a header" in file.about


@pytest.mark.parametrize(
    ("name", "text", "ending"),
    [
        ("p.csv", "Sums,\n,\nprompt,answer\na,1", "line above the header was skipped: 'Sums'."),
        ("p.txt", "Sums\nv2\nprompt\tanswer\na\t1", "were skipped, starting with 'Sums'."),
        ("p.md", "# Sums\n\nprompt | answer\n--|--\na | 1", "was skipped: '# Sums'."),
        ("p.csv", "sep=;\nprompt;answer\na;1", "the gold answers in 'answer'."),
    ],
)
def test_lines_above_the_header_are_reported(name, text, ending):
    assert read(name, text) == [("a", Gold(answers=["1"]))]
    assert parse_prompts(text.encode(), name).about.endswith(ending)


@pytest.mark.parametrize("name", ["p.txt", "p.csv", "p.md"])
def test_a_markdown_table_is_read(name):
    text = '| prompt | answer |\n|:--|---:|\n| "Is" \\|-2\\| \\le 1? | no |\n'
    assert read(name, text) == [('"Is" |-2| \\le 1?', Gold(answers=["no"]))]


def test_a_quotation_over_two_rows_of_a_corpus_does_not_merge_them():
    corpus = 'source\ttarget\n"Hi there.\tSalut.\nBye now."\tAu revoir.\nOk\tOk'
    assert [(prompt, *gold.references) for prompt, gold in read("p.tsv", corpus)] == [
        ('"Hi there.', "Salut."),
        ('Bye now."', "Au revoir."),
        ("Ok", "Ok"),
    ]
    assert read("p.tsv", 'prompt\tanswer\n"if a:\n\tb"\t1')[0][0] == "if a:\n\tb"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.csv", "prompt,answers\nCity?,['Paris' 'Lutetia']"),
        ("p.csv", "prompt,answers\nCity?,\"['Paris'\n 'Lutetia']\""),
        ("p.csv", "prompt,answer\nCity?,\"['Paris', 'Lutetia']\""),
        ("p.tsv", "prompt\tanswers\nCity?\t{'text': ['Paris', 'Lutetia'], 'answer_start': [1, 9]}"),
        ("p.jsonl", '{"prompt": "City?", "answer": {"value": "Paris", "aliases": ["Lutetia"]}}'),
        ("p.jsonl", '{"question": "City?", "answers": {"text": ["Paris", "Lutetia", "Paris"]}}'),
        ("p.jsonl", '{"prompt": "City?", "answers": [{"text": "Paris"}, {"text": "Lutetia"}]}'),
    ],
)
def test_several_right_answers_are_read_as_data_sets_write_them(name, text):
    assert read(name, text) == [("City?", Gold(answers=["Paris", "Lutetia"]))]


def test_numbers_in_brackets_are_several_answers_only_under_a_plural_name():
    assert read("p.tsv", "prompt\tanswer\na\t[0, 1]") == [("a", Gold(answers=["[0, 1]"]))]
    assert read("p.tsv", "prompt\tanswers\na\t[0 1]") == [("a", Gold(answers=["0", "1"]))]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ('"gold": "a", "gold_answer": "b"', "No answer is taken from several columns"),
        ('"ref": "a", "target": "b"', "could be the reference: 'ref', 'target'"),
        ('"Prompt": "b", "summary": {"steps": 2}', "Not used: 'Prompt', 'summary'."),
    ],
)
def test_other_fields_never_keep_a_row_with_a_prompt_from_running(fields, words):
    text = f'{{"prompt": "a", {fields}}}'
    assert read("p.jsonl", text) == [("a", Gold())]
    assert words in parse_prompts(text.encode(), "p.jsonl").about


def test_a_row_keeps_its_other_fields_and_the_file_names_its_columns(tmp_path):
    (tmp_path / "p.csv").write_text("Question,Target,category\nHi,Hallo,chat")
    (row,) = read_prompts(tmp_path / "p.csv")
    assert (row["prompt"], row["reference"], row["category"]) == ("Hi", "Hallo", "chat")
    assert parse_prompts((tmp_path / "p.csv").read_bytes(), "p.csv").about == (
        "The prompts are in 'Question', the references in 'Target'. Not used: 'category'."
    )


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("p.csv", "instruction,input\na,b", "could be the prompt: 'instruction', 'input'"),
        ("p.csv", "prompt,Prompt\na,b", "several columns that could be the prompt"),
        ("p.csv", "prompt,answer\nWell, why?,12", "line 2 has more cells than the header"),
        ("p.csv", 'prompt,answer\n"a\nb",1\n"Why,2\nHow,3', "line 4: a cell cannot be read"),
        ("p.csv", "Title\nprompt,answer\n\n,12", 'line 4: expected some text under "prompt"'),
        ("p.csv", "prompt;answer\na;1.200", "line 2: the answer '1.200' could be a whole number"),
        ("p.tsv", "prompt\tanswer\na\t2,5\nb\t3,142", "Write 3142 for the first, or 3,1420"),
        ("p.csv", "prompt,answer\na,1\nb,(3)", "Write -3 or 3"),
        ("p.csv", "prompt,answer\na,#DIV/0!", "stands for a missing value"),
        ("p.csv", "prompt,answer\na,1\nb,NaN", "line 3: the answer 'NaN' stands for a missing"),
        ("p.csv", "prompt,answer\na,1\nTotal,1", "line 3 is a row of totals"),
        ("p.csv", "prompt,answer\n", "holds no prompts"),
        ("p.xlsx", "PK", 'Save its sheet as "CSV UTF-8"'),
        ("p.json", '{"prompt": ["a"], "answer": [1]}', "holds several lists"),
        ("p.jsonl", '{"turns": "a", "id": 1}', "It has 'turns', 'id'"),
        ("p.csv", "prompt,answers\na,[Paris Lutetia]", "cannot be read as a list"),
    ],
)
def test_an_unclear_file_gets_a_message_that_names_the_cause(name, text, words):
    with pytest.raises(DecodingError) as caught:
        read(name, text)
    assert words in str(caught.value)


@pytest.mark.parametrize("name", ["p.csv", "p.tsv"])
def test_a_damaged_table_is_read_or_refused(name):
    table = 'prompt,answers,ref1\n"a, b","[1, 2]",c\nd,"2,5",e\n'
    damaged = mutated_text(table.replace(",", "\t") if name == "p.tsv" else table, 500)
    files = [text.encode(errors="surrogatepass") for text in damaged]
    assert crashes(lambda data: parse_prompts(data, name), files) == []


def test_a_part_of_a_file_is_taken_from_all_over_it():
    assert evenly_spread(range(10), 3) == [0, 3, 6]
    assert evenly_spread(range(2), 3) == evenly_spread(range(2), None) == [0, 1]
