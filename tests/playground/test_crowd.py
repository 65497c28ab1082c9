"""Many visitors on one page."""

import copy
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from engine import LIMITS, Engine
from engine.accounts import Claim
from playground.runs import queue
from playground.runs.shared import SharedWork
from playground.runs.task import Task
from playground.server import jobs
from playground.server.jobs import Caller
from playground.server.page import Page
from playground.ui.settings import recipe_fields
from tests.playground.visitor import Visitor, with_link


@pytest.fixture(autouse=True)
def _no_job_is_long(monkeypatch):
    monkeypatch.setattr(queue, "LONG_SECONDS", math.inf)
    monkeypatch.setattr(jobs, "_SLOWEST_SECONDS", 0.02)


@pytest.fixture
def gate(page, tiny_model, monkeypatch):
    """Passes after the first `free` wait until it is set. `passes` has the runs in each."""
    model, gate = page.engine.registry.model(tiny_model), threading.Event()
    grow, gate.passes, gate.free = model.forward, [], 0

    def waiting(requests):
        gate.passes.append(len(requests))
        assert len(gate.passes) <= gate.free or gate.wait(60)
        return grow(requests)

    monkeypatch.setattr(model, "forward", waiting)
    yield gate
    gate.set()


def arrive(page, number, until, job="generate", guest=None, **recipe):
    """A visitor's reports, once one of them has said `until`."""
    guest = guest or Visitor(page)
    guest.recipe.update({"prompt": f"Story {number}", "seed": number, "max_tokens": 30, **recipe})
    reports = guest.start(job, f"job {number}")
    next(report for report in reports if until in report["message"] + str(report["problems"]))
    return guest, reports


def alone(engine, guest, **changes):
    return engine.run({**recipe_fields(guest.recipe), **changes})


def sharers(page, count, until="Reading"):
    return [arrive(page, number, until, prompt="Ours", seed=5) for number in range(count)]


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


def test_one_visitors_long_runs_cost_another_nothing_and_are_rebuilt(tiny_model, monkeypatch):
    monkeypatch.setattr(LIMITS, "logit_bytes", 384 * 4 * 32)
    monkeypatch.setattr(LIMITS, "trace_bytes", 1_200_000)
    page = Page(Engine("cpu", models=[tiny_model]), [tiny_model])
    modest, greedy = Visitor(page), Visitor(page)
    modest.recipe.update(max_tokens=4)
    modest.job("generate")
    runs = []
    for seed in range(8):
        greedy.recipe.update(max_tokens=20, seed=seed)
        greedy.job("generate")
        runs.append(greedy.runs[0])
    assert sorted(modest.runs[0].logits) == [0, 1, 2, 3]
    assert page.store.get(runs[0].id) is None
    greedy.ui["run"], greedy.recipe["chain"] = runs[-3].id, [{"type": "top_k", "k": 2}]
    assert greedy.view()["facts"]["needs_logits"]
    greedy.job("logits")
    assert "Top-k 2" in str(greedy.panel("stages"))


def test_a_long_job_gives_its_place_to_the_next(page, gate, monkeypatch):
    monkeypatch.setattr(LIMITS, "running_jobs", 1)
    crowd = [arrive(page, *each)[1] for each in enumerate(["Reading", *["in the queue"] * 3])]
    monkeypatch.setattr(queue, "LONG_SECONDS", 0)
    for reports, said in zip(crowd[1:], ["Reading", "Reading", "number 1 in"], strict=True):
        assert any(said in report["message"] for report in reports)


def test_a_visitors_many_jobs_wait_behind_anothers_first_and_cannot_fill_the_queue(
    page, gate, monkeypatch
):
    monkeypatch.setattr(LIMITS, "running_jobs", 1)
    monkeypatch.setattr(LIMITS, "waiting_jobs", 4)
    said, caller, held = ["Reading", "number 1", "number 2", "You have 3 jobs"], Caller(), []
    for number, words in enumerate(said):
        (guest := Visitor(page)).caller = caller
        held.append(arrive(page, number, words, guest=guest))
    held.append(arrive(page, 9, "number 1 in the queue"))
    assert any("number 2" in report["message"] for report in held[1][1])


def test_a_class_of_100_with_one_recipe_costs_one_run(page, gate, engine, monkeypatch):
    monkeypatch.setattr(page, "boot", partial(copy.deepcopy, page.boot()))
    monkeypatch.setattr(jobs, "_FIRST_SECONDS", 0.001)
    monkeypatch.setattr(jobs, "_SLOWEST_SECONDS", 0.001)
    crowd = sharers(page, 100)
    gate.set()
    assert [list(reports)[-1]["problems"] for _, reports in crowd] == [[]] * 100
    assert gate.passes == [1] * 30
    logits = {}
    tokens = engine.run(recipe_fields(crowd[0][0].recipe), logits).tokens
    runs = [guest.runs[0] for guest, _ in crowd]
    assert [run.trace.tokens for run in runs] == [tokens] * 100
    assert len({run.id for run in runs}) == 100
    np.testing.assert_allclose([runs[-1].logits[n] for n in logits], [*logits.values()], atol=1e-4)


def test_a_latecomer_with_the_link_costs_no_pass_but_asking_again_runs_it_again(page, visit, gate):
    gate.set()
    lecturer = visit()
    lecturer.job("generate")
    gate.passes.clear()
    student = with_link(page, lecturer.export("link")["link"])
    assert (student.trace, len(student.runs[0].logits), gate.passes) == (lecturer.trace, 6, [])
    student.job("generate")
    assert len(gate.passes) == 6


