"""`kinsift watch`, from Python."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from kinsift.analysis import watching
from kinsift.analysis.collection.database import Database
from kinsift.analysis.collection.ledger import collection_beside
from kinsift.analysis.service import Service
from kinsift.errors import ModelError
from kinsift.inputs.options import ReadOptions


def watch(
    model: str | os.PathLike[str],
    folder: str | os.PathLike[str],
    receive: Callable[[list[dict[str, Any]]], None],
    *,
    collection: str | os.PathLike[str] | None = None,
    settle: float = 2,
    once: bool = False,
    stop: threading.Event | None = None,
    passwords: tuple[str, ...] = (),
) -> None:
    """Judge and remember each file that arrives, until `stop` is set. `model` is a path, so that it can be followed.

    `receive` gets the records of a few files at a time. If it raises, the next run hands it the same ones again.
    """
    if not Path(model).is_file():
        raise ModelError(f"there is no model at {model}")
    database = Database(Path(collection) if collection else collection_beside(Path(model)))
    with closing(Service(Path(model), ReadOptions(passwords=tuple(passwords)), database)) as service:
        watching.watch(watching.Watcher(service, Path(folder), settle), receive, stop or threading.Event(), once=once)
