"""Each stage against transformers' own processor, where it has one."""

import math

import numpy as np
import pytest
import torch
from transformers.generation import logits_process as hf

from engine import apply_chain

PROMPT, OUTPUT, END = 9, 14, [3, 5]

PAIRS = [
    *(({"type": "temperature", "value": t}, hf.TemperatureLogitsWarper(t)) for t in (0.2, 1.7)),
    *(({"type": "top_k", "k": k}, hf.TopKLogitsWarper(k)) for k in (1, 7, 1000)),
    *(({"type": "top_p", "p": p}, hf.TopPLogitsWarper(p)) for p in (0.0, 0.3, 0.95)),
    *(({"type": "min_p", "p": p}, hf.MinPLogitsWarper(p)) for p in (0.0, 0.05, 1.0)),
    *(({"type": "top_q", "q": q}, hf.MinPLogitsWarper(math.exp(-q))) for q in (0.5, 3)),
    *(({"type": "typical", "p": p}, hf.TypicalLogitsWarper(p)) for p in (0.2, 0.9)),
    *(({"type": "epsilon", "cutoff": c}, hf.EpsilonLogitsWarper(c)) for c in (0.003, 0.9)),
    *(({"type": "eta", "cutoff": c}, hf.EtaLogitsWarper(c)) for c in (0.003, 0.2)),
    *(({"type": "top_h", "h": h}, hf.TopHLogitsWarper(h)) for h in (0.1, 0.4, 0.9)),
    *(
        ({"type": "penalties", "repetition": r}, hf.RepetitionPenaltyLogitsProcessor(r))
        for r in (0.7, 1.5)
    ),
    (
        {"type": "penalties", "repetition": 1.5, "include_prompt": False},
        hf.RepetitionPenaltyLogitsProcessor(1.5, prompt_ignore_length=PROMPT),
    ),
    *(
        ({"type": "no_repeat_ngram", "n": n}, hf.NoRepeatNGramLogitsProcessor(n))
        for n in (1, 2, 3, 40)
    ),
    *(
        ({"type": "min_tokens", "n": n}, hf.MinNewTokensLengthLogitsProcessor(PROMPT, n, END))
        for n in (OUTPUT, OUTPUT + 1)
    ),
]


def assert_agree(chain, processors):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        logits = rng.normal(size=300) * rng.uniform(0.5, 4)
        logits[rng.choice(300, size=seed * 5, replace=False)] = -np.inf
        ids = rng.integers(0, 3 + seed, PROMPT + OUTPUT)
        expected = torch.tensor(logits[None])
        for processor in processors:
            expected = processor(torch.tensor(ids[None]), expected)
        ours = apply_chain(chain, logits, ids[:PROMPT], ids[PROMPT:], end_tokens=END)
        np.testing.assert_allclose(ours.logits, expected[0], rtol=1e-12, err_msg=f"seed {seed}")


@pytest.mark.parametrize(
    ("stage", "processor"), PAIRS, ids=["-".join(map(str, s.values())) for s, _ in PAIRS]
)
def test_stage(stage, processor):
    assert_agree([stage], [processor])


@pytest.mark.parametrize("seed", range(8))
def test_stages_in_any_order(seed):
    picks = np.random.default_rng(seed).choice(len(PAIRS), 4)
    assert_agree([PAIRS[i][0] for i in picks], [PAIRS[i][1] for i in picks])


@pytest.mark.parametrize("before", ["the sky", "zq", "z", "qz"])
def test_bias_on_text_is_sequence_bias(vocabulary, before):
    word, [single], ids = (
        vocabulary.encode("zqx"),
        vocabulary.encode("x"),
        vocabulary.encode(before),
    )
    assert len(word) == 3
    logits = np.random.default_rng(0).normal(size=len(vocabulary))
    theirs = hf.SequenceBiasLogitsProcessor([[word, 4.0], [[single], -1.5]])
    expected = theirs(torch.tensor([[7, *ids]]), torch.tensor(logits[None]))[0]
    bias = [{"text": "zqx", "shift": 4}, {"id": single, "shift": -1.5}]
    chain = [{"type": "logit_bias", "bias": bias}]
    ours = apply_chain(chain, logits, [7, *ids[:1]], ids[1:], tokenizer=vocabulary)
    np.testing.assert_allclose(ours.logits, expected)
