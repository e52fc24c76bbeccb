"""CPU time of `kinsift classify --no-cache` beside a peer's disassembly, and the share of its starts that we find.

extraction_speed.py {smda,lancelot} FOLDER [--sample 30] [--seed 0] [--peer-python VENV/bin/python]

Each side is one command over all the files, with start-up and every worker counted. The model has 30 other files of
the folder. Lancelot gets PE files only. Linux only, with `kinsift` on the PATH.
"""

from __future__ import annotations

import argparse
import json
import random
import sys
from pathlib import Path

import lief
from protocols.timing import classify_seconds, timed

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


def outside_plt(path: Path, addresses: list[int]) -> set[int]:
    binary = lief.parse(str(path))
    sections = [section for section in binary.sections if section.name.startswith(".plt")]
    tables = [range(section.virtual_address, section.virtual_address + section.size) for section in sections]
    return {address for address in addresses if not any(address in table for table in tables)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=PEERS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sample", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--peer-python", default=sys.executable)
    args = parser.parse_args()
    magics = (b"MZ",) if args.peer == "lancelot" else (b"MZ", b"\x7fELF")
    paths = [path for path in sorted(args.folder.rglob("*")) if path.is_file() and path.read_bytes().startswith(magics)]
    random.Random(args.seed).shuffle(paths)
    paths, training = paths[: args.sample], paths[args.sample :][:TRAINING_FILES]

    ours = classify_seconds(paths, training)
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
