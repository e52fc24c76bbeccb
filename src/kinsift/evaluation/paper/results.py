"""The runs saved in a folder, and the paper's tables made from them."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from kinsift.evaluation.paper.published import METHODS, published

SIGNIFICANCE = 0.05
METRICS = {
    "auroc": "AUC",
    "auc_at_10_fpr": "AUC at 10% FPR",
    "f1_known": "known F1",
    "f1_unknown": "unknown F1",
    "f1_overall": "overall F1",
    "seconds": "training seconds",
}


@dataclass(frozen=True)
class Results:
    folder: Path
    about: dict[str, Any]
    runs: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> Results:
        runs = pd.DataFrame(json.loads(path.read_text()) for path in sorted((folder / "runs").glob("*.json")))
        return cls(folder, json.loads((folder / "experiment.json").read_text()), runs)

    @property
    def methods(self) -> list[str]:
        return [method for method in METHODS if method in set(self.runs.method)]

    def table(self, metric: str) -> pd.DataFrame:
        """One row per method. An extension is tested against its plain loss, on runs paired by split and seed.

        `gain_low` and `gain_high` bound that test's 95% confidence interval.
        `p_holm` allows for the number of extensions tested.
        """
        values = self.runs.pivot_table(metric, ["split", "run"], "method")[self.methods]
        table = pd.DataFrame({"runs": values.count(), "mean": values.mean(), "sd": values.std()})
        table["published"] = pd.Series(published(self.about["published"], metric), dtype=float)
        table[["gain", "gain_low", "gain_high", "p"]] = np.nan
        for method in values:
            if (plain := method.partition("+")[0]) != method and plain in values:
                gains = (values[method] - values[plain]).dropna()
                table.loc[method, "gain"] = gains.mean()
                if gains.nunique() > 1:
                    test = stats.ttest_1samp(gains, 0)
                    low, high = test.confidence_interval(1 - SIGNIFICANCE)
                    table.loc[method, ["gain_low", "gain_high", "p"]] = [low, high, test.pvalue]
        tested = table.p.dropna().sort_values()
        table["p_holm"] = (tested * np.arange(len(tested), 0, -1)).cummax().clip(upper=1)
        table["significant"] = np.where(table.p < SIGNIFICANCE, np.where(table.gain > 0, "higher", "lower"), "")
        return table.rename_axis("method")

    def caveats(self) -> list[str]:
        """What a reader must know before setting these figures beside the paper's."""
        notes = []
        if self.about["budget"] == "quick":
            notes.append("Quick budget: a shorter schedule than the paper's and, for images, a smaller network.")
        if self.about["options"]:
            notes.append(f"Settings changed from the paper's: {json.dumps(self.about['options'])}.")
        if self.about["published"] and not self.about["comparable"]:
            notes.append(
                f"The published {self.about['published']} figures come from other data and are not comparable."
            )
        return notes
