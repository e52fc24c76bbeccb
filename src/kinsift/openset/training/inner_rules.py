"""How a meta-learner turns gradients on a few samples into new weights."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


class InnerRule(nn.Module, ABC):
    second_order: bool  # whether meta-training differentiates through the gradients

    @abstractmethod
    def adapted(self, encoder: nn.Module) -> Weights:
        """The encoder's weights that this rule changes."""

    @abstractmethod
    def forward(
        self, weights: Weights, gradients: tuple[Tensor, ...], loss: Tensor, memory: Any
    ) -> tuple[Weights, Any]:
        """One step. `memory` is None at first."""


class GradientStep(InnerRule):
    """MAML's plain descent on every weight (Finn et al. 2017)."""

    second_order = True

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def adapted(self, encoder: nn.Module) -> Weights:
        return {name: weight for name, weight in encoder.named_parameters() if weight.requires_grad}

    def forward(
        self, weights: Weights, gradients: tuple[Tensor, ...], loss: Tensor, memory: Any
    ) -> tuple[Weights, Any]:
        return {name: w - self.rate * g for (name, w), g in zip(weights.items(), gradients, strict=True)}, None


class LSTMStep(InnerRule):
    """Each weight is the cell of one shared LSTM: w = forget * w - input * gradient (Ravi and Larochelle 2017).

    It adapts the encoder's last matrix only: the LSTM's cost grows with the number of weights.
    """

    second_order = False

    def __init__(self, rate: float, hidden: int) -> None:
        super().__init__()
        self.read, self.gates = nn.LSTMCell(4, hidden), nn.Linear(hidden + 3, 2)
        # As in the paper, it starts as gradient descent: nothing forgotten, and a small step.
        self.gates.weight.data.mul_(0.01)
        self.gates.bias.data.copy_(torch.tensor([0.998, min(rate, 0.9)]).logit())

    def adapted(self, encoder: nn.Module) -> Weights:
        matrices = [(name, w) for name, w in encoder.named_parameters() if w.requires_grad and w.ndim > 1]
        return dict(matrices[-1:])

    def forward(
        self, weights: Weights, gradients: tuple[Tensor, ...], loss: Tensor, memory: Any
    ) -> tuple[Weights, Any]:
        [(name, matrix)] = weights.items()
        weight, gradient = matrix.flatten(), gradients[0].flatten()
        state, gates = memory or (None, weight.new_zeros(len(weight), 2))
        losses = log_and_sign(loss.detach()).expand(len(weight), 2)
        state = self.read(torch.cat([log_and_sign(gradient), losses], 1), state)
        gates = self.gates(torch.cat([state[0], weight[:, None], gates], 1)).sigmoid()
        forget_gate, input_gate = gates.unbind(1)
        stepped = forget_gate * weight - input_gate * gradient
        return {name: stepped.view_as(matrix)}, (state, gates)


def log_and_sign(values: Tensor, p: float = 10) -> Tensor:
    """(log|x| / p, sign x), or (-1, e^p x) where |x| < e^-p: inputs of one size, whatever the size of x."""
    scaled = values * torch.e**p
    return torch.stack([(values.abs().log() / p).clamp(min=-1), scaled.clamp(-1, 1)], -1)
