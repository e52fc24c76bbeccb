"""Drebin's feature files: one app to a file, one `kind::value` to a line."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import xxhash
from scipy import sparse

from kinsift.inputs.formats.task import origin_of_derived
from kinsift.inputs.formats.text import read_text
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch

# Features are hashed to columns, so that a file reads the same whatever else is read. Models depend on this width.
COLUMNS = 1 << 18


def read_drebin(file: File, options: ReadOptions) -> Iterator[Batch]:
    features = {line.strip() for line in read_text(file, options).split("\n") if "::" in line}
    columns = np.array(sorted({xxhash.xxh3_64_intdigest(feature.encode()) % COLUMNS for feature in features}), np.int32)
    row = sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, np.array([0, len(columns)], np.int32)), (1, COLUMNS)
    )
    yield Batch("table", [origin_of_derived(file)], row)
