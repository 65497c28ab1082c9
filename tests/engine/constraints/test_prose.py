import random

import numpy as np
import pytest

from engine import DecodingError, Replay, why_not
from engine.constraints import Constraint, Mask
from engine.samplers.stage import Context
from tests import tiny

PARIS = {"type": "ban", "words": ["Paris", "new york"]}
VARIANTS = PARIS | {"variants": True}


def count(unit, most, least=1, clean_end=False):
    return {"type": "format", "unit": unit, "min": least, "max": most, "clean_end": clean_end}


FIVE, CLEAN_TWO = count("words", 5), count("words", 2, clean_end=True)
ONE_SENTENCE = count("sentences", 1, clean_end=True)


@pytest.mark.parametrize(
    ("rule", "text", "said", "marked"),
    [
        (PARIS, "I love Paris", "It says 'Paris', which is banned.", "Paris"),
        (PARIS, "Parisian, NEW\n york!", "which is banned", "NEW\n york"),
        (VARIANTS, "a Parisian café", "It says 'Parisian', and 'Paris' is banned.", "Parisian"),
        (VARIANTS, "the city ofParis", "which is banned", "Paris"),
        (VARIANTS, "in Par\u0131s", "and 'Paris' is banned", "Par\u0131s"),
        (VARIANTS, "in PÀRIS.", "and 'Paris' is banned", "PÀRIS"),
        (FIVE, "a b c d e sixth g", "It has 7 words; at most 5 are allowed.", "sixth"),
        (count("words", 5, 3), "one", "It has 1 word; at least 3 are needed.", None),
        (FIVE, "a  b", "does not write this white space here", "  "),
        (FIVE, "a b\n", "white space at the end", "\n"),
        (FIVE, " a", "white space at the start", " "),
        (FIVE, "a\x07", "control character", "\x07"),
        (count("sentences", 1), "Go. Now go.", "2 sentences; at most 1 is allowed", "Now go."),
        (count("sentences", 2), "Go. Now go", "last sentence is unfinished", "Now go"),
        (count("bullets", 3), "- a\n* b\n- c", "Line 2 is no bullet", "* b"),
        (count("paragraphs", 1), "a\n\nb c", "It has 2 paragraphs", "b c"),
        (count("paragraphs", 2), "a\nb", "a paragraph is one line", "\n"),
        (CLEAN_TWO, "blue because under", "It has 3 words", "under"),
        (CLEAN_TWO, "x" * 41, "longer than 40 characters", "x" * 41),
        (ONE_SENTENCE, "It is 3.5 m.Blue is.", "goes on after its first stop", "Blue is."),
        (ONE_SENTENCE, "你好。再见。", "It has 2 sentences", "再见。"),
    ],
)
def test_a_refusal_names_its_cause_and_marks_it(engine, rule, text, said, marked):
    found = engine.check(rule, text)
    assert not found.accepted
    assert said in found.message
    assert (found.span and text[slice(*found.span)]) == marked


@pytest.mark.parametrize(
    ("rule", "texts"),
    [
        (PARIS, ["Parises", "ofParis", "Pàris"]),
        (VARIANTS, ["comparison", "on par", "a new yacht"]),
        (count("words", 1), ["because,underset,a.jpg"]),
        (count("words", 1, clean_end=True), ["l’homme", "it's.", "(3.14),", "well-known ", "мир!"]),
        (count("words", 1, clean_end=True), ["mother-in-law", "iPhone", "U.S.A."]),
        (count("words", 1, clean_end=True), ["नमस्ते।", "「你好。」", "$1,000", "NASA...\n\n"]),
        (count("sentences", 2, 2, True), ['See a.com. "It is 3.5?!"\n', "你好。再见。"]),
        (ONE_SENTENCE, ["Two fruits: 1. Pears.", "1. Pears.", "It is: 4."]),
        (count("bullets", 1, clean_end=True), ["- a. b.\n"]),
    ],
)
def test_what_is_allowed_passes_both_the_mask_and_the_check(rule, texts):
    rule = Constraint.parse(rule)
    assert [text for text in texts if not rule.check(text).accepted] == []
    assert rule.faults(texts) == [""] * len(texts)


