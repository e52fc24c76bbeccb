"""Does `status` warn when MLRan arrives in date order, and keep quiet when the same rows are shuffled?

python benchmarks/collection_drift.py MLRAN.csv.gz [--runs 20] [--goodware]

A model learns the first third of the rows. The rest arrive in ten parts, and `status` is asked after each.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import kinsift
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.analysis.discover.discovery import remember_judged
from kinsift.analysis.status import status
from kinsift.model.verdicts import judge
from kinsift.samples import Batch, Origin

PARTS = 10
ORDERS_PER_MODEL = 5


def features(rows):
    return rows.drop(columns=["id", "family", "date", "dup_group"])


def trained(rows):
    return kinsift.OpenSetClassifier().fit(features(rows), rows.family).model_


def warnings_after_each_part(model, rows):
    collection, found = Collection(model, Database()), []
    for part in np.array_split(np.arange(len(rows)), PARTS):
        day = rows.iloc[part].reset_index(drop=True)
        for judged in judge(model, [Batch("table", list(map(Origin, day.id)), features(day))]):
            remember_judged(collection, judged)
        found.append(status(collection).warnings)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--goodware", action="store_true", help="keep the goodware, as one more family")
    args = parser.parse_args()
    rows = pd.read_csv(args.table).sort_values("date", kind="stable")
    rows = rows if args.goodware else rows[rows.family != "goodware"]
    cut = len(rows) // 3

    found = warnings_after_each_part(trained(rows[:cut]), rows[cut:])
    print("in date order, warnings after each part:", [len(each) for each in found])
    print(*(f"  {each.message}" for each in found[-1]), sep="\n", flush=True)
    at_the_end = ever = 0
    for run in range(args.runs):
        if run % ORDERS_PER_MODEL == 0:
            shuffled = rows.sample(frac=1, random_state=run)
            model = trained(shuffled[:cut])
        found = warnings_after_each_part(model, shuffled[cut:].sample(frac=1, random_state=run))
        at_the_end, ever = at_the_end + bool(found[-1]), ever + any(found)
    print(f"shuffled: {at_the_end} of {args.runs} runs warn at the end, and {ever} after any part")


if __name__ == "__main__":
    main()
