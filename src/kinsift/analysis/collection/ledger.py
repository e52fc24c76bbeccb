"""Where a model's collection lies, and the cluster ids that kinsift 0.1 kept in a ledger beside it."""

from __future__ import annotations

import hashlib
import json
from pathlib import Path

from kinsift.analysis.collection.database import Database
from kinsift.analysis.collection.whereabouts import SUFFIX, file_beside
from kinsift.errors import SettingError

LEDGER_FORMAT = 1


def collection_beside(path: Path) -> Path:
    return file_beside(path, SUFFIX)


def ledger_beside(model_path: Path) -> Path:
    return file_beside(model_path, ".clusters.json")


def take_over(ledger: Path, database: Database) -> None:
    """The samples that it lists keep their ids when they are seen again. It is read once, and left as it is."""
    if not ledger.exists():
        return
    content = ledger.read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    if database.query("SELECT 1 FROM ledgers WHERE sha256 = ?", sha256):
        return
    ids = _parsed(content, ledger)
    with database.writing():
        database.change("INSERT OR IGNORE INTO clusters (id) VALUES (?)", [(id,) for id in set(ids.values())])
        database.change("INSERT OR IGNORE INTO former_clusters VALUES (?, ?)", ids.items())
        database.query("INSERT OR IGNORE INTO ledgers VALUES (?)", sha256)


def _parsed(content: bytes, path: Path) -> dict[str, str]:
    """From each sample's key to its cluster's id."""
    try:
        ledger = json.loads(content)
        ids = ledger["clusters"]
        if ledger["format"] == LEDGER_FORMAT and all((key + id).isascii() for key, id in ids.items()):
            return ids
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise SettingError(f"{path} is not a ledger of cluster ids that this kinsift reads: move it away")
