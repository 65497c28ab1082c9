"""Work on a constraint stays within its limits, and holds up nobody else."""

import subprocess
import sys
import threading

import pytest

from engine import LIMITS, DecodingError
from engine.constraints import Constraint, budget, sandbox, scannerless
from engine.constraints.grammars.earley import Recognizer
from engine.runtime import job

AMBIGUOUS = {"type": "grammar", "text": 'start: s\ns: s s | "a"'}
IN_LLGUIDANCE = {"type": "grammar", "text": 'start: s\ns: s s | "a"{1}'}
NESTED = {"type": "grammar", "syntax": "gbnf", "text": 'root ::= "(" root* ")" | [a-z ]'}


def test_an_ambiguous_grammar_works_on_short_texts_and_refuses_long_ones(engine):
    assert engine.check(AMBIGUOUS, "a" * 60).accepted
    with pytest.raises(DecodingError, match="read one text in very many ways"):
        engine.check(AMBIGUOUS, "a" * 1000)


@pytest.mark.parametrize("rule", [AMBIGUOUS, IN_LLGUIDANCE], ids=["earley", "llguidance"])
def test_a_slow_check_moves_to_a_child_and_ends_at_its_limit(engine, rule, monkeypatch):
    Constraint.parse(rule).compiled()
    monkeypatch.setattr(LIMITS, "compile_seconds", 0.3)
    with pytest.raises(DecodingError, match=r"cannot be checked within the limits of 0\.3 s"):
        engine.check(rule, "a" * 1500)


@pytest.mark.parametrize("rule", [NESTED, {"type": "json"}], ids=["earley", "llguidance"])
def test_the_child_gives_the_same_answer(engine, rule, monkeypatch):
    monkeypatch.setattr(scannerless, "_WORK_AHEAD", -1)  # compiling builds no state
    text = "(" * 40 + "é" if rule is NESTED else "[" * 40 + "é"
    monkeypatch.setattr(budget, "QUICK_SECONDS", 1e-9)
    monkeypatch.setattr(Recognizer, "moves", None)  # so that this process cannot answer
    apart = Constraint.parse(rule).compiled().language.check(text)
    monkeypatch.undo()
    assert apart == Constraint.parse(rule).compiled().language.check(text)
    assert (apart.position, apart.character) == (40, "é")


def test_a_slow_mask_ends_its_own_run_only(engine, recipe, monkeypatch):
    monkeypatch.setattr(scannerless, "_WORK_AHEAD", -1)  # so that the masks have the work to do
    monkeypatch.setattr(LIMITS, "mask_milliseconds", 1e-6)
    monkeypatch.setattr(job, "_SECONDS_A_TEXT", 0)
    slow = engine.stream(
        recipe(constraint={**NESTED, "text": 'root ::= "(" root [a-z]{40}| "("{99}'})
    )
    plain = engine.stream(recipe())
    with pytest.raises(DecodingError, match="Following this constraint takes more than"):
        slow.finish()
    assert plain.finish().tokens == engine.run(recipe()).tokens


def test_a_run_with_slow_masks_gives_way_and_writes_the_same(engine, recipe, monkeypatch):
    long = {**NESTED, "text": 'root ::= [a-z ]{200} | "(" root'}
    given = recipe(constraint=long, max_tokens=12)
    alone = engine.run(given.copy())
    monkeypatch.setattr(job, "QUICK_SECONDS", 0)
    monkeypatch.setattr(job, "_REST", 10**9)
    slow = engine.stream(given | {"prefix": alone.tokens[:3]})
    plain = engine.stream(recipe(max_tokens=12, chain=[{"type": "min_tokens", "n": 12}]))
    assert all(each.runs == 1 for each in plain.finish().timeline if each.kind == "decode")
    assert len(slow.trace.tokens) <= 1
    assert slow.finish().tokens == alone.tokens


def test_a_wide_grammar_is_followed_or_refused_when_it_compiles(engine):
    words = [f"w{number}x" for number in range(3000)]
    choice = " | ".join(f'"{word}" root?' for word in words)
    rule = {"type": "grammar", "syntax": "gbnf", "text": f'root ::= "(" ({choice})'}
    assert engine.check(rule, "(w2999x(w7x").accepted
    in_lark = " | ".join(f'"{word}" "!"{{1}}' for word in words)
    with pytest.raises(DecodingError, match="too wide: at one point it has more alternatives"):
        Constraint.parse({"type": "grammar", "text": f'start: "(" "<" ({in_lark})'}).compiled()


def test_a_schema_with_a_thousand_optional_keys_is_followed(engine):
    wide = {"properties": {f"p{number}": {"type": "integer"} for number in range(1000)}}
    rule = {"type": "json_schema", "schema": {"properties": {"inner": wide}}}
    assert engine.check(rule, '{"inner":{"p1":1,"p999":2}}').accepted
    assert not engine.check(rule, '{"inner":{"p1":1,"p999":"2"}}').accepted


def test_short_work_does_not_wait_for_slow_children(monkeypatch):
    monkeypatch.setattr(sandbox, "_AT_ONCE", threading.Semaphore(0))  # every place is taken
    assert Constraint.parse({"type": "regex", "pattern": "no|waiting"}).check("no").accepted


@pytest.mark.skipif(sys.platform == "win32", reason="It has no signals.")
def test_a_killed_child_is_not_blamed_on_the_constraint_or_cached(monkeypatch):
    rule, run = Constraint.parse({"type": "regex", "pattern": "killed|spared"}), subprocess.run
    suicide = [sys.executable, "-c", "import os; os.kill(os.getpid(), 9)"]
    monkeypatch.setattr(sandbox.subprocess, "run", lambda _, **options: run(suicide, **options))
    with pytest.raises(DecodingError, match="no fault of the constraint") as caught:
        rule.compiled()
    assert caught.value.field == ""
    assert rule.validity(["spared"])[0].detail.endswith("was interrupted")
    monkeypatch.undo()
    assert rule.compiled().backend == "outlines-core"
