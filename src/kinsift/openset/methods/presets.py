"""The MMF paper's recipes: its networks and losses, the distance to the nearest centroid, and its threshold."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from kinsift.errors import SettingError
from kinsift.openset.detectors.centroid import Centroid
from kinsift.openset.detectors.openmax import OpenMax
from kinsift.openset.encoders.batches import Batch
from kinsift.openset.encoders.layers import UnscaledBatchNorm
from kinsift.openset.encoders.net import Net
from kinsift.openset.losses.registry import parse_loss
from kinsift.openset.methods.networks.network import Network, Outputs, check_options
from kinsift.openset.recognizer import HeldOut, Recognition, Run, TrainingSet, Vectors
from kinsift.openset.training.trainer import Update

Budget = Literal["full", "quick"]
THRESHOLD_PERCENTILE = 99
_LARGEST_PHOTO_SIDE = 48


@dataclass(frozen=True)
class Setting:
    """One column of the paper's table of settings."""

    encoder: str
    encoder_options: dict[str, Any]
    steps: int
    learning_rate: float
    mmf_weights: dict[str, float]
    margin: float = 2.0
    tail: int = 20
    batch_size: int = 256
    schedule: str = "constant"


# MNIST and CIFAR-10 share a setting, and their networks differ in the size of the input alone.
PHOTOS = Setting("paper-cnn", {"hidden": (256, 128), "dropout": 0.8}, 5000, 1e-3, {"ii": 0.2, "triplet": 0.5})
MATRICES = Setting("paper-cnn", {"hidden": (256,), "dropout": 0.1}, 5000, 1e-3, {"ii": 0.5, "triplet": 0.3})
TABLES = Setting("paper-mlp", {"hidden": (64,), "dropout": 0.1}, 10_000, 0.1, {"ii": 0.4, "triplet": 0.4}, 8.0, 5)


def setting_for(shape: tuple[int, ...], budget: Budget) -> Setting:
    """The paper's setting for samples of this shape. The quick budget is kinsift's own."""
    setting = TABLES if len(shape) < 3 else PHOTOS if max(shape[1:]) <= _LARGEST_PHOTO_SIDE else MATRICES
    if budget == "full":
        return setting
    if setting is TABLES:
        return replace(setting, steps=500, schedule="one-cycle")
    smaller = setting.encoder_options | {"channels": (16, 32), "first_stride": 2, "dropout": 0.1}
    return replace(
        setting, encoder_options=smaller, steps=1000, batch_size=128, learning_rate=0.01, schedule="one-cycle"
    )


@dataclass(kw_only=True)
class Preset(Network):
    """The input's shape picks the paper's setting, and `overrides` then changes fields of this class."""

    prefers_published_rule = True

    name: str
    budget: Budget = "full"
    dropout: float | None = None
    shift: bool = True  # whether the embedding's batch normalisation learns one, as in the authors' code
    overrides: dict[str, Any]
    threshold: float = np.inf

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        setting = setting_for(data.x.shape[1:], self.budget)
        self.loss = "ce" if self.name == "openmax" else self.name
        base = self.loss.partition("+")[0]
        chosen = {
            "encoder": setting.encoder,
            "encoder_options": setting.encoder_options | ({} if self.dropout is None else {"dropout": self.dropout}),
            "dimension": 6,
            "loss_options": {"margin": setting.margin} if base == "triplet" else {},
            "mmf_weight": setting.mmf_weights.get(base, 1.0),
            "detector": OpenMax(tail=setting.tail) if self.name == "openmax" else Centroid(),
            "steps": setting.steps,
            "batch_size": setting.batch_size,
            "learning_rate": setting.learning_rate,
            "schedule": setting.schedule,
        }
        vars(self).update(chosen | self.overrides)
        return super().fit(data, run)

    def build(self) -> Net:
        net = super().build()
        net.norm = UnscaledBatchNorm(self.dimension, self.shift)
        return net

    def learn(self, net: Net, data: TrainingSet, run: Run) -> None:
        named, extension = parse_loss(self.loss)
        losses = [self.objective(net)[0]]
        if named.classifies and extension:

            def extension_alone(batch: Batch) -> Tensor:
                return extension(net(batch.x), batch.y)

            def classification(batch: Batch) -> Tensor:
                return cross_entropy(net.head(net(batch.x)), batch.y)

            losses = [extension_alone, classification]
        updates = [Update(loss, [self.optimizer(net.parameters())]) for loss in losses]
        self.descend(updates, [self.stream(net, data)], run, static=True)

    def after_detector(self, outputs: Outputs, seen: np.ndarray) -> None:
        scores = self._score(outputs.take(seen) if seen.any() else outputs).novelty
        self.threshold = float(np.percentile(scores, THRESHOLD_PERCENTILE))

    def recognize(self, x: Vectors) -> Recognition:
        found = super().recognize(x)
        return replace(found, published_rejects=found.novelty > self.threshold)


def preset(
    name: str, budget: Budget = "full", dropout: float | None = None, shift: bool = True, **overrides: Any
) -> Preset:
    if name != "openmax":
        parse_loss(name)
    if budget not in ("full", "quick"):
        raise SettingError(f"the budget is full or quick, not {budget!r}")
    check_options(Network, overrides)
    return Preset(name=name, budget=budget, dropout=dropout, shift=shift, overrides=overrides)
