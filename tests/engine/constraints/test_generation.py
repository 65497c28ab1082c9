import ast
import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

from engine import (
    DecodingError,
    Recipe,
    Replay,
    Trace,
    complete,
    read_prompts,
    reliability,
    why_not,
)
from engine.assets import ASSETS
from engine.cli import app
from engine.extend import Stage
from tests import tiny

SUM = 'start: term ("+" term)?\nterm: /[1-9]/ | "(" start ")"'
SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "string", "maxLength": 5}},
    "required": ["a"],
    "additionalProperties": False,
}
CASES = {
    "regex": (
        {"type": "regex", "pattern": "[😨é]{2}[a-z]{1,9}"},
        lambda t: re.fullmatch("[😨é]{2}[a-z]{1,9}", t),
    ),
    "choice": (
        {"type": "choice", "options": ["the", "the sky", "a.b"]},
        lambda t: t in ("the", "the sky", "a.b"),
    ),
    "outlines": ({"type": "json_schema", "schema": SCHEMA}, lambda t: len(json.loads(t)["a"]) <= 5),
    "llguidance": (
        {"type": "json_schema", "schema": SCHEMA, "backend": "llguidance"},
        lambda t: len(json.loads(t)["a"]) <= 5,
    ),
    "json": ({"type": "json"}, lambda t: [json.loads(t)]),
    "lark": ({"type": "grammar", "text": SUM}, ast.parse),
    "gbnf": (
        {"type": "grammar", "syntax": "gbnf", "text": 'root ::= "(" root ")" | [1-9]{1,2}'},
        ast.parse,
    ),
    "ban": (
        {"type": "ban", "words": ["THE", "sky"]},
        lambda t: not {"the", "sky"} & set(re.findall("[a-z0-9]+", t.lower())),
    ),
    "words": (
        {"type": "format", "unit": "words", "min": 3, "max": 4},
        lambda t: len(t.split()) in (3, 4),
    ),
}
EAGER = {"type": "logit_bias", "bias": [{"id": tiny.END, "shift": 7}]}


@pytest.mark.parametrize("name", CASES)
def test_every_finished_generation_is_valid_and_speculation_writes_the_same(
    engine, recipe, tiny_draft, tiny_heads, name
):
    constraint, checker = CASES[name]
    drafters = [
        {"type": "model", "model": tiny_draft},
        {"type": "medusa", "heads": tiny_heads},
        {"type": "lookup"},
    ]
    finished = 0
    for seed in range(6):
        given = recipe(constraint=constraint, seed=seed, max_tokens=60, chain=[EAGER])
        trace = engine.run(given)
        assert trace.constraint.validity.status == (
            "valid" if trace.finish == "stop" else "incomplete"
        )
        if trace.finish == "stop":
            finished += 1
            assert checker(trace.text)
        if seed < 3:
            drafted = engine.run(
                given | {"strategy": {"type": "speculative", "drafter": drafters[seed]}}
            )
            assert drafted.tokens == trace.tokens
    assert finished >= 2
    assert Trace.model_validate_json(trace.model_dump_json()) == trace


@pytest.mark.parametrize("kind", list(Stage.registry))
def test_the_mask_comes_before_every_stage(engine, recipe, kind):
    trace = engine.run(
        recipe(
            constraint={"type": "regex", "pattern": "[a-f]{40}"},
            chain=[{"type": kind}],
            max_tokens=6,
        )
    )
    assert re.fullmatch("[a-f]{6,}", trace.text)
    assert [column.label for column in trace.choices[0].table.columns][:2] == ["Model", "Mask"]


@pytest.mark.parametrize(
    "constraint",
    [{"type": "regex", "pattern": ".{2,}"}, {"type": "grammar", "text": "start: /.{2,}/"}],
)
def test_special_tokens_and_padding_stay_out_and_every_end_token_may_stop(
    engine, recipe, tmp_path, constraint
):
    model = tiny.save(tmp_path, vocab_size=tiny.WIDTH + 9, eos_token_id=[0, tiny.END])
    vocabulary, logits = engine.spec(model).vocabulary, {}
    given = recipe(
        model=model, constraint=constraint, prefix=[vocabulary.find(c) for c in "ab"], max_tokens=3
    )
    trace = engine.run(given, logits)
    masks = [np.isfinite(each.logits) for each in Replay(trace, logits, trace.recipe, vocabulary)]
    assert [mask[:3].tolist() for mask in masks] == [[False] * 3] * 2 + [[True, False, True]]
    assert not any(mask[tiny.WIDTH :].any() for mask in masks)


def test_forced_text_allows_every_way_to_spell_it(engine, recipe, vocabulary):
    trace = engine.run(
        recipe(constraint={"type": "grammar", "text": 'start: " the sky"'}, max_tokens=1)
    )
    expected = sum(bool(text) and b" the sky".startswith(text) for text in vocabulary.texts)
    assert trace.choices[0].table.columns[1].kept == expected > 2


