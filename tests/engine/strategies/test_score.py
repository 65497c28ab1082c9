"""Scoring, against one plain pass of transformers and its own logits processors."""

import json
import math
import random

import pytest
import torch
from pydantic import ValidationError
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper
from typer.testing import CliRunner

from engine import DecodingError, Engine, Recipe, Replay, Trace, problems, scoring
from engine.cli import app
from engine.studies import Likelihood
from tests import tiny
from tests.engine.models.test_pathwise import MODELS

TEXT = "The sky is blue because the cat sat on the mat, 你好."


@torch.no_grad()
def plain_logits(trace, source=None):
    ids = torch.tensor([trace.prompt_tokens + trace.tokens])
    return (source or tiny.build())(ids).logits[0, len(trace.prompt_tokens) - 1 : -1]


def assert_equals_transformers(trace, source=None):
    logits, tokens = plain_logits(trace, source), torch.tensor(trace.tokens)[:, None]
    logprobs = logits.log_softmax(1).gather(1, tokens)[:, 0]
    assert [choice.logprob for choice in trace.choices] == pytest.approx(logprobs, abs=2e-4)
    own = logits.gather(1, tokens)
    best, worst = ((logits > own + margin).sum(1) for margin in (1e-4, -1e-4))
    assert all(best < (ranks := torch.tensor([c.rank for c in trace.choices])))
    assert all(ranks <= worst)
    assert Likelihood.of(trace).perplexity == pytest.approx(math.exp(-logprobs.mean()), rel=1e-3)


