"""RLCN (Wang et al., "Co-representation learning for classification and novel class detection", 2018).

Pairs of one class (S = 1) should lie within tau - gamma, and other pairs (S = -1) beyond tau + gamma:

    loss = BCE(sigmoid outputs) + lambda * mean_pairs softplus(gamma - S (tau - d^2)) + weight decay
    novelty(x) = -max softmax(logits / T)

The published rule rejects below a one-sided 95% Student-t bound on the probabilities of the predicted class's own
samples. The bound here is for a new sample, mean - t s sqrt(1 + 1/n). The paper's two channels share their weights,
so all pairs of a batch stand in for them. Checked against the abstract and summaries only (its authors withdrew the
paper): the smoothing of the hinge, the form of the bound and the constants are not confirmed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax, stdtrit
from torch import Tensor
from torch.nn.functional import softplus

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    NonNegative,
    Positive,
    Share,
)
from kinsift.openset.detectors.detector import Detector, unfitted
from kinsift.openset.encoders.net import Net
from kinsift.openset.losses.class_means import squared_distances
from kinsift.openset.methods.doc import REJECTING_BIAS, one_vs_rest_loss
from kinsift.openset.methods.networks.classifier import Classifier
from kinsift.openset.recognizer import Recognition


def pairwise_constraint_loss(embeddings: Tensor, y: Tensor, tau: float, gamma: float) -> Tensor:
    """Pairs of one class weigh as much as all the others. d^2 is the mean square over the dimensions."""
    same = (y[:, None] == y).float()
    distances = squared_distances(embeddings, embeddings) / embeddings.shape[1]
    losses = softplus(gamma - (2 * same - 1) * (tau - distances), beta=4)
    alike, unlike = same.triu(1), (1 - same).triu(1)
    return (losses * (alike / alike.sum().clamp(min=1) + unlike / unlike.sum().clamp(min=1))).sum() / 2


@dataclass(kw_only=True)
class StudentBounds(Detector):
    reads = "logits"

    temperature: Positive
    confidence: Share = 0.95

    bounds: np.ndarray = learned(unfitted)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        own, sizes = self._probabilities(values)[np.arange(len(y)), y], np.bincount(y)
        means = np.bincount(y, own) / sizes
        scatter = np.bincount(y, np.square(own - means[y]))
        # A class of one sample has no spread of its own, and borrows that of all.
        freedom = np.where(sizes > 1, sizes - 1, max(len(y) - len(sizes), 1))
        variances = np.where(sizes > 1, scatter, scatter.sum()) / freedom
        self.bounds = means - stdtrit(freedom, self.confidence) * np.sqrt(variances * (1 + 1 / sizes))

    def _recognize(self, values: np.ndarray) -> Recognition:
        top, nearest = self._probabilities(values).max(1), values.argmax(1)
        return Recognition(-top, nearest, published_rejects=top < self.bounds[nearest])

    def _probabilities(self, values: np.ndarray) -> np.ndarray:
        return softmax(values.astype(np.float64) / self.temperature, 1)


@dataclass(kw_only=True)
class CoRepresentation(Classifier):
    weight_decay: NonNegative = 0.01
    pair_weight: NonNegative = 1.0
    tau: NonNegative = 1.0
    gamma: NonNegative = 0.8
    temperature: Positive = 2.0

    @property
    def initial_bias(self) -> float:
        return REJECTING_BIAS

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        return one_vs_rest_loss(logits, y)

    def embedding_loss(self, net: Net, embeddings: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        pairs = pairwise_constraint_loss(embeddings, y, self.tau, self.gamma)
        return super().embedding_loss(net, embeddings, y, outliers) + self.pair_weight * pairs

    def new_detector(self) -> Detector:
        return StudentBounds(temperature=self.temperature)
