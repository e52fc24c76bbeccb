"""Distribution networks (Mao, Yao and Luo, "Distribution networks for open set learning", 2018).

The network and one Gaussian per class are learned together, by

    J = -sum_k (1 / n_k) sum_{i in k} log N(z_i; mu_k, sigma_k^2 I)

A sample is unknown when its likelihood lies below every class's threshold. A new class takes its mean from its
samples and its variance, while they are few, from the known classes.

Here the embedding has unit variance, without which J is least when all samples coincide, and the Gaussians are
estimated afresh on the finished embedding. Checked against the abstract and the survey only. Not confirmed: the weight
of the transferred variance, and that a class's threshold is the one with the best F1 against the other classes.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
    Positive,
)
from kinsift.openset.detectors.detector import Detector, mean_by_class, unfitted
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.classifier import Classifier
from kinsift.openset.recognizer import Recognition

_LEAST_VARIANCE = 1e-6


def negative_log_likelihood(embeddings: Tensor, y: Tensor, means: Tensor, log_variances: Tensor) -> Tensor:
    """J per class present and per dimension, without its constant."""
    weights = 1 / (y[:, None] == y).sum(1)
    each = ((embeddings - means[y]).square().mean(1) / log_variances[y].exp() + log_variances[y]) / 2
    return (weights * each).sum() / weights.sum()


@dataclass(kw_only=True)
class Gaussians(Detector):
    transfer: Positive = 10.0  # how many samples the other classes' variance counts for
    means: np.ndarray = learned(unfitted)
    variances: np.ndarray = learned(unfitted)
    thresholds: np.ndarray = learned(unfitted)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        self.means = mean_by_class(values.astype(np.float64), y)
        scatter = np.bincount(y, np.square(values - self.means[y]).mean(1))
        freedom = np.bincount(y) - 1
        shared = max(scatter.sum() / max(freedom.sum(), 1), _LEAST_VARIANCE)
        self.variances = (scatter + self.transfer * shared) / (freedom + self.transfer)
        self.thresholds = np.array([self._threshold(values, y == k, k) for k in range(len(self.means))])

    def _threshold(self, values: np.ndarray, members: np.ndarray, k: int) -> float:
        scores = self._negative_log_density(values, slice(k, k + 1))[:, 0]
        own = np.sort(scores[members])
        accepted = np.searchsorted(np.sort(scores[scores <= own[-1]]), own, "right")
        true_positives = np.arange(1, len(own) + 1)
        f1 = 2 * true_positives / (accepted + len(own))
        best = own[f1.argmax()]
        # A class of one sample would accept nothing else: it gets at least a typical member's distance.
        return max(best, values.shape[1] * (1 + np.log(2 * np.pi * self.variances[k])) / 2)

    def _recognize(self, values: np.ndarray) -> Recognition:
        scores = self._negative_log_density(values, slice(None))
        rejects = (scores - self.thresholds).min(1) > 0
        return Recognition(scores.min(1), scores.argmin(1), published_rejects=rejects)

    def _negative_log_density(self, values: np.ndarray, classes: slice) -> np.ndarray:
        squares, variances = cdist(values, self.means[classes], "sqeuclidean"), self.variances[classes]
        return (squares / variances + values.shape[1] * np.log(2 * np.pi * variances)) / 2


class _Distributions(nn.Module):
    def __init__(self, n_classes: int, dimension: int) -> None:
        super().__init__()
        self.means = nn.Parameter(torch.randn(n_classes, dimension))
        self.log_variances = nn.Parameter(torch.zeros(n_classes))


@dataclass(kw_only=True)
class DistributionNetwork(Classifier):
    dimension: Count = 32

    def build(self) -> Net:
        net = super().build()
        net.distributions = _Distributions(self.n_classes, self.embedding_size)
        return net

    def embedding_loss(self, net: Net, embeddings: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        return negative_log_likelihood(embeddings, y, *net.get_submodule("distributions").parameters())

    def new_detector(self) -> Detector:
        return Gaussians()
