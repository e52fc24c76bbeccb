"""Archives, unpacked in a worker's memory. No member reaches the disk."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kinsift.errors import InputError
from kinsift.inputs.containers.detection import HEAD_BYTES, archive_format
from kinsift.inputs.options import DEFAULT_PASSWORD, WRONG_PASSWORD, ReadOptions, describe_size
from kinsift.inputs.walk import File, printable_name
from kinsift.inputs.workers.worker import describe_error
from kinsift.samples import Failure, Origin

_DECOMPRESSORS: dict[str, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
_BLOCK_BYTES = 1 << 20
_ENCRYPTED = 1
_COMPILED_CIPHER_BYTES = 1 << 20
_zip_crypto_bytes = 0  # met by this worker


class _PastArchiveLimit(BaseException):
    """Ends the outermost archive. It is no Exception, so that the handlers of single members let it through."""


def unpack(emit: Callable[[File | Failure], None], file: File, options: ReadOptions) -> None:
    """The worker's task: emit every innermost member, or why it cannot be had."""
    _Unpacker(emit, options, file.size).open(file, depth=0)


class _StrictHeader(tarfile.TarInfo):
    @classmethod
    def fromtarfile(cls, tar: tarfile.TarFile) -> Any:
        # tarfile takes a damaged header for the end of the archive.
        try:
            return super().fromtarfile(tar)
        except tarfile.HeaderError as error:
            if str(error) == "end of file header":
                raise
            raise InputError(f"the archive is cut short or damaged ({error})") from error


