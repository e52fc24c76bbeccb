"""Searching, sorting and paging through the collection."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from kinsift.analysis.collection.collection import Collection, Remembered
from kinsift.analysis.collection.database import LIST, listed, storable
from kinsift.analysis.collection.searching import counting_order, folded, matches

Column = Literal["id", "verdict", "nearest", "cluster", "score", "last_seen"]
# As bytes, because the JSON of a name may hold what is not Unicode.
_ID = "CAST(json_extract(record, '$.id') AS BLOB)"
_SUBMITTED = "coalesce(json_extract(record, '$.submitted_sha256'), key)"
_SEARCHED = """(SELECT group_concat(name, ' ') FROM sightings WHERE sample = samples.number),
    coalesce(md5, '') || ' ' || coalesce(sha1, '') || ' ' || json_extract(record, '$.type', '$.packer',
        '$.submitted_sha256'),
    CAST(json_extract(record, '$.reason') AS BLOB)"""


@dataclass(frozen=True)
class Asked:
    search: str = ""
    verdict: str | None = None
    cluster: str | None = None
    sort: Column | None = None  # by default the latest submitted files come first
    descending: bool = False
    first: int = 0
    chosen: str | None = None  # a sample's key
    seek: bool = False  # give the page that the chosen sample is on, if it is on any
    count: int = 25


@dataclass(frozen=True)
class Listing:
    samples: list[Remembered]
    first: int
    total: int  # that pass the search and the filters
    hidden: int  # that pass the search, but not the filters
    counts: dict[str, int]  # by verdict, in the whole collection
    chosen: Remembered | None  # if it passes the search and the filters


@dataclass(frozen=True)
class Held:
    """What lies in a holder, at any depth."""

    counts: dict[str, int]  # by verdict
    families: list[str]


class _Row(NamedTuple):
    number: int
    key: str
    verdict: str
    nearest: str | None
    cluster: str | None
    score: float | None
    last_seen: str
    submitted: str
    id: bytes | None
    names: str | None = None
    facts: str | None = None
    reason: bytes | None = None


@dataclass(frozen=True)
class Browser:
    collection: Collection
    rejudged: Mapping[int, Remembered] = field(default_factory=dict)  # shown in place of the stored samples

    def listing(self, asked: Asked) -> Listing:
        words = folded(asked.search).split()
        rows = self._rows(with_id=asked.sort == "id", with_text=bool(words))
        hits = [row for row in rows if _matches(words, row)] if words else rows
        shown = [row for row in hits if asked.verdict in (None, row.verdict) and asked.cluster in (None, row.cluster)]
        shown = _sorted(shown, asked.sort, asked.descending) if asked.sort else _by_submitted_file(shown)
        place = next((at for at, row in enumerate(shown) if row.key == asked.chosen), None)
        first = asked.first if asked.first < len(shown) else 0
        if asked.seek and place is not None:
            first = place - place % asked.count
        samples = self.samples(row.number for row in shown[first : first + asked.count])
        chosen = None if place is None else next(iter(self.samples([shown[place].number])), None)
        return Listing(samples, first, len(shown), len(hits) - len(shown), Counter(row.verdict for row in rows), chosen)

    def samples(self, numbers: Iterable[int]) -> list[Remembered]:
        return [self.rejudged.get(each.number, each) for each in self.collection.samples(numbers)]

    def clusters(self, most: int, among: list[str] | None = None) -> list[tuple[str, int]]:
        """Ids and sizes, of those that grew last."""
        left = [number for number, sample in self.rejudged.items() if sample.cluster is None]
        chosen, values = ("IS NOT NULL", ()) if among is None else (f"IN {LIST}", (listed(among),))
        sql = f"""SELECT cluster, count(*) FROM samples WHERE cluster {chosen} AND number NOT IN {LIST}
            GROUP BY 1 ORDER BY max(number) DESC LIMIT ?"""
        return self.collection.database.query(sql, *values, listed(left), most)

    def count_submitted(self) -> int:
        """The distinct files that the samples arrived as or in."""
        sql = """SELECT count(DISTINCT iif(submitted = '', key, submitted))
            FROM sightings JOIN samples ON samples.number = sample"""
        return self.collection.database.column(sql)[0]

    def sightings(self, key: str, most: int) -> list[tuple[str, str, str]]:
        """When, under which name and with which verdict a sample arrived, the latest first."""
        sql = """SELECT seen, name, sightings.verdict FROM sightings JOIN samples ON samples.number = sample
            WHERE key = ? ORDER BY sightings.number DESC LIMIT ?"""
        return self.collection.database.query(sql, storable(key), most)

    def holders(self, member: Remembered, most: int) -> list[tuple[str, Remembered]]:
        """All that it has arrived in, outermost first, each with the name that it had then."""
        sql = """WITH arrivals AS (SELECT name, submitted FROM sightings WHERE sample = ?1 AND submitted != ''),
            candidates AS (
                SELECT holder.name, holder.sample, arrivals.name AS member FROM arrivals
                    JOIN sightings AS holder ON holder.submitted = arrivals.submitted AND holder.submitted != ''
                UNION ALL SELECT holder.name, holder.sample, arrivals.name FROM arrivals
                    JOIN samples ON key = arrivals.submitted JOIN sightings AS holder ON holder.sample = samples.number
            )
            SELECT DISTINCT name, sample FROM candidates WHERE substr(member, 1, length(name) + 1) = name || '!'
            ORDER BY name LIMIT ?2"""
        return self._named(self.collection.database.query(sql, member.number, most))

    def members(self, holder: Remembered, most: int) -> list[tuple[str, Remembered]]:
        """Each with its name in this holder. A member's own members follow it."""
        found = sorted(self._members(holder), key=lambda row: [counting_order(part) for part in row[0].split("!")])
        return self._named([(name, number) for name, number, *_ in found[:most]])

    def held(self, holder: Remembered) -> Held:
        outcomes: list[tuple[str, str | None]] = [
            (today.verdict.verdict, today.verdict.nearest)
            if (today := self.rejudged.get(number))
            else (verdict, nearest)
            for _, number, verdict, nearest in self._members(holder)
        ]
        families = {str(nearest) for verdict, nearest in outcomes if verdict == "known"}
        return Held(Counter(verdict for verdict, _ in outcomes), sorted(families))

    def _members(self, holder: Remembered) -> list[tuple[str, int, str, str | None]]:
        sql = """SELECT name, sample, samples.verdict, samples.nearest FROM sightings
            JOIN samples ON samples.number = sample
            WHERE submitted != '' AND submitted = ?1 AND name > ?2 || '!' AND name < ?2 || '"'"""
        submitted = holder.verdict.submitted_sha256 or holder.verdict.sha256
        return self.collection.database.query(sql, submitted, storable(holder.verdict.id))

    def _named(self, names: list[tuple[str, int]]) -> list[tuple[str, Remembered]]:
        samples = {each.number: each for each in self.samples(number for _, number in names)}
        return [(name, samples[number]) for name, number in names if number in samples]

    def _rows(self, *, with_id: bool, with_text: bool) -> list[_Row]:
        columns = ["number, key, verdict, nearest, cluster, score, last_seen", _SUBMITTED, _ID if with_id else "NULL"]
        columns += [_SEARCHED] if with_text else []
        stored = self.collection.database.query(f"SELECT {', '.join(columns)} FROM samples ORDER BY number DESC")
        return [self._as_today(_Row(*row)) for row in stored]

    def _as_today(self, row: _Row) -> _Row:
        if not (sample := self.rejudged.get(row.number)):
            return row
        today = sample.verdict
        return row._replace(
            verdict=today.verdict,
            nearest=storable(today.nearest),
            score=today.score,
            cluster=sample.cluster,
            reason=(storable(today.reason) or "").encode(),
        )


def _matches(words: list[str], row: _Row) -> bool:
    facts = row.key, row.nearest, row.cluster, row.facts, _text(row.reason)
    return matches(words, row.verdict, row.names or "", " ".join(filter(None, facts)))


def _by_submitted_file(latest_first: list[_Row]) -> list[_Row]:
    """Within a file, samples are in the order in which they came, so that members follow their holder."""
    files: dict[str, list[_Row]] = {}
    for row in latest_first:
        files.setdefault(row.submitted, []).append(row)
    return [row for rows in files.values() for row in reversed(rows)]


def _sorted(rows: list[_Row], column: Column, descending: bool) -> list[_Row]:
    """Those without a value come last."""

    def order(row: _Row) -> Any:
        value = getattr(row, column)
        return counting_order(_text(value)) if column in ("id", "nearest") else value

    valued = sorted((row for row in rows if getattr(row, column) is not None), key=order, reverse=descending)
    return valued + [row for row in rows if getattr(row, column) is None]


def _text(value: str | bytes | None) -> str:
    return value.decode(errors="ignore") if isinstance(value, bytes) else value or ""
