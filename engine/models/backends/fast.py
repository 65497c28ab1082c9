"""The fast path: a lean forward pass for dense Llama, Mistral and Qwen models."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import silu

from engine.models.backends.attention import (
    Placement,
    SlotCache,
    attend,
    head_size,
    rope_switch,
    windows,
)
from engine.models.backends.linear import Linear, MakeLinear
from engine.models.hub import Progress, silent
from engine.models.spec import ModelInfo, ModelSpec
from engine.models.tree import Model, Request, Scores

FAMILIES = ("llama", "mistral", "qwen2", "qwen3")


def unsuited(config: Any) -> str | None:
    """Why the fast path cannot run this model, if it cannot."""
    if config.model_type not in FAMILIES:
        return f"it covers dense Llama, Mistral and Qwen models, and this is {config.model_type}"
    if config.hidden_act != "silu":
        return f"the activation is {config.hidden_act}, not silu"
    if getattr(config, "quantization_config", None):
        return "the weights are quantised"
    if rope_switch(config):
        return "the rotary frequencies change with the length"
    return None


def in_pairs(rows: Tensor, size: int) -> Tensor:
    """Put each head's two rotary halves side by side, to rotate them as complex numbers."""
    return torch.unflatten(rows, 0, (-1, 2, size // 2)).transpose(1, 2).flatten(0, 2)


@dataclass(frozen=True)
class Layer:
    attention_norm: Tensor
    qkv: Linear
    head_norm: Tensor | None  # Qwen3 norms each query and key head: [query + key heads, size]
    out: Linear
    mlp_norm: Tensor
    gate_up: Linear
    down: Linear
    window: int | None


class FastModel(Model):
    """All requests share the matrix products; each tree attends within its own cache."""

    def __init__(
        self,
        spec: ModelSpec,
        info: ModelInfo,
        source: Any,
        linear: MakeLinear,
        progress: Progress = silent,
    ) -> None:
        super().__init__(spec, info)
        config, body = source.config, source.model
        self.device, self.dtype = torch.device(info.device), getattr(torch, info.dtype)
        self.heads, self.kv_heads = config.num_attention_heads, config.num_key_value_heads
        self.size, self.eps = head_size(config), config.rms_norm_eps
        self.frequencies = body.rotary_emb.inv_freq.to(self.device, torch.float32)
        self.rope_scale = body.rotary_emb.attention_scaling
        # Copies, so that the checkpoint's mapped pages can be let go.
        self.embedding = body.embed_tokens.weight.to(self.device, copy=True)
        self.tied = source.lm_head.weight is body.embed_tokens.weight
        self.norm = self._vector(body.norm.weight)
        self.layers: list[Layer] = []
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            # ZeroGPU's stand-in for CUDA works only in the thread that imported it.
            each: Any = pool.map if self.device.type == "cpu" else map
            converted = each(partial(self._layer, linear), body.layers, windows(config))
            self.head = linear(source.lm_head.weight, None)
            for layer in converted:
                self.layers.append(layer)
                progress("Preparing the weights", len(self.layers) / len(body.layers))

    def _vector(self, weight: Tensor) -> Tensor:
        return weight.to(self.device, self.dtype, copy=True)

    def _layer(self, linear: MakeLinear, block: Any, window: int | None) -> Layer:
        attention, mlp = block.self_attn, block.mlp

        paired = partial(in_pairs, size=self.size)

        def join_qkv(tensors: list[Tensor]) -> Tensor:
            return torch.cat([*map(paired, tensors[:2]), tensors[2]])

        def fused(*parts: Any, join: Callable[[list[Tensor]], Tensor] = torch.cat) -> Linear:
            bias = None if parts[0].bias is None else join([part.bias for part in parts])
            return linear(join([part.weight for part in parts]), bias)

        head_norm = None
        if hasattr(attention, "q_norm"):
            rows = [paired(attention.q_norm.weight)] * self.heads
            rows += [paired(attention.k_norm.weight)] * self.kv_heads
            head_norm = self._vector(torch.stack(rows))
        return Layer(
            attention_norm=self._vector(block.input_layernorm.weight),
            qkv=fused(attention.q_proj, attention.k_proj, attention.v_proj, join=join_qkv),
            head_norm=head_norm,
            out=fused(attention.o_proj),
            mlp_norm=self._vector(block.post_attention_layernorm.weight),
            gate_up=fused(mlp.gate_proj, mlp.up_proj, join=self._join_gate_up),
            down=fused(mlp.down_proj),
            window=window,
        )

    def _join_gate_up(self, tensors: list[Tensor]) -> Tensor:
        return torch.cat(tensors)

    def new_cache(self) -> SlotCache:
        return SlotCache.empty(self.spec.config, self.dtype, self.device)

    def embed(self, tokens: Tensor) -> Tensor:
        rows: Tensor = self.embedding[tokens.to(self.device)]
        return rows.to(self.dtype)

    def output_rows(self, tokens: Tensor) -> Tensor:
        if self.tied:
            return self.embed(tokens)
        # Only the product is kept, in a layout of its own; unit vectors read the matrix back.
        units = torch.eye(len(self.norm), dtype=self.dtype, device=self.device)
        return torch.cat([self.head(part)[:, tokens.to(self.device)] for part in units.split(96)]).T

    @torch.inference_mode()
    def unembed(self, hidden: Tensor, normalise: bool) -> NDArray[np.float32]:
        hidden = hidden.to(self.device, self.dtype)
        return self._on_host(self.head(self._normed(hidden, self.norm) if normalise else hidden))

    @torch.inference_mode()
    def forward(self, requests: Sequence[Request]) -> list[Scores]:
        nodes = [node for request in requests for node in request.nodes]
        tokens, depths = torch.tensor([(n.token, n.depth) for n in nodes], device=self.device).T
        places = [Placement.of(request) for request in requests]
        layers = {layer for request in requests for layer in request.layers}
        return self._scores(requests, self._states(tokens, depths, places, layers))

    def _states(
        self, tokens: Tensor, depths: Tensor, places: Sequence[Placement], layers: set[int]
    ) -> list[Tensor]:
        """transformers' `hidden_states`, of which only `layers` and the last are right."""
        angles = depths[:, None, None] * self.frequencies
        turn = torch.complex(angles.cos(), angles.sin()) * self.rope_scale  # [nodes, 1, size / 2]
        x = self.embedding[tokens].to(self.dtype)  # [nodes, hidden]
        indices = range(len(self.layers) + 1)
        wanted = {indices[layer] for layer in layers} - {len(self.layers)}
        x, inputs = self._run_layers(x, turn, places, wanted)
        return [*(inputs.get(index, x) for index in indices[:-1]), self._normed(x, self.norm)]

    def _run_layers(
        self, x: Tensor, turn: Tensor, places: Sequence[Placement], wanted: set[int]
    ) -> tuple[Tensor, dict[int, Tensor]]:
        """The last layer's output, and the input of each layer in `wanted`."""
        counts, group = [len(place) for place in places], self.heads // self.kv_heads
        masks = {
            window: [place.mask(window).repeat(group, 1) for place in places]
            for window in {layer.window for layer in self.layers}
        }
        inputs = {}
        for index, layer in enumerate(self.layers):
            if index in wanted:
                inputs[index] = x
            qkv = self._project(layer, self._normed(x, layer.attention_norm), turn)
            parts = zip(qkv.split(counts, 1), places, masks[layer.window], strict=True)
            mixed = [self._attend(index, *part) for part in parts]
            x = layer.out(mixed[0] if len(mixed) == 1 else torch.cat(mixed)).add_(x)
            gate, up = layer.gate_up(self._normed(x, layer.mlp_norm)).chunk(2, dim=1)
            x = layer.down(silu(gate).mul_(up)).add_(x)
        return x, inputs

    def _normed(self, x: Tensor, weight: Tensor) -> Tensor:
        return torch.rms_norm(x, weight.shape, weight, self.eps)

    def _project(self, layer: Layer, x: Tensor, turn: Tensor) -> Tensor:
        """Rotated queries and keys, then values: [heads + 2 × key heads, nodes, size]."""
        qkv = layer.qkv(x).view(len(x), -1, self.size)
        qk = qkv[:, : self.heads + self.kv_heads]
        if layer.head_norm is not None:
            qk.copy_(torch.rms_norm(qk, (self.size,), None, self.eps) * layer.head_norm)
        exact = qk.float()  # `qk` itself in float32
        exact.view(torch.complex64).mul_(turn)
        if exact is not qk:
            qk.copy_(exact)
        return qkv.transpose(0, 1)

    def _attend(self, layer: int, qkv: Tensor, place: Placement, mask: Tensor) -> Tensor:
        keys, values = place.write(layer, qkv[self.heads :])
        return attend(qkv[: self.heads], keys, values, mask)

    def _on_host(self, logits: Tensor) -> NDArray[np.float32]:
        """The one copy of a pass. Into pinned memory it is several times as quick."""
        if not logits.is_cuda:
            return logits.float().cpu().numpy()
        return (
            torch.empty(logits.shape, dtype=torch.float32, pin_memory=True)
            .copy_(logits.float())
            .numpy()
        )

    def _scores(self, requests: Sequence[Request], states: list[Tensor]) -> list[Scores]:
        spans = list(zip(requests, accumulate(len(r.nodes) for r in requests), strict=True))
        rows = torch.cat([states[-1][end - request.wanted : end] for request, end in spans])
        logits = self._on_host(self.head(rows) if len(rows) else rows.new_zeros(0, self.spec.width))
        pieces = np.split(logits, list(accumulate(request.wanted for request in requests))[:-1])
        return [
            Scores(piece, tuple(states[i][end - len(request.nodes) : end] for i in request.layers))
            for (request, end), piece in zip(spans, pieces, strict=True)
        ]
