"""Jump-forward, against llguidance's and xgrammar's, and against one pass for each token."""

import json
import random

import llguidance.hf
import numpy as np
import pytest
import xgrammar
from llguidance import LLMatcher
from tokenizers import Tokenizer, decoders, models, normalizers
from transformers import PreTrainedTokenizerFast

from engine import Recipe, Replay, Trace, complete, export_settings, masking_bias, why_not
from engine.constraints import Constraint, Mask
from engine.constraints.mask import jumped_tokens
from engine.extend import Context
from engine.remote import RemoteEngine
from engine.samplers.chain import Chain
from engine.strategies.sample import Sample
from engine.vocabulary import Vocabulary
from tests import tiny
from tests.engine.remote.test_remote_engine import Workers, untimed

STORY = (
    "The sky is [a-z]{3} because the air 😊é scatters (short|long) waves of light, said the user"
)
RULE = {"type": "regex", "pattern": STORY, "jump_forward": True}
GRAMMAR = {
    "type": "grammar",
    "text": 'start: "Once upon a time " ("(" start ")" | /[a-z]/) " with a happy end"',
    "jump_forward": True,
}
MIROSTAT = [{"type": "temperature", "value": 1.3}, {"type": "mirostat"}]


class OneAtATime(Sample):
    """The same mask, with a pass for each token."""

    type: str  # with no default, so that it joins no registry

    def rounds(self, run):
        branch = yield from run.prefill(self.pick)
        while not branch.finish:
            branch.append(self.pick(branch.outcome))
            yield run.step(branch)
            yield from run.forward(branch)


def jumps(pattern, vocabulary, output=()):
    mask = Mask.of(Constraint.parse({**RULE, "pattern": pattern}))
    context = Context(output=tuple(output), vocabulary=vocabulary)
    return list(jumped_tokens(Chain.start([], context, len(vocabulary), mask)))


@pytest.fixture
def jumping(recipe):
    return lambda **changes: recipe(**{"constraint": RULE, "max_tokens": 100, **changes})


@pytest.mark.parametrize(
    "pattern",
    [
        "Tell me a story about th(e|at) [a-z]{2} and the rain",
        "(a|the) cat sat on the mat( and [a-z]+ then another wor[dk])?",
        "Hello worl[a-z], said the (user|system) [0-9] with a long story",
    ],
)
def test_the_jumped_tokens_are_llguidances_at_every_step_of_random_walks(vocabulary, pattern):
    tokenizer, chance, seen = llguidance.hf.from_tokenizer(tiny.tokenizer()), random.Random(0), 0
    for _ in range(10):
        matcher, output = LLMatcher(tokenizer, LLMatcher.grammar_from_regex(pattern)), []
        while not matcher.is_accepting() and len(output) < 60:
            expected = matcher.compute_ff_tokens()
            assert jumps(pattern, vocabulary, output) == expected
            allowed = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8))
            output += (more := expected or [int(chance.choice(allowed))])
            assert matcher.consume_tokens(more)
            seen += len(expected)
    assert seen > 30


def test_the_jumped_text_begins_xgrammars_forced_text(engine, jumping, vocabulary):
    trace = engine.run(jumping())
    info = xgrammar.TokenizerInfo(vocabulary.texts, stop_token_ids=[tiny.END])
    matcher = xgrammar.GrammarMatcher(xgrammar.GrammarCompiler(info).compile_regex(STORY))
    before_the_emoji = trace.tokens.index(vocabulary.encode("😊")[0])
    for position, token in enumerate(trace.tokens[:before_the_emoji]):
        ahead = vocabulary.written(jumps(STORY, vocabulary, trace.tokens[:position]))
        assert matcher.find_jump_forward_string().encode().startswith(ahead)
        assert bool(ahead) == (position in trace.jumped)
        assert matcher.accept_token(token)


def test_a_token_is_given_back_only_where_a_longer_legal_one_spans_the_end(vocabulary):
    assert vocabulary.find(" the") is not None
    assert jumps("The sky th[0-9]", vocabulary) == vocabulary.encode("The sky th")
    assert jumps("The sky th[e0-9]", vocabulary) == vocabulary.encode("The sky")


