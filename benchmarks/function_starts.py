"""Precision and recall of function starts, against the symbols of the same files, which kinsift never reads.

function_starts.py FOLDER... [--build] [--variants whole no-unwind no-sections]

Takes ELF files with a symbol table, and PE files with COFF symbols or a .pdb beside them (which needs llvm-pdbutil).
Parts that a compiler split off a function (.cold, exception funclets) count neither way. The variants of an ELF file
have its unwind tables zeroed, and then its section headers too.

With --build, each FOLDER named libc, libm, libgomp or musl is first filled with that library's real code, linked for
every processor whose compiler is there: Debian's gcc-<triple> and libc6-dev-<architecture>-cross, and ziglang for musl.
"""

from __future__ import annotations

import argparse
import re
import shutil
import subprocess
import sys
import warnings
from collections import defaultdict
from pathlib import Path

import lief
import numpy as np

from kinsift.programs.read import read_program

FRAGMENT = re.compile(
    r"\.cold|^[?`]?(dtor|catch|filt|fin)\$|`.*'::`\d+'::(dtor|catch|filt|fin)\$|^_*(ehhandler|unwindfunclet|catch)\$"
)
COMPILERS = {
    "m68k": "m68k-linux-gnu-gcc",
    "mips64el": "mips64el-linux-gnuabi64-gcc",
    "powerpc": "powerpc-linux-gnu-gcc",
    "powerpc64": "powerpc64-linux-gnu-gcc",
    "powerpc64le": "powerpc64le-linux-gnu-gcc",
    "riscv64": "riscv64-linux-gnu-gcc",
    "sh4": "sh4-linux-gnu-gcc",
    "sparc": "sparc64-linux-gnu-gcc -m32",
    "sparc64": "sparc64-linux-gnu-gcc",
}
MUSL_TARGETS = ("armeb-linux-musleabi", "mips64-linux-muslabi64", "riscv32-linux-musl")
WANTED = "regcomp regexec strftime mktime glob qsort syslog execvp inet_pton sscanf strtod getopt popen random realpath"


def build(folder: Path) -> None:
    """A static program that holds much of a C library, or a dynamic one that holds all of another library."""
    folder.mkdir(parents=True, exist_ok=True)
    source = folder / "main.c"
    declarations = "".join(f"void {name}(void);" for name in WANTED.split())
    table = f"void (*volatile used[])(void) = {{{', '.join(WANTED.split())}}};"
    source.write_text(f"{declarations} {table} int main(int count, char **words) {{ return !used[count]; }}")
    if folder.name == "musl":
        commands = {target: [sys.executable, "-m", "ziglang", "cc", "-g", "-target", target] for target in MUSL_TARGETS}
    else:
        commands = {name: command.split() for name, command in COMPILERS.items() if shutil.which(command.split()[0])}
    whole = ["-no-pie", f"-Wl,--whole-archive,-l:{folder.name}.a,--no-whole-archive,--unresolved-symbols=ignore-all"]
    options = ["-static"] if folder.name in ("libc", "musl") else whole
    for name, command in commands.items():
        if not (folder / name).exists():
            done = subprocess.run(
                [*command, "-O2", "-w", "-fno-builtin", source, *options, "-o", folder / name],
                capture_output=True,
                check=False,
            )
            if done.returncode:
                print(f"{folder.name} does not link for {name}", file=sys.stderr)
    source.unlink()


def described(binary: lief.ELF.Binary, address: int) -> int:
    """In 64-bit PowerPC's first ABI, a function's symbol is a descriptor that begins with the address of its code."""
    descriptors = binary.get_section(".opd")
    if descriptors is None or not 0 <= (offset := address - descriptors.virtual_address) < descriptors.size:
        return address
    return int.from_bytes(descriptors.content[offset : offset + 8], "big")


