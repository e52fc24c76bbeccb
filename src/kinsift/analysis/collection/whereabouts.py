"""Finding a model's collection when the model has been linked or renamed."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.errors import KinsiftError
from kinsift.model.model import Model

SUFFIX = ".collection.db"


def file_beside(model_path: Path, suffix: str) -> Path:
    """MODEL with that suffix. If there is none, but a link gives the model another name that has one, then that."""
    own = model_path.with_name(model_path.name + suffix)
    if own.exists() or not model_path.exists():
        return own
    for file, owner in _files_and_owners(model_path, suffix):
        if owner.exists() and owner.samefile(model_path):
            return file
    return own


def orphans(model_path: Path) -> list[Path]:
    """The collections in the model's folder whose own model is no longer there."""
    return [file for file, owner in _files_and_owners(model_path, SUFFIX) if not owner.exists()]


def has_judged(model: Model, collection: Path) -> bool:
    try:
        if not collection.stat().st_size:
            return False
        with closing(Database(collection, create=False)) as database:
            digest = Collection(model, database).model_digest
            return bool(database.query("SELECT 1 FROM models WHERE digest = ?", digest))
    except (KinsiftError, OSError):
        return False


def _files_and_owners(model_path: Path, suffix: str) -> list[tuple[Path, Path]]:
    folders = {folder.resolve(): folder for folder in (model_path.resolve().parent, model_path.parent)}
    files = [file for folder in folders.values() for file in sorted(folder.glob(f"?*{suffix}"))]
    return [(file, file.with_name(file.name.removesuffix(suffix))) for file in files]
