"""Between objects and the JSON tree of a model file, in which every object is a tag and arrays stand apart."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
import xxhash
from scipy import sparse

from kinsift._util.fields import saved_fields
from kinsift.errors import ModelError
from kinsift.model.file.types import class_of, has_settings, name_of

Arrays: TypeAlias = dict[str, np.ndarray]


def checksum(arrays: Mapping[str, np.ndarray]) -> str:
    digest = xxhash.xxh3_64()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def encode(root: Any) -> tuple[Any, Arrays]:
    """The tree and its arrays. An array is named by its place in the tree, and stored once however often it occurs."""
    encoder = _Encoder()
    return encoder.encode(root, ()), encoder.arrays


class _Encoder:
    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._names_by_checksum: dict[str, str] = {}

    def encode(self, value: Any, place: tuple[str, ...]) -> Any:
        match value:
            case np.generic():
                return value.item()
            case None | bool() | int() | float() | str():
                return value
            case list():
                return [self.encode(item, (*place, str(at))) for at, item in enumerate(value)]
            case tuple():
                return {"tuple": self.encode(list(value), place)}
            case dict() if all(isinstance(key, str) for key in value):
                return {"dict": self._members(value, place)}
            case np.ndarray() if value.dtype.kind == "U":
                return {"texts": value.tolist()}
            case np.ndarray() if value.dtype.kind in "biuf":
                return {"array": self._store(np.asarray(value, order="C"), place)}
            case sparse.csr_array():
                parts = [value.data, value.indices, value.indptr]
                return {"sparse": self.encode(parts, place), "shape": list(value.shape)}
        return self._object(value, place)

    def _members(self, members: Mapping[str, Any], place: tuple[str, ...]) -> dict[str, Any]:
        return {key: self.encode(member, (*place, key)) for key, member in members.items()}

    def _store(self, array: np.ndarray, place: tuple[str, ...]) -> str:
        content = checksum({"": array})
        if content not in self._names_by_checksum:
            name = "/".join(place)
            # A user's column names can make two places spell alike, or hold what safetensors refuses.
            if name in self.arrays or not name.isprintable() or len(place) < 2:
                name = f"arrays/{content}"
            self._names_by_checksum[content] = name
            self.arrays[name] = array
        return self._names_by_checksum[content]

    def _object(self, value: Any, place: tuple[str, ...]) -> dict[str, Any]:
        name = name_of(type(value))
        fields = saved_fields(value)
        members = self._members({key: getattr(value, field.name) for key, field in fields.items()}, place)
        if not has_settings(name):
            return {"type": name, **members}
        settings = {key: member for key, member in members.items() if fields[key].init}
        state = {key: member for key, member in members.items() if not fields[key].init}
        return {"type": name, "settings": settings, "state": state}


def decode(node: Any, arrays: Arrays) -> Any:
    match node:
        case list():
            return [decode(item, arrays) for item in node]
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
            matrix = sparse.csr_array(tuple(decode(parts, arrays)), shape=tuple(shape))
            matrix.check_format()  # SciPy's native code trusts the indices
            return matrix
        case dict():
            raise ModelError("the model is damaged: it holds an unknown tag")
    return node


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
