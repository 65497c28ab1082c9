"""Visitors who share the scheduler. The clock counts nodes, so nothing here depends on speed."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine import LIMITS, DecodingError, accounts
from engine.accounts import Claim, Withdrawn
from engine.runtime import fair_share

NODE_SECONDS = 1 / 64
ENDLESS = {"max_tokens": 200, "chain": [{"type": "min_tokens", "n": 200}]}
ANY_TEXT = {"type": "regex", "pattern": "[^~]*"}
HEAVY = {
    "beams": [{"strategy": {"type": "beam", "beams": 16}}],
    "particles": [{"strategy": {"type": "smc", "particles": 64}, "constraint": ANY_TEXT}],
    "lanes": [{"seed": seed} for seed in range(6)],
}


@pytest.fixture(autouse=True)
def clock(model, monkeypatch):
    time, forward = [0.0], model.forward

    def ticking(requests):
        time[0] += NODE_SECONDS * sum(len(request.nodes) for request in requests)
        return forward(requests)

    monkeypatch.setattr(model, "forward", ticking)
    monkeypatch.setattr(accounts, "now", lambda: time[0])
    return time


@pytest.fixture
def arrive(cold, recipe):
    """Starts a new visitor's runs."""
    streams = []

    def start(*lanes, claim=None, **changes):
        with (claim or Claim()).active():
            own = [cold.stream(recipe(**{**changes, **lane})) for lane in lanes or [{}]]
        streams.extend(own)
        return own

    yield start
    for stream in streams:
        stream.cancel()


def nodes(streams):
    return sum(each.nodes for stream in streams for each in stream.trace.timeline)


def take(stream, steps):
    for _ in range(steps):
        next(stream)


@pytest.mark.parametrize("kind", HEAVY)
def test_a_newcomer_goes_first_and_the_long_job_goes_on_as_if_alone(cold, recipe, arrive, kind):
    long = {**ENDLESS, "max_tokens": 30}
    heavy = arrive(*HEAVY[kind], **long)
    take(heavy[0], 24)
    before = nodes(heavy)
    (newcomer,) = arrive(prompt="Hi", max_tokens=8)
    written = newcomer.finish().tokens
    assert nodes(heavy) == before
    together = [stream.finish().tokens for stream in heavy]
    assert together == [cold.run(recipe(**long, **lane)).tokens for lane in HEAVY[kind]]
    assert written == cold.run(recipe(prompt="Hi", max_tokens=8)).tokens


@pytest.mark.parametrize("kind", HEAVY)
def test_many_texts_get_a_visitor_no_more_work_than_one(arrive, kind):
    heavy, plain = arrive(*HEAVY[kind], **ENDLESS), arrive(prompt="Hi", **ENDLESS)
    take(plain[0], 190)
    lead = fair_share.SLACK_SECONDS / NODE_SECONDS + 64  # the slack, and one request
    assert nodes(plain) - lead < nodes(heavy) < nodes(plain) + 1.5 * lead


def test_a_plain_run_goes_on_in_a_newcomers_passes(arrive):
    (earlier,) = arrive(**ENDLESS)
    take(earlier, 120)
    arrive(prompt="Hi", max_tokens=8)[0].finish()
    assert len(earlier.trace.tokens) == 128


def test_a_newcomers_head_start_is_bounded(arrive):
    earlier = arrive(*HEAVY["beams"], **ENDLESS)
    take(earlier[0], 60)
    later = arrive(*HEAVY["beams"], prompt="Hi", **ENDLESS)
    next(earlier[0])
    assert 100 < nodes(later) <= fair_share.HEAD_START_SECONDS / NODE_SECONDS + 16


def test_endless_newcomers_do_not_starve_a_long_job(arrive, monkeypatch):
    monkeypatch.setattr(accounts, "HALF_LIFE_SECONDS", 4.0)
    heavy = arrive(*HEAVY["beams"], **ENDLESS)
    take(heavy[0], 10)
    before = nodes(heavy)
    for number in range(30):
        arrive(prompt=f"{number} is my own", chat=False, max_tokens=8)[0].finish()
    assert nodes(heavy) > before


def test_a_job_that_is_set_aside_knows_its_place(arrive):
    claims = [Claim(), Claim()]
    for claim, seconds in zip(claims, (2, 1), strict=True):
        claim.account.charge(seconds)
        arrive(*HEAVY["beams"], claim=claim, **ENDLESS)
    next(arrive(prompt="Hi")[0])
    assert [claim.place for claim in claims] == [2, 1]


