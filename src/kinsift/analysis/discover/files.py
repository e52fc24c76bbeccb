"""The bytes of the samples at hand, read again for checking rules."""

from __future__ import annotations

import hashlib
import os.path
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from kinsift.analysis.discover.discovery import FileSource
from kinsift.errors import InputError
from kinsift.inputs.file_reader import Reader
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File, walk
from kinsift.model.model import Model


def files_at_hand(model: Model, inputs: Sequence[Path], known: Sequence[Path], reading: ReadOptions) -> FileSource:
    if absent := [path for path in known if not path.exists()]:
        raise InputError(f"{absent[0]}: no such file or folder")
    return lambda owners: _read(model, owners, inputs, known, reading)


def _read(
    model: Model,
    owners: Mapping[str, str | None],
    inputs: Sequence[Path],
    known: Sequence[Path],
    reading: ReadOptions,
) -> Iterator[tuple[str | None, bytes]]:
    """Each distinct file with its cluster, or None if it is of a known family.

    `owners` says which of `inputs` are which, by SHA-256. The model's training files count where they still lie as
    they did, and so does all else under `known`.
    """
    waiting = dict.fromkeys(model.references.sha256) | dict(owners)
    seen = set()
    with Reader(reading) as reader:
        for paths, all_known in ((inputs, False), (_training_paths(model), False), (known, True)):
            for file in (member for found in walk(paths) for member in reader.unpack(found)):
                if not isinstance(file, File) or file.size > reading.limits.file_bytes:
                    continue
                try:
                    data = file.read()
                except OSError:
                    continue
                sha256 = file.origin.sha256 or hashlib.sha256(data).hexdigest()
                if sha256 not in seen and (all_known or sha256 in waiting):
                    seen.add(sha256)
                    yield None if all_known else waiting[sha256], data


def _training_paths(model: Model) -> list[Path]:
    names = {name for id in model.references.ids for name in (id, id.partition("!")[0])}
    # A model may come from anywhere, and on Windows merely looking at a network path contacts its host.
    local = sorted(name for name in names if not name.replace("\\", "/").startswith("//"))
    return list(map(Path, filter(os.path.isfile, local)))
