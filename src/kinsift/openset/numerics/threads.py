"""Runs compiled code, which releases the interpreter lock, on every core."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

from kinsift.openset.numerics.blas import one_blas_thread

Item = TypeVar("Item")
Result = TypeVar("Result")


def _threads() -> int:
    return numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]


def even_slices(count: int, most: int) -> list[slice]:
    """Of at most `most` rows each, and so many that every thread has the same work."""
    parts = -(-count // most)
    worth_a_thread = count * 8 // most  # slices of at least an eighth of `most`
    parts = min(parts + -parts % _threads(), max(parts, worth_a_thread))
    return [slice(count * part // parts, count * (part + 1) // parts) for part in range(parts)]


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Results in order. The variable NUMBA_NUM_THREADS limits the threads."""
    threads = min(len(items), _threads())
    if threads <= 1:
        return list(map(function, items))
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))
