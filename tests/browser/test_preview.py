"""What the browser works out while a slider moves is what the engine answers."""

import base64
import json
import random

import numpy as np
import pytest
from playwright.sync_api import expect

from engine import Recipe, apply_chain
from engine.assets import ASSETS
from engine.constraints import Constraint
from engine.constraints.mask import Mask
from engine.extend import Context
from engine.samplers import percent, tabulate
from engine.samplers.chain import Chain
from engine.vocabulary import Piece
from playground.ui.distribution import PREVIEWED, packed_basis, rows_of
from tests.engine.samplers.test_llama_cpp import LINES

CALL = """async ([folder, file, body, given]) =>
  new Function("module", "given", body)(await import(`${folder}/${file}`), given)"""
PREVIEW = """
const bytes = Uint8Array.from(atob(given.packed), (char) => char.charCodeAt(0));
const basis = module.unpack(bytes.buffer);
return given.chains.map((chain) => module.preview(basis, module.previewable(chain), null));"""


@pytest.fixture(scope="module")
def call(browser, site):
    page, folder = browser.new_page(), f"{site.url}/gradio_api/file={ASSETS}/js"
    page.goto(f"{folder}/format.js")
    yield lambda file, body, given: page.evaluate(CALL, [folder, file, body, given])
    page.close()


def previews(call, before, chains, rows, also=(), pick="draw"):
    def named(table):
        return rows_of(table, lambda id: Piece(hex="61"))

    packed = base64.b64encode(packed_basis("", before, also, rows, pick, named, "Model")).decode()
    return call("preview.js", PREVIEW, {"packed": packed, "chains": chains})


def random_chain(chance):
    def share():
        return chance.choice([0, 1, round(chance.random(), 2), chance.random(), 0.9, 1e-9])

    makers = {
        "temperature": lambda: {"value": chance.choice([0, 1, 100, 1e-5, chance.uniform(0, 3)])},
        "top_k": lambda: {"k": chance.choice([0, 1, 2, chance.randrange(200), 10**7])},
        "top_p": lambda: {"p": share()},
        "min_p": lambda: {"p": share() ** 3},
    }
    kinds = chance.choices(PREVIEWED, k=chance.randrange(6))
    return [{"type": kind, "enabled": chance.random() < 0.9, **makers[kind]()} for kind in kinds]


def some_logits(seed):
    """Real rows, and random ones with many ties and with removed tokens."""
    real = [ASSETS / "examples" / "sample.npy", *sorted(ASSETS.glob("lessons/runs/*.npy"))]
    if seed < len(real):
        return np.load(real[seed])
    chance = np.random.default_rng(seed)
    logits = chance.normal(0, chance.choice([0.1, 3, 30]), chance.choice([1, 2, 7, 60, 3000]))
    logits = [logits, logits.round(), logits.astype(np.float32)][seed % 3]
    logits[1:][chance.random(len(logits) - 1) < 0.2] = -np.inf
    return logits


@pytest.mark.parametrize("seed", range(30))
def test_every_number_and_the_pick_are_the_engines(call, seed):
    chance, logits = random.Random(seed), some_logits(seed)
    chains = [random_chain(chance) for _ in range(25)]
    rows, also = chance.choice([11, 25]), [chance.randrange(len(logits))]
    pick = "best" if seed % 5 == 4 else "draw"
    mask = None
    if seed % 2:
        allowed = np.random.default_rng(seed).random(len(logits)) < 0.3
        allowed[0] = True
        rule = {"type": "regex", "pattern": "a"}
        mask = Mask.of(Constraint.parse(rule), {2: allowed})

    def outcome(chain):
        stages = Recipe(prompt="-", chain=chain).chain
        return Chain.start(stages, Context((), (0, 0), seed), len(logits), mask).apply(logits)

    for chain, found in zip(
        chains, previews(call, outcome([]), chains, rows, also, pick), strict=True
    ):
        engines = outcome(chain)
        picked = engines.token if pick == "draw" else engines.argmax
        table = tabulate(engines, [*also, picked], rows)
        assert found["picked"] == picked, chain
        assert [(row["id"], row["rank"]) for row in found["rows"]] == [
            *zip(table.tokens, table.ranks, strict=True)
        ]
        for ours, theirs in zip(found["columns"], table.columns, strict=True):
            assert (ours["label"], ours["kept"]) == (theirs.label, theirs.kept), chain
            assert ours["logits"] == list(theirs.logits)
            assert ours["probs"] == pytest.approx(theirs.probs, rel=1e-9, abs=1e-300)
            assert (ours["tail"], ours["entropy"]) == pytest.approx(
                (theirs.tail, theirs.entropy), abs=1e-9
            )


