"""Time the extraction of a few programs with workers that are forked from one server, and with fresh interpreters.

worker_start.py PROGRAMS [--count 32] [--jobs 2 8]

Times are CPU seconds of the workers and their server, on Linux. The smallest files of the folder are read.
"""

import argparse
import os
from pathlib import Path

from kinsift.inputs.batches import ReadOptions, read_all
from kinsift.inputs.workers import launch


def cpu_seconds(paths, jobs, forks):
    launch.CAN_FORK = forks
    before = os.times()
    read_all(paths, ReadOptions(jobs=jobs, cache=False), kind="program")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("programs", type=Path)
    parser.add_argument("--count", type=int, default=32)
    parser.add_argument("--jobs", type=int, nargs="+", default=[2, 8])
    args = parser.parse_args()
    files = sorted((path for path in args.programs.rglob("*") if path.is_file()), key=lambda path: path.stat().st_size)
    cpu_seconds(files[: args.count], 1, forks=True)  # compiles the modules and fills the disk cache
    for jobs in args.jobs:
        forked, fresh = (cpu_seconds(files[: args.count], jobs, forks) for forks in (True, False))
        print(f"{jobs:3} workers: forked {forked:5.2f} s, fresh interpreters {fresh:5.2f} s", flush=True)
