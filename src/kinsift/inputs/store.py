"""Extracted programs, kept by content so that no file is extracted twice."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy
import zstandard

from kinsift._util.atomic import replacing
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.programs.description import Description
from kinsift.programs.program import EXTRACTOR_VERSION, Program

_TEXT_FIELDS = "json"
_DESCRIBED = "description/"


def encode(program: Program) -> bytes:
    """Safetensors, with the fields that are not arrays as JSON, in a Zstandard frame with a checksum."""
    values = {field.name: getattr(program, field.name) for field in fields(program)}
    if description := values.pop("description"):
        values |= {_DESCRIBED + field.name: getattr(description, field.name) for field in fields(description)}
    arrays = {name: np.ascontiguousarray(value) for name, value in values.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in values.items() if name not in arrays})
    arrays[_TEXT_FIELDS] = np.frombuffer(text.encode(), np.uint8)
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(safetensors.numpy.save(arrays))


def decode(entry: bytes) -> Program:
    values: dict = safetensors.numpy.load(zstandard.decompress(entry))
    for name, value in json.loads(values.pop(_TEXT_FIELDS).tobytes()).items():
        values[name] = tuple(value) if isinstance(value, list) else value
    described = {
        name.removeprefix(_DESCRIBED): values.pop(name) for name in list(values) if name.startswith(_DESCRIBED)
    }
    return Program(**values, description=Description(**described) if described else None)


def cache_folder() -> Path:
    return Path(os.environ.get("KINSIFT_CACHE") or platformdirs.user_cache_dir("kinsift", appauthor=False))


@dataclass(frozen=True)
class Store:
    """Only ever a shortcut: what cannot be read is extracted again, and what cannot be written is not kept."""

    root: Path
    base_address: int | None = None

    def path_of(self, sha256: str) -> Path:
        name = sha256 if self.base_address is None else f"{sha256}-{self.base_address:x}"
        return self.root / f"programs-{EXTRACTOR_VERSION}" / sha256[:2] / name

    def get(self, sha256: str) -> Program | None:
        try:
            return decode(self.path_of(sha256).read_bytes())
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            MemoryError,
            zstandard.ZstdError,
            safetensors.SafetensorError,
        ):
            return None

    def put(self, sha256: str, entry: bytes) -> None:
        path = self.path_of(sha256)
        with suppress(OSError):
            # Closed to other users: entries hold the samples' strings.
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(path, durable=False) as partial:
                partial.write_bytes(entry)


def is_stored(file: File, options: ReadOptions) -> bool:
    """If so, it holds nothing else: a wrapper is never stored, and a carrier only under the hash of its own code."""
    kept = Store(cache_folder(), options.base_address_of(file.name))
    return options.cache and os.access(kept.path_of(str(file.origin.sha256)), os.R_OK)
