"""The CPU time of `kinsift report` on a large, narrow table, and what its fewer LIME variants cost the explanations.

python benchmarks/large_report.py [--rows 5000]

The rows are synthetic: 8 columns, four known families, three unknown groups and a few far outliers. Linux only.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from protocols.timing import timed

from kinsift.analysis.explain.explainer import FEWEST_TRIALS, TRIALS, Explainer
from kinsift.model.model import Model
from kinsift.samples import Batch

KINSIFT = (sys.executable, "-m", "kinsift")
COMPARED = 100
MOVED = 2


def draw(centres, rng):
    return pd.DataFrame(rng.normal(np.outer(centres, 1 + 0.3 * (np.arange(8) % 3)), 1)).add_prefix("column")


def moved_columns_found(model, trials):
    """Known rows get two columns moved away. The share of those that the explanation puts first."""
    rng = np.random.default_rng(2)
    rows = draw(rng.choice([0, 6, 12, 18], COMPARED), rng)
    moved = rng.random(rows.shape).argsort(axis=1) < MOVED
    explanations = Explainer(model, MOVED, trials).explain([Batch.of("table", rows + 8 * moved)])
    named = [{item.text.split()[0] for item in each.new} for each in explanations]
    return sum(len(ours & set(rows.columns[truth])) for ours, truth in zip(named, moved, strict=True)) / moved.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=5000)
    count, rng = parser.parse_args().rows, np.random.default_rng(1)
    families = np.repeat([0, 6, 12, 18], 60)
    centres = rng.choice([0, 6, 12, 18, 0, 6, 12, 18, 40, -25, 3], count)
    centres[::997] = 10**6
    with tempfile.TemporaryDirectory() as name:
        known, new, path, page = (Path(name, each) for each in ("known.csv", "new.csv", "model", "report.html"))
        draw(families, rng).assign(family=[f"f{family}" for family in families]).to_csv(known, index=False)
        draw(centres, rng).to_csv(new, index=False)
        timed(*KINSIFT, "train", known, "-o", path)
        print(f"{count} rows: {timed(*KINSIFT, 'report', path, new, '-o', page)[0]:.1f} CPU seconds")
        hurried, thorough = (moved_columns_found(Model.load(path), each) for each in (FEWEST_TRIALS, TRIALS))
    print(f"Of {MOVED} moved columns, the report puts {hurried:.0%} first, and `explain` {thorough:.0%}.")


if __name__ == "__main__":
    main()
