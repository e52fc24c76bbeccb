"""One verdict per sample: the result that every output renders."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from typing_extensions import TypedDict  # the service's pydantic refuses that of Python 3.11

from kinsift.errors import InputError, UnfitSamplesError
from kinsift.model.file.container import check_unchanged
from kinsift.model.model import Judgement, Model
from kinsift.openset.recognizer import Vectors
from kinsift.samples import Batch, Origin

NOT_BENIGN = '"unknown" means like no family in the model. It does not mean benign.'


class SharedCode(TypedDict):
    """A family whose code a program holds without being one of it."""

    family: Any
    share: float  # of the program's own code, from 0 to 1


@dataclass(frozen=True)
class Verdict:
    id: str
    sha256: str | None
    verdict: Literal["known", "ambiguous", "unknown", "opaque", "container", "unsupported", "error"]
    family: Any = None
    nearest: Any = None
    score: float | None = None
    p_value: float | None = None
    reason: str | None = None
    confidence: float | None = None
    type: str | None = None
    size: int | None = None
    md5: str | None = None
    sha1: str | None = None
    parent: str | None = None
    submitted_sha256: str | None = None
    contains: tuple[Any, ...] | None = None  # the families named among its members; None if it has no members
    packer: str | None = None
    shares_code_with: list[SharedCode] | None = None  # the largest share first; None unless a program was compared

    @classmethod
    def about(cls, origin: Origin, verdict: Any, reason: str | None, **judged: Any) -> Verdict:
        if origin.remark:
            reason = f"{reason}; {origin.remark}" if reason else origin.remark
        return cls(
            origin.id,
            origin.sha256,
            verdict,
            reason=reason,
            type=origin.type,
            size=origin.size,
            md5=origin.md5,
            sha1=origin.sha1,
            parent=origin.holder.id if origin.holder else None,
            submitted_sha256=origin.submitted.sha256 if origin.holder else None,
            contains=() if origin.has_members else None,
            packer=origin.packer,
            **judged,
        )

    def record(self) -> dict[str, Any]:
        record = dict(vars(self))
        if self.contains is not None:
            record["contains"] = list(self.contains)
        return record


VERDICT_FIELDS = tuple(field.name for field in fields(Verdict))


@dataclass(frozen=True)
class Judged:
    """A batch with a verdict for each origin, in order, and then one for each failure."""

    batch: Batch
    judgement: Judgement | None  # None if the batch holds failures only
    verdicts: list[Verdict]


def judge(model: Model, batches: Iterable[Batch]) -> Iterator[Judged]:
    """A batch that ends inside a wrapper waits for that wrapper's last member."""
    waiting: deque[Judged] = deque()

    def verdicts() -> Iterator[Verdict]:
        for judged in _judged(model, batches):
            waiting.append(judged)
            yield from judged.verdicts

    final: list[Verdict] = []
    for verdict in with_contents(verdicts()):
        final.append(verdict)
        if len(final) == len(waiting[0].verdicts):
            yield replace(waiting.popleft(), verdicts=final)
            final = []


def with_contents(verdicts: Iterable[Verdict]) -> Iterator[Verdict]:
    """Fill in `contains`. The members of a wrapper or carrier directly follow it."""
    held: list[Verdict] = []
    for verdict in verdicts:
        if held and not (verdict.parent and verdict.id.startswith(f"{held[0].id}!")):
            yield from _with_families(held)
            held = []
        if held or verdict.contains is not None:
            held.append(verdict)
        else:
            yield verdict
    yield from _with_families(held)


def _with_families(verdicts: list[Verdict]) -> list[Verdict]:
    families: dict[int, set[Any]] = {}
    holders: list[int] = []
    for row, verdict in enumerate(verdicts):
        while holders and not verdict.id.startswith(f"{verdicts[holders[-1]].id}!"):
            holders.pop()
        for holder in holders if verdict.verdict == "known" else ():
            families[holder].add(verdict.family)
        if verdict.contains is not None:
            families[row] = set()
            holders.append(row)
    return [
        replace(verdict, contains=tuple(sorted(families[row]))) if row in families else verdict
        for row, verdict in enumerate(verdicts)
    ]


def _judged(model: Model, batches: Iterable[Batch]) -> Iterator[Judged]:
    for batch in batches:
        check_unchanged()  # first too, since reading a file that was cut short would end the process
        for part, judgement in _judged_parts(model, batch):
            found = list(_verdicts(model, part, judgement)) if judgement else []
            errors = [Verdict.about(each.origin, each.verdict, each.reason) for each in part.failures]
            check_unchanged()
            if found or errors:
                yield Judged(part, judgement, found + errors)


