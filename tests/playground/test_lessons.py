"""Each lesson's claims: on its recordings, and on its recipes run again."""

import json
import math
import statistics
from collections import Counter
from itertools import accumulate
from pathlib import Path

import pytest
import torch
from sacrebleu import sentence_chrf
from transformers import AutoModelForCausalLM, AutoTokenizer

from engine import Engine
from engine.models import common_length
from engine.vocabulary import Piece
from playground.features.learn.course import lessons
from playground.features.learn.recording import is_recorded
from playground.server.page import Page
from playground.sharing.links import Link
from tests.playground.visitor import Visitor, with_link


def first(trace):
    return trace.choices[0].table


def kept(trace):
    return first(trace).columns[-1].kept


def tokens(common, rare):
    table = first(common)
    best = [common.pieces[id].data for id in table.tokens[:3]]
    assert best == [b" coffee", b" black", b" tea"]
    assert [round(table.columns[0].probs[row], 2) for row in (0, 2)] == [0.43, 0.17]
    assert table.columns[0].kept == 49_152
    assert [rare.pieces[id].data for id in rare.tokens[:2]] == [b" pter", b"osaur"]
    assert rare.choices[1].logprob > math.log(0.8)


def temperature(zero, one, two):
    assert [column.kept for column in first(zero).columns[1:]] == [1, 1]
    assert kept(one) == 7
    assert kept(two) > 2000
    assert first(two).columns[1].tail > 0.5
    odds = [
        first(each).columns[1].probs[0] / first(each).columns[1].probs[1] for each in (one, two)
    ]
    assert odds[1] == pytest.approx(math.sqrt(odds[0]))


def loops(*runs):
    phone, loop, name = runs[:4], runs[4:8], runs[8:]
    assert ["555-0142-7788" in trace.text for trace in phone] == [True, False, False, False]
    assert [common_length(phone[0].tokens, trace.tokens) for trace in phone[2:]] == [2, 5]
    assert phone[0].pieces[phone[0].tokens[0]].data == b" "
    assert phone[0].pieces[phone[0].tokens[14]].data == b"."
    assert not any(letter.isdigit() for letter in phone[1].text)
    assert loop[0].tokens[:7] * 4 == loop[0].tokens
    leaves = [common_length(loop[0].tokens, trace.tokens) for trace in loop[1:]]
    assert max(leaves[:2]) < leaves[2] < len(loop[0].tokens)
    assert ["Wilhelmina" in trace.text for trace in name] == [True, False, False, True]
    assert ["Wil" in trace.text for trace in name[1:3]] == [False, True]


def cuts(peaked_k, flat_k, peaked_p, flat_p, peaked_min, flat_min):
    assert (first(peaked_k).columns[0].probs[0] > 0.9, kept(peaked_k)) == (True, 5)
    assert peaked_p.text.startswith(" Paris")
    assert sum(first(flat_k).columns[0].probs[:5]) < 0.5
    assert (kept(peaked_p), kept(peaked_min)) == (1, 1)
    assert 24 <= kept(flat_min) < 200 <= kept(flat_p) < 1000


def order(hot_first, hot_last):
    assert kept(hot_last) < 10 < 2000 < kept(hot_first)


def mu_and_surprise(trace):
    mu = [choice.table.columns[-1].readings["mu"] for choice in trace.choices]
    return mu, statistics.mean(-math.log2(choice.prob) for choice in trace.choices)


def surprise(typical, xtc, mirostat, in_reach):
    mu, bits = mu_and_surprise(mirostat)
    assert (round(mu[0]), round(mu[-1]), round(bits, 1)) == (6, 17, 2.2)
    mu, bits = mu_and_surprise(in_reach)
    assert 3 <= min(mu) < max(mu) < 6
    assert bits == pytest.approx(1.5, abs=0.2)
    assert (first(typical).columns[-1].probs[0], kept(typical) > 1) == (0, True)
    model = first(typical).columns[0]
    assert (round(model.entropy, 1), round(-math.log2(model.probs[0]), 1)) == (7.9, 3.8)
    assert kept(in_reach) == 1
    before, after = first(xtc).columns
    assert [p > 0 for p, was in zip(after.probs, before.probs, strict=True) if was >= 0.1] == [
        False,
        False,
        True,
    ]
    columns = [choice.table.columns[-1] for choice in mirostat.choices]
    assert all(column.probs[0] > 0 for column in columns)
    for choice, now, then in zip(mirostat.choices, columns, columns[1:], strict=False):
        assert (then.readings["mu"] < now.readings["mu"]) == (choice.prob < 2**-3)


