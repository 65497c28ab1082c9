"""A teacher's own lessons: saving one, recording it, and the mistakes in its file."""

import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from engine import DecodingError
from playground.features.base import registry
from playground.features.learn import course
from playground.features.learn.lessons import Case, Lesson
from playground.features.learn.recording import check_cursors
from playground.features.learn.scene import entering
from playground.launch import app
from tests.playground.visitor import Visitor

LESSON = """
title = "Café <b>"
question = "How many?"
options = ["One", "Two"]
answer = 1
why = "Two."

[recipe]
model = "MODEL"
prompt = "The cat"
max_tokens = 4

[[cases]]
name = "First"
says = "Look."
tab = "sample"
panels = ["strip", "stages"]
logits = "cat"
recipe.chain = [{ type = "top_k", k = 2 }]
"""
ANOTHER_CASE = LESSON[LESSON.index("[[cases]]") :]


@pytest.fixture(autouse=True)
def no_added_lessons(monkeypatch):
    monkeypatch.setattr(course, "_added", {})


@pytest.fixture
def write(tmp_path, tiny_model):
    def written(text=LESSON, name="01-mine.toml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.replace("MODEL", tiny_model).encode(encoding))
        return tmp_path

    return written


def record(folder, *options):
    result = CliRunner().invoke(app, ["lessons", "record", str(folder), *options])
    return result.exit_code, result.output


def test_a_recorded_lesson_opens_first_and_only_a_changed_recipe_needs_recording(write, host):
    folder = write()
    with pytest.raises(DecodingError, match="lessons record"):
        course.add_lessons([folder])
    assert "Recorded 1 of 1" in record(folder)[1]
    assert "Recorded 0 of 1" in record(write(LESSON.replace("Look.", "See.")))[1]
    with pytest.raises(DecodingError, match="lessons record"):
        course.add_lessons([write(LESSON.replace("k = 2", "k = 3"))])
    course.add_lessons([write()])
    panels = Visitor(host(), "learn").drawn()
    assert "1. Café &lt;b&gt;" in panels["question"]
    assert panels["stages"]["columns"][-1]["kept"] == 2


def test_the_manual_has_a_valid_example_and_lists_every_field_and_panel(write):
    manual = (Path(__file__).parents[2] / "docs" / "lessons.md").read_text("utf-8")
    example = manual.split("```toml")[1].split("```")[0]
    assert course.read_folder(write(example))["mine"].title == "A cold draw"
    for name in {*Lesson.model_fields, *Case.model_fields} - {"id", "file"}:
        assert f"`{name}`" in manual
    for feature in registry.features():
        row = manual.partition(f"| `{feature.name}` |")[2].partition("\n")[0]
        assert {*re.findall("`(.*?)`", row)} == {*feature.exhibits().names}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_the_same_lesson(write, encoding):
    clean = course.read_folder(write())
    assert course.read_folder(write(LESSON.replace("\n", "\r\n"), encoding=encoding)) == clean


def test_files_are_in_the_order_of_their_numbers(write):
    for name in ("10-ten.toml", "2-two.toml", "last.toml", "._2-two.toml"):
        folder = write(name=name)
    assert [*course.read_folder(folder)] == ["two", "ten", "last"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("answer = 1", "answer = 2", "answer: Options count from 0"),
        ("answer = 1", "answer = true", "answer: Input should be a valid integer"),
        ("max_tokens", "max_token", r"recipe\.max_token: There is no such field"),
        ('logits = "cat"', "lanes.b = { seeed = 3 }", r'cases\.1\.lanes\."b"\.seeed'),
        ("[[cases]]", "[cases]", r"cases: Input should be a list"),
        ("why =", "wy =", "wy: There is no such field"),
        ('"Two."', '"Two.', r"not valid TOML: .*line 6"),
        ('"sample"', '"smaple"', r"cases\.1\.tab: Unknown tab 'smaple'. Choose from: sample"),
        ('"stages"]', '"tree"]', r"cases\.1\.panels: Unknown panel 'tree'. Choose from: strip"),
        ('"Two."', "“Two.”", "curly quotation marks"),
        ('"Two."', '\xa0"Two."', "no-break or invisible space"),
        ("\ntitle", "```toml\ntitle", "Remove the lines of backticks"),
        ('"Two."', r'"a \sum b"', "Write each backslash twice"),
        ('"Two."', r'"a \times b"', r"why: TOML reads the start of \\times"),
        ('"Look."', r'"\frac{a}{b}"', r"cases\.1\.says: TOML reads the start of \\frac"),
        (
            "max_tokens = 4",
            r'constraint = { type = "regex", pattern = "\bcat" }',
            r"recipe\.constraint\.pattern: TOML reads",
        ),
        ('logits = "cat"', 'formula = "p"', r"cases\.1\.formula: .* belongs to the lesson"),
        ("max_tokens = 4", "temperature = 0.5", r"recipe\.temperature: .* goes in the chain"),
        ('logits = "cat"', "cursor = true", r"cases\.1\.cursor: Input should be a valid integer"),
        ('logits = "cat"', 'cursor = "end"', r'cases\.1\.cursor: .* or "last"'),
        ('"cat"', '"cat"\ncursor = "last"', r"cases\.1\.cursor: A case that keeps logits"),
        ("k = 2", "k = -2", r"cases\.1\.recipe\.chain\.1\.k"),
        ('"cat"', '"../cat"', r"cases\.1\.logits"),
        ('"sample"', '"constrain"', r"cases\.1\.tab: The Constrain tab cannot show"),
        ("2 }]", "2 }]\n" + ANOTHER_CASE + 'recipe.prompt = "A dog"', r"cases\.2\.logits: Another"),
    ],
)
def test_a_mistake_is_named_by_file_and_field(write, old, new, said):
    with pytest.raises(DecodingError, match=rf"01-mine\.toml.* {said}") as raised:
        course.read_folder(write(LESSON.replace(old, new)))
    assert "after validation" not in str(raised.value)


