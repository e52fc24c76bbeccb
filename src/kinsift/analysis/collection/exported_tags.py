"""The MISP tags that each sample has been exported with, so that an update of its event can take them back."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from kinsift.analysis.collection.database import LIST, Database, listed, storable


@dataclass(frozen=True)
class ExportedTags:
    """A sample's key is its SHA-256, or else its id."""

    database: Database
    dry_run: bool = False

    def event_with(self, keys: Collection[str]) -> str | None:
        """The latest event that holds all of these samples."""
        sql = f"""SELECT event FROM exported_tags WHERE key IN {LIST}
            GROUP BY event HAVING count(DISTINCT key) = ? ORDER BY max(rowid) DESC LIMIT 1"""
        return next(iter(self.database.column(sql, listed(map(storable, keys)), len(keys))), None)

    def of_event(self, event: str) -> dict[str, list[str]]:
        tags = defaultdict(list)
        for key, tag in self.database.query("SELECT key, tag FROM exported_tags WHERE event = ? ORDER BY rowid", event):
            tags[key].append(tag)
        return dict(tags)

    def add(self, event: str, tags: Iterable[tuple[str, str]]) -> None:
        if not self.dry_run:
            rows = ((event, storable(key), tag) for key, tag in tags)
            self.database.change("INSERT OR IGNORE INTO exported_tags VALUES (?, ?, ?)", rows)
