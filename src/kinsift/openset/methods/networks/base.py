"""What all methods with a network share: holding samples out, training, and fitting a detector on the outputs."""

from __future__ import annotations

import copy
from abc import abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from kinsift._util.checks import chosen
from kinsift._util.fields import learned, unsaved
from kinsift._util.setting_types import Count, NonNegative, Positive, at_least, between, check_settings
from kinsift.errors import InputError, ModelError
from kinsift.openset.capabilities import HasNetwork
from kinsift.openset.detectors.detector import Detector, unfitted
from kinsift.openset.distance_guard import DistanceGuarded
from kinsift.openset.encoders.batches import ReadsPackedRows, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.encoders.registry import VECTOR_ENCODERS, build_encoder, encoder_arguments
from kinsift.openset.numerics.digests import fingerprints
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.training.holdout import held_out_rows
from kinsift.openset.training.linear_head import LinearHead
from kinsift.openset.training.trainer import CPU, SCHEDULES, Update, adam, pick_device, seeded, train

BatchSize = Annotated[int, at_least(2)]  # batch normalisation needs two samples
HoldoutShare = Annotated[float, between(0, 0.5)]

CUSTOM = "custom"  # the name of an encoder or loss that is the user's own module
_FOLDS = 4
_LEAST_AGREEMENT = 0.99  # of labels with those of training, for the net's own output layer to stay in use


class Outputs(NamedTuple):
    embeddings: np.ndarray
    logits: np.ndarray

    def take(self, rows: np.ndarray) -> Outputs:
        return Outputs(self.embeddings[rows], self.logits[rows])


