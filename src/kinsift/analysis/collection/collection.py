"""The remembered samples, as one model sees them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

import numpy as np

from kinsift.analysis.collection.database import LIST, Database, listed, storable
from kinsift.analysis.collection.identity import featurizer_digest, knowledge_version, model_digest
from kinsift.analysis.collection.vectors import decode_rows
from kinsift.model.model import Model
from kinsift.model.references import stack_rows
from kinsift.model.verdicts import VERDICT_FIELDS, Verdict
from kinsift.openset.recognizer import Vectors
from kinsift.samples import Origin

BYTES_AT_ONCE = 64 << 20
ROWS_AT_ONCE = 2000
HASH = re.compile(r"[0-9a-f]{8,64}")


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class Remembered:
    number: int
    key: str  # its SHA-256, or for a row without one a hash of its features
    verdict: Verdict  # the latest
    cluster: str | None
    first_seen: str
    last_seen: str
    model: str  # the digest of the model that gave the verdict
    featurizer: str | None  # None if it has no score, and so no features
    remark: str | None

    @property
    def origin(self) -> Origin:
        return Origin(self.verdict.id, self.verdict.sha256, self.verdict.sha1, self.verdict.md5, remark=self.remark)

    def record(self) -> dict[str, Any]:
        return self.verdict.record() | {name: getattr(self, name) for name in ("cluster", "first_seen", "last_seen")}


@dataclass(frozen=True)
class Collection:
    """Samples go by their numbers, which are never used twice. Any may be forgotten by another process meanwhile."""

    model: Model
    database: Database

    @cached_property
    def featurizer(self) -> str:
        return featurizer_digest(self.model)

    @cached_property
    def model_digest(self) -> str:
        return model_digest(self.model, self.featurizer)

    def note_model(self) -> None:
        facts = self.model_digest, self.featurizer, self.model.recipe.name
        self.database.query("INSERT OR IGNORE INTO models VALUES (?, ?, ?)", *facts)

    def numbers_of(self, keys: Iterable[str]) -> dict[str, int]:
        return dict(self.database.query(f"SELECT key, number FROM samples WHERE key IN {LIST}", listed(keys)))

    def find(self, text: str) -> list[int]:
        """The samples with this SHA-256, SHA-1, MD5 or start of a SHA-256, or else with this name."""
        if HASH.fullmatch(digits := text.strip().lower()):
            sql = "SELECT number FROM samples WHERE key >= ?1 AND key < ?1 || 'g' OR md5 = ?1 OR sha1 = ?1"
            if numbers := self.database.column(sql, digits):
                return numbers
        return self.database.column("SELECT DISTINCT sample FROM sightings WHERE name = ?", storable(text))

    def samples(self, numbers: Iterable[int]) -> list[Remembered]:
        columns = "number, samples.key, record, cluster, first_seen, last_seen, model, featurizer"
        sql = f"SELECT {columns} FROM json_each(?) AS asked JOIN samples ON number = value ORDER BY asked.key"
        found = []
        for number, key, text, *facts in self.database.query(sql, listed(numbers)):
            record = dict.fromkeys(VERDICT_FIELDS) | json.loads(text)
            if record["contains"] is not None:
                record["contains"] = self._contained(record)
            verdict = Verdict(**{name: record[name] for name in VERDICT_FIELDS})
            found.append(Remembered(number, key, verdict, *facts, remark=record.get("remark")))  # type: ignore[misc]
        return found

    def all_samples(self) -> Iterator[Remembered]:
        """In the order of their arrival."""
        numbers = self.database.column("SELECT number FROM samples ORDER BY number")
        for start in range(0, len(numbers), ROWS_AT_ONCE):
            yield from self.samples(numbers[start : start + ROWS_AT_ONCE])

    def with_vectors(self, numbers: Iterable[int]) -> tuple[list[Remembered], Vectors]:
        """Those of the samples whose features suit the model, in the order given, and their rows."""
        with self.database.reading():
            samples = [each for each in self.samples(numbers) if each.featurizer == self.featurizer]
            sql = "SELECT layout, vector, knowledge FROM json_each(?) JOIN features ON sample = value ORDER BY key"
            rows = self.database.query(sql, listed(each.number for each in samples))
        if not rows:
            return samples, self.model.references.x[:0]
        x, today = decode_rows([row[:2] for row in rows]), knowledge_version(self.model)
        if outdated := [at for at, (_, _, knowledge) in enumerate(rows) if knowledge != today]:
            order = np.arange(len(rows))
            order[outdated] = len(rows) + np.arange(len(outdated))
            x = stack_rows([x, self.model.featurizer.sifted(x[outdated])])[order]
        return samples, x

    def in_parts(self, numbers: Iterable[int] | None = None) -> Iterator[tuple[list[Remembered], Vectors]]:
        """As `with_vectors`, in parts that fit the memory. By default, all samples."""
        chosen = () if numbers is None else (listed(numbers),)
        sql = "SELECT number, weight FROM samples WHERE featurizer = ?" + f" AND number IN {LIST}" * len(chosen)
        weighed = self.database.query(f"{sql} ORDER BY number", self.featurizer, *chosen)
        start = 0
        while part := within_weight(weighed[start : start + ROWS_AT_ONCE], BYTES_AT_ONCE):
            start += len(part)
            samples, x = self.with_vectors(part)
            if samples:
                yield samples, x

    def traits(self, numbers: Iterable[int]) -> dict[int, dict[str, list[str]]]:
        sql = f"SELECT sample, traits FROM features WHERE sample IN {LIST} AND traits IS NOT NULL"
        return {number: json.loads(text) for number, text in self.database.query(sql, listed(numbers))}

    def count_unsuited(self) -> int:
        """The samples whose features were made otherwise than the model makes them."""
        if not self.database.query("SELECT 1 FROM models WHERE featurizer != ?", self.featurizer):
            return 0  # without a pass over the samples
        return self.database.column("SELECT count(*) FROM samples WHERE featurizer != ?", self.featurizer)[0]

    def _contained(self, holder: dict[str, Any]) -> tuple[Any, ...]:
        """From the members' latest verdicts, which a rescan may have changed."""
        sql = """SELECT DISTINCT json_extract(record, '$.family') FROM sightings JOIN samples ON samples.number = sample
            WHERE submitted != '' AND submitted = ?1 AND name > ?2 || '!' AND name < ?2 || '"'
            AND samples.verdict = 'known' ORDER BY 1"""
        return tuple(self.database.column(sql, holder["submitted_sha256"] or holder["sha256"], storable(holder["id"])))


def within_weight(weighed: Iterable[tuple[int, int]], most: int) -> list[int]:
    """The first of these samples, as long as their rows take at most so many bytes, and at least one."""
    numbers: list[int] = []
    total = 0
    for number, weight in weighed:
        total += weight
        if numbers and total > most:
            break
        numbers.append(number)
    return numbers


def unsuited_note(count: int) -> str:
    return (
        f"{count:,} remembered samples were read for a model with other features, before this one was trained or "
        "put in its place. They cannot be compared or judged again until their files go through `kinsift discover`."
    )