@pytest.mark.parametrize(
    ("constraint", "passes", "fails"),
    [
        (
            {"type": "ban", "words": ["London", "new york", "猫", "c++"]},
            ["Londoner", "a newyork", ""],
            ["LONDON", "in london.", "New\n York", "小猫咪", "C++11"],
        ),
        ({"type": "ban", "words": ["don't", "vi"]}, ["việt"], ["I don’t"]),
        (
            {"type": "format", "unit": "sentences", "max": 1},
            ['He said "hi."', "你好。"],
            ['He said "Go." She left.'],
        ),
        (
            {
                "type": "grammar",
                "syntax": "gbnf",
                "text": 'root ::= ws "A" ws root?\nws ::= [ \\t]*',
            },
            [" A\tA"],
            ["a"],
        ),
        ({"type": "ban", "words": ["café"]}, ["cafés", "écafé"], ["un CAFÉ!"]),
        (
            {"type": "format", "unit": "sentences", "min": 2, "max": 2},
            ["It is 3.14 m. Why?"],
            ["One.", "A. B. C.", "A. B"],
        ),
        ({"type": "format", "unit": "bullets", "min": 2}, ["- a\n- b c\n- d"], ["- a", "- a\nb"]),
        ({"type": "format", "unit": "paragraphs", "max": 2}, ["a", "a\n\nb"], ["a\n\nb\n\nc", ""]),
        (
            {
                "type": "grammar",
                "text": "\ufeff```lark\r\n" + SUM.replace("\n", "\r\n") + "\r\n```",
            },
            ["(1+2)+3"],
            ["(1", "1+"],
        ),
    ],
)
def test_the_mask_and_its_checker_agree(engine, constraint, passes, fails):
    rule, expected = (
        Recipe(prompt="x", constraint=constraint).constraint,
        [True] * len(passes) + [False] * len(fails),
    )
    assert [engine.check(rule, text).accepted for text in passes + fails] == expected
    assert [each.status == "valid" for each in rule.validity(passes + fails)] == expected


def test_a_grammar_says_what_comes_next_and_recovers_from_a_rejection(engine):
    rule = Recipe(
        prompt="x", constraint={"type": "grammar", "text": SUM + ' | "é=" "五"'}
    ).constraint
    assert engine.check(rule, "(1x").expected == "[) +]"
    assert rule.compiled().language.forced("é".encode()) == "=五"
    assert engine.check(rule, "(1)").accepted


@pytest.mark.parametrize(
    ("grammar", "said"),
    [
        ({"text": 'start: "a"\nb: (('}, r"line 2"),
        ({"text": "start: nope"}, "nope"),
        ({"text": 'root ::= "a"'}, "is GBNF"),
        ({"text": 'root ::= ("a"', "syntax": "gbnf"}, "line 1|line 2"),
    ],
)
def test_a_bad_grammar_is_explained(engine, grammar, said):
    with pytest.raises(DecodingError, match=said):
        engine.check({"type": "grammar", **grammar}, "a")


def test_a_cut_run_is_incomplete(engine, recipe):
    given = recipe(constraint={"type": "regex", "pattern": "ab-[a-z]{90}"})
    for changes, why in (({}, "length limit"), ({"stop": ["-"]}, "stop string")):
        trace = engine.run(given | changes)
        assert trace.constraint.validity.status == "incomplete"
        assert why in trace.warnings[-1]


def test_a_masked_token_has_its_reason_and_cannot_be_forced(engine, recipe, vocabulary):
    given, logits, the = (
        recipe(constraint={"type": "regex", "pattern": " t[0-9]"}),
        {},
        vocabulary.find(" the"),
    )
    trace = engine.run(given, logits)
    outcome = Replay(trace, logits, trace.recipe, vocabulary).at(0)
    assert why_not(outcome, the, None) == "Mask removed it: character 3 is h; expected [0-9]."
    for token, said in (
        (the, "character 3 is h"),
        (tiny.END, "may not stop"),
        (1, "writes no text"),
    ):
        with pytest.raises(DecodingError, match=said):
            engine.plan(given | {"prefix": [token]})


def test_asking_is_compared_with_enforcing(engine, recipe):
    given = Recipe.model_validate(
        recipe(constraint={"type": "json_schema", "schema": {"type": "boolean"}}, max_tokens=8)
    )
    ways = complete(reliability(engine, given, 2)).ways
    counts = {way: sum(each.valid for each in own) for way, own in ways.items()}
    assert (counts["Prompt only"], counts["With one retry"], counts["The constraint"]) == (0, 0, 2)
    assert [each.valid for each in ways["JSON mode"]] == [
        each.text in ("true", "false") for each in ways["JSON mode"]
    ]


def test_the_check_command(tmp_path):
    def check(constraint, *arguments):
        (tmp_path / "rule.json").write_text(json.dumps(constraint), "utf-16")
        result = CliRunner().invoke(app, ["check", str(tmp_path / "rule.json"), *arguments])
        return result.exit_code, result.output.strip()

    (tmp_path / "text").write_bytes(b'{"a":"b"}\r\n')
    digits = {"type": "regex", "pattern": r"\d+"}
    assert (
        check(digits, "12") == check(SCHEMA, "--file", str(tmp_path / "text")) == (0, "It passes.")
    )
    assert check({"prompt": "x", "constraint": digits}, "1x") == (
        1,
        "Rejected at character 2, x: expected [0-9] or the end",
    )
    assert check({"type": "regx"}, "1")[0] == check(digits)[0] == 2


@pytest.mark.hub
def test_the_default_model_completes_the_ready_examples(engine):
    chain = [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}]
    rows = read_prompts(ASSETS / "examples" / "constraints.json")
    streams = {row.pop("title"): engine.stream(row | {"chain": chain, "seed": 7}) for row in rows}
    found = {title: stream.finish().constraint.validity.status for title, stream in streams.items()}
    assert found == dict.fromkeys(streams, "valid")
