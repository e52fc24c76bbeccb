"""Networks that are trained to take up a new class from a few samples."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import cross_entropy, normalize

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
    Positive,
)
from kinsift.errors import SettingError
from kinsift.openset.encoders.batches import Batch, Rows, Stream
from kinsift.openset.encoders.layers import BATCH_NORMS
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.numerics.digests import fingerprints
from kinsift.openset.recognizer import HeldOut, Run, TrainingSet, Vectors
from kinsift.openset.training.inner_rules import GradientStep, InnerRule, LSTMStep, Weights
from kinsift.openset.training.trainer import Update, adam, one_cycle, train

_SHARPNESS = 10  # turns cosines into logits
_MOST_SUPPORT = 2048


class Labelled(NamedTuple):
    x: Tensor
    y: Tensor  # from 0 without gaps


@dataclass(kw_only=True)
class MetaLearner(Network):
    """After ordinary training, each episode adapts to a few samples of a few classes and is judged on others of them.

    Classes are told by the cosine to their mean, so that their number may change. Every `refit` starts from the
    meta-trained weights and adapts in the same way, to up to `shots` samples of each class.
    """

    episodes: Count | None = None  # by default half as many as `steps`
    ways: Count = 20
    shots: Count = 5
    inner_steps: Count = 3
    inner_rate: Positive = 0.05
    outer_rate: Positive = 1e-3

    meta_weights: dict[str, np.ndarray] = learned(dict)

    @abstractmethod
    def rule(self) -> InnerRule: ...

    def default_detector(self) -> tuple[str, dict[str, Any]]:
        return "knn", {"normalize": True}

    def build(self) -> Net:
        net = super().build()
        net.add_module("rule", self.rule())
        return net

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        self.meta_weights = {}
        return super().fit(data, run)

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        if net.has_frozen_encoder:
            raise SettingError(f"{self.title} adapts the encoder, so it cannot take a frozen one")
        super().train_net(net, data, run)
        for module in net.modules():  # an episode is too small and odd a batch to normalise by
            module.training = not isinstance(module, BATCH_NORMS)

        def loss(batch: Batch) -> Tensor:
            support, query = batch.x
            weights = self._adapted(net, support, meta_training=True)
            logits = _logits(_embedded(net, weights, query.x), _embedded(net, weights, support.x), support.y)
            return cross_entropy(logits, query.y)

        optimizers = [adam(net.encoder.parameters(), self.outer_rate)]
        if rule_weights := list(cast(InnerRule, net.rule).parameters()):
            optimizers.append(adam(rule_weights, 10 * self.outer_rate))
        stream = Stream(_Episodes(net.rows(data.x), data.y, self.ways, self.shots, net.device))
        update = Update(loss, optimizers, largest_gradient=1.0)
        train([update], [stream], self._episodes, run, task="meta-training", schedule=one_cycle)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        self.meta_weights = self.meta_weights or self.weights
        self.weights = self.meta_weights
        self.__dict__.pop("net", None)
        prints = fingerprints(data.x)
        rows = self._support(data, np.isin(prints, self.seen))
        self.weights = self.meta_weights | self._encoder_weights_adapted_to(data.x[rows], data.y[rows])
        del self.__dict__["net"]
        # The samples adapted to count as trained on, for this refit alone.
        trained_on = self.seen, self.seen_classes
        self.seen, first = np.unique(np.concatenate([self.seen, prints[rows]]), return_index=True)
        self.seen_classes = np.concatenate([self.seen_classes, np.full(len(rows), -1)])[first]
        held_out = super().refit(data, run)
        self.seen, self.seen_classes = trained_on
        return held_out

    @property
    def trains_head(self) -> bool:
        return False  # adapting moves the embeddings from under it

    @property
    def _episodes(self) -> int:
        return (self.steps + 1) // 2 if self.episodes is None else self.episodes

    def _encoder_weights_adapted_to(self, x: Vectors, y: np.ndarray) -> dict[str, np.ndarray]:
        net = self.net
        samples = net.rows(x).take(torch.arange(len(y), device=net.device))
        classes = torch.tensor(np.unique(y, return_inverse=True)[1], device=net.device)
        with torch.enable_grad():
            adapted = self._adapted(net, Labelled(samples, classes), meta_training=False)
        return {f"encoder.{name}": weight.detach().cpu().contiguous().numpy() for name, weight in adapted.items()}

    def _support(self, data: TrainingSet, seen: np.ndarray) -> np.ndarray:
        """Up to `shots` rows of each class, new classes first. Held-out rows of old classes stay held out."""
        is_old = np.bincount(data.y, seen) > 0
        rows = np.flatnonzero(seen | ~is_old[data.y])
        rows = rows[np.lexsort((data.y[rows], is_old[data.y[rows]]))]
        _, starts, members = np.unique(data.y[rows], return_index=True, return_inverse=True)
        place_in_class = np.arange(len(rows)) - starts[members]
        return rows[place_in_class < self.shots][:_MOST_SUPPORT]

    def _adapted(self, net: Net, support: Labelled, meta_training: bool) -> Weights:
        rule = cast(InnerRule, net.rule)
        weights, memory = rule.adapted(net.encoder), None
        for _ in range(self.inner_steps):
            embeddings = _embedded(net, weights, support.x)
            loss = cross_entropy(_logits(embeddings, embeddings, support.y), support.y)
            differentiable = meta_training and rule.second_order
            gradients = torch.autograd.grad(
                loss, [*weights.values()], create_graph=differentiable, materialize_grads=True
            )
            weights, memory = rule(weights, gradients, loss, memory)
        return weights


@dataclass(kw_only=True)
class MAML(MetaLearner):
    title = "maml"

    def rule(self) -> InnerRule:
        return GradientStep(self.inner_rate)


@dataclass(kw_only=True)
class MetaLSTM(MetaLearner):
    title = "meta-lstm"

    lstm_hidden: Count = 8

    def rule(self) -> InnerRule:
        return LSTMStep(self.inner_rate, self.lstm_hidden)


maml = MAML.from_options
meta_lstm = MetaLSTM.from_options


def _embedded(net: Net, weights: Weights, x: Tensor) -> Tensor:
    return normalize(functional_call(net, {f"encoder.{name}": weight for name, weight in weights.items()}, (x,)))


def _logits(embeddings: Tensor, support: Tensor, y: Tensor) -> Tensor:
    sums = support.new_zeros(int(y.max()) + 1, support.shape[1]).index_add(0, y, support)
    return _SHARPNESS * embeddings @ normalize(sums).T


class _Episodes:
    """Whatever is asked for, a support set of 1 to `shots` samples of each of `ways` classes, and a query set."""

    def __init__(self, samples: Rows, y: np.ndarray, ways: int, shots: int, device: torch.device) -> None:
        self._samples, self._ways, self._shots, self._device = samples, ways, shots, device
        self._members = torch.tensor(np.argsort(y, kind="stable")).split(np.bincount(y).tolist())

    def __len__(self) -> int:
        return 1

    def take(self, rows: Tensor) -> tuple[Labelled, Labelled]:
        support, query = [], []
        for number in torch.randperm(len(self._members))[: self._ways].tolist():
            members = self._members[number][torch.randperm(len(self._members[number]))]
            drawn = 1 + int(torch.randint(self._shots, ()))
            count = max(1, min(drawn, len(members) - 1))  # one is left for the query
            support.append(members[:count])
            query.append(members[count : count + self._shots] if len(members) > 1 else members)
        return self._labelled(support), self._labelled(query)

    def _labelled(self, classes: list[Tensor]) -> Labelled:
        y = torch.repeat_interleave(torch.tensor(list(map(len, classes))))
        return Labelled(self._samples.take(torch.cat(classes).to(self._device)), y.to(self._device))