def test_a_special_tokens_name_is_written_as_text(engine, jumping):
    trace = engine.run(jumping(constraint={**RULE, "pattern": r"the <\|im_start\|> sky"}))
    assert (trace.text, trace.constraint.validity.status) == ("the <|im_start|> sky", "valid")


def test_sentencepiece_adds_no_space_and_falls_back_on_bytes():
    names = ["<unk>", "</s>", *(f"<0x{b:02X}>" for b in range(256)), "▁", "a", "b", "▁a", "ab"]
    ids = {name: id for id, name in enumerate(names)}
    backend = Tokenizer(models.BPE(ids, [("▁", "a"), ("a", "b")], byte_fallback=True))
    spaces = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    backend.normalizer = normalizers.Sequence(spaces)
    backend.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    vocabulary = Vocabulary(PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="</s>"))
    found = [names[token] for token in jumps("ab aé", vocabulary)]
    assert found == ["ab", "▁a", "<0xC3>", "<0xA9>"]


@pytest.mark.parametrize("rule", [RULE, GRAMMAR], ids=["regex", "grammar"])
@pytest.mark.parametrize("chain", [[], MIROSTAT], ids=["plain", "stateful"])
def test_the_records_are_those_of_one_pass_for_each_token(cold, jumping, passes, rule, chain):
    fields, rows, expected = jumping(constraint=rule, chain=chain), {}, {}
    trace = cold.run(fields, rows)
    assert trace.passes == len(passes)
    slow = cold.run({**fields, "strategy": OneAtATime(type="slow")}, expected)
    assert (trace.tokens, trace.jumped) == (slow.tokens, slow.jumped)
    assert slow.passes - trace.passes == trace.passes_saved == len(trace.jumped) > 5
    assert (slow.passes_saved, trace.constraint.validity.status) == (0, "valid")
    assert sorted(rows) == sorted(expected) == list(range(len(trace.tokens)))
    for position, (ours, theirs) in enumerate(zip(trace.choices, slow.choices, strict=True)):
        assert rows[position] == pytest.approx(expected[position], abs=1e-4)
        assert (ours.logprob, ours.prob) == pytest.approx((theirs.logprob, theirs.prob), abs=1e-4)
    assert Trace.model_validate_json(trace.model_dump_json()).jumped == trace.jumped


@pytest.mark.parametrize("strategy", ["sample", "greedy"])
def test_a_text_that_is_all_forced_takes_the_prompts_pass_alone(
    engine, jumping, vocabulary, strategy
):
    text = "Once upon a time there was a cat, and the cat sat on the mat, said the user 😊 " * 2
    rule = {"type": "choice", "options": [text], "jump_forward": True}
    trace = engine.run(jumping(constraint=rule, strategy={"type": strategy}))
    assert trace.tokens == [*vocabulary.encode(text), tiny.END]
    assert (trace.passes, trace.jumped) == (1, list(range(len(trace.tokens) - 1)))


def test_a_jump_longer_than_a_pass_holds_goes_on_in_the_next(engine, jumping):
    trace = engine.run(jumping(constraint={**RULE, "pattern": "7{200}"}, max_tokens=210))
    assert (trace.text, trace.passes, trace.passes_saved) == ("7" * 200, 2, 199)


def test_any_length_and_any_prefix_of_a_run_gives_that_run(engine, jumping):
    whole = engine.run(jumping(chain=MIROSTAT))
    for count in range(1, len(whole.tokens), 2):
        cut = engine.run(jumping(chain=MIROSTAT, max_tokens=count))
        assert (cut.tokens, cut.finish) == (whole.tokens[:count], "length")
        assert cut.passes + cut.passes_saved == count
    for count in range(1, len(whole.tokens), 7):
        onward = engine.run(jumping(chain=MIROSTAT, prefix=whole.tokens[:count]))
        assert (onward.tokens, onward.jumped) == (whole.tokens, whole.jumped)
        assert onward.passes_saved == sum(position >= count for position in whole.jumped)


