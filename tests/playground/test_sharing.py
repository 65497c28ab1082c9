import base64
import csv
import gzip
import io
import json
import zlib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from typer.testing import CliRunner

from engine import LIMITS, DecodingError
from playground import deploy
from playground.runs import store
from playground.sharing.links import Link
from tests.playground.visitor import Visitor, open_file, with_file, with_link

DATA = Path(__file__).parents[1] / "data"
TABS = ["sample", "compare", "beam", "constrain", "speculate"]


def made(page, tab):
    guest = Visitor(page, tab)
    guest.recipe.update(prompt='=1+1 "é', max_tokens=5, seed=None)
    guest.job("generate")
    guest.ui["cursor"] = 2
    return guest


@pytest.mark.parametrize("tab", TABS)
def test_a_link_and_a_trace_show_the_same_on_another_server(host, tiny_model, tab):
    guest, other = made(host(), tab), host()
    text = "lanes" if tab == "compare" else "strip"
    before = guest.drawn()

    again = with_file(other, guest.export("trace")["text"].encode("utf-16"))
    again.ui["cursor"] = 2
    panels = again.drawn()
    assert (again.tab, other.engine.loaded(tiny_model)) == (tab, None)
    assert panels["place"] == before["place"]
    assert panels[text].count("tok ") == before[text].count("tok ")

    linked = with_link(other, guest.export("link")["link"])
    assert linked.panel("place") == before["place"]
    assert linked.export("csv") == guest.export("csv")


def test_the_snippet_writes_the_text_and_the_csv_keeps_formulas_as_text(host, capsys):
    guest = made(host(), "sample")
    guest.job(
        "force",
        position=0,
        token=guest.page.engine.spec(guest.recipe["model"]).vocabulary.find("="),
    )
    assert "pip install ." in guest.export("python")["text"]
    exec(guest.export("python")["text"], {})
    assert capsys.readouterr().out == json.loads(guest.export("trace")["text"])["text"] + "\n"
    assert next(csv.DictReader(io.StringIO(guest.export("csv")["text"])))["token"] == "'="


def test_the_samples_of_version_1_open(host):
    page = host()
    guest = with_file(page, gzip.decompress((DATA / "trace-v1.json.gz").read_bytes()))
    assert guest.panel("lanes").count("Open lane") == 4
    link = Link.decoded((DATA / "link-v1.txt").read_text().strip())
    assert (link.tab, link.cursor, [r.strategy.type for r in link.recipes]) == (
        "compare",
        2,
        ["greedy", "beam", "speculative", "sample"],
    )


def test_a_bad_file_is_explained(host, monkeypatch):
    page = host()
    good = json.loads(made(page, "sample").export("trace")["text"])
    cases = {
        "Upgrade to open it": {**good, "version": 2, "new": 1},
        "do not spell its tokens": {**good, "tokens": [1]},
        "not those of its strategy": {
            **good,
            "recipe": {**good["recipe"], "strategy": {"type": "beam"}},
        },
        "At passes": {**good, "passes": "x"},
        "neither a trace": good["recipe"],
    }
    for said, given in cases.items():
        assert said in open_file(page, json.dumps(given).encode())["problems"][0][1]
    assert "not valid JSON" in open_file(page, json.dumps(good).encode()[:99])["problems"][0][1]
    assert "damaged" in page.open_file(gzip.compress(b"{}")[:-9])["problems"][0][1]
    monkeypatch.setattr("engine.LIMITS.trace_bytes", 50)
    assert "over the limit" in open_file(page, json.dumps(good).encode())["problems"][0][1]


@pytest.mark.parametrize(
    ("data", "cut", "said"),
    [
        (b'{"version": 2}', 0, "Upgrade"),
        (b'{"version": 1}', 6, "damaged"),
        (b" " * 21_000_000, 0, "too large"),
    ],
    ids=["newer", "cut", "large"],
)
def test_a_bad_link_is_explained(data, cut, said):
    text = base64.urlsafe_b64encode(zlib.compress(data)).decode()
    with pytest.raises(DecodingError, match=said):
        Link.decoded(text[: len(text) - cut])


