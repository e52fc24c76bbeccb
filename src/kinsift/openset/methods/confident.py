"""The confident classifier (Lee, Lee, Lee and Shin, "Training confidence-calibrated classifiers", 2018).

A discriminator, a generator and the classifier take turns on

    cross-entropy(x) + beta * KL(uniform || softmax(G(z))) + the GAN's loss

The generator too descends the KL term, which draws its samples to the edge of the known classes. The novelty is minus
the highest probability, and the paper reports results where 95% of known samples pass. Checked against the authors'
code, where beta is 1, or 0.1 for CIFAR-10. The discriminator here has no batch normalisation.
"""

from __future__ import annotations

from dataclasses import dataclass

from torch import Tensor
from torch.nn.functional import cross_entropy

from kinsift._util.setting_types import (
    NonNegative,
)
from kinsift.openset.encoders.batches import Batch
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.classifier import (
    Classifier,
    embed_together,
    evaluating,
    uniform_cross_entropy,
)
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.generators import (
    Discriminator,
    Generator,
    discriminator_loss,
    gan_adam,
    generator_loss,
    noise,
)
from kinsift.openset.training.trainer import Update

_FAKES = 64


@dataclass(kw_only=True)
class Confident(Classifier):
    beta: NonNegative = 1.0

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        assert outliers is not None
        return cross_entropy(logits, y) + self.beta * uniform_cross_entropy(outliers)

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        generator, critic = Generator(net, data.x), Discriminator(net, self.shape)

        def generator_step_loss(_: Batch) -> Tensor:
            fake = generator(noise(_FAKES, net.device))
            with evaluating(net):
                return generator_loss(critic(fake)) + self.beta * uniform_cross_entropy(net.head(net(fake)))

        def critic_and_classifier_loss(batch: Batch) -> Tensor:
            fake = generator(noise(_FAKES, net.device)).detach()
            known, outliers = embed_together(net, batch.x, fake)
            critic_loss = discriminator_loss(critic(batch.x[:_FAKES]), critic(fake))
            return critic_loss + self.embedding_loss(net, known, batch.y, outliers)

        updates = [
            Update(generator_step_loss, [gan_adam(generator.parameters())]),
            Update(critic_and_classifier_loss, [gan_adam(critic.parameters()), self.optimizer(net.parameters())]),
        ]
        self.optimize(updates, [self.stream(net, data)], run)
        self.keep_outliers(net, generator.sample())
