"""Measure explain, discover and enroll on the tables, traces, graphs and images of protocols/tasks.py.

python benchmarks/analyst_loop_other_inputs.py DATA [--tasks big2015 mnist] [--seeds 0 1 2]
"""

import argparse
import copy
import time
from pathlib import Path

import numpy as np
import pandas as pd
from protocols.tasks import TASKS, take
from sklearn.metrics import adjusted_rand_score, homogeneity_score

import kinsift
from kinsift.analysis.explain.explainer import Explainer

EXPLAINED = 12
REMOVED = 5
ENROLLED = 5


def measure(split, task, rng):
    options = {"steps": 400, "effort": "light", "mirror": False} if task == "mnist" else None
    model = kinsift.OpenSetClassifier(options=options).fit(split.x_train, split.y_train)
    unseen = np.flatnonzero(split.is_unknown)
    named = np.flatnonzero(model.predict(split.x_test).astype(str) == split.y_test.astype(str))
    rises = [score_rises(model, take(split.x_test, [row]), rng) for row in rng.choice(named, EXPLAINED)]
    figures = dict(zip(("rise_without_evidence", "rise_without_random"), np.mean(rises, axis=0), strict=True))

    found = model.discover(take(split.x_test, unseen))
    rejected = np.array([verdict.verdict == "unknown" for verdict in found.verdicts])
    clusters = np.array([id or str(n) for n, id in enumerate(found.membership)])
    figures["ari_among_rejected"] = adjusted_rand_score(split.y_test[unseen][rejected], clusters[rejected])

    grouped = np.array([id is not None for id in found.membership])
    figures["homogeneity"] = (
        homogeneity_score(split.y_test[unseen][grouped], clusters[grouped]) if grouped.any() else np.nan
    )

    family = pd.Series(split.y_test[unseen]).mode()[0]
    first, rest = np.split(np.flatnonzero(split.y_test == family), [ENROLLED])
    start = time.process_time()
    grown = copy.copy(model).enroll(take(split.x_test, first), family)
    figures["enroll_cpu_seconds"] = time.process_time() - start
    return figures | {"enrolled_named_rightly": np.mean(grown.predict(take(split.x_test, rest)) == family)}


def score_rises(model, samples, rng):
    """Without the top evidence, and without as many random parts, in standard deviations of the known scores."""
    inner, (explanation,) = model.model_, model.explain(samples, top=REMOVED)
    x = inner.featurizer.transform(samples)
    parts = Explainer(inner).parts(samples[0], x, explanation.verdict.nearest, unknown=False)
    top, rises, count = [item.part for item in explanation.evidence], [], len(parts.names)
    for choose in (lambda: top, lambda: rng.permutation(count)[: len(top)]):
        masks = np.array([~np.isin(range(count), choose()) for _ in range(16)])
        rises.append(inner.judge_vectors(parts.vectors(masks)).novelty.mean() - explanation.verdict.score)
    return np.array(rises) / inner.calibration.known.std()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("--tasks", nargs="+", default=["big2015", "mlran", "cs181", "malnet", "mnist"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    args = parser.parse_args()

    for task in args.tasks:
        runs = [measure(TASKS[task](args.data, seed), task, np.random.default_rng(seed)) for seed in args.seeds]
        print(task, pd.DataFrame(runs).mean().round(3).to_dict(), flush=True)
