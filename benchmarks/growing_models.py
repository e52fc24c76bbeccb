"""Training's memory and the time to enrol one file, as a model of synthetic programs grows.

python benchmarks/growing_models.py MODULES FOLDER [--sizes 1000 300000]

The programs take the way of `kinsift train` from the point where a file has become its tokens. Linux only.
"""

import argparse
import os
import resource
import subprocess
import sys
import threading
import time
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


def variant(base, family, number):
    """A real program's tokens, recoded by the family, and a few of them by the sample. Imports stay."""
    channels = base.tokens >> CHANNEL_SHIFT
    is_changed = (np.random.default_rng(number).random(len(channels)) < CHANGED) | (channels == IDENTITY_CHANNEL)
    recoded = as_tokens(combine(base.tokens, np.where(is_changed, number + (1 << 32), family)), channels)
    tokens = np.where(channels == CHANNELS["imports"].number, base.tokens, recoded)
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
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "kinsift", *map(str, arguments)], capture_output=True, check=True)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path, help="for the models")
    parser.add_argument("--sizes", nargs="+", type=int, default=[1000, 300_000])
    args = parser.parse_args()
    variants = Variants(args.corpus)
    bases = list(map(ProgramTokens().condense, variants.bases))
    (memory := PrivateMemory(daemon=True)).start()
    for count in args.sizes:
        start, path = time.perf_counter(), args.folder / f"model-{count}"
        with patch("kinsift.inputs.batches.read_pieces", return_value=pieces(bases, count)):
            files = read_training_files([args.corpus], ReadOptions(), Recipe())
        train(files.batch, files.labels, Recipe()).save(path)
        del files
        resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(f"{count}: made and trained in {time.perf_counter() - start:.0f} s; {path.stat().st_size / 1e6:.0f} MB")
        print(f"  peak {memory.peak_kb / 1e6:.2f} GB private, {resident / 1e6:.2f} GB with cached files", flush=True)
        os.sync()
        new = variants.paths[0]
        print(f"  classify one file: {command_seconds('classify', path, new):.1f} s")
        print(f"  enrol it: {command_seconds('enroll', path, new, '--family', 'new'):.1f} s", flush=True)


if __name__ == "__main__":
    main()
