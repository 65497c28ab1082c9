"""Plug-in strategies on `engine.extend`, judged by transformers' own forward pass."""

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from engine import LIMITS, DecodingError, Replay, Step, Trace, apply_chain, metrics
from engine.extend import Detail, Strategy
from engine.remote import RemoteEngine
from engine.strategies import Beam
from tests import tiny
from tests.engine.remote.test_remote_engine import Workers

pytestmark = pytest.mark.usefixtures("own_registries")


def strategy(rounds, **declared):
    """A plug-in strategy whose `rounds` is this generator function."""
    fields = {"__module__": __name__, "__annotations__": {"type": str}, "type": "plugged"}
    return type("Plugged", (Strategy,), {**fields, **declared, "rounds": rounds})()


@torch.no_grad()
def true_logits(trace, model=None):
    ids = torch.tensor([trace.prompt_tokens + trace.tokens[:-1]])
    return (model or tiny.build())(ids).logits[0, len(trace.prompt_tokens) - 1 :].numpy()


def assert_stored_logits_are_the_texts(trace, rows):
    assert sorted(rows) == list(range(len(trace.tokens)))
    np.testing.assert_allclose([rows[at] for at in sorted(rows)], true_logits(trace), atol=1e-4)


@pytest.fixture
def best_of():
    class Candidates(Detail):
        type: str = "candidates"
        tokens: tuple[tuple[int, ...], ...]
        logprobs: tuple[float, ...]

        @property
        def named_tokens(self):
            return {token for tokens in self.tokens for token in tokens}

    def rounds(self, run):
        root = yield from run.prefill(self.pick)
        branches = [root.fork() for _ in range(4)]
        while not all(branch.finish for branch in branches):
            for sample, branch in enumerate(branches):
                if not branch.finish:
                    branch.append(branch.outcome.draw(sample))
            yield from run.forward(*branches)
        logprobs = [sum(choice.logprob for choice in branch.choices) for branch in branches]
        detail = Candidates(tokens=[branch.tokens for branch in branches], logprobs=logprobs)
        yield run.step(branches[int(np.argmax(logprobs))], detail)

    return strategy(rounds, resumable=False)


@pytest.mark.parametrize("prefix", [[], [300, 301]])
def test_forks_share_passes_and_only_the_winners_logits_are_stored(engine, recipe, best_of, prefix):
    rows = {}
    trace = engine.run(recipe(strategy=best_of, prefix=prefix), rows)
    detail = trace.steps[-1].detail
    assert len(set(detail.tokens)) == 4
    assert list(detail.tokens[0]) == engine.run(recipe(prefix=prefix)).tokens
    assert trace.tokens == list(detail.tokens[np.argmax(detail.logprobs)])
    assert [each.nodes for each in trace.timeline if each.kind == "decode"] == [4] * (
        11 - len(prefix)
    )
    assert_stored_logits_are_the_texts(trace, rows)
    replayed = zip(Replay(trace, rows, trace.recipe), trace.choices, strict=True)
    assert all(outcome.probs[c.token] == pytest.approx(c.prob) for outcome, c in replayed)


def test_a_detail_is_saved_with_its_type_and_the_text_of_its_tokens(engine, recipe, best_of):
    trace = engine.run(recipe(strategy=best_of))
    again = Trace.model_validate_json(trace.model_dump_json())
    assert again == trace
    assert type(again.steps[0].detail).__name__ == "Candidates"
    assert again.steps[0].detail.named_tokens <= again.pieces.keys()


def test_a_built_in_detail_is_one_too_and_is_saved_as_it_always_was(engine, recipe):
    step = engine.run(recipe(strategy={"type": "beam"})).steps[0]
    assert step.detail is step.search is not None
    assert Step(position=0, choices=(), search=step.search).detail == step.search
    saved = step.model_dump()
    assert ("detail" in saved, "type" in saved["search"]) == (False, False)


def test_a_text_that_is_written_in_one_step_has_a_rate(engine, recipe, best_of):
    trace = engine.run(recipe(strategy=best_of))
    prefill = trace.timeline[0]
    assert (len(trace.steps), trace.steps[0].text) == (1, trace.text)
    decoding = trace.seconds - prefill.start - prefill.seconds
    assert trace.tokens_per_second == pytest.approx(11 / decoding)
    assert metrics(trace)["passes"] == 12


