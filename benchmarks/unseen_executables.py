"""Measure `discover` and its draft rules on the families of executables that a model does not know.

python benchmarks/unseen_executables.py EXECUTABLES [--seeds 0 1 2] [--others /usr/bin]

The split is the `mixed` protocol's. Each rule is run on all the executables, and on the files in the other folder.
"""

import argparse
from pathlib import Path

import pandas as pd
import yara_x
from protocols.executables import masked, split
from protocols.manifests import EXECUTABLES, read_manifest
from sklearn.metrics import adjusted_rand_score

import kinsift


def discovery(rows, corpus, seed):
    """The adjusted Rand index, and each cluster's commonest family and rule. A file in no cluster is one of its own."""
    table = split(rows, "mixed", seed)
    table["path"] = [masked(row, corpus) for row in table.to_dict("records")]
    train, unseen = table[table.trains], table[table.unknown]
    found = kinsift.OpenSetClassifier().fit(list(train.path), train.family).discover(list(unseen.path))
    groups = [cluster or str(number) for number, cluster in enumerate(found.membership)]
    commonest = unseen.family.groupby(groups).agg(lambda families: families.mode()[0])
    rules = [(commonest[cluster.id], cluster.rule) for cluster in found.clusters]
    return adjusted_rand_score(unseen.family, groups), rules


def matches(rules, files):
    """For each rule, the files that it matches."""
    compiler = yara_x.Compiler()
    for number, rule in enumerate(rules):
        compiler.new_namespace(str(number))
        compiler.add_source(rule.text)
    scanner, found = yara_x.Scanner(compiler.build()), [set() for _ in rules]
    for file in files:
        for match in scanner.scan(file.read_bytes()).matching_rules:
            found[int(match.namespace)].add(file)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    parser.add_argument("--others", type=Path, default=Path("/usr/bin"))
    arguments = parser.parse_args()
    rows, corpus = read_manifest(EXECUTABLES), arguments.corpus.resolve()
    family_of = {masked(row, corpus): row["family"] for row in rows}
    others = {path.resolve() for path in arguments.others.iterdir() if path.is_file()}
    indices, clusters = [], []
    for seed in arguments.seeds:
        index, found = discovery(rows, corpus, seed)
        print(f"seed {seed}: adjusted Rand index {index:.3f}, {len(found)} clusters", flush=True)
        indices.append(index)
        clusters += found
    families, rules = zip(*((family, rule) for family, rule in clusters if rule), strict=True)
    sizes = pd.Series(family_of.values()).value_counts()
    results = pd.DataFrame(
        {
            "family": family,
            "own_share": sum(family_of.get(file) == family for file in files) / sizes[family],
            "other_families": sum(family_of.get(file, family) != family for file in files),
            "other_files": len(files & others),
        }
        for family, files in zip(families, matches(rules, [*family_of, *others]), strict=True)
    )
    wrong = results[results.other_families + results.other_files > 0]
    print(f"mean index {sum(indices) / len(indices):.3f}; {len(rules)} of {len(clusters)} clusters have a rule")
    print(f"the rules match {results.own_share.mean():.0%} of their families; {len(wrong)} match anything else")
    if len(wrong):
        print(wrong.to_string())


if __name__ == "__main__":
    main()