def classify(model: Model, batches: Iterable[Batch]) -> Iterator[Verdict]:
    return with_contents(verdict for judged in _judged(model, batches) for verdict in judged.verdicts)


def judge_stored(model: Model, origins: list[Origin], x: Vectors) -> list[Verdict]:
    """Verdicts from the vectors of samples that are not opaque."""
    return list(_verdicts(model, Batch(model.kind, origins, []), model.judge_vectors(x)))


def _judged_parts(model: Model, batch: Batch) -> Iterator[tuple[Batch, Judgement | None]]:
    """The batch and its judgement. Where the featurizer refuses samples, it comes in parts, with those as failures."""
    refused: dict[int, str] = {}
    rows, judgement = np.arange(len(batch.origins)), None
    while len(rows) and judgement is None:
        try:
            fit = batch.take(rows.tolist()) if refused else batch
            judgement = model.judge(fit.samples, fit.origins)
        except UnfitSamplesError as error:
            refused |= {int(rows[position]): reason for position, reason in error.reasons.items()}
            rows = np.delete(rows, list(error.reasons))
        except InputError as error:  # the fault is the whole file's: a missing column, say
            refused |= dict.fromkeys(rows.tolist(), str(error))
            rows = rows[:0]
    if not refused:
        yield batch, judgement
        return
    # A batch lists its failures last, so each run of refused samples ends a part.
    ends = [row + 1 for row in sorted(refused) if row + 1 not in refused]
    for start, end in pairwise(sorted({0, *ends, len(batch.origins)})):
        positions = np.arange(*rows.searchsorted([start, end]))
        part = batch.take(range(start, end))
        part = part.refusing({row - start: refused[row] for row in range(start, end) if row in refused})
        yield part, judgement.take(positions) if judgement and len(positions) else None
    if batch.failures:
        yield Batch(batch.kind, [], [], batch.failures), None


def _verdicts(model: Model, batch: Batch, judgement: Judgement) -> Iterator[Verdict]:
    families, mismatch = model.families.tolist(), model.extractor_mismatch
    columns = (judgement.novelty, model.calibration.p_values(judgement.novelty), judgement.nearest, judgement.runner_up)
    rows = zip(batch.origins, *(column.tolist() for column in columns), strict=True)
    opaque_reasons = model.input_kind.opaque_reasons(batch.samples)
    confidences = [None if math.isnan(chance) else chance for chance in judgement.confidence.tolist()]
    has_no_nearest = (judgement.rejected & model.shares_nothing(judgement.novelty)).tolist()
    for row, (origin, score, p_value, nearest, runner_up) in enumerate(rows):
        if row in opaque_reasons:
            yield Verdict.about(origin, "opaque", opaque_reasons[row])
            continue
        shared = _shared_code(judgement, row, families) if judgement.sharers.size else None
        if judgement.opaque[row]:
            why = f"has the loader of {families[nearest]}, in front of other data that could not be read"
            yield Verdict.about(origin, "opaque", why, nearest=families[nearest], shares_code_with=shared)
            continue
        verdict: Literal["known", "ambiguous", "unknown"]
        if judgement.rejected[row]:
            verdict, family, reason = "unknown", None, f"{_why_unknown(shared)}; this does not mean benign"
        elif runner_up >= 0:
            verdict, family, reason = "ambiguous", None, f"fits both {families[nearest]} and {families[runner_up]}"
        else:
            verdict, family, reason = "known", families[nearest], None
        if mismatch:
            reason = f"{reason}; {mismatch}" if reason else mismatch
        yield Verdict.about(
            origin,
            verdict,
            reason,
            family=family,
            nearest=None if has_no_nearest[row] else families[nearest],
            score=score,
            p_value=p_value,
            confidence=confidences[row],
            shares_code_with=shared,
        )


def _shared_code(judgement: Judgement, row: int, families: list[Any]) -> list[SharedCode]:
    named = () if judgement.rejected[row] else (judgement.nearest[row], judgement.runner_up[row])
    return [
        SharedCode(family=families[sharer], share=round(share, 3))
        for sharer, share in zip(judgement.sharers[row].tolist(), judgement.shares[row].tolist(), strict=True)
        if sharer >= 0 and sharer not in named
    ]


def _why_unknown(shared: list[SharedCode] | None) -> str:
    if not shared:
        return "like no known family"
    return f"shares {shared[0]['share']:.0%} of its code with {shared[0]['family']}, but seems not to be of that family"
