import csv
import json
from xml.etree import ElementTree

import pytest
from typer.testing import CliRunner

from engine.cli import app
from engine.studies import sweep as sweep_module


@pytest.fixture
def bench(tiny_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "p.csv").write_text("Question;Answer;Reference\nSum?;12;twelve\nHalf?;2,5;a half\n")
    (tmp_path / "city.csv").write_text("Question,Answer\nCity?,Le Mans\n")
    usual = ["bench", "--model", tiny_model, "--device", "cpu", "--max-tokens", "4"]
    return lambda *options: CliRunner().invoke(app, [*usual, *options])


def test_beams_need_no_other_flag_and_run_once(bench):
    result = bench("--sweep", "strategy.beams=1,3,5,10", "--json")
    found = json.loads(result.stdout)
    assert [(each["runs"], each["scored_tokens"]) for each in found] == [
        (8, 1 + 3 * beams) for beams in (1, 3, 5, 10)
    ]
    assert "bleu" not in found[0]
    assert "left out: Temperature 0.8, Top-p 0.9" in result.stderr


def test_the_table_the_json_and_the_summary_file_have_every_figure(bench):
    options = ["--prompts", "p.csv", "--sweep", "temperature.value=0,5 1,5", "--seeds", "1"]
    first, second = json.loads(bench(*options, "--json", "--summary-csv", "s.csv").stdout)
    assert [first["setting"], second["setting"]] == [f"temperature.value = {t}" for t in (0.5, 1.5)]
    with open("s.csv", encoding="utf-8-sig", newline="") as file:
        row = next(csv.DictReader(file))
    for name in ("accuracy", "vote_accuracy", "bleu", "chrf", "rouge_l"):
        saved = [float(row[name + end]) for end in ("", "_low", "_high")]
        assert saved == [first[name], *first[f"{name}_interval"]]
    assert (first["passes"], first["cut_off"], float(row["seconds"])) == (4, 2, first["seconds"])
    printed = bench(*options).stdout
    for words in ("Vote accuracy", "chrF", "Seconds", "(0.0% to 65.8%)", "4 of 4 texts were cut"):
        assert words in printed


def test_a_point_is_labelled_with_its_value(bench):
    options = ["--prompts", "p.csv", "--plot", "a.svg", "--cost", "scored_tokens"]
    assert "strategy.beams = 5" in bench("--sweep", "strategy.beams=1,3,5", *options).stdout
    elements = list(ElementTree.parse("a.svg").getroot())
    last = max(place for place, each in enumerate(elements) if each.get("cx"))
    assert [each.text.partition(". ")[0] for each in elements[last + 1 :]] == [
        *"135",
        *(f"strategy.beams = {beams}" for beams in "135"),
    ]


def test_a_lone_comma_between_digits_is_explained_where_it_could_be_a_decimal(bench):
    result = bench("--prompts", "p.csv", "--sweep", "temperature.value=0,5", "--json")
    assert [each["setting"][-3:] for each in json.loads(result.stdout)] == ["= 0", "= 5"]
    assert "two values, 0 and 5. For one decimal value, write 0.5." in result.stderr
    assert "write 0.9." in bench("--sweep", "top_p.p=0,9").stderr
    assert "two values" not in bench("--prompts", "p.csv", "--sweep", "top_k.k=1,5").stderr


def test_answers_that_cannot_be_used_do_not_stop_a_sweep(bench, tmp_path):
    rows = [{"prompt": "A?", "answer": answer} for answer in ("+", "??", {"value": "Bob"})]
    (tmp_path / "p.json").write_text(json.dumps(rows))
    result = bench("--prompts", "p.json", "--sweep", "top_p.p=1", "--seeds", "1")
    assert "The answer of prompt 2, '??', was left out." in result.stdout
    assert "count for the accuracies: 2 of 3." in result.stdout


def test_the_plot_shows_the_chosen_figures_and_names_stay_text(bench, tmp_path):
    lanes = {"<b>&\x01": {"strategy": {"type": "greedy"}}, "wide": {"strategy": {"type": "beam"}}}
    (tmp_path / "lanes.json").write_text(json.dumps(lanes))
    options = ["--lanes", "lanes.json", "--plot", "a.svg"]
    chosen = ["--prompts", "p.csv", "--metric", "chrf", "--cost", "scored_tokens"]
    assert bench(*options, *chosen).exit_code == 0
    elements = list(ElementTree.parse("a.svg").iter())
    texts = {e.text: e for e in elements if e.text and e.get("text-anchor") != "end"}
    assert "chrF against tokens scored" in texts
    assert any(text.startswith("Lane 1: <b>& . chrF") for text in texts)
    zero, fifteen = (float(texts[tick].get("x")) for tick in ("0", "15"))
    across = [float(each.get("cx")) for each in elements if each.get("cx")]
    assert across == pytest.approx([zero + (fifteen - zero) * n / 15 for n in (4, 13)], abs=1)
    assert bench(*options).exit_code == 0
    assert "Mean log-probability against diversity" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--sweep top_p.p=0,5,0,9", "are unclear"),
        ("--sweep top_p.p=1 --plot a.svg --metric bleu", 'needs prompts with a "reference"'),
        ("--sweep top_p.p=1 --plot a.svg --cost money", "Choose from: seconds"),
        ("--sweep top_p.p=1 --metric bleu", "go only with the --plot"),
        (
            "--sweep top_p.p=1 --prompts city.csv --extractor last_word",
            "'Le Mans', is not one word",
        ),
        ("--sweep top_p.p=1 --csv .", "cannot be written"),
        ("--summary-csv s.csv", "go only with --sweep"),
    ],
)
def test_a_wrong_option_is_refused_by_name(bench, options, words):
    result = bench(*options.split())
    assert (result.exit_code, words in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("batches", "runs", "words"),
    [(4, 2, "Only the 2 complete rounds are averaged"), (2, 0, "No round is complete")],
)
def test_ctrl_c_gives_the_complete_rounds(bench, monkeypatch, batches, runs, words):
    together, calls = sweep_module.together, []

    def interrupted(*given):
        calls.append(given)
        if len(calls) > batches:  # the first reads the prompts
            raise KeyboardInterrupt
        return together(*given)

    monkeypatch.setattr(sweep_module, "together", interrupted)
    result = bench("--prompts", "p.csv", "--sweep", "top_p.p=0.5,1", "--json", "--plot", "a.svg")
    assert [each["runs"] for each in json.loads(result.stdout)] == [runs] * 2
    assert words in result.stderr
    assert words in " ".join(each.text or "" for each in ElementTree.parse("a.svg").iter())
