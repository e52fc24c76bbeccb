"""Damage benign files of every format in seeded ways, and check that each gets a line and nothing else goes wrong.

corruptions.py PROGRAM... --count 10000

PROGRAM files or folders supply one small program per format. One named *.dump is read as raw memory.
The data files and archives, and the Python and Java files, are made here.
"""

import argparse
import resource
import sys
import tempfile
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from input_files import SHA, corrupted, data_files
from program_samples import app_seeds

from kinsift.errors import InputError
from kinsift.features.call_graph import CallGraphVector
from kinsift.inputs.file_reader import Reader
from kinsift.inputs.labels.dates import with_iso_dates
from kinsift.inputs.labels.label_file import LabelFile
from kinsift.inputs.options import GIB, Limits, ReadOptions
from kinsift.inputs.walk import walk
from kinsift.kinship.program_tokens import ProgramTokens

MEMORY_CAP = 2 * GIB
SECONDS = 60
LABELS = f"sha256,family,date\n{SHA},Foo,2024-01-31\nx.exe,Bar,31/01/2024\n".encode()
OUTCOMES = {"time limit": "hung", "crashed": "crashed", "memory": "out of memory"}


def outcome(batches):
    if not any(batch.origins or batch.failures for batch in batches):
        return "no line"
    reasons = " ".join(failure.reason for batch in batches for failure in batch.failures)
    return next((name for word, name in OUTCOMES.items() if word in reasons), "error line" if reasons else "read")


def try_file(reader, path):
    if path.name == "labels.csv":
        with suppress(InputError):
            LabelFile.read(path)
            return "read"
        return "error line"
    batches = [piece.batch for piece in reader.read_files(walk([path]), None)]
    for batch in batches:
        with_iso_dates(batch.origins)
        if batch.kind == "program" and batch.origins:  # what a reader lets through must not trip what follows
            for featurizer in (ProgramTokens(), CallGraphVector()):
                featurizer.fit(batch.samples).transform(batch.samples)
    return outcome(batches)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--only", nargs="+", help="names of seed files")
    parser.add_argument("--keep", type=Path, help="a folder for the files that went badly")
    arguments = parser.parse_args()
    programs = {file.name: file.read() for file in walk(arguments.programs)}
    seeds = programs | app_seeds() | data_files(min(programs.values(), key=len)) | {"labels.csv": LABELS}
    names = arguments.only or list(seeds)
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))  # workers inherit it
    counts, slowest = defaultdict(Counter), 0.0
    options = ReadOptions(jobs=1, cache=False, limits=Limits(seconds=SECONDS, memory_bytes=MEMORY_CAP))
    with (
        Reader(options) as reader,
        Reader(replace(options, base_address=0x400000)) as dumps,
        tempfile.TemporaryDirectory() as folder,
    ):
        for number in range(arguments.count):
            seed, name = number // len(names), names[number % len(names)]
            path, start = Path(folder, name), time.perf_counter()
            path.write_bytes(corrupted(seeds[name], f"{name}{seed}"))
            try:
                result = try_file(dumps if path.suffix == ".dump" else reader, path)
            except Exception as error:
                result = "traceback"
                print(repr(error), file=sys.stderr)
            counts[name][result] += 1
            slowest = max(slowest, seconds := time.perf_counter() - start)
            if result not in ("read", "error line"):
                print(f"{name}, seed {seed}: {result} after {seconds:.1f} s", file=sys.stderr)
                if arguments.keep:
                    arguments.keep.mkdir(exist_ok=True)
                    (arguments.keep / f"{seed}-{name}").write_bytes(path.read_bytes())
    total = sum(counts.values(), Counter())
    for name, count in (counts | {"all": total}).items():
        print(f"{name:24}", ", ".join(f"{number} {result}" for result, number in count.most_common()))
    print(f"slowest file: {slowest:.1f} s")
    sys.exit(any(total[result] for result in ("traceback", "hung", "no line")))


if __name__ == "__main__":
    main()
