"""The Score tab shows what `Engine.score` gives for the settings on the page."""

import csv
import io
import json

import pytest

import playground
from engine import LIMITS
from engine.strategies import Sample
from engine.studies import Likelihood
from playground.runs import recordings
from tests import tiny
from tests.playground.visitor import Elements, Visitor, text_of, with_file, with_link

TEXT = " the sky is blue because the cat sat on the mat"


def top_k(k):
    return [{"type": "top_k", "enabled": True, "k": k}]


@pytest.fixture
def guest(visit):
    guest = visit("score", chain=top_k(200))
    guest.ui["text"] = TEXT
    assert guest.job("generate") == []
    return guest


def expected(guest, text=TEXT, **changes):
    settings = {key: guest.recipe[key] for key in ("model", "prompt", "chain", "stop", "seed")}
    return guest.page.engine.score(text, settings | changes)


def marked(guest):
    return [*map(int, guest.view(at_rest=True)["facts"]["marked"])]


def test_it_opens_on_a_recorded_text_with_its_verdict(visit, page):
    guest = visit("score")
    drawn = guest.drawn()
    assert page.engine.loaded(guest.recipe["model"]) is None
    assert "could not have written token 20, “·m”. Top-p" in text_of(drawn["verdicts"])
    assert (marked(guest), guest.ui["text"]) == ([19, 20], guest.trace.text)


def test_the_figures_are_those_of_the_engine(guest):
    trace, drawn = expected(guest), guest.drawn()
    found = Likelihood.of(trace)
    assert f"perplexity {found.perplexity:,.1f}" in text_of(drawn["texts"])
    elements = Elements(drawn["texts"]).found
    titles = [each["title"] for each in elements if each.get("class", "").startswith("tok")]
    assert [int(t.split("rank ")[1].split()[0]) for t in titles] == [c.rank for c in trace.choices]
    ranks = [choice.rank for choice in trace.choices]
    bins = [(0, 1), (1, 10), (10, 100), (100, 1000), (1000, 10**6)]
    assert list(found.ranks) == [sum(low < rank <= high for rank in ranks) for low, high in bins]
    worst = min(range(len(ranks)), key=lambda position: trace.choices[position].logprob)
    guest.click("least-likely", "Token")
    assert (guest.ui["cursor"], guest.panel("stages")["written"]) == (worst, trace.tokens[worst])
    assert guest.panel("stages")["position"] is None


@pytest.mark.parametrize(
    ("shared", "own"),
    [
        ({"chain": top_k(40)}, {}),
        ({"chain": []}, {}),
        ({"chain": [], "stop": ["cat"]}, {}),
        ({"chain": [{"type": "mirostat", "enabled": True, "tau": 4}]}, {}),
        ({"chain": []}, {"strategy": {"type": "greedy"}}),
        ({"chain": []}, {"constraint": {"type": "regex", "pattern": "[^u]*"}}),
        ({"chain": []}, {"constraint": {"type": "regex", "pattern": "[a-z ]+!"}}),
    ],
)
def test_the_verdict_follows_the_settings_with_no_new_pass(guest, shared, own):
    guest.recipe.update(shared)
    guest.ui.update(own)
    trace = expected(guest, **own)
    assert trace.verdict.message in text_of(guest.drawn()["verdicts"])
    assert marked(guest) == list(trace.verdict.impossible)
    for position, obstacle in trace.obstacles.items():
        guest.ui["cursor"] = position
        assert obstacle.reason in text_of(guest.drawn()["selected-token"])
    assert guest.drawn()["stale"] == ""


def test_two_models_read_one_text_side_by_side(guest, tiny_draft):
    guest.ui["other_model"] = tiny_draft
    assert "Stale" in guest.panel("stale")
    assert guest.job("generate") == []
    first, second = expected(guest), expected(guest, model=tiny_draft)
    assert [run.trace.choices for run in guest.runs] != [first.choices] * 2
    guest.ui["cursor"] = len(first.tokens) + 3
    drawn = guest.drawn()
    assert text_of(drawn["place"]) == f"Token 4 of {len(second.tokens)} in tiny-draft"
    assert drawn["stages"]["columns"][0]["probs"] == list(second.choices[3].table.columns[0].probs)
    guest.recipe["chain"] = top_k(9)
    verdicts = [expected(guest).verdict, expected(guest, model=tiny_draft).verdict]
    later = [len(first.tokens) + position for position in verdicts[1].impossible]
    assert marked(guest) == [*verdicts[0].impossible, *later]


