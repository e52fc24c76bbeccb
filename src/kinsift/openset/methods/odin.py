"""ODIN (Liang, Li and Srikant, "Enhancing the reliability of out-of-distribution image detection", 2018).

An ordinary classifier scores a sample after one small step towards higher confidence:

    S(x) = max softmax(logits(x) / T)        novelty(x) = -S(x + epsilon * sign(grad log S(x)))

The published threshold passes 95% of known samples. The step is taken on feature vectors or pixels, only to score
them, and epsilon is in units of the training values' standard deviation. The paper tunes it on outliers; here it is
fixed. After classes change, the step still follows the output layer that was first trained.
Checked against the authors' code and pytorch-ood.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    NonNegative,
    Positive,
)
from kinsift.openset.detectors.confidence import MaxSoftmax
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.base import Outputs
from kinsift.openset.methods.networks.classifier import Classifier
from kinsift.openset.recognizer import Run, TrainingSet, Vectors


@dataclass(kw_only=True)
class Odin(Classifier):
    temperature: Positive = 1000.0
    epsilon: NonNegative = 0.004

    spread: float = learned(float)  # the training values' standard deviation

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        self.spread = float(torch.stack([batch.var(correction=0) for batch in net.batches(data.x)]).mean().sqrt())
        super().train_net(net, data, run)

    def new_detector(self) -> Detector:
        return MaxSoftmax(temperature=self.temperature)

    def outputs(self, x: Vectors) -> Outputs:
        return Outputs(*self.net.evaluate(self.narrowed(x), self._after_step))

    def embed(self, x: Vectors) -> np.ndarray:
        return super().outputs(x).embeddings

    def _after_step(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        net, batch = self.net, batch.detach().requires_grad_()
        with torch.enable_grad():
            confidence = (net.head(net(batch)) / self.temperature).log_softmax(1).amax(1)
            (slope,) = torch.autograd.grad(confidence.sum(), batch)
        embeddings = net(batch + self.epsilon * self.spread * slope.sign())
        return embeddings, net.head(embeddings)
