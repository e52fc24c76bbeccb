"""Precision and recall of function starts on stripped builds, against the symbols of the unstripped ones.

function_starts.py FOLDER...

Takes ELF files with a symbol table, and PE files with COFF symbols or a .pdb beside them. Needs strip, llvm-strip
and, for PDB files, llvm-pdbutil.
Parts that a compiler split off a function (.cold, exception funclets) count neither way.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import lief
import numpy as np

from kinsift.programs.read import read_program

FRAGMENT = re.compile(
    r"\.cold|^[?`]?(dtor|catch|filt|fin)\$|`.*'::`\d+'::(dtor|catch|filt|fin)\$|^_*(ehhandler|unwindfunclet|catch)\$"
)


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


def stripped(path: Path) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "stripped")
        tool = "strip" if lief.parse(str(path)).abstract.header.architecture.name.startswith("X86") else "llvm-strip"
        subprocess.run([tool, path, "-o", copy], check=True)
        return copy.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--each", action="store_true", help="print every file's figures and first mistakes")
    args = parser.parse_args()
    lief.logging.disable()
    figures = defaultdict(list)
    for folder in args.folders:
        for path in sorted(folder.rglob("*")):
            if not path.is_file() or not (named := symbols(path)):
                continue
            truth = {address: name for address, name in named if not FRAGMENT.search(name)}
            program = read_program(stripped(path))
            found = set(program.addresses.tolist()) - ({address for address, _ in named} - set(truth))
            right = len(found & set(truth))
            precision, recall = right / max(len(found), 1), right / len(truth)
            figures[folder.name, program.format, program.architecture].append((precision, recall))
            if args.each:
                extra, missed = sorted(found - set(truth)), sorted(set(truth) - found)
                print(
                    f"{path.name} {len(truth)} P {precision:.3f} R {recall:.3f}",
                    *map(hex, extra[:: len(extra) // 4 + 1]),
                    end=" | ",
                )
                print(*(f"{address:#x} {truth[address][:30]}" for address in missed[:: len(missed) // 4 + 1]))
    print("| Files | Format | Count | Precision | Recall |\n|---|---|---|---|---|")
    for (name, *kind), rows in sorted(figures.items()):
        print(f"| {name} | {' '.join(kind)} | {len(rows)} | {np.mean(rows, 0)[0]:.3f} | {np.mean(rows, 0)[1]:.3f} |")


if __name__ == "__main__":
    main()
