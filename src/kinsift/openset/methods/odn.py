"""ODN (Shu et al., "ODN: Opening the deep network for open-set action recognition", 2018).

A new class gets an output whose weights start from all N known ones and the M that its samples excite most,

    w_new = alpha * mean(w_1 .. w_N) + beta * mean(w_top M)        (emphasis initialisation)

and then learn ten times as fast as the old ones (allometry training). Background classes are added in that way, and
mean "unknown"; enrolled families are added likewise. Each class has three thresholds, from its rightly classified
samples: accept = the mean top activation, reject = epsilon * accept, gap = rho * the mean lead over the runner-up. The
published rule passes a sample whose top activation is above accept, or above reject with a lead above gap. So

    novelty(x) = -max(top / accept, min(top / reject, lead / gap))        where lead > 0
    novelty(x) = -lead / gap                                              otherwise

and the rule rejects above -1. The second line is the case in which a background class wins, so that the best known
class has no lead. Only the output layer is trained for new classes, and activations are centred. Checked against the
abstract and summaries only: how the thresholds are set, and the constants, are not confirmed.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any, Literal, Self, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from kinsift._util.fields import learned
from kinsift._util.setting_types import (
    Count,
    CountOrZero,
    Positive,
    check_settings,
)
from kinsift.openset.capabilities import InitialisesClasses
from kinsift.openset.detectors.detector import Detector, mean_by_class, unfitted
from kinsift.openset.encoders.batches import Batch
from kinsift.openset.methods.networks.classifier import Classifier, train_head
from kinsift.openset.numerics.digests import fingerprints
from kinsift.openset.recognizer import HeldOut, Recognition, Run, TrainingSet
from kinsift.openset.training.linear_head import LinearHead
from kinsift.openset.training.samples import needed
from kinsift.openset.training.trainer import Update, adam

NEW = -1
_MOST_BACKGROUND = 2000
_NEW_RATE, _OLD_RATE = 0.02, 0.002


def emphasis_weights(weights: np.ndarray, activations: np.ndarray, similar: int, alpha: float = 0.5) -> np.ndarray:
    """One new row for each row of `activations`, a new class's mean on the known outputs. Beta is 1 - alpha."""
    most_excited = np.argsort(-activations, 1, kind="stable")[:, :similar]
    return alpha * weights.mean(0) + (1 - alpha) * weights[most_excited].mean(1)


@dataclass(kw_only=True)
class TripletThresholds(Detector):
    """Outputs after those of the classes stand for the background."""

    reads = "logits"

    epsilon: Positive = 0.5
    rho: Positive = 0.5

    accept: np.ndarray = learned(unfitted)
    gap: np.ndarray = learned(unfitted)

    def _fit(self, values: np.ndarray, y: np.ndarray) -> None:
        top, lead = _top_and_lead(values, y)
        kept = (lead > 0) | (np.bincount(y, lead > 0) == 0)[y]
        means = mean_by_class(np.column_stack([top, lead])[kept], y[kept]).clip(1e-3)
        self.accept, self.gap = means[:, 0], self.rho * means[:, 1]

    def _recognize(self, values: np.ndarray) -> Recognition:
        nearest = values[:, : len(self.accept)].argmax(1)
        top, lead = _top_and_lead(values, nearest)
        top, lead = top / self.accept[nearest], lead / self.gap[nearest]
        support = np.where(lead > 0, np.maximum(top, np.minimum(top / self.epsilon, lead)), lead)
        return Recognition(-support, nearest, published_rejects=support < 1)


def _top_and_lead(values: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centred = values - values.mean(1, np.float64, keepdims=True)
    cells = np.arange(len(values)), classes
    top = centred[cells]
    centred[cells] = -np.inf
    return top, top - centred.max(1)


@dataclass(kw_only=True)
class OpenDeepNetwork(Classifier, InitialisesClasses):
    initialisation: Literal["odn", "plain"] = "odn"  # or "plain": small random weights
    similar: Count = 2
    opening_steps: CountOrZero = 100

    outlier_classes: np.ndarray = learned(unfitted)
    origins: np.ndarray = learned(unfitted)  # each class's output in the net, or NEW

    def with_initialisation(self, name: str) -> Self:
        changed = copy.copy(self)
        changed.initialisation = cast(Any, name)
        check_settings(changed)
        return changed

    @property
    def trains_head(self) -> bool:
        """The net's own output layer lacks the background, so `fit_head` always opens it."""
        return False

    def new_detector(self) -> Detector:
        return TripletThresholds()

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        needed(data.background, "background")
        return super().fit(data, run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        background = needed(data.background, "background")
        rows = np.random.default_rng(0).permutation(background.shape[0])[:_MOST_BACKGROUND]
        labels = np.zeros_like(rows) if data.background_labels is None else data.background_labels[rows]
        self.outliers = self.embed(background[rows])
        self.outlier_classes = np.unique(labels, return_inverse=True)[1]
        self.origins = self._origins(data)
        return super().refit(data, run)

    def fit_head(self, embeddings: np.ndarray, y: np.ndarray) -> LinearHead:
        assert self.outliers is not None
        embeddings = np.vstack([embeddings, self.outliers])
        y = np.concatenate([y, len(self.origins) + self.outlier_classes])
        start, is_new = self.starting_weights(embeddings, y)
        # Both rates move every row, and a mask lets each count where it belongs.
        fast, slow = (torch.tensor(start, requires_grad=True) for _ in range(2))
        new_rows = torch.from_numpy(is_new)[:, None]

        def loss(batch: Batch) -> Tensor:
            weights = torch.where(new_rows, fast, slow)
            return cross_entropy(batch.x @ weights[:, :-1].T + weights[:, -1], batch.y)

        update = Update(loss, [adam([fast], _NEW_RATE), adam([slow], _OLD_RATE)])
        train_head(update, embeddings, y, steps=self.opening_steps)
        weights = torch.where(new_rows, fast, slow).detach().numpy()
        return LinearHead(weights[:, :-1], weights[:, -1])

    def starting_weights(self, embeddings: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row per class with its bias last, and which of the classes are new."""
        known = np.column_stack([self.weights["head.weight"], self.weights["head.bias"]])
        origins = np.pad(self.origins, (0, int(y.max()) + 1 - len(self.origins)), constant_values=NEW)
        if self.initialisation == "odn":
            activations = mean_by_class(embeddings, y) @ known[:, :-1].T + known[:, -1]
            fresh = emphasis_weights(known, activations, self.similar)
        else:
            fresh = np.random.default_rng(0).uniform(-1, 1, (len(origins), known.shape[1])) / self.embedding_size**0.5
        return np.where(origins[:, None] == NEW, fresh, known[origins]).astype(np.float32), origins == NEW

    def _origins(self, data: TrainingSet) -> np.ndarray:
        """Classes are renumbered as they come and go, so each is traced by the samples that the net trained on."""
        prints = fingerprints(self.narrowed(data.x))
        seen = np.isin(prints, self.seen)
        pairs = np.column_stack([data.y[seen], self.seen_classes[np.searchsorted(self.seen, prints[seen])]])
        pairs, counts = np.unique(pairs, axis=0, return_counts=True)
        origins = np.full(data.n_classes, NEW)
        for now, then in pairs[np.argsort(counts, kind="stable")]:
            origins[now] = then
        return origins
