"""Extracted programs, and what models need of them, kept by content so that no work is done twice."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import platformdirs
import safetensors.numpy

from kinsift._util.atomic import replacing
from kinsift._util.zstd import zstd
from kinsift.errors import SettingError
from kinsift.inputs.extracted import Condenser, Extracted, Summary
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.programs.blindness import ignored_languages
from kinsift.programs.description import Description
from kinsift.programs.program import EXTRACTOR_VERSION, Program

_TEXT_FIELDS = "json"
_DESCRIBED = "description/"
_SUMMARY = "summary/"
_DEFAULT_GIB = 20
_FOLDERS = 256  # one for each first byte of a hash, so each holds about the same
_SWEEPS = 16  # while as much is written to a folder as it may hold
_Decoded = TypeVar("_Decoded")


def encode(program: Program) -> bytes:
    values = {field.name: getattr(program, field.name) for field in fields(program)}
    if description := values.pop("description"):
        values |= {_DESCRIBED + field.name: getattr(description, field.name) for field in fields(description)}
    return _packed(values)


def decode(entry: bytes) -> Program:
    values = _unpacked(entry)
    described = _taken_out(values, _DESCRIBED)
    values.pop("lacks", None)  # extractor 2 stored it
    return Program(**values, description=Description(**described) if described else None)


def encode_condensed(extracted: Extracted) -> bytes:
    summary = {_SUMMARY + name: value for name, value in extracted.summary._asdict().items()}
    return _packed(extracted.sample._asdict() | summary)


def _decode_condensed(entry: bytes, condenser: Condenser) -> Extracted:
    values = _unpacked(entry)
    summary = Summary(**_taken_out(values, _SUMMARY))
    return Extracted(condenser.restored(values), summary)


def _packed(values: dict[str, Any]) -> bytes:
    """Safetensors, with the values that are not arrays as JSON, in a Zstandard frame with a checksum."""
    arrays = {name: np.ascontiguousarray(value) for name, value in values.items() if isinstance(value, np.ndarray)}
    text = json.dumps({name: value for name, value in values.items() if name not in arrays})
    arrays[_TEXT_FIELDS] = np.frombuffer(text.encode(), np.uint8)
    parameter = zstd().CompressionParameter
    options = {parameter.compression_level: 1, parameter.checksum_flag: 1}
    return bytes(zstd().compress(safetensors.numpy.save(arrays), options=options))


def _unpacked(entry: bytes) -> dict[str, Any]:
    values: dict[str, Any] = safetensors.numpy.load(zstd().decompress(entry))
    for name, value in json.loads(values.pop(_TEXT_FIELDS).tobytes()).items():
        values[name] = tuple(value) if isinstance(value, list) else value
    return values


def _taken_out(values: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): values.pop(name) for name in list(values) if name.startswith(prefix)}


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
        if ignored := ignored_languages():
            name += f"-blind-{zlib.crc32(repr(ignored).encode()):x}"
        return self.root / f"programs-{EXTRACTOR_VERSION}/{sha256[:2]}/{name}"

    def get(self, sha256: str) -> Program | None:
        return self._read(sha256, decode)

    def get_condensed(self, name: str, condenser: Condenser) -> Extracted | None:
        """`name` is the program's hash, and then the condenser's fingerprint."""
        return self._read(name, lambda entry: _decode_condensed(entry, condenser))

    def _read(self, name: str, decoded: Callable[[bytes], _Decoded]) -> _Decoded | None:
        path = self.path_of(name)
        _mark_used(path)
        try:
            return decoded(path.read_bytes())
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
