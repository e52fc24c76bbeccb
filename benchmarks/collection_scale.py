"""What a batch of 1,000 programs and a `similar` query cost with 1,000 remembered programs, and with 100,000.

python benchmarks/collection_scale.py MODULES FOLDER [--sizes 1000 100000]

The programs are variants of the corpus's smallest modules, made in memory, so reading them, which costs the same at any
size, is left out. All are unknown to the model: half are of five huge families and the rest of families of four. The
first 1,000 go through `discover`. The others are written straight from their rows, with some tokens changed if they
are of a huge family and else with all recoded, and with their clusters given.

Of the batch, a third joins the huge families, a third joins small ones and a third founds new ones. FOLDER keeps the
collections. Each size is measured in a new process, which then forgets the batch.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from many_programs import CHANGED, Variants, families_of, train
from sklearn.metrics import adjusted_rand_score

import kinsift
from kinsift.analysis.collection.collection import Collection
from kinsift.analysis.collection.database import Database
from kinsift.analysis.collection.forgetting import forget
from kinsift.analysis.collection.remembering import remember
from kinsift.analysis.discover.discovery import Discoverer, clusters_of, remembered_verdicts
from kinsift.analysis.similar import Search
from kinsift.kinship.token_sets import CHANNEL_SHIFT
from kinsift.model.model import Model
from kinsift.model.verdicts import Judged, judge
from kinsift.samples import Batch, Origin

BATCH = 1000
READ_AT_ONCE = 256  # as the readers hand programs over
QUERIES = 99
BASES = 3
HUGE = 5
UNSEEN = 10**6  # the first family that the model lacks


class SmallVariants(Variants):
    def __init__(self, corpus):
        smallest = [min(folder.iterdir(), key=file_size) for folder in sorted(corpus.iterdir()) if folder.is_dir()]
        self.bases = [program for _, program in kinsift.extract(*sorted(smallest, key=file_size)[:BASES])]


def file_size(path):
    return path.stat().st_size


def key_of(number):
    return f"{number * 0x9E3779B97F4A7C15 % (1 << 64):016x}" * 4  # in no order, as hashes are


def batches(variants, families, numbers, size=READ_AT_ONCE):
    for start in range(0, len(numbers), size):
        pairs = list(zip(families[start : start + size].tolist(), numbers[start : start + size].tolist(), strict=True))
        origins = [Origin(str(number), key_of(number)) for _, number in pairs]
        yield Batch("program", origins, [variants.make(*pair) for pair in pairs])


def fill(variants, model, path, size):
    collection, numbers = Collection(model, Database(path)), np.arange(BATCH)
    families = families_of(BATCH, UNSEEN)
    if not collection.numbers_of([key_of(0)]):
        list(remembered_verdicts(collection, batches(variants, families, numbers, BATCH)))
    samples, x = collection.with_vectors(range(1, BATCH + 1))
    traits, is_huge = collection.traits(each.number for each in samples), families < UNSEEN + HUGE
    plain = Collection(replace(model, references=replace(model.references, landmarks=None)), collection.database)
    for copy in range(len(collection.numbers_of(map(key_of, range(0, size, BATCH)))), size // BATCH):
        keys = [key_of(copy * BATCH + row) for row in range(BATCH)]
        verdicts = [
            replace(each.verdict, id=str(copy * BATCH + row), sha256=keys[row]) for row, each in enumerate(samples)
        ]
        batch = Batch("program", [Origin(each.id) for each in verdicts], [])
        judged = Judged(batch, SimpleNamespace(x=recoded(x, is_huge, copy)), verdicts)
        ids = [each.cluster if huge else f"{each.cluster}-{copy}" for each, huge in zip(samples, is_huge, strict=True)]
        with collection.database.writing():
            remember(plain, judged, {row: traits[each.number] for row, each in enumerate(samples)})
            collection.database.change("INSERT OR IGNORE INTO clusters (id) VALUES (?)", zip(ids))
            collection.database.change(
                "UPDATE samples SET cluster = ?, pending = 0 WHERE key = ?", zip(ids, keys, strict=True)
            )


def recoded(x, is_huge, copy):
    rng, of_huge = np.random.default_rng(copy), np.repeat(is_huge, np.diff(x.indptr))
    changes = rng.integers(1 << CHANNEL_SHIFT, size=x.nnz) * (rng.random(x.nnz) < CHANGED)
    x = x.copy()
    x.indices ^= np.where(of_huge, changes, rng.integers(1 << CHANNEL_SHIFT))
    x.has_sorted_indices = False
    x.sort_indices()
    return x


def true_families(size):
    first, copies = np.tile(families_of(BATCH, UNSEEN), size // BATCH), np.arange(size) // BATCH
    return np.where(first < UNSEEN + HUGE, first, first + BATCH * copies)


def measure(variants, model, path, size):
    remembered, rng = true_families(size), np.random.default_rng(0)
    small = rng.choice(remembered[:BATCH:2], BATCH)
    families = np.choose(
        np.arange(BATCH) % 3, [UNSEEN + np.arange(BATCH) % HUGE, small, 2 * UNSEEN + np.arange(BATCH) // 12]
    )
    new = list(batches(variants, families, 10 * UNSEEN + np.arange(BATCH)))
    queries = list(batches(variants, families[:QUERIES], 20 * UNSEEN + np.arange(QUERIES), 1))
    Discoverer(model).add(next(judge(model, queries)))  # so that nothing is left to import

    start, found = time.process_time(), []
    for query in queries:  # each opens the collection anew, as the command does
        found += Search(Collection(model, Database(path))).of_batches([query])
    query_seconds = (time.process_time() - start) / QUERIES
    with_kin = [(each, family) for each, family in zip(found, families, strict=False) if family < 2 * UNSEEN]

    start = time.process_time()
    discoverer = Discoverer(model, database=Database(path))
    for judged in judge(model, new):
        discoverer.add(judged)
    membership = discoverer.finish().membership
    batch_seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20

    clusters = clusters_of(discoverer.collection, map(key_of, range(size)))
    everyone = [clusters.get(key_of(number)) for number in range(size)] + membership
    new_keys = [origin.sha256 for batch in new for origin in batch.origins]
    forget(discoverer.collection.database, list(discoverer.collection.numbers_of(new_keys).values()))
    return {
        "batch_cpu_seconds": batch_seconds,
        "similar_cpu_seconds": query_seconds,
        "peak_gb": peak,
        "file_mb": file_size(path) / 2**20,
        "kin_found_first": np.mean([remembered[int(each.matches[0].id)] == family for each, family in with_kin]),
        "ari": adjusted_rand_score([*remembered, *families], [id or str(row) for row, id in enumerate(everyone)]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 100_000])
    parser.add_argument("--measure", type=int, help=argparse.SUPPRESS)
    args = parser.parse_args()
    variants, model_path = SmallVariants(args.corpus), args.folder / "model"
    if not model_path.exists():
        train(variants, 100).save(model_path)
    model = Model.load(model_path)
    if args.measure:
        print(
            json.dumps(
                {
                    name: round(value, 4)
                    for name, value in measure(variants, model, args.folder / str(args.measure), args.measure).items()
                }
            )
        )
        return
    for size in args.sizes:
        fill(variants, model, args.folder / str(size), size)
        print(size, end=" ", flush=True)
        subprocess.run([sys.executable, __file__, args.corpus, args.folder, "--measure", str(size)], check=True)


if __name__ == "__main__":
    main()
