"""The collection's SQLite file: its tables, its format version and its transactions."""

from __future__ import annotations

import json
import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from kinsift.analysis.collection.migrations import FORMAT_VERSION, migrate
from kinsift.errors import InputError, SettingError
from kinsift.model.file.container import locked

APPLICATION_ID = int.from_bytes(b"kins")
WAIT_SECONDS = 3600  # for another process's transaction
CACHE_KIB = 64 << 10
LOWEST_SQLITE = (3, 31)  # for generated columns

# In a query, the values of a list that is passed through `listed`.
LIST = "(SELECT value FROM json_each(?))"

# docs/collection.md describes the tables.
_SCHEMA = """
CREATE TABLE models (digest TEXT PRIMARY KEY, featurizer TEXT NOT NULL, method TEXT NOT NULL);
CREATE TABLE samples (
    number INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT NOT NULL UNIQUE, md5 TEXT, sha1 TEXT,
    first_seen TEXT NOT NULL, last_seen TEXT NOT NULL,
    model TEXT NOT NULL, verdict TEXT NOT NULL, nearest TEXT, score REAL, record TEXT NOT NULL,
    featurizer TEXT, extractor INTEGER, digest TEXT, weight INTEGER,
    companion INTEGER NOT NULL, cluster TEXT, pending INTEGER NOT NULL,
    groupable INTEGER AS (verdict = 'unknown' AND NOT companion)
);
CREATE INDEX samples_by_md5 ON samples (md5) WHERE md5 IS NOT NULL;
CREATE INDEX samples_by_sha1 ON samples (sha1) WHERE sha1 IS NOT NULL;
CREATE INDEX samples_by_cluster ON samples (cluster) WHERE cluster IS NOT NULL;
CREATE INDEX pending_samples ON samples (featurizer, cluster, key) WHERE pending;
CREATE TABLE features (
    sample INTEGER PRIMARY KEY REFERENCES samples ON DELETE CASCADE,
    knowledge TEXT, indexed BLOB, traits TEXT, layout TEXT NOT NULL, vector BLOB NOT NULL,
    landmark_layout TEXT, landmarks BLOB
);
CREATE TABLE tokens (token INTEGER, sample INTEGER, PRIMARY KEY (token, sample)) WITHOUT ROWID;
CREATE TABLE sightings (
    number INTEGER PRIMARY KEY, sample INTEGER NOT NULL REFERENCES samples ON DELETE CASCADE,
    name TEXT NOT NULL, submitted TEXT NOT NULL, seen TEXT NOT NULL,
    model TEXT NOT NULL, verdict TEXT NOT NULL, nearest TEXT, score REAL,
    UNIQUE (sample, name, submitted)
);
CREATE INDEX members ON sightings (submitted, name) WHERE submitted != '';
CREATE TABLE clusters (id TEXT PRIMARY KEY, merged_into TEXT, rule TEXT, rule_size INTEGER);
CREATE TABLE former_clusters (key TEXT PRIMARY KEY, cluster TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE exported_tags (event TEXT NOT NULL, key TEXT NOT NULL, tag TEXT NOT NULL, UNIQUE (event, key, tag));
CREATE INDEX exported_tags_by_key ON exported_tags (key);
CREATE TABLE watched (folder TEXT, file TEXT, stamp TEXT NOT NULL, PRIMARY KEY (folder, file)) WITHOUT ROWID;
CREATE TABLE undelivered (batch BLOB PRIMARY KEY, folder TEXT NOT NULL, lines TEXT NOT NULL);
CREATE TABLE ledgers (sha256 TEXT PRIMARY KEY)
"""


def listed(values: Iterable[Any]) -> str:
    return json.dumps(list(values))


def storable(text: Any) -> str | None:
    """A name may hold halves of surrogate pairs, which SQLite refuses."""
    return None if text is None else str(text).encode(errors="backslashreplace").decode()


