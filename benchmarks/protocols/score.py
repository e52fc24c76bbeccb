"""Score kinsift's default, its named methods or the baselines on open-set tasks.

python -m benchmarks.protocols.score DATA big2015 mlran --models default ii+mmf nearest forest --seeds 0 1 2
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score, roc_auc_score

from .baselines import BASELINES
from .tasks import TASKS, Split


def build(name: str) -> Any:
    if name in BASELINES:
        return BASELINES[name]()
    from kinsift import OpenSetClassifier

    return OpenSetClassifier(random_state=0) if name == "default" else OpenSetClassifier(method=name, random_state=0)


def ranking_figures(score: np.ndarray, right: np.ndarray, unknown: np.ndarray) -> dict[str, float]:
    """named_at_5: the known samples named rightly at the cut where 5% of the unknown ones get a name."""
    cut = np.quantile(score[unknown], 0.05)
    return {
        "auroc": roc_auc_score(unknown, score),
        "accuracy": right[~unknown].mean(),
        "named_at_5": (right & (score < cut))[~unknown].mean(),
    }


def verdict_figures(model: Any, split: Split) -> dict[str, float]:
    """Figures at the model's own threshold; f1 is the mean over the known classes and the unknown class."""
    verdict = np.asarray(model.predict(split.x_test)).astype(str)
    unknown, label = split.is_unknown, str(model.unknown_label_)
    return {
        "f1": f1_score(np.where(unknown, label, split.y_test.astype(str)), verdict, average="macro"),
        "known_rejected": (verdict[~unknown] == label).mean(),
        "unknown_named": (verdict[unknown] != label).mean(),
    }


def measure(model: Any, split: Split) -> dict[str, float]:
    start = time.perf_counter()
    model.fit(split.x_train, split.y_train)
    seconds = time.perf_counter() - start
    right = np.asarray(model.predict_nearest(split.x_test)) == split.y_test
    figures = ranking_figures(np.asarray(model.novelty_score(split.x_test)), right, split.is_unknown)
    if hasattr(model, "unknown_label_"):
        figures |= verdict_figures(model, split)
    return figures | {"fit_s": seconds}


def compare(splits: Iterable[Split], models: list[str]) -> pd.DataFrame:
    rows = [{"model": name} | measure(build(name), split) for split in splits for name in models]
    return pd.DataFrame(rows).groupby("model", sort=False).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("tasks", nargs="+", choices=TASKS)
    parser.add_argument("--models", nargs="+", default=["default", *BASELINES])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    args = parser.parse_args()
    for task in args.tasks:
        table = compare((TASKS[task](args.data, seed) for seed in args.seeds), args.models)
        print(f"\n{task}\n{table.round(4).to_string()}", flush=True)


if __name__ == "__main__":
    main()
