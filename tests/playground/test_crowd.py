"""Many visitors on one page."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine import LIMITS, Engine
from playground.server.page import Page
from playground.ui.settings import recipe_fields
from tests.playground.visitor import Visitor


@pytest.fixture
def gate(page, tiny_model, monkeypatch):
    """Passes wait until it is set. `passes` holds the number of runs in each."""
    model, gate = page.engine.registry.model(tiny_model), threading.Event()
    grow, gate.passes = model.forward, []

    def waiting(requests):
        gate.passes.append(len(requests))
        assert gate.wait(60)
        return grow(requests)

    monkeypatch.setattr(model, "forward", waiting)
    yield gate
    gate.set()


def arrive(page, number, until):
    """A visitor's reports, once one of them has said `until`."""
    guest = Visitor(page)
    guest.recipe.update(prompt=f"Story {number}", seed=number, max_tokens=30)
    reports = guest.start("generate", f"job {number}")
    next(report for report in reports if until in report["message"] + str(report["problems"]))
    return guest, reports


def test_visitors_share_passes_and_each_gets_the_text_of_being_alone(page, gate, engine):
    crowd = [arrive(page, number, "Reading") for number in range(5)]
    gate.set()
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda each: list(each[1]), crowd))
    for guest, _ in crowd:
        assert guest.trace.tokens == engine.run(recipe_fields(guest.recipe)).tokens
    assert max(gate.passes) > 1


def test_the_queue_shows_places_moves_up_and_is_bounded(page, gate, monkeypatch):
    monkeypatch.setattr(LIMITS, "running_jobs", 1)
    monkeypatch.setattr(LIMITS, "waiting_jobs", 2)
    said = ["Reading", "number 1 in the queue", "number 2 in the queue", "The queue is full"]
    _, second, third, _ = crowd = [arrive(page, *each)[1] for each in enumerate(said)]
    second.close()
    assert any("number 1 in the queue" in report["message"] for report in third)
    gate.set()
    assert [list(crowd[at])[-1]["steps"] for at in (0, 2)] == [30, 30]


def test_stop_frees_the_model_within_a_pass(page, gate):
    _, reports = arrive(page, 0, "Reading")
    next(report for report in reports if gate.passes)
    threading.Timer(0.3, gate.set).start()
    page.jobs.stop("job 0")
    assert (list(reports)[-1]["problems"], len(gate.passes)) == ([], 1)


def test_a_view_names_no_run_of_another_visitor(page):
    first, second = Visitor(page), Visitor(page)
    for guest in (first, second):
        guest.recipe.update(max_tokens=2)
        guest.job("generate")
    assert len(first.ui["run"]) >= 22  # 128 random bits
    assert first.ui["run"] not in str([second.view(), second.ui, page.boot()])


def test_evicted_logits_are_rebuilt(tiny_model, monkeypatch):
    monkeypatch.setattr(LIMITS, "logit_bytes", 384 * 4 * 12)
    page = Page(Engine("cpu", models=[tiny_model]), [tiny_model])
    first, second = Visitor(page), Visitor(page)
    first.recipe.update(max_tokens=4)
    first.job("generate")
    first.recipe["chain"] = [{"type": "top_k", "k": 2}]
    before = first.view()["panels"]["stages"]
    second.recipe.update(max_tokens=20)
    second.job("generate")
    assert first.view()["facts"]["needs_logits"]
    first.job("logits")
    assert first.view()["panels"]["stages"] == before
