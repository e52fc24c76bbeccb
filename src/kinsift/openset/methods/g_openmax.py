"""Generative OpenMax (Ge, Demyanov, Chen and Garnavi, 2017).

A conditional GAN learns the classes and is then given mixtures of class codes. What a classifier of the known classes
assigns to another class than the mixture's main one becomes class K + 1. The classifier is trained on with that class,
and OpenMax revises its activations. The generated class and OpenMax's own unknown class count as one: the novelty is
its log-odds, and the published rule rejects when it wins.

Here the classifier is fine-tuned and not trained afresh, and the generated class has no Weibull model. Checked against
the abstract, the survey and summaries only: that mixtures are Gaussian with a sum of 1 is not confirmed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import logsumexp
from torch import Tensor
from torch.nn.functional import cross_entropy

from kinsift._util.setting_types import (
    Count,
)
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.detectors.openmax import OpenMax
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.classifier import Classifier, evaluating, one_hot
from kinsift.openset.recognizer import Recognition, Run, TrainingSet
from kinsift.openset.training.generators import (
    LATENT,
    Discriminator,
    Generator,
    discriminator_loss,
    gan_adam,
    generator_loss,
    noise,
)
from kinsift.openset.training.trainer import Update

_FEWEST_KEPT = 16


def misclassified(logits: Tensor, intended: Tensor) -> Tensor:
    """The rows that get another class than intended; where hardly any do, those that come closest."""
    own = logits.gather(1, intended[:, None])[:, 0]
    lead = own - logits.scatter(1, intended[:, None], -torch.inf).amax(1)
    return lead.argsort(stable=True)[: max(int((lead < 0).sum()), _FEWEST_KEPT)]


@dataclass(kw_only=True)
class OpenMaxWithUnknown(OpenMax):
    def _recognize(self, values: np.ndarray) -> Recognition:
        revised, moved = self.revise(values)
        unknown = np.logaddexp(moved, values[:, -1])
        nearest = values[:, :-1].argmax(1)
        return Recognition(unknown - logsumexp(revised, 1), nearest, published_rejects=unknown > revised.max(1))


@dataclass(kw_only=True)
class GenerativeOpenMax(Classifier):
    spare_outputs = 1

    candidates: Count = 2048
    tail: Count = 20
    alpha: Count = 10

    def new_detector(self) -> Detector:
        return OpenMaxWithUnknown(tail=self.tail, alpha=self.alpha)

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        if outliers is None:
            return cross_entropy(logits[:, :-1], y)
        # The generated class weighs as much as one known class.
        return cross_entropy(logits, y) - outliers.log_softmax(1)[:, -1].mean() / (logits.shape[1] - 1)

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        self.train_classifier(net, data, run, share=0.5)
        generator = self.train_gan(net, data, run)
        self.train_classifier(net, data, run, self.generate(net, generator), share=0.5)

    def train_gan(self, net: Net, data: TrainingSet, run: Run) -> Generator:
        generator = Generator(net, data.x, LATENT + self.n_classes)
        critic = Discriminator(net, self.shape, classes=self.n_classes)

        def fake(classes: Tensor) -> Tensor:
            return generator(_code(classes))

        def critic_loss(batch: Batch) -> Tensor:
            classes = one_hot(batch.y, self.n_classes)
            return discriminator_loss(critic(batch.x, classes), critic(fake(classes).detach(), classes))

        def generator_step_loss(batch: Batch) -> Tensor:
            classes = one_hot(batch.y, self.n_classes)
            return generator_loss(critic(fake(classes), classes))

        updates = [
            Update(critic_loss, [gan_adam(critic.parameters())]),
            Update(generator_step_loss, [gan_adam(generator.parameters())]),
        ]
        self.optimize(updates, [Stream(net.rows(data.x), data.y, 64)], run, task="training the generator")
        return generator.eval()

    def generate(self, net: Net, generator: Generator) -> np.ndarray:
        draws = torch.randn(self.candidates, self.n_classes, device=net.device) / self.n_classes**0.5
        mixtures = draws + (1 - draws.sum(1, keepdim=True)) / self.n_classes
        with torch.no_grad(), evaluating(net):
            samples = [generator(_code(part)) for part in mixtures.split(256)]
            logits = torch.cat([net.head(net(part))[:, :-1] for part in samples])
        return torch.cat(samples)[misclassified(logits, mixtures.argmax(1))].cpu().numpy()


def _code(classes: Tensor) -> Tensor:
    """The class is scaled to weigh as much as the noise."""
    return torch.cat([noise(len(classes), classes.device), classes * LATENT**0.5], 1)
