"""The logit lens, against plain passes; and DoLa, against cases from transformers 4.55.4."""

import json
from pathlib import Path

import pytest
import torch

from engine import DecodingError
from tests import tiny
from tests.engine.models import oracle

LINES = (Path(__file__).parents[2] / "data" / "dola_cases.jsonl").read_text("utf-8").splitlines()


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return {
        tied: tiny.save(
            tmp_path_factory.mktemp("deep"), num_hidden_layers=12, tie_word_embeddings=tied
        )
        for tied in (False, True)
    }


@pytest.mark.parametrize("case", map(json.loads, LINES))
def test_dola_equals_the_recorded_cases(engine, recipe, deep, case):
    rows, strategy = {}, {"type": "dola", "layers": case["layers"]}
    settings = {"chat": False, "chain": [{"type": "top_k", "k": 1}], "strategy": strategy}
    trace = engine.run(recipe(model=deep[case["tied"]], prompt=case["prompt"], **settings), rows)
    assert trace.tokens == case["tokens"]
    assert [float(row.max()) for row in rows.values()] == pytest.approx(case["scores"], abs=2e-3)
    assert [int((row > -1e30).sum()) for row in rows.values()] == case["plausible"]


def test_dola_reads_forced_tokens_as_it_wrote_them(engine, recipe, deep):
    first = engine.run(recipe(model=deep[False], strategy={"type": "dola"}))
    again = engine.run(first.recipe.replace(prefix=first.tokens[:7]))
    assert (again.tokens, [s.detail for s in again.steps]) == (
        first.tokens,
        [s.detail for s in first.steps],
    )
    assert len({step.detail.chosen for step in first.steps}) > 1
    assert f"at layer {first.steps[3].detail.chosen}" in first.reason(3)


@pytest.mark.parametrize("layers", [[], [2]])
def test_dola_refuses_layers_that_are_not_early_ones(engine, recipe, layers):
    with pytest.raises(DecodingError, match="List layers from 0 to 1"):
        engine.plan(recipe(strategy={"type": "dola", "layers": layers}))


@pytest.mark.parametrize(
    ("family", "norm"), [("llama", "model.norm"), ("gpt2", "transformer.ln_f")]
)
def test_the_lens_is_each_layer_through_the_final_norm_and_head(
    engine, recipe, tmp_path, family, norm
):
    folder = tiny.save(tmp_path, family, num_hidden_layers=3)
    lens = {"type": "lens", "start": 1}
    trace = engine.run(recipe(model=folder, prefix=[300, 301, 302], max_tokens=5, strategy=lens))
    model, ids = oracle.plain(folder), torch.tensor([trace.prompt_tokens + trace.tokens])
    with torch.inference_mode():
        *early, last = model(ids, output_hidden_states=True).hidden_states
        by_layer = [model.lm_head(x)[0] for x in (*map(model.get_submodule(norm), early), last)]
    assert trace.steps[0].detail is None
    for step in trace.steps[1:]:
        tokens = list(step.detail.tokens)
        assert step.tokens[0] in tokens
        for reading, logits in zip(step.detail.layers, by_layer, strict=True):
            probs = logits[len(trace.prompt_tokens) - 1 + step.position].softmax(0)
            assert reading.probs == pytest.approx(probs[tokens].tolist(), abs=1e-4)
            assert reading.ranks == tuple(int((probs > probs[t]).sum()) + 1 for t in tokens)
            assert reading.best == probs.argmax()
