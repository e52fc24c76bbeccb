"""Putting judged samples into the collection."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from scipy import sparse

from kinsift.analysis.collection import clusters, token_sample
from kinsift.analysis.collection.collection import Collection, timestamp
from kinsift.analysis.collection.database import LIST, listed, storable
from kinsift.analysis.collection.identity import knowledge_version
from kinsift.analysis.collection.vectors import encode_rows
from kinsift.kinship.matching.capability import MatchesTokens
from kinsift.model.model import Model
from kinsift.model.verdicts import Judged, Verdict
from kinsift.openset.numerics.digests import row_digests

_SAMPLE = """INSERT INTO samples (
    key, md5, sha1, first_seen, last_seen, featurizer, extractor, digest, weight, companion,
    model, verdict, nearest, score, record, pending
) VALUES (?1, ?2, ?3, ?4, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?11 = 'unknown')
ON CONFLICT (key) DO UPDATE SET
    (featurizer, extractor, digest, weight, companion, model, verdict, nearest, score, record, pending)
    = (?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?11 = 'unknown')"""
_SIGHTING = """INSERT OR IGNORE INTO sightings (sample, name, submitted, seen, model, verdict, nearest, score)
VALUES (?, ?, ?, ?, ?, ?, ?, ?)"""
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@dataclass(slots=True)
class _Features:
    digest: str
    layout: str
    vector: bytes
    indexed: np.ndarray | None = None
    traits: str | None = None
    landmark_layout: str | None = None
    landmarks: bytes | None = None

    def columns(self) -> tuple[Any, ...]:
        indexed = None if self.indexed is None else self.indexed.tobytes()
        return indexed, self.traits, self.layout, self.vector, self.landmark_layout, self.landmarks


def remember(
    collection: Collection, judged: Judged, traits: Mapping[int, Mapping[str, Any]], when: datetime | None = None
) -> list[str | None]:
    """Write a batch in one transaction. Gives each verdict's key, or None for one with neither a hash nor features.

    `traits` are, by row, the strings and the like from which a cluster is described.
    """
    database, seen = collection.database, timestamp(when)
    features = _features(collection.model, judged, traits)
    verdicts = judged.verdicts
    keys = [each.sha256 or (features[row].digest if row in features else None) for row, each in enumerate(verdicts)]
    with database.writing():
        collection.note_model()
        rows = _rows_with_news(collection, keys, verdicts, features)
        _drop_features(collection, [keys[row] for row in rows])
        database.change(_SAMPLE, (_sample(collection, judged, row, keys[row], features.get(row), seen) for row in rows))
        numbers = collection.numbers_of(filter(None, keys))
        number_of = {row: numbers[key] for row, key in enumerate(keys) if key}
        _store_features(collection, {number_of[row]: features[row] for row in rows if row in features})
        clusters.release(database, [number_of[row] for row in rows if verdicts[row].verdict != "unknown"])
        sql = f"UPDATE samples SET last_seen = ? WHERE number IN {LIST} AND last_seen < ?"
        database.query(sql, seen, listed(numbers.values()), seen)
        database.change(_SIGHTING, (_sighting(collection, verdicts[row], at, seen) for row, at in number_of.items()))
    return keys


def verdict_columns(collection: Collection, verdict: Verdict, remark: str | None) -> tuple[Any, ...]:
    """The model, verdict, nearest, score and record of a sample."""
    record = {name: value for name, value in (vars(verdict) | {"remark": remark}).items() if value is not None}
    return *_outcome(collection, verdict), _to_json(record)


def _outcome(collection: Collection, verdict: Verdict) -> tuple[Any, ...]:
    return collection.model_digest, verdict.verdict, storable(verdict.nearest), verdict.score


def _features(model: Model, judged: Judged, traits: Mapping[int, Mapping[str, Any]]) -> dict[int, _Features]:
    """By row, for the samples that have a score."""
    rows = [row for row, verdict in enumerate(judged.verdicts) if verdict.score is not None]
    if not rows or not judged.judgement:
        return {}
    x = judged.judgement.x[rows]
    layout, vectors = encode_rows(x)
    parts = zip(rows, row_digests(x).tolist(), vectors, strict=True)
    features = {row: _Features(f"{digest:016x}", layout, vector) for row, digest, vector in parts}
    for row, found in traits.items():
        features[row].traits = _to_json(found)
    if isinstance(model.recognizer, MatchesTokens):
        for row, tokens in zip(rows, token_sample.sampled_tokens(model.recognizer, sparse.csr_array(x)), strict=True):
            features[row].indexed = tokens
    # Only an unknown sample is likely to be enrolled from here.
    unknown = [row for row in rows if judged.verdicts[row].verdict == "unknown"]
    if unknown and model.references.landmarks is not None:
        layout, landmarks = encode_rows(model.featurizer.landmarks(judged.batch.take(unknown).samples))
        for row, marks in zip(unknown, landmarks, strict=True):
            features[row].landmark_layout, features[row].landmarks = layout, marks
    return features


def _rows_with_news(
    collection: Collection, keys: Sequence[str | None], verdicts: Sequence[Verdict], features: Mapping[int, _Features]
) -> list[int]:
    """One row for each sample that is new, or read or judged otherwise than before. An error replaces nothing."""
    # One that a rescan made unknown has no traits yet.
    sql = f"""SELECT key, model, verdict, digest, traits IS NOT NULL FROM samples LEFT JOIN features ON sample = number
        WHERE key IN {LIST}"""
    held = {key: tuple(state) for key, *state in collection.database.query(sql, listed(filter(None, keys)))}
    rows: dict[str, int] = {}
    for row, (key, verdict) in enumerate(zip(keys, verdicts, strict=True)):
        if not key or (verdict.verdict == "error" and (key in held or key in rows)):
            continue
        digest, traits = (features[row].digest, features[row].traits) if row in features else (None, None)
        state = held.get(key)
        if not state or state[:3] != (collection.model_digest, verdict.verdict, digest) or (traits and not state[3]):
            rows.setdefault(key, row)
    return list(rows.values())


def _drop_features(collection: Collection, keys: list[Any]) -> None:
    numbers = list(collection.numbers_of(keys).values())
    token_sample.unindex(collection.database, numbers)
    collection.database.query(f"DELETE FROM features WHERE sample IN {LIST}", listed(numbers))


def _store_features(collection: Collection, features: Mapping[int, _Features]) -> None:
    knowledge = knowledge_version(collection.model)
    rows = ((number, knowledge, *each.columns()) for number, each in features.items())
    collection.database.change("INSERT INTO features VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
    indexed = {number: each.indexed for number, each in features.items() if each.indexed is not None}
    token_sample.index(collection.database, list(indexed), list(indexed.values()))


def _sample(
    collection: Collection, judged: Judged, row: int, key: Any, features: _Features | None, seen: str
) -> tuple[Any, ...]:
    verdict = judged.verdicts[row]
    held: tuple[Any, ...] = (None, None, None, None, False)
    remark = None
    if features:
        extractor, origin = collection.model.input_kind.extractor_version, judged.batch.origins[row]
        held = collection.featurizer, extractor, features.digest, len(features.vector), origin.companion
        remark = origin.remark
    return key, verdict.md5, verdict.sha1, seen, *held, *verdict_columns(collection, verdict, remark)


def _sighting(collection: Collection, verdict: Verdict, number: int, seen: str) -> tuple[Any, ...]:
    return number, storable(verdict.id), verdict.submitted_sha256 or "", seen, *_outcome(collection, verdict)
