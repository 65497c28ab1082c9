"""The reference cases in tests/data/constraint_cases.jsonl."""

import json
from pathlib import Path

import pytest

from engine import Engine
from engine.constraints import Constraint

FILE = Path(__file__).parents[2] / "data" / "constraint_cases.jsonl"
CASES = [json.loads(line) for line in FILE.read_text("utf-8").splitlines()]


def of(call):
    rows = [case for case in CASES if case["call"] == call]
    return pytest.mark.parametrize("case", rows, ids=[case["kind"] for case in rows])


@of("check")
def test_a_text_is_judged_as_the_author_meant(engine, case):
    rule, text = Constraint.parse(case["input"]["constraint"]), case["input"]["text"]
    assert engine.check(rule, text).accepted == case["expected"]["accepted"]
    assert rule.validity([text])[0].status == (
        "valid" if case["expected"]["accepted"] else "invalid"
    )


@pytest.fixture(scope="module")
def real_engine():
    return Engine("cpu")


@pytest.mark.hub
@of("run")
def test_a_run_ends_as_the_author_meant(real_engine, case):
    trace = real_engine.run(case["input"])
    if case["kind"] == "stop-with-special-token-and-text":
        assert (trace.finish, trace.text) == ("stop", "")
        return
    assert (trace.finish, trace.constraint.validity.status, trace.warnings) == ("stop", "valid", [])
    if "façade" in case["expected"]:
        assert trace.text == "façade"
    if "as a regex" in case["expected"]:
        as_regex = {**case["input"], "constraint": {"type": "regex", "pattern": r"[^\n]+\."}}
        assert trace.tokens == real_engine.run(as_regex).tokens
    if "null is allowed" in case["expected"]:
        assert real_engine.check(case["input"]["constraint"], '{"nick":null}').accepted