def symbols(path: Path) -> list[tuple[int, str]]:
    binary = lief.parse(str(path))
    if isinstance(binary, lief.ELF.Binary):
        thumb_bit = binary.header.machine_type == lief.ELF.ARCH.ARM
        kinds = (lief.ELF.Symbol.TYPE.FUNC, lief.ELF.Symbol.TYPE.GNU_IFUNC)
        found = [(s.value & ~thumb_bit, s.name) for s in binary.symtab_symbols if s.type in kinds and s.shndx]
        return [(described(binary, address), name) for address, name in found]
    if not isinstance(binary, lief.PE.Binary):
        return []
    starts = [binary.imagebase + section.virtual_address for section in binary.sections]
    code = {number for number, section in enumerate(binary.sections, 1) if section.characteristics & 0x20}
    if path.with_suffix(".pdb").exists():
        command = ["llvm-pdbutil", "dump", "--symbols", "--publics", path.with_suffix(".pdb")]
        dump = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True).stdout
        found = re.findall(r"S_[GL]PROC32\w* .*?`(.*)`\n.*addr = (\d+):(\d+)", dump)
        found += re.findall(r"S_PUB32 .*?`(.*)`\n.*function.*addr = (\d+):(\d+)", dump)
        return [
            (starts[int(section) - 1] + int(offset), name) for name, section, offset in found if int(section) in code
        ]
    # Import thunks and hand-written functions have external symbols without a type.
    return [
        (starts[s.section_idx - 1] + s.value, s.name)
        for s in binary.symbols
        if s.section_idx in code and (s.complex_type.name == "FUNCTION" or s.storage_class.name == "EXTERNAL")
        if not re.search("TOR_LIST__|^_*etext|_end__$", s.name)
    ]


def without_unwind_tables(data: bytes) -> bytes:
    """An ELF file with those tables zeroed. Symbol tables are never read, so they may stay."""
    copy = bytearray(data)
    binary = lief.ELF.parse(data)
    for section in binary.sections:
        if section.name.startswith((".eh_frame", ".ARM.exidx")):
            copy[section.offset : section.offset + section.size] = bytes(section.size)
    return bytes(copy)


def without_sections(data: bytes) -> bytes:
    """The same without its section headers, as sstrip leaves it."""
    copy = bytearray(without_unwind_tables(data))
    for start, size in ((40, 8), (60, 4)) if data[4] == 2 else ((32, 4), (48, 4)):
        copy[start : start + size] = bytes(size)
    return bytes(copy)


VARIANTS = {"whole": bytes, "no-unwind": without_unwind_tables, "no-sections": without_sections}


def score(path: Path, named: list[tuple[int, str]], variant: str, verbose: bool) -> tuple[str, float, float]:
    """The file's format and processor, precision and recall."""
    data = path.read_bytes()
    program = read_program(VARIANTS[variant](data) if data.startswith(b"\x7fELF") else data)
    truth = {address: name for address, name in named if not FRAGMENT.search(name)}
    fragments = {address for address, _ in named} - set(truth)
    found = set(program.addresses.tolist()) - fragments
    right = len(found & set(truth))
    precision, recall = right / max(len(found), 1), right / len(truth)
    if verbose:
        extra, missed = sorted(found - set(truth)), sorted(set(truth) - found)
        print(f"{path} {variant} {len(truth)} P {precision:.3f} R {recall:.3f}", end=" ")
        print(*map(hex, extra[:: len(extra) // 4 + 1]), end=" | ")
        print(*(f"{address:#x} {truth[address][:30]}" for address in missed[:: len(missed) // 4 + 1]))
    order = " big-endian" if data.startswith(b"\x7fELF") and data[5] == 2 else ""
    return f"{program.format} {program.architecture}{order}", precision, recall


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--build", action="store_true", help="fill the folders first")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["whole"])
    parser.add_argument("--each", action="store_true", help="print every file's figures and first mistakes")
    args = parser.parse_args()
    lief.logging.disable()
    warnings.filterwarnings("ignore", r"\d+ is not a valid")  # LIEF has no name for SPARC's register symbols
    figures: dict[tuple[str, str], dict[str, list]] = defaultdict(lambda: defaultdict(list))
    for folder in args.folders:
        if args.build:
            build(folder)
        for path in sorted(folder.rglob("*")):
            if path.is_file() and (named := symbols(path)):
                for variant in args.variants:
                    kind, *pair = score(path, named, variant, args.each)
                    figures[folder.name, kind][variant].append(pair)
    print("| Files | Format | Count |", *(f"{variant}: precision, recall |" for variant in args.variants))
    print("|---" * (3 + len(args.variants)) + "|")
    for (name, kind), by_variant in sorted(figures.items()):
        cells = ("{:.3f}, {:.3f} |".format(*np.mean(rows, 0)) for rows in by_variant.values())
        print(f"| {name} | {kind} | {len(by_variant[args.variants[0]])} |", *cells)


if __name__ == "__main__":
    main()
