"""Losses by name: a base, then at most one extension, as in "triplet+mmf"."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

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
    sized: bool = False  # takes the number of classes and the dimension
    classifies: bool = False
    weight: float = 1.0


LOSSES = {
    "ce": NamedLoss(None, classifies=True),
    "ii": NamedLoss(IILoss),
    "triplet": NamedLoss(TripletLoss),
    "center": NamedLoss(CenterLoss, sized=True, classifies=True, weight=0.01),
    "triplet-center": NamedLoss(TripletCenterLoss, sized=True),
    "arcface": NamedLoss(ArcFaceLoss, sized=True),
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
