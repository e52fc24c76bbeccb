"""Taking samples out of the collection. SQLite overwrites what they held."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from kinsift.analysis.collection import clusters, token_sample
from kinsift.analysis.collection.collection import Collection, timestamp
from kinsift.analysis.collection.database import LIST, Database, listed, storable
from kinsift.errors import InputError, SettingError

MOST_DAYS = 36_500


class Holder(NamedTuple):
    submitted: str  # the SHA-256 of the outermost file, which may be its own
    name: str
    is_member: bool = False


@dataclass(frozen=True)
class Forgotten:
    samples: int
    archives: int  # plain ones, which are no samples, and are known only from their members
    members: int  # of what was forgotten, which stay


def forget_chosen(
    collection: Collection, hashes: Iterable[str], older_than: float | None, *, dry_run: bool = False
) -> Forgotten:
    """The samples with these hashes or names, or those last seen more than so many days ago."""
    hashes, database = list(hashes), collection.database
    if bool(hashes) == (older_than is not None):
        raise SettingError("give either the samples' hashes or --older-than DAYS (older_than=)")
    # In one transaction, so that a sample that is seen again meanwhile is not taken for old.
    with database.reading() if dry_run else database.writing():
        numbers = set() if older_than is None else set(_older_than(database, older_than))
        archives: set[Holder] = set()
        for text in hashes:
            if not collection.find(text) and (found := _archives(database, text)):
                archives |= found
            else:
                numbers.add(one_sample(collection, text))
        members = 0 if dry_run else forget(database, sorted(numbers), archives)
    return Forgotten(len(numbers), len({each.submitted for each in archives}), members)


def one_sample(collection: Collection, text: str) -> int:
    numbers = collection.find(text)
    if not numbers:
        raise InputError(f"the collection has no sample with the hash or name {text}")
    if len(numbers) > 1:
        raise InputError(f"{text} fits {len(numbers)} samples of the collection: give a whole hash")
    return numbers[0]


def forget(database: Database, numbers: list[int], archives: Iterable[Holder] = ()) -> int:
    """Gives the number of their members that stay."""
    with database.writing():
        sql = f"""SELECT coalesce(nullif(submitted, ''), key), name, submitted != ''
            FROM sightings JOIN samples ON samples.number = sample WHERE sample IN {LIST}"""
        holders = {*archives, *map(Holder._make, database.query(sql, listed(numbers)))}
        clusters.release(database, numbers)
        token_sample.unindex(database, numbers)
        keys = f"SELECT key FROM samples WHERE number IN {LIST}"
        database.query(f"DELETE FROM former_clusters WHERE key IN ({keys})", listed(numbers))
        names = f"SELECT name FROM sightings WHERE sample IN {LIST}"
        database.query(f"DELETE FROM exported_tags WHERE key IN ({keys} UNION {names})", *[listed(numbers)] * 2)
        database.query(f"DELETE FROM samples WHERE number IN {LIST}", listed(numbers))
        innermost_first = sorted(holders, key=lambda holder: -len(holder.name))
        return len({member for holder in innermost_first for member in _free_members(database, holder)})


def _older_than(database: Database, days: float) -> list[int]:
    if not 0 <= days <= MOST_DAYS:
        raise SettingError(f"the number of days must be from 0 to {MOST_DAYS}")
    limit = timestamp(datetime.now(UTC) - timedelta(days))
    return database.column("SELECT number FROM samples WHERE last_seen <= ?", limit)


def _archives(database: Database, text: str) -> set[Holder]:
    """The submitted archive with this SHA-256 or name, under each name that it came with."""
    sql = """SELECT DISTINCT submitted FROM sightings WHERE submitted != '' AND (submitted = lower(?1)
        OR instr(?1, '!') = 0 AND name > ?1 || '!' AND name < ?1 || '"')"""
    found = database.column(sql, storable(text))
    if len(found) > 1:
        raise InputError(f"{text} fits {len(found)} archives of the collection: give a whole hash")
    sql = f"SELECT submitted, name FROM sightings WHERE submitted != '' AND submitted IN {LIST}"
    return {Holder(sha256, name.partition("!")[0]) for sha256, name in database.query(sql, listed(found))}


def _free_members(database: Database, holder: Holder) -> list[int]:
    """Take the holder's name and hash out of its members' rows. They become members of what held it, if any."""
    sql = """SELECT sightings.number, sample, key, name, record FROM sightings JOIN samples ON samples.number = sample
        WHERE submitted != '' AND submitted = ?1 AND name > ?2 || '!' AND name < ?2 || '"' ORDER BY name"""
    members = database.query(sql, holder.submitted, holder.name)
    if not members:
        return []
    outer = holder.name.rpartition("!")[0] if holder.is_member else ""
    hashes: dict[str, str] = {}
    for sighting, sample, key, old_name, text in members:
        own_name = old_name.removeprefix(f"{holder.name}!")
        hashes[own_name] = key
        if outer:
            name, submitted = f"{outer}!{own_name}", holder.submitted
        else:
            name, submitted = own_name, next(filter(None, map(hashes.get, _holder_names(own_name))), "")
        database.query(
            "UPDATE OR IGNORE sightings SET name = ?, submitted = ? WHERE number = ?", name, submitted, sighting
        )
        database.query("DELETE FROM sightings WHERE number = ? AND name = ?", sighting, old_name)  # it came twice
        record = json.loads(text)
        if (storable(record["id"]), record.get("submitted_sha256")) == (old_name, holder.submitted):
            parent = storable(record.get("parent", "")) or ""
            inner = parent.removeprefix(holder.name).removeprefix("!")
            place = {"id": name, "parent": "!".join(filter(None, (outer, inner))), "submitted_sha256": submitted}
            record = {field: value for field, value in (record | place).items() if value or field not in place}
            database.query("UPDATE samples SET record = ? WHERE number = ?", json.dumps(record), sample)
    return [sample for _, sample, *_ in members]


def _holder_names(name: str) -> list[str]:
    """The outermost first."""
    return [name[:end] for end, letter in enumerate(name) if letter == "!"]
