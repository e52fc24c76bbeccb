"""The default for images.

A network learns each class in each quarter turn as a class of its own (Lee et al. 2020, self-supervised label
augmentation), which needs features that merely telling the classes apart would not. An image is scored in every turn,
by how weak its best class's logits are and how far its features lie from the training images'.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, cross_entropy, normalize

from kinsift.errors import SettingError
from kinsift.openset.detectors.few_shot import FewShotNearest
from kinsift.openset.encoders.batches import Batch
from kinsift.openset.encoders.net import Net
from kinsift.openset.losses.registry import parse_loss
from kinsift.openset.methods.networks.network import Network, Outputs, check_options
from kinsift.openset.numerics.digests import fingerprints
from kinsift.openset.recognizer import HeldOut, Recognition, Run, TrainingSet, Vectors
from kinsift.openset.training.holdout import held_out_rows
from kinsift.openset.training.muon import Muon
from kinsift.openset.training.poses import posed
from kinsift.openset.training.trainer import Update, adam


@dataclass(frozen=True)
class Effort:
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


@dataclass(kw_only=True)
class TurnedImages(Network):
    """A pilot of a few seconds settles whichever of `effort` and `mirror` is not given.

    The effort is light if the pilot is already accurate, and images are mirrored if that hardly lowers its accuracy.
    """

    effort: str | None = None
    mirror: bool | None = None
    most_steps: int | None = None
    turns: int = 4
    mmf_weight: float = 0.1
    learning_rate: float = 5e-3
    weight_decay: float = 0.05

    chosen: Effort = field(default=EFFORTS["light"])
    mirrors: bool = False
    logit_weight: float | None = None  # gives logits and distances the same spread on held-out images
    uses_logits: bool = True  # until classes are added, removed or renumbered

    @property
    def reads_logits(self) -> bool:
        return True

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        easy, symmetric = self._pilot(data, run) if self.effort is None or self.mirror is None else (True, False)
        self.chosen = EFFORTS[self.effort or ("light" if easy else "heavy")]
        self.mirrors, self.logit_weight = symmetric if self.mirror is None else self.mirror, None
        self.encoder, self.dimension, self.batch_size = (
            self.chosen.encoder,
            self.chosen.dimension,
            self.chosen.batch_size,
        )
        steps = max(min(self.chosen.images, _MOST_PASSES * len(data.y)) // self.batch_size, _FEWEST_STEPS)
        self.steps = self.most_steps or steps
        return super().fit(data, run)

    def _pilot(self, data: TrainingSet, run: Run) -> tuple[bool, bool]:
        held = held_out_rows(data.y, data.groups, self.holdout, run.seed)
        if not held.any() or (~held).sum() < 2:
            return True, False
        steps = min(self.most_steps or _PILOT_STEPS, _PILOT_STEPS)
        pilot = TurnedImages(effort="light", mirror=False, most_steps=steps, turns=1, holdout=0)
        pilot.fit(
            _some(data, ~held), replace(run, progress=lambda task, *counts: run.progress(f"pilot {task}", *counts))
        )
        x, y = data.x[held], data.y[held]
        accuracy, mirrored = (float(np.mean(pilot.recognize(view).nearest == y)) for view in (x, x[..., ::-1]))
        return accuracy >= _EASY_ACCURACY, mirrored >= _MIRRORED_ACCURACY_KEPT * accuracy

    def build(self) -> Net:
        net = super().build()
        ends_linear = self.encoder == "cnn"
        net.norm = nn.Sequential(nn.BatchNorm1d(self.dimension), nn.ReLU()) if ends_linear else nn.Identity()
        net.head = nn.Linear(self.dimension, self.turns * self.n_classes, bias=False)
        return net

    def learn(self, net: Net, data: TrainingSet, run: Run) -> None:
        extension = parse_loss(self.loss)[1]

        def loss(batch: Batch) -> Tensor:
            upright, turn, mirror = torch.rand(3, len(batch.y), device=net.device)
            turns = (1 + (turn * (self.turns - 1)).long()) * (upright >= _UPRIGHT_SHARE) * (self.turns > 1)
            features = net(posed(batch.x, turns, mirror < self.mirrors / 2, self.chosen.shift, self.chosen.bend))
            targets = batch.y + self.n_classes * turns
            value = cross_entropy(net.head(features), targets, label_smoothing=0.1)
            if extension:
                value = value + self.mmf_weight * extension(batch_norm(features, None, None, training=True), targets)
            return value

        _, *matrices = (weight for weight in net.encoder.parameters() if weight.ndim > 1)
        others = [weight for weight in net.parameters() if all(weight is not matrix for matrix in matrices)]
        optimizers = [Muon(matrices, 0.04, 0.03), adam(others, self.learning_rate, weight_decay=self.weight_decay)]
        self.descend([Update(loss, optimizers)], [self.stream(net, data)], run, static=True)

    def outputs(self, x: Vectors) -> Outputs:
        """Features of every turn side by side, and each class's logit averaged over its turns."""

        def in_every_turn(images: Tensor) -> tuple[Tensor, Tensor]:
            features, logits, ones = [], [], images.new_ones(len(images))
            for turn in range(self.turns):
                views = [self.net(posed(images, turn * ones, side * ones)) for side in range(1 + self.mirrors)]
                features.append(torch.stack(views).mean(0))
                joint = self.net.head(features[-1])
                logits.append((joint - joint.mean(1, keepdim=True)).split(self.n_classes, 1)[turn])
            return normalize(torch.stack(features, 1), dim=2).flatten(1), torch.stack(logits).mean(0)

        return Outputs(*self.net.evaluate(x, in_every_turn))

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        """On the images that the net never saw and a sample of the rest, which keeps it to seconds."""
        seen = np.isin(fingerprints(data.x), self.seen)
        return super().refit(_some(data, seen, also=~np.isin(data.groups, data.groups[seen])), run)

    def _fit_detector(self, outputs: Outputs, y: np.ndarray, own_head: bool) -> None:
        self.uses_logits = own_head
        self.detector = FewShotNearest(k=_NEIGHBOURS).fit(outputs.embeddings, y)

    def prepare_detector(self, outputs: Outputs, y: np.ndarray, seen: np.ndarray) -> None:
        if self.logit_weight is None:
            self.logit_weight = 0.0
            if (~seen).sum() >= 10:
                self._fit_detector(outputs.take(seen), y[seen], True)
                distances = self.detector.novelty_score(outputs.embeddings[~seen]) ** 2
                self.logit_weight = float(distances.std() / max(outputs.logits[~seen].max(1).std(), 1e-6))

    def _score(self, outputs: Outputs) -> Recognition:
        found = self.detector.recognize(outputs.embeddings)
        if not self.uses_logits:
            return Recognition(found.novelty**2, found.nearest)
        return Recognition(
            found.novelty**2 - (self.logit_weight or 0) * outputs.logits.max(1), outputs.logits.argmax(1)
        )


