"""The comparison of libraries, against each library called directly."""

import json
from importlib import metadata

import llguidance.hf
import lmformatenforcer
import numpy as np
import outlines_core
import psutil
import pytest
import xgrammar
from llguidance import LLMatcher
from outlines_core.json_schema import build_regex_from_schema
from scipy.special import softmax

from engine import LIMITS, DecodingError, Replay, compare_backends, complete
from engine.remote import RemoteEngine
from engine.studies import THIS_RUN
from tests import tiny
from tests.engine.remote.test_remote_engine import Workers

SCHEMA = {
    "type": "object",
    "properties": {"the story": {"type": "string", "maxLength": 4}, "n": {"enum": [1, 20]}},
    "required": ["the story", "n"],
    "additionalProperties": False,
}
TEXT = '{"the story": "cat", "n": 20}'
LIGHT = ["outlines-core", "llguidance"]  # these start without torch


def by_outlines(vocabulary, tokens):
    ids = {text: [id] for id, text in enumerate(vocabulary.texts) if text}
    pattern = build_regex_from_schema(json.dumps(SCHEMA))
    index = outlines_core.Index(pattern, outlines_core.Vocabulary(tiny.END, ids))
    state = index.get_initial_state()
    for token in tokens:
        yield set(index.get_allowed_tokens(state))
        state = index.get_next_state(state, token)


def by_llguidance(vocabulary, tokens):
    tokenizer = llguidance.hf.from_tokenizer(tiny.tokenizer())
    matcher = LLMatcher(tokenizer, LLMatcher.grammar_from_json_schema(SCHEMA))
    for token in tokens:
        yield {id for id, bias in enumerate(matcher.compute_logit_bias()) if bias}
        assert matcher.consume_token(token)


def by_xgrammar(vocabulary, tokens):
    info = xgrammar.TokenizerInfo.from_huggingface(tiny.tokenizer(), stop_token_ids=[tiny.END])
    matcher = xgrammar.GrammarMatcher(xgrammar.GrammarCompiler(info).compile_json_schema(SCHEMA))
    ordinary = [id for id in range(tiny.WIDTH) if id == tiny.END or id not in vocabulary.special]
    for token in tokens:
        yield {id for id in ordinary if matcher.fork().accept_token(id)}
        assert matcher.accept_token(token)


def by_enforcer(vocabulary, tokens):
    decode = tiny.tokenizer().decode
    triples = [(id, decode([id]), False) for id in range(len(tiny.SPECIAL), tiny.WIDTH)]
    data = lmformatenforcer.TokenEnforcerTokenizerData(triples, decode, tiny.END, False, tiny.WIDTH)
    enforcer = lmformatenforcer.TokenEnforcer(data, lmformatenforcer.JsonSchemaParser(SCHEMA))
    for position in range(len(tokens)):
        yield set(enforcer.get_allowed_tokens(tokens[:position]).allowed_tokens)


ORACLES = {
    "outlines-core": by_outlines,
    "llguidance": by_llguidance,
    "xgrammar": by_xgrammar,
    "lm-format-enforcer": by_enforcer,
}


@pytest.fixture
def written(engine, recipe, vocabulary):
    """Makes the trace of a run that writes `text`."""

    def run(text=TEXT, logits=None, **rule):
        prefix = [*vocabulary.encode(text), tiny.END]
        rule = rule if "type" in rule else {"type": "json_schema", "schema": SCHEMA, **rule}
        return engine.run(recipe(constraint=rule, prefix=prefix, max_tokens=60), logits)

    return run


def test_every_count_and_disputed_token_is_that_of_the_libraries(engine, written, vocabulary):
    trace = written(logits=(rows := {}))
    found = complete(compare_backends(engine, trace, rows))
    masks = {name: list(oracle(vocabulary, trace.tokens)) for name, oracle in ORACLES.items()}
    masks[THIS_RUN] = [
        set(np.flatnonzero(outcome.columns[1] > -np.inf).tolist())
        for outcome in Replay(trace, rows, trace.recipe, vocabulary)
    ]
    for each in found.backends:
        assert (each.status, each.positions) == ("measured", len(trace.tokens))
        assert each.version == metadata.version(each.name)
        assert 0 < each.median_mask_seconds <= each.slowest_mask_seconds
        assert each.compile_seconds > 0
    assert len(found.positions) == len(trace.tokens)
    for position, here in enumerate(found.positions):
        sets, probs = {name: masks[name][position] for name in masks}, softmax(rows[position])
        disputed = set.union(*sets.values()) - set.intersection(*sets.values())
        assert here.allowed == {name: len(allowed) for name, allowed in sets.items()}
        assert here.disputed == len(disputed)
        assert here.disputed_prob == pytest.approx(probs[list(disputed)].sum(), rel=1e-4)
        assert [t.token for t in here.tokens[:8]] == sorted(disputed, key=lambda t: -probs[t])[:8]
        for each in here.tokens:
            assert set(each.allowed_by) == {name for name in sets if each.token in sets[name]}
            assert each.prob == pytest.approx(probs[each.token], rel=1e-4)
    assert sum(here.disputed > 0 for here in found.positions) > 5


