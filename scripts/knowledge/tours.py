"""Toolchains that compile their library anew for each program. A tour is a program of ours that uses much of it."""

from __future__ import annotations

import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from registries import run
from uclibc import BUILDS as UCLIBC_BUILDS
from uclibc import built_uclibc

FOLDER = Path(__file__).with_name("tours")
_MINGW = ["--os:windows", "--gcc.exe:x86_64-w64-mingw32-gcc", "--gcc.linkerexe:x86_64-w64-mingw32-gcc"]
_NIM_BUILDS = ([], ["-d:release"], _MINGW, [*_MINGW, "-d:release"], [*_MINGW, "-d:release", "--opt:size"])
_ZIG_TARGETS = ("x86_64-linux-musl", "x86-linux-musl", "aarch64-linux-musl", "arm-linux-musleabihf")
_ZIG_TARGETS += ("mipsel-linux-musleabi", "x86_64-windows-gnu", "x86-windows-gnu")


def compiled_tours(toolchain: str, files: Iterable[tuple[str, bytes]]) -> Iterator[tuple[str, bytes]]:
    """Unpack a toolchain, and build with it in several ways. The results are read, never run."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name, data in files:
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(data)
        if toolchain in UCLIBC_BUILDS:
            yield from built_uclibc(root, toolchain)
        elif toolchain == "cython":
            yield from _built_with_cython(root)
        else:
            yield from _compiled(root, toolchain)


def _compiled(root: Path, toolchain: str) -> Iterator[tuple[str, bytes]]:
    name, commands = {
        "nim": ("nim", _nim_commands),
        "zig": ("zig", _zig_c_commands),
        "zig-std": ("zig", _zig_commands),
    }[toolchain]
    compiler = next(path for path in root.rglob(name) if path.is_file())
    compiler.chmod(0o755)
    caches = [f"ZIG_{reach}_CACHE_DIR={root}/cache" for reach in ("GLOBAL", "LOCAL")]
    for number, command in enumerate(commands(root)):
        run("env", *caches, compiler, *command, cwd=root)
        yield f"tour-{number}", (root / "tour.exe").read_bytes()


def _built_with_cython(root: Path) -> Iterator[tuple[str, bytes]]:
    run(sys.executable, "cython.py", "--output-file", "tour.c", FOLDER / "tour.pyx", cwd=root)
    for number, options in enumerate((["-O0"], ["-O1"], ["-Os"], ["-O2"], ["-O3", "-DNDEBUG", "-fwrapv"])):
        headers = f"-I{sysconfig.get_path('include')}"
        run("gcc", "-shared", "-fPIC", "-w", "-s", *options, headers, "tour.c", "-o", "tour.so", cwd=root)
        yield f"tour-{number}", (root / "tour.so").read_bytes()


def _nim_commands(root: Path) -> Iterator[list[str]]:
    library = next(root.rglob("system.nim")).parent
    paths = [
        f"--path:{library / part}" for part in ("pure", "pure/collections", "pure/concurrency", "posix", "windows")
    ]
    paths += [
        f"--path:{library / part}" for part in ("core", "impure", "wrappers", "deprecated/pure", "pure/unidecode")
    ]
    for number, options in enumerate(_NIM_BUILDS):
        places = [f"--lib:{library}", *paths, f"--nimcache:{root}/cache{number}", f"--out:{root}/tour.exe"]
        yield ["c", "--hints:off", "--parallelBuild:1", "--passL:-lm", *places, *options, str(FOLDER / "tour.nim")]


def _zig_c_commands(root: Path) -> Iterator[list[str]]:
    for target in _ZIG_TARGETS:
        yield ["cc", "-target", target, "-O2", "-w", "-s", str(FOLDER / "tour.c"), "-o", "tour.exe"]


def _zig_commands(root: Path) -> Iterator[list[str]]:
    for target in ("x86_64-linux-none", "x86_64-windows-gnu"):
        for mode in ("ReleaseSafe", "ReleaseSmall"):
            yield ["build-exe", "-target", target, "-O", mode, "-femit-bin=tour.exe", str(FOLDER / "tour.zig")]
