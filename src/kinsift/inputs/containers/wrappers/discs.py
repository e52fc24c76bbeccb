"""Images of hard discs: VHD, VHDX and raw ones, with FAT or NTFS in their partitions."""

from __future__ import annotations

import struct
from collections.abc import Iterator

from kinsift.errors import InputError
from kinsift.inputs.containers.carried import add_carried
from kinsift.inputs.containers.members import Members, container_line
from kinsift.inputs.containers.seven_zip import Archive
from kinsift.inputs.walk import File

_SECTOR = 512
_VHD_FOOTER = b"conectix"
_NTFS_OWN_FILES = "[SYSTEM]"  # as 7-Zip lists them
_SMALLEST_DISC = 32 << 10  # anything smaller is a boot sector, or a boot loader


def is_disc(head: bytes) -> bool:
    """Whether it begins with a file system that we list, or with a table of partitions."""
    if len(head) < _SMALLEST_DISC:
        return False
    partitions = [row for row in struct.iter_unpack("<B3xB3xII", head[446:510]) if any(row)]
    is_sound = all(flag in (0, 0x80) and kind and first and size for flag, kind, first, size in partitions)
    return bool(_file_system(head)) or (bool(partitions) and is_sound)


def _file_system(volume: bytes) -> str | None:
    if volume[3:11] == b"NTFS    ":
        return "ntfs"
    sector, cluster, reserved, tables, media = struct.unpack_from("<11xHBHB4xB", volume.ljust(_SECTOR))
    is_fat = sector in (512, 1024, 2048, 4096) and cluster.bit_count() == 1 and reserved and tables in (1, 2)
    return "fat" if is_fat and media >= 0xF0 else None


def open_disc(file: File, members: Members) -> None:
    members.limits.check_file_size(file.size)
    disc = file.read()
    if file.origin.type in ("vhd", "vhdx"):
        ((_, disc),) = _items(str(file.origin.type), disc, members)
    elif disc[-_SECTOR:].startswith(_VHD_FOOTER):  # a fixed one is the raw disc and then this
        members.holder_line = container_line(file, "vhd", "a disc image")
    if _file_system(disc[:_SECTOR]) or disc[510:_SECTOR] != b"\x55\xaa":
        return _add_files(disc, members)
    for _, volume in _items("gpt" if disc.startswith(b"EFI PART", _SECTOR) else "mbr", disc, members):
        _add_files(volume, members)


def _items(format: str, data: bytes, members: Members) -> Iterator[tuple[str, bytes]]:
    with Archive(format, File("", data, len(data)), members) as archive:
        members.check_count(archive.count)
        if not archive.count:
            raise InputError("damaged or cut short: its list of members cannot be read")
        yield from archive.read_each(archive.entries())


def _add_files(volume: bytes, members: Members) -> None:
    if file_system := _file_system(volume[:_SECTOR]):
        with Archive(file_system, File("", volume, len(volume)), members) as archive:
            members.check_count(archive.count)
            archive.add([entry for entry in archive.entries() if not entry.name.startswith(_NTFS_OWN_FILES)])
    else:  # on another file system, a file that was written once usually lies in one piece
        add_carried(volume, members)
