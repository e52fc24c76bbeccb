"""How well `kinsift family` orders real releases, without dates, and with hashes for the files' names.

python benchmarks/family_descent.py MODULES

Of every two samples of different versions, the older is either an ancestor of the newer (right), its descendant
(wrong), in the same variant, or on another branch. Each family is tried whole, and then one format at a time.
"""

import argparse
import hashlib
import itertools
import os
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from protocols.manifests import MODULES, read_manifest
from protocols.programs import kinsift, masked

OUTCOMES = ("right", "wrong", "same variant", "other branch")


def trees(rows, corpus):
    with tempfile.TemporaryDirectory(dir=corpus.parent) as folder:
        work = Path(folder)
        for row in rows:
            (work / "train" / row["family"]).mkdir(parents=True, exist_ok=True)
            os.link(masked(row, corpus), work / "train" / row["family"] / row["sha256"])
        kinsift("train", work / "train", "-o", work / "model")
        return kinsift("family", work / "model", "--format", "jsonl")


def outcomes(variants, rank_of):
    ancestors = {None: set()}
    for variant in variants:
        ancestors[variant["number"]] = ancestors[variant["parent"]] | {variant["parent"]}
    samples = [(rank_of[sha256], variant["number"]) for variant in variants for sha256 in variant["sha256"]]
    for (old_rank, old), (new_rank, new) in itertools.combinations(sorted(samples), 2):
        if old_rank < new_rank:
            yield OUTCOMES[[old in ancestors[new], new in ancestors[old], old == new, True].index(True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    rows, corpus = read_manifest(MODULES), parser.parse_args().corpus.resolve()
    rank_of = {hashlib.sha256(masked(row, corpus).read_bytes()).hexdigest(): int(row["version_rank"]) for row in rows}
    apart = [row | {"family": f"{row['family']}-{row['format']}"} for row in rows]
    for title, labelled in (("all formats together", rows), ("one format at a time", apart)):
        counts, families = defaultdict(Counter), Counter()
        for line in trees(labelled, corpus):
            for order in (line["ordered_by"], "any"):
                counts[order].update(outcomes(line["variants"], rank_of))
                families[order] += 1
        for order, counted in sorted(counts.items()):
            shares = ", ".join(f"{outcome} {counted[outcome] / counted.total():.2f}" for outcome in OUTCOMES)
            print(f"{title}, ordered by {order} ({families[order]} families): {shares}")


if __name__ == "__main__":
    main()
