"""Searching, sorting and paging through the collection."""

from __future__ import annotations

import unicodedata
from collections import Counter
from dataclasses import dataclass
from typing import Literal, get_args, get_type_hints

from kinsift.analysis.collection.collection import Collection, Remembered
from kinsift.analysis.collection.database import LIST, listed, storable
from kinsift.model.verdicts import Verdict

Column = Literal["id", "verdict", "nearest", "cluster", "score", "last_seen"]
_ORDERS = {"id": "json_extract(record, '$.id')"}
_VERDICTS = get_args(get_type_hints(Verdict)["verdict"])
_TEXT = """key || ' ' || coalesce(md5, '') || ' ' || coalesce(sha1, '') || ' ' || coalesce(cluster, '') || ' '
    || coalesce(nearest, '') || ' ' || json_extract(record, '$.type', '$.packer', '$.submitted_sha256') || ' '
    || coalesce(json_extract(record, '$.reason'), '') || ' '
    || (SELECT group_concat(name, ' ') FROM sightings WHERE sample = samples.number)"""


@dataclass(frozen=True)
class Listing:
    samples: list[Remembered]
    total: int  # that pass the search and the filters
    hidden: int  # that pass the search, but not the filters
    counts: dict[str, int]  # by verdict, in the whole collection


@dataclass(frozen=True)
class Asked:
    search: str = ""
    verdict: str | None = None
    cluster: str | None = None
    sort: Column | None = None  # by default the latest come first
    descending: bool = False
    first: int = 0
    count: int = 25


def browse(collection: Collection, asked: Asked) -> Listing:
    order = "number DESC"
    if asked.sort:
        order = f"{_ORDERS.get(asked.sort, asked.sort)} {'DESC' if asked.descending else 'ASC'} NULLS LAST, {order}"
    words = _visible(asked.search).split()
    # As bytes, because the JSON of a name may hold what is not Unicode.
    text = f"CAST({_TEXT} AS BLOB)" if words else "NULL"
    rows = collection.database.query(f"SELECT number, verdict, cluster, {text} FROM samples ORDER BY {order}")
    hits = [row for row in rows if _matches(words, row[1], row[3])] if words else rows
    shown = [
        number
        for number, verdict, cluster, _ in hits
        if asked.verdict in (None, verdict) and asked.cluster in (None, cluster)
    ]
    samples = collection.samples(shown[asked.first : asked.first + asked.count])
    return Listing(samples, len(shown), len(hits) - len(shown), Counter(row[1] for row in rows))


def latest_clusters(collection: Collection, most: int, among: list[str] | None = None) -> list[tuple[str, int]]:
    """Ids and sizes, of those that grew last."""
    chosen, values = ("IS NOT NULL", ()) if among is None else (f"IN {LIST}", (listed(among),))
    sql = f"SELECT cluster, count(*) FROM samples WHERE cluster {chosen} GROUP BY 1 ORDER BY max(number) DESC LIMIT ?"
    return collection.database.query(sql, *values, most)


def sightings(collection: Collection, key: str, most: int) -> list[tuple[str, str, str]]:
    """When, under which name and with which verdict a sample arrived, the latest first."""
    sql = """SELECT seen, name, sightings.verdict FROM sightings JOIN samples ON samples.number = sample
        WHERE key = ? ORDER BY sightings.number DESC LIMIT ?"""
    return collection.database.query(sql, storable(key), most)


def _matches(words: list[str], verdict: str, content: bytes) -> bool:
    """As the page searches a batch: a verdict's name matches that verdict alone, unless it is part of a phrase."""
    text = content.decode(errors="ignore")
    if not text.isprintable():
        text = f"{text} {text.encode('unicode_escape').decode()}"  # as the page spells it
    text = _visible(text)
    if len(words) > 1 and " ".join(words) in text:
        return True
    return all(word == verdict if word in _VERDICTS else word in text for word in words)


def _visible(text: str) -> str:
    if not text.isprintable():
        text = "".join(
            " " if char.isspace() else char for char in text if char.isspace() or unicodedata.category(char)[0] != "C"
        )
    return text.lower()
