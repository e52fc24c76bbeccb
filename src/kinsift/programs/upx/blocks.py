"""The blocks in which UPX stores an ELF file. The stub needs their headers, so these outlast any tampering."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kinsift.programs.upx.codecs import MAX_BYTES, METHODS, decompress
from kinsift.programs.upx.filters import unfilter

HEADER_SIZE = 12
MAX_BLOCKS = 4096


class Block(NamedTuple):
    position: int
    size: int
    stored_size: int
    method: int
    filter_id: int
    mark: int

    @property
    def end(self) -> int:
        return self.position + HEADER_SIZE + self.stored_size


class Blocks:
    def __init__(self, data: bytes, order: str) -> None:
        self.data, self.order = data, order

    def at(self, position: int) -> Block | None:
        if not 0 <= position <= len(self.data) - HEADER_SIZE:
            return None
        block = Block(position, *struct.unpack_from(f"{self.order}IIBBB", self.data, position))
        fits = 0 < block.stored_size <= block.size <= MAX_BYTES and block.end <= len(self.data)
        return block if fits and (block.method in METHODS or block.stored_size == block.size) else None

    def chain(self, position: int) -> list[Block]:
        """The blocks that follow each other from there."""
        blocks: list[Block] = []
        while len(blocks) < MAX_BLOCKS and (block := self.at(position)):
            blocks.append(block)
            position = block.end
        return blocks

    def search(self, start: int, end: int) -> Iterator[Block]:
        """What looks like the header of a block without a filter, at any byte between the two."""
        memory = np.frombuffer(self.data, np.uint8)[start : end + HEADER_SIZE]
        method, high_byte = memory[8:-3], memory[3 if self.order == "<" else 0 :][: max(len(memory) - 11, 0)]
        places = np.flatnonzero((memory[9:-2] | memory[10:-1] == 0) & (method <= max(METHODS)) & (high_byte < 32))
        sizes = memory[places[:, None] + np.arange(8)].view(f"{self.order}u4")
        stored = (sizes[:, 0] == sizes[:, 1]) | (sizes[:, 0] > sizes[:, 1]) & (method[places] >= min(METHODS))
        likely = places[stored & (sizes[:, 1] > 0) & (sizes[:, 1] < len(self.data))]
        return filter(None, map(self.at, (likely[:MAX_BLOCKS] + start).tolist()))

    def content(self, block: Block) -> bytearray:
        stored = memoryview(self.data)[block.position + HEADER_SIZE : block.end]
        if block.stored_size == block.size:
            return bytearray(stored)
        content = decompress(stored, block.method, block.size)
        unfilter(memoryview(content), block.filter_id, block.mark)
        return content
