"""Finds the rows of a table that lie far beyond all known rows in some column.

The features shrink large values, so each column is measured in its own units again.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from kinsift.features.column_scales import CHUNK_CELLS, ColumnScales
from kinsift.features.far_rows import FarRows

Rows: TypeAlias = np.ndarray | sparse.csr_array

# In standard deviations beyond a column's range. A normal sample's extremes lie about 4 out, and get the least
# allowance. The longer a tail, the larger the next record.
NEAR, LEAST_ALLOWANCE, MOST_ALLOWANCE = 5, 6, 20
ALLOWANCE_PER_TAIL = 1.5
GROWTH = 0.25  # of a far row's score. It is slow, so that a known row that is far ranks below most strangers
FOLDS, ENOUGH_HELD_OUT = 5, 1000


class _Spread(NamedTuple):
    """Of some columns, in their own units."""

    mean: np.ndarray
    deviation: np.ndarray


class ColumnRanges:
    """Where the columns of some scaled rows end. Columns past those of `scales` are flags, and are left out."""

    def __init__(self, x: Rows, scales: ColumnScales) -> None:
        self.x, self.scales, self.width = x, scales, len(scales.knee)
        ends = x.min(axis=0), x.max(axis=0)
        self.low, self.high = ((end.toarray() if sparse.issparse(end) else end).ravel()[: self.width] for end in ends)
        self._spreads = np.full((2, self.width), np.nan)  # filled in for the columns that some row has left

    def remoteness(self, x: Rows) -> np.ndarray:
        """Of each row's farthest cell: log(excess / NEAR) / log(allowance / NEAR). It passes 1 at the allowance."""
        remoteness = np.zeros(x.shape[0])
        rows, columns, scaled = self._cells_outside(x)
        if not len(rows):
            return remoteness
        low, high = self.low[columns], self.high[columns]
        values, ends = (self.scales.unscale(each, columns) for each in (scaled, scaled.clip(low, high)))

        # A constant column shows no spread and no tail, so its own size stands in, with the widest allowance.
        unit, allowance = np.maximum(np.abs(ends), 1), np.full(len(rows), float(MOST_ALLOWANCE))
        varies = low < high
        mean, unit[varies] = self._spread(columns[varies])
        tail = np.abs(ends[varies] - mean) / unit[varies]
        allowance[varies] = np.clip(ALLOWANCE_PER_TAIL * tail, LEAST_ALLOWANCE, MOST_ALLOWANCE)

        log_excess = np.log(np.maximum(np.abs(values - ends), NEAR * unit)) - np.log(NEAR * unit)
        np.maximum.at(remoteness, rows, log_excess / np.log(allowance / NEAR))
        return remoteness

    def _cells_outside(self, x: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Their rows, columns and values."""
        if isinstance(x, np.ndarray):
            numbers = x[:, : self.width]
            rows, columns = np.divmod(np.flatnonzero((numbers < self.low) | (numbers > self.high)), self.width)
            return rows, columns, numbers[rows, columns]
        cells = x.tocoo()
        outside = (cells.data < self.low[cells.col]) | (cells.data > self.high[cells.col])
        return cells.row[outside], cells.col[outside], cells.data[outside]

    def _spread(self, columns: np.ndarray) -> _Spread:
        missing = np.unique(columns[np.isnan(self._spreads[1, columns])])
        step = max(1, CHUNK_CELLS // self.x.shape[0]) if isinstance(self.x, np.ndarray) else self.width
        for start in range(0, len(missing), step):
            part = missing[start : start + step]
            self._spreads[:, part] = self._measured(part)
        return _Spread(*self._spreads[:, columns])

    def _measured(self, columns: np.ndarray) -> _Spread:
        ends = np.abs([self.scales.unscale(end[columns], columns) for end in (self.low, self.high)])
        size = np.maximum(ends.max(axis=0), np.finfo(float).tiny)  # so that squares cannot overflow
        if isinstance(self.x, np.ndarray):
            values = self.scales.unscale(self.x.take(columns, axis=1), columns) / size
            mean, variance = values.mean(axis=0), values.var(axis=0)
        else:
            cells = self.x[:, columns].tocoo()
            values = self.scales.unscale(cells.data, columns[cells.col]) / size[cells.col]
            mean, mean_square = (
                np.bincount(cells.col, each, len(columns)) / cells.shape[0] for each in (values, values**2)
            )
            variance = mean_square - mean**2
        return _Spread(mean * size, np.sqrt(np.maximum(variance, np.finfo(float).eps ** 2)) * size)


class FarColumns(FarRows):
    """Where tails are so heavy that too many known rows would be far, the allowances grow: those of long tails most."""

    def __init__(self, x: Rows, digests: np.ndarray, scales: ColumnScales, false_unknown_rate: float) -> None:
        super().__init__(digests, false_unknown_rate)
        self.ranges = ColumnRanges(x, scales)

    def overshoot(self, x: Rows) -> np.ndarray:
        remoteness = self.ranges.remoteness(x)
        if (remoteness <= 1).all():
            return np.zeros(len(remoteness))
        return GROWTH * np.log(np.maximum(remoteness / self.limit, 1))

    @cached_property
    def limit(self) -> float:
        """The remoteness past which a row is far, from rows that are held out with their duplicates."""
        x, distinct, held_out = self.ranges.x, self.distinct, np.zeros(0)
        fold_of = self.digests % FOLDS
        for fold in range(FOLDS):
            learned, held = np.flatnonzero(fold_of != fold), distinct[fold_of[distinct] == fold]
            if len(learned) and len(held) and len(held_out) < ENOUGH_HELD_OUT:
                held_out = np.append(held_out, ColumnRanges(x[learned], self.ranges.scales).remoteness(x[held]))
        return self.seldom_passed(held_out, 1)
