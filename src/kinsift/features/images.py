"""Images as arrays of channels x height x width."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kinsift._util.fields import learned
from kinsift.errors import InputError, UnfitSamplesError
from kinsift.features.featurizer import Featurizer


@dataclass
class ImageFeatures(Featurizer):
    """Takes N x H x W, N x H x W x C or N x C x H x W.

    If the training images are whole numbers from 0 to 255, images are kept as bytes, whatever their type.
    """

    picture_side: int = 64  # a picture file with a longer side is first shrunk to a square of this one
    shape: tuple[int, ...] = learned(tuple)
    are_bytes: bool = learned(bool)
    channels_last: bool = learned(bool)

    def fit(self, samples: Any) -> Self:
        images = _numbers(samples)
        self.channels_last = images.ndim == 4 and images.shape[3] < images.shape[1]
        self.shape = _channels_first(images, self.channels_last).shape[1:]
        self.are_bytes = _fits_bytes(images) and bool(images.max() > 1)
        return self

    def transform(self, samples: Any) -> np.ndarray:
        given = _numbers(samples)
        layouts = (_channels_first(given, last) for last in (self.channels_last, not self.channels_last))
        images = next((layout for layout in layouts if layout.shape[1:] == self.shape), None)
        if images is None:
            channels, height, width = self.shape
            raise InputError(
                f"expected images {height} high and {width} wide with {channels} channel(s), as in training, "
                f"not of shape {given.shape[1:]}"
            )
        if not self.are_bytes:
            return np.array(images, np.float32, order="C")
        if _fits_bytes(images):
            return np.array(images, np.uint8, order="C")
        lowest, highest = images.min(axis=(1, 2, 3)), images.max(axis=(1, 2, 3))
        is_fraction = (highest <= 1) & (images != images.round()).any(axis=(1, 2, 3))
        unfit = (lowest < 0) | (highest > 255) | is_fraction
        _refuse(unfit, "the training images ran from 0 to 255, and this one is on another scale")
        return np.array(images.round(), np.uint8, order="C")


def _numbers(samples: Any) -> np.ndarray:
    try:
        images = np.asarray(samples)
    except ValueError as error:
        raise InputError("the images differ in size: resize them to one") from error
    if images.ndim not in (3, 4) or images.dtype.kind not in "biuf" or not images.size:
        raise InputError(f"expected a non-empty stack of images as numbers, not {images.dtype} of shape {images.shape}")
    if images.dtype.kind == "f":
        largest = np.abs(images).reshape(len(images), -1).max(axis=1)
        _refuse(~(largest <= np.finfo(np.float32).max), "the image holds NaN or infinity")
    return images


def _refuse(unfit: np.ndarray, reason: str) -> None:
    if unfit.any():
        raise UnfitSamplesError(dict.fromkeys(np.flatnonzero(unfit).tolist(), reason))


def _channels_first(images: np.ndarray, channels_last: bool) -> np.ndarray:
    return images[:, None] if images.ndim == 3 else np.moveaxis(images, 3, 1) if channels_last else images


def _fits_bytes(images: np.ndarray) -> bool:
    if images.dtype == np.uint8:
        return True
    return bool(images.min() >= 0 and images.max() <= 255 and (images == images.astype(np.uint8)).all())
