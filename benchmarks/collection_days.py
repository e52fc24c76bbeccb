"""Does feeding the unseen families one file a day give the clusters of feeding them at once, and do their ids last?

python benchmarks/collection_days.py modules|executables CORPUS [--seeds 0 1 2]

The files are split as protocols/ splits them, and arrive in a random order. A file in no cluster counts as its own.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from protocols import executables, programs
from protocols.manifests import EXECUTABLES, MODULES, read_manifest
from sklearn.metrics import adjusted_rand_score

import kinsift
from kinsift.analysis.collection.database import Database
from kinsift.analysis.discover.discovery import Discoverer, clusters_of
from kinsift.model.recipe import Recipe
from kinsift.model.train import train as trained
from kinsift.model.verdicts import judge
from kinsift.samples import Batch, Origin


def discovered(model, files, database):
    discoverer = Discoverer(model, database=database)
    origins = [Origin(sha256, sha256) for sha256 in files.sha256]
    for judged in judge(model, [Batch("program", origins, list(files.program))]):
        discoverer.add(judged)
    return discoverer.finish().membership, discoverer.collection


def ari(files, membership):
    return adjusted_rand_score(files.family, [id or str(row) for row, id in enumerate(membership)])


def measure(train, unseen, seed):
    model = trained(Batch.of("program", list(train.program)), train.family.tolist(), Recipe())
    unseen, database, given = unseen.sample(frac=1, random_state=seed), Database(), defaultdict(set)
    at_once, _ = discovered(model, unseen, Database())
    for day in range(len(unseen)):
        (id,), collection = discovered(model, unseen[day : day + 1], database)
        given[unseen.family.iloc[day]].add(id)
    found = clusters_of(collection, unseen.sha256)
    daily = [found.get(sha256) for sha256 in unseen.sha256]
    ids = pd.DataFrame({"at_once": at_once, "daily": daily}).groupby(unseen.family.to_numpy()).nunique()
    ever = pd.Series({family: len(each - {None}) for family, each in given.items()})
    return {
        "ari_at_once": ari(unseen, at_once),
        "ari_daily": ari(unseen, daily),
        "gap": abs(ari(unseen, at_once) - ari(unseen, daily)),
        "families": len(ids),
        "one_cluster_at_once": (ids.at_once == 1).sum(),
        "one_cluster_in_the_end": (ids.daily == 1).sum(),
        "one_id_ever_given": (ever == 1).sum(),
    }


def splits(args):
    protocol, manifest = (programs, MODULES) if args.kind == "modules" else (executables, EXECUTABLES)
    rows = read_manifest(manifest)
    paths = [protocol.masked(row, args.corpus.resolve()) for row in rows]
    read = {origin.id: program for origin, program in kinsift.extract(*paths)}
    table = pd.DataFrame(rows).assign(program=[read[str(path)] for path in paths])
    for seed in args.seeds:
        if args.kind == "modules":
            trains, _, unknown = programs.split(rows, seed)
        else:
            trains, unknown = executables.split(rows, "mixed", seed)[["trains", "unknown"]].to_numpy().T
        yield table[trains], table[unknown], seed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=["modules", "executables"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    runs = []
    for split in splits(parser.parse_args()):
        runs.append(measure(*split))
        print(split[2], {name: np.round(value, 3).item() for name, value in runs[-1].items()}, flush=True)
    print(pd.DataFrame(runs).agg(["mean", "max"]).T.round(3).to_string())


if __name__ == "__main__":
    main()
