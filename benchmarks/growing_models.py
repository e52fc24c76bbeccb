"""Training's memory and the time to classify, enrol and remove one file, as a model of synthetic programs grows.

python benchmarks/growing_models.py MODULES FOLDER [--sizes 1000 300000]

The programs take the way of `kinsift train` from the point where a file has become its tokens. A model that is in
FOLDER already is used again. Commands are timed in CPU seconds, with start-up and workers. Linux only.
"""

import argparse
import os
import resource
import subprocess
import sys
import threading
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from many_programs import Variants, families_of

from kinsift.features.hashing import combine
from kinsift.inputs.file_reader import Piece
from kinsift.inputs.options import ReadOptions
from kinsift.kinship.channels.table import CHANNELS
from kinsift.kinship.program_tokens import Condensed, ProgramTokens
from kinsift.kinship.token_sets import CHANNEL_SHIFT, IDENTITY_CHANNEL, as_tokens
from kinsift.model.recipe import Recipe
from kinsift.model.train import read_training_files, train
from kinsift.samples import Batch, Origin

CHANGED = 0.1  # of a variant's tokens
REPEATS = 3


def variant(base, family, number):
    """A real program's tokens, recoded by the family, and a few of them by the sample. Imports stay.

    Family 0 is not recoded, so that the real program is one of that huge family.
    """
    channels = base.tokens >> CHANNEL_SHIFT
    is_changed = (np.random.default_rng(number).random(len(channels)) < CHANGED) | (channels == IDENTITY_CHANNEL)
    recoded = as_tokens(combine(base.tokens, np.where(is_changed, number + (1 << 32), family)), channels)
    stays = (channels == CHANNELS["imports"].number) | (~is_changed & (family == 0))
    tokens = np.where(stays, base.tokens, recoded)
    marks = tokens[base.tokens.searchsorted(base.landmarks)]
    order, mark_order = np.argsort(tokens), np.argsort(marks)
    return Condensed(tokens[order], base.values[order], marks[mark_order], base.addresses[mark_order], None)


def pieces(bases, count):
    for number, family in enumerate(families_of(count).tolist()):
        origin = Origin(f"{family}/{number}", f"{number:064x}", family=f"family{family}")
        yield Piece(Batch("program", [origin], [variant(bases[family % len(bases)], family, number)]), origin.id, 0)


class PrivateMemory(threading.Thread):
    """The peak of the memory that no file backs. The system can take the rest back at any time."""

    peak_kb = 0

    def run(self):
        while True:
            status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
            self.peak_kb = max(self.peak_kb, int(status["RssAnon"].split()[0]))
            time.sleep(0.05)


def command_seconds(*arguments):
    """In CPU time, and on the clock."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, "-m", "kinsift", *map(str, arguments)], capture_output=True, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, time.perf_counter() - start


def commands(model, member, stranger):
    """They leave the model with the samples that it had."""
    return {
        "classify a stranger": ("classify", model, stranger, "--no-cache"),
        "classify one of a huge family": ("classify", model, member, "--no-cache"),
        "enrol the stranger": ("enroll", model, stranger, "--family", "new", "--no-cache"),
        "enrol into the huge family": ("enroll", model, member, "--family", "family0", "--no-cache"),
        "classify after that": ("classify", model, member, "--no-cache"),
        "remove a family of one": ("remove", model, "new"),
        "remove one of the huge family": ("remove", model, "--sample", member),
        "enrol it under another name": ("enroll", model, member, "--family", "alias", "--no-cache"),
        "remove that family": ("remove", model, "alias"),
    }


def make_model(corpus, bases, count, path):
    (memory := PrivateMemory(daemon=True)).start()
    start = time.process_time()
    with patch("kinsift.inputs.batches.read_pieces", return_value=pieces(bases, count)):
        files = read_training_files([corpus], ReadOptions(), Recipe())
    train(files.batch, files.labels, Recipe()).save(path)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{count}: made and trained in {time.process_time() - start:.0f} s; {path.stat().st_size / 1e6:.0f} MB")
    print(f"  peak {memory.peak_kb / 1e6:.2f} GB private, {resident / 1e6:.2f} GB with cached files", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path, help="for the models")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 300_000])
    args = parser.parse_args()
    variants = Variants(args.corpus)
    bases = list(map(ProgramTokens().condense, variants.bases))
    models = [args.folder / f"model-{count}" for count in args.sizes]
    for count, path in zip(args.sizes, models, strict=True):
        if not path.exists():
            make_model(args.corpus, bases, count, path)
    os.sync()
    sizes, times = [path.stat().st_size for path in models], defaultdict(list)
    for _, path in product(range(REPEATS), models):
        for name, command in commands(path, *variants.paths[:2]).items():
            times[name, path].append(command_seconds(*command))
    print(f"Median CPU seconds (and seconds on the clock) with {args.sizes} programs, and the ratio of the CPU times")
    for name in dict.fromkeys(name for name, _ in times):
        medians = [np.median(times[name, path], axis=0) for path in models]
        cells = "".join(f"{cpu:7.2f} ({wall:5.2f})" for cpu, wall in medians)
        print(f"{name:32}{cells}{medians[-1][0] / medians[0][0]:7.1f}x")
    grown = [f"{(path.stat().st_size - size) / 1e6:.1f} MB" for path, size in zip(models, sizes, strict=True)]
    print(f"The files have grown by {' and '.join(grown)}.")


if __name__ == "__main__":
    main()
