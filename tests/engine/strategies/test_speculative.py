import numpy as np
import pytest
import torch
from pydantic import ValidationError

from engine import Trace
from engine.drafters.base import Draft, Drafting, Guess
from engine.extend import Drafter, Stage
from tests import heads, tiny

HOT = {"type": "temperature", "value": 0.7}
CHAINS = [
    [],
    [HOT, {"type": "top_p", "p": 0.9}],
    [{"type": "penalties", "repetition": 1.3, "frequency": 0.5}, {"type": "mirostat", "tau": 2}],
    *([HOT, {"type": kind, **stage.suggested}] for kind, stage in Stage.registry.items()),
]


def speculative(drafter, **settings):
    return {"type": "speculative", "drafter": drafter, **settings}


@pytest.fixture
def drafters(tiny_heads, tiny_draft, tiny_eagle):
    return {
        "medusa": {"type": "medusa", "heads": tiny_heads},
        "sampled": {"type": "model", "model": tiny_draft, "confidence": 0},
        "picked": {"type": "model", "model": tiny_draft, "sampled": False},
        "lookup": {"type": "lookup"},
        "eagle": {"type": "eagle", "heads": tiny_eagle},
        "auto": {"type": "auto", "sized": False},
    }


@pytest.fixture
def scripted(monkeypatch):
    """Makes a drafter that guesses the given output, whatever the model says, beside a decoy."""
    monkeypatch.setattr(Drafter, "registry", dict(Drafter.registry))

    class Reading(Drafting):
        def __init__(self, script):
            self.script = script

        def propose(self, order):
            ahead = self.script[order.chain.context.position :][: min(order.depth, order.nodes)]
            guesses = []
            for token in ahead:
                parent = len(guesses) - 1
                guesses += [Guess(token ^ 1, parent, "decoy"), Guess(token, parent, "script")]
            return Draft(guesses)

    class Scripted(Drafter):
        type: str = "scripted"
        script: tuple[int, ...]

        def start(self, target, resources):
            return Reading(self.script)

    return lambda script, **settings: speculative(Scripted(script=script), **settings)


@pytest.mark.parametrize("name", ["medusa", "sampled", "picked", "lookup", "eagle", "auto"])
def test_exact_writes_what_plain_decoding_writes(engine, recipe, drafters, name):
    accepted = 0
    for seed, chain in enumerate(CHAINS):
        greedy = seed % 3 == 2
        plain = recipe(chain=chain, seed=seed, max_tokens=30, prompt="the cat sat, the cat sat")
        expected = engine.run(plain | {"strategy": {"type": "greedy" if greedy else "sample"}})
        trace = engine.run(plain | {"strategy": speculative(drafters[name], greedy=greedy)})
        assert (trace.tokens, trace.text, trace.finish) == (
            expected.tokens,
            expected.text,
            expected.finish,
        )
        assert [c.prob for c in trace.choices] == pytest.approx(
            [c.prob for c in expected.choices], abs=1e-4
        )
        assert trace.passes == len(trace.steps)
        accepted += sum(len(step.round.accepted) for step in trace.steps[1:])
    assert accepted > len(CHAINS) / 2


@pytest.mark.parametrize("chain", CHAINS)
def test_every_node_is_judged_on_its_own_path(engine, recipe, scripted, chain):
    plain = engine.run(recipe(chain=chain, max_tokens=17))
    trace = engine.run(recipe(chain=chain, max_tokens=17, strategy=scripted(plain.tokens)))
    assert trace.tokens == plain.tokens
    assert trace.passes <= 3


@pytest.mark.parametrize(
    ("family", "config"),
    [
        ("gpt2", {}),
        ("mistral", {"sliding_window": 5}),
        ("gemma2", {"sliding_window": 5}),
        ("bloom", {}),
    ],
)
def test_the_cache_stays_that_of_a_plain_pass(engine, recipe, scripted, tmp_path, family, config):
    model = tiny.save(tmp_path / "model", family, **config)
    plain = engine.run(recipe(model=model, max_tokens=24))
    script = [token ^ 2 * (place % 5 == 4) for place, token in enumerate(plain.tokens)]
    medusa = {
        "type": "medusa",
        "heads": heads.save(tmp_path / "heads", heads.tensors(outputs=False)),
    }
    for strategy in (scripted(script), speculative(medusa, nodes=20)):
        logits = {}
        trace = engine.run(recipe(model=model, max_tokens=24, strategy=strategy), logits)
        assert trace.tokens == plain.tokens
        with torch.no_grad():
            ids = torch.tensor([trace.prompt_tokens + trace.tokens[:-1]])
            expected = tiny.build(family, **config)(ids).logits[0, -len(logits) :]
        np.testing.assert_allclose(np.stack(list(logits.values())), expected, atol=1e-3)


def test_an_end_token_cuts_an_accepted_run(engine, recipe, scripted):
    chain = [
        {"type": "logit_bias", "bias": [{"id": tiny.END, "shift": 99}]},
        {"type": "min_tokens", "n": 3},
    ]
    plain = engine.run(recipe(chain=chain))
    trace = engine.run(recipe(chain=chain, strategy=scripted([*plain.tokens, *[tiny.END] * 3])))
    assert (trace.tokens, trace.finish, trace.passes) == (plain.tokens, "stop", 2)
    assert len(trace.tokens) == 4
    after = [n for n in trace.steps[1].round.nodes if n.parent == trace.steps[1].round.accepted[-1]]
    assert {(n.status, n.reason) for n in after} == {("unreached", "the run ended with its parent")}


