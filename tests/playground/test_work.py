"""Nothing that a visitor has made is lost: not to a new run, a restart or an eviction."""

import json

import pytest

from engine import LIMITS, DecodingError, Recipe
from engine.extend import Stage
from engine.vocabulary import visible
from playground.features.base.branches import Branch
from playground.runs.run import SavedRun
from playground.ui import labels
from tests.playground.visitor import text_of, with_file

TABS = ["sample", "compare", "beam", "constrain", "speculate"]


def tokens(guest):
    return [run.trace.tokens for run in guest.runs]


def branches(guest):
    return [guest.kept[each["run"]]["tokens"] for each in guest.ui["branches"][1:]]


@pytest.mark.parametrize("tab", ["sample", "compare", "speculate"])
def test_stopping_a_repeated_run_keeps_the_finished_text(visit, stop_after, tab):
    guest = visit(tab, max_tokens=24)
    guest.job("generate")
    before = guest.state["ui"]
    stop_after(guest, "generate", 4)
    assert guest.ui == before
    assert {len(each) for each in tokens(guest)} == {24}


@pytest.mark.parametrize("tab", ["sample", "speculate"])
def test_write_more_stopped_at_once_keeps_the_text(visit, stop_after, tab):
    guest = visit(tab, max_tokens=24)
    guest.job("generate")
    (before,) = tokens(guest)
    stop_after(guest, "more", 1)
    assert tokens(guest)[0][:24] == before
    assert branches(guest) == tokens(guest)


def test_a_stopped_run_with_other_settings_is_a_branch_of_its_own(visit, stop_after):
    guest = visit(max_tokens=24)
    guest.job("generate")
    guest.recipe["seed"] = 8
    stop_after(guest, "generate", 4)
    assert [len(each) > 20 for each in branches(guest)] == [True, False]


def test_a_stop_string_that_cuts_a_text_leaves_the_whole_as_a_branch(visit):
    guest = visit(max_tokens=24)
    guest.job("generate")
    whole = guest.trace
    guest.recipe["stop"] = [next(char for char in whole.text[5:] if char.isascii())]
    guest.job("step")
    assert len(guest.trace.tokens) < 24
    assert branches(guest) == [whole.tokens, guest.trace.tokens]


def test_a_shorter_run_does_not_replace_a_longer_one(visit):
    guest = visit(max_tokens=12)
    guest.job("generate")
    guest.recipe["max_tokens"] = 4
    guest.job("generate")
    assert [len(each) for each in branches(guest)] == [12, 4]


def test_the_constraint_of_an_earlier_branch_can_be_seen_and_restored(visit):
    guest = visit("constrain")
    for pattern in ("a+b", "[0-9]{3}"):
        guest.ui["form"].update(type="regex", pattern=pattern)
        guest.job("generate")
    assert guest.panel("ran-with") == ""
    for panel, button in (("ran-with", "Put it back"), ("branches", "Use this branch")):
        guest.ui["form"]["pattern"] = "[0-9]{3}"
        guest.click("branches", "2a")
        assert "Regex: a+b" in text_of(guest.panel("ran-with"))
        guest.click(panel, button)
        assert guest.ui["form"]["pattern"] == "a+b"


@pytest.mark.parametrize("tab", TABS)
@pytest.mark.parametrize("jobs", [["generate"], ["step", "step"]], ids=["whole", "stepped"])
def test_after_a_restart_the_same_panels_come_back(visit, host, tab, jobs):
    guest = visit(tab, seed=None)
    for job in jobs:
        assert guest.job(job) == []
    if tab == "sample":
        guest.job("force", position=1, token=40)
    guest.ui["cursor"] = 1
    before, state = guest.drawn(), guest.state
    guest.page = host()
    assert guest.view()["missing"] == guest.page.scene_of(state).ui.run_ids
    assert guest.job("restore") == []
    after = guest.drawn()
    assert guest.state == state
    for name in {"strip", "lanes", "place", "ending", "search", "automaton", "branches"} & {
        *before
    }:
        assert text_of(after[name]) == text_of(before[name]), name


def test_a_job_rebuilds_the_run_that_it_needs(visit, host):
    guest = visit()
    guest.job("generate")
    (before,) = tokens(guest)
    guest.page = host()
    assert guest.job("step") == []
    assert (tokens(guest)[0][:6], branches(guest)) == (before, tokens(guest))


