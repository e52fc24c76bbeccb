"""A static library as one linked file, so that all of its code can be read as it will stand in a program."""

from __future__ import annotations

import importlib.util
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

ZIG = Path(importlib.util.find_spec("ziglang").origin).with_name("zig")  # its wheel brings lld for every processor
_ARCHIVE = b"!<arch>\n"
_COFF_LINKERS = {b"\x4c\x01": "i686-w64-mingw32-ld", b"\x64\x86": "x86_64-w64-mingw32-ld"}
_OPTIONS = ["--allow-multiple-definition", "--noinhibit-exec", "--entry=0"]
_ELF_OPTIONS = ["-static", "--unresolved-symbols=ignore-all", "--error-limit=0", "-znotext", "--no-dependent-libraries"]


def is_unlinked(data: bytes) -> bool:
    return data.startswith(_ARCHIVE) or _is_object(data)


def _is_object(data: bytes) -> bool:
    return data[:2] in _COFF_LINKERS or (data.startswith(b"\x7fELF") and data[16:18] in (b"\1\0", b"\0\1"))


def _objects(data: bytes) -> Iterator[bytes]:
    """The object files of an `ar` archive, whose members have a 60-byte header and start at even places."""
    if not data.startswith(_ARCHIVE):
        yield data
        return
    position = len(_ARCHIVE)
    while position + 60 <= len(data):
        size = int(data[position + 48 : position + 58])
        member = data[position + 60 : position + 60 + size]
        if _is_object(member) and b"/ " not in data[position : position + 2]:
            yield member
        position += 60 + size + size % 2


def linked(libraries: Iterable[bytes], *, strip: bool = True) -> bytes:
    """Every object of these archives and object files. What they refer to elsewhere is left unresolved."""
    objects = [member for data in libraries for member in _objects(data)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for number, member in enumerate(objects):
            (folder / f"{number}.o").write_bytes(member)
        (folder / "objects").write_text("\n".join(f"{number}.o" for number in range(len(objects))))
        linker = _COFF_LINKERS.get(objects[0][:2])
        command = [linker, "--no-insert-timestamp"] if linker else [ZIG, "ld.lld", "--threads=1", *_ELF_OPTIONS]
        command += [*_OPTIONS, "--strip-all" if strip else "--strip-debug", "-o", "linked.exe", "@objects"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        if (folder / "linked.exe").exists():
            return (folder / "linked.exe").read_bytes()
        errors = [line for line in done.stderr.decode(errors="replace").splitlines() if ": error" in line]
        raise OSError(f"the linker failed: {errors[:2]}")
