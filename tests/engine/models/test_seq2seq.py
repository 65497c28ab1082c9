"""Encoder-decoder models, against transformers' plain pass and its `generate`."""

import io
import json
import random
import re

import numpy as np
import pytest
import sentencepiece
import torch
from transformers import AutoModelForSeq2SeqLM, MarianTokenizer

from engine import DecodingError, Engine, Replay, Trace, complete, export_settings, masking_bias
from engine.extend import Stage, Strategy
from engine.models.tree import Request, Tree
from engine.remote import RemoteEngine, serve
from tests import tiny_seq2seq
from tests.engine.models import oracle

SOURCE = "why is the sky blue?"
GREEDY = {"type": "greedy"}


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    return tiny_seq2seq.save(tmp_path_factory.mktemp("t5"), "flan")


@pytest.fixture
def translate(engine, t5):
    usual = {"model": t5, "prompt": SOURCE, "seed": 1, "max_tokens": 10}
    return lambda logits=None, **changes: engine.run(usual | changes, logits)


def plain(folder):
    return AutoModelForSeq2SeqLM.from_pretrained(folder, attn_implementation="eager").eval()


@torch.inference_mode()
def alone(model, source, tokens):
    output = model(
        input_ids=torch.tensor([source]),
        decoder_input_ids=torch.tensor([tokens]),
        use_cache=False,
        output_hidden_states=True,
    )
    return output.logits[0, -1], [states[0, -1] for states in output.decoder_hidden_states]


@pytest.mark.parametrize(
    ("family", "rounded"),
    [*((name, False) for name in tiny_seq2seq.FAMILIES), ("t5", True), ("bart", True)],
)
def test_every_node_of_a_tree_scores_as_its_own_path_does(tmp_path, family, rounded):
    folder, rng = tiny_seq2seq.save(tmp_path, family, rounded=rounded), random.Random(0)
    model, theirs = oracle.load(folder), plain(folder)
    assert model.info.path == ("path by path" if family in ("umt5", "m2m_100") else "fast")
    assert (model.info.weights == "packed bfloat16") == rounded
    live = {Tree(model, source=source): [] for source in ((5, 9, 30, 1), (7, 1))}
    for _ in range(3):
        requests = []
        for tree, nodes in live.items():
            if nodes:  # slots are reused, so that a node's slot says nothing of its depth
                tip = max(nodes, key=lambda node: node.depth)
                tree.keep(tip)
                nodes[:] = tip.path()
            new = [] if nodes else [tree.add(0, None)]
            for turn in range(7):
                parent = (
                    rng.choice(nodes + new) if turn < 3 else max(nodes + new, key=lambda n: n.depth)
                )
                new.append(tree.add(rng.randrange(3, model.spec.width), parent))
            nodes += new
            requests.append(Request(tree, new, None, (0, 2, -1)))
        for request, scores in zip(requests, model.forward(requests), strict=True):
            for row, node in enumerate(request.nodes):
                logits, states = alone(theirs, request.tree.source, [n.token for n in node.path()])
                oracle.assert_close(scores.logits[row], logits, 1e-4)
                for ours, layer in zip(scores.hidden, request.layers, strict=True):
                    oracle.assert_close(ours[row], states[layer], 1e-4)
    assert node.depth > 9  # past the distance at which the tiny T5's bias stops changing


@pytest.mark.parametrize("beams", [1, 4])
@pytest.mark.parametrize(
    ("family", "generation"),
    [
        ("flan", {}),
        ("bart", {"forced_bos_token_id": 5}),
        ("marian", {"bad_words_ids": [[0]], "renormalize_logits": True}),
        ("m2m_100", {}),
    ],
)
def test_greedy_and_beam_search_equal_generate(engine, tmp_path, family, generation, beams):
    folder = tiny_seq2seq.save(tmp_path, family, **generation)
    theirs, tokenizer, forced = (
        plain(folder),
        tiny_seq2seq.tokenizer(),
        "forced_bos_token_id" in generation,
    )
    for source in (SOURCE, "the cat sat on the mat.", "no rain"):
        strategy = {"type": "beam", "beams": beams} if beams > 1 else GREEDY
        trace = engine.run(
            {"model": folder, "prompt": source, "max_tokens": 9, "strategy": strategy}
        )
        output = theirs.generate(
            **tokenizer(source, return_tensors="pt"),
            num_beams=beams,
            max_new_tokens=9 + forced,
            return_dict_in_generate=True,
            output_scores=True,
        )
        written = output.sequences[0, 1 + forced :].tolist()
        assert (trace.tokens, trace.prompt_tokens) == (written, tokenizer.encode(source))
        if written[0] not in tokenizer.all_special_ids:
            assert trace.text == tokenizer.decode(written, skip_special_tokens=True)
        if beams > 1 and "bad_words_ids" not in generation:
            assert trace.beams[0].score == pytest.approx(
                float(output.sequences_scores[0]), abs=1e-4
            )


