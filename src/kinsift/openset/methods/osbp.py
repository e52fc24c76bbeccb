"""OSBP (Saito, Yamamoto, Ushiku and Harada, "Open set domain adaptation by backpropagation", 2018).

The output layer has a class for the unknown, whose probability on an unlabelled sample is p. With t = 0.5,

    L_adv = -t log p - (1 - t) log(1 - p)

The output layer descends cross-entropy + L_adv and the encoder cross-entropy - L_adv, which makes it either match a
sample to the known classes or push it away from them. The novelty is the log-odds of p, and the published rule rejects
when the unknown class wins. It learns from the very samples that it will judge, so it needs unknowns among them.
The paper reverses the gradient at full strength; at 0.3, short runs no longer swing between the two outcomes.
Checked against the authors' code.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus

from kinsift._util.setting_types import (
    NonNegative,
    Positive,
    Share,
)
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.classifier import Classifier
from kinsift.openset.recognizer import HeldOut, Recognition, Run, TrainingSet
from kinsift.openset.training.holdout import held_out_rows
from kinsift.openset.training.samples import needed, stacked


def boundary_loss(logits: Tensor, target: float) -> Tensor:
    odds = logits[:, -1] - logits[:, :-1].logsumexp(1)
    return (target * softplus(-odds) + (1 - target) * softplus(odds)).mean()


def reverse_gradient(x: Tensor, weight: float) -> Tensor:
    """The same values, with the slope -weight."""
    return x.detach() + weight * (x.detach() - x)


@dataclass(kw_only=True)
class UnknownClass(Detector):
    reads = "logits"

    def _recognize(self, values: np.ndarray) -> Recognition:
        known, unknown = values[:, :-1].astype(np.float64), values[:, -1]
        return Recognition(unknown - logsumexp(known, 1), known.argmax(1), published_rejects=unknown > known.max(1))


@dataclass(kw_only=True)
class OpenSetBackpropagation(Classifier):
    spare_outputs = 1

    target: Share = 0.5
    reversal: NonNegative = 0.3
    learning_rate: Positive = 0.01

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        """The held-out rows join the unlabelled ones, whose scores training raises, or the threshold would be low."""
        held_out = data.x[np.flatnonzero(held_out_rows(data.y, data.groups, self.holdout, run.seed))]
        joined = stacked(needed(data.unlabelled, "unlabelled"), held_out)
        return super().fit(replace(data, unlabelled=joined), run)

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        self.train_classifier(net, data, run, data.unlabelled)

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        assert outliers is not None
        return cross_entropy(logits, y) + boundary_loss(outliers, self.target)

    def embedding_loss(self, net: Net, embeddings: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        assert outliers is not None
        return super().embedding_loss(net, embeddings, y, reverse_gradient(outliers, self.reversal))

    def new_detector(self) -> Detector:
        return UnknownClass()
