"""The check that every model path must pass: each node scores as its own path does alone."""

import random

import numpy as np
import torch
from transformers import AutoModelForCausalLM

from engine.models import ModelSpec
from engine.models.loading import Loader
from engine.models.tree import Request, Tree
from tests import tiny

LAYERS = (0, 1, -1)
TOLERANCE = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}


def load(folder, device="cpu", dtype="float32", fast=True):
    return Loader.on(device, dtype, fast).load(ModelSpec.load(folder))


def plain(folder):
    """transformers' model in float32, with the attention that does every sum in the open."""
    return AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    ).eval()


@torch.inference_mode()
def alone(source, tokens):
    """The last position's logits, then its hidden state in each of `LAYERS`."""
    output = source(torch.tensor([tokens]), use_cache=False, output_hidden_states=True)
    return [output.logits[0, -1], *(output.hidden_states[layer][0, -1] for layer in LAYERS)]


def assert_close(actual, expected, tolerance):
    """Within `tolerance` of the largest expected value."""
    actual, expected = (torch.as_tensor(x).float().cpu().numpy() for x in (actual, expected))
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * abs(expected).max())


def assert_scores_trees(model, folder, tolerance=1e-4, rounds=4):
    """Grow two random trees in shared passes, releasing branches and reusing their slots."""
    source, rng = plain(folder), random.Random(0)
    live = {Tree(model): [], Tree(model): []}
    out_of_order = False

    def token():
        return rng.randrange(3, tiny.WIDTH)

    for round in range(rounds):
        requests = []
        for index, (tree, nodes) in enumerate(live.items()):
            if nodes:
                tips = [max(nodes, key=lambda node: node.depth), rng.choice(nodes)]
                tree.keep(*tips)
                nodes[:] = dict.fromkeys(node for tip in tips for node in tip.path())
                new = [tree.add(token(), tips[0])]
            else:
                new = tree.extend([token() for _ in range(7 - 4 * index)], None)
            for _ in range(3 - index):
                new.append(tree.add(token(), rng.choice(nodes + new)))
            new.append(tree.add(token(), max(new, key=lambda node: node.depth)))
            nodes += new
            out_of_order |= any(n.parent and n.slot < n.parent.slot for n in new)
            wanted = [None, 2, 0, None][(round + 3 * index) % 4]
            requests.append(Request(tree, new, wanted, LAYERS if round % 2 == index else ()))

        for request, scores in zip(requests, model.forward(requests), strict=True):
            assert scores.logits.shape == (request.wanted, model.spec.width)
            assert scores.logits.dtype == np.float32
            assert len(scores.hidden) == len(request.layers)
            for back, node in enumerate(reversed(request.nodes), 1):
                logits, *hidden = alone(source, [each.token for each in node.path()])
                if back <= request.wanted:
                    assert_close(scores.logits[-back], logits, tolerance)
                for ours, theirs in zip(scores.hidden, hidden, strict=False):
                    assert_close(ours[-back], theirs, tolerance)
    assert out_of_order, "no child came to lie before its parent, so slots were not put to the test"
