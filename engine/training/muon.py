"""Muon (Jordan et al., 2024) in float32: torch's own works in bfloat16, slow on most CPUs."""

import torch
from torch import Tensor


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values pushed near 1, by five Newton-Schulz steps."""
    tall = matrix.shape[0] > matrix.shape[1]
    x: Tensor = (matrix.T if tall else matrix) / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.T if tall else x


@torch.no_grad()
def step(weight: Tensor, momentum: Tensor, rate: float, decay: float) -> None:
    """Move `weight` by about `rate` in each entry, and clear its gradient."""
    assert weight.grad is not None
    momentum.lerp_(weight.grad, 0.1)
    direction = weight.grad.lerp(momentum, 0.9)
    if weight.dim() == 2:
        update = orthogonalised(direction) * max(weight.shape) ** 0.5
    else:
        update = direction / (direction.square().mean().sqrt() + 1e-12)
    weight.mul_(1 - rate * decay).sub_(update, alpha=rate)
    weight.grad = None
