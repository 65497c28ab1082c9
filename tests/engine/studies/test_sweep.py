"""What a sweep runs, and what it counts as each run's cost."""

import pytest

from engine import DecodingError, Recipe, Sweep, complete, from_processor, samples, varied
from engine.extend import Stage, Strategy
from engine.studies import assumptions, parse_values
from engine.studies import sweep as sweep_module
from engine.studies.costs import shared_seconds
from engine.studies.settings import is_deterministic

COLD, GREEDY = {"type": "temperature", "value": 0}, {"type": "greedy"}


@pytest.fixture
def base(recipe):
    return Recipe.model_validate(recipe(max_tokens=5))


@pytest.mark.parametrize(
    ("text", "values"),
    [
        *[
            (each, [0.5, 1.5])
            for each in ("0,5 1,5", "0,5; 1,5", " 0,5;1,5 ", "0.5,1.5", ".5 1.5,")
        ],
        ("0,5 1 1,5", [0.5, 1, 1.5]),
        ("0.5,1 2", [0.5, 1, 2]),
        *[(each, [1, 3, 5, 10]) for each in ("1,3,5,10", "1, 3, 5, 10", "1 3 5 10")],
        ("0,5", [0, 5]),
        ("-1,1e-3", [-1, 0.001]),
        ("true,False,never", [True, False, "never"]),
        ('["a, b"],["c"]', [["a, b"], ["c"]]),
    ],
)
def test_values_have_their_evident_meaning(text, values):
    assert parse_values(text) == values


@pytest.mark.parametrize(
    "text", ["0,5,1,5", "0,5,1", "0,5, 1,5", "0,5 1.5", "1,000 2,000", "0,05", "1, 1.0", " "]
)
def test_unclear_values_get_a_message(text):
    with pytest.raises(DecodingError, match=r"as in 0\.5, 1, 1\.5"):
        parse_values(text)


def test_varying_beams_makes_a_beam_search_without_the_samplers_of_a_draw(engine, base):
    ban = {"type": "no_repeat_ngram"}
    sampled = base.replace(chain=[{"type": "temperature"}, ban, {"type": "top_p", "p": 0.9}])
    settings = varied(sampled, "strategy.beams", [1, 3])
    searches = [base.replace(chain=[ban], strategy={"type": "beam", "beams": n}) for n in (1, 3)]
    assert list(settings.values()) == searches
    assert assumptions(sampled, "strategy.beams") == [
        "strategy.beams belongs to beam search, so every setting is a beam search.",
        "These samplers only shape a draw, and were left out: Temperature 0.8, Top-p 0.9.",
    ]
    chosen = sampled.replace(strategy={"type": "beam"})
    assert assumptions(chosen, "strategy.beams") == []
    assert varied(chosen, "strategy.beams", [2])["strategy.beams = 2"].chain == sampled.chain

    one, three = complete(Sweep(settings, ["The cat"], range(4)).run(engine)).summary()
    assert (one.runs, one.passes, one.scored_tokens) == (1, 5, 5)
    assert (three.runs, three.passes, three.scored_tokens) == (1, 5, 1 + 4 * 3)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"strategy": GREEDY, "chain": [{"type": "top_p"}]}, True),
        ({"strategy": {"type": "beam"}}, True),
        ({"strategy": {"type": "contrastive_search"}}, True),
        ({"chain": [COLD, {"type": "penalties"}]}, True),
        ({"chain": [{"type": "top_k", "k": 1}], "strategy": {"type": "backtrack"}}, True),
        ({"chain": [{"type": "xtc", "enabled": False}, COLD]}, True),
        ({}, False),
        ({"chain": [{**COLD, "enabled": False}]}, False),
        ({"strategy": GREEDY, "chain": [{"type": "xtc", "threshold": 0.001}]}, False),
        ({"chain": [{"type": "xtc", "threshold": 0.001}, COLD]}, False),
    ],
)
def test_a_recipe_is_deterministic_if_no_seed_changes_its_text(engine, base, fields, expected):
    given = base.replace(**fields)
    texts = {engine.run(given.replace(seed=seed)).text for seed in range(6)}
    assert (is_deterministic(given), len(texts) == 1) == (expected, expected)


