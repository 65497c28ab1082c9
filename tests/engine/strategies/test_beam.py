import itertools
import re

import pytest
import torch
from pydantic import ValidationError

from engine import DecodingError, Trace
from tests import tiny


def beam(**settings):
    return {"type": "beam", **settings}


@pytest.fixture(scope="module")
def ending(tmp_path_factory):
    """A model with several end tokens that are often likely, so that beams finish at every
    length.
    """
    ends = [tiny.END, *range(260, 384, 9)]
    return tiny.save(tmp_path_factory.mktemp("ending"), eos_token_id=ends), tiny.build(), ends


@pytest.mark.parametrize("early_stopping", [False, True, "never"])
@pytest.mark.parametrize("length_penalty", [-0.5, 0, 1, 2])
def test_sequences_and_scores_are_those_of_transformers(
    engine, recipe, ending, early_stopping, length_penalty
):
    name, model, ends = ending
    settings = {"length_penalty": length_penalty, "early_stopping": early_stopping}
    for beams, prompt in ((2, "The cat"), (3, "Why?"), (5, "Once upon a time")):
        trace = engine.run(
            recipe(model=name, prompt=prompt, max_tokens=14, strategy=beam(beams=beams, **settings))
        )
        ids = torch.tensor([trace.prompt_tokens])
        theirs = model.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            num_beams=beams,
            num_return_sequences=beams,
            max_new_tokens=14,
            eos_token_id=ends,
            return_dict_in_generate=True,
            output_scores=True,
            **settings,
        )
        for ours, tokens in zip(
            trace.beams, theirs.sequences[:, ids.shape[1] :].tolist(), strict=True
        ):
            assert list(ours.tokens) == tokens[: len(ours.tokens)]
        assert [each.score for each in trace.beams] == pytest.approx(
            theirs.sequences_scores.tolist(), rel=1e-4
        )
        assert len(trace.steps) == trace.passes == len(theirs.scores)
        assert (
            trace.tokens
            == list(trace.beams[0].tokens)
            == [choice.token for choice in trace.choices]
        )
        assert "".join(step.text for step in trace.steps) == trace.text


@pytest.mark.parametrize("length_penalty", [0, 1])
def test_a_wide_beam_finds_the_brute_force_optimum(engine, recipe, length_penalty):
    allowed = [tiny.END, 70, 71]
    chain = [
        {
            "type": "logit_bias",
            "bias": [{"id": t, "shift": "-inf"} for t in range(tiny.WIDTH) if t not in allowed],
        }
    ]
    strategy = beam(beams=16, length_penalty=length_penalty, early_stopping="never")
    trace, model = engine.run(recipe(chain=chain, max_tokens=4, strategy=strategy)), tiny.build()

    @torch.no_grad()
    def score(tokens):
        rows = (
            model(torch.tensor([trace.prompt_tokens + list(tokens)]))
            .logits[0, -len(tokens) - 1 : -1, allowed]
            .log_softmax(1)
        )
        return (
            sum(float(row[allowed.index(t)]) for row, t in zip(rows, tokens, strict=True))
            / len(tokens) ** length_penalty
        )

    bodies = (body for n in range(4) for body in itertools.product(allowed[1:], repeat=n))
    best = max(
        ((*body, last) for body in bodies for last in (allowed if len(body) == 3 else allowed[:1])),
        key=score,
    )
    assert (trace.beams[0].tokens, trace.beams[0].score) == (
        best,
        pytest.approx(score(best), abs=1e-4),
    )


def test_temperature_acts_on_each_step_and_not_on_the_sum(engine, recipe):
    trace = engine.run(
        recipe(chain=[{"type": "temperature", "value": 0.2}], max_tokens=40, strategy=beam(beams=3))
    )
    assert trace.beams[0].running == pytest.approx(
        sum(torch.tensor([c.prob for c in trace.choices]).log().tolist()), abs=1e-3
    )


def test_groups_avoid_each_other_and_leave_the_first_alone(engine, recipe):
    trace = engine.run(recipe(strategy=beam(beams=6, groups=3, diversity_penalty=100)))
    alone = engine.run(recipe(strategy=beam(beams=2)))
    assert {each.tokens for each in alone.beams} <= {each.tokens for each in trace.beams}
    for step in trace.steps[:-1]:
        taken = [
            {h.token for h in step.search.hypotheses if (h.group, h.status) == (g, "live")}
            for g in range(3)
        ]
        assert sum(map(len, taken)) == len(set.union(*taken))


def test_a_pruned_hypothesis_lies_under_its_cut_off_and_gives_its_cache_back(engine, recipe):
    trace = engine.run(
        recipe(max_tokens=200, chain=[{"type": "min_tokens", "n": 200}], strategy=beam())
    )
    assert Trace.model_validate_json(trace.model_dump_json()) == trace
    by_id = {h.id: h for step in trace.steps for h in step.search.hypotheses}
    assert all(h.running <= h.cutoff for h in by_id.values() if h.status == "pruned")
    needed = {h.id for h in trace.steps[-2].search.hypotheses if h.status == "live"}
    for id in sorted(by_id, reverse=True):
        needed |= {by_id[id].parent} - {0} if id in needed else set()
    slot = trace.timeline[0].cache_bytes / len(trace.prompt_tokens)
    assert trace.timeline[-1].cache_bytes / slot == len(trace.prompt_tokens) + len(needed) < 600


def test_beams_keep_to_a_constraint(engine, recipe):
    trace = engine.run(
        recipe(constraint={"type": "regex", "pattern": "[a-z]{2,5} (sky|sea)"}, strategy=beam())
    )
    assert len(trace.beams) == 4
    assert all(re.fullmatch("[a-z]{2,5} (sky|sea)", each.text) for each in trace.beams)
    stuck = [{"type": "min_tokens", "n": 9}]
    assert (
        engine.run(
            recipe(constraint={"type": "choice", "options": ["ab"]}, chain=stuck, strategy=beam())
        ).finish
        == "dead_end"
    )


@pytest.mark.parametrize("kind", ["beam", "contrastive_search"])
def test_a_stage_that_needs_a_draw_is_refused(engine, recipe, kind):
    with pytest.raises(DecodingError, match="XTC needs a random draw"):
        engine.plan(recipe(chain=[{"type": "xtc"}], strategy={"type": kind}))


@pytest.mark.parametrize(
    ("settings", "said"),
    [({"beams": 17}, "limit of 16"), ({"groups": 3}, "4 beams cannot be shared")],
)
def test_bad_settings_are_named(engine, recipe, settings, said):
    with pytest.raises(ValidationError, match=said):
        engine.plan(recipe(strategy=beam(**settings)))


def test_groups_differ_at_the_last_token_too_and_warn_with_no_penalty(engine, recipe):
    trace = engine.run(recipe(max_tokens=1, strategy=beam(groups=4, diversity_penalty=50)))
    assert (len({each.tokens for each in trace.beams}), trace.warnings) == (4, [])
    assert "same texts" in engine.run(recipe(strategy=beam(groups=2))).warnings[0]


def test_a_search_that_runs_out_of_length_says_so_though_its_pool_holds_only_whole_texts(
    engine, recipe
):
    rule = {"type": "regex", "pattern": "[a-z]+"}
    strategy = beam(beams=2, early_stopping="never", length_penalty=2)
    traces = [
        engine.run(recipe(prompt=prompt, max_tokens=12, constraint=rule, strategy=strategy))
        for prompt in ("The cat", "Why?", "Once upon a time", "a", "b")
    ]
    endings = {trace.steps[-1].search.ending for trace in traces if len(trace.steps) == 12}
    assert endings == {"It reached the length limit."}
