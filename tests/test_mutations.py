"""Damaged input is either read or refused with a message. No parser of ours crashes on it."""

import base64
import json
import logging
import os
import zlib

import pytest

from engine import (
    Blackboard,
    Engine,
    Recipe,
    Server,
    Trace,
    export_settings,
    metrics,
    read_prompts,
    read_settings,
)
from engine.constraints import Constraint
from engine.files import parse_json
from playground.server.page import Page
from playground.sharing.links import Link
from playground.ui import presets
from tests.mutation import crashes, mutated_json, mutated_text
from tests.playground.visitor import Visitor, open_file
from tests.released.test_saved import TRACES

SCALE = int(os.environ.get("MUTATION_SCALE", "1"))  # for a longer search by hand
ENGINES = ("transformers", "llama.cpp", "vllm", "ollama")
BODIES = {
    "vllm": {
        "messages": [
            {"role": "system", "content": [{"text": "a"}]},
            {"role": "user", "content": "b"},
        ],
        "temperature": 0.7,
        "logit_bias": {"5": -100},
        "stop": ["."],
        "seed": 1,
        "max_tokens": 9,
        "extra_body": {"top_k": 5, "repetition_penalty": 1.1, "ignore_eos": True},
    },
    "llama.cpp": {
        "prompt": "a",
        "samplers": ["top_k", "dry", "xtc", "temperature"],
        "dry_multiplier": 0.8,
        "dry_sequence_breakers": ["\n"],
        "xtc_probability": 0.5,
        "dynatemp_range": 0.5,
        "logit_bias": [[5, False], ["a", 1]],
        "repeat_last_n": 3,
        "mirostat": 0,
    },
    "transformers": {
        "do_sample": False,
        "num_beams": 2,
        "early_stopping": True,
        "top_k": 4,
        "sequence_bias": [[[5], 1.0]],
        "penalty_alpha": 0.5,
    },
    "ollama": {"system": "a", "options": {"num_predict": 5, "repeat_penalty": 1.2, "stop": "a"}},
}
PASTES = [
    'llama-cli -m a.gguf --temp 0.5 -l 5+1 --samplers "top_k;dry" -r "a b" --sampling-seq kt -n 5',
    'FROM a\nSYSTEM """Be\nkind."""\nPARAMETER stop "a"\nPARAMETER top_k 4\nPARAMETER seed 3',
    'curl localhost/api/chat -d \'{"options": {"top_p": 0.5}, "messages": [{"role": "user"}]}\'',
]
RECIPE = {
    "prompt": "Hi",
    "system": "Be kind.",
    "prefix": [70],
    "stop": ["zz"],
    "seed": 1,
    "max_tokens": 4,
    "chain": [
        {"type": "logit_bias", "bias": [{"text": " the", "shift": 1}, {"id": 3, "shift": "-inf"}]},
        {"type": "dry", "breakers": ["\n"], "window": 4, "allowed_length": 1},
        {"type": "penalties", "window": 2},
        {"type": "no_repeat_ngram", "n": 2},
        {"type": "top_q", "q": 3},
    ],
}
STRATEGIES = [
    {"type": "beam", "beams": 2, "groups": 2, "length_penalty": 1, "early_stopping": False},
    {"type": "backtrack", "phrases": ["e"]},
    {"type": "speculative", "nodes": 2, "accept": "ratio", "drafter": {"type": "lookup"}},
]


def read_and_export(text):
    recipe = Recipe.model_validate({"prompt": "-", **read_settings(text).fields})
    for engine in ENGINES:
        export_settings(recipe, engine)


@pytest.mark.parametrize("engine", BODIES)
def test_request_bodies(engine):
    read_and_export(json.dumps(BODIES[engine]))
    assert (
        crashes(read_and_export, map(json.dumps, mutated_json(BODIES[engine], 300 * SCALE))) == []
    )


@pytest.mark.parametrize("paste", PASTES, ids=["command", "modelfile", "curl"])
def test_pasted_settings(paste):
    read_and_export(paste)
    assert crashes(read_and_export, mutated_text(paste, 300 * SCALE)) == []


