"""The decoders of T5 and of the BART family, in one form that can run over a token tree."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from engine.models.backends.linear import Linear, MakeLinear

Transform = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class DecoderLayer:
    """Self-attention, attention to the source, and a feed-forward network; each with its norm."""

    self_norm: Transform
    qkv: Linear
    self_out: Linear
    cross_norm: Transform
    cross_q: Linear
    cross_kv: Linear
    cross_out: Linear
    mlp_norm: Transform
    mlp: Transform


@dataclass(frozen=True)
class Decoder:
    layers: list[DecoderLayer]
    heads: int
    size: int  # of a head
    scale: float  # of the attention scores
    norm_first: bool  # whether a norm stands before each sublayer, or after its residual sum
    embed: Callable[[Tensor, Tensor], Tensor]  # from tokens and their depths
    distance_bias: Tensor | None  # [heads, distances]; the last stands for all greater ones
    final_norm: Transform
    head: Linear


def _fused(linear: MakeLinear, *parts: Any) -> Linear:
    bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts])
    return linear(torch.cat([part.weight for part in parts]), bias)


def _t5(model: Any, linear: MakeLinear) -> Decoder:
    """Raffel et al., 2020. Positions enter only as a bias on the distance between two tokens."""
    config, stack, fused = model.config, model.decoder, partial(_fused, linear)

    def rms(norm: Any) -> Transform:
        weight, eps = norm.weight, config.layer_norm_epsilon
        return lambda x: torch.rms_norm(x, weight.shape, weight, eps)

    def feed_forward(dense: Any) -> Transform:
        activation, down = dense.act, fused(dense.wo)
        if not config.is_gated_act:
            up = fused(dense.wi)
            return lambda x: down(activation(up(x)))
        gate, up = fused(dense.wi_0), fused(dense.wi_1)
        return lambda x: down(activation(gate(x)) * up(x))

    def layer(first: Any, second: Any, third: Any) -> DecoderLayer:
        attention, cross = first.SelfAttention, second.EncDecAttention
        return DecoderLayer(
            self_norm=rms(first.layer_norm),
            qkv=fused(attention.q, attention.k, attention.v),
            self_out=fused(attention.o),
            cross_norm=rms(second.layer_norm),
            cross_q=fused(cross.q),
            cross_kv=fused(cross.k, cross.v),
            cross_out=fused(cross.o),
            mlp_norm=rms(third.layer_norm),
            mlp=feed_forward(third.DenseReluDense),
        )

    # The bias of one query against every key before it, the nearest first.
    farthest = config.relative_attention_max_distance
    attention = stack.block[0].layer[0].SelfAttention
    bias = attention.compute_bias(1, farthest + 1, past_seen_tokens=farthest)[0, :, 0].flip(1)
    embedding, output = stack.embed_tokens, fused(model.lm_head)
    scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1.0
    return Decoder(
        layers=[layer(*block.layer) for block in stack.block],
        heads=config.num_heads,
        size=config.d_kv,
        scale=1.0,
        norm_first=True,
        embed=lambda tokens, depths: embedding(tokens),
        distance_bias=bias,
        final_norm=rms(stack.final_layer_norm),
        head=lambda x: output(x * scale),
    )


def _bart(model: Any, linear: MakeLinear) -> Decoder:
    """Lewis et al., 2020. Its relatives differ in which norms they have, and where."""
    stack, fused = model.model.decoder, partial(_fused, linear)

    def layer(block: Any) -> DecoderLayer:
        attention, cross = block.self_attn, block.encoder_attn
        up, activation, down = fused(block.fc1), block.activation_fn, fused(block.fc2)
        return DecoderLayer(
            self_norm=block.self_attn_layer_norm,
            qkv=fused(attention.q_proj, attention.k_proj, attention.v_proj),
            self_out=fused(attention.out_proj),
            cross_norm=block.encoder_attn_layer_norm,
            cross_q=fused(cross.q_proj),
            cross_kv=fused(cross.k_proj, cross.v_proj),
            cross_out=fused(cross.out_proj),
            mlp_norm=block.final_layer_norm,
            mlp=lambda x: down(activation(up(x))),
        )

    embedding, scale = stack.embed_tokens, getattr(stack, "embed_scale", 1.0)
    positions = stack.embed_positions.weight[getattr(stack.embed_positions, "offset", 0) :]
    first_norm = getattr(stack, "layernorm_embedding", torch.nn.Identity())
    heads = model.config.decoder_attention_heads
    size = model.config.d_model // heads
    return Decoder(
        layers=list(map(layer, stack.layers)),
        heads=heads,
        size=size,
        scale=size**-0.5,
        norm_first=hasattr(stack, "layer_norm"),
        embed=lambda tokens, depths: first_norm(embedding(tokens) * scale + positions[depths]),
        distance_bias=None,
        final_norm=getattr(stack, "layer_norm", torch.nn.Identity()),
        head=linear(model.lm_head.weight, model.final_logits_bias[0]),
    )


# Each type is tested node by node against transformers, and no other is assumed to be alike.
DECODERS: dict[str, Callable[[Any, MakeLinear], Decoder]] = {
    **dict.fromkeys(("t5", "mt5"), _t5),
    **dict.fromkeys(("bart", "marian", "mbart", "pegasus"), _bart),
}
