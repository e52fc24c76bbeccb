"""Judging each file that arrives in a folder, once."""

from __future__ import annotations

import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import LIST, Database, listed
from kinsift.analysis.discover.discovery import clusters_of
from kinsift.analysis.service import Refusal, Service
from kinsift.errors import InputError, SettingError
from kinsift.inputs.arrivals import Arrival, Arrivals
from kinsift.model.verdicts import Verdict

FILES_AT_ONCE = 32
Deliver = Callable[[list[dict[str, Any]]], None]


class Watcher:
    """A batch's lines enter the collection together with the note that its files are done, and leave it once delivered.

    So a run that is killed is finished by the next one.
    """

    def __init__(self, service: Service, folder: Path, settle_seconds: float) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        self.service, self._folder = service, _digest(str(folder.resolve()))
        collection = self._database.path
        assert collection is not None
        self._receipt_path = collection.resolve().with_name(f".{collection.resolve().name}.watch-{self._folder}")
        self.arrivals = Arrivals(folder, settle_seconds, own_files=[service.path, collection])
        self._receipt = -1

    @property
    def _database(self) -> Database:
        return self.service.current().collection.database

    @contextmanager
    def started(self, deliver: Deliver) -> Iterator[None]:
        from filelock import FileLock, Timeout

        try:
            lock = FileLock(f"{self._receipt_path}.lock").acquire(timeout=0)
        except Timeout:
            raise SettingError(f"another `kinsift watch` has {self.arrivals.folder} with this collection") from None
        with lock:
            self._receipt = os.open(self._receipt_path, os.O_RDWR | os.O_CREAT, 0o666)
            try:
                self._deliver(deliver)
                yield
            finally:
                os.close(self._receipt)

    def step(self, deliver: Deliver, is_stopped: Callable[[], bool]) -> None:
        """Judge what is complete and new."""
        done = dict(self._database.query("SELECT file, stamp FROM watched WHERE folder = ?", self._folder))
        scan = self.arrivals.scan(lambda arrival: done.get(_digest(arrival.name)) == arrival.stamp)
        if scan.names is not None and (gone := done.keys() - set(map(_digest, scan.names))):
            with self._database.writing():
                sql = f"DELETE FROM watched WHERE folder = ? AND file IN {LIST}"
                self._database.query(sql, self._folder, listed(gone))
        for start in range(0, len(scan.complete), FILES_AT_ONCE):
            if is_stopped():
                return
            self._judge(scan.complete[start : start + FILES_AT_ONCE], is_stopped)
            self._deliver(deliver)

    def _judge(self, arrivals: Sequence[Arrival], is_stopped: Callable[[], bool]) -> None:
        with ThreadPoolExecutor(self.service.reading.workers) as threads:
            verdicts = [verdict for found in threads.map(self._verdicts, arrivals) for verdict in found]
        if is_stopped() and any(verdict.verdict == "error" for verdict in verdicts):
            return  # the signal may have reached the workers too
        self.service.group()
        collection = self.service.current().collection
        lines = json.dumps(_with_clusters(collection, verdicts))
        with collection.database.writing():
            rows = [(self._folder, _digest(each.name), each.stamp) for each in arrivals]
            collection.database.change("REPLACE INTO watched VALUES (?, ?, ?)", rows)
            collection.database.query("INSERT INTO undelivered VALUES (?, ?, ?)", os.urandom(16), self._folder, lines)

    def _verdicts(self, arrival: Arrival) -> list[Verdict]:
        try:
            return self.service.classify(arrival.file)
        except Refusal as refusal:
            return [Verdict.about(arrival.file.origin, "error", str(refusal))]

    def _deliver(self, deliver: Deliver) -> None:
        """The receipt takes microseconds to write, where a transaction would leave a kill time to double the lines."""
        database = self._database
        sql = "SELECT batch, lines FROM undelivered WHERE folder = ? ORDER BY rowid"
        for batch, lines in database.query(sql, self._folder):
            is_delivered = self._receipt_path.read_bytes() == batch
            os.lseek(self._receipt, 0, os.SEEK_SET)
            if not is_delivered:
                deliver(json.loads(lines))
                os.write(self._receipt, batch)
            database.change("DELETE FROM undelivered WHERE batch = ?", [(batch,)])


def _with_clusters(collection: Collection, verdicts: list[Verdict]) -> list[dict[str, Any]]:
    clusters = clusters_of(collection, (verdict.sha256 for verdict in verdicts))
    return [verdict.record() | {"cluster": clusters.get(verdict.sha256 or "")} for verdict in verdicts]


def _digest(name: str) -> str:
    """In place of a name, which `forget` would have to find."""
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:32]


def watch(watcher: Watcher, deliver: Deliver, stop: threading.Event, *, once: bool = False) -> None:
    """Until `stop` is set or, with `once`, until no file is about to be complete."""
    with watcher.started(deliver):
        while not stop.is_set():
            watcher.step(deliver, stop.is_set)
            if once and not watcher.arrivals.is_settling:
                return
            stop.wait(watcher.arrivals.pause_seconds)
