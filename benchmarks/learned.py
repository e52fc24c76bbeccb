"""What each learned representation adds over its plain alternative. Resumable: finished fits are not repeated.

python benchmarks/learned.py DATA results.jsonl [--studies cora malnet] [--seeds 5] [--jobs 2] [--programs MODULES]

The splits and baselines are those of the protocols. The `programs` study runs only with --programs.
"""

import argparse
import json
import multiprocessing
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from protocols import programs as modules
from protocols import tasks
from protocols.baselines import BASELINES
from protocols.manifests import MODULES, read_manifest
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from kinsift import OpenSetClassifier
from kinsift.api.nodes import NodeClassifier
from kinsift.embeddings import DNGR, LINE
from kinsift.evaluation.metrics import oscr
from kinsift.evaluation.tuning import tune
from kinsift.model import train as training
from kinsift.model.recipe import Recipe
from kinsift.samples import Batch

GRAPH_ENCODERS = ("gcn", "graphsage", "jknet")
ATTENTIONS = ("none", "additive", "global", "local")
ARGS = argparse.Namespace()


def figures(nearest, novelty, truth, unknown):
    right = nearest == truth
    return {
        "accuracy": right[~unknown].mean(),
        "auroc": roc_auc_score(unknown, novelty),
        "oscr": oscr(novelty, unknown, right),
    }


def tested(model, split):
    if isinstance(model, OpenSetClassifier):
        judged = model.model_.judge(split.x_test)
        return figures(model.classes_[judged.nearest], judged.novelty, split.y_test, split.is_unknown)
    found = model.predict_nearest(split.x_test), model.novelty_score(split.x_test)
    return figures(*found, split.y_test, split.is_unknown)


def some_of_each(y, count, rng):
    return np.concatenate([rng.permutation(np.flatnonzero(y == name))[:count] for name in np.unique(y)])


def open_set(task, labels_each=None):
    """With `labels_each`, the other training samples lose their labels, and variants may ask for them."""

    def study(seed, device, baseline=None, unlabelled=False, **settings):
        split = tasks.TASKS[task](ARGS.data, seed)
        x, y, extra = split.x_train, split.y_train, {}
        if labels_each:
            rows = some_of_each(y, labels_each, np.random.default_rng(seed))
            extra = {"unlabelled": tasks.take(x, np.setdiff1d(np.arange(len(y)), rows))} if unlabelled else {}
            x, y = tasks.take(x, rows), y[rows]
        model = BASELINES[baseline]() if baseline else OpenSetClassifier(device=device, **settings)
        started = time.process_time()
        model.fit(x, y, **extra)
        return {"fit_cpu_s": time.process_time() - started} | tested(model, split)

    return study


@cache
def cora():
    data = np.load(ARGS.data / "cora" / "cora.npz")
    edges = sparse.csr_array((np.ones(len(data["edges"])), data["edges"].T), (len(data["labels"]),) * 2)
    return edges + edges.T, data["features"], data["labels"].astype(int)


def cora_nodes(seed, device, encoder, hidden_classes=0):
    """20 labels a class. With `hidden_classes`, that many have no labels and are unknown.

    All other nodes test, but for the 500 on which the encoders' settings were chosen.
    """
    edges, features, labels = cora()
    rng = np.random.default_rng(seed)
    rows, y = some_of_each(labels, 20, rng), np.full(len(labels), -1)
    unknown = np.isin(labels, rng.permutation(7)[:hidden_classes])
    y[rows] = np.where(unknown, -1, labels)[rows]
    graph = (edges if encoder else sparse.csr_array(edges.shape), features)
    found = NodeClassifier(encoder or "gcn", device=device, random_state=seed).fit(graph, y).recognize(graph)
    test = (y < 0) & (np.random.default_rng(1000).permutation(len(y)) >= 500)
    if hidden_classes:
        return figures(*(column[test] for column in (found.nearest, found.novelty, labels, unknown)))
    return {"accuracy": (found.nearest == labels)[test].mean()}


