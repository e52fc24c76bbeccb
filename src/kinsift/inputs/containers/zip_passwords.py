"""Zip files with encrypted members."""

from __future__ import annotations

import io
from functools import partial
from typing import Any

import pyzipper

from kinsift.errors import InputError
from kinsift.filetypes.zip import DEFLATED, STORED
from kinsift.inputs.containers.members import Members
from kinsift.inputs.options import WRONG_PASSWORD
from kinsift.inputs.walk import File

_ENCRYPTED = 1
_COMPILED_CIPHER_BYTES = 1 << 20
_BLOCK_BYTES = 16 << 20
_zip_crypto_bytes = 0  # met by this worker


def add_encrypted(file: File, members: Members) -> bool:
    """False, and nothing done, for methods that pyzipper lacks or unpacks without a bound."""
    with file.open() as stream:
        archive = pyzipper.AESZipFile(stream)
        entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
        if any(entry.compress_type not in (STORED, DEFLATED) for entry in entries):
            return False
        sizes = (entry.file_size for entry in entries if entry.file_size <= members.limits.file_bytes)
        members.charge(len(entries), sum(sizes))
        _choose_cipher(archive, entries)
        for entry in entries:
            members.add(entry.filename, entry.file_size, partial(_read, archive, entry, members.passwords))
    return True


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
