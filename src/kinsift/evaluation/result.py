"""What an evaluation found: each split's figures, each sample's scores, and how the figures move over time."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from kinsift._util.checks import chosen
from kinsift.errors import InputError
from kinsift.evaluation.baselines import BASELINES
from kinsift.evaluation.metrics import METRICS, area_under_time, auroc, mean_interval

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
    warnings : what may flatter or limit the figures.
    cut_date : the first date of the test period, or None if the splits are random.
    """

    description: str = ""
    runs: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    scores: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False, compare=False)
    cut_date: str | None = None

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
        periods = np.array(self.scores["date"].tolist(), "datetime64[s]").astype(f"datetime64[{unit}]")
        records = []
        for method, of_method in self.scores.assign(period=periods.astype(str)).groupby("method", sort=False):
            for name, of_period in of_method.groupby("period"):
                by_split = pd.DataFrame([_figures(part) for _, part in of_period.groupby("split")], dtype=float)
                means = {figure: None if np.isnan(mean) else mean for figure, mean in by_split.mean().items()}
                records.append({"method": method, "period": name, "samples": of_period["row"].nunique()} | means)
        return records

    def area_under_time(self, period: Period = "month") -> list[dict[str, Any]]:
        """One record per method, with the area under each figure's curve over time, from 0 to 1.

        It is the AUT of Pendlebury et al., "TESSERACT: Eliminating experimental bias in malware classification across
        space and time", 2019. Every period weighs the same, however many samples it has.
        """
        records = []
        for method, curve in pd.DataFrame(self.by_period(period)).groupby("method", sort=False):
            times = np.array(curve["period"].tolist(), "datetime64").astype(int)
            areas = {figure: area_under_time(times, curve[figure].to_numpy(float)) for figure in PERIOD_FIGURES}
            records.append({"method": method} | areas)
        return records


def _figures(scores: pd.DataFrame) -> dict[str, float]:
    """Of one method on one split's samples of one period. NaN where there are no known, or no unknown, samples."""
    unknown, rejected = scores["unknown"], scores["rejected"]
    named_rightly = ~rejected & (scores["nearest"] == scores["family"])
    has_both = unknown.any() and not unknown.all()
    return {
        "accuracy": named_rightly.where(~unknown, rejected).mean(),
        "auroc": auroc(scores["novelty"].to_numpy(), unknown.to_numpy()) if has_both else np.nan,
        "known_rejected": rejected[~unknown].mean(),
        "known_misnamed": (~rejected & ~named_rightly)[~unknown].mean(),
        "unknown_named": (~rejected)[unknown].mean(),
    }
