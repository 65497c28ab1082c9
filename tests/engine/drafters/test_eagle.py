"""EAGLE against the paper's network, written out with transformers' own Llama parts."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from transformers import LlamaConfig
from transformers.models.llama import modeling_llama as llama

from engine import DecodingError, Engine
from engine.training import corpus, eagle
from engine.training.writer import Writer
from tests import tiny

CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_hidden_layers": 40,
    "rope_theta": 500.0,
    "rms_norm_eps": 1e-5,
    "draft_vocab_size": 100,
}
IDS = torch.arange(100) * 3 + 70


class Published(torch.nn.Module):
    def __init__(self, switches=()):
        super().__init__()
        self.config = LlamaConfig(**CONFIG, attn_implementation="eager")
        self.fc, self.lm_head = (torch.nn.Linear(*s, bias=False) for s in ((96, 32), (32, 100)))
        self.midlayer = layer = llama.LlamaDecoderLayer(self.config, 0)
        layer.hidden_norm, self.norm = (llama.LlamaRMSNorm(32, 1e-5) for _ in range(2))
        for name, size in (("q", 32), ("k", 16), ("v", 16)):
            setattr(layer.self_attn, f"{name}_proj", torch.nn.Linear(64, size, bias=False))
        if "norm_before_fc" in switches:
            self.input_norm = llama.LlamaRMSNorm(96, 1e-5)
        if "fc_norm" in switches:
            self.fc_norm = torch.nn.ModuleList(llama.LlamaRMSNorm(32, 1e-5) for _ in range(3))
        self.switches, luck = switches, torch.Generator().manual_seed(0)
        for weight in self.parameters():
            drawn = torch.randn(weight.shape, generator=luck) / weight.shape[-1] ** 0.5
            weight.data = (drawn + (weight.dim() == 1)).bfloat16().float()

    def forward(self, features, embeddings):
        layer, count = self.midlayer, len(features)
        both = torch.cat([layer.input_layernorm(embeddings), layer.hidden_norm(features)], 1)[None]
        turn = llama.LlamaRotaryEmbedding(self.config)(both, torch.arange(count)[None])
        mask = torch.full((count, count), -torch.inf).triu(1)
        x = layer.hidden_norm(features) if "norm_before_residual" in self.switches else features
        x = x + layer.self_attn(both, position_embeddings=turn, attention_mask=mask)[0][0]
        return x + layer.mlp(layer.post_attention_layernorm(x))

    @torch.no_grad()
    def after(self, target, text, drafted, layers):
        """The draft distribution, with everything computed again from the start."""
        states = target(torch.tensor([text[:-1]]), output_hidden_states=True).hidden_states
        read = [states[layer][0] for layer in layers]
        if "fc_norm" in self.switches:
            read = [norm(each) for norm, each in zip(self.fc_norm, read, strict=True)]
        features = self.fc(getattr(self, "input_norm", torch.nn.Identity())(torch.cat(read, 1)))
        for count in range(len(drafted) + 1):
            tokens = torch.tensor(text[1:] + drafted[:count])
            last = self(features, target.model.embed_tokens(tokens))[-1:]
            features = torch.cat(
                [features, self.norm(last) if "norm_output" in self.switches else last]
            )
        return self.lm_head(self.norm(last))[0].softmax(0)

    def save(self, folder, change=lambda tensors: tensors, **config):
        chosen = torch.zeros(tiny.WIDTH, dtype=torch.bool).index_fill(0, IDS, True)
        tensors = {**self.state_dict(), "d2t": IDS - torch.arange(100), "t2d": chosen}
        save_file(change(tensors), folder / "model.safetensors")
        (folder / "config.json").write_text(json.dumps(CONFIG | config))
        return str(folder)


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("deep"), num_hidden_layers=8)


def drafted(engine, model, heads, **changes):
    strategy = {"type": "speculative", "drafter": {"type": "eagle", "heads": heads}, "nodes": 12}
    recipe = {"model": model, "prompt": "The cat", "seed": 1, "max_tokens": 9, "strategy": strategy}
    return engine.run(recipe | changes)


def speculators(tensors):
    return {name.replace("midlayer.", "layers.0."): tensor for name, tensor in tensors.items()}


@pytest.mark.parametrize(
    ("config", "change", "layers"),
    [
        ({}, dict, (2, 4, 5)),
        ({"eagle_config": {"eagle_aux_hidden_state_layer_ids": [0, 2, 6]}}, dict, (1, 3, 7)),
        (
            {
                "transformer_layer_config": CONFIG,
                "eagle_aux_hidden_state_layer_ids": [0, 3, 8],
                "norm_before_residual": True,
            },
            speculators,
            (0, 3, 8),
        ),
        (
            {"norm_before_residual": True, "norm_before_fc": True, "norm_output": True},
            speculators,
            (2, 4, 5),
        ),
        ({"fc_norm": True, "norm_output": True}, speculators, (2, 4, 5)),
    ],
    ids=["authors", "SpecForge", "speculators", "speculators' defaults", "a norm for each layer"],
)
def test_every_node_has_the_published_networks_probability(
    engine, deep, tmp_path, config, change, layers
):
    network, target = Published(config), tiny.build(num_hidden_layers=8)
    network.lm_head.weight.data *= 4  # so that trees grow deep
    heads = network.save(tmp_path, change, **config)
    drafted(engine, deep, heads)  # so that a cache offers the prompt
    trace, depths = drafted(engine, deep, heads, prefix=[300, 301]), set()
    for step in (step for step in trace.steps if step.round and step.round.nodes):
        text, nodes = trace.prompt_tokens + trace.tokens[: step.position], step.round.nodes
        chances, best_left_out = {-1: 1.0}, 0
        for index in range(-1, len(nodes)):
            path = [nodes[each].token for each in step.round.path(index)]
            q = dict(
                zip(IDS.tolist(), network.after(target, text, path, layers).tolist(), strict=True)
            )
            for child in (each for each, node in enumerate(nodes) if node.parent == index):
                assert nodes[child].q == pytest.approx(q.pop(nodes[child].token), abs=2e-4)
                chances[child] = chances[index] * nodes[child].q
            if len(path) < 9 - step.position - 1 and len(q) > 90:
                best_left_out = max(best_left_out, chances[index] * max(q.values()))
            depths.add(len(path))
        assert best_left_out <= min(chances.values()) + 2e-4
    assert max(depths) >= 3


@pytest.mark.parametrize("maps", [("t2d",), ("t2d", "d2t")])
def test_heads_for_the_whole_vocabulary_need_not_fill_in_their_maps(engine, deep, tmp_path, maps):
    def whole(tensors):
        empty = {"t2d": torch.zeros(tiny.WIDTH).bool(), "d2t": torch.zeros(tiny.WIDTH).long()}
        output = torch.zeros(tiny.WIDTH, 32)
        output[200], output[201] = 9, -9
        kept = {name: tensor for name, tensor in tensors.items() if name not in empty}
        return kept | {name: empty[name] for name in maps} | {"lm_head.weight": output}

    trace = drafted(engine, deep, Published().save(tmp_path, whole))
    assert trace.steps[1].round.nodes[0].token in (200, 201)


def without(name):
    return lambda tensors: {key: tensor for key, tensor in tensors.items() if key != name}


@pytest.mark.parametrize(
    ("change", "config", "said"),
    [
        (without("lm_head.weight"), {}, "lm_head.weight is missing"),
        (without("d2t"), {}, "d2t is missing"),
        (lambda t: t | {"fc.bias": torch.ones(32)}, {}, "'fc.bias' is no part of EAGLE-3"),
        (lambda t: t | {"d2t": IDS}, {}, "d2t gives no set of ids"),
        (lambda t: t | {"t2d": ~t["t2d"]}, {}, "t2d and d2t disagree"),
        (lambda t: t | {"fc.weight": torch.ones(32, 64)}, {}, r"must be \[32, 96\]"),
        (lambda t: t | {"fc.weight": torch.zeros(32, 96)}, {}, "untrained"),
        (lambda t: t | {"norm.weight": torch.full((32,), torch.nan)}, {}, "NaN"),
        (dict, {"fc_norm": True}, "fc_norm.0.weight is missing"),
        (dict, {"hidden_size": "wide"}, "not that of a Llama layer"),
        (dict, {"eagle_aux_hidden_state_layer_ids": [2, 16, 29]}, "of only 8"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(engine, deep, tmp_path, change, config, said):
    with pytest.raises(DecodingError, match=said):
        drafted(engine, deep, Published().save(tmp_path, change, **config))


def test_training_unrolls_what_drafting_computes(model, tmp_path):
    writer = Writer(model, ["The cat", "The sea"], 10, 0.5, 0, eagle.layers_of(model.spec), True)
    data = corpus.gather(tmp_path, writer, {}, 30, 4, lambda *_: None)
    trainer, steps = eagle.EagleTrainer(model, data, eagle.EagleSettings(vocabulary=100)), []
    network, size = Published(), trainer.spread
    vars(trainer)["shape"] = eagle.eagle_layout.geometry(
        CONFIG | {"eagle_aux_hidden_state_layer_ids": [0]}, 2, "cpu"
    )
    trainer.weights = {**network.state_dict(), "fc.weight": network.fc.weight * size}

    def judge(step, features, rows):
        steps.append(dict(zip(rows.tolist(), network.lm_head(features).softmax(1), strict=True)))
        return rows % 7 != 0

    trainer._unroll(torch.tensor([0, 1, 2]), 3, 0, judge)
    start = int((data.number == 1).nonzero()[0])
    text = (
        model.spec.encode_prompt("The sea", True, None)[:1] + data.tokens[data.number == 1].tolist()
    )
    for step, found in enumerate(steps):
        row = max(row for row in found if data.number[row] == 1)
        root = row - start - step + 1
        expected = network.after(tiny.build(), text[:root], text[root : root + step], (0, 1, 2))
        torch.testing.assert_close(found[row].detach(), expected, atol=2e-3, rtol=0)
    assert len(steps) == 3


def test_trained_heads_beat_guessing_and_are_told_from_medusas(tiny_model, tiny_eagle, tiny_heads):
    accuracy = json.loads(Path(tiny_eagle, "config.json").read_text())["held_out_accuracy"]
    assert 0.1 < accuracy[0]["top1"] < accuracy[0]["top5"]
    store = Engine("cpu", heads=[tiny_eagle, tiny_heads]).resources.heads
    assert [str(store.find(tiny_model, kind).path) for kind in ("eagle", "medusa")] == [
        tiny_eagle,
        tiny_heads,
    ]


@pytest.mark.hub
def test_the_bundled_heads_save_passes_and_keep_the_text(engine):
    plain = {"prompt": "Why is the sky blue?", "max_tokens": 32, "strategy": {"type": "greedy"}}
    for drafter in ({"type": "eagle"}, {"type": "auto", "sized": False}):
        strategy = {"type": "speculative", "drafter": drafter, "greedy": True}
        trace = engine.run(plain | {"strategy": strategy})
        assert (trace.tokens, trace.passes < 24) == (engine.run(plain).tokens, True)
    stored = engine.resources.heads.find(trace.recipe.model, "eagle")
    assert sum(file.stat().st_size for file in stored.path.iterdir()) < 20_000_000