def test_a_best_of_n_on_the_single_path_api_stores_the_winners_logits(engine, recipe):
    from engine import Move

    def rounds(self, run):
        start, first = yield from run.begin(self.pick)
        base, candidates = run.tip, []
        for rank in (1, 2):  # the loser comes last
            path, logits, choices, run.tip = start, first, [], base
            while not path.finish:
                path, choice = run.choose(
                    path, logits, lambda o, r=rank: int(o.logits.argsort()[-r])
                )
                choices.append(choice)
                logits = yield from run.score_next(path.tokens[-1])
            candidates.append(Move(path, Step(position=0, choices=choices)))
        yield candidates[0]

    rows = {}
    trace = engine.run(recipe(strategy=strategy(rounds)), rows)
    assert_stored_logits_are_the_texts(trace, rows)
    assert trace.tokens_per_second > 0


@pytest.mark.parametrize("remote", [False, True], ids=["here", "in a worker"])
@pytest.mark.parametrize(
    "way",
    [
        {"type": "sample"},
        {"type": "beam", "beams": 6, "groups": 2, "diversity_penalty": 1},
        {"type": "backtrack", "phrases": ["e ", "th"]},
        {"type": "contrastive_search"},
        {"type": "speculative", "drafter": {"type": "auto", "sized": False}},
    ],
    ids=lambda way: way["type"],
)
def test_every_built_in_stores_the_final_texts_logits(engine, recipe, way, remote):
    rows = {at: np.zeros(tiny.WIDTH, np.float32) for at in range(40)}  # from some other text
    runner = RemoteEngine(Workers()) if remote else engine
    trace = runner.run(recipe(strategy=way, max_tokens=20), rows)
    assert_stored_logits_are_the_texts(trace, rows)


def test_rows_that_wait_are_bounded_and_never_wrong(engine, recipe, best_of, monkeypatch):
    monkeypatch.setattr(LIMITS, "logit_bytes", 4 * tiny.WIDTH * 8)
    rows = {}
    trace = engine.run(recipe(strategy=best_of), rows)
    assert sorted(rows) == [10, 11]
    np.testing.assert_allclose([rows[10], rows[11]], true_logits(trace)[10:], atol=1e-4)


def test_each_samples_draws_follow_the_distribution():
    outcome = apply_chain([], np.log([0.5, 0.3, 0.2]), seed=4)
    assert outcome.draw(0) == outcome.token
    counts = np.bincount([outcome.draw(sample) for sample in range(2000)])
    assert chisquare(counts, 2000 * outcome.probs).pvalue > 0.01


@pytest.mark.parametrize("how", ["release", "keep", "drop"])
def test_a_branch_that_is_let_go_gives_its_cache_back(engine, recipe, how):
    def rounds(self, run):
        branch = yield from run.prefill(self.pick)
        while not branch.finish:
            loser = branch.fork()
            loser.append(7)
            yield from run.forward(loser)
            if how == "drop":
                del loser
            else:
                loser.release() if how == "release" else run.keep(branch)
            branch.append(self.pick(branch.outcome))
            yield run.step(branch)
            yield from run.forward(branch)

    trace, plain = engine.run(recipe(strategy=strategy(rounds))), engine.run(recipe())
    assert trace.tokens == plain.tokens
    assert trace.timeline[-2].cache_bytes == plain.timeline[-1].cache_bytes


def test_a_second_context_shares_the_pass_and_equals_transformers_guidance(cold, recipe, passes):
    def rounds(self, run):
        negative = yield from run.read("Hello")
        branch = yield from run.prefill(self.pick)
        while not branch.finish:
            given, against = (torch.tensor(x.logits).log_softmax(0) for x in (branch, negative))
            branch.replace_logits(against + 3 * (given - against), "Guided")
            branch.append(branch.outcome.argmax)
            yield run.step(branch)
            yield from run.forward(branch, negative.extend(branch.tokens[-1:]))

    trace = cold.run(recipe(strategy=strategy(rounds, replaces_logits=True)))
    negative = torch.tensor([cold.plan(recipe(prompt="Hello")).start.chain.context.prompt])
    expected = tiny.build().generate(
        torch.tensor([trace.prompt_tokens]),
        max_new_tokens=12,
        guidance_scale=3.0,
        negative_prompt_ids=negative,
    )
    assert trace.tokens == expected[0, len(trace.prompt_tokens) :].tolist()
    assert passes[2:-1] == [[1, 1]] * 11
    logprobs = torch.tensor(true_logits(trace)).log_softmax(1)[range(12), trace.tokens]
    assert [choice.logprob for choice in trace.choices] == pytest.approx(logprobs, abs=1e-4)
    assert (trace.choices[0].table.columns[0].label, trace.warnings) == ("Guided", [])
    assert "replaces_logits" in cold.run(recipe(strategy=strategy(rounds))).warnings[0]


