"""How the feed is going: verdicts over time, growing clusters, and warnings of drift.

Each warning compares the latest arrivals with those before them, or with the model's held-out training samples, by a
test that holds if they come in a random order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import Any, Literal, NamedTuple

import numpy as np

from kinsift._util.arrays import rows_by_label
from kinsift.analysis.collection.collection import Collection, timestamp, unsuited_note
from kinsift.analysis.collection.database import LIST, listed
from kinsift.errors import SettingError
from kinsift.model.model import Model

DAYS = 7
MOST_DAYS = 36_500
PERIODS = 31  # the most days, or else months, or else years that are listed
CLUSTERS = 20
ARRIVALS = 200_000  # the latest that are tested

# The chance of any false alarm is at most this for surges, and again for drift, whatever the number of tests.
FALSE_ALARM_RATE = 0.005
SMALLEST_WINDOW = 8
LATEST = 500  # named samples that are compared with the training samples
BASELINE = 8  # a window is compared with at most so many times its own length before it
# In a large feed every trifle is significant, so a change must also be this large.
SMALLEST_RISE = 1.25  # of the share of unknown samples, as a factor
SMALLEST_SHIFT = 0.65  # the chance that a late sample scores above an earlier one


@dataclass(frozen=True)
class Period:
    period: str  # a day, month or year, in UTC
    counts: dict[str, int]  # of the verdicts that samples got when they arrived

    @property
    def unknown_share(self) -> float | None:
        """Among the samples that have a score."""
        scored = sum(self.counts.get(verdict, 0) for verdict in ("known", "ambiguous", "unknown"))
        return self.counts.get("unknown", 0) / scored if scored else None


@dataclass(frozen=True)
class Growth:
    cluster: str
    size: int
    new: int  # members first seen in the last days
    first_seen: str
    last_seen: str


@dataclass(frozen=True)
class Alert:
    warning: Literal["surge", "drift"]
    family: Any  # None if it is about the whole feed
    message: str
    p_value: float  # corrected for the number of tests


@dataclass(frozen=True)
class Status:
    samples: int
    days: int
    periods: list[Period]
    growing: list[Growth]
    warnings: list[Alert]
    notes: list[str]

    def record(self) -> dict[str, Any]:
        return asdict(self)


class _Test(NamedTuple):
    p_value: float
    large: bool
    family: Any
    message: str


def status(collection: Collection, days: int = DAYS) -> Status:
    if not 1 <= days <= MOST_DAYS:
        raise SettingError(f"the number of days must be from 1 to {MOST_DAYS}")
    database = collection.database
    (samples,) = database.column("SELECT count(*) FROM samples")
    sql = f"""SELECT cluster, count(*), sum(first_seen >= ?) AS new, min(first_seen), max(last_seen) FROM samples
        WHERE cluster IS NOT NULL GROUP BY cluster HAVING new ORDER BY new DESC, cluster LIMIT {CLUSTERS}"""
    growing = [Growth(*row) for row in database.query(sql, timestamp(datetime.now(UTC) - timedelta(days)))]
    return Status(samples, days, _periods(collection), growing, _warnings(collection), _notes(collection))


def _periods(collection: Collection) -> list[Period]:
    counts = collection.database.query("SELECT substr(seen, 1, 10), verdict, count(*) FROM sightings GROUP BY 1, 2")
    lengths = len("2024-01-02"), len("2024-01"), len("2024")
    length = next((each for each in lengths if len({day[:each] for day, _, _ in counts}) <= PERIODS), lengths[-1])
    periods: dict[str, Counter[str]] = {}
    for day, verdict, count in counts:
        periods.setdefault(day[:length], Counter())[verdict] += count
    return [Period(name, dict(counted)) for name, counted in sorted(periods.items())]


def _notes(collection: Collection) -> list[str]:
    sql = "SELECT count(*) FROM samples WHERE featurizer = ? AND model != ?"
    (outdated,) = collection.database.column(sql, collection.featurizer, collection.model_digest)
    notes = [f"{outdated:,} samples were last judged by another model: run `kinsift rescan`."] if outdated else []
    return notes + ([unsuited_note(count)] if (count := collection.count_unsuited()) else [])


def _warnings(collection: Collection) -> list[Alert]:
    """From the verdicts of models with the same features and method, since others' scores mean other things."""
    database, model = collection.database, collection.model
    alike = database.column(
        "SELECT digest FROM models WHERE featurizer = ? AND method = ?", collection.featurizer, model.recipe.name
    )
    sql = f"""SELECT verdict = 'unknown', nearest, score, model = ?, seen FROM sightings
        WHERE score IS NOT NULL AND model IN {LIST} ORDER BY number DESC LIMIT {ARRIVALS}"""
    if not (arrivals := database.query(sql, collection.model_digest, listed(alike))[::-1]):
        return []
    if model.input_kind.has_files:
        arrivals = _shuffled_within_runs(arrivals)
    unknown, nearest, scores, by_this_model, _ = map(np.array, zip(*arrivals, strict=True))
    named = np.flatnonzero(unknown == 0)
    families = {str(family): family for family in model.families.tolist()}
    latest = named[by_this_model[named] == 1][-LATEST:]
    drifts = list(_ageing_tests(model, scores[latest], nearest[latest]))
    for rows in map(named.take, rows_by_label(np.unique(nearest[named], return_inverse=True)[1])) if len(named) else ():
        if (name := str(nearest[rows[0]])) in families:
            drifts += _drift_tests(families[name], scores[rows], model.calibration.threshold)
    return _alerts("surge", list(_surge_tests(unknown == 1, nearest))) + _alerts("drift", drifts)


