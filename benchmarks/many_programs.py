"""Query time, recall and discover's memory on synthetic variants of extracted programs.

python benchmarks/many_programs.py CORPUS query|discover [--sizes 1000 10000 100000]
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

import kinsift
from kinsift.analysis.discover.discovery import Discoverer
from kinsift.kinship.program_tokens import ProgramTokens
from kinsift.model import train as training
from kinsift.model.model import Model
from kinsift.model.recipe import Recipe
from kinsift.model.verdicts import judge
from kinsift.samples import Batch, Origin

LARGEST_FILE = 200_000
CHANGED = 0.03  # of a variant's instructions and strings
QUERIES = 200
RECALLED = 20


class Variants:
    """Family f is one real program with its instructions, constants and strings recoded by f. Imports stay."""

    def __init__(self, corpus):
        self.paths = [path for path in sorted(corpus.glob("*/*")) if path.stat().st_size < LARGEST_FILE][::8]
        self.bases = [program for _, program in kinsift.extract(*self.paths)]

    def make(self, family, number):
        base, rng = self.bases[family % len(self.bases)], np.random.default_rng([family, number])
        shapes = base.shapes ^ np.uint32(family)
        changed = rng.integers(len(shapes), size=int(CHANGED * len(shapes)))
        shapes[changed] = rng.integers(1 << 32, size=len(changed))
        codes = np.where(rng.random(len(base.strings)) < CHANGED, number + (1 << 30), family).tolist()
        strings = tuple(f"{text[:12].replace(' ', '_')}{code}" for text, code in zip(base.strings, codes, strict=True))
        return replace(base, shapes=shapes, strings=strings, constants=base.constants + np.array([0, family << 8]))


def families_of(count, first=0):
    """Half of the samples are in five huge families, and the rest in families of four."""
    return first + np.where(np.arange(count) % 2, np.arange(count) // 2 % 5, 5 + np.arange(count) // 8)


def train(variants, count):
    labels, featurizer = families_of(count), ProgramTokens()
    samples = [featurizer.condense(variants.make(family, n)) for n, family in enumerate(labels.tolist())]
    return training.train(Batch.of("program", samples), labels, Recipe())


def query(variants, sizes):
    models = {}
    for count in sizes:
        start = time.process_time()
        models[count] = train(variants, count)
        print(f"{count}: made and trained in {time.process_time() - start:.0f} s, peak {peak_gb():.1f} GB", flush=True)
    labels = np.random.default_rng(0).choice(families_of(min(sizes)), QUERIES)
    queries = [variants.make(family, 10**7 + n) for n, family in enumerate(labels.tolist())]
    for count, model in models.items():
        start = time.process_time()
        judged = [model.judge([program]) for program in queries]
        ms = 1000 * (time.process_time() - start) / QUERIES
        right = np.mean([model.families[each.nearest[0]] for each in judged] == labels)
        gaps = np.array(
            [
                each.novelty[0] - exact_novelty(model, each.x, label)
                for each, label in zip(judged[:RECALLED], labels, strict=False)
            ]
        )
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder) / "model")
            start, size = time.process_time(), path.stat().st_size / 1e6
            Model.load(path)
            loading, start = time.process_time() - start, time.perf_counter()
            command = [sys.executable, "-m", "kinsift", "classify", path, variants.paths[0], "--no-cache"]
            subprocess.run(command, capture_output=True, check=True)
            cold = time.perf_counter() - start
        print(f"{count}: {ms:.2f} ms a query, family right {right:.3f}, exact neighbour {np.mean(gaps < 1e-9):.2f},")
        print(f"  score at most {gaps.max():.4f} above the exact one; file {size:.0f} MB, loads in {loading:.2f} s,")
        print(f"  kinsift classify takes {cold:.2f} s for one new file")


def exact_novelty(model, query, family):
    """By comparing the query with every reference of its family."""
    recognizer, rows = model.recognizer, np.flatnonzero(model.references.labels == family)
    return 1 - max(recognizer.shares(query, row).sum() for row in rows)


def discover(variants, sizes):
    model = train(variants, 1000)
    for count in sizes:
        labels, discoverer, start = families_of(count, first=10**6), Discoverer(model), time.process_time()
        for rows in np.array_split(np.arange(count), 1 + count // 256):
            origins = [Origin(str(row), f"{row:064x}") for row in rows]
            batch = Batch("program", origins, [variants.make(int(labels[row]), int(row)) for row in rows])
            for judged in judge(model, [batch]):
                discoverer.add(judged)
        read = time.process_time()
        found = discoverer.finish()
        ari = adjusted_rand_score(labels, [id or str(n) for n, id in enumerate(found.membership)])
        unknown = sum(verdict.verdict == "unknown" for verdict in found.verdicts)
        print(f"{count} ({unknown} unknown): made and judged in {read - start:.0f} s,", end=" ")
        print(f"grouped in {time.process_time() - read:.0f} s, peak {peak_gb():.2f} GB, ARI {ari:.3f},", end=" ")
        print(f"{len(found.clusters)} clusters for {len(set(labels))} families", flush=True)


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("task", choices=["query", "discover"])
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 10_000, 100_000])
    args = parser.parse_args()
    {"query": query, "discover": discover}[args.task](Variants(args.corpus), args.sizes)