def test_a_plug_in_is_never_taken_to_be_deterministic(base, own_registries):
    class Mine(Stage):
        type: str = "mine"

    class Search(Strategy):
        draws = False
        type: str = "search"

    processor = from_processor(lambda ids, scores: scores)
    recipes = [base.replace(strategy=GREEDY, chain=[each]) for each in (Mine(), processor)]
    assert not any(map(is_deterministic, [*recipes, base.replace(strategy=Search())]))


def test_settings_share_no_pass_and_none_pays_for_reading_the_prompts(cold, base, passes):
    settings = {"greedy": base.replace(strategy=GREEDY), "draw": base}
    sweep = complete(Sweep(settings, ["The cat sat", "A dog"], range(2)).run(cold))
    timed = passes[-3 * 5 :]  # greedy once and the draw twice, each for five tokens
    assert timed == [[1, 1]] * 15
    assert max(map(max, passes[:-15])) > 1
    assert [(row.setting, row.seed) for row in sweep.rows[::2]] == [
        ("greedy", 0),
        ("draw", 0),
        ("draw", 1),
    ]
    assert len(sweep.rows) == sweep.planned_runs == 6


@pytest.mark.parametrize("kind", ["contrastive_decoding", "speculative"])
def test_a_second_model_reads_the_prompt_beforehand_too(cold, base, tiny_draft, monkeypatch, kind):
    helper = {
        "contrastive_decoding": {"amateur": tiny_draft},
        "speculative": {"drafter": {"type": "model", "model": tiny_draft}},
    }
    recipe, traces = base.replace(strategy={"type": kind, **helper[kind]}), []
    monkeypatch.setattr(sweep_module, "metrics", lambda trace: traces.append(trace) or {})
    complete(Sweep({"first": recipe, "second": recipe}, ["The cat sat"], [0]).run(cold))
    first, second = ([(each.kind, each.nodes) for each in trace.timeline] for trace in traces)
    assert first == second


def test_the_seconds_of_a_batch_are_divided_among_the_runs_that_were_going():
    assert shared_seconds({0: 6, 1: 3, 2: 5}, 3) == {1: 1, 2: 2, 0: 3}
    assert shared_seconds({1: 3}, 3) == {1: 1}  # the others were stopped


def test_more_prompts_than_a_batch_each_get_their_own_text_with_one_seed(engine, base):
    prompts = [f"Count to {number}" for number in range(10)]
    sweep = complete(Sweep({"draw": base}, prompts, [7]).run(engine))
    alone = [engine.run(base.replace(prompt=prompt, seed=7)).text for prompt in prompts]
    assert [(row.prompt, row.text) for row in sweep.rows] == list(enumerate(alone))
    assert sweep.summary()[0].diversity is None


def test_a_prompt_takes_the_place_of_the_last_question_of_a_conversation(engine, base):
    def conversation(question):
        turns = [("user", "Hi"), ("assistant", "Yes?"), ("user", question), ("assistant", "It is")]
        return base.replace(messages=[{"role": role, "content": text} for role, text in turns])

    (row,) = complete(Sweep({"a": conversation("Why?")}, ["How?"], [1]).run(engine)).rows
    trace = engine.run(conversation("How?"))
    assert row.text == trace.text != engine.run(base.replace(prompt="How?")).text


def test_a_prompt_that_is_too_long_is_named_before_anything_runs(engine, base):
    sweep = Sweep({"draw": base}, ["Hi", "word " * 400], [0])
    with pytest.raises(DecodingError, match="Prompt 2: The prompt has"):
        complete(sweep.run(engine))
    assert sweep.rows == []


def test_samples_know_which_of_them_were_cut_off(engine, base):
    given = base.replace(stop=["e"], max_tokens=6)
    finishes = [engine.run(given.replace(seed=seed)).finish for seed in range(1, 9)]
    assert {*finishes} == {"stop", "length"}
    cut_off = complete(samples(engine, given, 8)).cut_off
    assert [*cut_off] == [place for place, finish in enumerate(finishes) if finish == "length"]