@pytest.mark.parametrize("strategy", STRATEGIES, ids=lambda strategy: strategy["type"])
def test_recipes(tiny_model, strategy):
    engine, recipe = Engine("cpu", models=[tiny_model]), {**RECIPE, "strategy": strategy}

    def run(given):
        engine.run({"model": tiny_model, **given, "max_tokens": 4}).model_dump_json()

    run(recipe)
    assert crashes(run, mutated_json(recipe, 200 * SCALE)) == []


@pytest.mark.parametrize(
    "name", ["constrained", "beam", "backtrack", "contrastive_search", "medusa-exact", "server"]
)
def test_traces(tiny_model, name, caplog):
    page = Page(Engine("cpu", models=[tiny_model]), [tiny_model])

    def use(given):
        trace = Trace.model_validate_json(text := json.dumps(given))
        repr(trace), metrics(trace), trace.tokens_per_second, trace.beams
        trace.to_frame(), trace._repr_html_()
        if "actions" in (reply := open_file(page, text.encode())):
            guest = Visitor(page).take(reply)
            for guest.ui["cursor"] in (0, 1):
                guest.view()
            guest.view(at_rest=True), page.export({**guest.state, "kind": "csv"})
        for record in caplog.get_records("call"):  # the page logs what it did not expect
            if record.levelno >= logging.ERROR and record.exc_info:
                caplog.clear()
                raise record.exc_info[1]

    use(TRACES[name][1])
    assert crashes(use, mutated_json(TRACES[name][1], 120 * SCALE)) == []


def test_a_table_with_one_rank_too_few_is_refused():
    saved = json.loads(json.dumps(TRACES["sample"][1]))
    saved["steps"][0]["choices"][0]["table"]["ranks"].pop()
    with pytest.raises(ValueError, match=r"has \d+ tokens but \d+ ranks"):
        Trace.model_validate(saved)


def test_links():
    def packed(given):
        return base64.urlsafe_b64encode(zlib.compress(json.dumps(given).encode())).decode()

    link = Link(tab="sample", recipes=[RECIPE], tried=RECIPE, steps=2, forced=[0], names=["a"])
    damaged = map(packed, mutated_json(link.model_dump(mode="json"), 300 * SCALE))
    assert crashes(Link.decoded, [*damaged, *mutated_text(link.encoded(), 300 * SCALE)]) == []


@pytest.mark.parametrize("suffix", [".jsonl", ".txt"])
def test_prompt_files(tmp_path, suffix):
    def read(text):
        (file := tmp_path / f"p{suffix}").write_bytes(text.encode(errors="surrogatepass"))
        read_prompts(file)

    assert (
        crashes(read, mutated_text('{"prompt": "a", "n": 1}\n{"prompt": "b"}', 300 * SCALE)) == []
    )


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (lambda text: parse_json(text, "It"), '{"a": [1, 2.5e3, {"b": null}], "c": "\\u00e9"}'),
        (
            lambda text: Blackboard.read(text).run([{"type": "top_p"}], "cat"),
            "cat 0.5, dog: 30%\n1/5",
        ),
        (Server.parse, "some/model=http://127.0.0.1:8000/v1"),
        (Server.parse, '{"model": "a", "url": "http://[::1]:80", "top": 5}'),
    ],
    ids=["json", "blackboard", "server", "server as json"],
)
def test_short_texts(read, text):
    read(text)
    assert crashes(read, mutated_text(text, 500 * SCALE)) == []


@pytest.mark.parametrize("row", presets.CONSTRAINTS, ids=lambda row: row["title"])
def test_constraints(engine, row):
    rule = Constraint.parse(row["constraint"]).model_dump(mode="json", by_alias=True)
    damaged = list(mutated_json(rule, 8 * SCALE))
    for name, text in rule.items():
        if name != "type" and isinstance(text, str) and len(text) > 10:
            damaged += [{**rule, name: each} for each in mutated_text(text, 8 * SCALE)]
    assert crashes(lambda given: engine.check(given, "a1"), damaged) == []
