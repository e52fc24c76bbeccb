"""Feedback Network saliency: Cao et al., "Look and think twice" (2015).

A gate follows every ReLU. Gates close where a neuron lowers the class's score, until they settle, and the gradient
through what is left reaches only the pixels that speak for the class. Departures from the paper: the class's score
is the embedding's projection on the class's direction, so that it exists under any loss, and the gradient is
multiplied by the image's difference from a blank one, so that it tells what removing a pixel would do.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

ROUNDS = 5


def feedback_saliency(net: nn.Module, image: Tensor, blank: Tensor, direction: np.ndarray) -> np.ndarray:
    """`image` and `blank` are 1 x C x H x W, as the net takes them. Returns H x W, from 0 to 1."""
    gates: list[Tensor] = []
    gated: list[Tensor] = []

    def apply_gate(_module: nn.Module, _inputs: Any, activation: Tensor) -> Tensor:
        if len(gates) == len(gated):
            gates.append(torch.ones_like(activation))
        gated.append(activation * gates[len(gated)])
        return gated[-1].clone()  # the next layer may work in place

    hooks = [module.register_forward_hook(apply_gate) for module in net.modules() if isinstance(module, nn.ReLU)]
    image = image.clone().requires_grad_()
    try:
        for _ in range(ROUNDS):
            gated.clear()
            score = net(image)[0] @ torch.as_tensor(direction, dtype=image.dtype, device=image.device)
            slope, *slopes = torch.autograd.grad(score, [image, *gated], materialize_grads=True)
            gates[:] = [(each > 0).to(image.dtype) for each in slopes]
    finally:
        for hook in hooks:
            hook.remove()
    saliency = (slope * (image.detach() - blank))[0].sum(0).clamp(min=0).cpu().numpy()
    return saliency / max(float(saliency.max()), 1e-12)
