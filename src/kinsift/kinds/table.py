"""Rows of a table."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from kinsift._util.columns import loose_name
from kinsift._util.importing import naming_extras
from kinsift.features.featurizer import Featurizer
from kinsift.inputs.options import ReadOptions
from kinsift.kinds.kind import MOST_PARTS, InputKind, Parts, Probe
from kinsift.openset.numerics.digests import row_digests
from kinsift.openset.recognizer import Vectors
from kinsift.samples import Batch, Origin, is_frame

_LEAKS_SHOWN = 10
_LARGEST_GAP = 3  # in standard deviations, so that no single donor decides which columns are probed


class Tables(InputKind):
    name = "table"

    def featurizer(self) -> Featurizer:
        from kinsift.features.tables import TableFeatures

        return TableFeatures()

    def _default_featurizer(self) -> Featurizer:
        from kinsift.features.tables import TableFeatures

        return TableFeatures(damped=True)

    def reading(self, options: ReadOptions, featurizer: Featurizer) -> ReadOptions:
        return replace(options, columns=featurizer.model_columns)

    def from_json(self, featurizer: Featurizer, origins: list[Origin], values: list[Any]) -> Batch:
        with naming_extras():
            import pandas as pd

        columns = featurizer.input_columns or []
        misfits = {
            at: f"the row has {len(row)} values, but the model takes {len(columns)}"
            for at, row in enumerate(values)
            if isinstance(row, list) and len(row) != len(columns)
        }
        records = [row if isinstance(row, dict) else dict(zip(columns, row, strict=False)) for row in values]
        # A column that a row lacks must not turn into a gap because another row has it.
        for at, record in enumerate(records):
            if absent := [name for name in columns if name not in record]:
                misfits.setdefault(at, f"the row lacks the column {absent[0]!r}: give null for a gap")
        return Batch("table", origins, pd.DataFrame(records, columns=columns)).refusing(misfits)

    def _digests(self, samples: Any) -> np.ndarray:
        if not is_frame(samples):
            return row_digests(samples if isinstance(samples, np.ndarray) else sparse.csr_array(samples))
        from pandas.util import hash_pandas_object

        # A gap elsewhere in a block turns whole numbers into floats.
        numbers = {name: float for name, dtype in samples.dtypes.items() if dtype.kind in "biu"}
        frame = samples.astype(numbers)[sorted(samples.columns, key=lambda name: str(name).casefold())]
        return hash_pandas_object(frame, index=False).to_numpy()

    def warnings_for_evaluation(self, samples: Any, labels: np.ndarray) -> list[str]:
        from kinsift.features.leaks import leaking_columns

        if not (leaks := leaking_columns(samples, labels)):
            return []
        shown = ", ".join(leaks[:_LEAKS_SHOWN]) + (", ..." if len(leaks) > _LEAKS_SHOWN else "")
        return [
            f"{len(leaks)} columns each tell the family almost alone and may leak the label: "
            f"{shown}. Drop any that a new sample would not have."
        ]

    def parts(self, probe: Probe) -> Parts:
        """The input columns in which the row differs most from the donors. A removed one takes a donor's value."""
        features, x, donors = _where_they_differ(probe.x, probe.donors)
        sources = probe.featurizer.sources
        source_names = [sources[feature] if sources else f"x{feature}" for feature in features]
        columns, column_of_feature = np.unique(source_names, return_inverse=True)
        gaps = np.abs(donors - x).clip(max=_LARGEST_GAP).sum(axis=0, dtype=np.float64)
        chosen = np.argsort(-np.bincount(column_of_feature, gaps, len(columns)), kind="stable")[:MOST_PARTS]
        part_of_column = np.full(len(columns), -1)
        part_of_column[chosen] = np.arange(len(chosen))
        varied = np.flatnonzero(part_of_column[column_of_feature] >= 0)
        parts, x, donors = part_of_column[column_of_feature[varied]], x[:, varied], donors[:, varied]

        def vectors(masks: np.ndarray) -> Vectors:
            values = np.where(masks[:, parts], x, donors[probe.rng.integers(len(donors), size=len(masks))])
            return _with_cells(probe.x[np.zeros(len(masks), int)], features[varied], values)

        return Parts("feature", _with_values(columns[chosen].tolist(), probe.sample), vectors, len(features))


def _where_they_differ(x: Vectors, donors: Vectors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The features in which some donor differs from the row `x`, and both's values there."""
    if isinstance(x, np.ndarray) or isinstance(donors, np.ndarray):
        features = np.arange(x.shape[1])
    else:
        features = np.union1d(x.indices, donors.indices)
        x, donors = x[:, features].toarray(), donors[:, features].toarray()
    differs = (donors != x).any(axis=0)
    return features[differs], x[:, differs], donors[:, differs]


def _with_cells(rows: Vectors, features: np.ndarray, values: np.ndarray) -> Vectors:
    """Dense rows are changed in place."""
    if isinstance(rows, np.ndarray):
        rows[:, features] = values
        return rows
    rows.data[np.isin(rows.indices, features)] = 0
    cells = sparse.csr_array(values)
    return rows + sparse.csr_array((cells.data, features[cells.indices], cells.indptr), rows.shape)


def _with_values(names: list[str], row: Any) -> list[str]:
    is_of_frame = "pandas" in sys.modules and isinstance(row, sys.modules["pandas"].Series)
    values = {loose_name(str(name)): value for name, value in row.items()} if is_of_frame else {}
    return [f"{name} = {values[key]}" if (key := loose_name(name)) in values else name for name in names]
