"""Medusa heads with random weights, in the published layouts."""

import json

import torch
from safetensors.torch import save_file

from tests import tiny

HIDDEN = 32


def tensors(count=3, outputs=True, seed=0):
    """Medusa-1's names."""
    random, found = torch.Generator().manual_seed(seed), {}

    def weight(*shape):
        return (torch.randn(*shape, generator=random) / 4).bfloat16().float()

    for head in range(count):
        found[f"{head}.0.linear.weight"] = weight(HIDDEN, HIDDEN)
        found[f"{head}.0.linear.bias"] = weight(HIDDEN)
        if outputs:
            found[f"{head}.1.weight"] = weight(tiny.WIDTH, HIDDEN)
    return found


def save(folder, weights, file="medusa_lm_head.safetensors", **config):
    folder.mkdir(parents=True, exist_ok=True)
    (save_file if file.endswith(".safetensors") else torch.save)(weights, folder / file)
    (folder / "config.json").write_text(json.dumps(config))
    return str(folder)
