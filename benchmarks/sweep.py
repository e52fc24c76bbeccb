"""Wall time of every command and public function, on a small input of each kind and on one ten times as large.

python benchmarks/sweep.py CORPUS [--kinds table ...] [--small 54] [--only 'fit|kinsift train'] [--profile]

Commands start cold. Functions run in this process, after an untimed round that pays for imports. Models learn two
thirds of the families and are asked about all. `explain`, `review` and `report` get a hundredth of the samples, except
of scripts and programs. Programs come from CORPUS: modules, or with `--small 8` whole executables. The kind `library`
is the rest of the interface: losses, encoders, detectors, embeddings and plots.
"""

import argparse
import copy
import cProfile
import os
import pstats
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from scipy import sparse
from sweep_inputs import FAMILIES, samples, tables, traces

import kinsift
from kinsift import detectors, embeddings, encoders, losses, plots

SMALL = {"program": 54, "table": 1000, "sparse": 1000, "sequence": 300, "graph": 300, "image": 300, "library": 1000}
SMALL["script"] = SMALL["program"]
FILE_KINDS = ("program", "script")


def command(*arguments):
    def run():
        line = [sys.executable, "-m", "kinsift", *map(str, arguments)]
        subprocess.run(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)

    return f"kinsift {arguments[0]}", run