def test_a_stop_string_or_a_sampler_ends_the_run_inside_a_jump(engine, jumping, vocabulary):
    stopped = engine.run(jumping(stop=[" the air"]))
    assert (stopped.finish, stopped.text[-8:]) == ("stop", " because")
    banned = [{"type": "no_repeat_ngram", "n": 1}]
    stuck = engine.run(jumping(constraint={**RULE, "pattern": "[0-9]~~~~"}, chain=banned))
    assert (stuck.finish, stuck.text[1:], stuck.jumped) == ("dead_end", "~", [1])


def test_a_prefix_may_spell_the_forced_text_otherwise(engine, jumping, vocabulary):
    letters = [vocabulary.find(letter) for letter in "The s"]
    trace = engine.run(jumping(prefix=letters))
    assert trace.tokens[:5] == letters
    assert (trace.choices[3].jumped, trace.choices[3].removed_by) == (False, "mask")
    assert trace.constraint.validity.status == "valid"


def test_replays_and_verdicts_know_that_other_spellings_are_excluded(engine, jumping, vocabulary):
    rows, recipe = {}, Recipe(**jumping())
    trace = engine.run(recipe, rows)
    replay = Replay(trace, rows, recipe, vocabulary)
    assert replay.first_change() is None
    assert "jump-forward" in why_not(replay.at(0), vocabulary.find("T"), trace.tokens[0])
    assert "expected T" in why_not(replay.at(0), vocabulary.find("x"), trace.tokens[0])

    assert engine.score(trace.tokens, recipe).verdict.possible
    letters = [vocabulary.find(letter) for letter in "The sky!"]
    verdict = engine.score(letters, recipe).verdict
    assert (verdict.position, verdict.cause, verdict.impossible[-1]) == (0, "jump_forward", 7)
    plain = recipe.replace(constraint={**RULE, "jump_forward": False})
    assert engine.score(letters, plain).verdict.impossible == (7,)


@pytest.mark.parametrize(
    ("strategy", "name"),
    [
        ({"type": "beam", "beams": 2}, "beam search"),
        ({"type": "speculative", "drafter": {"type": "lookup"}}, "speculation"),
    ],
)
def test_another_strategy_keeps_the_spelling_and_says_that_it_saves_nothing(
    engine, jumping, vocabulary, strategy, name
):
    trace = engine.run(jumping(strategy=strategy))
    assert trace.tokens[:3] == vocabulary.encode("The sky is")
    assert (trace.jumped[:3], trace.passes_saved) == ([0, 1, 2], 0)
    assert any(f"saves no passes under {name}" in warning for warning in trace.warnings)


@pytest.mark.parametrize("lives", [(), (2, 4)], ids=["whole", "lost twice"])
def test_a_worker_jumps_as_this_process_does(engine, jumping, lives):
    here = engine.run(jumping())
    there = RemoteEngine(Workers(*lives)).run(jumping())
    assert (there.tokens, there.jumped) == (here.tokens, here.jumped)
    assert lives or (untimed(there), there.passes) == (untimed(here), here.passes)


def test_the_true_conditional_counts_every_spelling_all_the_same(engine, jumping):
    rule = {"type": "choice", "options": ["the a", "the b"]}
    without, with_it = (
        complete(masking_bias(engine, jumping(constraint={**rule, "jump_forward": on}), 2, 2))
        for on in (False, True)
    )
    assert with_it.nodes == without.nodes
    assert with_it.log_valid == pytest.approx(without.log_valid, abs=1e-4)


def test_it_is_off_by_default_and_an_export_says_that_it_is_left_out(engine, jumping):
    recipe = Recipe(**jumping(constraint={"type": "regex", "pattern": STORY}))
    trace = engine.run(recipe)
    assert "jump" not in json.dumps(trace.model_dump(mode="json", exclude={"recipe", "model"}))
    assert recipe.constraint.model_dump() == {"type": "regex", "pattern": STORY}
    assert trace.passes == len(trace.tokens)
    assert "Jump-forward is left out" in str(export_settings(Recipe(**jumping()), "vllm"))
