"""Extracted programs as records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from kinsift._util.arrays import distinct_pairs
from kinsift.programs.program import Program
from kinsift.samples import Batch

COLUMNS = ("id", "sha256", "format", "architecture", "functions", "imports", "strings", "opaque", "error")
TABLE_COLUMNS = ("format", "architecture", "functions", "imports", "strings", "id", "opaque", "error")


def program_records(batches: Iterable[Batch], *, whole: bool) -> Iterator[dict[str, Any]]:
    """One record per file. Unless `whole`, functions, imports and strings are only counted."""
    for batch in batches:
        for origin, program in zip(batch.origins, batch.samples or (), strict=True):
            yield {
                "id": origin.id,
                "sha256": origin.sha256,
                "format": program.format,
                "architecture": program.architecture,
                "functions": _functions(program) if whole else len(program.addresses),
                "imports": program.imports if whole else len(program.imports),
                "strings": program.strings if whole else len(program.strings),
                "opaque": program.opaque,
                "error": None,
            }
        for failure in batch.failures:
            known = {"id": failure.origin.id, "sha256": failure.origin.sha256, "error": failure.reason}
            empty: dict[str, Any] = {"functions": [], "imports": [], "strings": []} if whole else {}
            yield dict.fromkeys(COLUMNS) | empty | known


def _functions(program: Program) -> list[dict[str, Any]]:
    addresses = program.addresses.tolist()
    calls = _targets(program.calls, addresses, len(addresses))
    import_calls = _targets(program.import_calls, list(program.imports), len(addresses))
    return [
        {"address": address, "instructions": size, "calls": callees, "import_calls": imports}
        for address, size, callees, imports in zip(
            addresses, np.diff(program.bounds).tolist(), calls, import_calls, strict=True
        )
    ]


def _targets(sites: np.ndarray, names: list[Any], count: int) -> list[list[Any]]:
    """For each function, the distinct things that it calls."""
    callers, called = distinct_pairs(*sites.T).T
    targets = [names[target] for target in called.tolist()]
    bounds = np.searchsorted(callers, np.arange(count + 1)).tolist()
    return [targets[start:end] for start, end in pairwise(bounds)]
