"""Deep one-class features (Perera and Patel, "Learning deep features for one-class classification", 2019).

A network trained on a labelled reference set goes on to descend

    cross-entropy(reference) + lambda * compactness(target)        compactness = mean (z_i - mean of the other z)^2

and the novelty is the distance to the nearest template, an embedded training sample. The paper leaves the threshold
open. It has one target class, and one known class here gives its method, though with no pretrained ImageNet network
and no frozen layers. With several, one network serves them all: each is made compact, and they join the reference
set, since each is a reference to the others. The form of the compactness loss is checked against the authors'
code, which scales it differently, so its weight is not confirmed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kinsift._util.setting_types import (
    NonNegative,
)
from kinsift.errors import SettingError
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.detectors.knn import KNearest
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.classifier import Classifier, embed_together
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.samples import needed
from kinsift.openset.training.trainer import Update

_PRETRAINING = 0.25


def compactness(embeddings: Tensor, y: Tensor) -> Tensor:
    """A sample that is alone in its class adds nothing."""
    others = (y[:, None] == y).float() - torch.eye(len(y), device=y.device)
    counts = others.sum(1, keepdim=True)
    return ((embeddings - others @ embeddings / counts.clamp(min=1)).square() * (counts > 0)).mean()


@dataclass(kw_only=True)
class DeepOneClass(Classifier):
    fewest_classes = 1

    compactness_weight: NonNegative = 0.1

    def new_detector(self) -> Detector:
        return KNearest()

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        reference = needed(data.background, "background")
        if data.background_labels is None:
            raise SettingError("this method needs labels for its background samples: give background_labels=")
        labels = self.n_classes + np.asarray(data.background_labels)
        head = nn.Linear(self.embedding_size, int(labels.max()) + 1).to(net.device)
        streams = [self.stream(net, data), Stream(net.rows(reference), labels, self.batch_size)]

        def update(weight: float) -> Update:
            def loss(target: Batch, other: Batch) -> Tensor:
                known, outliers = embed_together(net, target.x, other.x)
                described = cross_entropy(head(outliers), other.y)
                if self.n_classes > 1:
                    described = described + cross_entropy(head(known), target.y)
                return described + weight * compactness(known, target.y)

            return Update(loss, [self.optimizer([*net.parameters(), *head.parameters()])])

        self.optimize([update(0)], streams, run, task="training on the reference set", share=_PRETRAINING)
        self.optimize([update(self.compactness_weight)], streams, run, share=1 - _PRETRAINING)
