"""Methods and baselines, measured on the same splits and ranked."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift._util.setting_types import (
    Count,
    CountOrZero,
    Share,
    check_settings,
)
from kinsift.errors import InputError, KinsiftError, SettingError
from kinsift.evaluation.baselines import BASELINES
from kinsift.evaluation.metrics import open_set_metrics
from kinsift.evaluation.result import Columns, Evaluation
from kinsift.evaluation.splits import UNKNOWN_PARTS, Split, make_splits, one_per_group, time_cutoff
from kinsift.evaluation.trial import Answers, Trial
from kinsift.inputs.labels.dates import with_iso_dates
from kinsift.kinds import kind_named
from kinsift.model.model import ExtraData
from kinsift.model.recipe import Recipe
from kinsift.model.references import References
from kinsift.samples import Batch, Origin


@dataclass(frozen=True)
class Protocol:
    splits: Count = 6
    split_by: Literal["auto", "random", "time"] = "auto"  # by time where most samples have dates
    seed: CountOrZero = 0
    false_unknown_rate: Share = 0.05  # of the baselines, and of other libraries' estimators
    baselines: bool = True
    cut_date: str | None = None  # the first of the test period. By default it holds the latest quarter of the samples

    def __post_init__(self) -> None:
        check_settings(self)
        if self.cut_date is not None and self.split_by == "random":
            raise SettingError("a cut date needs a split by time, not a random one")
        self.iso_cut_date()

    def iso_cut_date(self) -> str | None:
        if self.cut_date is None:
            return None
        [origin], _ = with_iso_dates([Origin("", date=self.cut_date)])
        if origin.date is None:
            raise SettingError(f"the cut date {self.cut_date!r} is not a date, or could be two: write it as 2024-01-31")
        return origin.date

    @property
    def demands_time(self) -> bool:
        return self.split_by == "time" or self.cut_date is not None


class Prepared(NamedTuple):
    """The samples that take part, and their splits."""

    batch: Batch
    rows: np.ndarray  # where each sample lay in the batch that was given
    families: np.ndarray  # each sample's, as a position in `names`
    names: np.ndarray
    splits: list[Split]


def compare(
    batch: Batch,
    labels: np.ndarray,
    methods: Mapping[str, Recipe | Any],
    protocol: Protocol,
    *,
    extra: ExtraData | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Evaluation:
    """A method is a recipe or a scikit-learn estimator. One that refuses this input is left out with a warning."""
    result = Evaluation()
    progress("finding duplicates", 0, 0)
    if all(isinstance(method, Recipe) and method.is_default and method.views is None for method in methods.values()):
        kind = kind_named(batch.kind)
        condensed = kind.condensed(kind.default_featurizer(), batch.samples)  # once, for every split
        batch = replace(batch, samples=condensed)
    prepared = prepare(batch, labels, protocol, result)
    names = list(dict.fromkeys([*methods, *(BASELINES if protocol.baselines else ())]))
    refusals: dict[str, str] = {}
    scores: list[tuple[str, Columns]] = []
    for number, split in enumerate(prepared.splits):
        trial = _trial(prepared, split, protocol, extra or ExtraData())
        truth = prepared.families[split.test]
        unknown = ~np.isin(truth, trial.labels)
        tested = _tested_samples(prepared, split) | {"unknown": unknown}
        for position, name in enumerate(names):
            if name in refusals:
                continue
            progress(f"evaluating {name}", number * len(names) + position, len(prepared.splits) * len(names))
            try:
                answers, seconds = _timed(_answerer(trial, name, methods.get(name), device))
                figures = open_set_metrics(truth, unknown, *answers)
            except (KinsiftError, ModuleNotFoundError) as error:
                refusals[name] = f"{name} was left out: {error}"
                continue
            run = {"method": name, "split": number}
            result.runs.append(run | figures | {"seconds": seconds})
            named = answers._replace(nearest=prepared.names[answers.nearest])
            of_run = {column: np.full(len(truth), value) for column, value in run.items()}
            scores.append((name, of_run | tested | named._asdict()))
    if refusals.keys() >= set(methods or names):
        raise SettingError("; ".join(refusals.values()) or "there is nothing to evaluate")
    result.runs = [run for run in result.runs if run["method"] not in refusals]
    parts = [part for name, part in scores if name not in refusals]
    result.score_columns = {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}
    result.warnings += refusals.values()
    return result


def _trial(prepared: Prepared, split: Split, protocol: Protocol, extra: ExtraData) -> Trial:
    train, test = prepared.batch.take(split.train.tolist()), prepared.batch.take(split.test.tolist())
    return Trial(train, prepared.families[split.train], test, extra, protocol.seed, protocol.false_unknown_rate)


def _answerer(trial: Trial, name: str, method: Any, device: str) -> Callable[[], Answers]:
    """A baseline's features are made here, so that they are not timed: several share them."""
    if method is None:
        return partial(trial.by_baseline, name, trial.vectors)
    if isinstance(method, Recipe):
        return partial(trial.by_recipe, method, device)
    return partial(trial.by_estimator, method)


def _timed(answer: Callable[[], Answers]) -> tuple[Answers, float]:
    start = time.perf_counter()
    return answer(), time.perf_counter() - start


