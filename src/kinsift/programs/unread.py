"""Marks of the data in a program that looks random: encrypted or compressed, and so not read.

There is one for about each kilobyte. The data itself says where, so the marks stay when it moves within the file.
"""

from __future__ import annotations

import io
import re
import zipfile
import zlib
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

BYTES_PER_MARK = 1024
_ANCHOR = 0x9E  # followed by one of a quarter of all bytes
_WINDOW = 256
_FEWEST_DISTINCT = 148  # random bytes give 162 ± 5 different ones in a window, and code about 100
_MOST_MEMBERS = 64
_SMALLEST_MEMBER = 4 * BYTES_PER_MARK
_READABLE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF|OggS|ID3|wOF|PK\x03\x04|....ftyp", re.DOTALL)


def unread_marks(data: bytes) -> NDArray[np.uint64]:
    """Ascending. A build that keeps its debug information has none, since linkers compress that."""
    if data.startswith(b"PK\x03\x04"):
        return _of_members(data)
    marks = _marks(data)
    return marks[:0] if len(marks) and b"debug_abbrev\0" in data else marks


def _marks(data: bytes) -> NDArray[np.uint64]:
    if len(data) < _WINDOW:
        return np.empty(0, np.uint64)
    windows = np.lib.stride_tricks.sliding_window_view(np.frombuffer(data, np.uint8), _WINDOW)
    starts = np.flatnonzero(windows[:, 0] == _ANCHOR)
    starts = starts[windows[starts, 1] & 3 == 1][: 2 * len(data) // BYTES_PER_MARK + 16]
    found = windows[starts]
    is_random = np.count_nonzero(np.diff(np.sort(found, axis=1, kind="stable"), axis=1), axis=1) >= _FEWEST_DISTINCT
    return np.unique(np.ascontiguousarray(found[is_random, 2:10]).view("<u8"))


def _of_members(data: bytes) -> NDArray[np.uint64]:
    """All of a zip file looks random. So these come from the checksums of the members that are random in themselves."""
    marks = [np.empty(0, np.uint64)]
    with suppress(zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError, ValueError, EOFError, OSError):
        archive = zipfile.ZipFile(io.BytesIO(data))
        sizes = {each: min(each.file_size, len(data)) for each in archive.infolist()}
        whole = [each for each, size in sizes.items() if _SMALLEST_MEMBER <= size <= each.compress_size * 1.02]
        for member in sorted(whole, key=sizes.__getitem__)[-_MOST_MEMBERS:]:
            head = archive.open(member).read(_SMALLEST_MEMBER)
            if len(set(head[-_WINDOW:])) >= _FEWEST_DISTINCT and not _READABLE.match(head):
                marks.append(np.arange(sizes[member] // BYTES_PER_MARK, dtype=np.uint64) + np.uint64(member.CRC << 32))
    return np.unique(np.concatenate(marks))
