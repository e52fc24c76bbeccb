"""Time extraction with one worker and with two, here and on a loopback Dask cluster, and cost each step per file.

scale_out.py CORPUS [--parts local dask costs dispatch]

CORPUS holds a folder of programs per family. `local` and `dask` are wall times, and need an idle machine.
"""

import argparse
import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import xxhash
from distributed import LocalCluster

from kinsift.inputs import store
from kinsift.inputs.batches import ReadOptions, read_batches, read_pieces, read_training, run_on_cluster
from kinsift.inputs.walk import walk
from kinsift.model.classify import classify_paths
from kinsift.model.recipe import Recipe
from kinsift.model.train import condenser, train
from kinsift.outputs.programs import program_records


def digests(pieces):
    for piece in pieces:
        yield from (xxhash.xxh3_64_intdigest(store.encode(program)) for program in piece.batch.samples)


@contextmanager
def cluster_of(workers):
    with LocalCluster(n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        yield cluster.scheduler_address


def compare(name, corpus, options_for):
    seconds, results = {}, set()
    for workers in (1, 2):
        with options_for(workers) as options:
            for command in ("first", "next") if options.scheduler else ("any",):
                start = time.perf_counter()
                if options.scheduler:
                    results.add(tuple(run_on_cluster(digests, [corpus], options, "program")))
                else:
                    results.add(tuple(digests(read_pieces([corpus], options, "program"))))
                seconds.setdefault(command, []).append(time.perf_counter() - start)
    assert len(results) == 1
    for command, (one, two) in seconds.items():
        print(f"{name}, {command} command: one worker {one:.2f} s, two {two:.2f} s, {one / two:.2f}x, identical")


@contextmanager
def local(workers):
    """One worker gets one core, or the command's own work would run beside it for free."""
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:workers])
    yield ReadOptions(jobs=workers, cache=False)
    os.sched_setaffinity(0, cores)


@contextmanager
def dask(workers):
    with local(workers), cluster_of(workers) as address:
        yield ReadOptions(cache=False, scheduler=address)


def costs(corpus):
    files = list(walk([corpus]))

    def cost(step, work):
        before = sum(psutil.Process().cpu_times()[:4])
        result = work()
        seconds = sum(psutil.Process().cpu_times()[:4]) - before
        print(f"{step}: {1000 * seconds / len(files):.2f} CPU ms a file")
        return result

    with tempfile.TemporaryDirectory() as folder:
        os.environ["KINSIFT_CACHE"] = folder
        batch, _ = cost(
            "extract and condense", lambda: read_training([corpus], ReadOptions(), condense=condenser(Recipe()))
        )
        model = train(batch, [origin.family for origin in batch.origins], Recipe())
        cost("classify new files", lambda: list(classify_paths(model, [corpus], ReadOptions(cache=False))))
        cost("classify from the store", lambda: list(classify_paths(model, [corpus], ReadOptions())))
        stored = sum(entry.size for entry in walk([Path(folder)]))
    size = sum(file.size for file in files)
    print(f"a file is {size / len(files) / 1e3:.0f} kB, its entry {stored / len(files) / 1e3:.0f} kB")


def dispatch(count=10_000):
    """Files travel as paths, so empty ones cost the command and the scheduler, both in this process, as much as any."""
    with tempfile.TemporaryDirectory() as folder, cluster_of(2) as address:
        for number in range(count):
            Path(folder, str(number)).touch()
        start, options = time.process_time(), ReadOptions(scheduler=address)
        lines = list(program_records(read_batches([Path(folder)], options, kind="program"), whole=False))
        print(f"command and scheduler: {1000 * (time.process_time() - start) / len(lines):.2f} CPU ms a file")


PARTS = {
    "local": lambda corpus: compare("local", corpus, local),
    "dask": lambda corpus: compare("dask", corpus, dask),
    "costs": costs,
    "dispatch": lambda _: dispatch(),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    for part in arguments.parts:
        PARTS[part](arguments.corpus)