def test_a_library_that_is_missing_or_refuses_the_text_leaves_the_others(
    engine, written, monkeypatch
):
    trace, version = written(TEXT.replace(" 20", "\n20"), backend="llguidance"), metadata.version
    monkeypatch.setattr(
        metadata, "version", lambda name: version("not-installed" if name == "xgrammar" else name)
    )
    found = complete(compare_backends(engine, trace, backends=[*LIGHT, "xgrammar"]))
    outlines, guidance, missing = found.backends
    assert (missing.status, missing.problem[-20:]) == ("missing", "pip install xgrammar")
    assert (guidance.status, outlines.status) == ("measured", "parted")
    assert f"refuses token {outlines.positions}, ↵," in outlines.problem
    parting, after = found.positions[outlines.positions - 1 : outlines.positions + 1]
    assert [t.allowed_by for t in parting.tokens if t.label == "↵"] == [(THIS_RUN, "llguidance")]
    assert list(after.allowed) == [THIS_RUN, "llguidance"]


def test_a_library_that_refuses_the_schema_leaves_the_others(engine, written):
    trace = written('"1.2.3.4"', schema={"type": "string", "format": "ipv4"})
    outlines, guidance = complete(compare_backends(engine, trace, backends=LIGHT)).backends
    assert (outlines.status, outlines.positions, guidance.status) == ("refused", 0, "measured")
    assert "ipv4" in outlines.problem


def test_a_library_that_runs_past_the_limits_leaves_the_others(engine, written, monkeypatch):
    trace = written("a" * 3, type="regex", pattern="(a|b)*a(a|b){2}")
    explosive = trace.recipe.replace(
        constraint={"type": "regex", "pattern": "((a|b)*a(a|b){28})?a*"}
    )
    explosive.constraint.compiled()
    monkeypatch.setattr(LIMITS, "compile_bytes", 30_000_000)
    trace = trace.model_copy(update={"recipe": explosive})
    outlines, guidance = complete(compare_backends(engine, trace, backends=LIGHT)).backends
    assert (outlines.status, guidance.status) == ("too_large", "measured")
    assert "20 s and 30 MB" in outlines.problem


def test_a_remote_engine_reads_the_text_again_for_its_probabilities(engine, written):
    trace = written("the cat", (rows := {}), type="regex", pattern="/the (cat|sky)/")
    here, there = (
        complete(compare_backends(each, trace, stored, ["llguidance"])).positions[0]
        for each, stored in ((engine, rows), (RemoteEngine(Workers()), None))
    )
    assert here.disputed == there.disputed > 0
    assert here.disputed_prob == pytest.approx(there.disputed_prob, rel=1e-4)


def test_closing_the_study_ends_its_child(engine, written):
    trace, before = written(), set(psutil.Process().children())
    study = compare_backends(engine, trace, backends=["xgrammar"])
    next(study)
    (child,) = set(psutil.Process().children()) - before
    study.close()
    assert not child.is_running()


def test_a_child_that_is_killed_is_not_blamed_on_the_schema(engine, written):
    trace, before = written(), set(psutil.Process().children())
    study = compare_backends(engine, trace, backends=["xgrammar"])
    next(study)
    (child,) = set(psutil.Process().children()) - before
    child.kill()
    (found,) = complete(study).backends
    assert (found.status, found.problem[-10:]) == ("failed", "Try again.")


def test_it_says_what_it_needs(engine, written):
    with pytest.raises(DecodingError, match="needs a JSON Schema"):
        complete(compare_backends(engine, written("a", type="ban", words=["b"])))
    with pytest.raises(DecodingError, match="Choose from: outlines-core"):
        complete(compare_backends(engine, written(), backends=["outlines"]))
