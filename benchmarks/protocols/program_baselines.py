"""Open-set nearest-neighbour baselines on the fetched modules.

python -m benchmarks.protocols.program_baselines MODULES

Needs scikit-learn, pandas, py-tlsh, lief and iced-x86. Files are parsed, never run.

Distances
  tlsh     TLSH distance of the file, with names and versions blanked (see blank()).
  imports  1 - Jaccard of imported symbol names (no library names: they hold versions).
  opcodes  1 - Jaccard of mnemonic 3-grams, linear sweep of the executable sections.

Protocol, for each seed 0..19
  unknown  default_rng(seed).choice(F, round(F / 3), replace=False), as indexes into the
           F sorted family names. Every member of an unknown family is a test file.
  known    in a family with R version ranks, members with version_rank < R / 2 train and
           the others test, so no release is on both sides.
  score    distance to the nearest training file, whose family is the prediction
           (a tie goes to the earlier manifest row).
  PE only  the same split, with the ELF files left out of both sides.

Metrics, as mean and standard deviation over the seeds
  accuracy  known test files whose nearest training file is of their own family.
  AUROC     of the score, unknown positive; ties count half.
  named@5%  known test files that get a name and the right one, at the loosest threshold
            that names at most 5% of the unknown test files.
"""

from __future__ import annotations

import argparse
import hashlib
import json
from pathlib import Path
from typing import Any

import iced_x86
import lief
import numpy as np
import tlsh
from scipy import sparse, stats

from .manifests import MODULES, Row, path_of, read_manifest
from .programs import blank, split

SEEDS = range(20)
FEATURES_VERSION = 1  # raise it when extract() changes, so that the cache is not reused


def extract(data: bytes, row: Row) -> dict[str, Any]:
    """Return the three features of one file."""
    binary = lief.parse(data)
    if isinstance(binary, lief.PE.Binary):
        flag = lief.PE.Section.CHARACTERISTICS.MEM_EXECUTE
        code = [bytes(s.content)[: s.virtual_size or None] for s in binary.sections if s.has_characteristic(flag)]
        imports = {
            f"#{entry.ordinal}" if entry.is_ordinal else str(entry.name)
            for library in binary.imports
            for entry in library.entries
        }
        exports = [str(function.name) for function in binary.exported_functions]
    elif isinstance(binary, lief.ELF.Binary):
        code = [bytes(s.content) for s in binary.sections if s.has(lief.ELF.Section.FLAGS.EXECINSTR)]
        symbols = [s for s in binary.dynamic_symbols if s.name]
        imports = {str(s.name) for s in symbols if s.shndx == 0}
        exports = [str(s.name) for s in symbols if s.shndx != 0]
    else:
        raise SystemExit(f"cannot parse {row['member']} of {row['wheel']}")
    grams: set[int] = set()
    for section in code:
        decoder = iced_x86.Decoder(32 if row["format"] == "pe32" else 64, section)
        ops = np.fromiter((instruction.mnemonic for instruction in decoder), dtype=np.int64)
        grams.update(np.unique(ops[:-2] << 32 | ops[1:-1] << 16 | ops[2:]).tolist())
    return {
        "tlsh": tlsh.hash(blank(data, row, exports)),
        "imports": sorted(imports),
        "opcodes": sorted(grams),
    }


def features(row: Row, corpus: Path, cache: Path) -> dict[str, Any]:
    """Return a file's features, from the cache if they are there."""
    entry = cache / f"{row['sha256']}.v{FEATURES_VERSION}.json"
    if not entry.exists():
        path = path_of(row, corpus)
        data = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(data).hexdigest() != row["sha256"]:
            raise SystemExit(f"{path} is missing or damaged: fetch the modules again")
        partial = entry.with_suffix(".part")
        partial.write_text(json.dumps(extract(data, row)))
        partial.replace(entry)
    return dict(json.loads(entry.read_text()))


def jaccard_distances(sets: list[list[Any]]) -> np.ndarray:
    ids: dict[Any, int] = {}
    columns = [ids.setdefault(item, len(ids)) for items in sets for item in items]
    sizes = np.array([len(items) for items in sets])
    matrix = sparse.csr_matrix((np.ones(len(columns)), columns, np.r_[0, sizes.cumsum()]))
    common = (matrix @ matrix.T).toarray()
    return np.asarray(1 - common / np.maximum(sizes[:, None] + sizes[None, :] - common, 1))


def tlsh_distances(hashes: list[str]) -> np.ndarray:
    return np.array([[tlsh.diff(a, b) for b in hashes] for a in hashes], dtype=float)


def evaluate(distances: np.ndarray, rows: list[Row], keep: np.ndarray, seed: int) -> list[float]:
    """Return accuracy, AUROC and named@5% for one seed."""
    train, known, unknown = (mask & keep for mask in split(rows, seed))
    family = np.array([row["family"] for row in rows])
    score = distances[:, train].min(axis=1)
    right = (family[train][distances[:, train].argmin(axis=1)] == family)[known]
    wins = stats.mannwhitneyu(score[unknown], score[known]).statistic
    threshold = np.sort(score[unknown])[unknown.sum() * 5 // 100]
    named = right & (score[known] < threshold)
    return [right.mean(), wins / (unknown.sum() * known.sum()), named.mean()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--manifest", type=Path, default=MODULES)
    parser.add_argument("corpus", type=Path, help="the folder of the fetched modules")
    parser.add_argument("--cache", type=Path, help="feature cache (default: CORPUS.features)")
    args = parser.parse_args()
    cache = args.cache or Path(f"{args.corpus.resolve()}.features")
    cache.mkdir(parents=True, exist_ok=True)
    lief.logging.disable()
    rows = read_manifest(args.manifest)
    found = [features(row, args.corpus, cache) for row in rows]
    methods = {
        "tlsh": tlsh_distances([f["tlsh"] for f in found]),
        "imports": jaccard_distances([f["imports"] for f in found]),
        "opcodes": jaccard_distances([f["opcodes"] for f in found]),
    }
    pe = np.array([row["format"].startswith("pe") for row in rows])
    print(f"{len(rows)} files ({pe.sum()} PE), {len({row['family'] for row in rows})} families")
    print(f"{'formats':9}{'method':9}{'accuracy':15}{'AUROC':15}named@5%")
    for label, keep in (("all", np.ones_like(pe)), ("PE", pe)):
        for method, distances in methods.items():
            runs = np.array([evaluate(distances, rows, keep, seed) for seed in SEEDS])
            cells = (f"{m:.3f} ({s:.3f})" for m, s in zip(runs.mean(0), runs.std(0), strict=True))
            print(f"{label:9}{method:9}{'  '.join(cells)}")


if __name__ == "__main__":
    main()
