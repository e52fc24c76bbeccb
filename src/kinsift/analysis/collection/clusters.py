"""Which samples are in which cluster. An id is never given out twice, and outlives a merger as an alias."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping

from kinsift.analysis.collection.database import LIST, Database, listed, storable
from kinsift.errors import InputError


def new_id(database: Database, seed: str) -> str:
    """An id made from a member's key, so that the same samples give the same id in any collection."""
    while True:
        seed = hashlib.sha256(seed.encode()).hexdigest()
        id = f"c-{seed[:8]}"
        with database.writing():
            if not database.query("SELECT 1 FROM clusters WHERE id = ?", id):
                database.query("INSERT INTO clusters (id) VALUES (?)", id)
                return id


def reserve_id(database: Database, key: str) -> str:
    """For a sample that is in no cluster, the id that a cluster formed around it will take."""
    with database.writing():
        if not (id := former_ids(database, [key]).get(key)):
            database.query("INSERT INTO former_clusters VALUES (?, ?)", key, id := new_id(database, key))
    return id


def aliases(database: Database, id: str) -> list[str]:
    return database.column("SELECT id FROM clusters WHERE merged_into = ? ORDER BY id", id)


def current_id(database: Database, id: str) -> str:
    """The id of the cluster that has this id, or that took it over."""
    sql = "SELECT coalesce(merged_into, id) FROM clusters WHERE id = ?"
    found = database.column(sql, storable(id.strip().lower()))
    if not found or not sizes(database, found):
        raise InputError(f"the collection has no cluster {id}: `kinsift status` lists the growing ones")
    return found[0]


def sizes(database: Database, ids: Iterable[str]) -> dict[str, int]:
    return dict(
        database.query(f"SELECT cluster, count(*) FROM samples WHERE cluster IN {LIST} GROUP BY 1", listed(ids))
    )


def members(database: Database, id: str, most: int = -1) -> list[int]:
    """The latest first."""
    return database.column("SELECT number FROM samples WHERE cluster = ? ORDER BY number DESC LIMIT ?", id, most)


def former_ids(database: Database, keys: Iterable[str]) -> dict[str, str]:
    """By key, the cluster that a sample has left, or that a ledger gave it."""
    joined = "former_clusters JOIN clusters ON id = cluster"
    return dict(
        database.query(f"SELECT key, coalesce(merged_into, id) FROM {joined} WHERE key IN {LIST}", listed(keys))
    )


def merge(database: Database, mergers: Mapping[str, str]) -> None:
    pairs = list(mergers.items())
    database.change("UPDATE samples SET cluster = ?2 WHERE cluster = ?1", pairs)
    database.change("UPDATE clusters SET merged_into = ?2, rule = NULL WHERE id = ?1 OR merged_into = ?1", pairs)


def assign(database: Database, clusters: Mapping[int, str]) -> None:
    """Another writer may have changed a verdict since the samples were grouped."""
    database.change("UPDATE samples SET cluster = ?2 WHERE number = ?1 AND groupable", clusters.items())


def release(database: Database, numbers: Iterable[int]) -> None:
    """Take samples out of their clusters, and dissolve those that are left with one member."""
    leaving = f"number IN {LIST} AND cluster IS NOT NULL"
    chosen = listed(numbers)
    with database.writing():
        left = database.column(f"SELECT DISTINCT cluster FROM samples WHERE {leaving}", chosen)
        database.query(f"REPLACE INTO former_clusters SELECT key, cluster FROM samples WHERE {leaving}", chosen)
        database.query(f"UPDATE samples SET cluster = NULL WHERE {leaving}", chosen)
        database.query(f"UPDATE clusters SET rule = NULL WHERE id IN {LIST}", listed(left))
        if lone := [members(database, id)[0] for id, size in sizes(database, left).items() if size == 1]:
            release(database, lone)
