"""Detectors by name."""

from __future__ import annotations

from typing import Any

from kinsift._util.checks import created
from kinsift._util.entry_points import load_plugin, registered
from kinsift.errors import SettingError
from kinsift.openset.detectors.centroid import Centroid
from kinsift.openset.detectors.confidence import Energy, MaxLogit, MaxSoftmax
from kinsift.openset.detectors.detector import Detector
from kinsift.openset.detectors.knn import KNearest
from kinsift.openset.detectors.mahalanobis import Mahalanobis
from kinsift.openset.detectors.openmax import OpenMax

DETECTORS: dict[str, type[Detector]] = {
    "centroid": Centroid,
    "knn": KNearest,
    "mahalanobis": Mahalanobis,
    "max-softmax": MaxSoftmax,
    "max-logit": MaxLogit,
    "energy": Energy,
    "openmax": OpenMax,
}


def build_detector(name: str, /, **options: Any) -> Detector:
    if name in DETECTORS:
        return created(DETECTORS[name], f"the detector {name}", options)
    if name in registered("detectors"):
        return created(load_plugin("detectors", name), f"the detector {name}", options)
    raise SettingError(
        f"there is no detector {name!r}: choose from {', '.join([*DETECTORS, *registered('detectors')])}"
    )
