"""EAGLE-3's network (Li et al., 2025): one decoder layer that goes on from the model's states.

A row joins the features at one position with the embedding of the token chosen there, and guesses
the token after that. Its output stands in for the features at the next position.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention, silu

from engine.drafters.heads import MakeLinear


@dataclass(frozen=True)
class Geometry:
    layers: tuple[int, ...]  # of the target, as indices into its `hidden_states`
    heads: int
    kv_heads: int
    size: int  # of a head
    frequencies: Tensor
    rope_scale: float
    eps: float
    norm_before_residual: bool = False


class EagleLayer:
    """The arithmetic, on any kind of matrix product: training and drafting both run this."""

    def __init__(self, weights: Mapping[str, Tensor], shape: Geometry, linear: MakeLinear) -> None:
        def joined(*names: str) -> Tensor:
            return torch.cat([weights[f"midlayer.{name}_proj.weight"] for name in names])

        self.shape = shape
        self.fuse = linear(weights["fc.weight"], None)
        self.qkv = linear(joined("self_attn.q", "self_attn.k", "self_attn.v"), None)
        self.out = linear(joined("self_attn.o"), None)
        self.gate_up = linear(joined("mlp.gate", "mlp.up"), None)
        self.down = linear(joined("mlp.down"), None)
        self.norms = {name.split(".")[-2]: w for name, w in weights.items() if "norm" in name}

    def normed(self, x: Tensor, name: str = "norm") -> Tensor:
        """By default the last norm, whose result the output matrix reads."""
        return torch.rms_norm(x, x.shape[-1:], self.norms[name], self.shape.eps)

    def project(self, features: Tensor, embeddings: Tensor, positions: Tensor) -> Tensor:
        """Rotated queries and keys, then values: [heads + 2 × key heads, rows, size]."""
        shape = self.shape
        both = [self.normed(embeddings, "input_layernorm"), self.normed(features, "hidden_norm")]
        qkv = self.qkv(torch.cat(both, 1)).view(len(features), -1, shape.size).transpose(0, 1)
        qk, values = qkv.split([shape.heads + shape.kv_heads, shape.kv_heads])
        turn = torch.polar(
            shape.frequencies.new_full((), shape.rope_scale), positions[:, None] * shape.frequencies
        )
        turned = torch.complex(*qk.float().chunk(2, 2)) * turn
        return torch.cat([torch.cat([turned.real, turned.imag], 2).to(values), values])

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        """[rows, heads × size], from [heads, rows, size] and [1, key heads, slots, size]."""
        shape = self.shape
        grouped = queries.reshape(1, shape.kv_heads, -1, shape.size)
        mask = mask.repeat(shape.heads // shape.kv_heads, 1)
        mixed = scaled_dot_product_attention(grouped, keys, values, mask)
        return mixed.reshape(shape.heads, -1, shape.size).transpose(0, 1).flatten(1)

    def finish(self, features: Tensor, mixed: Tensor) -> Tensor:
        """The next features."""
        if self.shape.norm_before_residual:
            features = self.normed(features, "hidden_norm")
        x = features + self.out(mixed)
        gate, up = self.gate_up(self.normed(x, "post_attention_layernorm")).chunk(2, dim=1)
        return x + self.down(silu(gate) * up)
