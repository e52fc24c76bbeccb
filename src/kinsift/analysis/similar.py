"""The samples most like a given one, among the model's and the collection's."""

from __future__ import annotations

import os.path
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from kinsift.analysis.collection.collection import Collection, Remembered, unsuited_note
from kinsift.analysis.collection.forgetting import one_sample
from kinsift.analysis.collection.token_sample import likely_relatives
from kinsift.errors import InputError, SettingError
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.model.model import Model
from kinsift.model.verdicts import judge
from kinsift.openset.recognizer import Vectors
from kinsift.samples import Batch

TOP = 10
FEWEST_COMPARED = 48  # of the index's suggestions, those that are compared in full
SHORTEST_HASH = 8


@dataclass(frozen=True)
class Match:
    id: str
    sha256: str | None
    distance: float  # as in `explain`: for programs, 1 minus the similarity
    source: str  # "model" or "collection"
    family: Any = None  # its label in the model, or the name that it was given
    verdict: str | None = None
    cluster: str | None = None
    last_seen: str | None = None
    key: str | None = None  # by which the collection knows it


@dataclass(frozen=True)
class Similar:
    query: str
    matches: list[Match]  # the nearest first
    reason: str | None = None  # why there are none

    def records(self) -> list[dict[str, Any]]:
        head = {"query": self.query, "rank": None} | dict.fromkeys(Match.__dataclass_fields__) | {"reason": self.reason}
        return [head | {"rank": rank} | vars(match) for rank, match in enumerate(self.matches, 1)] or [head]


def is_hash_or_name(text: str) -> bool:
    """As opposed to a path that can be read."""
    return not os.path.lexists(text)


def distances(model: Model, query: Vectors, x: Vectors) -> np.ndarray:
    """From one row to each row of `x`."""
    if isinstance(model.recognizer, MatchesTokens):
        return (1 - model.recognizer.similarities(query, x)).clip(0)
    return _euclidean(model.recognizer.embed(query), model.recognizer.embed(x))[0]


class Search:
    def __init__(self, collection: Collection, top: int = TOP) -> None:
        if top < 1:
            raise SettingError("top must be at least 1")
        self.collection, self.model, self.top = collection, collection.model, top

    def of_batches(self, batches: Iterable[Batch]) -> Iterator[Similar]:
        """A sample that has been seen before finds itself."""
        for judged in judge(self.model, batches):
            rows = [row for row, verdict in enumerate(judged.verdicts) if verdict.score is not None]
            found = self._nearest(judged.judgement.x[rows], self.top) if judged.judgement and rows else []
            matches = dict(zip(rows, found, strict=True))
            for row, verdict in enumerate(judged.verdicts):
                reason = f"{verdict.verdict}: {verdict.reason}"
                yield _answer(verdict.id, matches[row]) if row in matches else Similar(verdict.id, [], reason)

    def of_hash(self, text: str) -> Similar:
        """For a sample of the collection or of the model, by its hash or name. It is left out of its own matches."""
        try:
            own, x = self._look_up(text)
        except InputError as error:
            return Similar(text, [], str(error))
        (matches,) = self._nearest(x, self.top + 1)
        return _answer(text, [match for match in matches if (match.key or match.sha256 or match.id) != own][: self.top])

    def _look_up(self, text: str) -> tuple[str, Vectors]:
        if self.collection.find(text):
            number = one_sample(self.collection, text)
            samples, x = self.collection.with_vectors([number])
            if samples:
                return samples[0].key, x
            for sample in self.collection.samples([number]):
                scoreless = f"{sample.verdict.verdict}: {sample.verdict.reason}"
                raise InputError(unsuited_note(1) if sample.featurizer else scoreless)
        known, digits = self.model.references, text.strip().lower()
        for row, (id, sha256) in enumerate(zip(known.ids, known.sha256, strict=True)):
            if text == id or (len(digits) >= SHORTEST_HASH and sha256.startswith(digits)):
                return sha256 or id, known.x[[row]]
        raise InputError("no such file, and no sample of the model or the collection has this hash or name")

    def _nearest(self, x: Vectors, top: int) -> list[list[Match]]:
        search = self._by_tokens if isinstance(self.model.recognizer, MatchesTokens) else self._by_embedding
        return [_best(matches, top) for matches in search(x, top)]

    def _by_tokens(self, x: Vectors, top: int) -> Iterator[list[Match]]:
        recognizer, x = self.model.recognizer, sparse.csr_array(x)
        assert isinstance(recognizer, MatchesTokens)
        relatives = likely_relatives(self.collection.database, recognizer, x, max(FEWEST_COMPARED, 2 * top))
        for row, numbers in enumerate(relatives):
            query = x[[row]]
            rows, similarities = recognizer.neighbours(query, top)
            matches = self._known(rows, (1 - similarities).clip(0))
            for samples, vectors in self.collection.in_parts(numbers):
                matches += _remembered(samples, distances(self.model, query, vectors), top)
            yield [match for match in matches if match.distance < 1]

    def _by_embedding(self, x: Vectors, top: int) -> list[list[Match]]:
        queries, found = self.model.recognizer.embed(x), []
        for row in range(x.shape[0]):
            (gaps,) = _euclidean(queries[[row]], self._known_points)
            rows = np.argsort(gaps, kind="stable")[:top]
            found.append(self._known(rows, gaps[rows]))
        for samples, vectors in self.collection.in_parts():
            for row, gaps in enumerate(_euclidean(queries, self.model.recognizer.embed(vectors))):
                found[row] = _best(found[row] + _remembered(samples, gaps, top), top)
        return found

    def _known(self, rows: np.ndarray, gaps: np.ndarray) -> list[Match]:
        known = self.model.references
        return [
            Match(known.ids[row], known.sha256[row] or None, gap, "model", known.labels[row].item())
            for row, gap in zip(rows.tolist(), gaps.tolist(), strict=True)
        ]

    @cached_property
    def _known_points(self) -> Vectors:
        return self.model.recognizer.embed(self.model.references.x)


def _euclidean(queries: Vectors, points: Vectors) -> np.ndarray:
    from sklearn.metrics import euclidean_distances

    return euclidean_distances(queries, points)


def _remembered(samples: Sequence[Remembered], gaps: np.ndarray, top: int) -> list[Match]:
    matches = []
    for row in np.argsort(gaps, kind="stable")[:top].tolist():
        sample, verdict = samples[row], samples[row].verdict
        facts = verdict.family, verdict.verdict, sample.cluster, sample.last_seen, sample.key
        matches.append(Match(verdict.id, verdict.sha256, float(gaps[row]), "collection", *facts))
    return matches


def _best(matches: list[Match], top: int) -> list[Match]:
    """A file that both hold is listed as the model's."""
    in_model = {match.sha256 for match in matches if match.source == "model"} - {None}
    distinct = [match for match in matches if match.source == "model" or match.sha256 not in in_model]
    return sorted(distinct, key=lambda match: match.distance)[:top]


def _answer(query: str, matches: list[Match]) -> Similar:
    return Similar(query, matches, None if matches else "no other sample has anything rare in common with it")
