"""The Compare tab's samples, its sweep and its file of prompts."""

import base64

import pytest

from engine import LIMITS
from playground.features.compare.figures import label_sides
from tests.playground.visitor import Elements, text_of

FILE = "question,answer,reference\n<b>Sum?,12,twelve\nHalf?,2.5,a half\nCity?,Paris,Paris\n"


def upload(guest, text=FILE, file="<i>mine.csv"):
    data = base64.b64encode(text.encode()).decode()
    return guest.page.upload({"tab": "compare", "name": "prompts", "file": file, "data": data})


@pytest.fixture
def guest(visit):
    visitor = visit("compare", max_tokens=3)
    visitor.ui.update(seeds=2)
    return visitor


def test_an_uploaded_file_is_swept_on_any_server_and_scored(guest, host):
    guest.take(upload(guest))
    assert "<i>mine.csv: 3 prompts" in text_of(guest.panel("prompt-file"))
    guest.page = host()
    assert guest.job("sweep") == []
    summaries, panels = guest.ui["sweep"]["summaries"], guest.drawn()
    assert [each["runs"] for each in summaries] == [3, 3, 6, 6]
    said = text_of(panels["swept"])
    for words in (
        "Vote accuracy",
        "ROUGE-L",
        "3 prompts of <i>mine.csv",
        "18 of 18 texts were cut",
    ):
        assert words in said
    assert [trace["x"] for trace in panels["sweep"]["data"]] == [[s["seconds"]] for s in summaries]

    guest.click("sweep-axes", "chrF")
    guest.click("sweep-axes", "Tokens scored")
    points = [(*trace["x"], *trace["y"]) for trace in guest.panel("sweep")["data"]]
    assert points == [(each["scored_tokens"], each["chrf"]["mean"]) for each in summaries]
    assert guest.panel("sweep-stale") == ""

    guest.recipe["prompt"] = "A file's prompts take the place of this one"
    assert guest.panel("sweep-stale") == ""
    guest.ui["prompt_limit"] = 2
    assert "Stale" in guest.panel("sweep-stale")
    assert guest.job("sweep") == []
    assert guest.ui["sweep"]["summaries"][0]["prompts"] == 2


def test_what_is_wrong_with_a_file_or_its_options_is_said(guest, monkeypatch):
    assert "needs a header row" in upload(guest, "a,b\n1,2")["problems"][0].message
    guest.take(upload(guest))
    guest.ui["extractor"] = "last number"
    assert "'Paris', is not a number" in guest.job("sweep")[0][1]
    guest.ui["prompt_limit"] = "some"
    assert guest.job("sweep")[0][0] == "prompt_limit"
    guest.ui["prompt_limit"] = None
    guest.kept.clear()
    assert "Upload it again" in guest.job("sweep")[0][1]
    monkeypatch.setattr(LIMITS, "upload_bytes", 20)
    assert "over the limit of 20 bytes" in upload(guest)["problems"][0].message


def test_beams_are_varied_in_a_lane_that_draws_and_decimal_commas_are_understood(guest):
    guest.ui.update(vary="strategy.beams", values="1,3")
    assert guest.job("sweep") == []
    assert [each["scored_tokens"] for each in guest.ui["sweep"]["summaries"]] == [3, 7]
    assert "every setting is a beam search" in guest.panel("swept")
    guest.ui.update(vary="temperature.value", values="0,5 1,5")
    assert guest.job("sweep") == []
    assert [each["setting"][-3:] for each in guest.ui["sweep"]["summaries"]] == ["0.5", "1.5"]
    assert guest.panel("sweep")["layout"]["xaxis"]["title"]["text"] == "Diversity between seeds"


