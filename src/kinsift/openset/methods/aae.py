"""Pre-training as an adversarial autoencoder (Makhzani et al. 2015)."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import mse_loss, softplus

from kinsift._util.checks import positive
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.assembly import assembled
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.recognizer import Run, TrainingSet, Vectors
from kinsift.openset.training.trainer import Update, adam, one_cycle, train


@dataclass(kw_only=True)
class AdversarialAutoencoder(Network):
    """The encoder first learns codes that rebuild all samples, labelled or not, and pass for standard normal noise.

    The paper's reconstruction and generator steps are one here, which saves a pass through the encoder.
    """

    pretrain_steps: int | None = None  # by default as many as `steps`
    adversarial_weight: float = 0.02

    def learn(self, net: Net, data: TrainingSet, run: Run) -> None:
        samples = data.x if data.unlabelled is None else _stacked(data.x, data.unlabelled)
        net.fit_scale(samples)
        self.pretrain(net, samples, run)
        super().learn(net, data, run)

    def pretrain(self, net: Net, x: Vectors, run: Run) -> nn.Module:
        """Returns the decoder, which rebuilds flat samples, scaled to a mean square of 1."""
        steps = self.steps if self.pretrain_steps is None else self.pretrain_steps
        positive(pretrain_steps=steps)
        decoder = _two_layers(self.dimension, 256, math.prod(self.shape)).to(net.device)
        critic = _two_layers(self.dimension, 128, 1).to(net.device)
        codes = torch.empty(0)

        def rebuild_and_fool(batch: Batch) -> Tensor:
            nonlocal codes
            codes, target = net(batch.x), net.scale(batch.x).flatten(1)
            error = mse_loss(decoder(codes), target / target.square().mean().sqrt().clamp(min=1e-6))
            return error + self.adversarial_weight * softplus(-critic(codes)).mean()

        def tell_apart(_: Batch) -> Tensor:
            return (softplus(critic(codes.detach())) + softplus(-critic(torch.randn_like(codes)))).mean()

        updates = [
            Update(rebuild_and_fool, [self.optimizer([*net.parameters(), *decoder.parameters()])]),
            Update(tell_apart, [adam(critic.parameters(), self.learning_rate, betas=(0.5, 0.999))]),
        ]
        train(
            updates, [Stream(net.rows(x), None, self.batch_size)], steps, run, task="pre-training", schedule=one_cycle
        )
        return decoder


def adversarial_autoencoder(**options: Any) -> AdversarialAutoencoder:
    return assembled(AdversarialAutoencoder, **options)


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, outputs))


def _stacked(first: Vectors, second: Vectors) -> Vectors:
    if sparse.issparse(first) or sparse.issparse(second):
        return sparse.vstack([sparse.csr_array(first), sparse.csr_array(second)], format="csr")
    return np.concatenate([first, second])
