"""A network whose open-set idea lies in the loss on its output layer and in how that layer is read."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kinsift._util.fields import learned
from kinsift.openset.detectors.confidence import MaxSoftmax
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.encoders.batches import Batch, Stream, rows_of
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.base import NetworkMethod, Outputs
from kinsift.openset.numerics.dense_views import WIDEST, Columns
from kinsift.openset.recognizer import HeldOut, Recognition, Run, TrainingSet, Vectors
from kinsift.openset.training.linear_head import LinearHead
from kinsift.openset.training.samples import KEPT_SHARE, check_classes
from kinsift.openset.training.trainer import CPU, Update, adam, seeded, train

_MOST_OUTLIERS = 1000
_HEAD_STEPS, _HEAD_RATE, _HEAD_ROWS = 200, 0.03, 4096


@dataclass(kw_only=True)
class Classifier(NetworkMethod):
    """A method gives its `criterion` and its `new_detector`. Outliers are samples of no class, given or generated.

    When the classes change, a new output layer learns the same criterion on the frozen embeddings. Where a paper
    leaves its threshold open, the published rule is the field's usual operating point: 95% of known samples pass.
    """

    spare_outputs: ClassVar[int] = 0  # after those of the classes
    biased: ClassVar[bool] = True
    fewest_classes: ClassVar[int] = 2

    outliers: np.ndarray | None = learned()  # their embeddings
    published_threshold: float = learned(lambda: np.inf)
    sketch: Columns | None = learned()  # of a very wide table

    @property
    def initial_bias(self) -> float:
        return 0.0

    def criterion(self, logits: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        """The loss on the logits of labelled samples, and on those of outliers if there are any."""
        return cross_entropy(logits, y)

    def embedding_loss(self, net: Net, embeddings: Tensor, y: Tensor, outliers: Tensor | None) -> Tensor:
        return self.criterion(net.head(embeddings), y, None if outliers is None else net.head(outliers))

    def new_detector(self) -> Detector:
        return MaxSoftmax()

    def default_encoder(self) -> str:
        return "cnn" if len(self.shape) == 3 else "bump-mlp"

    def build(self) -> Net:
        net = super().build()
        net.head = nn.Linear(self.embedding_size, self.n_classes + self.spare_outputs, self.biased)
        if self.biased:
            nn.init.constant_(net.head.bias, self.initial_bias)
        return net

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        self.train_classifier(net, data, run)

    def train_classifier(
        self, net: Net, data: TrainingSet, run: Run, outliers: Vectors | None = None, share: float = 1
    ) -> None:
        """Train the whole net for this share of the steps."""

        def loss(batch: Batch, outlier_batch: Batch | None = None) -> Tensor:
            if outlier_batch is None:
                return self.embedding_loss(net, net(batch.x), batch.y, None)
            known, outlying = embed_together(net, batch.x, outlier_batch.x)
            return self.embedding_loss(net, known, batch.y, outlying)

        streams = [self.stream(net, data)]
        if outliers is not None:
            streams.append(Stream(net.rows(outliers), None, self.batch_size))
        self.optimize([Update(loss, [self.optimizer(net.parameters())])], streams, run, share=share)
        if outliers is not None:
            self.keep_outliers(net, outliers)

    def keep_outliers(self, net: Net, outliers: Vectors) -> None:
        """Embed an even sample of them, for training a later output layer."""
        stride = math.ceil(outliers.shape[0] / _MOST_OUTLIERS)
        with evaluating(net):
            self.outliers = net.evaluate(outliers[::stride])[0]

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data, self.fewest_classes)
        is_wide = data.x.ndim == 2 and data.x.shape[1] > WIDEST
        self.sketch = Columns.choose(data.x, data.y) if is_wide else None
        return super().fit(self._narrowed_set(data), run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data, self.fewest_classes)
        held_out = super().refit(self._narrowed_set(data), run)
        self.published_threshold = float(np.quantile(held_out.known, KEPT_SHARE))
        return held_out

    def fit_head(self, embeddings: np.ndarray, y: np.ndarray) -> LinearHead:
        n_outputs = int(y.max()) + 1 + self.spare_outputs
        weights = torch.zeros(n_outputs, self.embedding_size, requires_grad=True)
        biases = torch.full((n_outputs,), float(self.initial_bias), requires_grad=self.biased)

        def loss(batch: Batch, outlier_batch: Batch | None = None) -> Tensor:
            outliers = None if outlier_batch is None else outlier_batch.x @ weights.T + biases
            return self.criterion(batch.x @ weights.T + biases, batch.y, outliers)

        train_head(Update(loss, [adam([weights, biases], _HEAD_RATE)]), embeddings, y, self.outliers)
        return LinearHead(weights.detach().numpy(), biases.detach().numpy())

    def recognize(self, x: Vectors) -> Recognition:
        found = super().recognize(x)
        if found.published_rejects is None:
            return replace(found, published_rejects=found.novelty > self.published_threshold)
        return found

    def outputs(self, x: Vectors) -> Outputs:
        return super().outputs(self.narrowed(x))

    def guarded_points(self, x: Vectors, outputs: Outputs) -> Vectors:
        return self.narrowed(x)

    def narrowed(self, x: Vectors) -> Vectors:
        """A very wide table is folded into a sketch: a generator, or a first layer, of its width is slow and huge."""
        return self.sketch.sketch(x) if self.sketch and x.shape[1] == self.sketch.width else x

    def _narrowed_set(self, data: TrainingSet) -> TrainingSet:
        background = None if data.background is None else self.narrowed(data.background)
        unlabelled = None if data.unlabelled is None else self.narrowed(data.unlabelled)
        return replace(data, x=self.narrowed(data.x), background=background, unlabelled=unlabelled)


def train_head(
    update: Update, embeddings: np.ndarray, y: np.ndarray, outliers: np.ndarray | None = None, steps: int = _HEAD_STEPS
) -> None:
    rows = _balanced_rows(y)
    streams = [Stream(rows_of(embeddings[rows], CPU), y[rows])]
    if outliers is not None:
        streams.append(Stream(rows_of(outliers, CPU)))
    with seeded(0, CPU):
        train([update], streams, steps, Run(device="cpu"), task="training the output layer")


def _balanced_rows(y: np.ndarray) -> np.ndarray:
    """As many draws from every class, so that a family of one sample can win."""
    sizes = np.bincount(y)
    draws = max(4, _HEAD_ROWS // len(sizes))
    places_in_class = np.random.default_rng(0).integers(sizes[:, None], size=(len(sizes), draws))
    class_starts = sizes.cumsum() - sizes
    sorted_by_class = np.argsort(y, kind="stable")
    return sorted_by_class[class_starts[:, None] + places_in_class].ravel()


def embed_together(net: Net, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """In one pass: batch normalisation would otherwise give both sets the same mean and hide their difference."""
    embeddings = net(torch.cat([first, second]))
    return embeddings[: len(first)], embeddings[len(first) :]


@contextmanager
def evaluating(module: nn.Module) -> Iterator[None]:
    was_training = module.training
    module.eval()
    yield
    module.train(was_training)


def uniform_cross_entropy(logits: Tensor) -> Tensor:
    """-mean_k log softmax_k, averaged over the batch: KL(uniform || softmax) + log K."""
    return (logits.logsumexp(1) - logits.mean(1)).mean()


def one_hot(y: Tensor, n_classes: int) -> Tensor:
    return (y[:, None] == torch.arange(n_classes, device=y.device)).float()
