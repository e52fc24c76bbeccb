"""Methods and baselines, measured on the same splits and ranked."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from kinsift._util.progress import Progress, silent
from kinsift.errors import InputError, KinsiftError, SettingError
from kinsift.evaluation.baselines import BASELINES
from kinsift.evaluation.metrics import METRICS, mean_interval, open_set_metrics
from kinsift.evaluation.splits import UNKNOWN_PARTS, Split, make_splits, one_per_group, time_cutoff
from kinsift.kinds import kind_named
from kinsift.model.model import ExtraData
from kinsift.model.recipe import Recipe
from kinsift.model.references import References
from kinsift.model.train import train
from kinsift.openset.calibration import calibrate
from kinsift.openset.recognizer import HeldOut, Vectors
from kinsift.samples import Batch

SPLIT_KINDS = ("auto", "random", "time")


@dataclass(frozen=True)
class Protocol:
    splits: int = 6
    split_by: str = "auto"  # time, where most samples have dates
    seed: int = 0
    false_unknown_rate: float = 0.05  # of the baselines
    baselines: bool = True

    def check(self) -> None:
        if self.split_by not in SPLIT_KINDS:
            raise SettingError(f"the split must be {', '.join(SPLIT_KINDS)}, not {self.split_by!r}")
        if self.splits < 1:
            raise SettingError("there must be at least one split")


@dataclass
class Evaluation:
    """`runs` holds one record per method and split. `warnings` say what may flatter or limit the figures."""

    description: str = ""
    runs: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def summary(self) -> list[dict[str, Any]]:
        """One record per method, best AUROC first: each figure's mean, and `_low` and `_high` for its interval."""
        records = []
        for method in dict.fromkeys(run["method"] for run in self.runs):
            runs = [run for run in self.runs if run["method"] == method]
            record = {"method": method, "baseline": method in BASELINES, "splits": len(runs)}
            for name, highest in METRICS.items():
                interval = mean_interval([run[name] for run in runs], highest)
                record |= zip((name, f"{name}_low", f"{name}_high"), interval, strict=True)
            records.append(record | {"seconds": float(np.mean([run["seconds"] for run in runs]))})
        records.sort(key=lambda record: -record["auroc"])
        return [{"rank": rank} | record for rank, record in enumerate(records, 1)]


def compare(
    batch: Batch,
    labels: np.ndarray,
    recipes: Mapping[str, Recipe],
    protocol: Protocol,
    *,
    extra: ExtraData | None = None,
    device: str = "auto",
    progress: Progress = silent,
) -> Evaluation:
    """A method that cannot be trained on this input is left out with a warning."""
    protocol.check()
    result = Evaluation()
    progress("finding duplicates", 0, 0)
    if all(recipe.is_default and recipe.views is None for recipe in recipes.values()):
        kind = kind_named(batch.kind)
        batch = replace(
            batch, samples=kind.condensed(kind.default_featurizer(), batch.samples)
        )  # once, for every split
    batch, families, splits = prepare(batch, labels, protocol, result)
    names = [*recipes, *(BASELINES if protocol.baselines else ())]
    refusals: dict[str, str] = {}
    for number, split in enumerate(splits):
        trial = _Trial(batch.take(split.train.tolist()), families[split.train], batch.take(split.test.tolist()))
        unknown = ~np.isin(families[split.test], trial.labels)
        for position, name in enumerate(names):
            if name in refusals:
                continue
            progress(f"evaluating {name}", number * len(names) + position, len(splits) * len(names))
            try:
                if name in recipes:
                    score = partial(trial.method, recipes[name], extra, device)
                else:
                    score = partial(trial.baseline, name, trial.vectors, protocol)
                start = time.perf_counter()
                found = score()
                seconds = time.perf_counter() - start
                figures = open_set_metrics(families[split.test], unknown, *found)
            except (KinsiftError, ModuleNotFoundError) as error:
                refusals[name] = f"{name} was left out: {error}"
                continue
            result.runs.append({"method": name, "split": number} | figures | {"seconds": seconds})
    if refusals.keys() >= set(recipes or names):
        raise SettingError("; ".join(refusals.values()) or "there is nothing to evaluate")
    result.runs = [run for run in result.runs if run["method"] not in refusals]
    result.warnings += refusals.values()
    return result


