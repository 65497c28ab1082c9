"""Reading an EAGLE-3 checkpoint, strictly: the authors' layout, SpecForge's or speculators'."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import LlamaConfig
from transformers.models.llama.modeling_llama import LlamaRotaryEmbedding

from engine.drafters.checkpoints import are_tokens, expect
from engine.drafters.eagle.layer import Geometry

_SIZES = ("hidden_size", "intermediate_size", "num_attention_heads")
_LAYER = (*_SIZES, "num_key_value_heads", "head_dim", "rms_norm_eps", "max_position_embeddings")
_ROPE = ("rope_theta", "rope_scaling", "rope_parameters")
_SWITCHES = ("norm_before_residual", "norm_before_fc", "fc_norm", "norm_output")
_LAYER_IDS = "eagle_aux_hidden_state_layer_ids"


def _layer_config(config: Mapping[str, Any]) -> Any:
    layer = config.get("transformer_layer_config") or config
    for name in _SIZES:
        expect(isinstance(layer, dict) and name in layer, f"config.json does not give {name}")
    expect(layer.get("hidden_act", "silu") == "silu", "the activation is not silu")
    try:
        return LlamaConfig(**{name: layer[name] for name in (*_LAYER, *_ROPE) if layer.get(name)})
    except Exception as error:  # transformers' validators share no base class
        expect(False, f"config.json is not that of a Llama layer ({str(error).strip()[:200]})")


def geometry(config: Mapping[str, Any], depth: int, device: torch.device) -> Geometry:
    """For a target of `depth` layers."""
    layer, nested = _layer_config(config), config.get("eagle_config")
    nested = nested if isinstance(nested, dict) else {}
    inner = nested.get(_LAYER_IDS)
    ids = config.get(_LAYER_IDS) or inner or [2, depth // 2, depth - 3]
    expect(isinstance(ids, list) and all(type(id) is int for id in ids), f"{_LAYER_IDS} is no list")
    # SpecForge counts a layer by its output, and the others by its input.
    if inner and ids is inner:
        ids = [id + 1 for id in inner]
    expect(all(0 <= id <= depth for id in ids), f"they read layers {ids}, of only {depth}")
    expect(layer.num_attention_heads % layer.num_key_value_heads == 0, "the heads do not group")
    rotary = LlamaRotaryEmbedding(layer)
    return Geometry(
        layers=tuple(ids),
        heads=layer.num_attention_heads,
        kv_heads=layer.num_key_value_heads,
        size=layer.head_dim,
        frequencies=rotary.inv_freq.to(device),
        rope_scale=rotary.attention_scaling,
        eps=layer.rms_norm_eps,
        **{switch: bool(config.get(switch) or nested.get(switch)) for switch in _SWITCHES},
    )


def shapes(config: Mapping[str, Any], shape: Geometry, size: int) -> dict[str, tuple[int, ...]]:
    """The weights that this checkpoint must have, for a target whose states are `size` wide."""
    layer = _layer_config(config)
    hidden, inner = layer.hidden_size, layer.intermediate_size
    queries, keys = shape.heads * shape.size, shape.kv_heads * shape.size
    within = {
        "hidden_norm": (hidden,),
        "input_layernorm": (hidden,),
        "self_attn.q_proj": (queries, 2 * hidden),
        "self_attn.k_proj": (keys, 2 * hidden),
        "self_attn.v_proj": (keys, 2 * hidden),
        "self_attn.o_proj": (hidden, queries),
        "post_attention_layernorm": (hidden,),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    count = len(shape.layers)
    return {
        "fc.weight": (hidden, count * size),
        **({"input_norm.weight": (count * size,)} if shape.norm_before_fc else {}),
        **({f"fc_norm.{n}.weight": (size,) for n in range(count)} if shape.fc_norm else {}),
        **{f"midlayer.{name}.weight": sizes for name, sizes in within.items()},
        "norm.weight": (hidden,),
    }


def parse(
    stored: Mapping[str, Tensor], needed: dict[str, tuple[int, ...]], width: int, ours: bool
) -> tuple[dict[str, Tensor], Tensor]:
    """The weights, and the target's id of each draft token. `ours` borrow the output matrix."""
    tensors = {str(name).replace("layers.0.", "midlayer."): t for name, t in stored.items()}
    expect(len(tensors) == len(stored), "the layer is in it twice")
    for name, tensor in tensors.items():
        expect(isinstance(tensor, Tensor), f"{name!r} is no tensor")
    ids = _token_map(tensors.pop("d2t", None), tensors.pop("t2d", None), width, ours)
    hidden, borrowed = needed["fc.weight"][0], {"embed_tokens.weight": width}
    needed = needed | ({} if ours else {"lm_head.weight": (len(ids), hidden)})
    needed |= {name: (rows, hidden) for name, rows in borrowed.items() if name in tensors}
    for name in tensors:
        expect(name in needed, f"the tensor {name!r} is no part of EAGLE-3")
    for name, sizes in needed.items():
        expect(name in tensors, f"{name} is missing")
        found = tensors[name]
        expect(found.shape == sizes, f"{name} is {list(found.shape)}, and must be {list(sizes)}")
        expect(bool(found.isfinite().all()), f"{name} holds NaN or infinity")
        expect(bool(found.any()), f"{name} is untrained: it is all zero")
    return tensors, ids


def _token_map(offsets: Tensor | None, chosen: Tensor | None, width: int, ours: bool) -> Tensor:
    if offsets is None:
        is_whole = chosen is None or bool(chosen.all()) or not chosen.any()
        expect(not ours and is_whole, "d2t is missing")
        return torch.arange(width)
    expect(offsets.dim() == 1 and not offsets.is_floating_point(), "d2t holds no offsets")
    ids = torch.arange(len(offsets)) + offsets  # d2t holds offsets, and not ids
    expect(are_tokens(ids, width), f"d2t gives no set of ids under {width:,}")
    # With the whole vocabulary there is nothing to choose, and t2d may never have been filled in.
    if chosen is not None and (len(ids) < width or chosen.any()):
        same = chosen.shape == (width,) and chosen.nonzero()[:, 0].equal(ids.sort().values)
        expect(same, "t2d and d2t disagree")
    return ids
