"""Any encoder, trained with any loss, scored by any detector."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kinsift.errors import InputError, SettingError
from kinsift.openset.capabilities import HasNetwork
from kinsift.openset.detectors.detector import Detector, unfitted
from kinsift.openset.detectors.knn import KNearest
from kinsift.openset.detectors.registry import build_detector
from kinsift.openset.encoders.batches import Batch, Stream
from kinsift.openset.encoders.net import Net
from kinsift.openset.encoders.registry import build_encoder, check_encoder
from kinsift.openset.losses.registry import NamedLoss, parse_loss
from kinsift.openset.numerics.digests import fingerprints
from kinsift.openset.recognizer import HeldOut, Recognition, Recognizer, Run, TrainingSet, Vectors
from kinsift.openset.training.holdout import held_out_rows
from kinsift.openset.training.linear_head import LinearHead
from kinsift.openset.training.trainer import SCHEDULES, Update, adam, pick_device, seeded, train

CUSTOM = "custom"
_FOLDS = 4
_UNSAVED = {"saved": False}


class Outputs(NamedTuple):
    embeddings: np.ndarray
    logits: np.ndarray

    def take(self, rows: np.ndarray) -> Outputs:
        return Outputs(self.embeddings[rows], self.logits[rows])


@dataclass(kw_only=True)
class Network(Recognizer, HasNetwork):
    """Trains on all but a held-out share of the samples, then fits the detector on all of them.

    A method with layers, losses or scores of its own overrides `build`, `learn` or `outputs`.
    """

    encoder: str | None = None  # by default "cnn" for images and otherwise "mlp"
    encoder_options: dict[str, Any] = field(default_factory=dict)
    dimension: int = 64
    loss: str = "ce"
    loss_options: dict[str, Any] = field(default_factory=dict)
    mmf_weight: float = 0.2
    detector: Detector = field(default_factory=KNearest)
    steps: int = 600
    batch_size: int = 128
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    schedule: str = "one-cycle"
    holdout: float = 0.1

    custom_encoder: nn.Module | None = field(default=None, metadata=_UNSAVED)
    custom_loss: nn.Module | None = field(default=None, metadata=_UNSAVED)
    initial_weights: dict[str, np.ndarray] = field(default_factory=dict, metadata=_UNSAVED)  # used where they fit
    device: str = field(default="auto", metadata=_UNSAVED)

    shape: tuple[int, ...] = ()  # of one sample
    n_classes: int = 0  # that the net was trained on
    weights: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    seen: np.ndarray = field(
        default_factory=unfitted, repr=False
    )  # sorted fingerprints of the rows that the net was trained on
    seen_classes: np.ndarray = field(default_factory=unfitted, repr=False)
    head: LinearHead | None = None  # stands in for the net's own where that was not trained on today's classes

    def build(self) -> Net:
        """The untrained net, from the fields alone: it is built again to load the weights."""
        if self.encoder != CUSTOM:
            name = self.encoder or ("cnn" if len(self.shape) == 3 else "mlp")
            encoder = build_encoder(name, self.shape, self.dimension, **self.encoder_options)
            return Net(encoder, self.dimension, self.n_classes, None if hasattr(encoder, "rows") else self.shape)
        if self.custom_encoder is None:
            raise InputError(
                "this model was trained with a module of your own: load it with load(path, encoder=module)"
            )
        return Net(copy.deepcopy(self.custom_encoder), self.dimension, self.n_classes, None)

    def learn(self, net: Net, data: TrainingSet, run: Run) -> None:
        """Train `net`, which is on the device and in training mode. Random numbers are seeded."""
        loss, parameters = self.objective(net)
        self.descend([Update(loss, [self.optimizer([*net.parameters(), *parameters])])], [self.stream(net, data)], run)

    def outputs(self, x: Vectors) -> Outputs:
        return Outputs(*self.net.evaluate(x))

    @property
    def trains_head(self) -> bool:
        return self.loss != CUSTOM and parse_loss(self.loss)[0].classifies

    @property
    def reads_logits(self) -> bool:
        return self.detector.reads == "logits"

    def objective(self, net: Net) -> tuple[Callable[[Batch], Tensor], list[nn.Parameter]]:
        """The named loss, and the parameters that it brings."""
        named, extension = (NamedLoss(None), None) if self.loss == CUSTOM else parse_loss(self.loss)
        term = copy.deepcopy(self.custom_loss)
        if named.on_embeddings:
            term = named.on_embeddings(*[self.n_classes, self.dimension][: 2 * named.sized], **self.loss_options)
        weighted = [(w, m.to(net.device)) for w, m in [(named.weight, term), (self.mmf_weight, extension)] if m]

        def loss(batch: Batch) -> Tensor:
            embeddings = net(batch.x)
            terms = [weight * module(embeddings, batch.y) for weight, module in weighted]
            if named.classifies:
                terms.append(cross_entropy(net.head(embeddings), batch.y))
            return sum(terms[1:], terms[0])

        return loss, list(term.parameters()) if term else []

    def optimizer(self, parameters: Any) -> torch.optim.Optimizer:
        return adam(parameters, self.learning_rate, weight_decay=self.weight_decay)

    def stream(self, net: Net, data: TrainingSet) -> Stream:
        return Stream(net.rows(data.x), data.y, self.batch_size)

    def descend(self, updates: list[Update], streams: list[Stream], run: Run, static: bool | None = None) -> None:
        """Run the trainer for this method's steps and schedule. Only this class's own losses are known to be static."""
        if static is None:
            static = type(self) is Network and CUSTOM not in (self.encoder, self.loss)
        train(updates, streams, self.steps, run, schedule=SCHEDULES[self.schedule], static=static)

    def fit(self, data: TrainingSet, run: Run) -> HeldOut:
        if len(data.y) < 2:
            raise InputError("a network needs at least two training samples")
        self.shape, self.n_classes, self.device = tuple(data.x.shape[1:]), data.n_classes, run.device
        kept = np.flatnonzero(~held_out_rows(data.y, data.groups, self.holdout, run.seed))
        kept = kept if len(kept) > 1 else np.arange(len(data.y))
        training = replace(data, x=data.x[kept], y=data.y[kept], groups=data.groups[kept])
        device = pick_device(run.device)
        with seeded(run.seed, device):
            if self.custom_encoder is not None:
                self.custom_encoder = copy.deepcopy(self.custom_encoder)
                self.dimension = Net.width_of(self.custom_encoder, data.x[:2])
            net = self.build().placed(device)
            for name, tensor in net.state_dict().items():
                if name in self.initial_weights and self.initial_weights[name].shape == tensor.shape:
                    tensor.copy_(torch.tensor(self.initial_weights[name]))
            net.fit_scale(training.x)
            self.learn(net.train(), training, run)
        self.weights = {name: value.cpu().contiguous().numpy() for name, value in net.state_dict().items()}
        self.__dict__["net"] = net.eval()
        self.seen, first = np.unique(fingerprints(training.x), return_index=True)
        self.seen_classes = training.y[first]
        return self.refit(data, run)

    def refit(self, data: TrainingSet, run: Run) -> HeldOut:
        """Keep the net, and fit the detector again. Only rows that the net never saw give held-out scores."""
        run.progress("fitting the detector", 0, 0)
        outputs, prints = self.outputs(data.x), fingerprints(data.x)
        seen = np.isin(prints, self.seen)
        # Twins with different labels share a fingerprint, so the first speaks for all, as in `fit`.
        known, first = np.unique(prints[seen], return_index=True)
        then, now = self.seen_classes[np.searchsorted(self.seen, known)], data.y[seen][first]
        same_classes = data.n_classes == self.n_classes and len(known) > 0 and bool(np.mean(then == now) > 0.99)
        own_head = not self.reads_logits or (self.trains_head and same_classes)
        self.prepare_detector(outputs, data.y, seen)
        unseen = ~np.isin(data.groups, data.groups[seen])
        fold_of = np.where(unseen, np.unique(data.groups, return_inverse=True)[1] % _FOLDS, -1)
        scores = []
        for fold in np.unique(fold_of[unseen]):
            tested = fold_of == fold
            # A class cannot be tested against nothing, nor a group be split for its sake.
            needed = np.bincount(data.y, ~tested)[data.y] == 0
            tested &= ~np.isin(data.groups, data.groups[needed])
            if tested.any():
                self._fit_detector(outputs.take(~tested), data.y[~tested], own_head)
                scores.append(self._score(outputs.take(tested)).novelty)
        self._fit_detector(outputs, data.y, own_head)
        self.after_detector(outputs, seen)
        # With nothing to hold out, training scores stand in. They are too low, so they err towards "unknown".
        return HeldOut(np.concatenate(scores) if scores else self._score(outputs).novelty)

    def fit_head(self, embeddings: np.ndarray, y: np.ndarray) -> LinearHead:
        return LinearHead.fit(embeddings, y)

    def prepare_detector(self, outputs: Outputs, y: np.ndarray, seen: np.ndarray) -> None:
        """For what a method settles before any score is taken. `seen` marks the rows that the net trained on."""

    def after_detector(self, outputs: Outputs, seen: np.ndarray) -> None:
        """For what a method derives from its training samples' outputs. `seen` marks those the net trained on."""

    def recognize(self, x: Vectors) -> Recognition:
        return self._score(self.outputs(x))

    def embed(self, x: Vectors) -> np.ndarray:
        return self.outputs(x).embeddings

    @cached_property
    def net(self) -> Net:
        if not self.weights:
            raise InputError("fit the network before using it")
        with seeded(0, torch.device("cpu")):
            net = self.build()
        try:
            net.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        except RuntimeError as error:
            raise InputError(f"the saved weights do not fit this encoder: {error}") from error
        return net.placed(pick_device(self.device)).eval()

    def use_encoder(self, encoder: Any) -> None:
        self.custom_encoder = encoder

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "net"}

    def _fit_detector(self, outputs: Outputs, y: np.ndarray, own_head: bool) -> None:
        self.head = None if own_head else self.fit_head(outputs.embeddings, y)
        self.detector = copy.copy(self.detector).fit(self._read(outputs), y)

    def _read(self, outputs: Outputs) -> np.ndarray:
        if self.detector.reads == "embeddings":
            return outputs.embeddings
        return self.head.logits(outputs.embeddings) if self.head else outputs.logits

    def _score(self, outputs: Outputs) -> Recognition:
        return self.detector.recognize(self._read(outputs))