def beams(search, greedy, raw, _, long, __):
    assert search.beams[0].running > sum(choice.logprob for choice in greedy.choices)
    assert ("establish" in search.text, "create" in greedy.text) == (True, True)
    assert len(search.tokens) == len(greedy.tokens)
    found, taken = ([*accumulate(c.logprob for c in each.choices)] for each in (search, greedy))
    assert (found[11] < taken[11], round(found[12], 1), round(taken[12], 1)) == (True, -6.4, -6.5)
    assert [found[-1], taken[-1]] == pytest.approx([-7.4, -10.9], abs=0.06)
    assert len(raw.tokens) == min(len(each.tokens) for each in raw.beams) < len(long.tokens)
    assert {len(each.tokens) for each in long.beams} == {long.recipe.max_tokens}
    shared = Counter(word for each in long.beams for word in set(each.text.split()))
    assert sum(count == 4 for count in shared.values()) >= 10


def translation(greedy, beam, easy_greedy, easy_beam):
    assert ("geöffnet werden würde" in greedy.text, "eröffnen würde" in beam.text) == (True, True)
    average = statistics.mean(choice.logprob for choice in greedy.choices)
    assert beam.beams[0].running / len(beam.tokens) > average
    assert easy_greedy.text == easy_beam.text
    measured = (Path(__file__).parents[2] / "docs" / "translation.md").read_text("utf-8")
    for row in lessons()["translation"].table.rows:
        assert f"| {' | '.join(row)} |" in measured


def reranking(vote, failed, mbr):
    def votes(trace):
        return Counter(each.answer for each in trace.detail_at(0).candidates)

    assert (votes(vote).most_common(1), votes(vote).total()) == ([("jupiter", 3)], 8)
    assert (votes(failed)["15"], votes(failed).most_common(1)) == (1, [("19", 2)])
    texts = [each.text for each in mbr.detail_at(0).candidates]
    assert mbr.text == max(texts, key=lambda y: sum(sentence_chrf(y, [x]).score for x in texts))


def bias(masked, smc):
    assert (masked.text.endswith("Rome."), "Paris" in smc.text) == (True, True)
    table = masked.choices[5].table
    pieces = [masked.pieces[id].data for id in table.tokens]
    left = [piece for piece, p in zip(pieces, table.columns[-1].probs, strict=True) if p]
    assert (pieces[0], all(map(b" Rome.".startswith, left))) == (b" Paris", True)
    found = json.loads(lessons()["bias"].studies(1)["bias"].read_bytes())["result"]
    (rome,) = (row for row in found["texts"] if "Rome" in row["text"])
    assert rome["true"] < 0.02 < rome["smc"] < 0.2 < 0.95 < rome["masking"]


def guidance(step, plain, guided, extreme):
    choice = step.choices[12]
    row = choice.terms.tokens.index(choice.token)
    prompted, negative = (choice.terms.values[name][row] for name in ("prompt", "negative"))
    assert (step.pieces[choice.token].data, prompted > 3 * negative) == (b" ghost", True)
    assert [trace.text.count("ghost") for trace in (plain, guided)] == [0, 1]
    assert extreme.text.count("ghost") > 5


def scoring(gravel, coffee):
    odd, usual = ([choice.logprob for choice in trace.choices] for trace in (gravel, coffee))
    assert odd[:5] == pytest.approx(usual[:5], abs=1e-4)
    assert odd[5] < usual[5] - 8
    bits = [round(-each[at] / math.log(2), 1) for at in (5, 6) for each in (odd, usual)]
    assert bits == [17.5, 0.5, 1.9, 1.1]
    assert sum(likelier(gravel.choices[5].table, gravel.tokens[5])) > 0.9


def likelier(table, token):
    """The probabilities of the listed tokens that are likelier than `token`."""
    probs = dict(zip(table.tokens, table.columns[0].probs, strict=True))
    return [p for p in probs.values() if p > probs[token]]


