"""Any encoder, trained with any loss, scored by any detector."""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from kinsift._util.checks import check_names
from kinsift._util.fields import setting_names, unsaved
from kinsift._util.setting_types import NonNegative
from kinsift.errors import SettingError
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.detectors.registry import build_detector
from kinsift.openset.encoders.batches import Batch
from kinsift.openset.encoders.net import Net
from kinsift.openset.losses.registry import NamedLoss, check_mmf_weight, is_own_loss, parse_loss
from kinsift.openset.losses.saved import SavedLoss
from kinsift.openset.methods.networks.base import CUSTOM, NetworkMethod
from kinsift.openset.recognizer import Run, TrainingSet
from kinsift.openset.training.trainer import Update


@dataclass(kw_only=True)
class Network(NetworkMethod):
    title: ClassVar[str] = "a network"  # in messages
    flat_encoder_options: ClassVar[tuple[str, ...]] = ()  # that may be given outside `encoder_options`

    loss: str = "ce"
    loss_options: dict[str, Any] = field(default_factory=dict)
    mmf_weight: NonNegative = 0.2
    detector: str | Detector | None = None  # by default `default_detector()`
    detector_options: dict[str, Any] = field(default_factory=dict)

    custom_loss: nn.Module | None = unsaved()

    @classmethod
    def from_options(cls, encoder: Any = None, loss: Any = None, detector: Any = None, /, **options: Any) -> Self:
        """From a user's flat options. The encoder and the loss may be modules, which are copied and never altered."""
        check_names(options, [*setting_names(cls), *cls.flat_encoder_options], cls.title)
        for role, part in {"encoder": encoder, "loss": loss, "detector": detector}.items():
            if part is not None and options.setdefault(role, part) is not part:
                raise SettingError(f"the {role} is given twice: take it out of the options")
        flat = {name: options.pop(name) for name in cls.flat_encoder_options if name in options}
        if isinstance(options.get("encoder"), nn.Module):
            if unused := sorted(options.keys() & {"dimension", "encoder_options"}):
                raise SettingError(f"{' and '.join(unused)} cannot change an encoder of your own")
            options |= {"encoder": CUSTOM, "custom_encoder": options["encoder"]}
        if isinstance(options.get("loss"), SavedLoss):
            options["loss"] = options["loss"].module()
        if isinstance(options.get("loss"), nn.Module):
            options |= {"loss": CUSTOM, "custom_loss": options["loss"]}
        method = cls(**options)
        method.encoder_options = method.encoder_options | flat
        check_mmf_weight(method.loss, options)
        return method

    def __post_init__(self) -> None:
        super().__post_init__()
        named = NamedLoss(None) if self.custom_loss is not None else parse_loss(self.loss)[0]
        named.check_options(self.loss, self.loss_options)
        if self.detector is not None:
            self.new_detector()  # to refuse a wrong name or option before any work

    def default_detector(self) -> tuple[str, dict[str, Any]]:
        """Its name and options. The embeddings of a single class surround the origin, so their angles say nothing."""
        return "knn", {"normalize": self.embeddings_shrink and self.n_classes > 1}

    @property
    def embeddings_shrink(self) -> bool:
        """Whether they are shorter off the training set, as `benchmarks/default_detectors.py` finds for images."""
        return len(self.shape) == 3

    def new_detector(self) -> Detector:
        if isinstance(self.detector, Detector):
            if self.detector_options:
                raise SettingError("detector_options go with a detector's name: give a detector object its own")
            return self.detector
        name, options = self.default_detector() if self.detector is None else (self.detector, {})
        return build_detector(name, **options | self.detector_options)

    @property
    def trains_head(self) -> bool:
        return self._named_loss()[0].classifies

    @property
    def has_static_loss(self) -> bool:
        """Whether the loss keeps the promise that `train` describes, which a module from outside may not."""
        return self.encoder != CUSTOM and is_own_loss(self.loss)

    def train_net(self, net: Net, data: TrainingSet, run: Run) -> None:
        if net.has_frozen_encoder:  # then each sample need pass through it only once
            data = replace(data, x=net.eval().encoded(data.x))
            net = net.without_encoder().train()
        loss, loss_parameters = self.objective(net)
        update = Update(loss, [self.optimizer([*net.parameters(), *loss_parameters])])
        self.optimize([update], [self.stream(net, data)], run, static=self.has_static_loss)

    def objective(self, net: Net) -> tuple[Callable[[Batch], Tensor], list[nn.Parameter]]:
        """The loss on a batch, and the parameters that it brings."""
        named, extension = self._named_loss()
        if self.loss == CUSTOM:
            main = copy.deepcopy(self.custom_loss)
        else:
            main = named.module(self.n_classes, self.embedding_size, self.loss_options)
        weighted = []
        if main is not None:
            weighted.append((named.weight, main.to(net.device)))
        if extension is not None:
            weighted.append((self.mmf_weight, extension.to(net.device)))

        def loss(batch: Batch) -> Tensor:
            embeddings = net(batch.x)
            terms = [weight * module(embeddings, batch.y) for weight, module in weighted]
            if named.classifies:
                terms.append(cross_entropy(net.head(embeddings), batch.y))
            return sum(terms[1:], terms[0])

        return loss, [] if main is None else list(main.parameters())

    def _named_loss(self) -> tuple[NamedLoss, nn.Module | None]:
        return (NamedLoss(None), None) if self.loss == CUSTOM else parse_loss(self.loss)


network = Network.from_options