@pytest.mark.parametrize(
    "context",
    [
        {},
        {"prompt": "Hi"},
        {"prompt": "Hi", "chat": False},
        {"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]},
    ],
    ids=["no prompt", "chat", "raw", "prefill"],
)
def test_log_probabilities_and_ranks_are_those_of_transformers(engine, tiny_model, context):
    trace = engine.score(TEXT * 8, {"model": tiny_model, **context})
    assert (trace.text, trace.finish, trace.warnings) == (TEXT * 8, "stop", [])
    assert len(trace.tokens) > 128  # so that it takes several passes
    assert {each.kind for each in trace.timeline} == {"prefill"}
    assert_equals_transformers(trace)
    assert context or trace.prompt_tokens == [0]
    assert trace.verdict.possible


@pytest.mark.parametrize("kind", MODELS)
def test_a_model_that_is_scored_path_by_path_gives_them_too(tmp_path, kind):
    family, config = MODELS[kind]
    folder = tiny.save(tmp_path, family, **config)
    # The prompt reaches past the switch of rotary frequencies, so one plain pass is the oracle.
    trace = Engine("cpu").score(TEXT * 8, {"model": folder, "prompt": "Why is the sky blue?"})
    assert_equals_transformers(trace, tiny.build(family, **config))


@pytest.mark.parametrize("seed", range(6))
def test_each_token_names_the_stage_that_removes_it(engine, recipe, seed):
    chance = random.Random(seed)
    heat, k, p = chance.uniform(0.5, 2), chance.randint(3, 30), chance.uniform(0.5, 0.95)
    stages = [
        ({"type": "temperature", "value": heat}, TemperatureLogitsWarper(heat)),
        ({"type": "top_k", "k": k}, TopKLogitsWarper(k)),
        ({"type": "top_p", "p": p}, TopPLogitsWarper(p)),
    ]
    chance.shuffle(stages)
    tokens = engine.run(recipe(seed=seed, max_tokens=60)).tokens
    trace = engine.score(tokens, recipe(chain=[stage for stage, _ in stages]))
    logits, expected = plain_logits(trace), [None] * len(tokens)
    for stage, warper in stages:
        logits = warper(None, logits)
        for position, token in enumerate(tokens):
            if logits[position, token] == -math.inf:
                expected[position] = expected[position] or stage["type"]
    assert [choice.removed_by for choice in trace.choices] == expected
    probs = logits.softmax(1)[range(len(tokens)), tokens]
    assert [choice.prob for choice in trace.choices] == pytest.approx(probs, abs=1e-4)
    impossible = [position for position, cause in enumerate(expected) if cause]
    verdict = trace.verdict
    assert (verdict.possible, list(verdict.impossible)) == (False, impossible)
    assert (verdict.position, verdict.cause) == (impossible[0], expected[impossible[0]])


@pytest.mark.parametrize(
    "settings",
    [
        {"strategy": {"type": "greedy"}, "chain": [{"type": "penalties", "repetition": 1.5}]},
        {"chain": [{"type": "mirostat", "tau": 2}]},
        {"chain": [{"type": "xtc", "threshold": 0.05}, {"type": "top_k", "k": 2}]},
        {"constraint": {"type": "regex", "pattern": "[a-z ]{9}"}},
        {"strategy": {"type": "beam"}, "chain": [{"type": "top_k", "k": 3}]},
        {"stop": ["e"]},
    ],
    ids=["greedy", "mirostat", "xtc", "constraint", "beam", "stop"],
)
def test_what_some_settings_wrote_is_possible_under_them_with_any_seed(engine, recipe, settings):
    written = engine.run(recipe(max_tokens=30, **settings))
    trace = engine.score(written.tokens, recipe(seed=99, **settings))
    assert trace.verdict.possible
    same_seed = engine.score(written.tokens, written.recipe)
    assert [c.prob for c in same_seed.choices] == pytest.approx([c.prob for c in written.choices])


def test_greedy_decoding_cannot_write_the_second_best_token(engine, recipe):
    greedy = recipe(strategy={"type": "greedy"})
    written = engine.run(greedy)
    verdict = engine.score(
        [*written.tokens[:4], written.choices[4].table.tokens[1]], greedy
    ).verdict
    assert (verdict.position, verdict.cause) == (4, "greedy")
    assert verdict.message.endswith("at rank 2.")


@pytest.mark.parametrize(
    "constraint",
    [{"type": "regex", "pattern": "[a-z ]+"}, {"type": "grammar", "text": "start: /[a-z ]+/"}],
    ids=["automaton", "parser"],
)
def test_scoring_goes_on_past_a_token_that_the_constraint_refuses(engine, recipe, constraint):
    trace = engine.score(" the cat7 sat on", recipe(constraint=constraint))
    assert_equals_transformers(trace)
    assert [choice.removed_by for choice in trace.choices] == [None, None, *["mask"] * 3]
    assert (trace.verdict.impossible, trace.constraint.validity.status) == ((2,), "invalid")
    assert "Mask removed it: its character 1 is 7" in trace.verdict.message
    assert trace.obstacles[3].reason.endswith("the text has already left the constraint.")


def test_nothing_can_follow_a_stop_string_or_an_end_token(engine, recipe):
    stopped = engine.score(" the cat sat on", recipe(stop=["ca"]))
    assert (stopped.text, stopped.verdict.position) == (" the cat sat on", 2)
    ended = engine.score(" the<|im_end|> cat", recipe())
    assert (len(ended.tokens), ended.verdict.position, ended.verdict.cause) == (3, 2, "stop")
    assert engine.score(" the<|im_end|>", recipe()).verdict.possible


def test_a_text_cannot_end_in_a_stop_string_though_its_tokens_can(engine, recipe):
    trace = engine.score(" the cat", recipe(stop=["at"]))
    assert (trace.verdict.position, trace.verdict.cause) == (1, "stop")
    assert engine.score(trace.tokens, trace.recipe).verdict.possible


def test_a_text_that_the_constraint_would_go_on_with_is_unfinished(engine, recipe):
    date = recipe(constraint={"type": "regex", "pattern": "[0-9]{4}-[0-9]{2}"})
    verdict = engine.score("2024", date).verdict
    assert (verdict.possible, verdict.unfinished) == (True, True)
    assert "does not let it end here: it expects -" in verdict.message
    assert not engine.score("2024-01", date).verdict.unfinished


def test_stored_logits_give_the_verdict_of_a_new_score(engine, recipe):
    logits, other = {}, Recipe(**recipe(chain=[{"type": "min_p", "p": 0.01}], stop=["mat"]))
    trace = engine.score(TEXT, recipe(), logits)
    obstacles = dict(enumerate(Replay(trace, logits, other).obstacles()))
    found = {position: each for position, each in obstacles.items() if each}
    assert trace.verdict_from(found, other) == engine.score(TEXT, other).verdict


def test_a_scored_trace_is_saved_and_run_again(engine, tiny_model):
    trace = engine.score(TEXT, {"model": tiny_model, "chain": [{"type": "top_k", "k": 3}]})
    opened = Trace.model_validate_json(trace.model_dump_json())
    opened.check()
    assert (opened, engine.run(opened.recipe).choices) == (trace, trace.choices)
    assert opened.verdict.message in opened._repr_html_()
    assert engine.score(torch.tensor(trace.tokens), trace.recipe).choices == trace.choices


@pytest.mark.parametrize(
    ("text", "field", "said"),
    [
        ("", "text", "no text to score"),
        ([], "text", "no text to score"),
        ([1, 999], "text", "token ids run from 0 to 383"),
        ([1, -1], "text", "Expected text or token ids"),
        (None, "text", "Expected text or token ids"),
        ("z" * 256, "text", "leaves room for 255"),
    ],
)
def test_a_text_that_cannot_be_scored_names_the_cause(engine, tiny_model, text, field, said):
    with pytest.raises((DecodingError, ValidationError)) as caught:
        engine.score(text, {"model": tiny_model})
    (found,) = problems(caught.value)
    assert (found.field, said in found.message) == (field, True)


def test_a_text_may_fill_the_context_and_pass_the_length_limit(engine, tiny_model):
    assert len(engine.run(scoring("z" * 255, {"model": tiny_model, "max_tokens": 1})).tokens) == 255


def test_the_command(engine, recipe, tmp_path):
    given = recipe(chain=[{"type": "top_k", "k": 2}])
    expected = engine.score(TEXT, given)
    (tmp_path / "recipe.json").write_text(json.dumps(given))
    (tmp_path / "text.txt").write_text(f"{TEXT}\r\n", "utf-16")
    start = ["score", "--device", "cpu", "--recipe", str(tmp_path / "recipe.json")]
    result = CliRunner().invoke(app, [*start, "--file", str(tmp_path / "text.txt")])
    assert expected.verdict.message in result.stdout
    assert f"Perplexity: {Likelihood.of(expected).perplexity:,.2f}" in result.stdout
    assert "other tokens" in result.stderr
    for ids in (str(expected.tokens), f"tensor([{expected.tokens}])"):
        result = CliRunner().invoke(app, [*start, "--json", "--ids", ids])
        assert Trace.model_validate_json(result.stdout).choices == expected.choices
    result = CliRunner().invoke(app, [*start, "--ids", "1, 2.5"])
    assert (result.exit_code, "got '2.5'" in result.stderr) == (2, True)


def test_the_verdict_names_a_stage_that_pushed_the_token_under_the_cut(engine, recipe):
    (best,) = engine.run(recipe(max_tokens=1, strategy={"type": "greedy"})).tokens
    bias = {"type": "logit_bias", "bias": [{"id": best, "shift": -100}]}
    verdict = engine.score([best], recipe(chain=[bias, {"type": "top_k", "k": 5}])).verdict
    assert verdict.cause == "top_k"
    assert verdict.message.endswith("Before that, Logit bias moved it from rank 1 to 384.")


def test_a_verdict_says_that_it_leaves_out_a_strategy_that_changes_the_logits(engine, recipe):
    strategy = {"type": "guidance", "negative": "The cat", "scale": 5}
    guided = recipe(strategy=strategy, chain=[{"type": "top_k", "k": 1}])
    message = engine.score(engine.run(guided).tokens, guided).verdict.message
    assert message.startswith("With Guidance switched off, these settings could not have written")
