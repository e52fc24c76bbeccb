"""Score the nearest training file by its strings, on the splits of crowd.py and executables.py.

python -m benchmarks.protocols.string_baselines crowd CROWD
python -m benchmarks.protocols.string_baselines mixed EXECUTABLES      (or lone, or ported)

A file is the set of its runs of six or more printable characters. `shared strings` is the Jaccard similarity of two
such sets, and `tf-idf` their cosine once each string is weighted by its rarity among the training files. Neither has a
threshold, so the share that is named comes from a cut that is chosen on the test.
"""

from __future__ import annotations

import argparse
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import TfidfTransformer

from . import crowd, executables
from .manifests import CROWD, EXECUTABLES, read_manifest
from .score import ranking_figures

_STRING = re.compile(rb"[ -~]{6,}")
_HASHES = 2**30


def string_sets(paths: Iterable[Path]) -> sparse.csr_array:
    """A row of ones and zeros for each file, with a column for each string that occurs."""
    hasher = FeatureHasher(_HASHES, input_type="string", alternate_sign=False)
    hashed = hasher.transform(set(_STRING.findall(path.read_bytes())) for path in paths)
    _, columns = np.unique(hashed.indices, return_inverse=True)
    return sparse.csr_array((np.ones(len(columns), np.float32), columns, hashed.indptr))


def jaccard(tested: sparse.csr_array, trained: sparse.csr_array) -> np.ndarray:
    shared = (tested @ trained.T).toarray()
    either = tested.sum(1)[:, None] + trained.sum(1) - shared
    return shared / np.maximum(either, 1)


def tf_idf_cosine(tested: sparse.csr_array, trained: sparse.csr_array) -> np.ndarray:
    weights = TfidfTransformer().fit(trained)
    return (weights.transform(tested) @ weights.transform(trained).T).toarray()


SIMILARITIES = {"shared strings": jaccard, "tf-idf": tf_idf_cosine}


def answered(tested: pd.DataFrame, similarities: np.ndarray, trained_families: pd.Series) -> pd.DataFrame:
    nearest = trained_families.to_numpy()[similarities.argmax(1)]
    return tested.assign(score=1 - similarities.max(1), nearest=nearest, right=tested.family == nearest)


def on_crowd(corpus: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    rows = read_manifest(CROWD)
    table = pd.DataFrame(rows).set_index("family", drop=False)
    table["unknown"] = table.known != "1"
    known = table.family[~table.unknown]
    crowd.fetch([row for row in rows if row["known"] == "1"], crowd.TRAINED, corpus)
    crowd.fetch(rows, crowd.TESTED, corpus)
    names = [*(known + f".{crowd.TRAINED}"), *(table.family + f".{crowd.TESTED}")]
    sets = string_sets(corpus / name for name in names)
    for name, similarity in SIMILARITIES.items():
        yield name, crowd.without_forks(answered(table, similarity(sets[len(known) :], sets[: len(known)]), known))


def on_executables(corpus: Path, protocol: str, seeds: Iterable[int]) -> Iterator[tuple[str, pd.DataFrame]]:
    rows = read_manifest(EXECUTABLES)
    sets = string_sets(executables.masked(row, corpus) for row in rows)
    for seed in seeds:
        table = executables.split(rows, protocol, seed)
        trained, tested = table[table.trains], table[~table.trains]
        for name, similarity in SIMILARITIES.items():
            yield name, answered(tested, similarity(sets[tested.index], sets[trained.index]), trained.family)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("protocol", choices=["crowd", *executables.PROTOCOLS])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10), help="of the executables' splits")
    args = parser.parse_args()
    corpus = args.corpus.resolve()
    runs = on_crowd(corpus) if args.protocol == "crowd" else on_executables(corpus, args.protocol, args.seeds)
    figures = pd.DataFrame(
        {"baseline": name} | ranking_figures(tested.score, tested.right, tested.unknown) for name, tested in runs
    )
    print(figures.groupby("baseline").mean().round(4).to_string())


if __name__ == "__main__":
    main()
