"""The packages of Go's standard library. A program's build information names its other libraries."""

from __future__ import annotations

from kinsift.kinship.common.names.library import Library

_STANDARD = """
    archive bufio bytes cmp compress container context crypto database debug embed encoding errors expvar flag fmt go
    hash html image index internal io iter log maps math mime net os path plugin reflect regexp runtime simd slices
    sort strconv strings structs sync syscall testing text time type unicode unique unsafe uuid vendor weak
"""
_STANDARD_ROOTS = frozenset(_STANDARD.split())


def library_of(package: str) -> Library | None:
    return Library("Go runtime", is_runtime=True) if package.partition("/")[0] in _STANDARD_ROOTS else None
