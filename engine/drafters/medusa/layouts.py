"""Reading Medusa heads from a checkpoint, in our layout or a published one.

It is strict. Other loaders skip a name that they do not know, and then draft with random weights.
"""

import re
from collections.abc import Mapping
from typing import Any

from torch import Tensor

from engine.drafters.checkpoints import are_tokens, expect
from engine.drafters.medusa.heads import HeadWeights
from engine.errors import DecodingError

_PREFIX = re.compile(r"^medusa_heads?\.")
_BLOCK = re.compile(
    r"(\d+)\.(\d+)\.linear\.(weight|bias)|blocks\.(\d+)\.layers\.(\d+)\.(weight|bias)"
)
_OUTPUT = re.compile(r"(\d+)\.\d+\.weight|lm_heads\.(\d+)\.weight")
_FUSE = ("gate_up", "down", "skip")


def parse(tensors: Mapping[str, Tensor]) -> HeadWeights:
    """Heads are counted from the names: published configs give the wrong number."""
    whole_model = any(_PREFIX.match(name) for name in tensors)
    blocks: dict[tuple[int, int, str], Tensor] = {}
    outputs: dict[int, Tensor] = {}
    fuse: dict[str, Tensor] = {}
    token_map = None
    for stored, tensor in tensors.items():
        if whole_model and str(stored).startswith(("model.", "lm_head.")):
            continue  # Medusa-2 stores the backbone beside its heads
        name = _PREFIX.sub("", str(stored))
        if not isinstance(tensor, Tensor):
            raise DecodingError(f"{stored!r} is no tensor")
        if found := _BLOCK.fullmatch(name):
            head, block, kind = (group for group in found.groups() if group)
            blocks[int(head), int(block), kind] = tensor
        elif found := _OUTPUT.fullmatch(name):
            outputs[int(found[1] or found[2])] = tensor
        elif name in (f"fuse.{part}.weight" for part in _FUSE):
            fuse[name.split(".")[1]] = tensor
        elif name == "token_map":
            token_map = tensor
        elif name == "lm_head.weight":
            outputs[-1] = tensor  # vLLM's `original_lm_head`: one matrix for every head
        else:
            raise DecodingError(f"the tensor {stored!r} belongs to no known layout")
    if not blocks:
        raise DecodingError("there are no heads in it")
    count, depth = 1 + max(key[0] for key in blocks), 1 + max(key[1] for key in blocks)
    kinds = {kind for _, _, kind in blocks} | {"weight"}
    if len(blocks) != count * depth * len(kinds):
        raise DecodingError(f"some of the {count} heads lack a weight or a bias")
    if sorted(outputs) not in ([], [-1], list(range(count))):
        raise DecodingError(f"{count} heads have {len(outputs)} output matrices")
    if fuse and len(fuse) != len(_FUSE):
        raise DecodingError("the block that reads the token just chosen is incomplete")
    heads = [
        [
            (blocks[head, block, "weight"], blocks.get((head, block, "bias")))
            for block in range(depth)
        ]
        for head in range(count)
    ]
    if token_map is not None:
        expect(token_map.dim() == 1 and not token_map.is_floating_point(), "token_map holds no ids")
        token_map = token_map.long()
    return HeadWeights(heads, [outputs[key] for key in sorted(outputs)], token_map, fuse)


def fitted(weights: HeadWeights, hidden: int, width: int) -> HeadWeights:
    """`weights`, once every shape suits the model and training has left its mark on them."""
    ids, outputs = weights.token_map, weights.outputs
    if ids is not None:
        expect(are_tokens(ids, width), f"token_map is no set of ids under {width:,}")
        # vLLM may store whole output matrices, and cut them as it loads.
        outputs = [m[ids] if len(m) == width != len(ids) else m for m in outputs]
    shapes: list[tuple[Tensor, tuple[int, ...]]] = [
        (matrix, (width if ids is None else len(ids), hidden)) for matrix in outputs
    ]
    for weight, bias in (block for head in weights.blocks for block in head):
        shapes += [(weight, (hidden, hidden)), *([] if bias is None else [(bias, (hidden,))])]
    if weights.fuse:
        inner = weights.fuse["down"].shape[-1]
        sizes = ((2 * inner, 2 * hidden), (hidden, inner), (hidden, 2 * hidden))
        shapes += [(weights.fuse[name], size) for name, size in zip(_FUSE, sizes, strict=True)]
    for tensor, shape in shapes:
        expect(
            tensor.shape == shape,
            f"a tensor is {list(tensor.shape)}, and this model needs {list(shape)}",
        )
        expect(bool(tensor.isfinite().all()), "a tensor holds NaN or infinity")
    for number, head in enumerate(weights.blocks, 1):
        expect(
            any(bool(weight.any()) for weight, _ in head),
            f"head {number} is untrained: its weights are all zero",
        )
    return HeadWeights(weights.blocks, outputs, ids, weights.fuse)


def check_whole(weights: HeadWeights, record: Mapping[str, Any]) -> None:
    """Our own heads have parts that other layouts lack, so only their record shows one missing."""
    sees_token = dict(record.get("training") or {}).get("sees_token")
    expect(len(weights.blocks) == record.get("medusa_num_heads"), "a head is missing")
    expect(weights.token_map is not None, "token_map is missing")
    expect(
        bool(weights.fuse) == sees_token, "the block that reads the token just chosen is missing"
    )
