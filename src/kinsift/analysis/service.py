"""A warm model and warm workers, for the HTTP service and the Karton consumer."""

from __future__ import annotations

import copy
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.analysis.collection_file import CollectionFile
from kinsift.analysis.discover.discovery import remember_judged
from kinsift.analysis.discover.grouping import group_pending
from kinsift.analysis.explain.evidence import Explanation
from kinsift.analysis.explain.explainer import Explainer
from kinsift.errors import InputError, KinsiftError
from kinsift.inputs.batches import gather
from kinsift.inputs.file_reader import Reader
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.walk import File
from kinsift.model.model import Model
from kinsift.model.verdicts import Judged, Verdict, judge
from kinsift.samples import Batch, Origin

MOST_CLASSIFIED = 100_000  # samples in one request
MOST_EXPLAINED = 100
_log = logging.getLogger(__name__)


class Refusal(KinsiftError):
    """The request cannot be answered. The message says why."""


@dataclass(frozen=True)
class Loaded:
    """One state of the model's file."""

    explainer: Explainer
    collection: Collection
    written: float  # the file's time, in seconds since 1970

    @property
    def model(self) -> Model:
        return self.collection.model


class Service:
    """Safe to call from many threads. Each request keeps the model that it began with.

    With a `database`, every sample is remembered there before it is answered for.
    """

    def __init__(self, path: Path, reading: ReadOptions, database: Database | None = None) -> None:
        self.path, self.reloads, self.remembers = path, 0, database is not None
        self.reload_error: str | None = None
        self._database = database or Database(in_memory=True)
        self.collection_file = CollectionFile(database.path, database) if database and database.path else None
        self._reloading = threading.Lock()
        self._stamp = self._stamp_of_file()
        self._loaded = self._load()
        # Without the store, so that nothing of an upload is kept.
        self._reader = Reader(self._loaded.model.fitted_reading(replace(reading, cache=False)))

    def close(self) -> None:
        self._reader.close()

    @property
    def model(self) -> Model:
        return self.latest().model

    @property
    def reading(self) -> ReadOptions:
        return self._reader.options

    def classify(self, request: File | list[Any]) -> list[Verdict]:
        return [verdict for each in self._judged(self.current(), request, MOST_CLASSIFIED) for verdict in each.verdicts]

    def explain(self, request: File | list[Any]) -> list[Explanation]:
        loaded = self.current()
        batches = self._judged(loaded, request, MOST_EXPLAINED)
        return [explanation for judged in batches for explanation in loaded.explainer.explanations(judged)]

    def group(self) -> None:
        """Let the unknown samples that have been remembered join their clusters."""
        group_pending(self.current().collection)

    def collection_fault(self) -> str | None:
        """Why no sample can be remembered, and so none is answered for."""
        return self.collection_file.fault() if self.collection_file else None

    def batches(self, model: Model, request: File | list[Any], passwords: Sequence[str] = ()) -> Iterable[Batch]:
        if not isinstance(request, File):
            return [_rows_batch(model, request)] if request else []
        reader = self._reader
        if passwords:
            reader = copy.copy(reader)  # with the same workers
            reader.options = replace(reader.options, passwords=(*passwords, *reader.options.passwords))
        return gather(reader.read_files([request], model.kind), model.kind)

    def current(self) -> Loaded:
        """Today's model with today's collection, which must be there."""
        loaded = self.latest()
        if self.collection_file and (database := self.collection_file.database()) is not loaded.collection.database:
            with self._reloading:
                self._database = database
                loaded = self._loaded = replace(self._loaded, collection=Collection(self._loaded.model, database))
        return loaded

    def latest(self) -> Loaded:
        """Models are replaced whole, so a changed file is a finished one. One that does not open is passed over."""
        if self._stamp_of_file() != self._stamp:
            with self._reloading:
                if (stamp := self._stamp_of_file()) != self._stamp:
                    self._reload()
                    self._stamp = stamp
        return self._loaded

    def _judged(self, loaded: Loaded, request: File | list[Any], limit: int) -> Iterator[Judged]:
        for judged in judge(loaded.model, _at_most(limit, self.batches(loaded.model, request))):
            if self.remembers:
                remember_judged(loaded.collection, judged)
            yield judged

    def _load(self) -> Loaded:
        model = Model.load(self.path)
        return Loaded(Explainer(model), Collection(model, self._database), self.path.stat().st_mtime)

    def _reload(self) -> None:
        try:
            loaded = self._load()
            if loaded.model.fitted_reading(self._reader.options) != self._reader.options:
                raise Refusal("the new model takes images of another size: restart the service")
        except (KinsiftError, OSError) as error:
            self.reload_error = str(error)
            _log.warning("warning: %s. The model that was loaded before goes on answering.", error)
            return
        if self.reload_error:
            _log.warning("%s opens again, and now answers.", self.path)
        self._loaded, self.reloads, self.reload_error = loaded, self.reloads + 1, None

    def _stamp_of_file(self) -> tuple[int, ...]:
        try:
            status = self.path.stat()
        except OSError:
            return ()
        return status.st_ino, status.st_mtime_ns, status.st_size


def _at_most(limit: int, batches: Iterable[Batch]) -> Iterator[Batch]:
    count = 0
    for batch in batches:
        count += len(batch.origins) + len(batch.failures)
        if count > limit:
            raise Refusal(f"past the limit of {limit:,} samples in one request")
        yield batch


def _rows_batch(model: Model, rows: list[Any]) -> Batch:
    origins = [Origin(str(row.get("id", at) if isinstance(row, dict) else at)) for at, row in enumerate(rows)]
    try:
        return model.input_kind.from_json(model.featurizer, origins, rows)
    except InputError as error:
        raise Refusal(str(error)) from error
