"""`from_processor`, judged by transformers' `generate` with the same processors."""

import threading

import pytest
import torch
import transformers
from pydantic import ValidationError

from engine import (
    DecodingError,
    Recipe,
    Replay,
    apply_chain,
    export_settings,
    from_processor,
    varied,
    why_not,
)
from engine.remote import RemoteEngine
from tests import tiny
from tests.engine.remote.test_remote_engine import Workers

GREEDY = {"type": "greedy"}


class Counting(transformers.LogitsProcessor):
    """Favours a token that depends on how often it has been called."""

    def __init__(self):
        self.calls = torch.zeros((), dtype=torch.long)

    def __call__(self, input_ids, scores):
        self.calls += 1
        scores[:, 280 + self.calls] += 6
        return scores


class Locked(Counting):
    def __init__(self):
        super().__init__()
        self.lock = threading.Lock()


def counting_in_a_closure():
    inner = Counting()
    return lambda input_ids, scores: inner(input_ids, scores)


def synthid():
    settings = {"ngram_len": 3, "keys": [1, 2, 3], "context_history_size": 16}
    table = {"sampling_table_size": 256, "sampling_table_seed": 0}
    return transformers.SynthIDTextWatermarkLogitsProcessor(**settings, **table, device="cpu")


PROCESSORS = {
    "repetition": lambda: transformers.RepetitionPenaltyLogitsProcessor(1.8),
    "bad words": lambda: transformers.NoBadWordsLogitsProcessor([[t] for t in range(260, 330)]),
    "watermark": lambda: transformers.WatermarkLogitsProcessor(tiny.WIDTH, "cpu", bias=4.0),
    "synthid": synthid,
    "guidance": lambda: transformers.UnbatchedClassifierFreeGuidanceLogitsProcessor(
        3, tiny.build()
    ),
    "list": lambda: transformers.LogitsProcessorList(
        [Counting(), transformers.TopKLogitsWarper(3)]
    ),
    "counting": Counting,
    "locked": Locked,
    "closure": counting_in_a_closure,
}


@pytest.mark.parametrize("name", PROCESSORS)
def test_it_writes_what_generate_writes(engine, recipe, name):
    trace = engine.run(recipe(chain=[from_processor(PROCESSORS[name]())], strategy=GREEDY))
    made = PROCESSORS[name]()
    expected = tiny.build().generate(
        torch.tensor([trace.prompt_tokens]),
        max_new_tokens=12,
        logits_processor=made if isinstance(made, list) else [made],
    )
    assert trace.tokens == expected[0, len(trace.prompt_tokens) :].tolist()
    assert trace.tokens != engine.run(recipe(strategy=GREEDY)).tokens


@pytest.mark.parametrize(
    "way",
    [
        {"type": "beam"},
        {"type": "backtrack", "phrases": ["e"]},
        {"type": "speculative", "drafter": {"type": "auto", "sized": False}},
    ],
    ids=lambda way: way["type"],
)
def test_state_follows_each_branch(engine, recipe, way):
    start = len(engine.plan(recipe()).start.chain.context.prompt)

    def by_length(input_ids, scores):
        scores[:, 281 + input_ids.shape[1] - start] += 6
        return scores

    stages = (from_processor(Counting()), from_processor(by_length, stateless=True))
    counted, expected = (engine.run(recipe(chain=[stage], strategy=way)) for stage in stages)
    assert counted.tokens == expected.tokens
    assert [c.prob for c in counted.choices] == pytest.approx([c.prob for c in expected.choices])


def test_runs_repeat_and_replay_and_the_processor_is_left_unchanged(engine, recipe):
    processor, rows = Counting(), {}
    counted = recipe(chain=[from_processor(processor), {"type": "top_k", "k": 1}])
    trace = engine.run(counted, rows)
    assert [each.tokens for each in engine.compare([counted] * 2)] == [trace.tokens] * 2
    assert Replay(trace, rows, trace.recipe).at(7).token == trace.tokens[7]
    assert engine.run(counted | {"prefix": trace.tokens[:5]}).tokens == trace.tokens
    assert processor.calls == 0


def test_it_counts_a_forced_token_that_it_had_removed(engine, recipe):
    both = transformers.LogitsProcessorList([Counting(), transformers.TopKLogitsWarper(1)])
    rows = {}
    trace = engine.run(recipe(chain=[from_processor(both)], prefix=[1, 1]), rows)
    assert trace.choices[0].prob == 0
    rows[2][283] += 6
    assert trace.tokens[2] == rows[2].argmax()


@pytest.mark.parametrize(
    ("make", "why"), [(Locked, "cannot be copied"), (counting_in_a_closure, "keeps state outside")]
)
def test_state_that_cannot_be_copied_cannot_follow_a_branch(engine, recipe, make, why):
    with pytest.raises(DecodingError, match=f"cannot follow a branch, because it {why}"):
        engine.run(recipe(chain=[from_processor(make())], strategy={"type": "beam"}))


def test_it_cannot_bring_back_a_masked_token(engine, recipe):
    chain = [from_processor(transformers.InfNanRemoveLogitsProcessor())]
    trace = engine.run(recipe(chain=chain, constraint={"type": "regex", "pattern": "[0-9]{5}"}))
    assert [column.kept for column in trace.choices[0].table.columns] == [tiny.WIDTH, 10, 10]


def test_it_cannot_be_saved_or_sent_and_says_so(engine, recipe):
    own = Recipe(**recipe(chain=[from_processor(Counting())]))
    trace = engine.run(own)
    for save in (
        own.model_dump_json,
        trace.model_dump_json,
        lambda: trace.model_dump(mode="json"),
        lambda: RemoteEngine(Workers()).run(own),
    ):
        with pytest.raises(DecodingError, match="Counting is a Python object"):
            save()
    assert "Counting would not run." in export_settings(own, "vllm").lost
    assert varied(own, "top_k.k", [3])["top_k.k = 3"].chain[0] is own.chain[0]
    assert trace.choices[0].table.columns[1].label == "Counting"


def test_it_explains_a_removal_and_keeps_the_other_logits_exact():
    outcome = apply_chain(
        [from_processor(transformers.TopKLogitsWarper(2), "Mine")], [0.1, 0.2, 0.3]
    )
    assert outcome.logits.tolist() == [float("-inf"), 0.2, 0.3]
    assert why_not(outcome, 0, 2).startswith("Mine removed it")


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: from_processor(Counting), "Give an instance"),
        (lambda: from_processor(lambda ids, scores: scores[0]), r"shape \(1, 2\)"),
        (lambda: from_processor(lambda ids, scores: 1 / 0), "failed: ZeroDivisionError"),
        (lambda: from_processor(lambda ids, scores: scores * torch.nan), "NaN"),
        (Counting, "Wrap a LogitsProcessor in from_processor"),
    ],
)
def test_a_mistake_is_named(make, said):
    with pytest.raises((DecodingError, ValidationError), match=said):
        apply_chain([make()], [0.0, 1.0])
