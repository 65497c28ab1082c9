import re

import pytest

from tests.playground.visitor import Elements, Visitor, svg_of, text_of


def test_a_search_grows_by_steps_and_stays_within_its_width(visit):
    guest = visit("beam", max_tokens=32)
    guest.ui["strategy"].update(beams=8, groups=2, diversity_penalty=1)
    for count in (1, 2):
        guest.job("step")
        assert guest.drawn()["place"] == f"Step {count} of {count}"
    assert len(guest.ui["branches"]) == 2
    guest.job("generate")
    for cursor in (0, 7, 31):
        guest.ui["cursor"] = cursor
        drawing = svg_of(guest.drawn()["search"])
        assert (float(drawing.get("width")), float(drawing.get("height")) < 480) == (900, True)
    assert "Each group keeps its own best texts" in guest.panel("ranking")


def test_the_last_step_shows_the_result_even_if_it_finished_earlier(visit):
    guest = visit("beam", max_tokens=12, stop=["$"])
    guest.job("generate")
    assert len(guest.trace.tokens) < len(guest.trace.steps)
    assert re.findall(r"\nid (\d+)", guest.drawn()["strip"]) == list(map(str, guest.trace.tokens))


def test_this_step_tells_every_beam_apart_in_whole_words(page):
    guest = Visitor(page, "beam")
    for guest.ui["cursor"] in range(64):
        found = Elements(guest.panel("scores")).found
        endings = [each["text"] for each in found if each["tag"] == "bdi"]
        assert len(set(endings)) == len(endings) > 1
        assert all(
            re.match("(…·|[^…])", ending.rpartition("…")[1] + ending.rpartition("…")[2])
            for ending in endings
        )


def test_nothing_is_said_to_go_on_at_the_length_limit(page):
    guest = Visitor(page, "beam")  # its recording has hypotheses that are live at the limit
    guest.ui["cursor"] = 63
    panels = guest.drawn()
    assert "ends at the length limit" in panels["node"]
    assert "goes on" not in panels["scores"]
    assert "It reached the length limit. ◆" in panels["ranking"]


def test_a_rank_that_contradicts_its_score_is_explained(visit):
    guest = visit("beam", max_tokens=4)
    guest.ui["constraint"] = {"type": "regex", "pattern": "a|[bc]{40}"}
    guest.ui["strategy"].update(beams=16, length_penalty=2)
    guest.recipe["chain"] = []
    guest.job("generate")
    beams, table = guest.trace.beams, guest.panel("ranking")
    assert [each.finish for each in beams[:2]] == ["stop", "length"]
    assert beams[0].score < beams[1].score
    assert "ranks after every whole one" in table
    first_row = text_of(
        table.split("</tr>")[1].replace("</td>", " </td>").removeprefix("</thead><tbody><tr>")
    )
    assert first_row.split()[-2:] == ["1", "1"]  # it stays first under the other penalties


@pytest.mark.parametrize("passes", [2, 5])
def test_stopping_a_repeated_search_keeps_the_finished_one(visit, stop_after, passes):
    guest = visit("beam", max_tokens=24)
    guest.job("generate")
    before = guest.state["ui"]
    for job in ("generate", "more"):
        stop_after(guest, job, passes)
        assert guest.ui == before