def _tested_samples(prepared: Prepared, split: Split) -> Columns:
    origins = [prepared.batch.origins[row] for row in split.test]
    return {
        "row": prepared.rows[split.test],
        "id": np.array([origin.id for origin in origins], object),
        "date": np.array([origin.date for origin in origins], object),
        "family": prepared.names[prepared.families[split.test]],
    }


def prepare(batch: Batch, labels: np.ndarray, protocol: Protocol, result: Evaluation) -> Prepared:
    """Choose the samples that take part, and split them. Describes both in `result`."""
    dates = np.array([origin.date or "" for origin in batch.origins])
    usable, by_time = _usable_rows(batch, dates, protocol, result)
    if len(usable) < len(labels):
        batch, labels, dates = batch.take(usable.tolist()), labels[usable], dates[usable]
    names, families = np.unique(labels, return_inverse=True)
    if len(names) < UNKNOWN_PARTS:
        raise InputError(f"evaluation holds families out, so it needs at least {UNKNOWN_PARTS}; there are {len(names)}")
    rows, groups = _distinct(batch, families, dates if by_time else None, result)
    batch, families = batch.take(rows.tolist()), families[rows]
    result.warnings += kind_named(batch.kind).warnings_for_evaluation(batch.samples, families)
    splits = _splits(families, groups, dates[rows] if by_time else None, protocol, result)
    tested = f"samples from {result.cut_date} on" if result.cut_date else "those and a quarter of each other family"
    result.description = (
        f"{len(rows)} distinct samples in {len(names)} families. "
        f"Each of {len(splits)} splits holds out a third of the families, and tests on {tested}."
    )
    return Prepared(batch, usable[rows], families, names, splits)


def _usable_rows(batch: Batch, dates: np.ndarray, protocol: Protocol, result: Evaluation) -> tuple[np.ndarray, bool]:
    """Also whether they are to be split by time."""
    usable = np.ones(len(dates), bool)
    if opaque := list(kind_named(batch.kind).opaque_reasons(batch.samples)):
        usable[opaque] = False
        result.warnings.append(f"{len(opaque)} opaque samples (packed, or nearly without code) were left out")
    by_time = protocol.demands_time or (protocol.split_by == "auto" and _are_dated(dates[usable], result))
    if by_time and (undated := usable & (dates == "")).any():
        if undated.sum() == usable.sum():
            raise SettingError("a split by time needs dates: add a `date` column to the table or the label file")
        result.warnings.append(f"{undated.sum()} samples without a date were left out")
        usable &= ~undated
    return np.flatnonzero(usable), by_time


def _splits(
    families: np.ndarray, groups: np.ndarray, dates: np.ndarray | None, protocol: Protocol, result: Evaluation
) -> list[Split]:
    """By time if there are dates, in which case the cut date is noted in `result`."""
    late = None
    if dates is not None:
        result.cut_date = protocol.iso_cut_date() or time_cutoff(dates)
        late = dates >= result.cut_date
        if protocol.cut_date and (late.all() or not late.any()):
            raise SettingError(f"the cut date must part the samples, which run from {min(dates)} to {max(dates)}")
    splits = make_splits(families, groups, late, protocol.splits, protocol.seed)
    if not splits and late is not None and not protocol.demands_time:
        result.warnings.append("the split is random: too few families have samples both early and late")
        result.cut_date = None
        return _splits(families, groups, None, protocol, result)
    if not splits:
        need = "that differ" if late is None else "both early and late"
        raise InputError(f"no split has both known and unknown test samples: more families need samples {need}")
    if len(splits) < protocol.splits:
        result.warnings.append(
            f"only {len(splits)} of {protocol.splits} splits had both known and unknown test samples"
        )
    return splits


def _are_dated(dates: np.ndarray, result: Evaluation) -> bool:
    dated = dates[dates != ""]
    enough = 2 * len(dated) > len(dates) and len(np.unique(dated)) > 1
    if len(dated) and not enough:
        result.warnings.append("the split is random: too few samples have dates, or all have the same")
    return enough


def _distinct(
    batch: Batch, families: np.ndarray, dates: np.ndarray | None, result: Evaluation
) -> tuple[np.ndarray, np.ndarray]:
    """The earliest row of each family in each group of duplicates, in an order set by content, and its group."""
    featurizer = kind_named(batch.kind).splitting_featurizer().fit(batch.samples)
    references = References.of(featurizer.transform(batch.samples), families, batch.origins)
    groups = references.duplicate_groups()
    sort_keys = [families, references.digests] if dates is None else [families, references.digests, dates]
    rows = one_per_group(families, groups, order=np.lexsort(sort_keys))
    if repeats := len(families) - len(rows):
        result.warnings.append(
            f"{repeats} of {len(families)} samples are duplicates and were counted once. "
            "Near-duplicates also flatter a model: mark them in a `dup_group` column."
        )
    if mixed := np.count_nonzero(np.bincount(groups[rows]) > 1):
        result.warnings.append(
            f"{mixed} groups of duplicates span several families, so no method can get them all right"
        )
    return rows, groups[rows]
