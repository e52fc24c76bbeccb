"""Measure discover, enroll and explain on the modules, split as protocols/programs.py splits them.

python benchmarks/analyst_loop.py MODULES [--seeds 0 1 2]

The baseline needs py-tlsh.
"""

import argparse
import copy
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import tlsh
from protocols.manifests import MODULES, read_manifest
from protocols.programs import masked, split
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import kinsift
from kinsift.analysis.explain.programs import KINDS, ProgramEvidence
from kinsift.kinship.token_sets import with_entries

EXPLAINED = 10  # named samples per seed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(20))
    args = parser.parse_args()
    rows = read_manifest(MODULES)
    paths = [masked(row, args.corpus.resolve()) for row in rows]
    read = {origin.id: program for origin, program in kinsift.extract(*paths)}
    table = pd.DataFrame(rows).astype({"version_rank": int}).assign(program=[read[str(path)] for path in paths])
    digests = [tlsh.hash(path.read_bytes()) for path in paths]
    distances = np.array([[tlsh.diff(a, b) for b in digests] for a in digests], float)
    runs = []
    for seed in args.seeds:
        train, known, unseen = (table[mask] for mask in split(rows, seed))
        model = kinsift.OpenSetClassifier().fit(list(train.program), train.family)
        figures = discovery(model, unseen, distances) | enrolment(model, known, unseen)
        runs.append(figures | faithfulness(model, known, np.random.default_rng(seed)))
        print(
            seed,
            {name: round(float(value), 3) for name, value in runs[-1].items() if "tlsh" not in name},
            file=sys.stderr,
            flush=True,
        )
    means = pd.DataFrame(runs).agg(["mean", "std"]).T
    by_cut = means.index.str.startswith("tlsh")
    print(means.loc[[*means.index[~by_cut], means["mean"][by_cut].idxmax()]].round(4).to_string())


def discovery(model, unseen, distances):
    """A file in no cluster counts as a cluster of its own. TLSH gets its best linkage and cut, chosen on the test."""
    membership = model.discover(list(unseen.program)).membership
    figures = {"discover_ari": adjusted_rand_score(unseen.family, [id or str(n) for n, id in enumerate(membership)])}
    for method in ("single", "average"):
        tree = linkage(squareform(distances[np.ix_(unseen.index, unseen.index)]), method)
        for cut in range(30, 500, 20):
            figures[f"tlsh_ari_{method}_{cut}"] = adjusted_rand_score(unseen.family, fcluster(tree, cut, "distance"))
    return figures


def enrolment(model, known, unseen):
    def named_rightly(model, samples):
        return np.mean([v.family for v in model.classify(list(samples.program))] == samples.family)

    oldest = unseen.sort_values("version_rank", kind="stable").groupby(["family", "format"]).head(1)
    grown, start = copy.copy(model), time.process_time()
    for family, samples in oldest.groupby("family"):
        grown.enroll(list(samples.program), family)
    seconds = (time.process_time() - start) / oldest.family.nunique()
    return {
        "enrolled_named_rightly": named_rightly(grown, unseen.drop(oldest.index)),
        "old_families_before": named_rightly(model, known),
        "old_families_after": named_rightly(grown, known),
        "enroll_cpu_seconds": seconds,
    }


def faithfulness(model, known, rng):
    """The rise in score without the listed functions, imports and strings, and without as many others of each kind."""
    inner, rises = model.model_, []
    for program in known.program.sample(EXPLAINED, random_state=rng):
        explanation = model.explain([program])[0]
        tokens = ProgramEvidence(program, inner.featurizer, inner.recognizer)
        top = [[item.part for item in explanation.evidence if item.kind == kind] for kind in KINDS]
        # Functions differ in size, so random ones are drawn until they hold as many instructions.
        sizes = [np.diff(program.bounds), np.ones(len(program.imports)), np.ones(len(program.strings))]
        drawn = []
        for parts, size in zip(top, sizes, strict=True):
            order = rng.permutation(len(size))
            drawn.append(order[np.cumsum(size[order]) - size[order] < size[parts].sum()])
        rises.append([score_without(inner, tokens, parts) - explanation.verdict.score for parts in (top, drawn)])
    return dict(zip(("rise_without_evidence", "rise_without_random"), np.mean(rises, axis=0), strict=True))


def score_without(model, tokens, parts):
    removed = np.any([(tokens.kind == kind) & np.isin(tokens.source, each) for kind, each in enumerate(parts)], axis=0)
    is_left = np.isin(np.arange(len(tokens.tokens)), tokens.token[~removed])
    return model.judge_vectors(with_entries(tokens.query, is_left)).novelty[0]


if __name__ == "__main__":
    main()
