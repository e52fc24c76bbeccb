"""One verdict per sample: the result that every output renders."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from kinsift.model.file.container import ModelError, check_unchanged
from kinsift.model.model import Judgement, Model
from kinsift.samples import Batch

_PROBES = 32
NOT_BENIGN = '"unknown" means like no family in the model. It does not mean benign.'


@dataclass(frozen=True)
class Verdict:
    id: str
    sha256: str | None
    verdict: Literal["known", "ambiguous", "unknown", "opaque", "error"]
    family: Any = None
    nearest: Any = None
    score: float | None = None
    p_value: float | None = None
    reason: str | None = None

    def record(self) -> dict[str, Any]:
        return dict(vars(self))


VERDICT_FIELDS = tuple(field.name for field in fields(Verdict))


@dataclass(frozen=True)
class Judged:
    """A batch with a verdict for each origin, in order, and then one for each failure."""

    batch: Batch
    judgement: Judgement | None  # None if the batch holds failures only
    verdicts: list[Verdict]


def judge(model: Model, batches: Iterable[Batch]) -> Iterator[Judged]:
    for batch in batches:
        check_unchanged()  # first too, since reading a file that was cut short would end the process
        for part, judgement in _judged_parts(model, batch):
            found = list(_verdicts(model, part, judgement)) if judgement else []
            errors = [
                Verdict(each.origin.id, each.origin.sha256, "error", reason=each.reason) for each in part.failures
            ]
            check_unchanged()
            yield Judged(part, judgement, found + errors)


def classify(model: Model, batches: Iterable[Batch]) -> Iterator[Verdict]:
    return (verdict for judged in judge(model, batches) for verdict in judged.verdicts)


def _judged_parts(model: Model, batch: Batch) -> Iterator[tuple[Batch, Judgement | None]]:
    """The batch and its judgement. Where the model refuses some rows, it comes in parts, with those as failures."""
    count = len(batch.origins)
    outcome = _attempt(model, batch) if count else None
    if not isinstance(outcome, str):
        yield batch, outcome
    elif count == 1 or all(_attempt(model, batch.take([row])) == outcome for row in _probes(count)):
        # The featurizer counts rows within what it was given, but the verdict's id names the row.
        yield batch.refusing(dict.fromkeys(range(count), outcome.replace("row 0 has", "this row has"))), None
    else:
        yield from _judged_parts(model, batch.take(range(count // 2)))
        yield from _judged_parts(model, replace(batch.take(range(count // 2, count)), failures=batch.failures))


def _probes(count: int) -> range:
    """Rows that, if each fails as the whole did, show that the fault is the file's: a missing column, say."""
    return range(0, count, max(1, count // _PROBES))


def _attempt(model: Model, batch: Batch) -> Judgement | str:
    try:
        return model.judge(batch.samples)
    except ModelError:
        raise
    except ValueError as error:
        return str(error)


def _verdicts(model: Model, batch: Batch, judgement: Judgement) -> Iterator[Verdict]:
    families, mismatch = model.families.tolist(), model.extractor_mismatch
    columns = (judgement.novelty, model.calibration.p_values(judgement.novelty), judgement.nearest, judgement.runner_up)
    rows = zip(batch.origins, *(column.tolist() for column in columns), strict=True)
    for row, (origin, score, p_value, nearest, runner_up) in enumerate(rows):
        if judgement.opaque[row]:
            yield Verdict(origin.id, origin.sha256, "opaque", reason=batch.samples[row].opaque)
            continue
        verdict: Literal["known", "ambiguous", "unknown"]
        if judgement.rejected[row]:
            verdict, family, reason = "unknown", None, "like no known family; this does not mean benign"
        elif runner_up >= 0:
            verdict, family, reason = "ambiguous", None, f"fits both {families[nearest]} and {families[runner_up]}"
        else:
            verdict, family, reason = "known", families[nearest], None
        if mismatch:
            reason = f"{reason}; {mismatch}" if reason else mismatch
        yield Verdict(origin.id, origin.sha256, verdict, family, families[nearest], score, p_value, reason)