def test_a_step_past_the_end_is_refused(write):
    status, said = record(write(LESSON + "cursor = 9"))
    assert (status, "01-mine.toml, cases.1" in said, "no step 9" in said) == (2, True, True)


@pytest.mark.parametrize("tab", ["sample", "compare", "beam", "constrain", "speculate", "score"])
def test_a_cursor_may_be_on_any_step_of_its_tab_and_no_further(host, tab):
    lesson, number = next(
        (lesson, number)
        for lesson in course.lessons().values()
        for number, case in enumerate(lesson.cases)
        if case.tab == tab and {*case.panels} & {*case.home.exhibits().texts} and not case.logits
    )
    guest = Visitor(host(), "learn")
    guest.ui.update(entering(lesson.id, number))
    steps = guest.view()["facts"]["count"]

    def opening_at(cursor):
        cases = [*lesson.cases]
        cases[number] = cases[number].model_copy(update={"cursor": cursor})
        return lesson.model_copy(update={"cases": cases})

    check_cursors(lesson)
    check_cursors(opening_at(steps - 1))
    with pytest.raises(DecodingError, match=rf"cases\.{number + 1}\.cursor: .* is {steps - 1}\."):
        check_cursors(opening_at(steps))


def test_a_cursor_is_checked_even_when_nothing_needs_recording(write):
    plain = LESSON.replace('logits = "cat"\n', "")
    assert record(write(plain + 'cursor = "last"'))[0] == 0
    status, said = record(folder := write(plain + "cursor = 4"))
    assert (status, "01-mine.toml, cases.1.cursor: There is no step 4" in said) == (2, True)
    with pytest.raises(DecodingError, match="the last one is 3"):
        course.add_lessons([folder])


def test_no_lesson_is_passed_over_for_its_name_and_every_file_is_checked(write):
    assert [*course.read_folder(write(name="01-mine.TOML"))] == ["mine"]
    write(name="02-notepad.toml.txt")
    folder = write(LESSON.replace("answer = 1", "answer = 2"), "03-wrong.toml")
    with pytest.raises(DecodingError, match=r"toml\.txt: save it as plain text.*\n.*03-wrong"):
        course.read_folder(folder)


def test_a_lesson_with_a_built_in_id_takes_its_place_and_says_so(write):
    folder, before = write(name="02-beams.toml"), len(course.lessons())
    assert "takes the place of the built-in lesson 'Beam search'" in record(folder)[1]
    assert len(course.add_lessons([folder])) == 1
    assert (course.lessons()["beams"].title, len(course.lessons())) == ("Café <b>", before)
    with pytest.raises(DecodingError, match="has the same id"):
        course.add_lessons([folder])


@pytest.mark.parametrize("tab", ["sample", "compare", "beam", "constrain", "speculate", "score"])
def test_the_file_that_a_tab_saves_is_a_lesson_on_the_same_runs(
    visit, host, write, tiny_heads, tab
):
    guest = visit(tab, prompt='The "cat"\nsat')
    assert guest.job("generate") == []
    guest.ui["cursor"] = 500  # left from a longer run; the page shows the last step
    saved = guest.export("lesson")
    assert f"cursor = {guest.view()['facts']['count'] - 1}\n" in saved["text"]
    folder = write(saved["text"], saved["name"])
    status, said = record(folder, "--heads", str(tiny_heads))
    assert status == 0, said
    course.add_lessons([folder])
    shown = course.lessons()["my-lesson"].shown(0)
    assert [each.load()[0].tokens for each in shown] == [run.trace.tokens for run in guest.runs]
    lanes = [*course.lessons()["my-lesson"].cases[0].lanes]
    assert lanes[:1] == (["Greedy"] if tab == "compare" else [])
    panels = Visitor(host(), "learn").drawn()
    assert all(panels[name] for name in course.lessons()["my-lesson"].cases[0].panels)
