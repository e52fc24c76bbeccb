"""Counterfactual images (Neal, Olson, Fern, Wong and Li, "Open set learning with counterfactual images", 2018).

An encoder E and a generator G learn to rebuild samples, against a critic with a gradient penalty. From each sample's
code, gradient descent finds a code nearby whose sample the classifier C puts in no class:

    z* = argmin |z - E(x)|^2 + log(1 + sum_k exp C(G(z))_k)

C is then trained on with those samples as class K + 1, whose logit is fixed at zero, as in the authors' code.

    novelty(x) = P(K + 1) - max_k P(k)

and the published rule rejects above zero, where that class wins. Vectors are treated as images are. Checked against
the authors' training code and summaries of the paper; the weight of the distance in the search is not confirmed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, layer_norm, pad, softplus

from kinsift._util.setting_types import (
    Count,
    NonNegative,
)
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.classifier import Classifier, evaluating
from kinsift.openset.recognizer import Recognition, Run, TrainingSet
from kinsift.openset.training.generators import LATENT, Discriminator, Generator, gan_adam
from kinsift.openset.training.trainer import Update, adam, train

_PENALTY, _ADVERSARIAL = 10.0, 0.01
_SEARCHED_TOGETHER = 256


def known_evidence(logits: Tensor) -> Tensor:
    """log(1 + sum exp), which is -log P(K + 1)."""
    return softplus(logits.logsumexp(1))


def gradient_penalty(critic: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """(|grad| - 1)^2 at random points between the two (Gulrajani et al. 2017)."""
    one_per_sample = (len(real), *[1] * (real.ndim - 1))
    between = real.lerp(fake, torch.rand(one_per_sample, device=real.device)).requires_grad_()
    (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
    return (slope.flatten(1).norm(dim=1) - 1).square().mean()


@dataclass(kw_only=True)
class ZeroLogit(Detector):
    reads = "logits"

    def _recognize(self, values: np.ndarray) -> Recognition:
        chances = softmax(np.pad(values.astype(np.float64), ((0, 0), (0, 1))), 1)
        novelty = chances[:, -1] - chances[:, :-1].max(1)
        return Recognition(novelty, values.argmax(1), published_rejects=novelty > 0)


@dataclass(kw_only=True)
class Counterfactual(Classifier):
    fewest_classes = 1

    counterfactuals: Count = 1024
    search_steps: Count = 20
    nearness: NonNegative = 1.0  # the weight of the mean square distance between the codes

    def new_detector(self) -> Detector:
        return ZeroLogit()

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        return cross_entropy(pad(logits, (0, 1)), y) + (0 if outliers is None else known_evidence(outliers).mean())

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        self.train_classifier(net, data, run, share=0.5)
        encoder, generator = self.train_autoencoder(net, data, run)
        rows = torch.randperm(len(data.y))[: self.counterfactuals].split(_SEARCHED_TOGETHER)
        found = [self.search(net, encoder, generator, Stream(net.rows(data.x[part.numpy()])), run) for part in rows]
        self.train_classifier(net, data, run, torch.cat(found).cpu().numpy(), share=0.5)

    def train_autoencoder(self, net: Net, data: TrainingSet, run: Run) -> tuple[Discriminator, Generator]:
        encoder = Discriminator(net, self.shape, outputs=LATENT)
        generator = Generator(net, data.x)
        critic = Discriminator(net, self.shape)

        def critic_loss(batch: Batch) -> Tensor:
            with torch.no_grad():
                fake = generator(_on_sphere(encoder(batch.x)))
            return (critic(fake) - critic(batch.x)).mean() + _PENALTY * gradient_penalty(critic, batch.x, fake)

        def autoencoder_loss(batch: Batch) -> Tensor:
            rebuilt = generator(_on_sphere(encoder(batch.x)))
            return (net.scale(rebuilt) - net.scale(batch.x)).abs().mean() - _ADVERSARIAL * critic(rebuilt).mean()

        updates = [
            Update(critic_loss, [gan_adam(critic.parameters())]),
            Update(autoencoder_loss, [gan_adam([*encoder.parameters(), *generator.parameters()])]),
        ]
        self.optimize(updates, [Stream(net.rows(data.x), None, 64)], run, task="training the generator", share=0.75)
        return encoder, generator.eval()

    def search(self, net: Net, encoder: Discriminator, generator: Generator, starts: Stream, run: Run) -> Tensor:
        samples = starts.samples.take(torch.arange(len(starts.samples), device=net.device))
        origin = _on_sphere(encoder(samples)).detach()
        codes = origin.clone().requires_grad_()

        def loss(_: Batch) -> Tensor:
            evidence = known_evidence(net.head(net(generator(codes))))
            return (self.nearness * (codes - origin).square().mean(1) + evidence).mean()

        with evaluating(net):
            train(
                [Update(loss, [adam([codes], 0.1)])], [starts], self.search_steps, run, task="seeking counterfactuals"
            )
        return generator(codes).detach()


def _on_sphere(codes: Tensor) -> Tensor:
    return layer_norm(codes, (LATENT,))
