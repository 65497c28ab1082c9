import pytest

from playground.features.compare.editor import TASKS
from playground.features.compare.state import lane_of
from playground.ui import strategy
from tests.playground.visitor import text_of


@pytest.mark.parametrize("task", TASKS, ids=lambda task: task["title"])
def test_every_preset_runs_and_each_lane_opens_in_its_tab(visit, task):
    guest = visit("compare")
    guest.ui.update(lanes=[lane_of(each) for each in task["lanes"]])
    assert guest.job("generate") == []
    assert guest.drawn()["lanes"].count("Open lane") == len(task["lanes"])
    for number, id in enumerate(guest.ui["runs"], 1):
        guest.work["tab"] = "compare"
        guest.click("lanes", f"Open lane {number}")
        assert guest.ui["run"] == id
        assert "Run the new" not in guest.drawn()["change"]


@pytest.mark.parametrize("kind", ["backtrack", "contrastive_search", "contrastive_decoding"])
def test_sample_shows_what_each_strategy_did(visit, tiny_draft, kind):
    guest = visit("sample")
    own = {"backtrack": {"phrases": ["e", "a"]}, "contrastive_decoding": {"amateur": tiny_draft}}
    guest.ui["strategy"] = strategy.usual(kind, **own.get(kind, {}))
    assert guest.job("generate") == guest.job("force", position=1, token=40) == []
    guest.ui.update(cursor=3, rows=25)
    panels = guest.drawn()
    assert {
        "backtrack": "<del",
        "contrastive_search": "Confidence against similarity",
        "contrastive_decoding": "Expert against amateur",
    }[kind] in panels["strip"] + panels["details"]
    assert ("<select" in panels["strategy"]) == (kind == "contrastive_decoding")
    guest.runs[0].logits.clear()
    guest.job("logits")
    before, after = (each["stages"]["columns"][-1] for each in (panels, guest.drawn()))
    assert after["probs"] == pytest.approx(before["probs"], abs=1e-4)


def test_a_fault_is_put_in_its_lane(visit):
    guest = visit("compare")
    guest.ui["lanes"][1]["chain"] = [{"type": "xtc"}]
    assert guest.job("generate") == [
        ["lanes.1.chain.0", "Lane 2: XTC needs a random draw, and beam search makes none."]
    ]
    guest.ui["lanes"] *= 2
    assert "limit of 6" in guest.job("generate")[0][1]
    guest.ui.update(vary="top_p.p", values="0.5, 2")
    assert guest.job("sweep")[0][0] == "sweep"


def test_step_after_generate_adds_a_token_to_each_text(visit):
    guest = visit("compare", seed=None)
    guest.job("generate")
    before = [run.trace.tokens for run in guest.runs]
    guest.job("step")
    after = [run.trace.tokens for run in guest.runs]
    assert [len(tokens) for tokens in after] == [7] * 4
    assert [after[lane][:6] for lane in (0, 2, 3)] == [before[lane] for lane in (0, 2, 3)]
    assert "length limit" not in guest.panel("lanes")
    assert guest.panel("place") == "Token 7 of 7"


def test_a_lane_may_have_a_seed_of_its_own(visit):
    guest = visit("compare", seed=None)
    guest.ui["lanes"] = [lane_of({}), lane_of({}), lane_of({}, seed=2**40)]
    guest.job("generate")
    first, second, third = (run.trace for run in guest.runs)
    assert first.tokens == second.tokens != third.tokens
    assert f"3 Draw, seed {2**40}" in text_of(guest.panel("lanes"))


@pytest.mark.parametrize(("job", "panel"), [("sweep", "sweep-stale"), ("samples", "samples-stale")])
def test_a_study_is_marked_stale_while_the_settings_are_not_its_own(visit, job, panel):
    guest = visit("compare", max_tokens=3)
    guest.ui.update(seeds=2, count=4)
    assert guest.job(job) == []
    assert guest.drawn()[panel] == ""
    lane = guest.ui["lanes"][guest.ui["lane"]]
    changes = [(guest.recipe, "prompt", "Another"), (lane, "constraint", {"type": "json"})]
    for holder, key, value in changes:
        was, holder[key] = holder[key], value
        assert "Stale" in guest.panel(panel)
        holder[key] = was
        assert guest.panel(panel) == ""
