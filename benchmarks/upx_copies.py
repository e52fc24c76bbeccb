"""Pack benign programs with UPX, and check that each copy is read as its original is.

upx_copies.py FOLDER... --upx upx-ucl --count 100

Files take the fast settings in turn. Every other copy has its markers overwritten and UPX's headers zeroed.
"""

import argparse
import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from program_samples import without_upx_headers

from kinsift.kinship.channels.tokenizer import every_token
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program
from kinsift.programs.upx import unpack

SETTINGS = (["-1", "--nrv2b"], ["-1", "--nrv2d"], ["-2", "--nrv2e"], ["-1", "--lzma"], ["-1"])


def pack(upx, path, settings):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copyfile(path, Path(folder, "copy")))
        copy.chmod(0o755)
        failed = subprocess.run([upx, "-q", "--force", *settings, copy], capture_output=True).returncode
        return None if failed else copy.read_bytes()


def shared_tokens(first, second):
    """The Jaccard index."""
    first, second = map(every_token, (first, second))
    return len(np.intersect1d(first, second)) / max(len(np.union1d(first, second)), 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--upx", default="upx")
    parser.add_argument("--count", type=int, default=100, help="files that UPX can pack")
    parser.add_argument("--largest", type=int, default=4 * 2**20, help="bytes")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    files = sorted(path for folder in arguments.folders for path in folder.rglob("*") if path.is_file())
    files = [path for path in files if path.stat().st_size <= arguments.largest]
    random.Random(arguments.seed).shuffle(files)
    counts, overlaps, seconds, size = Counter(), [], 0.0, 0
    for path in files:
        if len(overlaps) == arguments.count:
            break
        settings, tampered = SETTINGS[len(overlaps) % len(SETTINGS)], len(overlaps) % 2
        if (packed := pack(arguments.upx, path, settings)) is None:
            counts["refused by UPX"] += 1
            continue
        try:
            original = read_program(path.read_bytes())
        except UnreadableProgram:
            counts["unreadable before packing"] += 1
            continue
        packed = without_upx_headers(packed) if tampered else packed
        copy = read_program(packed)
        start = time.process_time()
        size += len(unpack(packed) or b"")
        seconds += time.process_time() - start
        overlaps.append(shared_tokens(original, copy) if copy.packer else 0.0)
        counts[f"{original.format} {original.architecture}"] += 1
        if overlaps[-1] < 1:
            print(f"{overlaps[-1]:.4f} {path} {' '.join(settings)} {'tampered' * tampered}")
    print(dict(counts))
    print(f"{overlaps.count(1.0)} of {len(overlaps)} have the same tokens; the least overlap is {min(overlaps):.4f}")
    print(f"unpacked {size / seconds / 1e6:.0f} MB a second")
    sys.exit(min(overlaps) < 0.95)


if __name__ == "__main__":
    main()