def test_the_front_matter_agrees_with_the_requirements_and_a_dry_run_lists_the_heads():
    card = yaml.safe_load((deploy.ROOT / "README.md").read_text("utf-8").split("---")[1])
    needs = map(Requirement, (deploy.ROOT / "requirements.txt").read_text().split())
    assert card["sdk_version"] in next(each for each in needs if each.name == "gradio").specifier
    assert (card["python_version"], len(card["short_description"]) <= 60) == ("3.12", True)
    listed = CliRunner().invoke(deploy.app, ["someone/space", "--dry-run"]).stdout.split("\n")
    assert {card["app_file"], "engine/models/backends/csrc/pool.h"} <= {*listed}
    assets = [path for path in (deploy.ROOT / "assets").rglob("*") if path.is_file()]
    assets += deploy.ROOT.glob("playground/features/*/*.css")
    assert {path.relative_to(deploy.ROOT).as_posix() for path in assets} <= {*listed}


def test_a_link_keeps_sliders_that_moved_after_the_run(host):
    guest, other = made(host(), "sample"), host()
    guest.recipe["chain"][0]["value"] = 2.5
    linked = with_link(other, guest.export("link")["link"])
    assert linked.panel("stages")["columns"] == guest.panel("stages")["columns"]


def test_a_link_to_a_stepped_text_keeps_the_length_and_the_strategy(visit, host):
    guest = visit(max_tokens=40)
    for _ in range(3):
        guest.job("step")
    guest.ui.update(strategy={"type": "greedy"}, rows=25)
    linked = with_link(host(), guest.export("link")["link"])
    assert (linked.recipe, linked.trace.tokens) == (guest.recipe, guest.trace.tokens)
    assert (linked.ui["strategy"], linked.ui["rows"]) == ({"type": "greedy"}, 25)
    assert "length limit" not in linked.panel("ending")


def test_only_the_forced_token_is_marked_in_the_csv_and_in_the_opened_trace(visit, host):
    guest = visit()
    guest.job("generate")
    guest.job("force", position=2, token=40)
    guest.job("step")
    guest.job("step")
    rows = csv.DictReader(io.StringIO(guest.export("csv")["text"]))
    assert [row["forced"] == "True" for row in rows] == [position == 2 for position in range(8)]
    reader = with_file(host(), guest.export("trace")["text"].encode())
    assert reader.panel("strip") == guest.panel("strip")
    assert reader.panel("strip").count("tok forced") == 1
    assert reader.trace.first_token_seconds == guest.trace.first_token_seconds


def test_a_trace_over_the_limit_on_files_opens_again_or_is_not_saved(visit, host, monkeypatch):
    guest = visit("compare", max_tokens=20)
    guest.job("generate")
    size = len(guest.export("trace")["text"].encode())
    monkeypatch.setattr(LIMITS, "file_bytes", size * 2 // 3)
    data = guest.export("trace")["text"].encode()
    assert len(gzip.compress(data)) < LIMITS.file_bytes < len(data)
    assert len(with_file(host(), data).runs) == 4
    monkeypatch.setattr(LIMITS, "file_bytes", size // 50)
    assert "too large to open again" in guest.export("trace")["problems"][0][1]


def test_lanes_that_fit_the_cache_fit_it_again_when_opened(visit, host, monkeypatch):
    guest = visit("compare", max_tokens=40)
    guest.ui["lanes"] = [{**guest.ui["lanes"][1], "strategy": {"type": "beam", "beams": 8}}] * 3
    assert guest.job("generate") == []
    data, size = guest.export("trace")["text"].encode(), sum(map(store._trace_bytes, guest.runs))
    monkeypatch.setattr(LIMITS, "trace_bytes", size)
    reader = with_file(host(), data)
    assert [run.trace for run in reader.runs] == [run.trace for run in guest.runs]
    monkeypatch.setattr(LIMITS, "trace_bytes", size - 1)
    assert "Open fewer at a time" in open_file(host(), data)["problems"][0][1]


def test_an_opened_stepped_text_leaves_the_length_alone(visit, host):
    guest = visit()
    guest.job("step")
    guest.job("step")
    reader = with_file(host(), guest.export("trace")["text"].encode())
    assert reader.recipe["max_tokens"] == 64
    assert "length limit" not in reader.panel("ending")


def test_a_lost_trace_of_a_model_that_is_not_offered_asks_for_its_file(visit, host):
    guest = visit()
    guest.job("generate")
    trace = guest.trace.model_copy(update={"recipe": guest.trace.recipe.replace(model="a/b")})
    reader = with_file(host(), trace.model_dump_json().encode())
    reader.page = host()
    assert "open that file again" in reader.job("restore")[0][1]
