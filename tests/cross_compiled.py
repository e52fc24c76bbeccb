"""Builds of small benign C programs for the processors of embedded devices. They are only ever read, never run.

The ziglang wheel's clang covers most. Debian's cross-compilers cover the rest, and a test skips without them.
"""

from __future__ import annotations

import hashlib
import shutil
import subprocess
from pathlib import Path

import compiled
import pytest

# target: the architecture that kinsift should see, the compiler's triple and its options
CLANG = {
    "arm64": ("arm64", "aarch64-linux-gnu"),
    "arm": ("arm", "armv7-linux-gnueabi"),
    "thumb": ("arm", "thumbv7-linux-gnueabi", "-mthumb"),
    "arm-be8": ("arm", "armebv7-linux-gnueabi"),
    "thumb-be8": ("arm", "thumbebv7-linux-gnueabi", "-mthumb"),
    "arm-be32": ("arm", "armebv5-linux-gnueabi"),
    "mips": ("mips", "mips-linux-gnu"),
    "mips64": ("mips64", "mips64-linux-gnuabi64"),
    "mips64el": ("mips64", "mips64el-linux-gnuabi64"),
    "powerpc": ("powerpc", "powerpc-linux-gnu", "-msecure-plt"),
    "powerpcle": ("powerpc", "powerpcle-linux-gnu", "-msecure-plt"),
    "powerpc64": ("powerpc64", "powerpc64-linux-musl"),
    "powerpc64le": ("powerpc64", "powerpc64le-linux-gnu"),
    "riscv32": ("riscv32", "riscv32-linux-gnu"),
    "riscv64": ("riscv64", "riscv64-linux-gnu"),
    "x86": ("x86", "i686-linux-gnu"),
    "x86-64": ("x86-64", "x86_64-linux-gnu"),
}
GCC = {
    "m68k": ("m68k", "m68k-linux-gnu"),
    "powerpc64-descriptors": ("powerpc64", "powerpc64-linux-gnu"),
    "sh4": ("sh4", "sh4-linux-gnu"),
    "sparc": ("sparc", "sparc64-linux-gnu", "-m32"),
    "sparc64": ("sparc64", "sparc64-linux-gnu"),
}
TARGETS = CLANG | GCC
_PRELUDE = """#define IMPORT __attribute__((visibility("default")))
#define EXPORT IMPORT
#define LOCAL __attribute__((noinline))
"""
_OPTIONS = ("-fPIC", "-ffreestanding", "-fvisibility=hidden", "-fno-stack-protector", "-fno-asynchronous-unwind-tables")


def build(source: str, target: str, *flags: str) -> Path:
    """A shared library without any runtime or unwind tables, and with its symbols, which kinsift never reads."""
    _, triple, *options = TARGETS[target]
    options = [*_OPTIONS, *options, *flags]
    if target in CLANG and target.startswith("powerpc"):
        options += ["-mllvm", "-ppc-min-jump-table-entries=4"]  # as other compilers have it
    folder = compiled.CACHE / hashlib.sha256(repr((_PRELUDE + source, triple, options)).encode()).hexdigest()[:24]
    if not (folder / "module.so").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "p.c").write_text(_PRELUDE + source)
        if target in CLANG:
            compiled.zig(folder, "clang", "-target", triple, *options, "-fno-unwind-tables", "-c", "p.c")
            compiled.zig(folder, "ld.lld", "-shared", *["--be8"] * ("be8" in target), "p.o", "-o", "module.so")
        elif shutil.which(f"{triple}-gcc"):
            command = [f"{triple}-gcc", *options, "-shared", "-nostdlib", "p.c", "-o", "module.so"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
        else:
            pytest.skip(f"needs Debian's gcc-{triple}")
    return folder / "module.so"
