"""EAGLE-3's network (Li et al., 2025): one decoder layer that goes on from the model's states.

A row joins the features at one position with the embedding of the token chosen there, and guesses
the token after that. Its output stands in for the features at the next position.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import silu

from engine.models.backends.attention import Placement, SlotCache, attend
from engine.models.backends.fast import Layer, in_pairs
from engine.models.backends.kernel import Packed, gated
from engine.models.backends.linear import MakeLinear
from engine.models.backends.native import NativeCache, NativeModel, Stack, StackShape
from engine.models.tree import Model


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
    norm_before_fc: bool = False  # one norm over the target's states together
    fc_norm: bool = False  # a norm for the states of each of the target's layers
    norm_output: bool = False  # the next step reads the features after the last norm


class Output(NamedTuple):
    features: Tensor
    normed: Tensor


class EagleLayer:
    """The arithmetic, on any kind of matrix product: training and drafting both run this."""

    def __init__(self, weights: Mapping[str, Tensor], shape: Geometry, linear: MakeLinear) -> None:
        def joined(*names: str) -> Tensor:
            return torch.cat([weights[f"midlayer.{name}_proj.weight"] for name in names])

        self.shape = shape
        self.fc = linear(weights["fc.weight"], None)
        self.qkv = linear(joined("self_attn.q", "self_attn.k", "self_attn.v"), None)
        self.out = linear(joined("self_attn.o"), None)
        self.gate_up = linear(self._ordered(joined("mlp.gate", "mlp.up")), None)
        self.down = linear(joined("mlp.down"), None)
        self.norms = {
            name.removeprefix("midlayer.").removesuffix(".weight"): weight
            for name, weight in weights.items()
            if "norm" in name
        }

    def _ordered(self, gate_up: Tensor) -> Tensor:
        """The two projections' rows, in the order in which `step` reads them."""
        return gate_up

    def new_cache(self) -> SlotCache:
        return SlotCache.like(self.norms["norm"], 1, self.shape.kv_heads, self.shape.size)

    def fuse(self, states: Tensor) -> Tensor:
        """The first features, from the states of the target's layers side by side."""
        if self.shape.norm_before_fc:
            states = self.normed(states, "input_norm")
        if self.shape.fc_norm:
            parts = enumerate(states.chunk(len(self.shape.layers), 1))
            states = torch.cat([self.normed(part, f"fc_norm.{n}") for n, part in parts], 1)
        return self.fc(states)

    def normed(self, x: Tensor, name: str = "norm") -> Tensor:
        """By default the last norm, whose result the output matrix reads."""
        return torch.rms_norm(x, x.shape[-1:], self.norms[name], self.shape.eps)

    def turn(self, positions: Tensor) -> Tensor:
        """[rows, size / 2]: the rotation at each position, as complex numbers."""
        angles = positions[:, None] * self.shape.frequencies
        return torch.polar(angles.new_full((), self.shape.rope_scale), angles)

    def project(self, features: Tensor, embeddings: Tensor, positions: Tensor) -> Tensor:
        """Rotated queries and keys, then values: [heads + 2 × key heads, rows, size]."""
        shape = self.shape
        both = [self.normed(embeddings, "input_layernorm"), self.normed(features, "hidden_norm")]
        qkv = self.qkv(torch.cat(both, 1)).view(len(features), -1, shape.size).transpose(0, 1)
        qk, values = qkv.split([shape.heads + shape.kv_heads, shape.kv_heads])
        turned = torch.complex(*qk.float().chunk(2, 2)) * self.turn(positions)
        return torch.cat([torch.cat([turned.real, turned.imag], 2).to(values), values])

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        return attend(queries, keys, values, mask.repeat(len(queries) // keys.shape[1], 1))

    def finish(self, features: Tensor, mixed: Tensor) -> Tensor:
        """The next features."""
        if self.shape.norm_before_residual:
            features = self.normed(features, "hidden_norm")
        x = features + self.out(mixed)
        gate, up = self.gate_up(self.normed(x, "post_attention_layernorm")).chunk(2, dim=1)
        return x + self.down(silu(gate) * up)

    def step(self, features: Tensor, embeddings: Tensor, place: Placement, wanted: int) -> Output:
        """Put these rows in a draft's cache, and return the output of the last `wanted`."""
        depths, heads = torch.from_numpy(place.depths).to(features.device), self.shape.heads
        qkv = self.project(features, embeddings, depths)
        keys, values = place.write(0, qkv[heads:])
        mixed = self.attend(qkv[:heads, -wanted:], keys, values, place.mask()[-wanted:])
        output = self.finish(features[-wanted:], mixed)
        return Output(output, self.normed(output))


class NativeEagleLayer(EagleLayer):
    """`step` in one call of the CPU kernel. Its small operations took longer than its products."""

    def __init__(self, weights: Mapping[str, Tensor], shape: Geometry) -> None:
        rotated = (f"midlayer.self_attn.{name}_proj.weight" for name in "qk")
        paired = {name: in_pairs(weights[name], shape.size) for name in rotated}
        super().__init__({**weights, **paired}, shape, Packed)
        first, second = self.norms["hidden_norm"], self.norms["post_attention_layernorm"]
        layer = Layer(first, self.qkv, None, self.out, second, self.gate_up, self.down, None)
        sizes = (shape.heads, shape.kv_heads, shape.size)
        stacked = StackShape(*sizes, shape.eps, shape.frequencies, shape.rope_scale)
        self._stack = Stack([layer], stacked, self.norms["norm"], self.norms["input_layernorm"])

    def _ordered(self, gate_up: Tensor) -> Tensor:
        return gated(gate_up)

    def new_cache(self) -> SlotCache:
        return NativeCache.like(self.norms["norm"], 1, self.shape.kv_heads, self.shape.size)

    def step(self, features: Tensor, embeddings: Tensor, place: Placement, wanted: int) -> Output:
        x = features.numpy().copy()
        normed = self._stack.run(x, [place], [1], beside=embeddings.numpy())[1]
        return Output(torch.from_numpy(x[-wanted:]), torch.from_numpy(normed[-wanted:]))


def layer_for(target: Model, weights: Mapping[str, Tensor], shape: Geometry) -> EagleLayer:
    if isinstance(target, NativeModel) and not shape.norm_before_residual:
        return NativeEagleLayer(weights, shape)
    return EagleLayer(weights, shape, target.linear)