def cora_probe(seed, device, transformer):
    edges, _, labels = cora()
    x = transformer.set_params(random_state=seed).fit_transform(edges) if transformer else edges
    train, test = train_test_split(np.arange(len(labels)), test_size=0.5, random_state=seed)
    return {"accuracy": LogisticRegression(max_iter=300).fit(x[train], labels[train]).score(x[test], labels[test])}


@cache
def corpus():
    from kinsift.programs.read import read_program

    rows = read_manifest(MODULES)
    return rows, [read_program(modules.masked(row, ARGS.programs.resolve()).read_bytes()) for row in rows]


def programs(seed, device, **settings):
    (rows, samples), take = corpus(), tasks.take
    train, _, unknown = modules.split(rows, seed)
    y = np.array([row["family"] for row in rows])
    model = training.train(
        Batch.of("program", take(samples, np.flatnonzero(train))), y[train], Recipe(**settings), device=device
    )
    judged = model.judge(take(samples, np.flatnonzero(~train)))
    return figures(model.families[judged.nearest], judged.novelty, y[~train], unknown[~train])


def enrolment(seed, device, **settings):
    """Enrol every unknown family at once, from samples that are not tested. Accuracy is among all families."""
    x, y, groups = tasks.read_table(ARGS.data, "mlran")
    split = tasks.split_by_class(np.arange(len(y)), y, groups, seed)
    base = training.train(Batch.of("table", x[split.x_train]), split.y_train, Recipe(**settings), device=device)
    firsts = np.unique(groups, return_index=True)[1]
    spare = firsts[np.isin(y[firsts], split.y_test[split.is_unknown]) & ~np.isin(groups[firsts], groups[split.x_test])]
    result = {}
    for shots in (1, 5):
        draws = []
        for draw in range(3):
            rows = spare[some_of_each(y[spare], shots, np.random.default_rng([seed, draw]))]
            model = base.with_references(base.references + base.references_for(x[rows], y[rows]))
            right = model.families[model.judge(x[split.x_test]).nearest] == split.y_test
            draws.append([right[split.is_unknown].mean(), right[~split.is_unknown].mean()])
        result[f"new_at_{shots}"], result[f"old_at_{shots}"] = np.mean(draws, 0)
    return result


def tuned(task):
    def study(seed, device):
        split, started = tasks.TASKS[task](ARGS.data, seed), time.monotonic()
        model = tune(split.x_train, split.y_train, budget=ARGS.budget, device=device)
        result = {"wall_s": time.monotonic() - started, "tried": model.tuning_.tried, "won": bool(model.encoder)}
        result["oscr"] = tested(model, split)["oscr"]
        for name, recipe in {
            "default": Recipe(),
            "founder": Recipe(encoder="mlp"),
            "evolved": model.tuning_.evolved,
        }.items():
            other = OpenSetClassifier(encoder=recipe.encoder, loss=recipe.loss, detector=recipe.detector, device=device)
            other.set_params(options=recipe.options).fit(split.x_train, split.y_train)
            result[f"{name}_oscr"] = tested(other, split)["oscr"]
        return result

    return study


def network(encoder, unlabelled=False, **options):
    return {"encoder": encoder, "options": options} | ({"unlabelled": True} if unlabelled else {})