def network(
    encoder: str | nn.Module | None = None,
    loss: str | nn.Module | None = None,
    detector: str | Detector | None = None,
    *,
    detector_options: dict[str, Any] | None = None,
    kind: type[Network] = Network,
    **options: Any,
) -> Network:
    """Combine parts by name, or the user's own modules, which are copied and never altered."""
    check_options(kind, options)
    if isinstance(encoder, nn.Module):
        encoder, options["custom_encoder"] = CUSTOM, encoder
    elif encoder is not None:
        check_encoder(encoder)
    if isinstance(loss, nn.Module):
        loss, options["custom_loss"] = CUSTOM, loss
    else:
        parse_loss(loss := loss or "ce")
    if not isinstance(detector, Detector):
        detector = build_detector(detector or "knn", **detector_options or {})
    return kind(encoder=encoder, loss=loss, detector=detector, **options)


def check_options(kind: Any, options: dict[str, Any]) -> None:
    if unknown := options.keys() - {each.name for each in fields(kind)}:
        raise SettingError(f"this method has no option {', '.join(sorted(unknown))}")
    if options.get("schedule", "constant") not in SCHEDULES:
        raise SettingError(f"the schedule is one of {', '.join(SCHEDULES)}")
    for name, (low, high) in {"steps": (1, math.inf), "batch_size": (2, math.inf), "holdout": (0, 0.5)}.items():
        if not low <= options.get(name, low) <= high:
            raise SettingError(f"{name} must lie between {low} and {high}, not {options[name]}")