def watermark(story, alphabet):
    def moved(choice):
        before, after = choice.table.columns
        return sum(abs(p - q) for p, q in zip(before.probs, after.probs, strict=True))

    assert moved(alphabet.choices[20]) < 0.05 < 0.15 < moved(story.choices[0])
    shown = story.choices[2]
    assert shown.table.columns[-1].favoured[shown.table.tokens.index(shown.token)]
    assert alphabet.text.startswith(" G, H, I, J, K")


def automaton(trace):
    assert trace.pieces[trace.tokens[3]].data == b" cold"
    assert trace.pieces[trace.choices[3].table.tokens[0]].data == b" a"
    assert all(choice.rank > 1 for choice in trace.choices)
    language = trace.recipe.constraint.compiled().language
    assert not any(language.refusal(b"It is", piece) for piece in (b" c", b" co", b" cold"))
    assert len({language.expected(b"It is" + b" cold"[:n]) for n in range(6)}) >= 5


def valid(hard, easy):
    assert [trace.constraint.validity.status for trace in (hard, easy)] == ["valid"] * 2
    assert json.loads(hard.text)["answer"] != 17 * 23 == 391
    assert json.loads(easy.text)["answer"] == 4
    assert [choice.rank == 1 for choice in hard.choices[5:8]] == [True, True, False]
    assert hard.pieces[hard.choices[7].table.tokens[0]].data == b" *"
    table = hard.choices[5].table
    digits = [row for row, id in enumerate(table.tokens) if hard.pieces[id].data.isdigit()]
    assert len(digits) > 5
    assert all(table.columns[1].probs[row] > 0 for row in digits)


def prefill(trace):
    reading, *writing = trace.timeline
    assert (reading.kind, reading.nodes) == ("prefill", 93)
    assert [(each.kind, each.nodes) for each in writing] == [("decode", 1)] * 31
    sizes = [each.cache_bytes for each in trace.timeline]
    assert sizes == [(reading.nodes + n) * 30 * 2 * 3 * 64 * 4 for n in range(32)]


def speculation(medusa, eagle):
    assert medusa.tokens == eagle.tokens
    assert eagle.passes < medusa.passes < len(medusa.tokens)
    rounds = [trace.steps[2].round.nodes for trace in (medusa, eagle)]
    assert [sum(node.status == "accepted" for node in nodes) for nodes in rounds] == [1, 2]
    assert {node.status for node in medusa.steps[2].round.nodes} >= {"accepted", "rejected"}


def tasks(greedy, hot, cut, again, fact, guess, asked, constrained):
    def mean(trace):
        return sum(choice.logprob for choice in trace.choices) / len(trace.choices)

    assert len({greedy.text, cut.text, again.text}) == 3
    assert mean(hot) < -5 < -2 < min(mean(cut), mean(again))
    assert ("Rome" in fact.text, "Rome" in guess.text) == (True, False)
    assert "Its capital is Florence" in guess.text
    assert not asked.text.startswith("{")
    assert json.loads(constrained.text).keys() == {"name", "age"}


@pytest.mark.parametrize("id", lessons())
def test_the_recordings_are_of_the_recipes_and_bear_the_lesson_out(id):
    assert is_recorded(lessons()[id])
    takes = list(lessons()[id].recordings())
    traces = [take.load()[0] for take in takes]
    assert [trace.recipe for trace in traces] == [take.recipe for take in takes]
    globals()[id](*traces)


@pytest.mark.hub
@pytest.mark.parametrize("id", lessons())
def test_the_recipes_still_bear_the_lesson_out(engine, id):
    traces = []
    for take in lessons()[id].recordings():
        engine.registry.prefix_cache.forget()
        traces.append(engine.run(take.recipe))
    globals()[id](*traces)
    if id == "watermark":
        found = [
            engine.detect(each.text, each.recipe.chain[0], each.recipe.model) for each in traces
        ]
        assert [round(each.z, 1) for each in found] == [6.5, -1.9]
        green = [each.z * math.sqrt(each.scored * 3 / 16) + each.scored / 4 for each in found]
        assert ([each.scored for each in found], green) == ([47, 35], pytest.approx([31, 4]))
    if id == "speculation":
        assert (
            traces[0].tokens
            == engine.run(traces[0].recipe.replace(strategy={"type": "sample"})).tokens
        )