def _shuffled_within_runs(arrivals: list[Any]) -> list[Any]:
    """One command reads its files in the order of their names, and so often family by family. That is no trend."""
    rng = np.random.default_rng(0)
    runs = (list(run) for _, run in groupby(arrivals, key=lambda arrival: arrival[-1]))
    return [run[at] for run in runs for at in rng.permutation(len(run))]


def _windows(count: int) -> Iterator[tuple[slice, slice]]:
    """The latest half, quarter and so on of the arrivals, each after what it is compared with."""
    size = count // 2
    while size >= SMALLEST_WINDOW:
        yield slice(max(0, count - size - BASELINE * size), count - size), slice(count - size, count)
        size //= 2


def _surge_tests(unknown: np.ndarray, nearest: np.ndarray) -> Iterator[_Test]:
    from scipy.stats import fisher_exact

    for early, late in _windows(len(unknown)):
        before, now = unknown[early], unknown[late]
        table = [[now.sum(), (~now).sum()], [before.sum(), (~before).sum()]]
        message = (
            f"Unknown samples surge: {now.mean():.0%} of the latest {len(now):,}, "
            f"against {before.mean():.0%} of the {len(before):,} before them."
        )
        for family, count in Counter(nearest[late][now].tolist()).most_common(1):
            message += f" Most of them are nearest to {family}." if family is not None and 2 * count > now.sum() else ""
        # A share that is high already cannot rise by much, so a like fall in the named share counts too.
        large = now.mean() >= SMALLEST_RISE * before.mean() or SMALLEST_RISE * (~now).mean() <= (~before).mean()
        yield _Test(float(fisher_exact(table, "greater").pvalue), bool(large), None, message)


def _drift_tests(family: Any, scores: np.ndarray, threshold: float) -> Iterator[_Test]:
    for early, late in _windows(len(scores)):
        before, now = scores[early], scores[late]
        message = (
            f"{family} drifts: its latest {len(now):,} samples have a median score of {np.median(now):.3f}, against "
            f"{np.median(before):.3f} before; the threshold is {threshold:.3f}. Check some of them, and enrol them."
        )
        yield _shift_test(now, before, family, message)


def _ageing_tests(model: Model, scores: np.ndarray, nearest: np.ndarray) -> Iterator[_Test]:
    """A feed that had drifted before its first sample was remembered shows only against the training samples."""
    threshold, held_out = model.calibration.threshold, model.calibration.known
    held_out, nearest, scores = (
        held_out[held_out <= threshold],
        nearest[scores <= threshold],
        scores[scores <= threshold],
    )
    if min(len(scores), len(held_out)) < SMALLEST_WINDOW:
        return
    far = Counter(nearest[scores > np.median(held_out)].tolist())
    message = (
        f"The feed drifts from the training samples: the latest {len(scores):,} that fit a family have a median score "
        f"of {np.median(scores):.3f}, against {np.median(held_out):.3f} in training; the threshold is {threshold:.3f}. "
        f"Check recent samples of {', '.join(family for family, _ in far.most_common(3))} first, and enrol them."
    )
    yield _shift_test(scores, held_out, None, message)


def _shift_test(now: np.ndarray, before: np.ndarray, family: Any, message: str) -> _Test:
    from scipy.stats import mannwhitneyu

    result = mannwhitneyu(now, before, alternative="greater", method="asymptotic")
    large = result.statistic >= SMALLEST_SHIFT * len(now) * len(before)
    return _Test(float(result.pvalue), bool(large), family, message)


def _alerts(warning: Literal["surge", "drift"], tests: list[_Test]) -> list[Alert]:
    """The clearest test of each family that passes Bonferroni's correction."""
    alerts: dict[Any, Alert] = {}
    passed = (test for test in tests if test.large and test.p_value * len(tests) <= FALSE_ALARM_RATE)
    for test in sorted(passed, key=lambda test: test.p_value):
        alerts.setdefault(test.family, Alert(warning, test.family, test.message, test.p_value * len(tests)))
    return list(alerts.values())