@dataclass(frozen=True)
class _Trial:
    """Each way of scoring returns the nearest labels, the novelty scores and the rejections."""

    train: Batch
    labels: np.ndarray
    test: Batch

    def method(self, recipe: Recipe, extra: ExtraData | None, device: str) -> tuple[np.ndarray, ...]:
        model = train(self.train, self.labels, recipe, extra=extra, device=device)
        judged = model.judge(self.test.samples)
        return model.families[judged.nearest], judged.novelty, judged.rejected

    @cached_property
    def vectors(self) -> list[Vectors]:
        featurizer = Recipe().build(self.train.kind)[0].fit(self.train.samples)
        return [featurizer.transform(part.samples) for part in (self.train, self.test)]

    def baseline(self, name: str, vectors: list[Vectors], protocol: Protocol) -> tuple[np.ndarray, ...]:
        train, test = vectors
        scores = BASELINES[name](train, self.labels, test, protocol.seed)
        threshold = calibrate(HeldOut(scores.held_out), protocol.false_unknown_rate).threshold
        return scores.nearest, scores.novelty, scores.novelty > threshold


def prepare(
    batch: Batch, labels: np.ndarray, protocol: Protocol, result: Evaluation
) -> tuple[Batch, np.ndarray, list[Split]]:
    """The samples that take part, their families as numbers, and the splits. Describes them in `result`."""
    kind, usable = kind_named(batch.kind), np.ones(len(labels), bool)
    if opaque := list(kind.opaque_reasons(batch.samples)):
        usable[opaque] = False
        result.warnings.append(f"{len(opaque)} opaque samples (packed, or nearly without code) were left out")
    dates = np.array([origin.date or "" for origin in batch.origins])
    by_time = protocol.split_by == "time" or (protocol.split_by == "auto" and _are_dated(dates[usable], result))
    if by_time and (undated := usable & (dates == "")).any():
        if undated.sum() == usable.sum():
            raise SettingError("a split by time needs dates: add a `date` column to the table or the label file")
        result.warnings.append(f"{undated.sum()} samples without a date were left out")
        usable &= ~undated
    if not usable.all():
        batch, labels, dates = batch.take(np.flatnonzero(usable).tolist()), labels[usable], dates[usable]
    names, families = np.unique(labels, return_inverse=True)
    if len(names) < UNKNOWN_PARTS:
        raise InputError(f"evaluation holds families out, so it needs at least {UNKNOWN_PARTS}; there are {len(names)}")

    rows, groups = _distinct(batch, families, dates if by_time else None, result)
    batch, families, dates = batch.take(rows.tolist()), families[rows], dates[rows]
    result.warnings += kind.warnings_for_evaluation(batch.samples, families)
    splits = make_splits(families, groups, dates if by_time else None, protocol.splits, protocol.seed)
    if not splits and by_time and protocol.split_by == "auto":
        result.warnings.append("the split is random: too few families have samples both early and late")
        by_time, splits = False, make_splits(families, groups, None, protocol.splits, protocol.seed)
    if not splits:
        need = "both early and late" if by_time else "that differ"
        raise InputError(f"no split has both known and unknown test samples: more families need samples {need}")
    if len(splits) < protocol.splits:
        result.warnings.append(
            f"only {len(splits)} of {protocol.splits} splits had both known and unknown test samples"
        )
    tested = f"samples from {time_cutoff(dates)} on" if by_time else "those and a quarter of each other family"
    result.description = (
        f"{len(rows)} distinct samples in {len(names)} families. "
        f"Each of {len(splits)} splits holds out a third of the families, and tests on {tested}."
    )
    return batch, families, splits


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
    featurizer = Recipe().build(batch.kind)[0].fit(batch.samples)
    references = References.of(featurizer.transform(batch.samples), families, batch.origins)
    groups = references.duplicate_groups()
    rows = one_per_group(
        families, groups, np.lexsort((families, references.digests, *([] if dates is None else [dates])))
    )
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
