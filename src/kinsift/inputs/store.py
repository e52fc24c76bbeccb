"""Extracted programs, kept by content so that no file is extracted twice."""

from __future__ import annotations

import json
import os
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import platformdirs
import safetensors.numpy

from kinsift._util.atomic import replacing
from kinsift._util.zstd import zstd
from kinsift.errors import SettingError
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.programs.description import Description
from kinsift.programs.program import EXTRACTOR_VERSION, Program

_TEXT_FIELDS = "json"
_DESCRIBED = "description/"
_DEFAULT_GIB = 20
_FOLDERS = 256  # one for each first byte of a hash, so each holds about the same
_SWEEPS = 16  # while as much is written to a folder as it may hold


def encode(program: Program) -> bytes:
    """Safetensors, with the fields that are not arrays as JSON, in a Zstandard frame with a checksum."""
    values = {field.name: getattr(program, field.name) for field in fields(program)}
    if description := values.pop("description"):
        values |= {_DESCRIBED + field.name: getattr(description, field.name) for field in fields(description)}
    arrays = {name: np.ascontiguousarray(value) for name, value in values.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in values.items() if name not in arrays})
    arrays[_TEXT_FIELDS] = np.frombuffer(text.encode(), np.uint8)
    parameter = zstd().CompressionParameter
    options = {parameter.compression_level: 1, parameter.checksum_flag: 1}
    return bytes(zstd().compress(safetensors.numpy.save(arrays), options=options))


def decode(entry: bytes) -> Program:
    values: dict = safetensors.numpy.load(zstd().decompress(entry))
    for name, value in json.loads(values.pop(_TEXT_FIELDS).tobytes()).items():
        values[name] = tuple(value) if isinstance(value, list) else value
    described = {
        name.removeprefix(_DESCRIBED): values.pop(name) for name in list(values) if name.startswith(_DESCRIBED)
    }
    values.pop("lacks", None)  # extractor 2 stored it
    return Program(**values, description=Description(**described) if described else None)


def cache_folder() -> Path:
    return Path(os.environ.get("KINSIFT_CACHE") or platformdirs.user_cache_dir("kinsift", appauthor=False))


def size_limit() -> int:
    """In bytes."""
    setting = os.environ.get("KINSIFT_CACHE_GIB") or str(_DEFAULT_GIB)
    if not re.fullmatch(r"\d+(\.\d+)?", setting):
        raise SettingError(f"KINSIFT_CACHE_GIB must be a number, such as 20 or 0.5, not {setting!r}")
    return int(float(setting) * 2**30)


@dataclass(frozen=True)
class Store:
    """Only ever a shortcut: what cannot be read is extracted again, and what cannot be written is not kept."""

    root: Path
    base_address: int | None = None
    most_bytes: int = _DEFAULT_GIB << 30

    def path_of(self, sha256: str) -> Path:
        name = sha256 if self.base_address is None else f"{sha256}-{self.base_address:x}"
        return self.root / f"programs-{EXTRACTOR_VERSION}" / sha256[:2] / name

    def get(self, sha256: str) -> Program | None:
        path = self.path_of(sha256)
        _mark_used(path)
        try:
            return decode(path.read_bytes())
        except (
            OSError,
            ValueError,
            KeyError,
            TypeError,
            MemoryError,
            zstd().ZstdError,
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
            # Listing a folder costs more than a small entry does, so the chance of a sweep goes by the entry's size.
            share, draw = self.most_bytes // _FOLDERS, zlib.crc32(sha256.encode()) / 2**32
            if draw * share <= _SWEEPS * len(entry):
                _evict(path.parent, share)


def _mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def _evict(folder: Path, most_bytes: int) -> None:
    """Delete the entries that were used longest ago, but never the latest."""
    entries = []
    for entry in os.scandir(folder):
        with suppress(OSError):  # another process may be evicting too
            entries.append((entry.stat().st_mtime_ns, entry.stat().st_size, entry.path))
    kept_bytes = 0
    for rank, (_, size, path) in enumerate(sorted(entries, reverse=True)):
        kept_bytes += size
        if rank and kept_bytes > most_bytes:
            with suppress(OSError):
                Path(path).unlink()


def is_stored(file: File, options: ReadOptions) -> bool:
    """If so, it holds nothing else: a wrapper is never stored, and a carrier only under the hash of its own code."""
    if not options.cache:
        return False
    path = Store(cache_folder(), options.base_address_of(file.id)).path_of(str(file.origin.sha256))
    _mark_used(path)  # so that it is not evicted before it is read
    return os.access(path, os.R_OK)
