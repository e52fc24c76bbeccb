"""Rebuild an ELF program or shared library from UPX's blocks, without trusting any of its markers.

The first block holds the original headers. Then come the loaded segments, the stub, and the gaps after the segments.
A library keeps as they were the parts that the dynamic linker uses: its first tables, and its writable segments.
"""

from __future__ import annotations

import struct
from collections import deque
from itertools import accumulate, islice

from kinsift.filetypes.elf import ElfHeaders, Segment
from kinsift.programs.program import UnreadableProgram, check_limit
from kinsift.programs.upx.blocks import HEADER_SIZE, Block, Blocks
from kinsift.programs.upx.codecs import LZMA, MAX_BYTES
from kinsift.programs.upx.elf_init import restore_init

_INFO_SIZE = 24  # UPX's two records before the first block; the original's size is the last number but one
_NOTES = 1024  # room for what may lie between the headers and those records
_SMALLEST_HEADERS = 52 + 32
_FEW_SECTIONS = 8
_MOST_TRIES = 16
_LOST_GAPS = 16 * 2**20

Pieces = list[tuple[int, bytes | bytearray]]


def has_upx_blocks(data: bytes) -> bool:
    packed = ElfHeaders(data)
    return bool(_first_blocks(Blocks(data, packed.order), packed))


def unpack_elf(data: bytes) -> bytes | None:
    packed = ElfHeaders(data)
    blocks = Blocks(data, packed.order)
    for first in islice(_first_blocks(blocks, packed), _MOST_TRIES):
        try:
            head = blocks.content(first)
        except UnreadableProgram:
            continue
        if head.startswith(b"\x7fELF") and _is_original(original := ElfHeaders(head), packed):
            return _rebuild(blocks, packed, original, first, head)
    return None


def _first_blocks(blocks: Blocks, packed: ElfHeaders) -> list[Block]:
    """It is where the file's last four bytes say. Failing that, a program has it early, and a library anywhere."""
    (records,) = struct.unpack(f"{packed.order}I", blocks.data[-4:])
    stated = blocks.at(records + _INFO_SIZE // 2) if records else None
    found = [stated] if stated else []
    if packed.dynamic is None:
        found += blocks.search(packed.size, packed.size + _NOTES)
    elif packed.section_count < _FEW_SECTIONS or packed.sections_end > len(blocks.data):  # as in no plain library
        found += blocks.search(packed.size, len(blocks.data))
    return [block for block in found if _may_hold_headers(blocks, block)]


def _may_hold_headers(blocks: Blocks, block: Block) -> bool:
    """Without decoding: NRV stores the magic's first letter as it is, and LZMA starts with a zero."""
    if not _SMALLEST_HEADERS <= block.size > block.stored_size:
        return False
    start = blocks.data[block.position + HEADER_SIZE : block.position + HEADER_SIZE + 8]
    return start[2:3] == b"\0" if block.method == LZMA else 0x7F in start


def _is_original(original: ElfHeaders, packed: ElfHeaders) -> bool:
    """A library that only carries a packed file is not that file."""
    if packed.dynamic is None:
        return bool(original.loads)
    return original.dynamic is not None and original.dynamic.address == packed.dynamic.address


def _rebuild(blocks: Blocks, packed: ElfHeaders, original: ElfHeaders, first: Block, head: bytearray) -> bytes:
    following = deque(blocks.chain(first.end))
    check_limit(sum(block.size for block in following), MAX_BYTES, "unpacked bytes")
    is_library = packed.dynamic is not None
    if not is_library and len(head) > original.size:  # the oldest format, which stores the file in a row
        return b"".join([head, *map(blocks.content, following)])

    kept = first.position - _INFO_SIZE if is_library else 0
    pieces: Pieces = [(0, blocks.data[:kept]), (0, head)]
    end = first.end
    for number, load in enumerate(original.loads):
        if is_library and load.writable:
            pieces.append((load.offset, _uncompressed(blocks.data, packed, load)))
            continue
        position = max(load.offset, len(head), kept) if number == 0 else load.offset
        while position < load.end:
            if not following or following[0].size > load.end - position:
                raise UnreadableProgram("damaged: UPX's blocks do not fill the segments")
            block = following.popleft()
            pieces.append((position, blocks.content(block)))
            position, end = position + block.size, block.end
    stated_size = struct.unpack_from(f"{packed.order}I", blocks.data, first.position - 8)[0]
    image = _join(pieces + _gaps(blocks, original, end, stated_size))
    if is_library:
        restore_init(image, original, blocks.data, packed)
    return bytes(image)


def _uncompressed(data: bytes, packed: ElfHeaders, load: Segment) -> bytes:
    offset = packed.offset_of(load.address)
    return b"" if offset is None else data[offset : offset + load.size]


def _gaps(blocks: Blocks, original: ElfHeaders, start: int, stated_size: int) -> Pieces:
    """What lay between and after the segments, such as the section table. The stub's length is not to be trusted."""
    gaps = []
    for load in original.loads:
        later = [other.offset for other in original.loads if other.offset >= load.end and other is not load]
        gaps.append((load.end, min(later) - load.end if later else None))
    inner = sum(size or 0 for _, size in gaps)
    last_end = max(load.end for load in original.loads)

    def fit(chain: list[Block]) -> tuple[bool, bool, bool, int]:
        edges = list(accumulate((block.size for block in chain), initial=0))
        size = last_end + edges[-1] - inner
        possible = inner in edges and original.sections_end <= size <= MAX_BYTES
        return possible, size == stated_size, size == original.sections_end, chain[0].position

    candidates = list(islice(blocks.search(start, len(blocks.data)), 16 * _MOST_TRIES))
    chain = deque(max((blocks.chain(block.position) for block in candidates), key=fit, default=[]))
    if not chain or not fit(list(chain))[0]:
        return []
    pieces: Pieces = []
    try:
        for position, size in gaps:
            end = MAX_BYTES if size is None else position + size
            while chain and position < end:
                pieces.append((position, blocks.content(chain[0])))
                position += chain.popleft().size
    except UnreadableProgram:
        return []  # the program runs without them
    return pieces


def _join(pieces: Pieces) -> bytearray:
    size = max(offset + len(content) for offset, content in pieces)
    check_limit(size, min(MAX_BYTES, sum(len(content) for _, content in pieces) + _LOST_GAPS), "unpacked bytes")
    image = bytearray(size)
    for offset, content in pieces:
        image[offset : offset + len(content)] = content
    return image