def test_a_rejected_end_token_ends_nothing(engine, recipe, scripted):
    trace = engine.run(recipe(strategy=scripted([tiny.END] * 12)))
    assert (trace.tokens, trace.finish) == (engine.run(recipe()).tokens, "length")
    assert [len(step.tokens) for step in trace.steps] == [1] * 12


def test_a_stop_string_cuts_an_accepted_run(engine, recipe, scripted):
    whole = engine.run(recipe())
    stop = [whole.steps[3].text[-1] + whole.steps[4].text[0]]
    plain = engine.run(recipe(stop=stop))
    trace = engine.run(recipe(stop=stop, strategy=scripted(whole.tokens)))
    assert (trace.tokens, trace.text, trace.finish) == (plain.tokens, plain.text, "stop")
    assert "".join(step.text for step in trace.steps) == plain.text


@pytest.mark.parametrize("length", [1, 2, 3, 9, 10])
def test_max_tokens_is_never_passed(engine, recipe, scripted, length):
    whole = engine.run(recipe()).tokens
    assert engine.run(recipe(max_tokens=length, strategy=scripted(whole))).tokens == whole[:length]


def test_no_node_lies_past_the_context(engine, recipe, scripted, tmp_path):
    short = recipe(model=tiny.save(tmp_path, "gpt2", max_position_embeddings=32), max_tokens=99)
    plain = engine.run(short)
    trace = engine.run(short | {"strategy": scripted([*plain.tokens, *[5] * 9])})
    assert (trace.tokens, trace.finish) == (plain.tokens, "length")


@pytest.mark.parametrize("accept", ["exact", "ratio", "typical"])
def test_a_dead_end_inside_a_round_is_named(engine, recipe, scripted, accept):
    banned = [
        {"id": token, "shift": "-inf"} for token in range(tiny.WIDTH) if token not in (40, 50)
    ]
    chain = [{"type": "logit_bias", "bias": banned}, {"type": "no_repeat_ngram", "n": 1}]
    given = recipe(chain=chain, prompt="a", chat=False)
    trace = engine.run(given | {"strategy": scripted([40, 50, 40, 50], accept=accept)})
    assert (sorted(trace.tokens), trace.finish) == ([40, 50], "dead_end")


def test_a_round_is_recorded_whole(cold, recipe, drafters, passes):
    trace = cold.run(
        recipe(max_tokens=40, chain=[HOT], strategy=speculative(drafters["medusa"], nodes=64))
    )
    assert Trace.model_validate_json(trace.model_dump_json()) == trace
    assert [sum(each) for each in passes[1:]] == [1 + len(s.round.nodes) for s in trace.steps[1:]]
    for before, step in zip(trace.steps, trace.steps[1:], strict=False):
        round = step.round
        assert round.root == before.tokens[-1]
        assert [round.nodes[index].token for index in round.accepted] == step.tokens[:-1]
        assert round.tokens <= trace.pieces.keys()
        assert sum(value for _, value in step.split) == pytest.approx(step.seconds - before.seconds)
        for node in round.nodes:
            reached = node.parent == -1 or node.parent in round.accepted
            assert (node.status != "unreached", node.p is not None) == (reached, reached)
        for index, choice in zip(round.accepted, step.choices, strict=False):
            assert round.nodes[index].p == pytest.approx(choice.prob)
            assert round.nodes[index].model_p == pytest.approx(np.exp(choice.logprob), rel=1e-4)


def test_forced_tokens_and_shared_passes_change_nothing(engine, recipe, drafters):
    plain = recipe(prefix=[40, 41], max_tokens=24, chain=[HOT])
    lanes = [plain | {"strategy": speculative(drafter)} for drafter in drafters.values()]
    assert {tuple(t.tokens) for t in engine.compare(lanes)} == {tuple(engine.run(plain).tokens)}


def test_typical_draws_nothing(engine, recipe, drafters):
    strategy = speculative(drafters["medusa"], accept="typical")
    traces = [engine.run(recipe(seed=seed, max_tokens=40, strategy=strategy)) for seed in (1, 2)]
    assert traces[0].tokens == traces[1].tokens
    assert traces[0].tokens != engine.run(recipe(max_tokens=40, strategy={"type": "greedy"})).tokens


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"nodes": 65}, "limit of 64"),
        ({"nodes": 0}, "greater than"),
        ({"accept": "all"}, "'exact'"),
        ({"drafter": {"type": "medussa"}}, "Did you mean 'medusa'"),
    ],
)
def test_bad_settings_are_named(engine, recipe, settings, said):
    with pytest.raises(ValidationError, match=said):
        engine.plan(recipe(strategy={"type": "speculative", **settings}))


@pytest.mark.gpu
def test_every_drafter_runs_on_the_gpu(recipe, drafters):
    if not (torch.cuda.is_available() or torch.backends.mps.is_available()):
        pytest.skip("there is no CUDA or MPS device")
    from engine import Engine

    engine = Engine(dtype="float32")
    for drafter in drafters.values():
        assert (
            engine.run(recipe(strategy=speculative(drafter))).tokens == engine.run(recipe()).tokens
        )
