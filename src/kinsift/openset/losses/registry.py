"""Losses by name: a base, then at most one extension, as in "triplet+mmf"."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from kinsift._util.checks import check_names
from kinsift._util.setting_types import (
    check_values,
)
from kinsift.errors import SettingError
from kinsift.openset.losses.arcface import ArcFaceLoss
from kinsift.openset.losses.center import CenterLoss, TripletCenterLoss
from kinsift.openset.losses.ii import IILoss
from kinsift.openset.losses.mmf import MaxFLoss, MinFLoss, MMFLoss
from kinsift.openset.losses.triplet import TripletLoss


@dataclass(frozen=True)
class NamedLoss:
    """The loss is `weight * on_embeddings`, plus cross-entropy on a linear head if `classifies`."""

    on_embeddings: Callable[..., nn.Module] | None
    options: tuple[str, ...] = ()
    sized: bool = False  # takes the number of classes and the dimension
    classifies: bool = False
    weight: float = 1.0

    def check_options(self, name: str, options: Mapping[str, Any]) -> None:
        check_names(options, self.options, f"the loss {name}")
        if self.on_embeddings is not None:
            check_values(self.on_embeddings, options)

    def module(self, n_classes: int, dimension: int, options: Mapping[str, Any]) -> nn.Module | None:
        if self.on_embeddings is None:
            return None
        sizes = {"n_classes": n_classes, "dimension": dimension} if self.sized else {}
        return self.on_embeddings(**sizes, **options)


LOSSES = {
    "ce": NamedLoss(None, classifies=True),
    "ii": NamedLoss(IILoss),
    "triplet": NamedLoss(TripletLoss, ("margin", "mining")),
    "center": NamedLoss(CenterLoss, sized=True, classifies=True, weight=0.01),
    "triplet-center": NamedLoss(TripletCenterLoss, ("margin",), sized=True),
    "arcface": NamedLoss(ArcFaceLoss, ("margin", "scale"), sized=True),
}
EXTENSIONS: dict[str, Callable[[], nn.Module]] = {
    "mmf": MMFLoss,
    "maxf": MaxFLoss,
    "minf": MinFLoss,
    "mmf-mean": lambda: MMFLoss("mean"),
    "mmf-signed": lambda: MMFLoss(signed=True),
}


def parse_loss(name: str) -> tuple[NamedLoss, nn.Module | None]:
    base, plus, extension = name.partition("+")
    if base not in LOSSES or (plus and extension not in EXTENSIONS):
        raise SettingError(
            f"there is no loss {name!r}: choose from {', '.join(LOSSES)}, alone or with +{', +'.join(EXTENSIONS)}"
        )
    return LOSSES[base], EXTENSIONS[extension]() if plus else None


def check_mmf_weight(loss: str, given_options: Collection[str]) -> None:
    if "mmf_weight" in given_options and "+" not in loss:
        raise SettingError(f"mmf_weight weighs an extension such as +mmf, and the loss {loss} has none")
