"""Archives that were split into several files, and how they are put together again."""

from __future__ import annotations

import re
import struct
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from kinsift.errors import InputError

_NUMBERED = re.compile(
    r"(?i)(?P<whole>.+\.(?:7z|zip|rar|tar|gz|tgz|bz2|xz|zst|cab|iso|exe|msi|apk))\.(?P<number>\d{3})"
)
_ZIP = re.compile(r"(?i)(?P<stem>.+)\.z(?:(?P<number>\d\d+)|ip)")
_RAR = re.compile(r"(?i)(?P<stem>.+?)\.(?:part(?P<part>\d+)\.rar|r(?P<old>\d\d)|rar)")
LAST = 1 << 30  # the number of a split zip's own file
_SPLIT_ZIP = b"PK\7\x08"
# The main header of RAR 4 and of RAR 5, up to flags whose lowest bit says that it is a volume.
_RAR_FLAGS = re.compile(rb"(?s)Rar!\x1a\x07(?:\0..s|\x01\0.{5}\x01(?:[\x01\x05].|[\0\x04]))(?P<flags>.)")
_ENCRYPTED_RAR = re.compile(rb"(?s)Rar!\x1a\x07\x01\0.{5}\x04")
_END = struct.Struct("<4sHHHHIIH")
_LONGEST_END = _END.size + 0xFFFF
_ENTRY = struct.Struct("<4s24xHHHH6xI")
_OFFSET_IN_ENTRY, _DISC_IN_ENTRY = 42, 34


class Volume(NamedTuple):
    whole: str  # the name of the archive
    scheme: str  # "numbered", "zip" or "rar"
    number: int


def volume_named(name: str) -> Volume | None:
    """What a file of this name would be, if it has others beside it."""
    if match := _NUMBERED.fullmatch(name):
        return Volume(match["whole"], "numbered", int(match["number"]))
    if match := _ZIP.fullmatch(name):
        return Volume(f"{match['stem']}.zip", "zip", int(match["number"] or LAST))
    if match := _RAR.fullmatch(name):
        number = int(match["old"]) + 2 if match["old"] else int(match["part"] or 1)
        return Volume(f"{match['stem']}.rar", "rar", number)
    return None


def belong_together(scheme: str, heads: Sequence[bytes], sizes: Sequence[int]) -> bool:
    """Whether files that are named as parts are so, and not samples that were numbered to keep them apart."""
    if scheme == "rar":
        flags = _RAR_FLAGS.match(heads[0])
        return len(heads) > 1 and bool(flags["flags"][0] & 1 if flags else _ENCRYPTED_RAR.match(heads[0]))
    if scheme == "zip":
        return heads[0].startswith(_SPLIT_ZIP)
    is_cut_evenly = len(heads) > 1 and len(set(sizes[:-1])) == 1 and sizes[-1] <= sizes[0]
    return is_cut_evenly and heads[1][:4] != heads[0][:4]


def is_last_of_split_zip(data: bytes) -> bool:
    end = data.rfind(b"PK\5\6", -_LONGEST_END)
    return end >= 0 and data[end + 4 : end + 6] not in (b"\0\0", b"\xff\xff")


def check_complete(volumes: Sequence[Volume]) -> None:
    """They are in order. That the last is missing may show only in opening."""
    numbers = [volume.number for volume in volumes if volume.number != LAST]
    first = min([*numbers, 1])
    missing = next((wanted for wanted, number in enumerate(numbers, first) if number != wanted), None)
    if missing is not None:
        raise InputError(f"a split archive whose part {missing} is missing")
    if volumes[0].scheme == "zip" and volumes[-1].number != LAST:
        raise InputError("a split archive whose last part, the .zip file, is missing")


def joined(scheme: str, parts: Sequence[bytes]) -> bytes:
    return _joined_zip(parts) if scheme == "zip" else b"".join(parts)


def _joined_zip(parts: Sequence[bytes]) -> bytes:
    """Its directory counts each offset from the start of a part."""
    starts = list(accumulate(map(len, parts), initial=-len(_SPLIT_ZIP)))
    data = bytearray(b"".join(parts)[len(_SPLIT_ZIP) :])
    try:
        end = data.rindex(b"PK\5\6")
        signature, _, disc, _, count, size, offset, comment = _END.unpack_from(data, end)
        place = directory = starts[disc] + offset
        for _ in range(count):
            _, name, extra, remark, disc, offset = _ENTRY.unpack_from(data, place)
            struct.pack_into("<H", data, place + _DISC_IN_ENTRY, 0)
            struct.pack_into("<I", data, place + _OFFSET_IN_ENTRY, starts[disc] + offset)
            place += _ENTRY.size + name + extra + remark
        _END.pack_into(data, end, signature, 0, 0, count, count, size, directory, comment)
    except (ValueError, IndexError, struct.error) as error:
        raise InputError("damaged, or a part is missing: its list of members cannot be read") from error
    return bytes(data)
