from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine import Engine
from engine.drafters import costs
from engine.drafters.auto.sources import CalibratedLookup, mixture
from engine.drafters.costs import Costs
from tests import tiny

LOOPING = {"prompt": "the cat sat, the cat sat", "max_tokens": 60}


def automatic(sized=True, **settings):
    return {
        "type": "speculative",
        "drafter": {"type": "auto", "sized": sized},
        "greedy": True,
        **settings,
    }


def rounds(trace):
    return [step.round for step in trace.steps if step.round]


@pytest.fixture
def priced(monkeypatch):
    def price(node, draft=0.0):
        def measure(model, trained, budget, resources):
            return Costs(tuple(1 + node * n for n in range(budget + 1)), draft)

        monkeypatch.setattr(costs, "measure", measure)

    return price


@pytest.mark.parametrize("trained", ["", "head", "eagle"])
def test_it_merges_the_best_sources_at_hand_and_keeps_the_text(
    recipe, tiny_heads, tiny_eagle, trained
):
    heads = {"": [], "head": [tiny_heads], "eagle": [tiny_heads, tiny_eagle]}[trained]
    engine = Engine("cpu", heads=heads)
    plain = engine.run(recipe(**LOOPING, strategy={"type": "greedy"}))
    for sized in (True, False):
        trace = engine.run(recipe(**LOOPING, strategy=automatic(sized, nodes=11)))
        assert trace.tokens == plain.tokens
    nodes = [node for round in rounds(trace) for node in round.nodes]
    assert {node.source.split()[0] for node in nodes} == {"lookup", "recycling", trained} - {""}
    assert trace.passes < plain.passes
    for round in rounds(trace):
        assert len({(node.parent, node.token) for node in round.nodes}) == len(round.nodes) <= 11


def test_the_more_a_node_costs_the_smaller_the_tree_down_to_none(recipe, tiny_eagle, priced):
    engine, sizes = Engine("cpu", heads=[tiny_eagle]), []
    for node in (0.001, 0.1, 1.0):
        priced(node)
        trace = engine.run(recipe(**LOOPING, strategy=automatic(nodes=16)))
        sizes.append(sum(len(round.nodes) for round in rounds(trace)) / len(rounds(trace)))
    assert sizes[0] > sizes[1] > sizes[2] == 0


@pytest.mark.parametrize("kind", ["medusa", "eagle"])
def test_trained_heads_size_their_tree_only_if_asked(recipe, tiny_heads, tiny_eagle, priced, kind):
    engine = Engine("cpu", heads=[tiny_heads, tiny_eagle])
    plain = engine.run(recipe(**LOOPING, strategy={"type": "greedy"}))

    def nodes(price, **fields):
        priced(price)
        strategy = automatic(nodes=16, drafter={"type": kind, **fields})
        trace = engine.run(recipe(**LOOPING, strategy=strategy))
        assert trace.tokens == plain.tokens
        return sum(len(round.nodes) for round in rounds(trace)) / len(rounds(trace))

    assert nodes(1.0) >= nodes(0.001, sized=True) > nodes(0.05, sized=True) > 0
    assert nodes(1.0, sized=True) == 0


def test_a_traces_recipe_grows_the_same_trees_where_costs_differ(recipe, tiny_heads, priced):
    engine = Engine("cpu", heads=[tiny_heads])
    given = recipe(**LOOPING, strategy=automatic(drafter={"type": "medusa", "sized": True}))
    priced(0.05)
    trace = engine.run(given)
    priced(1.0)
    assert rounds(engine.run(trace.recipe.model_dump(mode="json"))) == rounds(trace)
    assert rounds(engine.run(given)) != rounds(trace)


def test_a_trained_drafter_that_costs_more_than_it_saves_is_left_out(recipe, tiny_eagle, priced):
    priced(0.01, draft=1.0)
    trace = Engine("cpu", heads=[tiny_eagle]).run(recipe(**LOOPING, strategy=automatic()))
    assert {n.source for round in rounds(trace) for n in round.nodes} == {"lookup", "recycling"}


def test_where_drafts_decide_the_text_no_clock_does(engine, recipe, monkeypatch):
    monkeypatch.setattr(costs, "measure", lambda *_, **__: pytest.fail("it was timed"))
    own = recipe(**LOOPING, strategy=automatic(greedy=False, accept="ratio"))
    assert rounds(engine.run(own)) == rounds(engine.run(own))


def test_costs_are_measured_once_and_never_fall(cold, model, passes):
    first = costs.measure(model, None, 9, cold.resources)
    passes.clear()
    assert (costs.measure(model, None, 9, cold.resources), passes) == (first, [])
    assert (first.verify[0], len(first.verify)) == (1, 10)
    assert list(first.verify) == sorted(first.verify)


@given(
    st.lists(st.integers(0, 3), min_size=1, max_size=40), st.lists(st.integers(0, 3), max_size=3)
)
def test_lookups_guess_followed_the_longest_match(text, drafted):
    lookup = CalibratedLookup()
    lookup.read(text[:5], text[5:])
    for length in (12, 8, 5, 3, 2, 1):
        ending = (text + drafted)[-length:]
        followers = [
            text[at] for at in range(length, len(text)) if text[at - length : at] == ending
        ]
        if followers:
            assert [*lookup.next_tokens(drafted)] == [max(reversed(followers), key=followers.count)]
            return
    assert lookup.next_tokens(drafted) == {}


advice = st.dictionaries(st.integers(0, 5), st.floats(1e-6, 0.25), max_size=4)


@given(advice, st.dictionaries(st.integers(0, 5), st.floats(0.01, 0.99), max_size=1), advice)
def test_merged_chances_are_those_of_one_distribution(trained, echo, recycled):
    chances = [chance for chance, _ in mixture(trained, "x", echo, recycled).values()]
    assert min(chances, default=0) >= 0
    assert sum(chances) <= 1 + 1e-9


def test_heads_that_do_not_fit_are_left_out_with_a_warning(recipe, tiny_eagle, tmp_path):
    wider = tiny.save(tmp_path, hidden_size=64)
    trace = Engine("cpu", heads=[f"{wider}={tiny_eagle}"]).run(
        recipe(model=wider, strategy=automatic())
    )
    assert (trace.finish, "goes on without them" in trace.warnings[0]) == ("length", True)


@pytest.mark.parametrize(
    "drafter", [{"type": "eagle"}, {"type": "medusa"}, {"type": "auto", "sized": False}]
)
def test_no_first_guess_breaks_the_constraint(recipe, tiny_eagle, tiny_heads, drafter):
    rule = {"type": "regex", "pattern": "[a-m ]{60}"}
    trace = Engine("cpu", heads=[tiny_eagle, tiny_heads]).run(
        recipe(constraint=rule, strategy=automatic(drafter=drafter))
    )
    first = [node.p for round in rounds(trace) for node in round.nodes if node.parent == -1]
    assert min(first) > 0


def test_no_pass_is_made_while_the_scheduler_is_paused(cold, recipe, passes):
    stream = cold.stream(recipe())
    with ThreadPoolExecutor(1) as pool:
        with cold.resources.exclusive():
            finishing = pool.submit(stream.finish)
            assert (wait([finishing], 0.2).done, passes) == (set(), [])
        assert finishing.result().finish == "length"
