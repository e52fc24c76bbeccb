"""Readers that outside packages register."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from kinsift._util.entry_points import load_plugin, registered
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.samples import Batch, Kind, count_samples


@dataclass(frozen=True)
class SampleReader:
    """A reader for a format that kinsift does not know.

    Parameters
    ----------
    kind : "program", "table", "sequence", "graph" or "image".
    signature : a regular expression that the first 4,096 bytes of such a file match.
    read : from a file's bytes to its samples, in the form that `OpenSetClassifier.fit` takes. It runs in a worker
        process under the usual limits, and raises `kinsift.InputError` for a damaged file.
    """

    kind: Kind
    signature: bytes
    read: Callable[[bytes], Any]


def plugin_for(head: bytes) -> tuple[str, Kind] | None:
    """The name and kind of the first registered reader that takes a file with these first bytes."""
    for name in registered("readers"):
        reader = load_plugin("readers", name)
        if re.match(reader.signature, head, re.DOTALL):
            return name, reader.kind
    return None


def read_with_plugin(file: File, options: ReadOptions, name: str) -> Iterator[Batch]:
    options.limits.check_file_size(file.size)
    reader, data = load_plugin("readers", name), file.read()
    samples = reader.read(data)
    count = count_samples(samples)
    if count == 1:
        origins = [file.origin.with_hashes(data)]
    else:
        origins = [replace(file.origin, id=f"{file.id}#{row + 1}", row=row) for row in range(count)]
    yield Batch(reader.kind, origins, samples)
