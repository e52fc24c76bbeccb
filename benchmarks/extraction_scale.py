"""CPU time and peak memory of reading programs that grow tenfold: many near-identical functions, and sheer size.

extraction_scale.py [FILE...]

Without files, it writes x86-64 ELF images of its own. Each is read in a fresh process.
"""

from __future__ import annotations

import argparse
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

READ = """
import resource, sys, time
import kinsift.programs.elf, kinsift.programs.native.x86
from kinsift.programs.read import read_program
start = time.process_time()
program = read_program(data := open(sys.argv[1], "rb").read())
seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
print(f"| {len(data) / 1e6:.1f} | {len(program.addresses):,} | {len(program.opcodes):,} | {seconds:.2f} | {peak:.0f} |")
"""
# mov rax, [rdi+8]; add eax, 0x1234; test eax, eax; je over the next; mov [rdi+16], eax
STEP = bytes.fromhex("488b4708 0534120000 85c0 7403 894710")


def write_image(path: Path, functions: int, steps: int) -> None:
    """Headers and code with no entry point: each function loads its number, works, and calls the one before."""
    size = 12 + steps * len(STEP) + 1
    tail = STEP * steps + b"\xe8" + struct.pack("<i", 2 - 2 * size) + b"\x5d\xc3"
    code = b"".join(b"\x55\xbe" + struct.pack("<I", number) + tail for number in range(functions))
    header = b"\x7fELF\2\1\1" + struct.pack("<9xHHI3QI6H", 3, 62, 1, 0, 64, 0, 0, 64, 56, 1, 64, 0, 0)
    segment = struct.pack("<II6Q", 1, 5, 4096, 4096, 4096, len(code), len(code), 4096)
    path.write_bytes((header + segment).ljust(4096, b"\0") + code)


def measure(path: Path | str) -> None:
    subprocess.run([sys.executable, "-c", READ, path], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    files = parser.parse_args().files
    print("| MB | Functions | Instructions | CPU s | Peak MB |\n|---|---|---|---|---|", flush=True)
    for name in files:
        measure(name)
    with tempfile.TemporaryDirectory() as folder:
        for functions, steps in () if files else ((20_000, 2), (200_000, 2), (10_000, 62), (100_000, 62)):
            write_image(Path(folder, "image"), functions, steps)
            measure(Path(folder, "image"))


if __name__ == "__main__":
    main()
