"""Hand-made channels against the encoder, on unseen builds: benchmarks/function_channels.py WORK [WEIGHTS...]

WORK is the folder of scripts/encoder/train.py. Each WEIGHTS file is measured as one more channel.

paired     the share of a library's functions whose best match by shared tokens, among the x86-64 builds of all the test
           libraries, has the same symbol. Only functions long enough to be encoded count.
programs   the AUROC of a program's overlap with its own x86-64 build against its best with any other program's.
"""

import sys
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import roc_auc_score

sys.path.append(str(Path(__file__).parents[1] / "scripts" / "encoder"))
from builds import UNNAMED, read_builds

from kinsift.kinship.channels.codes import FUNCTION_CODES, SHORTEST_ENCODED
from kinsift.kinship.channels.tokenizer import Tokenizer
from kinsift.kinship.functions.encoder import Encoder

REFERENCE = "bookworm/amd64"
HAND_MADE = ("number runs", "flow steps", "function prints")
CHANNELS = ("functions", "instruction pairs", "constants", *HAND_MADE, "function codes")


def platform_of(build):
    platform = build.package.platform
    return platform if build.package.registry == "debian" else platform.split("/")[0]


def tokens_of(program, encoders):
    """For each channel, its tokens and their functions."""
    tokenizer, every_function = Tokenizer(program), np.ones(len(program.addresses), bool)
    found = {name: tokenizer.tokens(name) for name in CHANNELS}
    for name, encoder in encoders.items():
        hashes, functions = FUNCTION_CODES.find(tokenizer, every_function, **FUNCTION_CODES.settings, encoder=encoder)
        found[name] = hashes.astype(np.int64), functions
    for name, parts in (("hand-made", HAND_MADE), ("hand-made and codes", (*HAND_MADE, "function codes"))):
        found[name] = tuple(map(np.concatenate, zip(*(found[part] for part in parts), strict=True)))
    return found


def overlaps(parts, is_reference):
    """Cosines of all rows with the references, from (token, row) parts. A token weighs 1 / its references."""
    tokens, rows = map(np.concatenate, zip(*parts, strict=True))
    columns = np.unique(tokens, return_inverse=True)[1]
    sets = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (len(is_reference), columns.max() + 1))
    sets = sets.astype(np.float32)
    weights = 1 / np.maximum(sets[is_reference].sum(axis=0), 1)
    sets = sparse.diags_array((sets @ weights + 1) ** -0.5) @ sets
    return sparse.csr_array(sets @ (sets[is_reference] * weights).T)


def paired(work, find):
    parts, labels, platforms = defaultdict(list), [], []
    for build in read_builds("tests"):
        program, names = build.read(work)
        counted = (np.diff(program.bounds) >= SHORTEST_ENCODED) & (names != UNNAMED)
        rows = len(labels) + np.cumsum(counted) - 1
        for name, (tokens, functions) in find(program).items():
            parts[name].append((tokens[counted[functions]], rows[functions[counted[functions]]]))
        labels += names[counted].tolist()
        platforms += [platform_of(build)] * counted.sum()
    labels, platforms = np.array(labels, np.uint64), np.array(platforms)
    is_reference = platforms == REFERENCE
    asked = ~is_reference & np.isin(labels, labels[is_reference])
    table = {}
    for name, found in parts.items():
        scores = overlaps(found, is_reference)[asked]
        right = (labels[is_reference][scores.argmax(axis=1)] == labels[asked]) & (np.diff(scores.indptr) > 0)
        table[name] = pd.Series(right).groupby(platforms[asked]).mean()
    print(f"{asked.sum():,} functions among {is_reference.sum():,}")
    return pd.DataFrame(table)


def programs(work, find):
    builds, parts = read_builds("program"), defaultdict(list)
    for row, build in enumerate(builds):
        for name, (tokens, _) in find(build.read(work)[0]).items():
            parts[name].append((tokens, np.full(len(tokens), row, np.int32)))
    projects, platforms = np.array([(build.project, platform_of(build)) for build in builds]).T
    is_same = projects[:, None] == projects[platforms == REFERENCE]
    table = defaultdict(dict)
    for name, found in parts.items():
        scores = overlaps(found, platforms == REFERENCE).toarray()
        for platform in sorted(set(platforms) - {REFERENCE}):
            own, other = ((scores * mask)[platforms == platform].max(axis=1) for mask in (is_same, ~is_same))
            table[name][platform] = roc_auc_score(np.repeat([1, 0], len(own)), np.append(own, other))
    print(f"{is_same.shape[1]} programs")
    return pd.DataFrame(table)


def main():
    work, *weights = map(Path, sys.argv[1:])
    find = partial(tokens_of, encoders={path.stem: Encoder.read(path) for path in weights})
    for measure in (paired, programs):
        table = measure(work.resolve(), find).rename(index=lambda name: name.removeprefix("bookworm/")).T
        print(f"{measure.__name__}\n{table.assign(mean=table.mean(axis=1)).round(3).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
