"""ASG (Yu, Qu, Li and Guo, "Open category classification by adversarial sample generation", 2017).

Negative points for class k are sought that its discriminator P_k rejects, that lie close to its samples D_k, and that
are scattered among the points G found so far:

    minimise P_k(x) + c1 * max(0, d(x, D_k) - R) + c2 * max(0, R - d(x, G))

A small class also gets positive points, which P_k should accept. Each class's classifier then learns its samples
against the other classes and the negatives, and the published rule rejects when every probability is below 0.5.

Checked against the authors' code, which finds points one by one with a derivative-free search, refitting an SVM at
each try. Here the discriminators are the sigmoid outputs of one network, so points are found by gradient, a few hundred
a round, and every class learns from all negatives. R follows the median distance between neighbours, not the least.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from kinsift._util.setting_types import (
    Count,
    NonNegative,
    Positive,
    at_least,
)
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.losses.class_means import squared_distances
from kinsift.openset.methods.doc import REJECTING_BIAS, Sigmoids, one_vs_rest_loss
from kinsift.openset.methods.networks.classifier import Classifier, evaluating
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.samples import stacked
from kinsift.openset.training.trainer import Update, adam, train

_SMALL_CLASS = 20
_POSITIVE_REACH = 0.25  # of R


def nearest_distances(points: Tensor, others: Tensor, excluded: Tensor) -> Tensor:
    with torch.no_grad():
        nearest = squared_distances(points, others).masked_fill(excluded, torch.inf).argmin(1)
    return (points - others[nearest]).norm(dim=1)


def placement_penalty(points: Tensor, y: Tensor, samples: Tensor, earlier: Tensor, reach: Tensor) -> Tensor:
    """Both penalties, in units of each point's R. Point i and sample i are of class y[i]."""
    found = torch.cat([points.detach(), earlier])
    to_class = nearest_distances(points, samples, y[:, None] != y)
    to_found = nearest_distances(points, found, torch.eye(len(points), len(found), device=y.device).bool())
    return (to_class / reach - 1).relu() + (1 - to_found / reach).relu()


@dataclass(kw_only=True)
class AdversarialSampleGeneration(Classifier):
    fewest_classes = 1

    rounds: Count = 3
    points: Annotated[int, at_least(2)] = 256  # a round
    search_steps: Count = 15
    reach: Positive = 1.0  # R, in distances between neighbours
    penalty: NonNegative = 1.0  # c1 and c2

    @property
    def initial_bias(self) -> float:
        return REJECTING_BIAS

    def new_detector(self) -> Detector:
        return Sigmoids(alpha=None)

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        return one_vs_rest_loss(logits, y) + (0 if outliers is None else softplus(outliers).sum(1).mean())

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        share = 1 / (self.rounds + 2)  # one before the rounds, and the last round takes two
        grown = data
        self.train_classifier(net, data, run, share=share)
        found = torch.empty(0, *self.shape, device=net.device)
        negatives = found
        for turn in range(1, self.rounds + 1):
            points, y, positive = self.search(net, data, found, run)
            found = torch.cat([found, points])
            negatives = torch.cat([negatives, points[~positive]])
            grown = _with_samples(grown, points[positive].cpu().numpy(), y[positive].cpu().numpy())
            self.train_classifier(net, grown, run, negatives.cpu().numpy(), 2 * share if turn == self.rounds else share)

    def search(self, net: Net, data: TrainingSet, earlier: Tensor, run: Run) -> tuple[Tensor, Tensor, Tensor]:
        """One round's points, their classes, and which of them are positive. Each starts beside a sample."""
        rows = torch.randperm(len(data.y))[: self.points].numpy()
        stream = Stream(net.rows(data.x[rows]), data.y[rows], len(rows))
        samples = stream.samples.take(torch.arange(len(rows), device=net.device)).flatten(1)
        y = torch.from_numpy(data.y[rows]).to(net.device)
        is_small = torch.from_numpy(np.bincount(data.y) < _SMALL_CLASS).to(net.device)
        positive = is_small[y] & (torch.arange(len(y), device=y.device) % 2 == 1)
        gaps = nearest_distances(samples, samples, torch.eye(len(y), device=y.device).bool())
        radius = self.reach * (float(gaps[gaps > 0].median()) if gaps.any() else 1.0)
        reach = radius * torch.where(positive, _POSITIVE_REACH, 1.0)
        # Offsets are in units that make a vector of ones as long as R.
        unit = reach[:, None] / samples.shape[1] ** 0.5
        offsets = (torch.randn_like(samples) / 2).requires_grad_()

        def loss(_: Batch) -> Tensor:
            points = samples + unit * offsets
            own = net.head(net(points.view(-1, *self.shape))).gather(1, y[:, None])[:, 0]
            placement = placement_penalty(points, y, samples, earlier.flatten(1), reach)
            return (own.where(~positive, -own).sigmoid() + self.penalty * placement).mean()

        with evaluating(net):
            train([Update(loss, [adam([offsets], 0.1)])], [stream], self.search_steps, run, task="generating points")
        return (samples + unit * offsets.detach()).view(-1, *self.shape), y, positive


def _with_samples(data: TrainingSet, x: np.ndarray, y: np.ndarray) -> TrainingSet:
    if not len(y):
        return data
    if data.x.dtype == np.uint8 and isinstance(data.x, np.ndarray):
        x = (255 * x.clip(0, 1)).astype(np.uint8)
    return replace(data, x=stacked(data.x, x), y=np.concatenate([data.y, y]))
