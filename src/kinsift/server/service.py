"""A warm model and warm workers, apart from HTTP."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from kinsift.analysis.explain.evidence import Explanation
from kinsift.analysis.explain.explainer import Explainer
from kinsift.errors import InputError, KinsiftError
from kinsift.inputs.options import ReadOptions
from kinsift.inputs.read import gather
from kinsift.inputs.reader import Reader
from kinsift.inputs.walk import File
from kinsift.model.model import Model
from kinsift.model.verdicts import Verdict, classify
from kinsift.samples import Batch, Origin

MOST_CLASSIFIED = 100_000  # samples in one request
MOST_EXPLAINED = 100


class Refusal(KinsiftError):
    """The request cannot be answered. The message says why."""


class Service:
    """Safe to call from many threads. Each request keeps the model that it began with."""

    def __init__(self, path: Path, reading: ReadOptions) -> None:
        self.path, self.reloads = path, 0
        self.reload_error: str | None = None
        self._reloading = threading.Lock()
        self._stamp = self._stamp_of_file()
        self._explainer = Explainer(Model.load(path))
        # Without the store, so that nothing of an upload is kept.
        self._reader = Reader(self._explainer.model.fitted_reading(replace(reading, cache=False)))

    def close(self) -> None:
        self._reader.close()

    @property
    def model(self) -> Model:
        return self._current().model

    def classify(self, request: File | list[Any]) -> list[Verdict]:
        model = self.model
        return list(classify(model, _at_most(MOST_CLASSIFIED, self._batches(model, request))))

    def explain(self, request: File | list[Any]) -> list[Explanation]:
        explainer = self._current()
        return list(explainer.explain(_at_most(MOST_EXPLAINED, self._batches(explainer.model, request))))

    def _batches(self, model: Model, request: File | list[Any]) -> Iterable[Batch]:
        if isinstance(request, File):
            return gather(self._reader.read_files([request], model.kind), model.kind)
        return [_rows_batch(model, request)] if request else []

    def _current(self) -> Explainer:
        """Models are replaced whole, so a changed file is a finished one. One that does not open is passed over."""
        if self._stamp_of_file() != self._stamp:
            with self._reloading:
                if (stamp := self._stamp_of_file()) != self._stamp:
                    self._reload()
                    self._stamp = stamp
        return self._explainer

    def _reload(self) -> None:
        try:
            model = Model.load(self.path)
        except (KinsiftError, OSError) as error:
            self.reload_error = str(error)
            return
        if model.fitted_reading(self._reader.options) != self._reader.options:
            self.reload_error = "the new model takes images of another size: restart the service"
            return
        self._explainer, self.reloads, self.reload_error = Explainer(model), self.reloads + 1, None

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
