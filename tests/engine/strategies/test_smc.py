import itertools
import math
from collections import Counter

import numpy as np
import pytest
from pydantic import ValidationError

from engine import DecodingError, Engine, Recipe, Server, Trace, export_settings
from engine.remote import RemoteEngine
from engine.strategies import particle_tokens
from engine.strategies.smc import _resample
from tests import tiny
from tests.engine.models.mock_vllm import mock_vllm
from tests.engine.remote.test_remote_engine import Workers, untimed
from tests.engine.strategies import conditional
from tests.engine.strategies.conditional import distance, normalised


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return conditional.save_model(tmp_path_factory.mktemp("misled"))


@pytest.fixture(scope="module")
def oracle(folder):
    return conditional.Oracle(folder)


@pytest.fixture
def smc(folder):
    def make(particles=16, **changes):
        strategy = {"type": "smc", "particles": particles}
        return conditional.recipe_for(folder, **{"strategy": strategy, **changes})

    return make


def populations(trace):
    return [step.detail for step in trace.steps if step.detail]


def frequencies(traces):
    return normalised(Counter(trace.text for trace in traces))


def test_smc_converges_to_the_true_conditional_and_masking_does_not(engine, smc, oracle):
    model, masking = oracle.masses()
    true = normalised(model)

    def measured(particles, **changes):
        return frequencies(engine.run(smc(particles, seed=n, **changes)) for n in range(150))

    plain = measured(1, strategy={"type": "sample"})
    assert distance(plain, masking) < 0.1 < 0.35 < distance(plain, true)
    # Counting 150 outputs leaves about 0.05 of noise.
    assert distance(plain, true) > distance(measured(4), true) > 0.1 > distance(measured(64), true)


@pytest.mark.parametrize("prefix", ["", "t"])
def test_the_estimate_is_unbiased_even_with_few_particles(engine, smc, oracle, prefix):
    forced = tiny.tokenizer().encode(prefix)
    runs = [populations(engine.run(smc(8, seed=n, prefix=forced))) for n in range(100)]
    estimates = np.array([steps[-1].estimate for steps in runs])
    valid, error = sum(oracle.masses(forced)[0].values()), estimates.std() / math.sqrt(len(runs))
    assert abs(estimates.mean() - valid) < 3 * error < 0.6 * valid


@pytest.mark.parametrize("chain", [[], [{"type": "temperature", "value": 3}]], ids=["bare", "hot"])
def test_every_weight_is_the_product_of_the_models_legal_masses(engine, smc, oracle, chain):
    resamplings = 0
    for seed in range(6):
        steps = populations(engine.run(smc(seed=seed, chain=chain)))
        weights, texts = np.ones(16), [()] * 16
        for number, step in enumerate(steps, 1):
            parents = [each.parent for each in step.particles]
            legal = [
                1 if each.token is None else oracle.legal_mass(texts[each.parent])
                for each in step.particles
            ]
            weights, texts = weights[parents] * legal, particle_tokens(steps[:number])
            ess = weights.sum() ** 2 / (weights**2).sum()
            shares = [each.weight for each in step.particles]
            assert shares == pytest.approx(weights / weights.sum(), rel=1e-4)
            assert (step.ess, step.estimate) == pytest.approx((ess, weights.mean()), rel=1e-4)
            goes_on = any(each.status == "live" for each in step.particles)
            assert step.resampled == (goes_on and ess < 8)
            if step.resampled:
                weights, resamplings = np.full(16, weights.mean()), resamplings + 1
        for step, after in itertools.pairwise(steps):
            assert step.resampled or [each.parent for each in after.particles] == [*range(16)]
    assert resamplings


def test_resampling_copies_by_weight_and_never_a_particle_of_no_weight():
    shares = np.array([0.0, 0.5, 0.125, 0.0, 0.3, 0.075, 0.0, 0.0])
    draws = [_resample(shares, np.random.default_rng(seed)) for seed in range(500)]
    copies = np.array([np.bincount(each, minlength=8) for each in draws])
    assert copies.mean(axis=0) == pytest.approx(8 * shares, abs=0.06)
    assert not copies[:, shares == 0].any()


def families(traces):
    """After each resampling: each particle's status, and the tokens that its copies drew."""
    return [
        (parent.status, [child.token for child in after.particles if child.parent == place])
        for trace in traces
        for step, after in itertools.pairwise(populations(trace))
        if step.resampled
        for place, parent in enumerate(step.particles)
    ]


def test_finished_particles_are_resampled_too(engine, smc):
    found = families(engine.run(smc(64, seed=seed)) for seed in range(8))
    assert any(status == "finished" and len(tokens) > 1 for status, tokens in found)


def test_copies_of_a_particle_draw_independently(engine, recipe):
    rule = {"type": "regex", "pattern": "([a-z]+ [0-9])+"}
    found = families([engine.run(recipe(constraint=rule, strategy={"type": "smc"}))])
    assert any(len({*tokens}) > 1 for _, tokens in found)


