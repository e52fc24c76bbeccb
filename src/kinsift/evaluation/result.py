"""What an evaluation found: each split's figures, each sample's scores, and how the figures move over time."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np

from kinsift._util.checks import chosen
from kinsift._util.importing import imported
from kinsift.errors import InputError
from kinsift.evaluation.baselines import BASELINES
from kinsift.evaluation.metrics import METRICS, area_under_time, auroc, mean_interval

if TYPE_CHECKING:
    import pandas as pd

Columns: TypeAlias = dict[str, np.ndarray]
Period = Literal["month", "year"]
PERIOD_FIGURES = ("accuracy", "auroc", "known_rejected", "known_misnamed", "unknown_named")
_PERIOD_UNITS = {"month": "M", "year": "Y"}  # of NumPy's dates


@dataclass
class Evaluation:
    """The result of `evaluate`.

    Attributes
    ----------
    description : the samples and the splits, in words.
    runs : one record for each method and split, with its figures.
    scores : a DataFrame with a row for each method, split and test sample. `row` is the sample's position in X, and
        `unknown` says that its `family` was not trained on. The answer is in `nearest`, `novelty` and `rejected`.
    score_columns : the same as a dict of arrays, which needs no pandas.
    warnings : what may flatter or limit the figures.
    cut_date : the first date of the test period, or None if the splits are random.
    """

    description: str = ""
    runs: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    score_columns: Columns = field(default_factory=dict, repr=False, compare=False)
    cut_date: str | None = None

    @cached_property
    def scores(self) -> pd.DataFrame:
        return imported("pandas:DataFrame")(self.score_columns)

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

    def by_period(self, period: Period = "month") -> list[dict[str, Any]]:
        """One record for each method and each month or year that has test samples, earliest first.

        A figure is the mean over the splits in which the period has the samples that it needs, or None if none has.
        """
        unit = chosen(_PERIOD_UNITS, period, "the period")
        if self.cut_date is None:
            raise InputError("figures by period need a split by time, and so dates for the samples")
        periods = np.array(self.score_columns["date"].tolist(), "datetime64[s]").astype(f"datetime64[{unit}]")
        records = []
        for method, of_method in _grouped(self.score_columns | {"period": periods.astype(str)}, "method").items():
            for name, of_period in sorted(_grouped(of_method, "period").items()):
                by_split = [_figures(part) for part in _grouped(of_period, "split").values()]
                means = {figure: _mean([each[figure] for each in by_split]) for figure in PERIOD_FIGURES}
                samples = len(np.unique(of_period["row"]))
                records.append({"method": method, "period": name, "samples": samples} | means)
        return records

    def area_under_time(self, period: Period = "month") -> list[dict[str, Any]]:
        """One record per method, with the area under each figure's curve over time, from 0 to 1.

        It is the AUT of Pendlebury et al., "TESSERACT: Eliminating experimental bias in malware classification across
        space and time", 2019. Every period weighs the same, however many samples it has.
        """
        by_period, records = self.by_period(period), []
        for method in dict.fromkeys(record["method"] for record in by_period):
            own = [record for record in by_period if record["method"] == method]
            times = np.array([record["period"] for record in own], "datetime64").astype(int)
            curves = {figure: np.array([record[figure] for record in own], float) for figure in PERIOD_FIGURES}
            records.append({"method": method} | {name: area_under_time(times, curve) for name, curve in curves.items()})
        return records


def _grouped(scores: Columns, name: str) -> dict[Any, Columns]:
    """The rows of each value of that column, in the order in which the values first occur."""
    masks = {value: scores[name] == value for value in dict.fromkeys(scores[name].tolist())}
    return {value: {key: column[mask] for key, column in scores.items()} for value, mask in masks.items()}


def _figures(scores: Columns) -> dict[str, float | None]:
    """Of one method on one split's samples of one period. None where there are no known, or no unknown, samples."""
    unknown, rejected = scores["unknown"], scores["rejected"]
    named_rightly = ~rejected & (scores["nearest"] == scores["family"])
    has_both = unknown.any() and not unknown.all()
    return {
        "accuracy": _mean(np.where(unknown, rejected, named_rightly)),
        "auroc": auroc(scores["novelty"], unknown) if has_both else None,
        "known_rejected": _mean(rejected[~unknown]),
        "known_misnamed": _mean((~rejected & ~named_rightly)[~unknown]),
        "unknown_named": _mean(~rejected[unknown]),
    }


def _mean(values: Iterable[Any]) -> float | None:
    """Of those that are not None, if there are any."""
    present = [value for value in values if value is not None]
    return float(np.mean(present)) if present else None
