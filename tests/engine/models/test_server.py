import json

import numpy as np
import pytest

from engine import DecodingError, Engine, Server, Trace
from tests import tiny
from tests.engine.models.mock_vllm import mock_vllm

KEY = "sk-do-not-show"


@pytest.fixture
def vllm(monkeypatch):
    monkeypatch.setenv("PLAYGROUND_SERVER_KEY", KEY)
    with mock_vllm() as server:
        yield server


@pytest.fixture
def served(vllm, tiny_model, recipe):
    def run(seconds=30, **changes):
        server = Server(model=tiny_model, url=vllm.url, name="big", top=8, seconds=seconds)
        return Engine(servers=[server]).run(recipe(model="big", **changes))

    return run


def test_the_known_tokens_have_the_models_probabilities_and_the_rest_is_unknown(
    served, engine, recipe
):
    greedy, rows = {"type": "greedy"}, {}
    trace, whole = served(strategy=greedy), engine.run(recipe(strategy=greedy), rows)
    assert trace.tokens == whole.tokens
    for choice, row in zip(trace.choices, rows.values(), strict=True):
        probs, column = np.exp(row) / np.exp(row).sum(), choice.table.columns[0]
        assert column.probs == pytest.approx(np.sort(probs)[::-1][:8], abs=1e-4)
        assert column.unknown == pytest.approx(np.sort(probs)[:-8].sum(), abs=1e-4)
    assert Trace.model_validate_json(trace.model_dump_json()) == trace


@pytest.mark.parametrize("family", ["mistral3", "qwen3_vl", "unheard_of"])
def test_a_served_model_needs_only_its_tokenizer_and_sizes(vllm, engine, recipe, tmp_path, family):
    sizes = {"vocab_size": tiny.WIDTH, "max_position_embeddings": 99}
    config = {"model_type": family, "text_config": sizes, "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit('it ran')")
    tiny.tokenizer().save_pretrained(tmp_path)
    front = Engine(servers=[Server(model=str(tmp_path), url=vllm.url, name="big")])
    greedy = recipe(strategy={"type": "greedy"}, max_tokens=3)
    assert front.run(greedy | {"model": "big"}).tokens == engine.run(greedy).tokens
    assert (front.spec("big").width, front.spec("big").context) == (tiny.WIDTH, 99)


def test_a_column_is_marked_approximate_until_a_cut_makes_it_exact(served, engine, recipe):
    chain = [{"type": "temperature", "value": 1.5}, {"type": "top_k", "k": 3}]
    trace, whole = served(chain=chain), engine.run(recipe(chain=chain))
    columns = trace.choices[0].table.columns
    assert [column.approximate for column in columns] == [True, True, True, False]
    assert columns[-1].probs[:3] == pytest.approx(
        whole.choices[0].table.columns[-1].probs[:3], abs=1e-4
    )
    assert trace.tokens == whole.tokens


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"chain": [{"type": "top_n_sigma"}]}, "needs the whole vocabulary"),
        ({"constraint": {"type": "json"}}, "A constraint needs the whole vocabulary"),
        ({"strategy": {"type": "contrastive_search"}}, "Contrastive search needs hidden states"),
        ({"strategy": {"type": "speculative"}}, "Speculation needs hidden states"),
    ],
)
def test_what_needs_more_is_refused_by_name(served, changes, said):
    with pytest.raises(DecodingError, match=said):
        served(**changes)


@pytest.mark.parametrize(
    ("trouble", "said"),
    [
        ({"delay": 2}, "did not answer within 0.5 s"),
        ({"failure": (401, "Bad {key}")}, "refused the key"),
        ({"failure": (500, "Out of memory for {key} at {host}")}, "status 500: Out of memory"),
        ({"raw_logits": True}, "sent logits"),
        ({"tokenize": lambda text: [1]}, "has other tokens"),
    ],
)
def test_trouble_reaches_the_user_and_the_key_and_the_address_do_not(served, vllm, trouble, said):
    vars(vllm).update(trouble)
    with pytest.raises(DecodingError, match=said) as caught:
        served(seconds=0.5 if "delay" in trouble else 30)
    assert KEY not in str(caught.value)
    assert "127.0.0.1" not in str(caught.value)


@pytest.mark.parametrize("given", ["http://127.0.0.1", "a=ftp://b", '{"model": "a", "key": "x"}'])
def test_a_badly_listed_server_is_refused(given):
    with pytest.raises(ValueError, match=r"MODEL=URL|http://|no field 'key'"):
        Engine(servers=[given])


def test_one_runs_failure_leaves_anothers_going(vllm, tiny_model, recipe):
    engine = Engine(servers=[Server(model=tiny_model, url=vllm.url, name="big")])
    vllm.failure, vllm.fails_past = (400, "too long"), 60
    long, short = (engine.stream(recipe(model="big", prompt="a " * n)) for n in (70, 1))
    assert short.finish().finish == "length"
    with pytest.raises(DecodingError, match="too long"):
        long.finish()


def test_beams_score_the_models_own_log_probabilities(served, engine, recipe):
    beams = {"strategy": {"type": "beam", "beams": 2}, "max_tokens": 4}
    ours, whole = served(**beams).beams[0], engine.run(recipe(**beams)).beams[0]
    assert (ours.tokens, ours.score) == (whole.tokens, pytest.approx(whole.score, abs=1e-4))
    assert "approximate" in served(**beams, chain=[{"type": "temperature"}]).warnings[-1]
