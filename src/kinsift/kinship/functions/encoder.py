"""A small trained network that gives builds of one function nearly the same outputs. scripts/encoder remakes it.

Weights and activations are whole numbers whose sums stay below 2 ** 24. So float32 products are exact in any order of
addition, and every machine gives the same tokens.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import xxhash
from numpy.typing import NDArray
from safetensors.numpy import load_file

from kinsift.kinship.functions.inputs import Inputs

WEIGHTS = Path(__file__).with_name("encoder.safetensors")
LARGEST_ACTIVATION = 255
_ENCODED_AT_ONCE = 1024
_PRECISION, _NAME_BITS = 16, 12


@dataclass(frozen=True)
class Encoder:
    """Each layer is (rows @ weights) * scale + bias."""

    arrays: dict[str, NDArray[np.float32]]

    @classmethod
    def read(cls, path: Path) -> Encoder:
        return cls({name: array.astype(np.float32) for name, array in load_file(path).items()})

    def peaks(self, inputs: Inputs, count: int) -> NDArray[np.int32]:
        """For each function, its `count` outputs of greatest magnitude, greatest first, as 2 * index + (is > 0)."""
        found = []
        for start in range(0, len(inputs.counts), _ENCODED_AT_ONCE):
            outputs = self.outputs(Inputs(*(part[start : start + _ENCODED_AT_ONCE] for part in inputs)))
            names = np.arange(0, 2 * outputs.shape[1], 2, dtype=np.int32) + (outputs > 0)
            keys = (np.abs(outputs) * _PRECISION).astype(np.int32) << _NAME_BITS | names  # the name breaks ties
            found.append(np.sort(keys, axis=1)[:, : -count - 1 : -1] & (1 << _NAME_BITS) - 1)
        return np.vstack(found)

    def outputs(self, inputs: Inputs) -> NDArray[np.float32]:
        lengths = np.sqrt(np.diff(inputs.bag.indptr).astype(np.float32) + 1)
        bag = inputs.bag @ self.arrays["bag.weights"] / lengths[:, None] * self.arrays["bag.scale"]
        bag = np.rint(bag).clip(-LARGEST_ACTIVATION, LARGEST_ACTIVATION)
        rows = np.hstack([inputs.counts, inputs.callee_counts, bag])
        for name in ("first", "second"):
            rows = np.rint(self._layer(name, rows)).clip(0, LARGEST_ACTIVATION)
        return self._layer("last", np.hstack([rows, bag]))

    def _layer(self, name: str, rows: NDArray[np.float32]) -> NDArray[np.float32]:
        return rows @ self.arrays[f"{name}.weights"] * self.arrays[f"{name}.scale"] + self.arrays[f"{name}.bias"]


@cache
def built_in_encoder() -> Encoder:
    return Encoder.read(WEIGHTS)


@cache
def encoder_version() -> str:
    return xxhash.xxh3_64_hexdigest(WEIGHTS.read_bytes())