@pytest.mark.parametrize("variants", [False, True])
def test_a_bans_mask_and_its_search_agree_on_random_texts(variants):
    chance, pieces = random.Random(1), [*"aAbBéEeß \n'’+猫ж1", "\u0301", "ab", "Ab"]
    words = ["ab", "é b", "e'a", "b+", "猫", "Жa"]
    rule = Constraint.parse({"type": "ban", "words": words, "variants": variants})
    texts = ["".join(chance.choices(pieces, k=chance.randrange(7))) for _ in range(3000)]
    admitted = [rule.compiled().language.may_stop(text.encode()) for text in texts]
    faults = rule.faults(texts)
    assert [
        t for t, ok, fault in zip(texts, admitted, faults, strict=True) if ok == bool(fault)
    ] == []
    assert 0.2 < sum(admitted) / len(texts) < 0.9


@pytest.mark.parametrize("clean_end", [False, True])
@pytest.mark.parametrize(("least", "most"), [(1, 1), (1, 2), (2, 3), (2, None)])
@pytest.mark.parametrize("unit", ["words", "sentences", "bullets", "paragraphs"])
def test_a_counts_mask_and_its_check_differ_only_in_white_space(unit, least, most, clean_end):
    chance, rule = random.Random(2), Constraint.parse(count(unit, most, least, clean_end))
    pieces = [*"aIé1'\"-.,!。」 \n", "ab", ". ", ": ", "1. ", "\n- a", "\n\n"]
    start = "- " if unit == "bullets" else ""
    texts = [start + "".join(chance.choices(pieces, k=chance.randrange(9))) for _ in range(1500)]
    admitted = {text for text in texts if rule.compiled().language.may_stop(text.encode())}
    valid = {text for text, fault in zip(texts, rule.faults(texts), strict=True) if not fault}
    assert admitted
    assert admitted - valid == set()
    assert [t for t in valid - admitted if "white space" not in rule.check(t).message] == []


def test_a_long_list_with_variants_masks_or_is_refused_when_it_compiles(engine, recipe):
    chance = random.Random(3)
    words = ["".join(chance.choices("aeioubcdlnrst", k=8)) for _ in range(400)]
    rule = {"type": "ban", "words": words[:310], "variants": True}
    assert engine.run(recipe(constraint=rule, max_tokens=3)).tokens
    with pytest.raises(DecodingError, match="3,200 characters in all"):
        engine.check(rule | {"words": words}, "a")


def test_a_long_search_goes_to_the_child_and_finds_the_same():
    rule = Constraint.parse({"type": "ban", "words": [f"w{n}" for n in range(2000)]})
    text = "w " * 90_000
    assert rule.faults([text, text + "W77."]) == ["", "it says 'W77', which is banned"]


@pytest.mark.parametrize(
    ("rule", "written", "token", "said"),
    [
        ({"type": "ban", "words": ["the"], "variants": True}, "a", " the", "the banned 'the'"),
        ({"type": "ban", "words": ["ab"]}, "ab", None, "would end in the banned 'ab'"),
        (count("words", 1), "a", " the", "it would start word 2, and the limit is 1"),
        (count("words", 3, 2), "a", None, "it has 1 word; at least 2 are needed"),
        (count("bullets", 2), "", "a", "a bullet starts with a hyphen"),
        (ONE_SENTENCE, "a.", "b", "the last allowed sentence may not run on"),
    ],
)
def test_a_masked_token_has_its_reason_in_words(
    engine, recipe, vocabulary, rule, written, token, said
):
    prefix, logits = [vocabulary.find(char) for char in written], {}
    trace = engine.run(recipe(constraint=rule, prefix=prefix, max_tokens=len(prefix) + 1), logits)
    outcome = Replay(trace, logits, trace.recipe, vocabulary).at(len(prefix))
    assert said in why_not(outcome, vocabulary.find(token) if token else tiny.END, None)


def test_what_may_come_next_is_said_in_words():
    language = Constraint.parse(CLEAN_TWO).compiled().language
    assert [language.expected(text) for text in (b"", b"a", b"a b", b"a b\n\n")] == [
        "word 1",
        "more of word 1, or the next word, or the end",
        "the rest of word 2, the last allowed, or the end",
        "the end",
    ]


def test_even_a_model_that_never_wants_to_stop_ends_a_count_of_words(engine, recipe):
    reluctant = [{"type": "logit_bias", "bias": [{"id": tiny.END, "shift": -50}]}]
    for seed in range(4):
        trace = engine.run(recipe(constraint=CLEAN_TWO, chain=reluctant, seed=seed, max_tokens=250))
        assert (trace.finish, trace.constraint.validity.status) == ("stop", "valid")


