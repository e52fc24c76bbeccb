"""Outlier exposure (Hendrycks, Mazeika and Dietterich, "Deep anomaly detection with outlier exposure", 2019).

    loss = cross-entropy(known) + lambda * H(uniform, softmax(background))        novelty(x) = -max softmax

Lambda is 0.5, as for the paper's images. The paper sets no threshold, and reports results where 95% of one side pass.
This is its variant that trains from scratch. Checked against the authors' code.
"""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import cross_entropy

from kinsift._util.setting_types import (
    NonNegative,
)
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.classifier import Classifier, uniform_cross_entropy
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.samples import needed


@dataclass(kw_only=True)
class OutlierExposure(Classifier):
    exposure: NonNegative = 0.5

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        self.train_classifier(net, data, run, needed(data.background, "background"))

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        assert outliers is not None
        return cross_entropy(logits, y) + self.exposure * uniform_cross_entropy(outliers)