def test_a_lone_decimal_comma_gets_a_message(guest):
    guest.ui.update(vary="temperature.value", values="0,7")
    assert "For one decimal value, write 0.7." in guest.job("sweep")[0][1]
    guest.ui["values"] = "1,5"
    assert guest.job("sweep") == []
    assert "reads as two values, 1 and 5" in guest.panel("swept")
    guest.ui["values"] = "0, 7"
    assert guest.job("sweep") == []
    assert "two values" not in guest.panel("swept")


def test_a_point_has_the_same_name_in_the_plot_and_the_table(guest):
    assert guest.job("sweep") == []
    second = guest.panel("sweep")["data"][1]
    assert (second["text"], second["name"][:12]) == (["Lane 2"], "Lane 2: Beam")
    assert second["name"] in text_of(guest.panel("swept"))
    guest.ui.update(vary="strategy.beams", values="1,3,5")
    assert guest.job("sweep") == []
    assert [(*each["text"], each["name"]) for each in guest.panel("sweep")["data"]] == [
        (beams, f"strategy.beams = {beams}") for beams in "135"
    ]


def test_the_labels_of_near_points_face_outwards():
    sides = label_sides({0: 8.0, 1: 3.0, 2: 7.9})
    assert sides == {0: "bottom right", 1: "top right", 2: "top left"}


@pytest.mark.parametrize("turns", [[], ["user", "assistant"]])
def test_a_sweep_of_a_file_needs_no_prompt_in_the_header(guest, turns):
    guest.take(upload(guest))
    guest.recipe.update(prompt="", messages=[{"role": role, "content": "Hi"} for role in turns])
    assert guest.job("sweep") == []
    guest.recipe["prompt"] = "The cat"
    assert guest.panel("sweep-stale") == ""
    guest.recipe.update(prompt="", max_tokens=2)
    assert "Stale" in guest.panel("sweep-stale")


def test_an_answer_that_is_left_out_is_named_at_the_upload_and_in_the_result(guest):
    guest.take(upload(guest, '{"prompt": "A?", "answer": {"a": 1}}', "p.jsonl"))
    assert guest.job("sweep") == []
    for panel in ("prompt-file", "swept"):
        assert "was left out. It is an object" in text_of(guest.panel(panel))


def test_a_stopped_sweep_says_what_it_averaged(guest, stop_after):
    guest.ui.update(vary="temperature.value", values="1, 2", seeds=4)
    stop_after(guest, "sweep", 1 + 3 * 3 + 1)  # the prompt, three runs, and a pass of the fourth
    assert [each["runs"] for each in guest.ui["sweep"]["summaries"]] == [1, 1]
    assert "after 3 of 8 runs. Only the 1 complete round is" in guest.panel("swept")


def test_samples_that_were_cut_off_do_not_vote_and_all_can_be_read(guest):
    guest.ui["count"] = 4
    assert guest.job("samples") == []
    assert "No sample reached its end" in guest.panel("vote")
    texts = ["To add 7", "<b>Take 7", "long " * 300 + "7", "7 + 5 is 12"]
    guest.ui["samples"]["result"].update(texts=texts, cut_off=[0, 1, 2])
    panel = guest.panel("vote")
    assert "goes to “12”" in panel
    assert "3 of 4 were cut off, and do not vote" in panel
    assert [each["text"] for each in Elements(panel).found if each.get("dir")] == texts


def test_results_that_an_earlier_release_stored_still_open(guest):
    assert guest.job("samples") == guest.job("sweep") == []
    del guest.ui["samples"]["result"]["cut_off"]
    sweep = {name: guest.ui["sweep"][name] for name in ("key", "about", "caption", "csv")}
    estimate = {"mean": 0.5, "low": 0.25, "high": 0.75}
    summary = {"setting": "1 Draw", "runs": 4, "likelihood": estimate, "diversity": estimate}
    guest.ui["sweep"] = {**sweep, "summaries": [summary]}
    panels = guest.drawn()
    assert panels["sweep"]["data"][0]["x"] == [0.5]
    assert ("25.0% to 75.0%" in panels["swept"], panels["sweep-stale"]) == (True, "")
