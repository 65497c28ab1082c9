"""The chain against output recorded from llama.cpp."""

import json
from pathlib import Path

import pytest

from engine import apply_chain

LINES = (Path(__file__).parents[2] / "data" / "sampler_cases.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("case", CASES, ids=lambda c: "+".join(s["type"] for s in c["chain"]))
def test_recorded_case(case):
    probs = apply_chain(case["chain"], case["logits"], output=case["output"]).probs
    assert probs == pytest.approx(case["expected"], abs=1e-4)