PLAIN = {"nearest": {"baseline": "nearest"}, "default": {}}
AUTOENCODER = {"method": "aae", "unlabelled": True}
STUDIES = {
    "cora": (cora_nodes, {name or "no edges": {"encoder": name} for name in (None, *GRAPH_ENCODERS)}),
    "cora-open": (
        cora_nodes,
        {name or "no edges": {"encoder": name, "hidden_classes": 2} for name in (None, *GRAPH_ENCODERS)},
    ),
    "cora-probe": (
        cora_probe,
        {"adjacency": {"transformer": None}, "dngr": {"transformer": DNGR()}}
        | {f"line {order}": {"transformer": LINE(order=order)} for order in ("both", "first", "second")},
    ),
    "malnet": (
        open_set("malnet"),
        PLAIN
        | {name: network(name) for name in GRAPH_ENCODERS}
        | {f"gcn {readout}": network("gcn", readout=readout) for readout in ("coarsen", "recurrent")},
    ),
    "cs181": (open_set("cs181"), PLAIN | {name: network(name) for name in ("lstm", "gru")}),
    "cs181-few": (
        open_set("cs181", labels_each=5),
        PLAIN
        | {"gru": network("gru", steps=100)}
        | {name: network("gru", True, steps=100, vectors=name, pretrain_steps=0) for name in ("skip-gram", "glove")}
        | {f"pre-trained {a}": network("gru", True, steps=100, attention=a, pretrain_steps=300) for a in ATTENTIONS},
    ),
    "programs": (
        programs,
        {"default": {}, "call-graph vector": network("mlp")}
        | {name: network(name) for name in GRAPH_ENCODERS}
        | {f"jknet {name}": network("jknet", opcodes=name, apis=name) for name in ("skip-gram", "glove")}
        | {f"jknet {name}": network("jknet", apis=name) for name in ("line", "dngr")},
    ),
    "mnist-few": (open_set("mnist", labels_each=20), {"cnn": network("cnn"), "aae": AUTOENCODER}),
    "mlran-few": (open_set("mlran", labels_each=3), {"default": {}, "mlp": network("mlp"), "aae": AUTOENCODER}),
    "enrolment": (
        enrolment,
        {"default": {}, "mlp": network("mlp", detector_options={"normalize": True})}
        | {name: {"method": name} for name in ("maml", "meta-lstm")},
    ),
    "tune-mlran": (tuned("mlran"), {"tune": {}}),
}


def run(job, device=None):
    study, variant, seed = job
    device, started = device or ARGS.device, time.process_time()
    torch.set_num_threads(1)
    with threadpool_limits(1):
        found = STUDIES[study][0](seed, device, **STUDIES[study][1][variant])
    record = {
        "study": study,
        "variant": variant,
        "seed": seed,
        "device": device,
        "cpu_s": time.process_time() - started,
    }
    with ARGS.results.open("a") as file:
        file.write(json.dumps(record | {name: float(value) for name, value in found.items()}) + "\n")


def finished():
    return list(map(json.loads, ARGS.results.read_text().splitlines())) if ARGS.results.exists() else []


def report():
    """Means, and standard errors in brackets."""
    for study, rows in pd.DataFrame(finished()).groupby("study", sort=False):
        groups = rows.drop(columns=["study", "seed", "device"]).dropna(axis=1, how="all").groupby("variant")
        table = groups.mean().map("{:.3f}".format) + groups.sem().map(" ({:.3f})".format)
        print(f"\n{study}\n{table.assign(splits=groups.size()).to_string()}")


def configure(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder of the data sets")
    parser.add_argument("results", type=Path)
    parser.add_argument("--studies", nargs="*", choices=STUDIES, default=list(STUDIES))
    parser.add_argument("--variants", nargs="+", help="only these")
    parser.add_argument("--programs", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=1, help="fits at a time, on one thread each")
    parser.add_argument("--budget", type=float, default=90, help="seconds for each run of tune")
    parser.add_argument("--device", default="cpu")
    parser.parse_args(arguments, ARGS)


def main():
    configure()
    done = {(record["study"], record["variant"], record["seed"]) for record in finished()}
    studies = [study for study in ARGS.studies if study != "programs" or ARGS.programs]
    jobs = [(study, variant, seed) for seed in range(ARGS.seeds) for study in studies for variant in STUDIES[study][1]]
    jobs = [job for job in jobs if job not in done and job[1] in (ARGS.variants or job)]
    with multiprocessing.get_context("fork").Pool(ARGS.jobs) as pool:
        for count, _ in enumerate(pool.imap_unordered(run, jobs), 1):
            print(f"{count} of {len(jobs)}", end="\r", file=sys.stderr)
    report()


if __name__ == "__main__":
    main()