def test_identical_particles_share_their_nodes_and_all_share_each_pass(engine, smc):
    trace = engine.run(smc(256), rows := {})
    steps = populations(trace)
    distinct = [len({*particle_tokens(steps[:number])}) for number in range(1, len(steps))]
    nodes = [each.nodes for each in trace.timeline if each.kind == "decode"]
    assert all(read <= most < 16 for read, most in zip(nodes, distinct, strict=True))
    assert list(particle_tokens(steps)[steps[-1].chosen]) == trace.tokens
    assert "".join(step.text for step in trace.steps) == trace.text
    assert (trace.constraint.validity.status, sorted(rows)) == (
        "valid",
        [*range(len(trace.tokens))],
    )


def test_one_particle_and_no_constraint_are_plain_sampling(engine, smc):
    for seed, rule in itertools.product(range(4), (conditional.RULE, None)):
        given = {"seed": seed, "constraint": rule, "max_tokens": 6}
        trace = engine.run(smc(1 if rule else 16, **given))
        assert trace.tokens == engine.run(smc(strategy={"type": "sample"}, **given)).tokens
        assert any("no constraint" in each for each in trace.warnings) == (rule is None)


def test_a_particle_that_the_length_limit_cuts_has_no_weight(engine, smc, oracle):
    lasts = [populations(engine.run(smc(256, seed=n, max_tokens=2)))[-1] for n in range(12)]
    cut = [each.weight for last in lasts for each in last.particles if each.status == "cut"]
    assert (bool(cut), any(cut)) == (True, False)
    assert all(last.particles[last.chosen].status == "finished" for last in lasts)
    in_time = sum(oracle.masses(longest=2)[0].values())
    assert np.mean([last.estimate for last in lasts]) == pytest.approx(in_time, rel=0.25)


def test_a_stop_string_keeps_a_weight_only_after_a_valid_text(engine, smc):
    # It leaves "a" of "at", which is valid, and nothing of "the" and "tea".
    for seed in range(5):
        trace = engine.run(smc(64, seed=seed, stop=["t"]))
        assert (trace.text, trace.constraint.validity.status) == ("a", "valid")
        assert "cut" in {each.status for each in populations(trace)[0].particles}


@pytest.mark.parametrize(
    ("changes", "finish"),
    [
        ({"max_tokens": 1}, "length"),
        ({"chain": [{"type": "logit_bias", "bias": [{"id": 2, "shift": "-inf"}]}]}, "dead_end"),
    ],
)
def test_when_every_weight_is_zero_the_trace_says_so(engine, smc, changes, finish):
    trace = engine.run(smc(**changes))
    last = populations(trace)[-1]
    assert (trace.finish, trace.constraint.validity.status) == (finish, "incomplete")
    assert (last.estimate, last.ess, last.resampled) == (0, 0, False)
    assert any("every weight is zero" in each for each in trace.warnings)
    Trace.model_validate_json(trace.model_dump_json()).check()


def test_a_trace_is_saved_whole_and_a_damaged_one_is_refused(engine, smc):
    trace = engine.run(smc())
    assert Trace.model_validate_json(trace.model_dump_json()) == trace
    damaged = trace.model_dump(mode="json")
    damaged["steps"][1]["detail"]["particles"][0]["parent"] = 16
    with pytest.raises(DecodingError, match="particles do not form lineages"):
        Trace.model_validate(damaged).check()


@pytest.mark.parametrize("lives", [(), (2,)], ids=["whole", "lost"])
def test_a_run_in_workers_is_the_run_made_here(engine, smc, lives):
    trace = RemoteEngine(Workers(*lives)).run(smc(), rows := {})
    assert untimed(trace) == untimed(engine.run(smc(), expected := {}))
    assert rows.keys() == expected.keys()


def test_a_stopped_run_keeps_its_steps_and_lanes_do_not_disturb_each_other(engine, smc):
    whole = engine.run(smc())
    with engine.stream(smc()) as stream:
        next(stream)
    assert (stream.trace.finish, populations(stream.trace)) == ("cancelled", populations(whole)[:1])
    assert engine.compare([smc(), smc(4)])[0].tokens == whole.tokens


def test_what_cannot_run_it_says_so_by_name(engine, smc, folder):
    with pytest.raises(ValidationError, match="257 particles is over the limit of 256"):
        Recipe(**smc(257))
    with mock_vllm() as vllm:
        server = Server(model=folder, url=vllm.url, name="big", top=8)
        with pytest.raises(DecodingError, match="SMC needs the whole vocabulary"):
            Engine(servers=[server]).run(smc(model="big", constraint=None))
    assert "SMC cannot be set this way." in export_settings(Recipe(**smc()), "vllm").lost
    scored = engine.score("tea", smc())
    assert scored.verdict.possible
    assert any("not by smc" in each for each in scored.warnings)
    assert not engine.score("tee", smc()).verdict.possible
