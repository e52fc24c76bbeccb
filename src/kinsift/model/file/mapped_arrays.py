"""A large safetensors file's arrays, left in the file. The system reads what is used, and shares it among processes."""

from __future__ import annotations

import mmap
import os
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

_in_use: WeakKeyDictionary[mmap.mmap, tuple[Path, os.stat_result]] = WeakKeyDictionary()


def mapped_arrays(path: Path, tensors: Any) -> dict[str, np.ndarray]:
    """`tensors` is the file as safetensors has opened and checked it: its arrays fill it to the end, without gaps."""
    with path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        _in_use[memory] = path, os.fstat(file.fileno())
    arrays, end = {}, len(memory)
    for name in reversed(tensors.offset_keys()):
        described = tensors.get_slice(name)
        kind, shape = described.get_dtype(), described.get_shape()
        dtype = np.dtype(bool if kind == "BOOL" else f"<{kind[0].lower()}{int(kind[1:]) // 8}")
        end -= dtype.itemsize * int(np.prod(shape))
        arrays[name] = np.ndarray(shape, dtype, memory, end)
    return arrays


def written_over() -> Path | None:
    """A mapped file that has been changed in place since. One that was replaced, as kinsift does, is still whole."""
    for path, then in list(_in_use.values()):
        with suppress(OSError):
            now = path.stat()
            if os.path.samestat(then, now) and (then.st_mtime_ns, then.st_size) != (now.st_mtime_ns, now.st_size):
                return path
    return None
