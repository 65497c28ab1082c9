"""Architectures that cannot attend over a tree."""

import pytest

from engine.models.tree import Request, Tree
from tests import tiny
from tests.engine.models import oracle

LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 100.0,
    "factor": 32.0,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 8,
}
MODELS = {
    "recurrent": ("mamba", {"state_size": 4}),
    "hybrid": ("lfm2", {"layer_types": ["conv", "full_attention"]}),
    "alibi": ("bloom", {}),
    "local mask": ("gpt_neo", {"attention_types": [[["local", "global"], 1]], "window_size": 3}),
    "longrope": ("phi3", {"rope_parameters": LONGROPE, "original_max_position_embeddings": 8}),
    "longrope llama": ("llama", {"rope_parameters": LONGROPE}),
}


@pytest.fixture(scope="module", params=MODELS)
def loaded(request, tmp_path_factory):
    family, config = MODELS[request.param]
    folder = tiny.save(tmp_path_factory.mktemp(family), family, **config)
    return oracle.load(folder), folder


def test_every_node_scores_as_its_own_path(loaded):
    model, folder = loaded
    assert model.info.path == "path by path"
    assert "each path is scored alone" in model.info.notes[-1]
    oracle.assert_scores_trees(model, folder)


def test_a_chain_goes_on_from_the_models_own_cache(loaded):
    model, folder = loaded
    source, tree, tokens = oracle.plain(folder), Tree(model), list(range(40, 54))
    nodes, read = tree.extend(tokens, None), []
    model.forward([Request(tree, nodes[:4], logits=1)])
    embedding = model.source.get_input_embeddings()
    with embedding.register_forward_hook(lambda _, ids, __: read.append(ids[0].numel())):
        for node in nodes[4:]:
            [scores] = model.forward([Request(tree, [node])])
            expected = oracle.alone(source, tokens[: node.depth + 1])[0]
            oracle.assert_close(scores.logits[0], expected, 1e-4)
    assert [count for count in read if count > 1] == ([9] if model.switch else [])
    assert tree.cache.nbytes > 0


def test_one_request_may_span_the_switch_of_rotary_frequencies(loaded):
    model, folder = loaded
    source, tree, tokens = oracle.plain(folder), Tree(model), list(range(40, 52))
    [scores] = model.forward([Request(tree, tree.extend(tokens, None))])
    for length, row in enumerate(scores.logits, 1):
        oracle.assert_close(row, oracle.alone(source, tokens[:length])[0], 1e-4)


def test_a_long_text_is_read_once_and_only_the_wanted_logits_are_made(loaded):
    model, folder = loaded
    source, tree, tokens = oracle.plain(folder), Tree(model), list(range(40, 80))
    nodes, read, made = tree.extend(tokens, None), [], []
    first, last = model.source.get_input_embeddings(), model.source.get_output_embeddings()
    with (
        first.register_forward_hook(lambda _, ids, __: read.append(ids[0].numel())),
        last.register_forward_hook(lambda _, __, logits: made.append(logits.shape[1])),
    ):
        for end in (20, 30, 40):
            start = 0 if end == 20 else end - 10
            [scores] = model.forward([Request(tree, nodes[start:end], logits=2)])
            oracle.assert_close(scores.logits[0], oracle.alone(source, tokens[: end - 1])[0], 1e-4)
    assert made == [2, 2, 2]
    # A recurrent model may go on from its state by one token only.
    assert read == [20, 10, 10] or (model.spec.config.model_type, read) == ("mamba", [20, 30, 40])
