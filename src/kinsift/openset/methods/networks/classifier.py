"""A network whose open-set idea lies in what its output layer is taught and how that is read."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kinsift.openset.detectors.confidence import MaxSoftmax
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.encoders.batches import Batch, Stream, rows_of
from kinsift.openset.encoders.net import Net
from kinsift.openset.methods.networks.network import Network, Outputs, check_options
from kinsift.openset.numerics.dense_views import WIDEST, Columns
from kinsift.openset.recognizer import HeldOut, Recognition, Run, TrainingSet, Vectors
from kinsift.openset.training.linear_head import LinearHead
from kinsift.openset.training.samples import KEPT_SHARE, check_classes
from kinsift.openset.training.trainer import SCHEDULES, Update, adam, seeded, train

CPU = torch.device("cpu")
_MOST_OUTSIDERS = 1000
_HEAD_STEPS, _HEAD_RATE, _HEAD_ROWS = 200, 0.03, 4096


@dataclass(kw_only=True)
class Classifier(Network):
    """A method gives its `criterion` and its `scorer`. Outsiders are samples of no class, borrowed or generated.

    When the classes change, a new output layer learns the same criterion on the frozen embeddings. Where a paper
    leaves its threshold open, the published rule is the field's usual operating point: 95% of known samples pass.
    """

    spare_outputs: ClassVar[int] = 0  # after those of the classes
    biased: ClassVar[bool] = True
    fewest_classes: ClassVar[int] = 2

    start_bias: float = 0.0
    outsiders: np.ndarray | None = field(default=None, repr=False)  # their embeddings
    usual_threshold: float = np.inf
    wide: Columns | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_options(Network, {name: vars(self)[name] for name in ("steps", "batch_size", "holdout", "schedule")})

    def criterion(self, logits: Tensor, y: Tensor, outside: Tensor | None) -> Tensor:
        """The loss on the logits of labelled samples, and on those of outsiders if there are any."""
        return cross_entropy(logits, y)

    def scorer(self) -> Detector:
        return MaxSoftmax()

    def embedding_loss(self, net: Net, embeddings: Tensor, y: Tensor, outside: Tensor | None) -> Tensor:
        return self.criterion(net.head(embeddings), y, None if outside is None else net.head(outside))

    def build(self) -> Net:
        net = super().build()
        net.head = nn.Linear(self.dimension, self.n_classes + self.spare_outputs, self.biased)
        if self.biased:
            nn.init.constant_(net.head.bias, self.start_bias)
        return net

    def learn(self, net: Net, data: TrainingSet, run: Run) -> None:
        self.teach(net, data, run)

    def teach(self, net: Net, data: TrainingSet, run: Run, outsiders: Vectors | None = None, share: float = 1) -> None:
        """Train the whole net for this share of the steps."""

        def loss(batch: Batch, outside: Batch | None = None) -> Tensor:
            if outside is None:
                return self.embedding_loss(net, net(batch.x), batch.y, None)
            inner, outer = embed_together(net, batch.x, outside.x)
            return self.embedding_loss(net, inner, batch.y, outer)

        streams = [self.stream(net, data)]
        if outsiders is not None:
            streams.append(Stream(net.rows(outsiders), None, self.batch_size))
        self.phase("training", [Update(loss, [self.optimizer(net.parameters())])], streams, run, share)
        if outsiders is not None:
            self.remember(net, outsiders)

    def phase(self, task: str, updates: list[Update], streams: list[Stream], run: Run, share: float = 1) -> None:
        steps = max(1, round(share * self.steps))
        train(updates, streams, steps, run, task=task, schedule=SCHEDULES[self.schedule], static=True)

    def remember(self, net: Net, outsiders: Vectors) -> None:
        with evaluating(net):
            self.outsiders = net.evaluate(outsiders[:: -(-outsiders.shape[0] // _MOST_OUTSIDERS)])[0]

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data, self.fewest_classes)
        self.encoder = self.encoder or ("cnn" if data.x.ndim == 4 else "bump-mlp")
        self.detector = self.scorer()
        self.wide = Columns.choose(data.x, data.y) if data.x.ndim == 2 and data.x.shape[1] > WIDEST else None
        return super().fit(self._narrowed_set(data), run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        check_classes(data, self.fewest_classes)
        held_out = super().refit(self._narrowed_set(data), run)
        self.usual_threshold = float(np.quantile(held_out.known, KEPT_SHARE))
        return held_out

    def fit_head(self, embeddings: np.ndarray, y: np.ndarray) -> LinearHead:
        weights = torch.zeros(int(y.max()) + 1 + self.spare_outputs, self.dimension, requires_grad=True)
        biases = torch.full((len(weights),), float(self.start_bias), requires_grad=self.biased)

        def loss(batch: Batch, outside: Batch | None = None) -> Tensor:
            outer = None if outside is None else outside.x @ weights.T + biases
            return self.criterion(batch.x @ weights.T + biases, batch.y, outer)

        train_head(Update(loss, [adam([weights, biases], _HEAD_RATE)]), embeddings, y, self.outsiders)
        return LinearHead(weights.detach().numpy(), biases.detach().numpy())

    def recognize(self, x: Vectors) -> Recognition:
        found = super().recognize(x)
        if found.published_rejects is None:
            return replace(found, published_rejects=found.novelty > self.usual_threshold)
        return found

    def outputs(self, x: Vectors) -> Outputs:
        return super().outputs(self.narrowed(x))

    def narrowed(self, x: Vectors) -> Vectors:
        """A very wide table is folded into a sketch: a generator, or a first layer, of its width is slow and huge."""
        return self.wide.sketch(x) if self.wide and x.shape[1] == self.wide.width else x

    def _narrowed_set(self, data: TrainingSet) -> TrainingSet:
        background, unlabelled = (None if x is None else self.narrowed(x) for x in (data.background, data.unlabelled))
        return replace(data, x=self.narrowed(data.x), background=background, unlabelled=unlabelled)


def train_head(
    update: Update, embeddings: np.ndarray, y: np.ndarray, outsiders: np.ndarray | None = None, steps: int = _HEAD_STEPS
) -> None:
    """Every class is drawn equally often, so that a family of one sample can win."""
    sizes = np.bincount(y)
    places = np.random.default_rng(0).integers(sizes[:, None], size=(len(sizes), max(4, _HEAD_ROWS // len(sizes))))
    rows = np.argsort(y, kind="stable")[(places + (sizes.cumsum() - sizes)[:, None]).ravel()]
    streams = [Stream(rows_of(embeddings[rows], CPU), y[rows])]
    if outsiders is not None:
        streams.append(Stream(rows_of(outsiders, CPU)))
    with seeded(0, CPU):
        train([update], streams, steps, Run(device="cpu"), task="training the output layer")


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
