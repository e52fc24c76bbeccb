"""The entropic open-set loss (Dhamija, Günther and Boult, "Reducing network agnostophobia", 2018).

    J_E(x) = -log softmax_c(x) for a sample of class c,        -mean_k log softmax_k(x) for a background sample

averaged over all samples of the batch. The output layer has no bias, so that an embedding of zero gives equal
probabilities. The novelty is minus the highest probability, and the paper leaves the threshold open.
Checked against the survey and pytorch-ood, not the paper itself.
"""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.classifier import Classifier, uniform_cross_entropy
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.samples import needed


@dataclass(kw_only=True)
class Entropic(Classifier):
    biased = False

    def build(self) -> Net:
        net = super().build()
        net.norm = nn.Identity()  # the embedding's length carries the method's meaning
        return net

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        self.train_classifier(net, data, run, needed(data.background, "background"))

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        assert outliers is not None
        total = cross_entropy(logits, y, reduction="sum") + len(outliers) * uniform_cross_entropy(outliers)
        return total / (len(logits) + len(outliers))
