"""Losses by name: a base, then at most one extension, as in "triplet+mmf"."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

from torch import nn

from kinsift._util.checks import check_names
from kinsift._util.entry_points import load_plugin, registered
from kinsift._util.setting_types import check_values
from kinsift.errors import SettingError
from kinsift.openset.losses.arcface import ArcFaceLoss
from kinsift.openset.losses.center import CenterLoss, TripletCenterLoss
from kinsift.openset.losses.ii import IILoss
from kinsift.openset.losses.mmf import MaxFLoss, MinFLoss, MMFLoss
from kinsift.openset.losses.triplet import TripletLoss

_SIZES = ("n_classes", "dimension")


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


def parameter_names(create: Callable[..., nn.Module]) -> list[str]:
    parameters = inspect.signature(create).parameters.values()
    return [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def all_losses() -> dict[str, NamedLoss]:
    """Ours, then those that installed packages register. A package cannot replace one of ours."""
    return LOSSES | {name: _outside_loss(name) for name in registered("losses") if name not in LOSSES}


def _outside_loss(name: str) -> NamedLoss:
    create = load_plugin("losses", name)
    parameters = parameter_names(create)
    sized = all(size in parameters for size in _SIZES)
    options = tuple(parameter for parameter in parameters if not (sized and parameter in _SIZES))
    return NamedLoss(create, options, sized, classifies=getattr(create, "classifies", False))


def is_own_loss(name: str) -> bool:
    return name.partition("+")[0] in LOSSES


def parse_loss(name: str) -> tuple[NamedLoss, nn.Module | None]:
    base, plus, extension = name.partition("+")
    if not (base in LOSSES or base in registered("losses")) or (plus and extension not in EXTENSIONS):
        bases = ", ".join(LOSSES | registered("losses"))
        raise SettingError(f"there is no loss {name!r}: choose from {bases}, alone or with +{', +'.join(EXTENSIONS)}")
    return LOSSES.get(base) or _outside_loss(base), EXTENSIONS[extension]() if plus else None


def check_mmf_weight(loss: str, given_options: Collection[str]) -> None:
    if "mmf_weight" in given_options and "+" not in loss:
        raise SettingError(f"mmf_weight weighs an extension such as +mmf, and the loss {loss} has none")
