"""A function's instructions with their addresses masked, which stay the same wherever a linker puts things."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from kinsift.filetypes.filetype import loaded
from kinsift.programs.description import Operation
from kinsift.programs.native.code import Code, Flow
from kinsift.programs.native.image import Image
from kinsift.programs.native.listing import list_code

Masked: TypeAlias = list[int | None]  # an instruction's bytes, with None for each that depends on an address

IMAGE_LOADERS = {"pe": "programs.pe:pe_image", "elf": "programs.elf:elf_image", "macho": "programs.macho:macho_image"}
_MOST_INSTRUCTIONS = 400  # of one function


def masked_functions(
    emit: Callable[[list[Masked]], None], data: bytes, file_type: str, extents: Sequence[tuple[int, int]]
) -> None:
    """A worker's task: for each function's address and the next one's, its instructions up to the first gap."""
    image = loaded(IMAGE_LOADERS[file_type])(data)
    code = list_code(image).code
    holds_address = (code.target >= 0) | np.isin(code.operation, (Operation.PART, Operation.ADDRESS))
    holds_address |= np.isin(code.flow, (Flow.CALL, Flow.BRANCH, Flow.JUMP))
    for start, end in extents:
        first, last = code.row_from(np.array([start - image.base, end - image.base])).tolist()
        rows = _without_gap(code, first, min(last, first + _MOST_INSTRUCTIONS))
        places = zip(code.address[rows].tolist(), code.length[rows].tolist(), holds_address[rows], strict=True)
        emit([_masked(image, bytes(image.read(address, length)), varies) for address, length, varies in places])


def _without_gap(code: Code, first: int, last: int) -> slice:
    """Between two instructions may lie a table, or a pool of addresses."""
    ends = code.address[first:last] + code.length[first:last]
    gaps = np.flatnonzero(ends[:-1] != code.address[first:last][1:])
    return slice(first, first + int(gaps[0]) + 1 if len(gaps) else last)


def _masked(image: Image, instruction: bytes, holds_address: bool) -> Masked:
    masked: Masked = list(instruction)
    if holds_address:
        is_x86 = image.architecture.startswith("x86")
        for place in _x86_operand_bytes(8 * image.word, instruction) if is_x86 else range(len(instruction)):
            masked[place] = None
    return masked


def _x86_operand_bytes(bits: int, instruction: bytes) -> list[int]:
    """Its displacement and its immediate. Of an instruction with both, the short one is no address."""
    import iced_x86

    decoder = iced_x86.Decoder(bits, instruction)
    offsets = decoder.get_constant_offsets(decoder.decode())
    fields = [
        range(offsets.displacement_offset, offsets.displacement_offset + offsets.displacement_size),
        range(offsets.immediate_offset, offsets.immediate_offset + offsets.immediate_size),
    ]
    longest = min(max(map(len, fields)), 4)
    return [place for field in fields if len(field) >= longest for place in field]
