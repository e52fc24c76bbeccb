"""Taking samples out of the collection. SQLite overwrites what they held."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from kinsift.analysis.collection import clusters, token_sample
from kinsift.analysis.collection.collection import Collection, timestamp
from kinsift.analysis.collection.database import LIST, Database, listed
from kinsift.errors import InputError, SettingError

MOST_DAYS = 36_500


def chosen_to_forget(collection: Collection, hashes: Iterable[str], older_than: float | None) -> list[int]:
    """The samples with these hashes or names, or those last seen more than so many days ago."""
    hashes = list(hashes)
    if bool(hashes) == (older_than is not None):
        raise SettingError("give either the samples' hashes or --older-than DAYS (older_than=)")
    if older_than is None:
        return sorted({one_sample(collection, text) for text in hashes})
    if not 0 <= older_than <= MOST_DAYS:
        raise SettingError(f"the number of days must be from 0 to {MOST_DAYS}")
    limit = timestamp(datetime.now(UTC) - timedelta(older_than))
    return collection.database.column("SELECT number FROM samples WHERE last_seen <= ?", limit)


def one_sample(collection: Collection, text: str) -> int:
    numbers = collection.find(text)
    if not numbers:
        raise InputError(f"the collection has no sample with the hash or name {text}")
    if len(numbers) > 1:
        raise InputError(f"{text} fits {len(numbers)} samples of the collection: give a whole hash")
    return numbers[0]


def forget(database: Database, numbers: list[int]) -> None:
    with database.writing():
        clusters.release(database, numbers)
        token_sample.unindex(database, numbers)
        keys = f"SELECT key FROM samples WHERE number IN {LIST}"
        database.query(f"DELETE FROM former_clusters WHERE key IN ({keys})", listed(numbers))
        database.query(f"DELETE FROM samples WHERE number IN {LIST}", listed(numbers))