@dataclass(kw_only=True)
class NetworkMethod(DistanceGuarded, Recognizer, HasNetwork):
    """Trains on all but a held-out share of the samples, then fits the detector on all of them.

    A method writes `train_net` and `new_detector`. With layers or scores of its own it overrides `build` or `outputs`.
    """

    encoders: ClassVar[Collection[str]] = VECTOR_ENCODERS

    encoder: str | None = None  # by default `default_encoder()`
    encoder_options: dict[str, Any] = field(default_factory=dict)
    dimension: Count = 64
    steps: Count = 600
    batch_size: BatchSize = 128
    learning_rate: Positive = 3e-3
    weight_decay: NonNegative = 0.0
    schedule: Literal["constant", "one-cycle"] = "one-cycle"
    holdout: HoldoutShare = 0.1

    custom_encoder: nn.Module | None = unsaved()
    initial_weights: dict[str, np.ndarray] = unsaved(dict)  # used where their shapes fit
    device: str = unsaved(lambda: "auto")

    # With these five, the net is built again as it was trained, whatever today's defaults are.
    shape: tuple[int, ...] = learned(tuple)  # of one sample, as the encoder takes it
    n_classes: int = learned(int)
    encoder_name: str = learned(str)
    encoder_arguments: dict[str, Any] = learned(dict)
    embedding_size: int = learned(int)

    weights: dict[str, np.ndarray] = learned(dict)
    seen: np.ndarray = learned(unfitted)  # the sorted fingerprints of the rows that the net was trained on
    seen_classes: np.ndarray = learned(unfitted)
    head: LinearHead | None = learned()  # stands in for the net's own where that was not trained on today's classes
    fitted_detector: Detector = learned()

    def __post_init__(self) -> None:
        check_settings(self)
        if self.encoder is not None and self.custom_encoder is None:
            chosen(dict.fromkeys(self.encoders), self.encoder, "the encoder")

    @abstractmethod
    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        """Train `net`, which is on the device and in training mode. Random numbers are seeded."""

    @abstractmethod
    def new_detector(self) -> Detector:
        """The unfitted detector."""

    def default_encoder(self) -> str:
        return "cnn" if len(self.shape) == 3 else "mlp"

    def default_encoder_options(self) -> dict[str, Any]:
        """Where this method departs from the encoder's own defaults."""
        return {}

    def sample_shape(self, x: Vectors) -> tuple[int, ...]:
        return tuple(x.shape[1:])

    def plan(self, data: TrainingSet) -> None:
        """Settle all that `build` needs."""
        self.shape = self.sample_shape(data.x)
        self.n_classes = data.n_classes
        self.encoder_name = self.encoder or self.default_encoder()
        if self.custom_encoder is None:
            options = self.default_encoder_options() | self.encoder_options
            self.encoder_arguments = encoder_arguments(self.encoder_name, options)
            self.embedding_size = self.dimension
        else:
            self.custom_encoder = copy.deepcopy(self.custom_encoder)  # measuring it fills in its lazy layers
            self.embedding_size = Net.width_of(self.custom_encoder, data.x[:2])

    def build(self) -> Net:
        """The untrained net, from saved fields alone: it is built again to load the weights."""
        if self.encoder_name == CUSTOM:
            return Net(self._copy_of_custom_encoder(), self.embedding_size, self.n_classes, None)
        encoder = build_encoder(self.encoder_name, self.shape, self.embedding_size, **self.encoder_arguments)
        scaled_shape = None if isinstance(encoder, ReadsPackedRows) else self.shape
        return Net(encoder, self.embedding_size, self.n_classes, scaled_shape)

    def _copy_of_custom_encoder(self) -> nn.Module:
        if self.custom_encoder is None:
            raise ModelError(
                "this model was trained with a module of your own: load it with load(path, encoder=module)"
            )
        return copy.deepcopy(self.custom_encoder)

    def optimizer(self, parameters: Iterable[Tensor]) -> torch.optim.Optimizer:
        return adam(parameters, self.learning_rate, weight_decay=self.weight_decay)

    def stream(self, net: Net, data: TrainingSet) -> Stream:
        return Stream(net.rows(data.x), data.y, self.batch_size)

    def optimize(
        self,
        updates: list[Update],
        streams: list[Stream],
        run: Run,
        *,
        task: str = "training",
        share: float = 1,
        static: bool = True,
    ) -> None:
        """Run the trainer for this share of the method's steps. `static` is the promise that `train` describes."""
        steps = max(1, round(share * self.steps))
        train(updates, streams, steps, run, task=task, schedule=SCHEDULES[self.schedule], static=static)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        return self.fit_holding_out(self.holdout, data, run)

    def fit_holding_out(self, share: float, data: TrainingSet, run: Run) -> HeldOut:
        training = _training_part(data, share, run.seed)
        device = pick_device(run.device)
        with seeded(run.seed, device):
            self.plan(data)
            self.fitted_detector = self.new_detector()
            net = self.build().placed(device)
            net.load_matching(self.initial_weights)
            net.fit_scale(training.x)
            self.train_net(net.train(), training, run)
        self.device = run.device
        self.weights = {name: value.cpu().contiguous().numpy() for name, value in net.state_dict().items()}
        self.__dict__["net"] = net.eval()
        self.seen, first = np.unique(fingerprints(training.x), return_index=True)
        self.seen_classes = training.y[first]
        return self.refit(data, run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        """Keep the net, and fit the detector again. Only rows that the net never saw give held-out scores."""
        run.progress("fitting the detector", 0, 0)
        outputs = self.outputs(data.x)
        prints = fingerprints(data.x)
        seen = np.isin(prints, self.seen)
        head_is_valid = self.trains_head and self._has_same_classes(data, prints, seen)
        own_head = head_is_valid or not self.reads_logits
        self.before_detector(outputs, data.y, seen)
        rows, found = self._cross_validated(outputs, data, seen, own_head)
        self._fit_detector(outputs, data.y, own_head)
        scores, nearest = found.novelty, found.nearest if len(rows) else None
        if not len(rows):  # Training scores stand in. They are too low, so they err towards "unknown".
            rows, scores = np.arange(len(data.y)), self._score(outputs).novelty
        points = self.guarded_points(data.x, outputs)
        self.fit_guard(points, data.y, scores)
        self.after_detector(outputs, seen)
        return HeldOut(self.guarded(points[rows], scores), rows=rows, nearest=nearest)

    def _cross_validated(
        self, outputs: Outputs, data: TrainingSet, seen: np.ndarray, own_head: bool
    ) -> tuple[np.ndarray, Recognition]:
        """The rows that the net never saw, and what detectors that were fitted without them make of them."""
        rows, found = [np.empty(0, np.intp)], [Recognition(np.empty(0), np.empty(0, np.intp))]
        for tested in _validation_folds(data, seen):
            self._fit_detector(outputs.take(~tested), data.y[~tested], own_head)
            rows.append(np.flatnonzero(tested))
            found.append(self._score(outputs.take(tested)))
        return np.concatenate(rows), Recognition.joined(found)

    def _has_same_classes(self, data: TrainingSet, prints: np.ndarray, seen: np.ndarray) -> bool:
        """Whether the classes are still numbered as when the net was trained."""
        if data.n_classes != self.n_classes or not seen.any():
            return False
        # Duplicates with different labels share a fingerprint, so the first speaks for all, as in fitting.
        distinct, first = np.unique(prints[seen], return_index=True)
        then = self.seen_classes[np.searchsorted(self.seen, distinct)]
        now = data.y[seen][first]
        return bool(np.mean(then == now) > _LEAST_AGREEMENT)

    @property
    def trains_head(self) -> bool:
        """Whether training leaves the net's output layer fit to give logits."""
        return True

    @property
    def reads_logits(self) -> bool:
        return self.fitted_detector.reads == "logits"

    def guarded_points(self, x: Vectors, outputs: Outputs) -> Vectors:
        """Where the distance guard takes the samples to lie. A packed row is no point, so its embedding stands in."""
        return outputs.embeddings if isinstance(self.net.encoder, ReadsPackedRows) else x

    def fit_head(self, embeddings: np.ndarray, y: np.ndarray) -> LinearHead:
        return LinearHead.fit(embeddings, y)

    def before_detector(self, outputs: Outputs, y: np.ndarray, seen: np.ndarray) -> None:
        """For what a method settles before any score is taken. `seen` marks the rows that the net trained on."""

    def after_detector(self, outputs: Outputs, seen: np.ndarray) -> None:
        """For what a method derives from its training samples' scores. `seen` marks those the net trained on."""

    def outputs(self, x: Vectors) -> Outputs:
        return Outputs(*self.net.evaluate(x))

    def recognize(self, x: Vectors) -> Recognition:
        outputs = self.outputs(x)
        found = self._score(outputs)
        return replace(found, novelty=self.guarded(self.guarded_points(x, outputs), found.novelty))

    def embed(self, x: Vectors) -> np.ndarray:
        return self.outputs(x).embeddings

    @cached_property
    def net(self) -> Net:
        if not self.weights:
            raise ModelError("fit the network before using it")
        with seeded(0, CPU):
            net = self.build()
        try:
            net.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        except RuntimeError as error:
            raise ModelError(f"the saved weights do not fit this encoder: {error}") from error
        return net.placed(pick_device(self.device)).eval()

    def use_encoder(self, encoder: Any) -> None:
        if self.encoder_name != CUSTOM:
            raise ModelError(f"this model was trained with the encoder {self.encoder_name}, not one of your own")
        self.custom_encoder = encoder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "net"}

    def _fit_detector(self, outputs: Outputs, y: np.ndarray, own_head: bool) -> None:
        self.head = None if own_head else self.fit_head(outputs.embeddings, y)
        self.fitted_detector = copy.copy(self.fitted_detector).fit(self._detector_input(outputs), y)

    def _detector_input(self, outputs: Outputs) -> np.ndarray:
        if self.fitted_detector.reads == "embeddings":
            return outputs.embeddings
        return self.head.logits(outputs.embeddings) if self.head else outputs.logits

    def _score(self, outputs: Outputs) -> Recognition:
        return self.fitted_detector.recognize(self._detector_input(outputs))