def test_a_prompt_is_read_once_for_visitors_with_their_own_seeds(arrive):
    prompt = {"prompt": "zq" * 100, "chat": False, "max_tokens": 1}
    streams = [arrive(seed=seed, **prompt)[0] for seed in (None, 1, 2, None)]
    for stream in streams:
        stream.finish()
    assert nodes(streams) == 200 + 3  # each scores the last token for itself


def test_a_turn_ends_when_a_newcomer_arrives(arrive, model, monkeypatch):
    heavy, forward, late = arrive(*HEAVY["lanes"], **ENDLESS), model.forward, []
    take(heavy[0], 20)

    def interrupted(requests):
        late.extend([] if late else arrive(prompt="Hi", max_tokens=2))
        return forward(requests)

    monkeypatch.setattr(model, "forward", interrupted)
    next(heavy[0])
    assert late[0].trace.finish == "length"


def test_a_wide_sweep_is_split_into_turns_that_all_of_its_runs_get(arrive, passes, monkeypatch):
    monkeypatch.setattr(fair_share, "NODES_ALONE", 40)
    streams = arrive(*HEAVY["beams"] * 6, **ENDLESS)
    take(streams[0], 2)
    passes.clear()
    before = [len(stream.trace.steps) for stream in streams]
    take(streams[0], 4)
    assert {sum(each) for each in passes} == {32}
    assert {len(s.trace.steps) - was for s, was in zip(streams, before, strict=True)} <= {3, 4}


def test_a_withdrawn_claim_ends_its_runs_only(arrive):
    claim = Claim()
    (gone,), (other,) = arrive(claim=claim), arrive()
    claim.withdrawn = True
    with pytest.raises(Withdrawn):
        gone.finish()
    assert other.finish().finish == "length"


def test_pauses_and_turns_alternate_and_a_pause_is_charged(cold, arrive, clock, passes):
    (stream,), claim, order = arrive(), Claim(), []

    def pause():
        with claim.active(), cold.resources.exclusive():
            order.append(len(passes))
            clock[0] += 1

    scheduler = cold._scheduler
    with ThreadPoolExecutor(5) as pool:
        with cold.resources.exclusive():
            work = [pool.submit(stream.finish), *(pool.submit(pause) for _ in range(4))]
            while (scheduler._pausing, scheduler._driving) != (4, 1):
                threading.Event().wait(0.001)
        for each in work:
            each.result()
    assert (order, claim.account.used(clock[0]) > 3) == (sorted({*order} - {0}), True)


def test_past_the_memory_limit_large_runs_take_turns_and_small_ones_go_on(
    cold, recipe, arrive, model, monkeypatch
):
    large, small = {**ENDLESS, "max_tokens": 100}, {"prompt": "Hi", "chat": False, "max_tokens": 4}
    alone = [cold.run(recipe(seed=seed, **large)).tokens for seed in range(4)]
    monkeypatch.setattr(LIMITS, "running_bytes", model.new_cache().bytes_for(500))
    streams = [arrive(seed=seed, **large)[0] for seed in range(4)]
    take(streams[0], 5)
    assert [bool(stream.trace.timeline) for stream in streams] == [True, True, False, False]
    assert arrive(**small)[0].finish().finish == "length"
    assert not streams[0].trace.finish
    assert [stream.finish().tokens for stream in streams] == alone


def test_past_the_memory_limit_only_one_search_grows(cold, arrive, monkeypatch):
    searches = [arrive(*HEAVY["beams"], prompt=str(n), **ENDLESS) for n in range(3)]
    take(searches[0][0], 4)
    monkeypatch.setattr(LIMITS, "running_bytes", 1)
    before = [nodes(each) for each in searches]
    cold._scheduler.drive(lambda: sum(map(nodes, searches)) > sum(before) + 200)
    assert sum(nodes(each) > was for each, was in zip(searches, before, strict=True)) == 1


def test_a_search_that_outgrows_its_limit_is_ended_and_keeps_only_its_steps(
    arrive, model, monkeypatch
):
    monkeypatch.setattr(LIMITS, "search_tokens", 150)
    (search,), (plain,) = arrive(*HEAVY["particles"], **ENDLESS), arrive(**ENDLESS)
    monkeypatch.setattr(LIMITS, "prefix_bytes", model.new_cache().bytes_for(150))
    next(search)
    tree = weakref.ref(search._job.run.tree)
    with pytest.raises(DecodingError, match="more than the limit of 150 tokens"):
        search.finish()
    assert search.trace.steps
    assert tree() is None
    assert len(plain.finish().tokens) == 200