@pytest.fixture
def guest():
    return Visitor(Page(Engine("cpu", models=["none"]), ["none"]), "learn")


@pytest.mark.parametrize("id", lessons())
def test_every_case_is_drawn_with_no_model_and_opens_in_its_tab(guest, id):
    for number, case in enumerate(lessons()[id].cases):
        chain = lessons()[id].shown(number)[0].recipe.model_dump(mode="json")["chain"]
        guest.work["tab"] = "learn"
        guest.ui.update(lesson=id, case=number, cursor=case.cursor, chain=chain, stage=0)
        panels = guest.drawn()
        assert not guest.view()["facts"]["needs_logits"]
        assert all(panels[name] for name in {*case.panels} - {"stages-note"})
        assert bool(guest.page.basis(guest.state)) == bool(case.logits)
        guest.recipe["model"] = lessons()[id].shown(number)[0].recipe.model
        guest.click("open", "Open in")
        theirs = guest.drawn()
        assert guest.tab == case.tab
        if "stages" in case.panels:  # its sliders are in another place
            panels["stages"]["live"]["path"] = "recipe.chain"
        assert [theirs[name] for name in case.panels] == [panels[name] for name in case.panels]


def test_a_learners_text_is_cut_and_continued_as_transformers_does_it(visit, tiny_model):
    guest, text = visit("learn"), "<b>x</b> is a"
    guest.ui["own_text"] = text
    assert guest.job("predict") == []
    ids = AutoTokenizer.from_pretrained(tiny_model).encode(text)
    logits = AutoModelForCausalLM.from_pretrained(tiny_model)(torch.tensor([ids])).logits[0, -1]
    found = guest.ui["prediction"]
    assert [id for id, _ in found["tokens"]] == ids
    expected = logits.softmax(-1).topk(8).values.tolist()
    assert [prob for _, prob in found["likeliest"]] == pytest.approx(expected, rel=1e-3)
    assert "<b>" not in guest.drawn()["own-result"]
    assert with_link(guest.page, guest.export("link")["link"]).ui == guest.ui
    guest.ui["own_text"] = " "
    assert "Stale" in guest.panel("own-result")
    assert "Type the beginning" in guest.job("predict")[0][1]


@pytest.mark.parametrize("id", lessons())
def test_a_lesson_explains_before_it_asks_and_has_a_key_to_its_formula(id):
    lesson = lessons()[id]
    assert len(lesson.idea) > 100
    assert lesson.key or not {*lesson.formula} & {*"=≠≥×÷"}


def test_released_links_name_the_same_cases():
    released = {"temperature": 3, "loops": 3, "cuts": 6, "order": 2, "surprise": 3, "beams": 3}
    released |= {"automaton": 1, "valid": 2, "prefill": 1, "speculation": 2, "tasks": 3}
    assert all(len(lessons()[id].cases) >= cases for id, cases in released.items())
    assert lessons()["surprise"].shown(2)[0].recipe.chain[0].tau == 3


def test_another_seed_is_another_seed_in_compare(visit):
    guest = visit("learn")
    guest.ui["lesson"] = "tasks"
    guest.click("open", "Open in Compare")
    assert "Run the new settings" not in guest.panel("change")
    assert guest.job("generate") == []
    assert [run.trace.recipe.seed for run in guest.runs] == [7, 7, 7, 8]


def test_the_blackboard_draws_its_chain_and_travels_in_a_link(guest):
    guest.ui.update(lesson="blackboard", board="a 0.5\n<b> 0.3\nc 0.2")
    guest.ui["board_chain"] = [{"type": "top_k", "k": 2}]
    panels = guest.drawn()
    assert panels["board"]["columns"][1]["probs"] == pytest.approx([0.625, 0.375, 0])
    assert Piece(hex="63").label + "</bdi> Top-k removed it" in panels["board-reasons"]
    assert with_link(guest.page, guest.export("link")["link"]).state == guest.state
    guest.ui["board"] = "a half"
    assert guest.view()["problems"][0][0] == "board"
    unknown = Link(tab="learn", state={"lesson": "later"}).encoded()
    assert "no such lesson" in guest.page.open_link(unknown)["problems"][0][1]