def test_a_helper_is_loaded_and_read(engine, recipe, tmp_path):
    other, seen = tiny.save(tmp_path, "gpt2"), []

    def rounds(self, run):
        seen.append((yield from run.read([5, 6, 7], other, logits_to_keep=2)).all_logits)
        yield from Beam().rounds(run)

    engine.run(recipe(strategy=strategy(rounds, helpers=property(lambda self: (other,)))))
    expected = tiny.build("gpt2")(torch.tensor([[5, 6, 7]])).logits[0, 1:].detach()
    np.testing.assert_allclose(seen[0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("family", "norm", "config"),
    [
        ("llama", "model.norm", {}),
        ("gpt2", "transformer.ln_f", {}),
        ("gemma2", "model.norm", {"final_logit_softcapping": 2.0}),
        ("granite", "model.norm", {"logits_scaling": 4.0}),
        ("bloom", "transformer.ln_f", {}),
    ],
)
def test_any_layers_state_and_logits_are_transformers(
    engine, recipe, tmp_path, family, norm, config
):
    seen, layers = {}, (0, 1, 2)

    def rounds(self, run):
        branch = yield from run.prefill(self.pick)
        branch.append(70)
        yield from run.forward(branch, layers=layers)
        seen.update({n: (branch.hidden_states(n)[-1], branch.layer_logits(n)) for n in layers})
        seen["logits"] = branch.logits
        branch.end("stop", "It has seen enough.")
        yield run.step(branch)

    model = tiny.build(family, **config)
    trace = engine.run(
        recipe(model=tiny.save(tmp_path, family, **config), strategy=strategy(rounds))
    )
    ids = torch.tensor([[*trace.prompt_tokens, 70]])
    with torch.no_grad():
        states = model(ids, output_hidden_states=True).hidden_states
        for layer in (0, 1):
            # The model's own ending, on that layer's state.
            hook = model.get_submodule(norm).register_forward_pre_hook(
                lambda *_, n=layer: states[n]
            )
            with hook:
                np.testing.assert_allclose(seen[layer][1], model(ids).logits[0, -1], atol=1e-4)
    for layer in layers:
        np.testing.assert_allclose(seen[layer][0], states[layer][0, -1], atol=1e-4)
    np.testing.assert_allclose(seen[2][1], seen["logits"], atol=1e-4)
    assert (trace.finish, trace.finish_detail) == ("stop", "It has seen enough.")


def test_the_whole_prompts_states_span_a_long_prefix(engine, recipe):
    seen = []

    def rounds(self, run):
        branch = yield from run.prefill(self.pick, layers=[1], whole_prompt=True)
        seen.append(branch.hidden_states(1))

    trace = engine.run(recipe(strategy=strategy(rounds), prefix=[70] * 150, max_tokens=160))
    ids = torch.tensor([trace.prompt_tokens + trace.tokens])
    expected = tiny.build()(ids, output_hidden_states=True).hidden_states[1][0].detach()
    np.testing.assert_allclose(seen[0], expected, atol=1e-4)
    assert (trace.finish, "returned before" in trace.finish_detail) == ("cancelled", True)


@pytest.mark.parametrize("remote", [False, True], ids=["here", "in a worker"])
def test_a_provisional_text_that_has_finished_is_not_the_end(engine, recipe, remote):
    def rounds(self, run):
        root = yield from run.prefill(self.pick)
        branches = [root.fork(), root.fork()]
        for sample, branch in enumerate(branches):
            while not branch.finish:
                branch.append(branch.outcome.draw(sample))
                yield run.step(branch, provisional=True)
                yield from run.forward(branch)
        yield run.step(branches[0])

    rows, runner = {}, RemoteEngine(Workers()) if remote else engine
    trace = runner.run(recipe(strategy=strategy(rounds, resumable=False)), rows)
    plain = engine.run(recipe())
    assert (trace.tokens, len(trace.steps), trace.warnings) == (plain.tokens, 25, [])
    assert "".join(step.text for step in trace.steps) == plain.text
    assert_stored_logits_are_the_texts(trace, rows)


def test_taking_back_streamed_text_is_a_warning(engine, recipe):
    def rounds(self, run):
        root = yield from run.prefill(self.pick)
        first, second = root.children([70, 71])
        yield run.step(first)
        second.end("stop", "Done.")
        yield run.step(second)

    assert "not provisional" in engine.run(recipe(strategy=strategy(rounds))).warnings[0]


@pytest.mark.parametrize("way", ["extends the path itself", "stores the row itself"])
def test_a_single_path_strategy_can_handle_its_logits_as_it_could(engine, recipe, way):
    from engine import Move

    def rounds(self, run):
        path, logits = yield from run.begin(self.pick)
        while not path.finish:
            at = len(path.tokens)
            if way == "extends the path itself":
                outcome = path.chain.apply(logits)
                _, choice = run.write(path, logits, outcome, outcome.token)
                path = path.extend(outcome.after(outcome.token))
            else:
                logits *= 2
                path, choice = run.choose(path, logits, self.pick)
                run.logits[at] = run.logits[at] / 2
            yield Move(path, Step(position=at, choices=[choice]))
            logits = yield from run.score_next(path.tokens[-1])

    rows = {}
    assert_stored_logits_are_the_texts(engine.run(recipe(strategy=strategy(rounds)), rows), rows)


def test_replacing_and_excluding_combine_and_leave_the_models_logits(engine, recipe):
    def rounds(self, run):
        branch = yield from run.prefill(self.pick)
        with pytest.raises(ValueError, match="read-only"):
            branch.logits[100] = 50
        branch.exclude([99], "Without")
        branch.replace_logits(-np.abs(np.arange(tiny.WIDTH) - 100.1), "Near 100")
        branch.exclude([100, 101], "Without")
        branch.append(branch.outcome.argmax)
        yield run.step(branch)

    rows = {}
    trace = engine.run(recipe(strategy=strategy(rounds, replaces_logits=True), max_tokens=1), rows)
    assert trace.tokens == [Replay(trace, rows, trace.recipe).at(0).argmax] == [102]
    expected = torch.tensor(true_logits(trace)).log_softmax(1)[0, 102].item()
    assert trace.choices[0].logprob == pytest.approx(expected, abs=1e-4)


MISTAKES = {
    "To look ahead": lambda run, branch: [branch.sequence.extend([7]), branch.append(7)],
    "Expected a branch": lambda run, branch: run.keep([branch]),
    "Expected a row of logits": lambda run, branch: branch.replace_logits("x", "y"),
    "token holds 9999": lambda run, branch: branch.peek(9999),
    "has not read the last token": lambda run, branch: [branch.append(7), branch.logits],
    "has been released": lambda run, branch: [branch.release(), branch.fork()],
    "has finished": lambda run, branch: [branch.end("stop", ""), branch.append(7)],
    "token ids run from 0 to 383": lambda run, branch: branch.append(9999),
    "has no layer 9": lambda run, branch: next(run.forward(branch, layers=[9])),
    "was not among the `layers`": lambda run, branch: branch.hidden_states(1),
    "`helpers`": lambda run, branch: next(run.read("Hi", "another")),
    "do not fit the context": lambda run, branch: next(run.read([7] * 300)),
    "one an argument": lambda run, branch: next(run.forward([branch])),
    "Expected 384 logits": lambda run, branch: branch.replace_logits([0.0], ""),
    "`yield from`": lambda run, branch: run.forward(branch),
}


@pytest.mark.parametrize("said", MISTAKES)
def test_a_plug_ins_mistake_is_named_and_spares_the_other_runs(engine, recipe, said):
    def rounds(self, run):
        branch = yield from run.prefill(self.pick)
        yield MISTAKES[said](run, branch)

    wrong, right = engine.stream(recipe(strategy=strategy(rounds))), engine.stream(recipe())
    with pytest.raises(DecodingError, match=said):
        wrong.finish()
    assert right.finish().finish == "length"