@dataclass(kw_only=True)
class ChosenNetwork(Recognizer, HasNetwork):
    """A method that chooses its network's settings on seeing the training data."""

    network: NetworkMethod = learned()

    @abstractmethod
    def choose(self, data: TrainingSet, run: Run) -> NetworkMethod:
        """The unfitted network for this data."""

    def rows_learned(self, sizes: np.ndarray) -> np.ndarray:
        return self.network.rows_learned(sizes)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        self.network = self.choose(data, run)
        return self.network.fit(data, run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        return self.network.refit(data, run)

    def recognize(self, x: Vectors) -> Recognition:
        return self.network.recognize(x)

    def embed(self, x: Vectors) -> np.ndarray:
        return self.network.embed(x)

    @property
    def net(self) -> Net:
        return self.network.net

    def use_encoder(self, encoder: Any) -> None:
        self.network.use_encoder(encoder)


def _training_part(data: TrainingSet, holdout: float, seed: int) -> TrainingSet:
    if len(data.y) < 2:
        raise InputError("a network needs at least two training samples")
    kept = np.flatnonzero(~held_out_rows(data.y, data.groups, holdout, seed))
    if len(kept) < 2:
        return data
    return replace(data, x=data.x[kept], y=data.y[kept], groups=data.groups[kept])


def _validation_folds(data: TrainingSet, seen: np.ndarray) -> list[np.ndarray]:
    """Masks that share out the groups of duplicates of which the net saw no member."""
    unseen = ~np.isin(data.groups, data.groups[seen])
    fold_of = np.unique(data.groups, return_inverse=True)[1] % _FOLDS
    folds = []
    for fold in range(_FOLDS):
        tested = unseen & (fold_of == fold)
        # A class cannot be tested against nothing, nor a group be split for its sake.
        left_in_class = np.bincount(data.y, ~tested)[data.y]
        tested &= ~np.isin(data.groups, data.groups[left_in_class == 0])
        if tested.any():
            folds.append(tested)
    return folds
