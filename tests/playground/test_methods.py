"""The page's side of guidance, reranking, the probes, watermarks and translation."""

import json

import pytest

from engine import Engine
from engine.remote import RemoteEngine, serve
from playground.features.base import gallery
from playground.features.base.probe import Probe
from playground.server.page import Page
from playground.ui import strategy
from tests import tiny_seq2seq
from tests.playground.visitor import Elements, Visitor, labels, text_of, with_file, with_link

RAW = {"prompt": "Why is the s", "chat": False}


def settled(guest):
    """The panels, once the browser has had the server make what they lack."""
    if guest.view()["facts"]["needs_logits"]:
        assert guest.job("logits") == []
        assert not guest.view()["facts"]["needs_logits"]
    return guest.drawn()


def generated(guest, **ui):
    guest.ui.update(ui)
    assert guest.job("generate") == []
    return guest


def boxes(html):
    return {
        each["data-key"]: each
        for each in Elements(html).found
        if "item" in each.get("class", "").split()
    }


@pytest.mark.parametrize("example", gallery.examples(), ids=lambda example: example.recording.id)
def test_each_recorded_example_shows_with_no_model(example):
    page = Page(
        engine := Engine("cpu", models=[example.recording.recipe.model]), engine.registry.offered
    )
    guest = Visitor(page)
    guest.act([action.as_json() for action in example.actions(page.host)])
    panels = guest.drawn()
    assert guest.trace.recipe == example.recording.recipe
    assert not guest.view()["facts"]["needs_logits"]
    assert ("<svg" in panels.get("probe", "")) == bool(example.side_runs)
    assert "Run the new settings" not in panels["change"]


def test_the_scale_of_guidance_is_live_and_equals_a_new_run(visit, page):
    guest = generated(visit(), strategy=strategy.usual("guidance", negative="The sea"))
    guest.ui["cursor"], run = 2, guest.ui["run"]
    settled(guest)
    guest.ui["strategy"]["scale"] = 4
    panels = guest.drawn()
    recipe = guest.trace.recipe.replace(
        strategy=guest.ui["strategy"], prefix=guest.trace.tokens[:3]
    )
    choice = page.engine.run(recipe).choices[2]
    assert panels["stages"]["columns"] == json.loads(choice.table.model_dump_json())["columns"]
    assert f"{max(choice.terms.values['guided']):#.3g}" in text_of(panels["details"])
    assert ("4 × (ln prompt" in panels["details"], guest.ui["run"]) == (True, run)
    guest.ui["strategy"]["negative"] = "The sun"
    assert "Run the new settings" in guest.drawn()["change"]


def test_the_candidates_show_at_every_token_and_stay_text(visit):
    guest = visit("constrain", max_tokens=12)
    guest.ui["form"].update(type="choice", options=["<b>a</b>", "<i>"])
    generated(guest, strategy=strategy.usual("best_of", by="mbr"))
    for guest.ui["cursor"] in (0, 2):
        found = Elements(guest.panel("details")).found
        assert sum(each.get("class") == "heat-cell" for each in found) == 16
        assert {each["text"] for each in found if each["tag"] == "bdi"} <= {"<b>a</b>", "<i>"}


@pytest.mark.parametrize("probe", ["layers", "tree", "healing"])
def test_a_probe_comes_back_after_a_restart_in_a_link_and_on_workers(visit, host, page, probe):
    guest = generated(visit(**RAW), probe=probe)
    guest.ui["cursor"] = 3
    assert "It needs the model" in guest.panel("probe-words")
    drawing = settled(guest)["probe"]
    assert "<svg" in drawing
    assert settled(with_link(host(), guest.export("link")["link"]))["probe"] == drawing
    models = page.host.models
    guest.page = Page(
        RemoteEngine(lambda order: serve(Engine("cpu"), order), models=models), models
    )
    assert guest.job("restore") == []
    assert settled(guest)["probe"] == drawing
    assert probe in Probe.registry


def test_a_click_grows_the_tree_or_takes_its_branch(visit):
    guest = generated(visit(), probe="tree")
    guest.ui["cursor"], before = 2, guest.trace.tokens[:2]
    key, box = list(boxes(settled(guest)["probe"]).items())[-1]
    guest.act(json.loads(box["data-action"]))
    grown = boxes(settled(guest)["probe"])
    assert (len(grown), sum(name.startswith(f"{key} ") for name in grown)) == (25, 12)
    guest.click("probe-words", "takes that branch")
    guest.act(json.loads(boxes(settled(guest)["probe"])[key]["data-action"]))
    taken = [int(word) for word in key.split()[1:]]
    assert guest.trace.tokens[: 2 + len(taken)] == before + taken
    assert len(guest.ui["branches"]) == 3


