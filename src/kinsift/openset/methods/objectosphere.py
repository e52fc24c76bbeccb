"""The objectosphere loss (Dhamija, Günther and Boult, "Reducing network agnostophobia", 2018).

It adds to the entropic loss J_E a term on the length of the embedding F:

    J_R = J_E + lambda * max(xi - |F|, 0)^2 for a known sample,        J_E + lambda * |F|^2 for a background sample

The novelty is minus the paper's scaled softmax, max softmax * |F|. The paper leaves the threshold open, and picks xi
and lambda for each data set. The loss is checked against pytorch-ood, and the score against the authors' code.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from kinsift._util.setting_types import (
    NonNegative,
)
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.entropic import Entropic
from kinsift.openset.methods.networks.base import Outputs
from kinsift.openset.recognizer import Recognition


def sphere_loss(known: Tensor, background: Tensor, radius: float) -> Tensor:
    return torch.cat([(radius - known.norm(dim=1)).relu().square(), background.square().sum(1)]).mean()


@dataclass(kw_only=True)
class Objectosphere(Entropic):
    radius: NonNegative = 10.0
    sphere_weight: NonNegative = 0.01

    def embedding_loss(self, net: Net, embeddings: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        assert outliers is not None
        sphere = sphere_loss(embeddings, outliers, self.radius)
        return super().embedding_loss(net, embeddings, y, outliers) + self.sphere_weight * sphere

    def _score(self, outputs: Outputs) -> Recognition:
        found = super()._score(outputs)
        return replace(found, novelty=found.novelty * np.linalg.norm(outputs.embeddings, axis=1))
