"""The default for images.

A network learns each class in each quarter turn as a class of its own (Lee et al. 2020, self-supervised label
augmentation), which needs features that merely telling the classes apart would not. An image is scored in every turn,
by how weak its best class's logits are and how far its features lie from the training images'.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, cross_entropy, normalize

from kinsift._util.checks import created
from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
    CountOrZero,
    NonNegative,
    Positive,
    check_settings,
)
from kinsift.errors import SettingError
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.detectors.few_shot import FewShotNearest
from kinsift.openset.encoders.batches import Batch
from kinsift.openset.encoders.net import Net
from kinsift.openset.losses.registry import check_mmf_weight, parse_loss
from kinsift.openset.methods.networks.base import ChosenNetwork, HoldoutShare, NetworkMethod, Outputs
from kinsift.openset.numerics.digests import fingerprints
from kinsift.openset.recognizer import HeldOut, Recognition, Run, TrainingSet, Vectors
from kinsift.openset.training.augmentation import augmented
from kinsift.openset.training.holdout import held_out_rows
from kinsift.openset.training.muon import Muon
from kinsift.openset.training.trainer import Update


class Effort(NamedTuple):
    encoder: str
    dimension: int
    images: int  # drawn in all
    batch_size: int
    shift: int
    bend: float


EFFORTS = {
    "light": Effort("cnn", 128, 450_000, 192, 2, 0.12),
    "heavy": Effort("pooled-cnn", 192, 700_000, 128, 1, 0.0),
}
_MOST_PASSES, _FEWEST_STEPS = 60, 100
_PILOT_STEPS = 250
_EASY_ACCURACY = 0.95
_MIRRORED_ACCURACY_KEPT = 0.9
_UPRIGHT_SHARE = 1 / 3
_REFERENCES = 6000
_NEIGHBOURS = 3
_MUON_RATE, _MUON_DECAY = 0.04, 0.03


@dataclass(kw_only=True)
class ImageDefault(ChosenNetwork):
    """A pilot of a few seconds settles whichever of `effort` and `mirror` is not given.

    The effort is light if the pilot is already accurate, and images are mirrored if that hardly lowers its accuracy.
    """

    effort: Literal["light", "heavy"] | None = None
    mirror: bool | None = None
    steps: Count | None = None  # by default as many as the effort and the number of images call for
    loss: str = "ce"
    mmf_weight: NonNegative = 0.1
    holdout: HoldoutShare = 0.1

    def __post_init__(self) -> None:
        check_settings(self)
        parse_loss(self.loss)
        if self.loss.partition("+")[0] != "ce":
            raise SettingError("the default for images trains with ce, alone or with an extension such as +mmf")

    def choose(self, data: TrainingSet, run: Run) -> TurnedImages:
        is_settled = self.effort is not None and self.mirror is not None
        is_easy, is_symmetric = (True, False) if is_settled else self._pilot(data, run)
        effort = EFFORTS[self.effort or ("light" if is_easy else "heavy")]
        images_drawn = min(effort.images, _MOST_PASSES * len(data.y))
        return TurnedImages.with_effort(
            effort,
            steps=self.steps or max(images_drawn // effort.batch_size, _FEWEST_STEPS),
            mirror=is_symmetric if self.mirror is None else self.mirror,
            loss=self.loss,
            mmf_weight=self.mmf_weight,
            holdout=self.holdout,
        )

    def _pilot(self, data: TrainingSet, run: Run) -> tuple[bool, bool]:
        """Whether the classes are easy, and whether they look the same in a mirror."""
        held = held_out_rows(data.y, data.groups, self.holdout, run.seed)
        if not held.any() or (~held).sum() < 2:
            return True, False

        def progress(task: str, done: int, total: int) -> None:
            run.progress(f"pilot {task}", done, total)

        steps = min(self.steps or _PILOT_STEPS, _PILOT_STEPS)
        pilot = TurnedImages.with_effort(EFFORTS["light"], steps=steps, turns=1, holdout=0)
        pilot.fit(_part(data, _even_sample(data, ~held)), replace(run, progress=progress))
        x, y = data.x[held], data.y[held]
        accuracy = float(np.mean(pilot.recognize(x).nearest == y))
        mirrored_accuracy = float(np.mean(pilot.recognize(x[..., ::-1]).nearest == y))
        return accuracy >= _EASY_ACCURACY, mirrored_accuracy >= _MIRRORED_ACCURACY_KEPT * accuracy


@dataclass(kw_only=True)
class TurnedImages(NetworkMethod):
    turns: Count = 4
    mirror: bool = False
    shift: CountOrZero = 0  # with `bend`, how far training images are distorted: see `augmented`
    bend: NonNegative = 0.0
    loss: str = "ce"
    mmf_weight: NonNegative = 0.1
    learning_rate: Positive = 5e-3
    weight_decay: NonNegative = 0.05

    logit_weight: float | None = learned()  # gives logits and distances the same spread on held-out images
    uses_logits: bool = learned(bool)  # until classes are added, removed or renumbered

    @classmethod
    def with_effort(cls, effort: Effort, **settings: Any) -> TurnedImages:
        return cls(
            encoder=effort.encoder,
            dimension=effort.dimension,
            batch_size=effort.batch_size,
            shift=effort.shift,
            bend=effort.bend,
            **settings,
        )

    @property
    def reads_logits(self) -> bool:
        return True

    def new_detector(self) -> Detector:
        return FewShotNearest(k=_NEIGHBOURS)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        self.logit_weight = None
        return super().fit(data, run)

    def build(self) -> Net:
        net = super().build()
        ends_linear = self.encoder_name == "cnn"
        net.norm = nn.Sequential(nn.BatchNorm1d(self.embedding_size), nn.ReLU()) if ends_linear else nn.Identity()
        net.head = nn.Linear(self.embedding_size, self.turns * self.n_classes, bias=False)
        return net

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        extension = parse_loss(self.loss)[1]

        def loss(batch: Batch) -> Tensor:
            turns, mirrored = self._random_views(len(batch.y), net.device)
            features = net(augmented(batch.x, turns, mirrored, self.shift, self.bend))
            targets = batch.y + self.n_classes * turns
            value = cross_entropy(net.head(features), targets, label_smoothing=0.1)
            if extension:
                value = value + self.mmf_weight * extension(batch_norm(features, None, None, training=True), targets)
            return value

        _first_layer, *matrices = (weight for weight in net.encoder.parameters() if weight.ndim > 1)
        others = [weight for weight in net.parameters() if all(weight is not matrix for matrix in matrices)]
        optimizers = [Muon(matrices, _MUON_RATE, _MUON_DECAY), self.optimizer(others)]
        self.optimize([Update(loss, optimizers)], [self.stream(net, data)], run)

    def _random_views(self, count: int, device: torch.device) -> tuple[Tensor, Tensor]:
        """For each image, its number of quarter turns and whether it is mirrored."""
        upright_draws, turn_draws, mirror_draws = torch.rand(3, count, device=device)
        upright_share = _UPRIGHT_SHARE if self.turns > 1 else 1
        turns = 1 + (turn_draws * (self.turns - 1)).long()
        return turns.where(upright_draws >= upright_share, 0), mirror_draws < (0.5 if self.mirror else 0)

    def outputs(self, x: Vectors) -> Outputs:
        """Features of every turn side by side, and each class's logit averaged over its turns."""
        sides = (False, True) if self.mirror else (False,)

        def in_every_turn(images: Tensor) -> tuple[Tensor, Tensor]:
            ones = images.new_ones(len(images))
            features, logits = [], []
            for turn in range(self.turns):
                views = [self.net(augmented(images, turn * ones, mirrored * ones)) for mirrored in sides]
                features.append(torch.stack(views).mean(0))
                joint = self.net.head(features[-1])  # for every class in every turn
                centred = joint - joint.mean(1, keepdim=True)
                logits.append(centred.split(self.n_classes, 1)[turn])
            return normalize(torch.stack(features, 1), dim=2).flatten(1), torch.stack(logits).mean(0)

        return Outputs(*self.net.evaluate(x, in_every_turn))

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        """On the images that the net never saw and a sample of the rest, which keeps it to seconds."""
        seen = np.isin(fingerprints(data.x), self.seen)
        unseen = ~np.isin(data.groups, data.groups[seen])
        rows = _even_sample(data, seen, unseen)
        held_out = super().refit(_part(data, rows), run)
        return replace(held_out, rows=rows[held_out.rows])

    def _fit_detector(self, outputs: Outputs, y: np.ndarray, own_head: bool) -> None:
        self.uses_logits = own_head
        self.fitted_detector = copy.copy(self.fitted_detector).fit(outputs.embeddings, y)

    def before_detector(self, outputs: Outputs, y: np.ndarray, seen: np.ndarray) -> None:
        if self.logit_weight is None:
            self.logit_weight = 0.0
            if (~seen).sum() >= 10:
                self._fit_detector(outputs.take(seen), y[seen], True)
                distances = self.fitted_detector.novelty_score(outputs.embeddings[~seen]) ** 2
                self.logit_weight = float(distances.std() / max(outputs.logits[~seen].max(1).std(), 1e-6))

    def _score(self, outputs: Outputs) -> Recognition:
        found = self.fitted_detector.recognize(outputs.embeddings)
        if not self.uses_logits:
            return Recognition(found.novelty**2, found.nearest)
        confidence = (self.logit_weight or 0) * outputs.logits.max(1)
        return Recognition(found.novelty**2 - confidence, outputs.logits.argmax(1))


def _even_sample(data: TrainingSet, *masks: np.ndarray) -> np.ndarray:
    """Out of each mask, an even share of the reference count from each class, evenly spaced."""
    quota = max(_REFERENCES // data.n_classes, _NEIGHBOURS)
    rows = []
    for mask in masks:
        for label in range(data.n_classes):
            members = np.flatnonzero(mask & (data.y == label))
            places = np.linspace(0, len(members) - 1, min(quota, len(members)))
            rows.append(members[places.astype(int)])
    return np.sort(np.concatenate(rows))


def _part(data: TrainingSet, rows: np.ndarray) -> TrainingSet:
    return TrainingSet(data.x[rows], data.y[rows], data.groups[rows])


def image_default(**options: Any) -> ImageDefault:
    method = created(ImageDefault, "the default for images", options)
    check_mmf_weight(method.loss, options)
    return method