def model_steps(kind, count, work, corpus):
    """Each step's name and call. Making the call may prepare what it needs, which is not timed."""
    known, new = samples(kind, count, 2 / 3, work / "known", corpus), samples(kind, count, 1, work / "new", corpus)
    few = new if kind in FILE_KINDS else samples(kind, count // 100, 1, work / "few", corpus)
    rows = np.flatnonzero(new.y == max(set(new.y) - set(known.y)))[:5]
    newcomers = [new.x[row] for row in rows] if isinstance(new.x, list) else getattr(new.x, "iloc", new.x)[rows]
    first, second = np.unique(known.y)[:2]
    file, other = work / "model", work / "other"
    if kind in FILE_KINDS:
        yield "extract", lambda: list(kinsift.extract(new.path, cache=False))
        yield command("extract", new.path, "--no-cache")
        list(kinsift.extract(known.path, new.path))
    model = kinsift.OpenSetClassifier()
    yield "fit", partial(model.fit, known.x, known.y)
    if not hasattr(model, "model_"):
        model.fit(known.x, known.y)
    model.save(file)
    yield "save", partial(model.save, other)
    yield "load and predict", lambda: kinsift.load(file).predict(few.x)
    for name in ("predict", "classify", "discover"):
        yield name, partial(getattr(model, name), new.x)
    remembered = {"collection": work / "collection.db"}
    yield "discover, remembering", partial(model.discover, new.x, **remembered)
    if not remembered["collection"].exists():
        model.discover(new.x, **remembered)
    yield "similar", partial(model.similar, few.x, **remembered)
    yield "status", partial(model.status, **remembered)
    yield "explain", partial(model.explain, few.x)
    yield "review and write_report", lambda: kinsift.write_report(model.review(few.x), work / "report.html")
    verdicts = model.classify(new.x)
    yield "misp_event", partial(kinsift.misp_event, verdicts)
    yield "stix_bundle", partial(kinsift.stix_bundle, verdicts)
    yield "enroll", partial(copy.copy(model).enroll, newcomers, "newcomer")
    yield "remove", partial(copy.copy(model).remove, first)
    yield "rename", partial(copy.copy(model).rename, first, "renamed")
    yield "merge", partial(copy.copy(model).merge, [first, second], first)
    yield "audit", model.audit
    if kind != "image":  # there, each split trains for as long as `fit`
        yield "evaluate", partial(kinsift.evaluate, known.x, known.y, splits=3)
        yield command("evaluate", known.path, "--splits", 3)
        yield command("train", known.path, "-o", other)
    yield command("info", file)
    for name in ("classify", "discover"):
        yield command(name, file, new.path)
    yield command("similar", file, few.path)
    yield command("status", file)
    yield command("explain", file, few.path)
    yield command("report", file, few.path, "-o", work / "report.html")
    yield command("enroll", file, few.path, "--family", "newcomer", "--move", "-o", other)
    yield command("rescan", other, "--collection", f"{file}.collection.db")
    yield command("forget", file, "--older-than", 0)
    yield command("remove", file, first, "-o", other)
    yield command("rename", file, first, "renamed", "-o", other)
    yield command("merge", file, first, second, "--into", first, "-o", other)
    yield command("audit", file)
    if kind in FILE_KINDS:
        old, later = known.x[np.argmax(known.y == first)], new.x[np.flatnonzero(new.y == first)[-1]]
        yield "diff", partial(kinsift.diff, old, later)
        yield "functions", partial(kinsift.functions, later, file)
        yield "families, with rules", partial(model.families, rules=True)
        yield command("diff", old, later)
        yield command("functions", later, "--model", file)
        yield command("family", file, "--rules", work / "rules.yar")
        yield command("export", file, first, second, "-o", work / "exported")


def library_steps(_, count, work, __):
    rng, y = np.random.default_rng(0), np.arange(count) % FAMILIES
    frame = tables(y, rng)
    x, unknown = frame.to_numpy(np.float32), y >= 12
    z, labels, pictures = torch.tensor(x, requires_grad=True), torch.tensor(y), torch.rand(count // 10, 1, 32, 32)
    sizes = {"ArcFaceLoss": (FAMILIES, 64), "CenterLoss": (FAMILIES, 64), "TripletCenterLoss": (FAMILIES, 64)}
    for name in losses.__all__:
        loss = getattr(losses, name)(*(sizes | {"WithMMF": [losses.IILoss()]}).get(name, ()))
        yield name, lambda loss=loss: loss(z[: count // 10], labels[: count // 10]).backward()
    for name in encoders.__all__:
        batch = z[: count // 10] if "MLP" in name else pictures
        encoder = getattr(encoders, name)(batch.shape[1:], 16)
        yield name, lambda encoder=encoder, batch=batch: encoder(batch).sum().backward()
    for name in detectors.__all__:
        values = x[:, :FAMILIES] + 9 * np.eye(FAMILIES)[y]
        yield name, lambda name=name, values=values: getattr(detectors, name)().fit(values, y).novelty_score(values)
    sources = np.arange(count).repeat(4)
    targets = (sources + FAMILIES * rng.integers(1, count // FAMILIES, len(sources))) % count
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(count, count))
    calls = traces(y[: count // 10], rng)
    for name, data in {"SkipGram": calls, "GloVe": calls, "LINE": graph, "DNGR": graph}.items():
        yield name, partial(getattr(embeddings, name)().fit, data)
    named = np.where(~unknown & (np.arange(count) < count // 5), np.char.add("f", y.astype(str)), "unknown")
    yield "NodeClassifier", lambda: kinsift.NodeClassifier().fit((graph, x), named).predict((graph, x))
    frame.assign(id=np.arange(count), family=named).to_csv(work / "nodes.csv", index=False)
    np.savetxt(work / "edges.csv", np.c_[sources, targets], "%d", ",")
    yield command("nodes", work / "nodes.csv", work / "edges.csv")
    yield "tune, with a budget of 10 s", partial(kinsift.tune, x, y, budget=10)
    drawn = {"unknown_means_heatmap": [{"ii": x[unknown]}], "score_histogram": [x[:, 0], unknown]}
    for name in plots.__all__:
        yield name, partial(getattr(plots, name), *drawn.get(name, (x, y, unknown)), ax=Figure().subplots())
    yield command("methods")
    yield command("--help")


def timed(call, profile):
    start = time.perf_counter()
    if profile:
        with cProfile.Profile() as profiler:
            call()
        pstats.Stats(profiler).sort_stats("cumtime").print_stats(40)
    else:
        call()
    return time.perf_counter() - start


def sweep(kind, count, corpus, only, profile):
    def round_of(count, commands=True, profile=False):
        with tempfile.TemporaryDirectory() as folder:
            steps = (library_steps if kind == "library" else model_steps)(kind, count, Path(folder), corpus)
            wanted = (step for step in steps if re.search(only, step[0]) and (commands or "kinsift" not in step[0]))
            return {name: timed(call, profile) for name, call in wanted}

    round_of(count // 2 if kind in FILE_KINDS else count // 3, commands=False)
    small, large = round_of(count), round_of(10 * count, profile=profile)
    print(f"\n{kind:32}{count:9,}{10 * count:9,}   growth")
    for name, seconds in small.items():
        print(f"{name:32}{seconds:9.3f}{large[name]:9.3f}{large[name] / seconds:9.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--kinds", nargs="+", choices=SMALL, default=list(SMALL))
    parser.add_argument("--small", type=int, help="the samples of the small input")
    parser.add_argument("--only", default="", help="a pattern for the steps' names")
    parser.add_argument("--profile", action="store_true", help="of each function on the large input")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as store:
        os.environ["KINSIFT_CACHE"] = store
        for each in args.kinds:
            sweep(each, args.small or SMALL[each], args.corpus, args.only, args.profile)
