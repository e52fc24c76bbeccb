"""Where dropped samples lie when the service has no collection: in memory, and apart for each open page."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field

from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.analysis.collection.forgetting import forget
from kinsift.model.model import Model

IDLE_SECONDS = 3600  # an open page calls at least once a minute
# Of all pages together.
MOST_PAGES = 256
HELD_BYTES = 512 << 20
HELD_SAMPLES = 100_000


@dataclass
class _Desk:
    collection: Collection
    used: float = field(default_factory=time.monotonic)


class Desks:
    """A page goes by a random id that only it knows. Safe to call from many threads."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._desks: dict[str, _Desk] = {}

    def collection(self, page: str, model: Model) -> Collection:
        self.keep(page)
        with self._turn:
            desk = self._desks.get(page) or _Desk(Collection(model, Database(in_memory=True)))
            if desk.collection.model is not model:
                desk.collection = Collection(model, desk.collection.database)
            if page:
                self._desks[page] = desk
            return desk.collection

    def keep(self, page: str) -> None:
        """This page is still open. Those that have gone without a word lose their desks."""
        with self._turn:
            now = time.monotonic()
            if page in self._desks:
                self._desks[page].used = now
            by_use = sorted(self._desks.items(), key=lambda item: -item[1].used)[:MOST_PAGES]
            self._desks = {id: desk for id, desk in by_use if now - desk.used < IDLE_SECONDS}

    def clear(self, page: str) -> None:
        with self._turn:
            self._desks.pop(page, None)

    def make_room(self) -> None:
        """The fullest desk loses its oldest samples."""
        with self._turn:
            databases = [desk.collection.database for desk in self._desks.values()]
        loads = {each: each.query("SELECT count(*), total(weight) FROM samples")[0] for each in databases}
        counts, weights = ({each: load[part] for each, load in loads.items()} for part in range(2))
        for used, most in ((counts, HELD_SAMPLES), (weights, HELD_BYTES)):
            if sum(used.values()) > most:
                fullest = max(used, key=used.__getitem__)
                oldest = fullest.column("SELECT number FROM samples ORDER BY 1 LIMIT ?", counts[fullest] // 4 + 1)
                forget(fullest, oldest)
                return
