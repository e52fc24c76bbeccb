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
TOP = 3


def draw(centres, rng):
    return pd.DataFrame(rng.normal(np.outer(centres, 1 + 0.3 * (np.arange(8) % 3)), 1)).add_prefix("column")


def top_columns(model, rows, trials):
    explanations = Explainer(model, TOP, trials).explain([Batch.of("table", rows)])
    return [{item.text for item in each.evidence + each.new} for each in explanations]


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
        (rows := draw(centres, rng)).to_csv(new, index=False)
        timed(*KINSIFT, "train", known, "-o", path)
        print(f"{count} rows: {timed(*KINSIFT, 'report', path, new, '-o', page)[0]:.1f} CPU seconds")
        hurried, thorough = (top_columns(Model.load(path), rows[:COMPARED], each) for each in (FEWEST_TRIALS, TRIALS))
    kept = sum(len(ours & theirs) for ours, theirs in zip(hurried, thorough, strict=True)) / sum(map(len, thorough))
    print(f"Of the {TOP} columns that `explain` puts first, the report has {kept:.0%} among its first {TOP}.")


if __name__ == "__main__":
    main()
