"""Exact distances between chosen rows.

They are not left to BLAS, whose rounding, and with it the choice of neighbours, changes with the batch.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import overload

MANHATTAN, SQUARED, MISMATCHES = range(3)
BLOCK = 8  # rows that meet a query at once: their sums are independent, so the processor overlaps them
_REGISTER_BYTES = 32


def padded(rows: np.ndarray) -> np.ndarray:
    """With zeros, up to whole vector registers: on a narrow table, the odd columns would cost more than the rest."""
    missing = -rows.shape[1] % (_REGISTER_BYTES // rows.itemsize)
    if not missing:
        return np.ascontiguousarray(rows)
    return np.concatenate([rows, np.zeros((len(rows), missing), rows.dtype)], axis=1)


def measure(queries: Any, asking: Any, rows: Any, asked: Any, metric: int, out: Any) -> None:
    """Set `out[i, j]` to the distance from `queries[asking[i]]` to `rows[asked[j]]`. For compiled code only.

    `asked` comes in whole blocks. Floats are compared by `metric`, and unsigned integers by their mismatches.
    """
    raise NotImplementedError


@overload(measure, jit_options={"fastmath": True})
def _measure_for(queries: Any, asking: Any, rows: Any, asked: Any, metric: Any, out: Any) -> Any:
    def floats(queries: Any, asking: Any, rows: Any, asked: Any, metric: Any, out: Any) -> None:
        if metric == MANHATTAN:
            _sum_up(_add_absolute, np.float32(0), queries, asking, rows, asked, out)
        else:
            _sum_up(_add_square, np.float32(0), queries, asking, rows, asked, out)

    def integers(queries: Any, asking: Any, rows: Any, asked: Any, metric: Any, out: Any) -> None:
        _sum_up(_add_mismatch, rows.dtype.type(0), queries, asking, rows, asked, out)

    return integers if isinstance(rows.dtype, types.Integer) else floats


@njit(inline="always")
def _add_absolute(total: Any, first: Any, second: Any) -> Any:
    return total + abs(first - second)


@njit(inline="always")
def _add_square(total: Any, first: Any, second: Any) -> Any:
    return total + (first - second) * (first - second)


@njit(inline="always")
def _add_mismatch(total: Any, first: Any, second: Any) -> Any:
    return type(first)(total + (first != second))  # kept narrow, so that a register holds many


@njit(inline="always")
def _sum_up(add: Any, zero: Any, queries: Any, asking: Any, rows: Any, asked: Any, out: Any) -> None:
    for j in range(0, len(asked), BLOCK):
        r0, r1, r2, r3 = asked[j], asked[j + 1], asked[j + 2], asked[j + 3]
        r4, r5, r6, r7 = asked[j + 4], asked[j + 5], asked[j + 6], asked[j + 7]
        for i in range(len(asking)):
            query = asking[i]
            a = b = c = d = e = f = g = h = zero
            for k in range(rows.shape[1]):
                value = queries[query, k]
                a, b = add(a, value, rows[r0, k]), add(b, value, rows[r1, k])
                c, d = add(c, value, rows[r2, k]), add(d, value, rows[r3, k])
                e, f = add(e, value, rows[r4, k]), add(f, value, rows[r5, k])
                g, h = add(g, value, rows[r6, k]), add(h, value, rows[r7, k])
            out[i, j], out[i, j + 1], out[i, j + 2], out[i, j + 3] = a, b, c, d
            out[i, j + 4], out[i, j + 5], out[i, j + 6], out[i, j + 7] = e, f, g, h
