"""What the members said of the rows that a trial held out, kept until their weights are known."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from kinsift.openset.methods.defaults.vectors.scorer import MemberScores, Scorer, Scoring, cascade, joined, recognition
from kinsift.openset.methods.defaults.vectors.screen import Band, Screen
from kinsift.openset.methods.defaults.vectors.settings import Settings
from kinsift.openset.recognizer import Recognition


class Scored(NamedTuple):
    """Rows that ensembles scored without having learned them."""

    rows: np.ndarray
    chunks: list[MemberScores]
    quick_chunks: list[MemberScores]  # empty where there is no screen

    @classmethod
    def of(cls, scorer: Scorer, rows: np.ndarray, screen: Screen | None) -> Scored:
        if not len(rows):
            return cls(rows, [], [])
        x = scorer.ensemble.x[rows]
        if screen is None:
            return cls(rows, scorer.in_chunks(x, scorer.full_scores), [])
        both = scorer.in_chunks(
            x, lambda views: (scorer.full_scores(views, screen), scorer.quick_scores(views, screen))
        )
        return cls(rows, [full for full, _ in both], [quick for _, quick in both])

    @classmethod
    def joined(cls, parts: list[Scored]) -> Scored:
        rows = np.concatenate([np.empty(0, int), *(part.rows for part in parts)])
        chunks = [chunk for part in parts for chunk in part.chunks]
        return cls(rows, chunks, [chunk for part in parts for chunk in part.quick_chunks])

    @property
    def logs(self) -> np.ndarray:
        return np.concatenate([chunk.logs for chunk in self.chunks]) if self.chunks else np.empty(0)

    def band(self, weights: np.ndarray, quantiles: tuple[float, float]) -> Band:
        quick = np.concatenate([chunk.answers(weights).novelty for chunk in self.quick_chunks])
        full = np.concatenate([chunk.answers(weights).novelty for chunk in self.chunks])
        return Band.fit(quick, full, quantiles)

    def recognized(self, weights: np.ndarray, boosts: np.ndarray, settings: Settings, band: Band | None) -> Scoring:
        if not self.chunks:
            return Scoring(Recognition(np.empty(0), np.empty(0, int), margin=np.empty(0)), np.empty(0, int))
        answers = [chunk.answers(weights) for chunk in self.chunks]
        if band:
            pairs = zip(self.quick_chunks, answers, strict=True)
            answers = [cascade(quick, full.take, band, weights) for quick, full in pairs]
        classes = [chunk.classes for chunk in self.chunks]
        return joined([recognition(*pair, boosts, settings) for pair in zip(answers, classes, strict=True)])
