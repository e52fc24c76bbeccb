"""Tar archives, and single files that are compressed or neutered."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zlib
from functools import partial
from typing import Any

from kinsift._util.zstd import zstd
from kinsift.errors import InputError
from kinsift.filetypes.filetype import HEAD_BYTES
from kinsift.filetypes.identify import identify
from kinsift.inputs.containers.compression import Decompressed, decompressor
from kinsift.inputs.containers.members import Members
from kinsift.inputs.options import Limits
from kinsift.inputs.walk import File

_OPENERS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_SUFFIX = re.compile(r"(?i)\.(gz|bz2|xz|zst|zlib|zz|cart)$")
_BLOCK_BYTES = 1 << 20


class _StrictHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        # tarfile takes a damaged header for the end of the archive.
        try:
            return super().fromtarfile(tar)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
            raise
        except tarfile.HeaderError as error:
            raise InputError(f"the archive is cut short or damaged ({error})") from error


class _BoundedBuffer(io.BytesIO):
    def __init__(self, limits: Limits) -> None:
        self._limits = limits

    def write(self, data: Any) -> int:
        self._limits.check_file_size(self.tell() + len(data))
        return super().write(data)


def open_compressed(file: File, members: Members) -> None:
    format = str(file.origin.type)
    with file.open() as raw, (zstd().open if format == "zstd" else _OPENERS[format])(raw) as stream:
        head = stream.read(HEAD_BYTES)
        stream.seek(0)
        if identify(head).name == "tar":
            return _read_tar(stream, members)
        unpacked = _BoundedBuffer(members.limits)
        while block := stream.read(_BLOCK_BYTES):
            unpacked.write(block)
            members.charge(0, len(block))
    members.charge(1, 0)
    members.add(_SUFFIX.sub("", file.name), 0, unpacked.getvalue)


def is_zlib(head: bytes) -> bool:
    """Text and code may begin as the rarer settings do, so with those the rest must inflate."""
    if head.startswith((b"\x78\x9c", b"\x78\xda")):
        return True
    try:
        return bool(zlib.decompressobj().decompress(head, HEAD_BYTES))
    except zlib.error:
        return False


def open_zlib(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    _add_only_member(file, Decompressed(decompressor("zlib"), file.read()).read_all(members.limits), members)


def open_cart(file: File, members: Members) -> None:
    import cart

    members.limits.check_file_size(file.size)
    unpacked = _BoundedBuffer(members.limits)
    with file.open() as stream:
        cart.unpack_stream(stream, unpacked)
    _add_only_member(file, unpacked.getvalue(), members)


def open_tar(file: File, members: Members) -> None:
    with file.open() as stream:
        _read_tar(stream, members)


def _add_only_member(file: File, data: bytes, members: Members) -> None:
    members.add_bytes(_SUFFIX.sub("", file.name), data)


def _read_tar(stream: Any, members: Members) -> None:
    with tarfile.open(fileobj=stream, mode="r:", tarinfo=_StrictHeader) as archive:
        for entry in archive:
            if not entry.isdir():
                members.charge(1, entry.size)
                members.add(entry.name, entry.size, partial(_read_tarred, archive, entry))
    while padding := stream.read(_BLOCK_BYTES):  # the checksum comes last
        members.charge(0, len(padding))


def _read_tarred(archive: Any, entry: tarfile.TarInfo) -> bytes:
    # A hard link is how tar holds a second name of one file.
    if not (entry.isfile() or entry.islnk()):
        raise InputError("not a regular file (a link, pipe or device)")
    return archive.extractfile(entry).read()
