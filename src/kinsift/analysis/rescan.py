"""Judging the remembered samples again, with today's model."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from kinsift._util.progress import Progress, silent
from kinsift.analysis.collection import clusters
from kinsift.analysis.collection.collection import Collection, Remembered, unsuited_note
from kinsift.analysis.collection.remembering import verdict_columns
from kinsift.analysis.discover.grouping import group_pending
from kinsift.model.verdicts import Verdict, judge_stored
from kinsift.openset.recognizer import Vectors

_JUDGED = ("verdict", "family", "nearest", "score", "p_value", "reason", "confidence", "shares_code_with")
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
    collection: Collection,
    numbers: Iterable[int] | None = None,
    *,
    dry_run: bool = False,
    progress: Progress = silent,
    deliver: Callable[[list[Changed]], None] | None = None,
) -> Rescan:
    """Judge these samples, or all, from their features. Unless it is a dry run, the collection takes the verdicts.

    It takes the changed ones last, once `deliver` has them, so a run that fails lists them again.
    """
    (total,) = collection.database.column("SELECT count(*) FROM samples WHERE featurizer = ?", collection.featurizer)
    changed, judged = [], 0
    for samples, x in collection.in_parts(numbers):
        progress("judging", judged, total)
        pairs = list(zip(samples, judged_again(collection, samples, x), strict=True))
        changed += [Changed(old, new) for old, new in pairs if _differ(old.verdict, new)]
        judged += len(samples)
        if not dry_run:
            _keep(collection, [(old, new) for old, new in pairs if not _differ(old.verdict, new)])
    found = Rescan(changed, judged, collection.count_unsuited())
    if deliver:
        deliver(changed)
    if not dry_run:
        _keep(collection, [(each.before, each.verdict) for each in changed])
        group_pending(collection, progress=progress)
    return found


def _differ(old: Verdict, new: Verdict) -> bool:
    return (old.verdict, old.family) != (new.verdict, new.family)


def judged_again(collection: Collection, samples: list[Remembered], x: Vectors) -> list[Verdict]:
    verdicts = judge_stored(collection.model, [each.origin for each in samples], x)
    return [_with_judgement(old.verdict, new) for old, new in zip(samples, verdicts, strict=True)]


def _with_judgement(old: Verdict, new: Verdict) -> Verdict:
    """What a verdict says of the file itself stays."""
    return replace(old, **{name: getattr(new, name) for name in _JUDGED})


def _keep(collection: Collection, pairs: list[tuple[Remembered, Verdict]]) -> None:
    news = [(old, new) for old, new in pairs if old.model != collection.model_digest or _differ(old.verdict, new)]
    with collection.database.writing():
        # A holder may have been forgotten meanwhile, and its name must not return with a member's record.
        present = {each.number: each.verdict for each in collection.samples(old.number for old, _ in news)}
        rows = [
            (*verdict_columns(collection, _with_judgement(present[old.number], new), old.remark), old.number, old.model)
            for old, new in news
            if old.number in present
        ]
        collection.note_model()
        collection.database.change(_UPDATE, rows)
        clusters.release(collection.database, [old.number for old, new in news if new.verdict != "unknown"])