class Database:
    """Safe to use from many threads and processes. Without a path it lasts as long as the object.

    It keeps SQLite's rollback journal, not a write-ahead log, so that all that was acknowledged is in the one file.
    """

    def __init__(self, path: Path | None = None, *, create: bool = True, in_memory: bool = False) -> None:
        self.path = path
        self._turn, self._grouping = threading.RLock(), threading.Lock()
        if path and not create and not path.exists():
            raise SettingError(f"there is no collection at {path}: `kinsift discover` starts one")
        if path and not path.resolve().parent.is_dir():
            raise SettingError(f"cannot write {path}: there is no folder {path.parent}")
        # SQLite would take a file of one byte for an empty one.
        if path and path.exists() and (not path.is_file() or path.stat().st_size == 1):
            raise self._foreign()
        place = path.resolve() if path else ":memory:" if in_memory else ""  # "" is a nameless temporary file
        with self._blaming_the_file():
            self._connection = _connected(place)
        if self._format() is None:
            self._create()
        elif self._format() != FORMAT_VERSION:
            self._upgrade()

    def close(self) -> None:
        with self._turn:
            self._connection.close()

    def __del__(self) -> None:
        if "_connection" in vars(self):
            self._connection.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path:
            return Database, (self.path,)
        # Not by `serialize`, which SQLite may lack before 3.36.
        with self._turn, tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "copy")
            with closing(sqlite3.connect(file)) as copy:
                self._connection.backup(copy)
            return _restored, (file.read_bytes(),)

    def query(self, sql: str, *values: Any) -> list[Any]:
        with self._turn, self._blaming_the_file():
            return self._connection.execute(sql, values).fetchall()

    def column(self, sql: str, *values: Any) -> list[Any]:
        return [value for (value,) in self.query(sql, *values)]

    def change(self, sql: str, rows: Iterable[Any]) -> None:
        """Run a statement once for each row of values."""
        with self.writing():
            self._connection.executemany(sql, rows)

    def reading(self) -> AbstractContextManager[None]:
        """Queries within it see one state. Writers wait meanwhile."""
        return self._transaction("BEGIN", lock=False)

    def writing(self) -> AbstractContextManager[None]:
        """All that is changed within it is on the disk at its end, or else none of it is."""
        return self._transaction("BEGIN IMMEDIATE", lock=True)

    @contextmanager
    def grouping(self) -> Iterator[None]:
        """One grouping at a time, while other writers go on."""
        with self._grouping, locked(self.path.with_name(f"{self.path.name}.groups")) if self.path else nullcontext():
            yield

    @contextmanager
    def _transaction(self, begin: str, lock: bool) -> Iterator[None]:
        with self._turn, self._blaming_the_file():
            if self._connection.in_transaction:
                yield
                return
            # A process loses SQLite's own locks when it closes the file elsewhere, as reading its folder does.
            with locked(self.path) if self.path and lock else nullcontext(), self._connection:
                self._connection.execute(begin)
                yield

    def _format(self) -> int | None:
        """None for a file that holds nothing yet."""
        with self.reading():
            (owner,), (version,) = self.column("PRAGMA application_id"), self.column("PRAGMA user_version")
            if not owner and not self.query("SELECT 1 FROM sqlite_master"):
                return None
        if owner != APPLICATION_ID:
            raise self._foreign()
        if version > FORMAT_VERSION:
            raise SettingError(f"{self.path} has format {version}, newer than this kinsift reads: upgrade it")
        return version

    def _upgrade(self) -> None:
        """A collection that may only be read is upgraded in a temporary copy, which refuses changes too."""
        is_writable = not self.path or all(os.access(each, os.W_OK) for each in (self.path, self.path.resolve().parent))
        if not is_writable:
            original, self._connection = self._connection, _connected("")
            original.backup(self._connection)
            original.close()
        with self._transaction("BEGIN IMMEDIATE", lock=is_writable):
            migrate(self._connection, self._format() or FORMAT_VERSION)  # another process may have come first
        self._connection.execute(f"PRAGMA query_only = {not is_writable}")

    def _create(self) -> None:
        with self.writing():
            if self._format() is None:  # another process may have come first
                marks = f"PRAGMA application_id = {APPLICATION_ID}", f"PRAGMA user_version = {FORMAT_VERSION}"
                for statement in (*marks, *_SCHEMA.split(";")):
                    self._connection.execute(statement)

    def _foreign(self) -> SettingError:
        return SettingError(f"{self.path} exists and is not a kinsift collection: choose another name")

    @contextmanager
    def _blaming_the_file(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.IntegrityError, sqlite3.ProgrammingError):
            raise
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise self._foreign() from error
            raise InputError(f"cannot use the collection {self.path or 'in the temporary folder'}: {error}") from error


def _check_sqlite() -> None:
    with closing(sqlite3.connect(":memory:")) as connection:
        try:
            has_json = bool(connection.execute("SELECT json_valid('1')"))
        except sqlite3.OperationalError:
            has_json = False
    if sqlite3.sqlite_version_info < LOWEST_SQLITE or not has_json:
        lowest = ".".join(map(str, LOWEST_SQLITE))
        raise SettingError(
            f"the collection needs SQLite {lowest} or newer with its JSON functions, and this Python has "
            f"{sqlite3.sqlite_version}{'' if has_json else ' without them'}: use another build of Python"
        )


def _connected(place: Path | str) -> sqlite3.Connection:
    _check_sqlite()
    connection = sqlite3.connect(place, WAIT_SECONDS, isolation_level=None, check_same_thread=False)
    for setting in ("foreign_keys = ON", "secure_delete = ON", f"cache_size = -{CACHE_KIB}"):
        connection.execute(f"PRAGMA {setting}")
    return connection


def _restored(content: bytes) -> Database:
    database = Database(in_memory=True)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "copy")
        file.write_bytes(content)
        with closing(sqlite3.connect(file)) as copy:
            copy.backup(database._connection)
    if database._format() != FORMAT_VERSION:
        database._upgrade()
    return database