def test_an_evicted_branch_stays_in_the_list_and_is_rebuilt(host, monkeypatch, visit):
    monkeypatch.setattr(LIMITS, "trace_bytes", 200_000)
    guest = visit()
    guest.page = host()
    for guest.recipe["seed"] in range(4):
        guest.job("generate")
    guest.ui["run"] = first = guest.ui["branches"][1]["run"]
    assert guest.view()["missing"] == (first,)
    assert guest.panel("branches").count("branch-") == 5
    guest.job("restore")
    assert tokens(guest) == [guest.kept[first]["tokens"]]


def test_a_text_that_its_recipe_no_longer_gives_is_forced(visit, host):
    guest = visit()
    guest.job("generate")
    guest.kept[guest.ui["run"]]["tokens"] = kept = [40, 41, 42]
    guest.page = host()
    assert guest.job("restore") == []
    assert (tokens(guest), "your text was forced" in guest.panel("remarks")) == ([kept], True)
    assert guest.job("step") == []


def test_a_stopped_rebuild_leaves_no_part_in_the_place_of_the_whole(visit, stop_after):
    guest = visit(max_tokens=24)
    guest.job("generate")
    saved = guest.kept[guest.ui["run"]]
    guest.ui["run"] = other = "x" * 22
    guest.kept[other] = {**saved, "id": other}
    stop_after(guest, "restore", 3)
    assert guest.view()["missing"] == (other,)


def test_an_opened_file_is_rebuilt_too(visit, host):
    guest = visit()
    guest.job("generate")
    reader = with_file(host(), guest.export("trace")["text"].encode())
    reader.page = host()
    assert reader.job("restore") == []
    assert tokens(reader) == tokens(guest)


def test_a_run_that_was_not_kept_is_explained_and_generate_goes_on(visit):
    guest = visit()
    guest.ui["run"] = "y" * 22
    assert "Generate a new one" in guest.job("restore")[0][1]
    assert guest.job("generate") == guest.job("step") == []
    assert len(json.loads(guest.export("trace")["text"])["tokens"]) == 7


def test_stopping_lanes_that_have_no_seed_keeps_the_finished_ones(visit, stop_after):
    guest = visit("compare", max_tokens=24, seed=None)
    guest.ui["lanes"] = guest.ui["lanes"][:1] * 2
    guest.job("generate")
    finished = guest.ui["runs"]
    stop_after(guest, "generate", 4)
    assert guest.ui["runs"] == finished


def test_a_run_that_fails_midway_is_kept_as_far_as_it_got(visit, own_registries):
    class Fragile(Stage):
        type: str = "fragile"

        def apply(self, logits, at):
            if at.position == 3:
                raise DecodingError("It broke.")
            return logits

    guest = visit(chain=[{"type": "fragile"}])
    assert "It broke." in guest.job("generate")[0][1]
    assert (len(guest.trace.tokens), guest.view()["growing"]) == (3, False)
    assert "An error ended it here." in guest.panel("ending")
    assert "link" in guest.export("link")


def test_a_branch_is_named_by_what_tells_it_apart():
    def run(prompt, text, **more):
        return SavedRun(recipe=Recipe(prompt=prompt, **more), tokens=(1,), text=text)

    owls = run("Owls?", "I think that owls have sharp talons. They hunt.")
    assert Branch.of(run("Cats?", "I think cats purr"), [owls]).words == "I think cats purr"
    assert Branch.of(run("Owls?", "I think they hoot"), [owls]).words == "…they hoot"
    assert Branch.of(run("Owls?", owls.text[:35]), [owls]).words == "…sharp talons"
    ruled = run("Owls?", "12", constraint={"type": "regex", "pattern": "[0-9]+"})
    assert Branch.of(ruled).method == "draw, Regex [0-9]+"
    assert labels.caption(ruled.recipe)[-1] == "Constraint: Regex [0-9]+"


def test_stepped_lanes_say_that_a_search_may_change_its_text(visit):
    guest = visit("compare")
    guest.job("step")
    assert guest.panel("remarks").count("decoded afresh") == 1
    assert "Lane 2 is decoded afresh" in guest.panel("remarks")


def test_labels_leave_no_token_blank_or_out_of_order():
    assert [visible(text.encode()) for text in ("\ufe0f", "1\ufe0f")] == ["‹U+FE0F›", "1\ufe0f"]
    assert labels.left_to_right("drew \u062d (100%)") == "drew \u062d\u200e (100%)"
