"""OCN, PCN and hierarchical clustering (Shu, Xu and Liu, "Unseen class discovery in open-world classification", 2018).

Three networks share one encoder and descend the sum of their losses: DOC's open classifier, a pairwise classifier that
says whether two samples are of one class, and an autoencoder of the unlabelled samples. The open classifier alone
scores and rejects. `cluster` joins samples by complete linkage on the pairwise classifier's distance, and stops at the
height at which samples of the known classes form as many clusters as there are classes.

The paper concatenates a pair's embeddings; their mean and absolute difference are used here, so that order cannot
matter. Checked against summaries of the paper only: where exactly the stopping height lies between the last merge
and the next is not confirmed, and here it is half-way in log-odds.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
)
from kinsift.errors import InputError
from kinsift.openset.capabilities import Clusters
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.doc import DeepOpenClassifier
from kinsift.openset.methods.networks.classifier import evaluating
from kinsift.openset.recognizer import HeldOut, Run, TrainingSet, Vectors
from kinsift.openset.thinning import by_class
from kinsift.openset.training.generators import Generator
from kinsift.openset.training.samples import needed
from kinsift.openset.training.trainer import Update

MOST_CLUSTERED = 10_000
_STOPPING_SAMPLES, _STOPPING_CLASSES = 300, 50


class PairClassifier(nn.Module):
    """The log-odds that two embeddings belong to different classes."""

    def __init__(self, dimension: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(2 * dimension, hidden), nn.ReLU(), nn.Linear(hidden, 1))

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.layers(torch.cat([(first + second) / 2, (first - second).abs()], 1))[:, 0]


def pair_loss(pairs: nn.Module, embeddings: Tensor, y: Tensor) -> Tensor:
    """Each sample meets one random sample of its class and one of another, where the batch has them."""
    draws = 1 + torch.rand(len(y), len(y), device=y.device) - torch.eye(len(y), device=y.device)
    partners = torch.cat([(draws * (y[:, None] == y)).argmax(1), (draws * (y[:, None] != y)).argmax(1)])
    odds = pairs(embeddings.repeat(2, 1), embeddings[partners])
    return binary_cross_entropy_with_logits(odds, (y.repeat(2) != y[partners]).float())


@dataclass(kw_only=True)
class OpenAndPairwise(DeepOpenClassifier, Clusters):
    pair_hidden: Count = 64  # the pairwise classifier's hidden units

    stopping_height: float = learned(float)

    def build(self) -> Net:
        net = super().build()
        net.pairs = PairClassifier(self.embedding_size, self.pair_hidden)
        return net

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        unlabelled = needed(data.unlabelled, "unlabelled")
        decoder = Generator(net, data.x, self.embedding_size)

        def loss(batch: Batch, other: Batch) -> Tensor:
            labelled = net(batch.x)
            # Sharing batch statistics would reward the encoder for making unknown samples look very known.
            with evaluating(net):
                codes = net(other.x)
            # With the labelled codes too, since batch normalisation needs more than one sample.
            rebuilt = decoder(torch.cat([codes, labelled[:1]]))[:-1]
            error = (net.scale(rebuilt) - net.scale(other.x)).square().mean()
            pairs = pair_loss(net.get_submodule("pairs"), labelled, batch.y)
            return self.embedding_loss(net, labelled, batch.y, None) + pairs + error

        update = Update(loss, [self.optimizer([*net.parameters(), *decoder.parameters()])])
        self.optimize([update], [self.stream(net, data), Stream(net.rows(unlabelled), None, 64)], run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        held_out = super().refit(data, run)
        rng = np.random.default_rng(run.seed)
        classes = rng.permutation(data.n_classes)[:_STOPPING_CLASSES]
        rows = by_class(np.flatnonzero(np.isin(data.y, classes)), data.y, _STOPPING_SAMPLES, _STOPPING_SAMPLES, rng)
        heights = self._tree(data.x[rows])[:, 2]
        last_merge = max(len(rows) - len(classes) - 1, 0)  # after which there are as many clusters as classes
        around = heights[last_merge : last_merge + 2].clip(1e-30)
        log_odds = around + np.log(-np.expm1(-around))  # the inverse of softplus
        self.stopping_height = float(np.logaddexp(0, log_odds.mean()))
        return held_out

    def cluster(self, x: Vectors) -> np.ndarray:
        """A cluster number from 0 for each row. Time and memory grow with the square of their number."""
        if x.shape[0] > MOST_CLUSTERED:
            raise InputError(f"pairwise clustering takes at most {MOST_CLUSTERED:,} samples, not {x.shape[0]:,}")
        if x.shape[0] < 2:
            return np.zeros(x.shape[0], int)
        return fcluster(self._tree(x), self.stopping_height, "distance").astype(int) - 1

    def _tree(self, x: Vectors) -> np.ndarray:
        """Distances are -log P(one class), which unlike 1 - P keeps the order of the far ones."""
        points, pairs = torch.from_numpy(self.embed(x)).to(self.net.device), self.net.get_submodule("pairs")
        with torch.no_grad():
            odds = torch.cat([pairs(point, points[later:]) for later, point in enumerate(points[:-1], 1)])
        return linkage(softplus(odds.cpu().double()).numpy(), "complete")