def _some(data: TrainingSet, among: np.ndarray, also: np.ndarray | None = None) -> TrainingSet:
    """An even share of the reference count from each class, evenly spaced, out of each mask."""
    quota, rows = max(_REFERENCES // data.n_classes, _NEIGHBOURS), []
    for mask in [among] if also is None else [among, also]:
        for members in (np.flatnonzero(mask & (data.y == label)) for label in range(data.n_classes)):
            rows.append(members[np.linspace(0, len(members) - 1, min(quota, len(members))).astype(int)])
    kept = np.sort(np.concatenate(rows))
    return TrainingSet(data.x[kept], data.y[kept], data.groups[kept])


def image_default(steps: int | None = None, **options: Any) -> TurnedImages:
    if options.keys() - {"effort", "mirror", "loss", "mmf_weight", "holdout"}:
        raise SettingError(
            "the default for images takes the options steps, effort, mirror, loss, mmf_weight and holdout"
        )
    if options.get("effort") not in (None, *EFFORTS):
        raise SettingError(f"the effort is {' or '.join(EFFORTS)}, not {options['effort']!r}")
    if options.get("loss", "ce").partition("+")[0] != "ce":
        raise SettingError("the default for images trains with ce, alone or with an extension such as +mmf")
    check_options(TurnedImages, options | {"steps": 1 if steps is None else steps})
    return TurnedImages(most_steps=steps, **options)
