"""Whose each method of a .NET assembly is, and what it is called."""

from __future__ import annotations

from collections.abc import Collection
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinsift.programs.bytecode.metadata import Metadata
from kinsift.programs.bytecode.names import function_name, within
from kinsift.programs.library_names import library_names
from kinsift.programs.program import Provenance

# Visual Basic and the project templates put the same generated code under every project's own namespace.
_GENERATED_NAMESPACES = (".My", ".My.Resources", ".Properties")
_GENERATED_TYPES = {"MyApplication", "MyComputer", "MyProject", "MySettings", "MySettingsProperty"}
_GENERATED_TYPES |= {"Resources", "Settings", "InternalXmlHelper"}
_DEEPEST_NESTING = 16


class Labels(NamedTuple):
    names: tuple[str, ...]
    packages: tuple[str, ...]
    provenance: NDArray[np.uint8]


def label_methods(metadata: Metadata, rows: NDArray, own_names: Collection[str]) -> Labels:
    """`rows` count from 0 in the table of methods. `own_names` are those of the assembly and its module."""
    types = metadata.tables["TypeDef"][:, 1:3].tolist()
    enclosing = dict(metadata.tables["NestedClass"].tolist())
    lower_names = {name.lower() for name in own_names}

    @cache
    def describe(row: int) -> tuple[list[str], str, int]:
        path: list[str] = []
        namespace = ""
        while 0 < row <= len(types) and len(path) < _DEEPEST_NESTING:
            name, namespace = map(metadata.name, types[row - 1])
            path.append(name)
            row = enclosing.get(row, 0)
        path = path[::-1] or [""]
        return path, namespace, _provenance(namespace, path[0], own_names)

    owners = list(map(describe, metadata.method_owners()[rows].tolist()))
    methods = map(metadata.name, metadata.tables["MethodDef"][rows, 3].tolist())
    return Labels(
        tuple(function_name(path, method, lower_names) for (path, _, _), method in zip(owners, methods, strict=True)),
        tuple(namespace for _, namespace, _ in owners),
        np.array([provenance for _, _, provenance in owners], np.uint8),
    )


def _provenance(namespace: str, outer_type: str, own_names: Collection[str]) -> int:
    if outer_type.startswith("<PrivateImplementationDetails>"):
        return Provenance.RUNTIME
    if outer_type in _GENERATED_TYPES and f".{namespace}".endswith(_GENERATED_NAMESPACES):
        return Provenance.RUNTIME
    if within(namespace, own_names):
        return Provenance.OWN
    return library_names().whose(".NET", namespace)
