"""Columns that give the family away."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from kinsift.samples import is_frame, take_rows

LEAK_AGREEMENT = 0.9
_MOST_ROWS = 5000
_FEWEST_ROWS = 12


def leaking_columns(table: Any, families: np.ndarray) -> list[str]:
    """Columns along which nearly every sample has one of its own family beside it.

    That holds for a coded or spelled-out label, and for a row number or time where families came one after another.
    """
    # The shuffle also breaks ties, which would otherwise keep the order of a table sorted by family.
    rows = np.random.default_rng(0).permutation(len(families))[:_MOST_ROWS]
    rows = rows[np.bincount(families[rows])[families[rows]] > 1]
    families = families[rows]
    sizes = np.bincount(families)
    if len(rows) < _FEWEST_ROWS or np.count_nonzero(sizes) < 2:
        return []
    # Each family counts alike, and only its first sample along the column may follow a stranger.
    weights = 1 / np.maximum(sizes - 1, 1) / np.count_nonzero(sizes)
    leaks = []
    for name, values in _columns(take_rows(table, rows)):
        ordered = families[np.argsort(values, kind="stable")]
        if weights[ordered[1:][ordered[1:] == ordered[:-1]]].sum() >= LEAK_AGREEMENT:
            leaks.append(name)
    return leaks


def _columns(table: Any) -> Iterator[tuple[str, np.ndarray]]:
    if is_frame(table):
        for name, column in table.items():
            yield str(name), (column if column.dtype.kind in "biufmM" else column.astype(str)).factorize(sort=True)[0]
    elif sparse.issparse(table):
        table = sparse.csc_array(table)
        for position in np.flatnonzero(np.diff(table.indptr) > table.shape[0] / 10):
            yield f"x{position}", table[:, [position]].toarray().ravel()
    else:
        yield from ((f"x{position}", column) for position, column in enumerate(table.T))
