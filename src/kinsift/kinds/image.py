"""Images."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from kinsift.features.featurizer import Featurizer
from kinsift.inputs.options import ReadOptions
from kinsift.kinds.kind import InputKind, Parts, Probe
from kinsift.openset.recognizer import Recognizer, Vectors

GRID = 6


class Images(InputKind):
    name = "image"
    usual_encoder = "cnn"
    has_pictures = True

    def featurizer(self) -> Featurizer:
        from kinsift.features.images import ImageFeatures

        return ImageFeatures()

    def default_method(self, **options: Any) -> Recognizer:
        from kinsift.openset.methods.defaults.images import image_default

        return image_default(**options)

    def reading(self, options: ReadOptions, featurizer: Featurizer) -> ReadOptions:
        """Pictures are read at the size and colour that the model was trained on."""
        from kinsift.features.images import ImageFeatures

        assert isinstance(featurizer, ImageFeatures)
        channels, height, width = featurizer.shape
        shape = (height, width) if channels == 1 else (height, width, 3)
        return replace(options, image_shape=shape, picture_side=featurizer.picture_side)

    def parts(self, probe: Probe) -> Parts:
        """The cells of a grid. A removed one shows the donors' median."""
        x = np.asarray(probe.x)
        regions, names = region_grid(*x.shape[2:])
        filler = np.median(probe.donors, axis=0).astype(x.dtype)
        return Parts("region", names, lambda masks: np.where(masks[:, None, regions], x, filler), x.size)

    def picture(self, x: Vectors) -> np.ndarray:
        return np.asarray(x)[0]


def region_grid(height: int, width: int) -> tuple[np.ndarray, list[str]]:
    """Each pixel's region, and the regions' names."""
    rows, columns = (np.array_split(np.arange(size), min(GRID, size)) for size in (height, width))
    regions, names = np.zeros((height, width), int), list[str]()
    for down in rows:
        for across in columns:
            regions[np.ix_(down, across)] = len(names)
            names.append(f"rows {down[0]}-{down[-1]}, columns {across[0]}-{across[-1]}")
    return regions, names
