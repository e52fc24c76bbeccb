"""Extracted programs as records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from kinsift._util.arrays import distinct_pairs
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.programs.program import Program
from kinsift.samples import Batch

COLUMNS = ("id", "sha256", "format", "architecture", "functions", "imports", "strings", "opaque", "error", "made_of")
TABLE_COLUMNS = ("format", "architecture", "functions", "imports", "strings", "made_of", "id", "opaque", "error")


def program_records(batches: Iterable[Batch], *, whole: bool) -> Iterator[dict[str, Any]]:
    """One record per file. Unless `whole`, functions, imports and strings are only counted."""
    featurizer = ProgramTokens()
    for batch in batches:
        for origin, program in zip(batch.origins, batch.samples or (), strict=True):
            attribution = featurizer.attribute(program)
            composition = {} if program.opaque else attribution.composition()
            yield {
                "id": origin.id,
                "sha256": origin.sha256,
                "format": program.format,
                "architecture": program.architecture,
                "functions": _functions(program, attribution.own_functions) if whole else len(program.addresses),
                "imports": program.imports if whole else len(program.imports),
                "strings": program.strings if whole else len(program.strings),
                "opaque": program.opaque,
                "error": None,
                "made_of": composition if whole else describe_composition(composition),
            }
        for failure in batch.failures:
            origin, error = failure.origin, None if failure.verdict == "container" else failure.reason
            known = {"id": origin.id, "sha256": origin.sha256, "format": origin.type, "error": error}
            empty: dict[str, Any] = {"functions": [], "imports": [], "strings": []} if whole else {}
            yield dict.fromkeys(COLUMNS) | empty | known


def describe_composition(shares: Mapping[str, float]) -> str | None:
    """Such as "71% Go runtime, 18% libraries, 11% own code"."""
    parts = [f"{'under 1%' if 0 < share < 0.005 else f'{share:.0%}'} {name}" for name, share in shares.items()]
    return ", ".join(parts) or None


def _functions(program: Program, own: np.ndarray) -> list[dict[str, Any]]:
    addresses = program.addresses.tolist()
    calls = _targets(program.calls, addresses, len(addresses))
    import_calls = _targets(program.import_calls, list(program.imports), len(addresses))
    return [
        {"address": address, "instructions": size, "calls": callees, "import_calls": imports, "own": is_own}
        for address, size, callees, imports, is_own in zip(
            addresses, np.diff(program.bounds).tolist(), calls, import_calls, own.tolist(), strict=True
        )
    ]


def _targets(sites: np.ndarray, names: list[Any], count: int) -> list[list[Any]]:
    """For each function, the distinct things that it calls."""
    callers, called = distinct_pairs(*sites.T).T
    targets = [names[target] for target in called.tolist()]
    bounds = np.searchsorted(callers, np.arange(count + 1)).tolist()
    return [targets[start:end] for start, end in pairwise(bounds)]
