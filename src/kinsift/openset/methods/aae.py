"""Pre-training as an adversarial autoencoder (Makhzani et al. 2015)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss, softplus

from kinsift._util.setting_types import (
    Count,
    NonNegative,
)
from kinsift.errors import SettingError
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.recognizer import Run, TrainingSet, Vectors
from kinsift.openset.training.samples import stacked
from kinsift.openset.training.trainer import Update, adam, one_cycle, train


@dataclass(kw_only=True)
class AdversarialAutoencoder(Network):
    """The encoder first learns codes that rebuild all samples, labelled or not, and pass for standard normal noise.

    The paper's reconstruction and generator steps are one here, which saves a pass through the encoder.
    """

    title = "aae"

    pretrain_steps: Count | None = None  # by default as many as `steps`
    adversarial_weight: NonNegative = 0.02

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        if net.has_frozen_encoder:
            raise SettingError(f"{self.title} pre-trains the encoder, so it cannot take a frozen one")
        samples = data.x if data.unlabelled is None else stacked(data.x, data.unlabelled)
        net.fit_scale(samples)
        self.pretrain(net, samples, run)
        super().train_net(net, data, run)

    def pretrain(self, net: Net, x: Vectors, run: Run) -> nn.Module:
        """Returns the decoder, which rebuilds flat samples, scaled to a mean square of 1."""
        steps = self.steps if self.pretrain_steps is None else self.pretrain_steps
        decoder = _two_layers(self.embedding_size, 256, math.prod(self.shape)).to(net.device)
        critic = _two_layers(self.embedding_size, 128, 1).to(net.device)
        codes = torch.empty(0)

        def autoencoder_loss(batch: Batch) -> Tensor:
            nonlocal codes
            codes = net(batch.x)
            target = net.scale(batch.x).flatten(1)
            error = mse_loss(decoder(codes), target / target.square().mean().sqrt().clamp(min=1e-6))
            return error + self.adversarial_weight * softplus(-critic(codes)).mean()

        def critic_loss(_: Batch) -> Tensor:
            return (softplus(critic(codes.detach())) + softplus(-critic(torch.randn_like(codes)))).mean()

        updates = [
            Update(autoencoder_loss, [self.optimizer([*net.parameters(), *decoder.parameters()])]),
            Update(critic_loss, [adam(critic.parameters(), self.learning_rate, betas=(0.5, 0.999))]),
        ]
        stream = Stream(net.rows(x), None, self.batch_size)
        train(updates, [stream], steps, run, task="pre-training", schedule=one_cycle)
        return decoder


adversarial_autoencoder = AdversarialAutoencoder.from_options


def _two_layers(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, outputs))