def test_an_older_checkpoint_names_its_forced_token_in_its_config(engine, tmp_path):
    tiny_seq2seq.save(tmp_path, "bart")
    (tmp_path / "generation_config.json").unlink()
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"forced_bos_token_id": 5}))
    assert engine.spec(tmp_path).decoder_start == (0, 5)


def test_penalties_count_the_output_and_not_the_source(translate, t5):
    chain = [{"type": "penalties", "repetition": 3}, {"type": "no_repeat_ngram", "n": 2}]
    trace = translate(chain=chain, strategy=GREEDY)
    options = {"repetition_penalty": 3.0, "no_repeat_ngram_size": 2, "max_new_tokens": 10}
    expected = plain(t5).generate(torch.tensor([trace.prompt_tokens]), **options)
    assert trace.tokens == expected[0, 1:].tolist()


def test_the_encoder_runs_once_for_a_source_and_shows_in_the_timeline(engine, translate):
    engine.registry.prefix_cache.forget()
    first, again, other = translate(), translate(), translate(prompt="why is the sky blue")
    assert [(p.kind, p.nodes) for p in first.timeline[:3]] == [
        *(("encode", len(first.prompt_tokens)), ("prefill", 1), ("decode", 1))
    ]
    assert "encode" not in [each.kind for each in again.timeline]
    assert (again.tokens, again.reused_tokens) == (first.tokens, len(first.prompt_tokens))
    assert (other.timeline[0].kind, other.reused_tokens) == ("encode", 0)


def test_every_sampler_runs_and_replays(translate, engine, t5):
    for name, kind in Stage.registry.items():
        if kind.is_built_in() and name != "processor":
            rows = {}
            trace = translate(rows, chain=[{"type": name, **kind.suggested}])
            replay = Replay(trace, rows, trace.recipe, engine.spec(t5).vocabulary)
            assert (bool(trace.tokens), replay.first_change()) == (True, None), name


def test_every_strategy_runs_under_a_constraint(translate, t5):
    rule = {"type": "choice", "options": ["yes", "no cat"]}
    fields = {"contrastive_decoding": {"amateur": t5}, "speculative": {"drafter": {"type": "auto"}}}
    for name, kind in Strategy.registry.items():
        if kind.is_built_in() and kind.offered and name != "score":
            trace = translate(constraint=rule, strategy={"type": name, **fields.get(name, {})})
            assert (trace.text in rule["options"], trace.finish) == (True, "stop"), name
            Trace.model_validate_json(trace.model_dump_json()).check()


@pytest.mark.parametrize("drafter", ["lookup", "auto", "model"])
def test_speculation_writes_plain_decodings_tokens(translate, tmp_path, drafter):
    fields = {"model": tiny_seq2seq.save(tmp_path, "t5")} if drafter == "model" else {}
    drafted = translate(strategy={"type": "speculative", "drafter": {"type": drafter, **fields}})
    assert drafted.tokens == translate().tokens


def test_guidance_sets_one_source_against_another(translate, t5):
    rows, theirs, tokenizer = {}, plain(t5), tiny_seq2seq.tokenizer()
    trace = translate(rows, strategy={"type": "guidance", "negative": "no rain", "scale": 3})
    for position, row in rows.items():
        given, negative = (
            alone(theirs, tokenizer.encode(text), [0, *trace.tokens[:position]])[0].log_softmax(0)
            for text in (SOURCE, "no rain")
        )
        oracle.assert_close(row, negative + 3 * (given - negative), 1e-4)


@pytest.mark.parametrize(
    "rule",
    [
        {"type": "regex", "pattern": "(yes|sat|sky)[.]"},
        {"type": "grammar", "text": 'start: ("yes" | "sat" | "sky") "." | "sat." start'},
        {"type": "ban", "words": ["cat"]},
    ],
    ids=lambda rule: rule["type"],
)
def test_a_constraint_does_not_count_the_space_before_the_first_word(engine, translate, t5, rule):
    rows, vocabulary = {}, engine.spec(t5).vocabulary
    spaced = vocabulary.find(" sat")
    trace = translate(rows, constraint=rule, prefix=[spaced], max_tokens=2)
    first, second = (
        outcome.columns[1] > -np.inf for outcome in Replay(trace, rows, trace.recipe, vocabulary)
    )
    assert trace.text.startswith("sat")
    assert first[spaced]
    assert not first[vocabulary.find(" cat")] or rule["type"] == "ban"
    if rule["type"] != "ban":
        begin = [" ", "s", "y", " yes", " sat", " sky", " s", " y"]
        assert sorted(np.flatnonzero(first)) == sorted(map(vocabulary.find, begin))
        assert np.flatnonzero(second).tolist() == [vocabulary.find(".")]


