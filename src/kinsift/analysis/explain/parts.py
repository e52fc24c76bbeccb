"""Each kind of sample as parts that can be taken away, for LIME."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from kinsift.model.model import Model
from kinsift.openset.recognizer import Vectors
from kinsift.programs.program import Program

MOST_PARTS = 48
GRID = 6
_DEGREE_CAP = 6


@dataclass(frozen=True)
class Parts:
    kind: str
    names: list[str]
    vectors: Callable[[np.ndarray], Vectors]  # from masks of the parts kept, one row each
    size: int  # what one variant costs to make, in tokens, edges or cells


def parts_of(model: Model, sample: Any, x: Vectors, donors: Vectors, rng: np.random.Generator) -> Parts:
    """`x` is the sample's vector. A table's cells and an image's regions cannot be removed, so `donors` fill in."""
    if model.kind == "table":
        return _cells(model, sample, x, donors, rng)
    if model.kind == "image":
        return _regions(np.asarray(x), np.asarray(donors))
    kind, names, without, size = {"sequence": _calls, "graph": _node_groups, "program": _functions}[model.kind](sample)
    return Parts(kind, names, lambda masks: model.featurizer.transform(list(map(without, masks))), size)


def _cells(model: Model, sample: Any, x: Vectors, donors: Vectors, rng: np.random.Generator) -> Parts:
    repeated = x[np.zeros(donors.shape[0], int)]
    gaps = sparse.csr_array(donors - repeated)
    columns, place = np.unique(gaps.indices, return_inverse=True)
    sources = getattr(model.featurizer, "sources", None)
    names, part = np.unique([sources[c] if sources else f"x{c}" for c in columns], return_inverse=True)
    chosen = np.argsort(-np.bincount(part[place], np.abs(gaps.data).clip(max=3), len(names)), kind="stable")[
        :MOST_PARTS
    ]
    position = np.full(len(names), -1)
    position[chosen] = np.arange(len(chosen))

    def vectors(masks: np.ndarray) -> Vectors:
        change = gaps[rng.integers(gaps.shape[0], size=len(masks))].tocoo()
        kept = np.column_stack([masks, np.ones(len(masks), bool)])
        change.data *= ~kept[change.row, position[part[np.searchsorted(columns, change.col)]]]
        base = x[np.zeros(len(masks), int)]
        return sparse.csr_array(base + change) if sparse.issparse(base) else base + change.toarray()

    values = {str(name).strip().casefold(): value for name, value in sample.items()} if hasattr(sample, "items") else {}
    labels = [
        f"{name} = {values[key]}" if (key := name.strip().casefold()) in values else str(name) for name in names[chosen]
    ]
    return Parts("feature", labels, vectors, len(columns))


def region_grid(height: int, width: int) -> tuple[np.ndarray, list[str]]:
    """Each pixel's region, and the regions' names."""
    rows, columns = (np.array_split(np.arange(size), min(GRID, size)) for size in (height, width))
    regions, names = np.zeros((height, width), int), list[str]()
    for down in rows:
        for across in columns:
            regions[np.ix_(down, across)] = len(names)
            names.append(f"rows {down[0]}-{down[-1]}, columns {across[0]}-{across[-1]}")
    return regions, names


def _regions(x: np.ndarray, donors: np.ndarray) -> Parts:
    regions, names = region_grid(*x.shape[2:])
    filler = np.median(donors, axis=0).astype(x.dtype)
    return Parts("region", names, lambda masks: np.where(masks[:, None, regions], x, filler), x.size)


_Removal = tuple[str, list[str], Callable[[np.ndarray], Any], int]


def _calls(trace: Any) -> _Removal:
    calls = [call for call, _ in Counter(trace).most_common(2 * MOST_PARTS)]
    positions = {call: position for position, call in enumerate(calls)}
    part = np.array([positions.get(call, -1) for call in trace], int)
    return "call", list(map(str, calls)), lambda mask: list(compress(trace, np.append(mask, True)[part])), len(trace)


def _node_groups(graph: Any) -> _Removal:
    adjacency, *features = graph if isinstance(graph, tuple) else (graph,)
    edges = sparse.coo_array(adjacency)
    callers, callees = (
        np.bincount(ends, minlength=edges.shape[0]).clip(max=_DEGREE_CAP) for ends in edges.coords[::-1]
    )
    groups, part = np.unique(np.column_stack([callers, callees]), axis=0, return_inverse=True)
    degrees = [*map(str, range(_DEGREE_CAP)), f"{_DEGREE_CAP} or more"]

    def without(mask: np.ndarray) -> Any:
        kept = mask[part[edges.row]]
        left = sparse.csr_array((edges.data[kept], (edges.row[kept], edges.col[kept])), edges.shape)
        return (left, *features) if features else left

    names = [f"edges out of nodes with {degrees[into]} in and {degrees[out]} out" for into, out in groups]
    return "nodes", names, without, 8 * edges.nnz


def _functions(program: Program) -> _Removal:
    sites = np.bincount(np.append(program.calls[:, 0], program.import_calls[:, 0]), minlength=len(program.addresses))
    busiest = np.argsort(-sites, kind="stable")[:MOST_PARTS]

    def without(mask: np.ndarray) -> Program:
        calls, imports = (s[~np.isin(s[:, 0], busiest[~mask])] for s in (program.calls, program.import_calls))
        return replace(program, calls=calls, import_calls=imports)

    return "function", [f"calls made by {hex(a)}" for a in program.addresses[busiest]], without, len(program.opcodes)