@dataclass
class _Unpacker:
    emit: Callable[[File | Failure], None]
    options: ReadOptions
    packed_bytes: int
    members: int = 0
    unpacked_bytes: int = 0

    @property
    def passwords(self) -> list[str]:
        return [*self.options.passwords, DEFAULT_PASSWORD]

    def open(self, file: File, depth: int) -> None:
        format, limits, members_before = (
            archive_format(file.id, file.read(HEAD_BYTES)),
            self.options.limits,
            self.members,
        )
        if format is None:
            return self.emit(file)
        try:
            if format == "zip":
                if not self._zip(file, depth):
                    return self.emit(file)
            elif depth >= limits.nesting:
                raise self._too_deep()
            elif format == "7z":
                self._seven_zip(file, depth)
            else:
                self._stream(file, depth, _DECOMPRESSORS.get(format))
            if self.members == members_before:
                raise InputError("the archive holds no files")
        except _PastArchiveLimit as error:
            if depth:
                raise
            self.emit(Failure(file.origin, f"{error}; the rest of the archive was not read"))
        except Exception as error:
            self.emit(Failure(file.origin, describe_error(error)))

    def _too_deep(self) -> InputError:
        return InputError(f"past the nesting limit of {self.options.limits.nesting} archives")

    def _charge(self, members: int, size: int) -> None:
        limits = self.options.limits
        self.members += members
        self.unpacked_bytes += size
        if self.members > limits.members:
            raise _PastArchiveLimit(f"past the limit of {limits.members:,} members")
        if self.unpacked_bytes > limits.unpacked_bytes:
            raise _PastArchiveLimit(f"past the unpacked size limit of {describe_size(limits.unpacked_bytes)}")
        if self.unpacked_bytes > max(limits.file_bytes, limits.expansion * self.packed_bytes):
            raise _PastArchiveLimit(f"past the expansion limit of {limits.expansion:,} times the archive's size")

    def _member(self, archive: File, name: str, size: int, read: Callable[[], bytes], depth: int) -> None:
        origin = Origin(f"{archive.id}!{printable_name(name)}", family=_family_of(archive, name))
        try:
            self.options.limits.check_file_size(size)
            data = read()
        except Exception as error:
            return self.emit(Failure(origin, describe_error(error)))
        self.open(File(origin.id, data, len(data), origin.family), depth + 1)

    def _zip(self, file: File, depth: int) -> bool:
        """False for an Android app, which is one program."""
        import pyzipper

        with file.open() as stream:
            try:
                archive = pyzipper.AESZipFile(stream)
            except Exception:
                if file.id.lower().endswith(".apk"):  # apps bend the format on purpose; their reader is more lenient
                    return False
                raise
            if {"AndroidManifest.xml", "classes.dex"} <= set(archive.namelist()):
                return False
            if depth >= self.options.limits.nesting:
                raise self._too_deep()
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith(("/", "\\"))]
            sizes = (entry.file_size for entry in entries if entry.file_size <= self.options.limits.file_bytes)
            self._charge(len(entries), sum(sizes))
            _choose_cipher(archive, entries)
            for entry in entries:
                self._member(file, entry.filename, entry.file_size, partial(self._read_zipped, archive, entry), depth)
        return True

    def _read_zipped(self, archive: Any, entry: Any) -> bytes:
        def read(password: bytes | None) -> bytes:
            # Asking for no more than the declared size stops a member that lies about it.
            with archive.open(entry, pwd=password) as member:
                return member.read(entry.file_size + 1)

        if not entry.flag_bits & _ENCRYPTED:
            return read(None)
        for password in self.passwords:
            try:
                return read(password.encode())
            except NotImplementedError:
                raise
            except Exception:  # ZipCrypto checks one byte, so a wrong password may show as any kind of damage
                continue
        raise InputError(WRONG_PASSWORD)

    def _seven_zip(self, file: File, depth: int) -> None:
        from kinsift.inputs.containers.seven_zip import SevenZip

        archive = SevenZip(file, self.passwords)
        self._charge(len(archive.entries), sum(entry.uncompressed for entry in archive.entries))
        archive.read(self.options.limits.file_bytes, partial(self._member, file, depth=depth))

    def _stream(self, file: File, depth: int, decompressor: Any) -> None:
        with file.open() as raw, decompressor(raw) if decompressor else raw as stream:
            head = stream.read(HEAD_BYTES)
            stream.seek(0)
            if archive_format("", head) == "tar":
                self._tar(file, stream, depth)
                while padding := stream.read(_BLOCK_BYTES):  # the checksum comes last
                    self._charge(0, len(padding))
                return
            unpacked = io.BytesIO()
            while block := stream.read(_BLOCK_BYTES):
                unpacked.write(block)
                self.options.limits.check_file_size(unpacked.tell())
        data = unpacked.getvalue()
        self._charge(1, len(data))
        name = re.sub(r"(?i)\.(gz|bz2|xz)$", "", file.name)
        self.open(replace(file, id=f"{file.id}!{name}", content=data, size=len(data)), depth + 1)

    def _tar(self, file: File, stream: Any, depth: int) -> None:
        with tarfile.open(fileobj=stream, mode="r:", tarinfo=_StrictHeader) as archive:
            for entry in archive:
                if not entry.isdir():
                    self._charge(1, entry.size)
                    self._member(file, entry.name, entry.size, partial(_read_tarred, archive, entry), depth)


def _choose_cipher(archive: Any, entries: list[Any]) -> None:
    """Loading the compiled cipher takes about as long as a megabyte takes without it."""
    global _zip_crypto_bytes
    size = sum(entry.compress_size for entry in entries if entry.flag_bits & _ENCRYPTED and not entry.wz_aes_version)
    _zip_crypto_bytes += size
    if size and _zip_crypto_bytes > _COMPILED_CIPHER_BYTES:
        from kinsift.inputs.containers.zip_crypto import CompiledZipMember

        archive.zipextfile_cls = CompiledZipMember


def _read_tarred(archive: Any, entry: tarfile.TarInfo) -> bytes:
    # A hard link is how tar holds a second name of one file.
    if not (entry.isfile() or entry.islnk()):
        raise InputError("not a regular file (a link, pipe or device)")
    return archive.extractfile(entry).read()


def _family_of(archive: File, name: str) -> str | None:
    if not archive.given:
        return archive.family
    folders = [part for part in re.split(r"[/\\]", name)[:-1] if part not in ("", ".", "..")]
    # `zip -r set.zip set` wraps the families in a folder with the archive's name.
    if len(folders) > 1 and archive.name.startswith(f"{folders[0]}."):
        del folders[0]
    return printable_name(folders[0]) if folders else None
