"""CPU time of `kinsift classify --no-cache` beside a peer's disassembly, and the share of its starts that we find.

extraction_speed.py {smda,lancelot} FOLDER [--sample 30] [--seed 0] [--megabytes 2 4] [--without FAMILY]

Each side is one command over all the files, with start-up and every worker counted. The model has 30 other files of
the folder. Lancelot gets PE files only. It also times the same files from the store, and the median file alone.
Linux only, with `kinsift` on the PATH.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
import time
from pathlib import Path
from statistics import median

import lief
from protocols.timing import classify_command, timed

PEERS = {
    "smda": """
import json, logging, sys
from smda.Disassembler import Disassembler
logging.disable()
for path in sys.argv[1:]:
    print(json.dumps([function.offset for function in Disassembler().disassembleFile(path).getFunctions()]))
""",
    "lancelot": """
import json, sys, lancelot
for path in sys.argv[1:]:
    try:
        export = lancelot.get_binexport2_from_bytes(open(path, "rb").read())
    except BaseException:  # its Rust panics are no Exception
        print("[]")
        continue
    print(json.dumps([vertex.address for vertex in export.call_graph.vertex if vertex.type != vertex.IMPORTED]))
""",
}
TRAINING_FILES = 30
COLD_RUNS = 9


def outside_plt(path: Path, addresses: list[int]) -> set[int]:
    binary = lief.parse(str(path))
    sections = [section for section in binary.sections if section.name.startswith(".plt")]
    tables = [range(section.virtual_address, section.virtual_address + section.size) for section in sections]
    return {address for address in addresses if not any(address in table for table in tables)}


def our_seconds(paths: list[Path], training: list[Path]) -> float:
    with classify_command(training) as classify:
        fresh = timed(*classify, "--no-cache", *paths)[0]
        timed(*classify, *paths)
        stored = timed(*classify, *paths)[0]
        print(f"from the store: {stored:.2f} s, which is {stored / fresh:.2f} of a first run")
        usual, runs = sorted(paths, key=lambda path: path.stat().st_size)[len(paths) // 2], []
        for _ in range(COLD_RUNS):
            start = time.perf_counter()
            runs.append((timed(*classify, "--no-cache", usual)[0], time.perf_counter() - start))
    cpu, wall = map(median, zip(*runs, strict=True))
    print(f"one file of {usual.stat().st_size / 1000:.0f} kB: {cpu:.2f} CPU seconds, and {wall:.2f} s by the clock")
    return fresh


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peer-python", default=sys.executable)
    parser.add_argument("--megabytes", nargs=2, type=float, default=(0, 1000), help="the least and the most of a file")
    parser.add_argument("--without", nargs="+", default=(), help="folders to leave out")
    args = parser.parse_args()
    magics = (b"MZ",) if args.peer == "lancelot" else (b"MZ", b"\x7fELF")
    paths = [path for path in sorted(args.folder.rglob("*")) if path.is_file() and path.read_bytes().startswith(magics)]
    random.Random(args.seed).shuffle(paths)
    least, most = (1e6 * each for each in args.megabytes)
    fitting = [path for path in paths if least <= path.stat().st_size <= most and path.parent.name not in args.without]
    paths, training = fitting[: args.sample], [path for path in paths if path not in fitting[: args.sample]]

    ours = our_seconds(paths, training[:TRAINING_FILES])
    theirs, output = timed(args.peer_python, "-c", PEERS[args.peer], *paths)
    starts = list(map(json.loads, output.splitlines()))
    lines = map(json.loads, timed("kinsift", "extract", "--format", "jsonl", *paths)[1].splitlines())
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    print(f"{len(paths)} files, {megabytes:.1f} MB")
    print(f"kinsift {ours:.2f} s, {args.peer} {theirs:.2f} s: {theirs / ours:.1f}x")
    by_path = {line["id"]: line for line in lines}
    shares: dict[str, list[float]] = {}
    print(f"{args.peer} failed on {starts.count([])} files; our time includes them")
    for path, expected in zip(paths, starts, strict=True):
        if not expected:
            continue
        line = by_path[str(path)]
        found = {function["address"] for function in line["functions"]}
        shares.setdefault(line["format"], []).append(len(found & set(expected)) / len(expected))
        shares.setdefault("all", []).append(shares[line["format"]][-1])
        if line["format"].startswith("elf"):
            real = outside_plt(path, expected)
            shares.setdefault("elf without PLT entries", []).append(len(found & real) / len(real))
    for format, values in sorted(shares.items()):
        print(
            f"{format}: {sum(values) / len(values):.3f} of its starts (lowest {min(values):.3f}, {len(values)} files)"
        )


if __name__ == "__main__":
    main()
