"""Judging the remembered samples again, with today's model."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.collection import Collection, Remembered, unsuited_note
from kinsift.analysis.collection.remembering import verdict_columns
from kinsift.analysis.discover.grouping import group_pending
from kinsift.model.verdicts import Verdict, judge_stored
from kinsift.openset.recognizer import Vectors

_JUDGED = ("verdict", "family", "nearest", "score", "p_value", "reason", "confidence")
# Unless another writer has judged the sample meanwhile.
_UPDATE = """UPDATE samples SET (model, verdict, nearest, score, record, pending) = (?1, ?2, ?3, ?4, ?5, ?2 = 'unknown')
WHERE number = ?6 AND model = ?7"""


@dataclass(frozen=True)
class Changed:
    before: Remembered
    verdict: Verdict

    def record(self) -> dict[str, Any]:
        old = self.before
        was = {"was": old.verdict.verdict, "was_family": old.verdict.family, "was_cluster": old.cluster}
        return self.verdict.record() | was | {"first_seen": old.first_seen}


@dataclass(frozen=True)
class Rescan:
    changed: list[Changed]  # the samples with another verdict or family than before
    judged: int
    unsuited: int  # samples that could not be judged, since they were read with other features

    @property
    def notes(self) -> list[str]:
        counts = f"{len(self.changed):,} of {self.judged:,} remembered samples have a new verdict."
        return [counts, unsuited_note(self.unsuited)] if self.unsuited else [counts]


def rescan(
    collection: Collection, numbers: Iterable[int] | None = None, *, dry_run: bool = False, progress: Progress = silent
) -> Rescan:
    """Judge these samples, or all, from their features. Unless it is a dry run, the collection takes the verdicts."""
    (total,) = collection.database.column("SELECT count(*) FROM samples WHERE featurizer = ?", collection.featurizer)
    changed, judged = [], 0
    for samples, x in collection.in_parts(numbers):
        progress("judging", judged, total)
        pairs = list(zip(samples, _judged_again(collection, samples, x), strict=True))
        changed += [
            Changed(old, new)
            for old, new in pairs
            if (old.verdict.verdict, old.verdict.family) != (new.verdict, new.family)
        ]
        judged += len(samples)
        if not dry_run:
            _keep(collection, pairs)
    if not dry_run:
        group_pending(collection, progress=progress)
    return Rescan(changed, judged, collection.count_unsuited())


def _judged_again(collection: Collection, samples: list[Remembered], x: Vectors) -> list[Verdict]:
    """What a verdict says of the file itself stays."""
    verdicts = judge_stored(collection.model, [each.origin for each in samples], x)
    return [
        replace(old.verdict, **{name: getattr(new, name) for name in _JUDGED})
        for old, new in zip(samples, verdicts, strict=True)
    ]


def _keep(collection: Collection, pairs: list[tuple[Remembered, Verdict]]) -> None:
    news = [
        (old, new) for old, new in pairs if old.model != collection.model_digest or old.verdict.verdict != new.verdict
    ]
    rows = [(*verdict_columns(collection, new, old.remark), old.number, old.model) for old, new in news]
    with collection.database.writing():
        collection.note_model()
        collection.database.change(_UPDATE, rows)
        clusters.release(collection.database, [old.number for old, new in news if new.verdict != "unknown"])