@pytest.mark.parametrize("most", [1, 2, 3])
def test_a_limit_on_words_changes_no_draw_and_cuts_the_next_word(engine, recipe, vocabulary, most):
    favoured = [vocabulary.find(text) for text in ("a", "b", " the")]
    chain = [{"type": "logit_bias", "bias": [{"id": id, "shift": 50} for id in favoured]}]
    for seed in range(5):
        shared = {"chain": chain, "seed": seed, "prefix": favoured[:1], "max_tokens": 40}
        free, logits = engine.run(recipe(**shared)), {}
        trace = engine.run(recipe(constraint=count("words", most, 1, True), **shared), logits)
        assert trace.text == " ".join(free.text.split()[:most])
        assert (trace.tokens, trace.tokens[-1]) == (free.tokens[: len(trace.tokens)], favoured[2])
        assert (trace.finish, trace.constraint.validity.status) == ("stop", "valid")
        assert f"limit of {most} word" in trace.finish_detail
        assert "".join(step.text for step in trace.steps) == trace.text
        assert Replay(trace, logits, trace.recipe, vocabulary).first_change() is None
        again = engine.run(trace.recipe.replace(prefix=trace.tokens))
        assert (again.text, again.finish, again.warnings) == (trace.text, "stop", trace.warnings)


def test_a_scored_text_may_not_hold_the_word_that_a_run_cuts(engine, recipe, vocabulary):
    a, the = vocabulary.find("a"), vocabulary.find(" the")

    def verdict(text):
        found = engine.run(recipe(constraint=CLEAN_TWO, strategy={"type": "score", "text": text}))
        return found.verdict.position, found.verdict.cause, found.verdict.unfinished

    assert verdict("a the") == verdict([a, the, the]) == (None, None, False)
    assert verdict("a the the") == (2, "stop", False)
    assert verdict([a, the, the, a]) == (3, "stop", False)


def test_no_word_is_cut_inside_a_character():
    language = Constraint.parse(count("words", 1, clean_end=True)).compiled().language
    assert language.cut("é a".encode())[0] == 2
    assert language.cut("é".encode()[:1] + b" a") is None


@pytest.mark.parametrize("variants", [False, True])
def test_a_ban_removes_the_less_likely_beginnings_of_the_token_that_it_refuses(
    vocabulary, variants
):
    mask = Mask.of(Constraint.parse({"type": "ban", "words": ["the"], "variants": variants}))
    at = Context(output=(vocabulary.find("a"),), end_tokens=(tiny.END,), vocabulary=vocabulary)
    allowed, the = mask.allowed(at, len(vocabulary)), vocabulary.find(" the")
    starts = (b" t", b" th", b"the")
    beginnings = {id for id, text in enumerate(vocabulary.texts) if text.lower() in starts}
    assert beginnings
    beginnings -= {vocabulary.find("The")}  # "aThe" is banned, as "ofParis" is
    logits = np.random.default_rng(0).normal(size=len(vocabulary))
    for favourite in [the, *beginnings]:
        logits[list(beginnings)], logits[the], logits[favourite] = 0, 10, 20
        removed = set(np.flatnonzero(allowed & (mask.apply(logits, at) == -np.inf)).tolist())
        assert removed == (beginnings - {favourite} if variants else set())
        assert all("start of a likelier token" in mask.reason(id, logits, at) for id in removed)
    only_beginnings = np.full(len(vocabulary), -np.inf)
    only_beginnings[list(beginnings)], only_beginnings[the] = 0, 10
    assert mask.apply(only_beginnings, at).max() == (0 if variants else 10)  # no dead end


@pytest.mark.hub
def test_the_default_model_does_not_misspell_a_banned_name(engine):
    chain = [{"type": "temperature", "value": 0.8}, {"type": "top_p", "p": 0.9}]
    rule = {"type": "ban", "words": ["Shakespeare"], "variants": True}
    asked = {"prompt": "Who wrote Hamlet?", "constraint": rule, "chain": chain, "max_tokens": 20}
    traces = engine.compare([asked | {"seed": seed} for seed in (7, 1, 2)])
    assert [trace.text for trace in traces if "Shak" in trace.text] == []


@pytest.mark.hub
def test_the_default_model_avoids_a_word_and_ends_in_time(engine):
    def written(prompt, rule):
        return engine.run({"prompt": prompt, "constraint": rule, "strategy": {"type": "greedy"}})

    assert "paris" not in written("What is the capital of France?", VARIANTS).text.lower()
    short = written("Why is the sky blue?", count("words", 5, clean_end=True))
    assert (short.finish, short.text.rstrip(",. \n")) == ("stop", "The sky is blue because")