def test_the_cases_recorded_from_llama_cpp(call):
    cases = [json.loads(line) for line in LINES]
    usable = call(
        "preview.js",
        "return given.map((c) => !!module.previewable(c))",
        [c["chain"] for c in cases],
    )
    assert usable == [all(stage["type"] in PREVIEWED for stage in c["chain"]) for c in cases]
    assert sum(usable) >= 16
    for case in (case for case, can in zip(cases, usable, strict=True) if can):
        ids = range(len(case["logits"]))
        (found,) = previews(call, apply_chain([], case["logits"]), [case["chain"]], len(ids), ids)
        probs = dict(
            zip((row["id"] for row in found["rows"]), found["columns"][-1]["probs"], strict=True)
        )
        assert [probs[id] for id in ids] == pytest.approx(case["expected"], abs=1e-4)


def test_a_value_that_the_engine_refuses_is_not_previewed(call):
    wrong = [("temperature", "value", v) for v in (-1, 101, "", "abc", None)]
    wrong += [("top_k", "k", 1.5), ("top_k", "k", -1), ("top_p", "p", 1.01), ("min_p", "p", -0.1)]
    chains = [[{"type": kind, field: value}] for kind, field, value in wrong]
    assert call("preview.js", "return given.map(module.previewable)", chains) == [None] * len(wrong)


def test_numbers_are_written_as_python_writes_them(call):
    chance = random.Random(0)
    shares = [0, 1, 0.0625, 0.9995, 1e-5, 0.00999, *(n / 1600 for n in range(1600))]
    shares += [chance.random() ** 20 for _ in range(2000)]
    assert call("format.js", "return given.map(module.percent)", shares) == [*map(percent, shares)]
    values = [
        0,
        40,
        1e7,
        1e-5,
        100000,
        *(chance.random() * 10 ** chance.randint(-7, 8) for _ in range(2000)),
    ]
    found = call("format.js", "return given.map((value) => module.general(value))", values)
    assert found == [f"{value:g}" for value in values]


@pytest.mark.parametrize("tab", ["Sample", "Constrain", "Learn"])
def test_a_slider_and_a_step_need_no_reply_and_the_engine_then_draws_the_same(screen, tab):
    screen.tab(tab)
    if tab == "Learn":
        screen.press("2 Temperature")
        screen.press("Just show me")
    else:
        screen.generate("The cat", 6)
    screen.page.route("**/playground/view", lambda route: None)  # it is never answered
    screen.labelled("Temperature value").fill("1.9")
    expect(screen.panel("stages")).to_have_attribute("data-source", "preview")
    if tab != "Learn":
        screen.button("Next").click()
        expect(screen.panel("place")).to_have_text("Token 2 of 6")
        expect(screen.panel("stages")).to_have_attribute("data-source", "preview")
    previewed = screen.panel("stages").inner_html()
    assert "Temperature 1.9" in screen.headings()
    screen.page.unroute("**/playground/view")
    screen.settle()
    expect(screen.panel("stages")).to_have_attribute("data-source", "engine")
    assert screen.panel("stages").inner_html() == previewed


def test_another_stage_takes_the_round_trip(screen):
    screen.add("Typical")
    screen.labelled("Temperature value").fill("1.9")
    expect(screen.panel("stages")).to_contain_text("Temperature 1.9")
    expect(screen.panel("stages")).to_have_attribute("data-source", "engine")
