"""Pictures, as 8-bit grey or colour arrays."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from kinsift._util.importing import naming_extras
from kinsift.errors import InputError
from kinsift.inputs.formats.task import origin_of_derived
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch

with naming_extras():
    from PIL import Image, UnidentifiedImageError

_FORMATS = ("PNG", "JPEG", "GIF", "TIFF", "WEBP", "BMP", "PPM")  # Pillow hands some others to outside programs


def fit_image(pixels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`shape` is (height, width) for grey or (height, width, 3) for colour."""
    if pixels.shape == shape:
        return pixels
    image = Image.fromarray(pixels).convert("RGB" if len(shape) == 3 else "L")
    return np.asarray(image.resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def _opened(stream: BinaryIO) -> Image.Image:
    try:
        return Image.open(stream, formats=_FORMATS)
    except UnidentifiedImageError:
        raise InputError("damaged: the picture's header cannot be read") from None


def read_image(file: File, options: ReadOptions) -> Iterator[Batch]:
    options.limits.check_file_size(file.size)
    with file.open() as stream, _opened(stream) as image:
        if image.mode.startswith("I"):  # 16 bits, which Pillow would clip
            pixels = (np.asarray(image) >> 8).astype(np.uint8)
        else:
            pixels = np.asarray(image.convert("L" if image.mode in ("1", "L", "LA", "F") else "RGB"))
    shape, side = options.image_shape, options.picture_side
    if max(pixels.shape[:2]) > side >= max(shape or [0]):
        pixels = fit_image(pixels, (side, side, *pixels.shape[2:]))
    yield Batch("image", [origin_of_derived(file)], (fit_image(pixels, shape) if shape else pixels)[np.newaxis])