def test_a_probe_says_why_it_cannot_look(visit):
    guest = generated(visit(), probe="tree", strategy=strategy.usual("dola"))
    assert "DoLa replaces them" in text_of(settled(guest)["probe-words"])
    guest.ui["probe"] = "healing"
    assert "the chat template ends the prompt" in text_of(settled(guest)["probe-words"])
    guest.ui["probe"] = "layers"
    assert "chosen-layer" in settled(guest)["probe"]
    guest.ui.update(probe="tree", probe_options={"grow": "anything"})
    assert guest.view()["problems"] == []


def test_healing_is_a_part_of_the_prompt_in_links_files_and_edits(visit, host):
    guest = generated(visit(**RAW, heal=True))
    assert labels(guest.drawn()["stages"])[0] == "Model, healed"
    for other in (
        with_link(host(), guest.export("link")["link"]),
        with_file(host(), guest.export("trace")["text"].encode()),
    ):
        assert (other.recipe["heal"], other.trace.text) == (True, guest.trace.text)
    guest.ui["edit"] = "ky is"
    assert (guest.job("edit"), guest.trace.text[:5]) == ([], "ky is")
    guest.recipe["heal"] = False
    assert "Generate runs what is above" in guest.panel("remarks")


def test_score_detects_a_watermark_as_the_text_is_edited(visit, page, tiny_model):
    guest = visit(max_tokens=120, chain=[{"type": "watermark", "bias": 8}])
    text = generated(guest).trace.text
    assert any(guest.drawn()["stages"]["columns"][1]["favoured"])
    guest.click("ending", "Detect the watermark")
    panels, found = guest.drawn(), page.engine.detect(text, {"type": "watermark"}, tiny_model)
    assert f"It carries this watermark. z = {found.z:.1f}" in text_of(panels["watermark"])
    assert panels["evidence"]["data"][0]["y"] == pytest.approx(found.z_so_far, abs=1e-3)
    assert panels["marks"].count("favoured") == sum(mark == 1 for mark in found.marks)
    for guest.ui["text"], said in (
        ("The cat sat on <b>the</b> mat.", "is not found"),
        ("", "no text"),
    ):
        assert said in text_of(guest.drawn()["watermark"])
    guest.recipe["chain"] = []
    assert guest.drawn()["watermark"] == ""


def test_compare_gives_each_lanes_own_reason(visit):
    guest = visit("compare", max_tokens=20)
    kinds = ("greedy", "sample", "beam", "contrastive_search", "guidance", "best_of")
    generated(guest, lanes=[{"strategy": strategy.usual(kind)} for kind in kinds])
    searched = guest.runs[3].trace
    guest.ui["cursor"] = next(n for n, choice in enumerate(searched.choices) if choice.likelier)
    reasons = [
        each["text"] for each in Elements(guest.panel("lane-reasons")).found if each["tag"] == "li"
    ]
    expected = (
        "the likeliest",
        "at random",
        "best whole text",
        "but more like the text so far",
        "after the negative prompt",
        "highest log-probability",
    )
    assert [part in reason for part, reason in zip(expected, reasons, strict=True)] == [True] * 6


def test_an_encoder_decoder_model_works_in_every_tab(tmp_path):
    models = [tiny_seq2seq.save(tmp_path)]
    page = Page(Engine("cpu", models=models), models)
    for tab in ("sample", "compare", "beam", "constrain", "speculate", "score"):
        guest = Visitor(page, tab)
        guest.recipe.update(prompt="the cat sat", max_tokens=6)
        if tab == "constrain":
            guest.ui["form"]["type"] = "choice"
        if tab == "speculate":
            assert "need a causal model" in guest.job("generate")[0][1]
            guest.ui["drafter"] = "auto"
        if tab == "score":
            guest.ui["text"] = "the sun"
        panels = generated(guest).drawn()
        assert with_link(page, guest.export("link")["link"]).trace.tokens == guest.trace.tokens
        assert "text" in guest.export("page")
        if tab == "sample":
            assert [each["name"] for each in panels["passes"]["data"][:3]] == [
                "encode",
                "prefill",
                "decode",
            ]
