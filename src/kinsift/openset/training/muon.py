"""Muon (Jordan et al. 2024): Nesterov momentum, with each weight matrix's step made nearly orthogonal.

PyTorch's own takes no convolutions, and works in bfloat16, which many CPUs lack. `benchmarks/image_optimizers.py`
measures this one beside it and beside Adam.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# An odd polynomial that drives singular values in (0, 1] quickly towards 1.
_LINEAR, _CUBIC, _QUINTIC = 3.4445, -4.775, 2.0315
_ITERATIONS = 4


class Muon(torch.optim.Optimizer):
    def __init__(
        self, weights: Sequence[Tensor], learning_rate: float, weight_decay: float, momentum: float = 0.9
    ) -> None:
        rate = torch.tensor(learning_rate, device=weights[0].device)
        super().__init__(weights, {"lr": rate, "weight_decay": weight_decay, "momentum": momentum})
        for weight in weights:
            self.state[weight]["average"] = torch.zeros_like(weight)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                average = self.state[weight]["average"].lerp_(weight.grad, 1 - group["momentum"])
                step = _orthogonalised(weight.grad.lerp(average, group["momentum"]).flatten(1)).view(weight.shape)
                weight.addcmul_(step.add_(weight, alpha=group["weight_decay"]), group["lr"], value=-1)


def _orthogonalised(matrix: Tensor) -> Tensor:
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(_ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=_CUBIC, alpha=_QUINTIC), matrix, beta=_LINEAR)
    return matrix
