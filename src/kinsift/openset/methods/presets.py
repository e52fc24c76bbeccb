"""The MMF paper's recipes: its networks and losses, the distance to the nearest centroid, and its threshold."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from kinsift._util.checks import check_names
from kinsift._util.fields import learned, setting_names
from kinsift._util.setting_types import Count, Share, check_settings
from kinsift.errors import SettingError
from kinsift.openset.encoders.batches import Batch
from kinsift.openset.encoders.layers import UnscaledBatchNorm
from kinsift.openset.encoders.net import Net
from kinsift.openset.losses.registry import check_mmf_weight, parse_loss
from kinsift.openset.methods.networks.base import ChosenNetwork, Outputs
from kinsift.openset.methods.networks.network import Network
from kinsift.openset.recognizer import HeldOut, Recognition, Run, TrainingSet, Vectors
from kinsift.openset.thinning import class_quotas, within_quotas
from kinsift.openset.training.trainer import Update

Budget = Literal["full", "quick"]
THRESHOLD_PERCENTILE = 99
_LARGEST_PHOTO_SIDE = 48


@dataclass(frozen=True)
class PaperSetting:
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
    most_rows: int | None = None


# MNIST and CIFAR-10 share a setting, and their networks differ in the size of the input alone. The paper states a
# dropout of 0.8 for them, but its authors' code has none, and with it the network falls to chance on CIFAR-10.
PHOTOS = PaperSetting("paper-cnn", {"hidden": (256, 128), "dropout": 0.0}, 5000, 1e-3, {"ii": 0.2, "triplet": 0.5})
MATRICES = PaperSetting("paper-cnn", {"hidden": (256,), "dropout": 0.1}, 5000, 1e-3, {"ii": 0.5, "triplet": 0.3})
TABLES = PaperSetting("paper-mlp", {"hidden": (64,), "dropout": 0.1}, 10_000, 0.1, {"ii": 0.4, "triplet": 0.4}, 8.0, 5)


def setting_for(shape: tuple[int, ...], budget: Budget) -> PaperSetting:
    """The paper's setting for samples of this shape. The quick budget is kinsift's own."""
    setting = TABLES if len(shape) < 3 else PHOTOS if max(shape[1:]) <= _LARGEST_PHOTO_SIDE else MATRICES
    if budget == "full":
        return setting
    if setting is TABLES:
        return replace(setting, steps=500, schedule="one-cycle")
    smaller = setting.encoder_options | {"channels": (16, 32), "first_stride": 2}
    quick = replace(
        setting, encoder_options=smaller, steps=1000, batch_size=128, learning_rate=0.01, schedule="one-cycle"
    )
    # The distance to a centroid tells nothing until the network has fitted its training images. So it gets fewer
    # of them, and as many passes over them as at the full budget.
    return replace(quick, most_rows=3000) if setting is PHOTOS else quick


@dataclass(kw_only=True)
class PaperNetwork(Network):
    """Trains and sets its published threshold as the paper does."""

    shift: bool = True
    most_rows: Count | None = None  # to learn from

    published_threshold: float = learned(lambda: np.inf)

    def rows_learned(self, sizes: np.ndarray) -> np.ndarray:
        """A random share of each class: choosing by coverage, as `rows_worth_keeping` would, moves the class means."""
        return sizes if self.most_rows is None else class_quotas(sizes, self.most_rows, self.most_rows)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        return self._on_some_rows(super().fit, data, run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        return self._on_some_rows(super().refit, data, run)

    def _on_some_rows(self, fit: Callable[[TrainingSet, Run], HeldOut], data: TrainingSet, run: Run) -> HeldOut:
        quotas = self.rows_learned(np.bincount(data.y))
        if quotas.sum() == len(data.y):
            return fit(data, run)
        rows = np.sort(within_quotas(np.arange(len(data.y)), data.y, quotas))
        held_out = fit(replace(data, x=data.x[rows], y=data.y[rows], groups=data.groups[rows]), run)
        return replace(held_out, rows=rows[held_out.rows])

    def build(self) -> Net:
        net = super().build()
        net.norm = UnscaledBatchNorm(self.embedding_size, self.shift)
        return net

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        named, extension = parse_loss(self.loss)
        losses = [self.objective(net)[0]]
        if named.classifies and extension:

            def extension_alone(batch: Batch) -> Tensor:
                return extension(net(batch.x), batch.y)

            def classification(batch: Batch) -> Tensor:
                return cross_entropy(net.head(net(batch.x)), batch.y)

            losses = [extension_alone, classification]
        updates = [Update(loss, [self.optimizer(net.parameters())]) for loss in losses]
        self.optimize(updates, [self.stream(net, data)], run)

    def after_detector(self, outputs: Outputs, seen: np.ndarray) -> None:
        scores = self._score(outputs.take(seen) if seen.any() else outputs).novelty
        self.published_threshold = float(np.percentile(scores, THRESHOLD_PERCENTILE))

    def recognize(self, x: Vectors) -> Recognition:
        found = super().recognize(x)
        return replace(found, published_rejects=found.novelty > self.published_threshold)


@dataclass(kw_only=True)
class Preset(ChosenNetwork):
    """The input's shape picks the paper's setting, and `overrides` then changes settings of the network."""

    prefers_published_rule = True

    name: str  # "openmax", or a loss
    budget: Budget = "full"
    dropout: Share | None = None
    shift: bool = True  # whether the embedding's batch normalisation learns one, as in the authors' code
    overrides: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_settings(self)
        self._network(TABLES)  # to refuse a wrong value before any work
        check_mmf_weight(self.loss, self.overrides)
        if "mmf_weight" in self.overrides and parse_loss(self.loss)[0].classifies:
            raise SettingError(
                f"{self.name} has no mmf_weight: as in the paper, its extension has an update of its own"
            )

    @property
    def loss(self) -> str:
        return "ce" if self.name == "openmax" else self.name

    def choose(self, data: TrainingSet, run: Run) -> PaperNetwork:
        return self._network(setting_for(data.x.shape[1:], self.budget))

    def _network(self, setting: PaperSetting) -> PaperNetwork:
        base_loss = self.loss.partition("+")[0]
        is_openmax = self.name == "openmax"
        published: dict[str, Any] = {
            "encoder": setting.encoder,
            "encoder_options": setting.encoder_options,
            "dimension": 6,
            "loss": self.loss,
            "loss_options": {"margin": setting.margin} if base_loss == "triplet" else {},
            "mmf_weight": setting.mmf_weights.get(base_loss, 1.0),
            "detector": "openmax" if is_openmax else "centroid",
            "detector_options": {"tail": setting.tail} if is_openmax else {},
            "steps": setting.steps,
            "batch_size": setting.batch_size,
            "learning_rate": setting.learning_rate,
            "schedule": setting.schedule,
            # On images that the network has learned by heart, OpenMax would fit tails that no new image falls within.
            "most_rows": None if is_openmax else setting.most_rows,
            "distance_guard": False,
        }
        network = PaperNetwork(**published | self.overrides, shift=self.shift)
        if self.dropout is not None:
            network.encoder_options = network.encoder_options | {"dropout": self.dropout}
        return network


def preset(name: str, /, **options: Any) -> Preset:
    """The network's options stand beside the preset's own. Its name fixes the loss and the detector."""
    own_names = ("budget", "dropout", "shift")
    check_names(options, {*own_names, *setting_names(PaperNetwork)} - {"loss", "detector"}, name)
    own = {key: options.pop(key) for key in own_names if key in options}
    return Preset(name=name, **own, overrides=options)