def test_scoring_and_the_bias_of_masking_leave_that_space_out_too(engine, t5):
    recipe = {
        "model": t5,
        "prompt": SOURCE,
        "constraint": {"type": "choice", "options": ["yes", "no"]},
    }
    trace = engine.score("yes", recipe)
    assert (trace.verdict.possible, trace.verdict.unfinished, trace.warnings) == (True, False, [])
    assert "".join(trace.to_frame().text) == "yes"
    logits, _ = alone(plain(t5), trace.prompt_tokens, [0])
    assert trace.choices[0].logprob == pytest.approx(
        float(logits.log_softmax(0)[trace.tokens[0]]), abs=1e-4
    )
    bias = complete(masking_bias(engine, engine.plan(recipe).recipe))
    assert sorted(each.text for each in bias.texts) == ["no", "yes"]


def test_a_worker_gives_the_same_trace_and_logits(engine, translate):
    rows = {}
    here = translate(rows)
    front = RemoteEngine(lambda order: serve(Engine("cpu"), order))
    there = front.run(here.recipe)
    assert (there.text, there.opening, there.prompt_tokens) == (
        here.text,
        here.opening,
        here.prompt_tokens,
    )
    oracle.assert_close(front.logits_at(there, 3), rows[3], 1e-5)


def test_a_model_in_memory_runs(t5, translate):
    engine = Engine("cpu")
    assert engine.add_model("mine", plain(t5), tiny_seq2seq.tokenizer()).path == "fast"
    assert engine.run(translate().recipe.replace(model="mine")).tokens == translate().tokens


def test_what_cannot_work_is_refused_or_warned_of_by_name(
    engine, translate, t5, tiny_model, tmp_path
):
    refused = {
        "Medusa heads need a causal model": {"strategy": {"type": "speculative"}},
        "Only one of": {"strategy": {"type": "contrastive_decoding", "amateur": tiny_model}},
        "source tokens is over the limit": {"prompt": "cat " * 5000},
        "reads only 64": {"model": tiny_seq2seq.save(tmp_path, "bart"), "prompt": "cat " * 64},
    }
    for message, changes in refused.items():
        with pytest.raises(DecodingError, match=message):
            translate(**changes)
    with pytest.raises(DecodingError, match="needs a prompt as its source"):
        engine.score("yes", {"model": t5})
    assert "Token healing is not used" in translate(heal=True).warnings[0]
    assert "reads <unk> in 1 of its places" in translate(prompt="the {").warnings[0]


@pytest.mark.parametrize("backend", ["outlines", "llguidance"])
def test_a_character_that_the_tokenizer_lacks_is_named(translate, backend):
    schema = {"type": "object", "properties": {"a": {"enum": [1]}}, "additionalProperties": False}
    with pytest.raises(DecodingError, match=r"needs \{ here, and the tokenizer has no token"):
        translate(constraint={"type": "json_schema", "schema": schema, "backend": backend})
    midway = translate(constraint={"type": "regex", "pattern": "cat<"})
    assert (
        "The constraint needs < here, and the tokenizer has no token for that." in midway.warnings
    )


def test_the_exported_program_writes_the_same_text(translate, capsys):
    trace = translate(strategy={"type": "beam"})
    exec(export_settings(trace.recipe, "transformers", "python", encoder_decoder=True).text, {})
    assert capsys.readouterr().out.strip() == trace.text.strip()


def test_marian_splits_an_output_as_its_target_language(engine, tmp_path):
    pieces = ["<pad>", "</s>", "<unk>"]
    for side, text in (("source", "the cat sat"), ("target", "die katze a")):
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([text] * 9),
            model_writer=model,
            model_type="word",
            vocab_size=6,
            minloglevel=2,
        )
        (tmp_path / f"{side}.spm").write_bytes(model.getvalue())
        pieces += [f"▁{word}" for word in text.split()]
    (tmp_path / "ids.json").write_text(json.dumps({piece: id for id, piece in enumerate(pieces)}))
    files = [str(tmp_path / name) for name in ("source.spm", "target.spm", "ids.json")]
    MarianTokenizer(*files).save_pretrained(tmp_path / "marian")
    tiny_seq2seq.build("marian").save_pretrained(tmp_path / "marian")
    trace = engine.score("die katze", {"model": tmp_path / "marian", "prompt": "the cat"})
    assert (trace.prompt_tokens, trace.tokens, trace.text) == ([3, 4, 1], [6, 7], "die katze")


@pytest.mark.hub
def test_t5_small_translates_as_generate_does():
    engine, name = Engine("cpu"), "google-t5/t5-small"
    recipe = {"model": name, "prompt": "translate English to German: The garden is open today."}
    trace = engine.run({**recipe, "strategy": {"type": "beam"}})
    expected = plain(name).generate(
        torch.tensor([trace.prompt_tokens]), num_beams=4, max_new_tokens=64
    )
    assert (trace.tokens, trace.warnings) == (expected[0, 1:].tolist(), [])
    assert re.match("Der Garten ist", trace.text)
    (warning,) = engine.run({**recipe, "prompt": "Hello", "max_tokens": 1}).warnings
    assert "translate English to German:" in warning
