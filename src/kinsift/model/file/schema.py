"""Between objects and the JSON tree of a model file, in which every object is a tag and arrays stand apart."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import xxhash
from scipy import sparse

from kinsift._util.checked_arrays import CheckedArray, LongArray
from kinsift._util.fields import Layered, saved_fields
from kinsift._util.layered_rows import LayeredRows, Layers
from kinsift.errors import ModelError
from kinsift.model.file.types import class_of, has_settings, name_of

Arrays: TypeAlias = dict[str, Any]  # of `np.ndarray`, and of `CheckedArray` for those that are left in a large file


def checksum(arrays: Mapping[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_64()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def encode(root: Any) -> tuple[Any, Arrays]:
    encoder = Encoder()
    return encoder.encode(root), encoder.arrays


class Encoder:
    """An array is named by its place in the tree, and stored once however often it occurs.

    For an amendment, `in_file` has the file's long arrays. They are then only named, and layers stay apart.
    """

    def __init__(self, in_file: Mapping[str, CheckedArray] | None = None) -> None:
        self.arrays: Arrays = {}
        self.read_in_part: set[str] = set()  # of `arrays`, those that a reader can use where they lie
        self.left_in_file: set[str] = set()
        self._names_in_file = {id(array): name for name, array in (in_file or {}).items()}
        self._names_by_checksum: dict[str, str] = {}

    def encode(self, value: Any, place: tuple[str, ...] = (), in_part: bool = False) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case list() if _are_texts(value):
                return value
            case list():
                return [self.encode(item, (*place, str(at))) for at, item in enumerate(value)]
            case tuple():
                return {"tuple": self.encode(list(value), place)}
            case dict() if all(isinstance(key, str) for key in value):
                return {"dict": {key: self.encode(member, (*place, key)) for key, member in value.items()}}
            case np.ndarray() if value.dtype.kind == "U":
                return {"texts": value.tolist()}
            case CheckedArray() if id(value) in self._names_in_file:
                self.left_in_file.add(name := self._names_in_file[id(value)])
                return {"array": name}
            case np.ndarray() | CheckedArray() if value.dtype.kind in "biuf":
                return {"array": self._store(np.asarray(value, order="C"), place, in_part)}
            case LayeredRows(layers=Layers() as layers) if id(layers.columns) in self._names_in_file:
                strides = np.diff(layers.sources, prepend=0).astype(np.int32)  # nearly all 1, which packs well
                parts = [layers.values, layers.columns, layers.bounds, layers.recent, strides]
                return {"layers": self.encode(parts, (*place, "layers"))}
            case sparse.csr_array():
                entries = enumerate([value.data, value.indices])
                parts = [self.encode(part, (*place, str(at)), in_part) for at, part in entries]
                return {"sparse": [*parts, self.encode(value.indptr, (*place, "2"))], "shape": list(value.shape)}
            case Layered() if not self._names_in_file:
                value = value.folded()
        return self._object(value, place, in_part)

    def _store(self, array: np.ndarray, place: tuple[str, ...], in_part: bool) -> str:
        content = checksum({"": array})
        if content not in self._names_by_checksum:
            name = "/".join(place)
            # A user's column names can make two places spell alike, or hold what safetensors refuses.
            is_taken = name in self.arrays or name in self._names_in_file.values()
            if is_taken or not name.isprintable() or len(place) < 2:
                name = f"arrays/{content}"
            self._names_by_checksum[content] = name
            self.arrays[name] = array
        if in_part and array.size:
            self.read_in_part.add(self._names_by_checksum[content])
        return self._names_by_checksum[content]

    def _object(self, value: Any, place: tuple[str, ...], in_part: bool) -> dict[str, Any]:
        name = name_of(type(value))
        fields = saved_fields(value)
        members = {
            key: self.encode(getattr(value, field.name), (*place, key), field.metadata.get("read_in_part", in_part))
            for key, field in fields.items()
        }
        if not has_settings(name):
            return {"type": name, **members}
        settings = {key: member for key, member in members.items() if fields[key].init}
        state = {key: member for key, member in members.items() if not fields[key].init}
        return {"type": name, "settings": settings, "state": state}


def _are_texts(items: list[Any]) -> bool:
    """Such a list has an entry for each sample, which is too many to visit."""
    return set(map(type, items)) == {str}


def decode(node: Any, arrays: Arrays) -> Any:
    match node:
        case list():
            return node if _are_texts(node) else [decode(item, arrays) for item in node]
        case {"type": str(name)}:
            members = node["settings"] | node["state"] if has_settings(name) else node
            return _rebuild(name, {key: decode(member, arrays) for key, member in members.items() if key != "type"})
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"dict": entries}:
            return {key: decode(entry, arrays) for key, entry in entries.items()}
        case {"texts": texts}:
            return np.array(texts, dtype=str)
        case {"array": name}:
            return arrays[name]
        case {"sparse": parts, "shape": shape}:
            return _matrix(*decode(parts, arrays), shape=tuple(shape))
        case {"layers": parts}:
            values, columns, bounds, recent, strides = decode(parts, arrays)
            return _layered(Layers(values, columns, bounds, recent, np.cumsum(strides, dtype=np.int64)))
        case dict():
            raise ModelError("the model is damaged: it holds an unknown tag")
    return node


def _matrix(values: LongArray, columns: LongArray, bounds: LongArray, *, shape: tuple[int, ...]) -> sparse.csr_array:
    if isinstance(columns, CheckedArray):
        no_rows = sparse.csr_array((values[:0], columns[:0], [0]), (0, shape[1]))
        return _layered(Layers(values, columns, bounds[:], no_rows, np.arange(shape[0])))
    matrix = sparse.csr_array((values[:], columns, bounds[:]), shape=shape)
    matrix.check_format()  # SciPy's native code trusts the indices
    return matrix


def _layered(layers: Layers) -> LayeredRows:
    is_ascending = (np.diff(layers.bounds, prepend=0) >= 0).all()
    if not (is_ascending and layers.bounds[-1] == len(layers.columns) == len(layers.values)):
        raise ValueError("the rows do not fit their entries")
    if layers.sources.min(initial=0) < 0:
        raise ValueError("a row has no source")
    return LayeredRows.of(layers)


def _rebuild(name: str, values: dict[str, Any]) -> Any:
    """Fill in a dataclass without running any of its code. No saved field falls back on today's default."""
    cls = class_of(name)
    fields = saved_fields(cls)
    if odd := sorted(values.keys() ^ fields.keys()):
        raise ModelError(f"the model's {name} does not match this installation's, in: {', '.join(odd)}")
    instance = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field not in fields.values():
            start = field.default if field.default_factory is dataclasses.MISSING else field.default_factory()
            object.__setattr__(instance, field.name, start)
    for key, field in fields.items():
        object.__setattr__(instance, field.name, values[key])
    return instance
