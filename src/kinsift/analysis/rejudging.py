"""Showing remembered samples as today's model judges them, without writing to their collection."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import replace

from kinsift.analysis.collection.collection import BYTES_AT_ONCE, ROWS_AT_ONCE, Collection, Remembered, within_weight
from kinsift.analysis.collection.database import LIST, listed
from kinsift.analysis.rescan import judged_again
from kinsift.model.verdicts import Verdict


def latest_samples(collection: Collection, most: int = ROWS_AT_ONCE) -> list[int]:
    """As many as are judged in seconds. A large collection takes minutes."""
    sql = "SELECT number, weight FROM samples WHERE featurizer = ? ORDER BY number DESC LIMIT ?"
    return within_weight(collection.database.query(sql, collection.featurizer, most), BYTES_AT_ONCE)


class Rejudging:
    """For one collection's file. Each sample is judged once by each model. Safe to call from many threads."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._model: str | None = None
        self._judged: dict[tuple[str, str], Verdict] = {}  # by key and name

    def of(self, collection: Collection, numbers: Iterable[int]) -> dict[int, Remembered]:
        """By number, those of the samples that another model judged last."""
        sql = f"SELECT number FROM samples WHERE number IN {LIST} AND featurizer = ? AND model != ?"
        outdated = collection.database.column(sql, listed(numbers), collection.featurizer, collection.model_digest)
        stored = collection.samples(outdated)
        with self._turn:
            if self._model != collection.model_digest:
                self._model, self._judged = collection.model_digest, {}
            for samples, x in collection.in_parts(
                [each.number for each in stored if _identity(each) not in self._judged]
            ):
                self._judged.update(zip(map(_identity, samples), judged_again(collection, samples, x), strict=True))
            verdicts = [(each, verdict) for each in stored if (verdict := self._judged.get(_identity(each)))]
        return {each.number: _with_verdict(each, verdict, collection.model_digest) for each, verdict in verdicts}


def _identity(sample: Remembered) -> tuple[str, str]:
    return sample.key, sample.verdict.id


def _with_verdict(sample: Remembered, verdict: Verdict, model: str) -> Remembered:
    cluster = sample.cluster if verdict.verdict == "unknown" else None
    return replace(sample, verdict=verdict, cluster=cluster, model=model)