def test_ids_and_a_text_with_no_prompt_are_scored(guest):
    guest.ui.update(text="[40, 41,\n42]", as_ids=True, with_prompt=False)
    assert guest.job("generate") == []
    assert (guest.trace.tokens, guest.trace.prompt_tokens) == ([40, 41, 42], [0])
    assert "read after the token <|endoftext|>" in text_of(guest.drawn()["remarks"])
    guest.ui["text"] = "40, forty"
    assert guest.job("generate") == [["text", "Token ids are whole numbers; got 'forty'."]]
    assert "Stale" in guest.drawn()["stale"]


def test_a_link_and_a_file_open_both_models_on_another_server(guest, host, tiny_draft):
    guest.ui.update(other_model=tiny_draft, with_prompt=False, colour="rank")
    guest.job("generate")
    guest.recipe["chain"] = top_k(9)
    linked = with_link(host(), guest.export("link")["link"])
    opened = with_file(host(), guest.export("trace")["text"].encode())
    for other in (linked, opened):
        assert (other.tab, other.ui["text"], other.drawn()["stale"]) == ("score", TEXT, "")
        assert [run.trace.verdict for run in other.runs] == [r.trace.verdict for r in guest.runs]
    assert linked.drawn()["verdicts"] == guest.drawn()["verdicts"]
    assert linked.drawn()["texts"] == guest.drawn()["texts"]

    opened.recipe["chain"] = top_k(9)
    assert opened.view(at_rest=True)["facts"]["needs_logits"]
    assert opened.job("logits") == []
    assert opened.drawn()["verdicts"] == guest.drawn()["verdicts"]


def test_every_export_holds_the_scores(guest, capsys):
    trace = guest.trace
    rows = list(csv.DictReader(io.StringIO(guest.export("csv")["text"])))
    assert [row["removed_by"] or None for row in rows] == [c.removed_by for c in trace.choices]
    assert "top_k" in {row["removed_by"] for row in rows}
    assert json.loads(guest.export("trace")["text"])["verdict"]["cause"] == "top_k"
    assert guest.export("page")["name"] == "run.html"
    assert TEXT in playground.show(trace).html
    exec(guest.export("python")["text"], {})
    assert trace.verdict.message in capsys.readouterr().out


def test_a_long_text_keeps_only_its_leading_logits(host, visit, monkeypatch):
    monkeypatch.setattr(LIMITS, "logit_bytes", 3 * 5 * 4 * tiny.WIDTH)
    guest = visit("score", chain=top_k(200))
    guest.page, guest.ui["text"] = host(), TEXT
    assert guest.job("generate") == []
    assert sorted(guest.runs[0].logits) == [0, 1, 2, 3, 4]
    guest.recipe["chain"] = []
    assert "could have written the first 5 tokens" in text_of(guest.drawn()["verdicts"])
    guest.ui["cursor"] = 9
    assert guest.view()["facts"]["needs_logits"]
    assert guest.job("logits") == []
    probs = expected(guest).choices[9].table.columns[0].probs
    assert guest.panel("stages")["columns"][0]["probs"][:5] == pytest.approx(probs[:5])
    guest.click("verdicts", "Judge the whole text")
    assert "could have written this text" in text_of(guest.drawn()["verdicts"])


def test_a_text_that_was_stopped_gets_no_verdict_on_the_whole(visit, stop_after):
    guest = visit("score", chain=[])
    guest.ui["text"] = "z" * 200
    stop_after(guest, "generate", 1)
    assert (guest.trace.finish, guest.trace.verdict) == ("cancelled", None)
    assert "could have written the first" in text_of(guest.drawn()["verdicts"])
    guest.recipe["chain"] = top_k(1)
    assert "Scoring was stopped after" in text_of(guest.drawn()["verdicts"])


def test_it_still_works_beside_a_plug_in_that_has_taken_its_type(host, own_registries):
    with pytest.warns(UserWarning, match="is now built in"):

        class Mine(Sample):
            title = "Mine"
            type: str = "score"

    recordings._load.cache_clear()
    guest = Visitor(host(), "score")
    assert (guest.job("generate"), guest.trace.verdict.cause) == ([], "top_p")
    guest.work["tab"] = "sample"
    guest.click("strategy", "Mine")
    assert (guest.job("generate"), type(guest.trace.recipe.strategy)) == ([], Mine)
