"""From each released format of the collection to the next, within the caller's transaction.

A migration spells out every value that it needs, so that later changes cannot reach it.
"""

from __future__ import annotations

import json
import sqlite3

import numpy as np

from kinsift.model.file.migrations.format_2 import NEW_COLUMNS, OLD_COLUMNS, shortened_tokens

# Format 1 told a model's features by a checksum of all their settings, of which users chose only the views.
_FEATURIZERS = {
    "7dfcf48a0bd3456b": "program code,imports,strings",
    "c1f5bb46a8aa3eee": "program code,imports",
    "80873d9e6769bd2a": "program code,strings",
    "c747aca9b2babb22": "program imports,strings",
    "37e2997e81c13254": "program code",
    "8fa13ca2034064f1": "program imports",
    "f7109f3877643c21": "program strings",
}
_INDEXED_BITS = (1 << 47) - 1
# Format 1 gave an arbitrary nearest family to a program that shared nothing with any.
_SHARED_NOTHING = """verdict = 'unknown' AND score >= 1
    AND model IN (SELECT digest FROM models WHERE featurizer LIKE 'program %')"""
_OTHER_CHANGES = (
    f"""UPDATE samples SET nearest = NULL, record = json_remove(record, '$.nearest', '$.confidence')
        WHERE {_SHARED_NOTHING}""",
    f"UPDATE sightings SET nearest = NULL WHERE {_SHARED_NOTHING}",
    "CREATE TABLE exported_tags (event TEXT NOT NULL, key TEXT NOT NULL, tag TEXT NOT NULL, UNIQUE (event, key, tag))",
    "CREATE INDEX exported_tags_by_key ON exported_tags (key)",
    "CREATE TABLE watched (folder TEXT, file TEXT, stamp TEXT NOT NULL, PRIMARY KEY (folder, file)) WITHOUT ROWID",
    "CREATE TABLE undelivered (batch BLOB PRIMARY KEY, folder TEXT NOT NULL, lines TEXT NOT NULL)",
)


def _from_format_1(connection: sqlite3.Connection) -> None:
    """Programs' tokens take the layout of model format 3."""
    for table in ("models", "samples"):
        connection.executemany(f"UPDATE {table} SET featurizer = ?2 WHERE featurizer = ?1", _FEATURIZERS.items())
    connection.execute("DELETE FROM tokens")
    sql = "SELECT sample FROM features WHERE json_extract(layout, '$.shape[0]') = ?"
    for (sample,) in connection.execute(sql, (OLD_COLUMNS,)).fetchall():
        _shorten_tokens_of(sample, connection)
    for statement in _OTHER_CHANGES:
        connection.execute(statement)


def _shorten_tokens_of(sample: int, connection: sqlite3.Connection) -> None:
    sql = "SELECT indexed, layout, vector, landmark_layout, landmarks FROM features WHERE sample = ?"
    indexed, layout, vector, landmark_layout, landmarks = connection.execute(sql, (sample,)).fetchone()
    if indexed is not None:
        tokens = _columns(layout, vector)
        was_indexed = np.isin(tokens & _INDEXED_BITS, np.frombuffer(indexed, "<i8"))
        entries = np.unique(shortened_tokens(tokens[was_indexed]) & _INDEXED_BITS).astype("<i8")
        connection.executemany("INSERT INTO tokens VALUES (?, ?)", ((entry, sample) for entry in entries.tolist()))
        indexed = entries.tobytes()
    layout, vector = _shortened_row(layout, vector)
    if landmarks is not None:
        landmark_layout, landmarks = _shortened_row(landmark_layout, landmarks)
    sql = "UPDATE features SET (indexed, layout, vector, landmark_layout, landmarks) = (?, ?, ?, ?, ?) WHERE sample = ?"
    connection.execute(sql, (indexed, layout, vector, landmark_layout, landmarks, sample))


def _columns(layout: str, row: bytes) -> np.ndarray:
    """A row is its columns, of eight bytes each, and then as many values."""
    entry_size = 8 + np.dtype(json.loads(layout)["dtype"]).itemsize
    return np.frombuffer(row, "<i8", len(row) // entry_size)


def _shortened_row(layout: str, row: bytes) -> tuple[str, bytes]:
    columns = shortened_tokens(_columns(layout, row)).astype("<i8").tobytes()
    return json.dumps(json.loads(layout) | {"shape": [NEW_COLUMNS]}), columns + row[len(columns) :]


_FROM_FORMAT = {1: _from_format_1}
FORMAT_VERSION = max(_FROM_FORMAT) + 1


def migrate(connection: sqlite3.Connection, version: int) -> None:
    for older in range(version, FORMAT_VERSION):
        _FROM_FORMAT[older](connection)
    connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