@pytest.mark.parametrize("leaver", [0, 1])
@pytest.mark.parametrize("how", ["stop", "reload"])
def test_a_sharer_who_leaves_keeps_their_part_and_the_others_go_on(page, gate, engine, leaver, how):
    gate.free = 10
    crowd = sharers(page, 2, "Writing")
    (guest, reports), (other, goes_on) = crowd[leaver], crowd[1 - leaver]
    next(report for report in reports if len(gate.passes) == 11 and report["changes"])
    task = page.jobs.tasks[f"job {leaver}"]
    if how == "stop":
        page.jobs.stop(task.id)
        assert list(reports)[-1]["problems"] == []
    reports.close()
    assert task.ended.wait(30)
    gate.set()
    list(goes_on)
    whole = alone(engine, other).tokens
    assert (other.trace.tokens, len(gate.passes)) == (whole, 30)
    assert (guest.trace.tokens, guest.trace.finish) == (whole[:10], "cancelled")
    assert sorted(guest.runs[0].logits) == [*range(10)]


def test_work_that_all_its_sharers_have_stopped_ends_and_is_given_to_nobody(page, gate, engine):
    gate.free = 10
    crowd = sharers(page, 2, "Writing")
    for number in range(2):
        page.jobs.stop(f"job {number}")
    gate.set()
    assert max(list(reports)[-1]["steps"] for _, reports in crowd) <= 11
    late, reports = arrive(page, 9, "", prompt="Ours", seed=5)
    list(reports)
    assert late.trace.tokens == alone(engine, late).tokens


def test_shared_work_goes_in_the_place_of_the_least_served_who_waits_for_it(engine):
    shared, release = SharedWork(engine), threading.Event()
    busy, newcomer = (Task(engine, None, shared, id, Claim()) for id in "ab")
    busy.claim.account.charge(100)

    def produce(work):
        yield release.wait(60)

    with busy.running(), shared.following(busy, "same", "", produce) as work:
        with newcomer.running(), shared.following(newcomer, "same", "", produce):
            assert work.claim.account is newcomer.claim.account
        assert work.claim.account is busy.claim.account
        release.set()


def test_sharers_branch_apart(page, visit, engine):
    guests = [visit(), visit(), visit()]
    for guest in guests:
        guest.job("generate")
    shared = guests[0].trace.tokens
    for guest, token in zip(guests, (40, 41), strict=False):
        assert guest.job("force", position=2, token=token) == []
        assert guest.trace.tokens == alone(engine, guest, prefix=[*shared[:2], token]).tokens
    assert (guests[2].trace.tokens, len(guests[2].runs[0].logits)) == (shared, 6)


def test_visitors_with_no_seed_get_their_own_texts_from_one_reading(page, gate):
    crowd = [arrive(page, n, "Reading", prompt="Ours", seed=None, max_tokens=2) for n in range(4)]
    gate.set()
    traces = [list(reports) and guest.trace for guest, reports in crowd]
    assert len({trace.recipe.seed for trace in traces}) > 1
    read = len(traces[0].prompt_tokens) - 1
    assert sorted(trace.reused_tokens for trace in traces) == [0, read, read, read]


@pytest.mark.parametrize(("job", "field"), [("sweep", "sweep"), ("samples", "samples")])
def test_a_study_is_done_once_for_the_same_question(visit, gate, job, field):
    gate.set()
    first, same, other = (visit("compare", max_tokens=length) for length in (2, 2, 3))
    passes = []
    for guest in (first, same, other):
        guest.ui.update(seeds=1, count=4)
        gate.passes.clear()
        assert guest.job(job) == []
        passes.append(bool(gate.passes))
    assert passes == [True, False, True]
    assert same.ui[field]["about"] == first.ui[field]["about"]


def test_a_sharer_who_stops_a_sweep_keeps_its_finished_runs(page, visit, gate):
    gate.free = 12
    guests = [visit("compare", max_tokens=2) for _ in range(2)]
    leading, following = (guest.start("sweep", f"job {n}") for n, guest in enumerate(guests))
    next(report for report in leading if len(gate.passes) > gate.free)
    next(report for report in following if report["share"])
    page.jobs.stop("job 1")
    list(following)
    assert guests[1].ui["sweep"]["about"]
    gate.set()
    list(leading)
    assert guests[0].ui["sweep"]["about"] != guests[1].ui["sweep"]["about"]


def test_a_race_beside_other_runs_says_so_and_is_not_given_to_others(page, visit, tiny_model):
    guests = [visit("speculate", max_tokens=8) for _ in range(2)]
    for guest in guests:
        guest.job("generate")
    other = {"model": tiny_model, "prompt": "The", "chain": [{"type": "min_tokens", "n": 200}]}
    with page.engine.stream(other | {"max_tokens": 200}) as stream:
        next(stream)  # once its prompt is read, a plain run takes part in every pass
        guests[0].job("race")
    guests[1].job("race")
    assert ["Other runs shared" in guest.panel("payoff") for guest in guests] == [True, False]


def test_a_job_that_nobody_reads_makes_way_once_a_reader_waits(page, gate, engine, monkeypatch):
    monkeypatch.setattr(LIMITS, "running_jobs", 1)
    monkeypatch.setattr(jobs, "UNREAD_SECONDS", 0)
    (deaf := Visitor(page)).caller = Caller(has_unread=lambda: True)
    _, unread = arrive(page, 0, "Reading", guest=deaf)
    assert [next(unread)["problems"] for _ in range(3)] == [[]] * 3
    reader, reports = arrive(page, 1, "number 1 in the queue")
    next(reports)
    assert any("Nobody was reading" in str(report["problems"]) for report in unread)
    next(report for report in unread if page.jobs.tasks["job 0"].stopped)
    gate.set()
    assert list(unread)[-1]["steps"] <= 1
    assert list(reports)[-1]["steps"] == len(alone(engine, reader).steps)
