"""Zip files."""

from __future__ import annotations

import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import pyzipper

from kinsift.errors import InputError
from kinsift.filetypes.identify import type_within
from kinsift.inputs.containers.members import Members, typed
from kinsift.inputs.containers.opening import open_as
from kinsift.inputs.options import WRONG_PASSWORD
from kinsift.inputs.walk import File
from kinsift.programs.bytecode.archive import Archive
from kinsift.programs.program import UnreadableProgram

_ENCRYPTED = 1
_COMPILED_CIPHER_BYTES = 1 << 20
_SHORTEST_ENTRY = 46
_TAIL_BYTES = (64 << 10) + 100  # the longest comment, and the records before it
_BLOCK_BYTES = 16 << 20
_CARRIED_BY_APP = re.compile(r"(?i)lib/.*\.so|(assets|res/raw)/.*\.(so|apk|dex)|.*\.exe")
_zip_crypto_bytes = 0  # met by this worker


def _count_entries(file: File, most: int) -> int:
    """0 if there is no room for more than `most`. Listing millions takes minutes, and the stated count may lie."""
    with file.open() as stream:
        stream.seek(max(0, file.size - _TAIL_BYTES))
        tail = stream.read()
        sizes = [int.from_bytes(tail[end + 12 : end + 16], "little") for end in _places(tail, b"PK\5\6")]
        sizes += [int.from_bytes(tail[end + 40 : end + 48], "little") for end in _places(tail, b"PK\6\6")]
        size = max((size for size in sizes if size <= file.size), default=0)
        if size // _SHORTEST_ENTRY <= most:
            return 0
        stream.seek(max(0, file.size - size - _TAIL_BYTES))
        return sum(block.count(b"PK\1\2") for block in iter(partial(stream.read, _BLOCK_BYTES), b""))


def _places(data: bytes, needle: bytes) -> list[int]:
    return [match.start() for match in re.finditer(re.escape(needle), data)]


@contextmanager
def listed(file: File, members: Members) -> Iterator[Any]:
    members.check_count(_count_entries(file, members.limits.members))
    with file.open() as stream:
        yield pyzipper.AESZipFile(stream)


def open_zip(file: File, members: Members) -> None:
    try:
        with listed(file, members) as archive:
            names = archive.namelist()
            if not (type := type_within("zip", names)):
                return _add_members(file, archive, members)
    except Exception:
        if members.count or not file.id.lower().endswith(".apk"):
            raise
        return members.finish(typed(file, "apk"))  # apps bend the format on purpose; their reader is more lenient
    if type.reader and not any(map(_CARRIED_BY_APP.fullmatch, names)):
        return members.finish(typed(file, type.name))
    open_as(type, members)


def _add_members(file: File, archive: Any, members: Members) -> None:
    entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
    # pyzipper lacks Deflate64 and others, and unpacks bzip2 and LZMA without a bound.
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        from kinsift.inputs.containers.seven_zip import open_archive

        return open_archive(file, members)
    sizes = (entry.file_size for entry in entries if entry.file_size <= members.limits.file_bytes)
    members.charge(len(entries), sum(sizes))
    _choose_cipher(archive, entries)
    for entry in entries:
        members.add(entry.filename, entry.file_size, partial(_read, archive, entry, members.passwords))


def open_app(file: File, members: Members) -> None:
    """The other programs in an Android, Java or Python app. Many are other people's, so they are companions."""
    members.limits.check_file_size(file.size)
    with suppress(UnreadableProgram):  # reading its code will meet the same fault
        archive = Archive(file.read())
        for name in filter(_CARRIED_BY_APP.fullmatch, archive.names):
            members.add_bytes(name, archive.read(name), companion=True)


def _read(archive: Any, entry: Any, passwords: list[str]) -> bytes:
    def read(password: bytes | None) -> bytes:
        # Asking for no more than the declared size stops a member that lies about it.
        # In blocks, since one large read would hold the member twice.
        unpacked = io.BytesIO()
        with archive.open(entry, pwd=password) as member:
            while block := member.read(min(_BLOCK_BYTES, entry.file_size + 1 - unpacked.tell())):
                unpacked.write(block)
        return unpacked.getvalue()

    if not entry.flag_bits & _ENCRYPTED:
        return read(None)
    for password in passwords:
        try:
            return read(password.encode())
        except NotImplementedError:
            raise
        except Exception:  # ZipCrypto checks one byte, so a wrong password may show as any kind of damage
            continue
    raise InputError(WRONG_PASSWORD)


def _choose_cipher(archive: Any, entries: list[Any]) -> None:
    """Loading the compiled cipher takes about as long as a megabyte takes without it."""
    global _zip_crypto_bytes
    size = sum(entry.compress_size for entry in entries if entry.flag_bits & _ENCRYPTED and not entry.wz_aes_version)
    _zip_crypto_bytes += size
    if size and _zip_crypto_bytes > _COMPILED_CIPHER_BYTES:
        from kinsift.inputs.containers.zip_crypto import CompiledZipMember

        archive.zipextfile_cls = CompiledZipMember
