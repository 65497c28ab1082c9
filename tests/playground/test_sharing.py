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

from engine import DecodingError, Engine
from playground import deploy
from playground.page import Page
from playground.sharing.links import Link
from tests.playground.visitor import Visitor, following

DATA = Path(__file__).parents[1] / "data"
TABS = ["sample", "compare", "beam", "constrain", "speculate"]


@pytest.fixture
def host(tiny_model, tiny_heads):
    return lambda: Page(Engine("cpu", models=[tiny_model], heads=[tiny_heads]), [tiny_model])


def made(page, tab):
    guest = Visitor(page, tab)
    guest.recipe.update(prompt='=1+1 "é', max_tokens=5, seed=None)
    guest.job("generate")
    guest.ui["cursor"] = 2
    return guest


def exported(guest, kind):
    return guest.page.export({**guest.state, "kind": kind})


def opened(page, data):
    return page.open_file(base64.b64encode(data).decode())


@pytest.mark.parametrize("tab", TABS)
def test_a_link_and_a_trace_show_the_same_on_another_server(host, tiny_model, tab):
    guest, other = made(host(), tab), host()
    text = "lanes" if tab == "compare" else "strip"
    before = guest.view()["panels"]

    again = following(
        other, opened(other, exported(guest, "trace")["text"].encode("utf-16"))["action"]
    )
    again.ui["cursor"] = 2
    reply = again.view()
    assert (again.state["tab"], reply["problems"], other.engine.loaded(tiny_model)) == (
        tab,
        [],
        None,
    )
    assert reply["panels"]["place"] == before["place"]
    assert reply["panels"][text]["html"].count("tok ") == before[text]["html"].count("tok ")

    *_, last = other.job(
        {**Visitor(other).state, "id": "a", "name": "link", "text": exported(guest, "link")["link"]}
    )
    linked = following(other, last["action"])
    assert linked.view()["panels"]["place"] == before["place"]
    assert exported(linked, "csv") == exported(guest, "csv")


def test_the_snippet_writes_the_text_and_the_csv_keeps_formulas_as_text(host, capsys):
    guest = made(host(), "sample")
    guest.job(
        "force",
        position=0,
        token=guest.page.engine.spec(guest.recipe["model"]).vocabulary.find("="),
    )
    assert "pip install ." in exported(guest, "python")["text"]
    exec(exported(guest, "python")["text"], {})
    assert capsys.readouterr().out == json.loads(exported(guest, "trace")["text"])["text"] + "\n"
    assert next(csv.DictReader(io.StringIO(exported(guest, "csv")["text"])))["token"] == "'="


def test_the_samples_of_version_1_open(host):
    page = host()
    guest = following(
        page, opened(page, gzip.decompress((DATA / "trace-v1.json.gz").read_bytes()))["action"]
    )
    assert guest.view()["panels"]["lanes"]["html"].count("Open lane") == 4
    link = Link.decoded((DATA / "link-v1.txt").read_text().strip())
    assert (link.tab, link.cursor, [r.strategy.type for r in link.recipes]) == (
        "compare",
        2,
        ["greedy", "beam", "speculative", "sample"],
    )


def test_a_bad_file_is_explained(host, monkeypatch):
    page = host()
    good = json.loads(exported(made(page, "sample"), "trace")["text"])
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
        assert said in opened(page, json.dumps(given).encode())["problems"][0][1]
    assert "not valid JSON" in opened(page, json.dumps(good).encode()[:99])["problems"][0][1]
    monkeypatch.setattr("engine.LIMITS.file_bytes", 50)
    assert "over the limit" in opened(page, json.dumps(good).encode())["problems"][0][1]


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
    assert {card["app_file"], "engine/models/backends/kernel.c"} <= {*listed}
    assets = [path for path in (deploy.ROOT / "assets").rglob("*") if path.is_file()]
    assert {path.relative_to(deploy.ROOT).as_posix() for path in assets} <= {*listed}


def test_a_link_keeps_sliders_that_moved_after_the_run(host):
    guest, other = made(host(), "sample"), host()
    guest.recipe["chain"][0]["value"] = 2.5
    link = {"id": "a", "name": "link", "text": exported(guest, "link")["link"]}
    linked = following(other, list(other.job({**Visitor(other).state, **link}))[-1]["action"])
    assert linked.view()["panels"]["stages"]["figure"] == guest.view()["panels"]["stages"]["figure"]
