"""Opening the collection that a command's options name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kinsift.cli.console import say
from kinsift.errors import ModelError

if TYPE_CHECKING:
    from kinsift._util.progress import Progress
    from kinsift.analysis.collection.collection import Collection
    from kinsift.analysis.collection.database import Database
    from kinsift.inputs.options import ReadOptions
    from kinsift.model.model import Model
    from kinsift.model.verdicts import Verdict


def opened(model: Model, model_path: Path, chosen: Path | None) -> Collection:
    """A collection that must exist."""
    from kinsift.analysis.collection.collection import Collection
    from kinsift.analysis.collection.database import Database
    from kinsift.analysis.collection.ledger import collection_beside

    return Collection(model, Database(chosen or collection_beside(model_path), create=False))


def opened_for_discovery(model_path: Path, chosen: Path | None, ledger: Path | None = None) -> Database:
    """A collection to write to, which has taken over the ids of the model's ledger."""
    from kinsift.analysis.collection.database import Database
    from kinsift.analysis.collection.ledger import collection_beside, ledger_beside, take_over

    path: Path | None = chosen or collection_beside(ledger or model_path)
    if not (chosen or ledger or os.access(model_path.absolute().parent, os.W_OK)):
        say("The model's folder is read-only, so these samples will not be remembered: give --collection FILE.")
        path = None
    if not model_path.is_file():
        raise ModelError(f"there is no model at {model_path}")  # before a collection is made for it
    database = Database(path)
    take_over(ledger or ledger_beside(model_path), database)
    return database


def classify_remembering(
    model: Model, model_path: Path, chosen: Path, inputs: list[Path], reading: ReadOptions, progress: Progress
) -> Iterator[Verdict]:
    from kinsift.analysis.collection.collection import Collection
    from kinsift.analysis.discover.discovery import remembered_verdicts
    from kinsift.inputs.batches import read_batches

    collection = Collection(model, opened_for_discovery(model_path, chosen))
    batches = read_batches(inputs, model.fitted_reading(reading), kind=model.kind, progress=progress)
    return remembered_verdicts(collection, batches, progress)


def say_unsuited(collection: Collection) -> None:
    from kinsift.analysis.collection.collection import unsuited_note

    if count := collection.count_unsuited():
        say(unsuited_note(count))
