"""Where an executable ends, by its own headers. The readers' full parse would cost a hundred times as much."""

from __future__ import annotations

from dataclasses import dataclass

from kinsift.errors import InputError

MOST_ENTRIES = 1000  # of a table of sections, segments or load commands

Bytes = bytes | bytearray | memoryview


class DamagedFile(InputError):
    """Its structure cannot be followed. The message is the reason shown to the user."""


@dataclass(frozen=True)
class Layout:
    """Offsets count from the executable's first byte."""

    type: str
    end: int  # of all that its headers describe; an overlay starts here
    code_bytes: int
    is_library: bool = False
    is_managed: bool = False
    certificates: range = range(0)  # a PE's signature, which lies in its overlay
    sections: tuple[tuple[int, int, int], ...] = ()  # of a PE: offset, size and address
    slices: tuple[int, ...] = ()  # where the programs of a universal Mach-O file start

    @property
    def size(self) -> int:
        return max(self.end, self.certificates.stop)


def file_part(data: Bytes, offset: int, size: int) -> memoryview:
    if size and offset + size > len(data):
        raise DamagedFile(f"cut short: it has {len(data):,} bytes but describes {offset + size:,}")
    return memoryview(data)[offset : offset + size]


def check_entries(count: int, what: str) -> None:
    if count > MOST_ENTRIES:
        raise DamagedFile(f"past the limit of {MOST_ENTRIES:,} {what}")
