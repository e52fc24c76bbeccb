"""Labelled samples of each kind and any count, both as Python objects and as files. All but programs are synthetic."""

import json
import shutil
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

FAMILIES = 18


@dataclass
class Samples:
    x: object
    y: np.ndarray
    path: Path


def tables(y, rng):
    centres = np.random.default_rng(0).normal(size=(FAMILIES, 64))
    return pd.DataFrame((centres[y] + rng.normal(size=(len(y), 64))).round(4)).add_prefix("c")


def sparse_tables(y, rng):
    typical = np.random.default_rng(0).integers(50_000, size=(FAMILIES, 200))
    own = typical[y[:, None], rng.integers(200, size=(len(y), 60))]
    columns = np.hstack([own, rng.zipf(1.3, (len(y), 60)) % 50_000])
    cells = np.arange(len(y)).repeat(120).astype(np.int32), columns.ravel().astype(np.int32)
    return sparse.csr_array((np.ones(columns.size), cells), shape=(len(y), 50_000))


def traces(y, rng):
    habits = np.random.default_rng(0).integers(300, size=(FAMILIES, 30, 5))
    calls = habits[y[:, None], rng.integers(30, size=(len(y), 200))].reshape(len(y), -1)
    calls = np.where(rng.random(calls.shape) < 0.3, rng.integers(300, size=calls.shape), calls)
    return np.array([f"NtCall{number}" for number in range(300)], object)[calls].tolist()


def graphs(y, rng):
    def graph(family):
        edges = np.random.default_rng(family).integers(500, size=(2, 1000))
        edges = np.where(rng.random(edges.shape) < 0.05, rng.integers(500, size=edges.shape), edges)
        return sparse.csr_array((np.ones(1000), tuple(edges)), shape=(500, 500))

    return list(map(graph, y))


def images(y, rng):
    patterns = np.random.default_rng(0).integers(200, size=(FAMILIES, 7, 7)).repeat(4, 1).repeat(4, 2)
    return (patterns[y] + rng.integers(56, size=(len(y), 28, 28))).astype(np.uint8)


def script(family, rng):
    """JavaScript of 100 functions, a tenth of which are the sample's own."""
    functions = []
    for number in range(100):
        chance = rng if rng.random() < 0.1 else np.random.default_rng([family, number])
        name, member, *words = ("".join(chance.choice(list("aeioubdgklmnprst"), 8)) for _ in range(6))
        body = f"return item.{member}('{' '.join(words)}', {chance.integers(9999)});"
        functions.append(f"function {name}(item) {{ {body} }}\n{name}(this);")
    return "\n".join(["var total = 0;", *functions])


def saved(kind, x, y, stem):
    path = stem.with_suffix({"table": ".csv", "sequence": ".jsonl"}.get(kind, ".npz"))
    if kind == "table":
        x.assign(family=y).to_csv(path, index=False)
    elif kind == "sequence":
        path.write_text(
            "".join(json.dumps({"family": name, "calls": calls}) + "\n" for calls, name in zip(x, y, strict=True))
        )
    elif kind == "sparse":
        np.savez(path, data=x.data, indices=x.indices, indptr=x.indptr, shape=x.shape, format="csr", family=y)
    elif kind == "graph":
        src, dst = np.hstack([graph.nonzero() for graph in x])
        np.savez(path, src=src, dst=dst, edge_offsets=np.cumsum([0, *(graph.nnz for graph in x)]), family=y)
    else:
        np.savez(path, X=x, family=y)
    return path


MAKERS = {"table": tables, "sparse": sparse_tables, "sequence": traces, "graph": graphs, "image": images}


def samples(kind, count, share_of_families, stem, corpus):
    """From the first `share_of_families`. Programs are taken from each family in turn."""
    if kind == "program":
        families = sorted(corpus.iterdir())
        turns = zip_longest(*(sorted(each.iterdir()) for each in families[: int(len(families) * share_of_families)]))
        originals = [path for turn in turns for path in turn if path][:count]
        paths = [stem / path.parent.name / path.name for path in originals]
        for original, path in zip(originals, paths, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(original, path)
        return Samples(paths, np.array([path.parent.name for path in paths]), stem)
    rng = np.random.default_rng([count, *stem.name.encode()])
    numbers = np.arange(count) % int(FAMILIES * share_of_families)
    y = np.char.add("f", numbers.astype(str))
    if kind == "script":
        paths = [stem / family / f"{number}.js" for number, family in enumerate(y)]
        for family, path in zip(numbers, paths, strict=True):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(script(family, rng))
        return Samples(paths, y, stem)
    x = MAKERS[kind](numbers, rng)
    return Samples(x, y, saved(kind, x, y, stem))
