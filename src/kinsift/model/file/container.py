"""One data-only file for a tree of dataclasses: safetensors for the arrays, JSON for the rest."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import xxhash
from scipy import sparse

from kinsift._util.atomic import replacing
from kinsift.model.file.mapped_arrays import mapped_arrays, written_over

FORMAT_VERSION = 1
_HEADER_KEY = "kinsift"
_TREE = "tree"
_LARGE_BYTES = 256 << 20
_SAVED_PACKAGES = ("kinsift.features.", "kinsift.openset.", "kinsift.triage.")


class ModelError(ValueError):
    """A model cannot be opened, or cannot do what was asked."""


def write(root: Any, path: Path) -> None:
    encoder = _Encoder()
    tree = json.dumps(encoder.encode(root), separators=(",", ":"))
    arrays = encoder.arrays | {_TREE: np.frombuffer(tree.encode(), np.uint8)}
    # One key only: safetensors writes several in a random order.
    header = {_HEADER_KEY: json.dumps({"format": FORMAT_VERSION, "checksum": _checksum(arrays)})}
    with replacing(path) as partial:
        mode = partial.stat().st_mode
        try:
            safetensors.numpy.save_file(arrays, partial, header)
        except safetensors.SafetensorError as error:
            raise ModelError(f"cannot write {path}: {error}") from error
        partial.chmod(mode)  # safetensors puts a private file of its own in its place


def check_destination(path: Path) -> None:
    """Refuse, before any long work, a place where no model can go, or where it would destroy another kind of file."""
    if not path.parent.is_dir():
        raise ModelError(f"cannot write {path}: there is no folder {path.parent}")
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.is_file():
        with path.open("rb") as file:
            if f'"{_HEADER_KEY}"'.encode() in file.read(64):
                return
    raise ModelError(f"{path} exists and is not a kinsift model: choose another name")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep other writers of this model waiting. The system frees the lock of a process that is killed."""
    from filelock import FileLock

    path = path.resolve()
    with FileLock(path.with_name(f".{path.name}.lock")):
        yield


def read(path: Path, *, in_place: bool = False) -> Any:
    """With `in_place`, a large file is not copied to memory. Its user must then call `check_unchanged`."""
    if not path.is_file():
        raise ModelError(f"{path} is not a model file" if path.exists() else f"there is no model at {path}")
    try:
        with safetensors.safe_open(path, "numpy", backend="pread") as file:
            if _HEADER_KEY not in (file.metadata() or {}):
                raise ModelError(f"{path} is not a kinsift model")
            header = json.loads(file.metadata()[_HEADER_KEY])
            if header["format"] > FORMAT_VERSION:
                raise ModelError(f"{path} has format {header['format']}, newer than this kinsift reads: upgrade it")
            if in_place and path.stat().st_size > _LARGE_BYTES:
                arrays = mapped_arrays(path, file)
            else:
                arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
        if _checksum(arrays) != header["checksum"]:
            raise ModelError(f"{path} is damaged: its checksum does not match")
        return _decode(json.loads(arrays[_TREE].tobytes()), arrays)
    except ModelError:
        raise
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise ModelError(f"{path} is damaged or is not a kinsift model") from error


def check_unchanged() -> None:
    if path := written_over():
        raise ModelError(f"{path} was written over while it was in use: run the command again")


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_64()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def _saved_fields(kind: Any) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(kind) if field.metadata.get("saved", True)]


class _Encoder:
    """Turns a value into JSON in which every object is a tag. An array that occurs twice is stored once."""

    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.encode(item) for item in value]
            case tuple():
                return {"tuple": self.encode(list(value))}
            case dict() if all(isinstance(key, str) for key in value):
                return {"dict": {key: self.encode(item) for key, item in value.items()}}
            case np.ndarray() if value.dtype.kind == "U":
                return {"texts": value.tolist()}
            case np.ndarray() if value.dtype.kind in "biuf":
                array = np.asarray(value, order="C")
                name = _checksum({"": array})
                self.arrays[name] = array
                return {"array": name}
            case sparse.csr_array():
                return {"sparse": self.encode([value.data, value.indices, value.indptr]), "shape": list(value.shape)}
            case _ if dataclasses.is_dataclass(value) and type(value).__module__.startswith(_SAVED_PACKAGES):
                fields = {field.name: self.encode(getattr(value, field.name)) for field in _saved_fields(value)}
                return {"class": f"{type(value).__module__}:{type(value).__name__}", "fields": fields}
        raise ModelError(f"a model file holds data only, and cannot hold a {type(value).__name__}")


def _decode(node: Any, arrays: dict[str, np.ndarray]) -> Any:
    match node:
        case list():
            return [_decode(item, arrays) for item in node]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": items}:
            return {key: _decode(item, arrays) for key, item in items.items()}
        case {"texts": texts}:
            return np.array(texts, dtype=str)
        case {"array": name}:
            return arrays[name]
        case {"sparse": parts, "shape": shape}:
            matrix = sparse.csr_array(tuple(_decode(parts, arrays)), shape=tuple(shape))
            matrix.check_format()  # SciPy's native code trusts the indices
            return matrix
        case {"class": str(name), "fields": dict(fields)}:
            return _rebuild(name, {key: _decode(item, arrays) for key, item in fields.items()})
        case dict():
            raise ValueError("unknown tag")
    return node


def _rebuild(name: str, values: dict[str, Any]) -> Any:
    """Fill in one of kinsift's dataclasses without running any of its code. A field the file lacks gets its default."""
    module, _, class_name = name.partition(":")
    if not module.startswith(_SAVED_PACKAGES):
        raise ValueError("foreign class")
    try:
        kind = getattr(import_module(module), class_name)
    except (ImportError, AttributeError) as error:
        raise ModelError(f"the model needs {name!r}, which this installation lacks: {error}") from error
    if kind.__module__ != module:
        raise ValueError("foreign class")
    if not values.keys() <= {field.name for field in _saved_fields(kind)}:
        raise ModelError("the model was written by a newer kinsift: upgrade it")
    instance = object.__new__(kind)
    for field in dataclasses.fields(kind):
        if field.name in values:
            object.__setattr__(instance, field.name, values[field.name])
        elif field.default_factory is not dataclasses.MISSING:
            object.__setattr__(instance, field.name, field.default_factory())
        elif field.default is not dataclasses.MISSING:
            object.__setattr__(instance, field.name, field.default)
        elif field.init:
            raise ValueError("missing field")
    return instance
