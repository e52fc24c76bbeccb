"""Opening the collection that a command's options name."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kinsift.cli.console import say
from kinsift.errors import ModelError, SettingError

if TYPE_CHECKING:
    from kinsift._util.progress import Progress
    from kinsift.analysis.collection.collection import Collection
    from kinsift.analysis.collection.database import Database
    from kinsift.analysis.collection.exported_tags import ExportedTags
    from kinsift.inputs.options import ReadOptions
    from kinsift.model.model import Model
    from kinsift.model.verdicts import Verdict


def opened(model: Model, model_path: Path, chosen: Path | None) -> Collection:
    """A collection that must exist."""
    from kinsift.analysis.collection.collection import Collection
    from kinsift.analysis.collection.database import Database
    from kinsift.analysis.collection.ledger import collection_beside

    path = chosen or collection_beside(model_path)
    if not chosen and not path.exists() and (hint := hint_at_orphans(model_path)):
        raise SettingError(f"there is no collection at {path}. {hint}")
    return Collection(model, Database(path, create=False))


def opened_if_any(model: Model, model_path: Path, chosen: Path | None) -> Collection:
    """Or else an empty one, which leaves the model's own samples to look among."""
    from kinsift.analysis.collection.collection import Collection
    from kinsift.analysis.collection.database import Database
    from kinsift.analysis.collection.ledger import collection_beside

    if chosen or collection_beside(model_path).exists():
        return opened(model, model_path, chosen)
    hint = hint_at_orphans(model_path)
    say(f"The model has no collection yet, so only its own samples are searched. {hint}".strip())
    return Collection(model, Database())


def collection_files(model_path: Path, chosen: Path | None, ledger: Path | None = None) -> list[Path]:
    """The files that `opened_for_discovery` uses, and so no output may replace."""
    from kinsift.analysis.collection.ledger import collection_beside, ledger_beside

    path = chosen or collection_beside(ledger or model_path)
    return [path, Path(f"{path}-journal"), ledger or ledger_beside(model_path)]


def opened_for_discovery(model_path: Path, chosen: Path | None, ledger: Path | None = None) -> Database:
    """A collection to write to, which has taken over the ids of the model's ledger."""
    from kinsift.analysis.collection.database import Database
    from kinsift.analysis.collection.ledger import collection_beside, ledger_beside, take_over

    if not model_path.is_file():
        raise ModelError(f"there is no model at {model_path}")  # before a collection is made for it
    path = chosen or collection_beside(ledger or model_path)
    is_default = not (chosen or ledger)
    is_read_only = is_default and not os.access(path.absolute().parent, os.W_OK)
    if is_read_only:
        say("The model's folder is read-only, so these samples will not be remembered: give --collection FILE.")
    elif is_default and not path.exists():
        _check_not_renamed(model_path, path)
        say(f"Starting the collection {path}. {hint_at_orphans(model_path)}".strip())
    database = Database(None if is_read_only else path)
    take_over(ledger or ledger_beside(model_path), database)
    return database


def hint_at_orphans(model_path: Path) -> str:
    from kinsift.analysis.collection.whereabouts import orphans

    found = " or ".join(map(str, orphans(model_path)))
    return found and f"If the model was renamed, its collection may be {found}: rename that too."


def _check_not_renamed(model_path: Path, path: Path) -> None:
    from kinsift.analysis.collection.whereabouts import has_judged, orphans
    from kinsift.model.model import Model

    if not (candidates := orphans(model_path)):
        return
    model = Model.load(model_path, in_place=True)
    for orphan in candidates:
        if has_judged(model, orphan):
            raise SettingError(
                f"{orphan} is this model's collection from before it was renamed: rename it to {path}, "
                f"or give --collection {path} to start an empty one"
            )


def classify_remembering(
    model: Model, model_path: Path, chosen: Path, inputs: list[Path], reading: ReadOptions, progress: Progress
) -> tuple[Iterator[Verdict], ExportedTags]:
    from kinsift.analysis.collection.collection import Collection
    from kinsift.analysis.collection.exported_tags import ExportedTags
    from kinsift.analysis.discover.discovery import remembered_verdicts
    from kinsift.inputs.batches import read_batches

    collection = Collection(model, opened_for_discovery(model_path, chosen))
    batches = read_batches(inputs, model.fitted_reading(reading), kind=model.kind, progress=progress)
    return remembered_verdicts(collection, batches, progress), ExportedTags(collection.database)


def say_unsuited(collection: Collection) -> None:
    from kinsift.analysis.collection.collection import unsuited_note

    if count := collection.count_unsuited():
        say(unsuited_note(count))
