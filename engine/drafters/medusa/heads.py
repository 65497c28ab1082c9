"""Medusa's heads (Cai et al., 2024): from one hidden state, guesses for several later tokens."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import silu

from engine.models.backends.linear import MakeLinear


@dataclass(frozen=True)
class HeadWeights:
    """Head i runs `blocks[i]`, then its own output matrix or, with none, the model's.

    `token_map` lists the token ids of a reduced vocabulary. `fuse`, where there is one, mixes the
    token just chosen into the state before the heads see it.
    """

    blocks: list[list[tuple[Tensor, Tensor | None]]]
    outputs: list[Tensor]
    token_map: Tensor | None
    fuse: Mapping[str, Tensor]


class Heads:
    """The arithmetic, on any kind of matrix product: training and drafting both run this."""

    def __init__(self, weights: HeadWeights, shared_output: Tensor, linear: MakeLinear) -> None:
        self.blocks = [[linear(*block) for block in head] for head in weights.blocks]
        self.fuse = {name: linear(matrix, None) for name, matrix in weights.fuse.items()}
        self.outputs = [linear(matrix, None) for matrix in weights.outputs or [shared_output]]

    def state(self, hidden: Tensor, embedding: Tensor) -> Tensor:
        """[rows, hidden], from the state that chose a token and that token's embedding."""
        if not self.fuse:
            return hidden
        both = torch.cat(
            [torch.rms_norm(x, x.shape[-1:], eps=1e-6) for x in (hidden, embedding)], 1
        )
        gate, up = self.fuse["gate_up"](both).chunk(2, dim=1)
        return self.fuse["skip"](both) + self.fuse["down"](silu(gate) * up)

    def features(self, head: int, state: Tensor) -> Tensor:
        for block in self.blocks[head]:
            state = state + silu(block(state))
        return state

    def logits(self, state: Tensor, count: int) -> Tensor:
        """[count, draft vocabulary] for one state. A shared output matrix is read only once."""
        features = [self.features(head, state) for head in range(count)]
        if len(self.outputs) == 1:
            return self.outputs[0](torch.cat(features))
        return torch.cat([output(x) for output, x in zip(self.outputs, features, strict=False)])
