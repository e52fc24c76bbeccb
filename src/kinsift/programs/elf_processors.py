"""What each processor's ELF supplement adds: where its global pointer is, and what else tells of its functions."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import lief
import numpy as np
from numpy.typing import NDArray

from kinsift._util.arrays import distinct, integers, look_up, pairs, sorted_rows
from kinsift.programs.native.forms import signed
from kinsift.programs.native.image import MAX_SPAN, Image, text

_Tag, _Segment = lief.ELF.DynamicEntry.TAG, lief.ELF.Segment.TYPE
_GP_BIAS = 0x7FF0
_REACH = 0x8000  # of a signed offset from a global pointer
_ARM_LITTLE_ENDIAN_CODE = 0x800000  # EF_ARM_BE8
_POWERPC_ELF_V2 = 2
_SEARCHED = 1 << 18  # bytes of a region, for prologues


def _code_words(image: Image, kind: str = "u4") -> list[tuple[int, NDArray[np.int64]]]:
    code = [region for region in image.regions if region.executable]
    return [(region.start, image.numbers(region.start, _SEARCHED, kind)) for region in code]


def _commonest(votes: list[NDArray], fewest: int = 1) -> int | None:
    values, counts = np.unique(np.concatenate([integers(), *votes]), return_counts=True)
    inside = (values >= 0) & (values < MAX_SPAN) & (counts >= fewest)
    return int(values[inside][counts[inside].argmax()]) if inside.any() else None


def _read_x86(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    """Position-independent code calls a thunk for its own address, and then adds its distance from the GOT."""
    if _Tag.PLTGOT in tags:
        image.global_pointer = image.offset(tags[_Tag.PLTGOT])
        return
    votes = []
    for region in [region for region in image.regions if region.executable]:
        calls = re.finditer(rb"\xe8....\x81[\xc0-\xc7]", region.data[:_SEARCHED], re.DOTALL)
        ends = region.start + integers(call.end() for call in calls)
        votes.append(ends - 2 + image.gather(ends, "i4"))
    image.global_pointer = _commonest(votes, fewest=3)


def _read_arm(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    """The lowest bit of a code address says that the code is Thumb. The unwind index lists functions."""
    if binary.header.processor_flag & _ARM_LITTLE_ENDIAN_CODE:
        image.code_order = "little"
    image.modes = np.column_stack([image.starts & ~1, image.starts & 1])
    thumb = image.is_code(image.pointers[:, 1])
    image.pointers[thumb, 1] &= ~1
    image.starts &= ~1
    if (index := binary.get(_Segment.ARM_EXIDX)) is not None:
        start = image.offset(index.virtual_address)
        distances = image.numbers(start, index.virtual_size // 4, "u4")[::2]
        listed = start + 8 * np.arange(len(distances)) + signed(distances, 31)
        # The last entry may only mark the end of the code.
        image.starts = distinct(image.starts, listed[:-1] & ~1)
        image.metadata.append((start, start + 8 * len(distances)))


def _read_arm64(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    image.code_order = "little"


def _read_mips(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    """The GOT has no relocations: local addresses come first, then a slot for each of the last dynamic symbols."""
    section = binary.get_section(".got")
    if _Tag.PLTGOT in tags:
        got = image.offset(tags[_Tag.PLTGOT])
    elif section is not None:
        got = image.offset(section.virtual_address)
    else:
        got = (_gp_of_prologues(image) or -1) - _GP_BIAS
    if got < 0:
        return
    image.global_pointer = got + _GP_BIAS
    if not len(image.got):
        image.got = pairs([(got, image.global_pointer + _REACH)])
    local = tags.get(_Tag.MIPS_LOCAL_GOTNO, 0) % MAX_SPAN
    symbols = list(binary.dynamic_symbols)[tags.get(_Tag.MIPS_GOTSYM, MAX_SPAN) :]
    for index, symbol in enumerate(symbols, local):
        if not symbol.shndx:
            image.slots[got + image.word * index] = text(symbol.name)
    if image.movable:
        count = len(image.numbers(got, local + len(symbols), f"u{image.word}"))
        stored = image.stored_pointers(got + image.word * np.arange(count))
        image.pointers = sorted_rows(np.concatenate([image.pointers, stored]))


def _gp_of_prologues(image: Image) -> int | None:
    """Position-independent functions begin by adding their distance from $gp to their own address."""
    votes = []
    for start, word in _code_words(image):
        upper, second, third = word[:-2], word[1:-1], word[2:]
        if image.word == 4:
            found, lower = (
                np.flatnonzero((upper >> 16 == 0x3C1C) & (second >> 16 == 0x279C) & (third == 0x0399E021)),
                second,
            )
            entry = start + 4 * found
        else:
            # The frame is opened and $gp saved before them.
            is_setup = (upper >> 16 == 0x3C1C) & (second == 0x0399E02D) & (third >> 16 == 0x679C)
            found, lower = np.flatnonzero(is_setup & (np.roll(upper, 2) >> 16 == 0x67BD)), third
            entry = start + 4 * found - 8
        votes.append(entry + (signed(upper[found], 16) << 16) + signed(lower[found], 16))
    return _commonest(votes)


def _read_powerpc(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    """Until an import is bound, its slot leads into the linker's code at the end of the text."""
    if _Tag.JMPREL in tags and image.stubs is not None:
        unbound = image.offsets(image.gather(integers(image.slots), "u4"))
        unbound = unbound[image.is_code(unbound) & (unbound > 0)]
        if len(unbound):
            _add_stubs_from(image, int(unbound.min()))


def _add_stubs_from(image: Image, start: int) -> None:
    if image.stubs is not None:
        image.stubs = np.concatenate([image.stubs, pairs([(start, start + len(image.read(start, MAX_SPAN)))])])


def _read_powerpc64(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    if image.byte_order == "big" and binary.header.processor_flag & 3 != _POWERPC_ELF_V2:
        _read_descriptors(image)
    else:
        image.global_pointer = _toc_of_prologues(image)
    if image.global_pointer is not None and image.stubs is None:
        toc = pairs([(image.global_pointer - _REACH, image.global_pointer + _REACH)])
        image.got = np.concatenate([image.got, toc])
    if _Tag.PPC64_GLINK in tags:
        # The tag points 32 bytes before a row of branches to the resolver, which has a word of data before it.
        first = image.offset(tags[_Tag.PPC64_GLINK]) + 32
        for index, word in enumerate(image.numbers(first, 2, "u4").tolist()):
            if word >> 26 == 18:
                _add_stubs_from(image, first + 4 * index + int(signed(np.array(word), 26)) - 8)
                break


def _toc_of_prologues(image: Image) -> int | None:
    """A function's first two instructions set r2: from its own address in r12, or outright."""
    votes = []
    for start, word in _code_words(image):
        found = np.flatnonzero(np.isin(word[:-1] >> 16, (0x3C4C, 0x3C40)) & (word[1:] >> 16 == 0x3842))
        origin = np.where(word[found] >> 16 == 0x3C4C, start + 4 * found, -(image.base % 2**32))
        votes.append(origin + (signed(word[found], 16) << 16) + signed(word[found + 1], 16))
    return _commonest(votes)


def _read_descriptors(image: Image) -> None:
    """In the first ABI, a function's address is that of a descriptor: the address of its code, then that of its TOC."""
    pointers = image.pointers
    places = pointers[image.is_code(pointers[:, 1]), 0]
    tocs = image.gather(places + 8, "i8") - image.base % 2**63
    image.global_pointer = _commonest([tocs[(tocs > 0) & ~image.is_code(tocs)]])
    places = places[tocs == image.global_pointer]
    descriptors = np.column_stack([places, look_up(pointers, places)])
    image.starts = distinct(image.starts, descriptors[:, 1])
    image.got = np.concatenate([image.got, places[:, None] + [0, 8]])
    described = look_up(descriptors, pointers[:, 1])
    pointers[described >= 0, 1] = described[described >= 0]


def _read_riscv(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    """The start-up code sets gp with an auipc and an addi."""
    votes = []
    for start, half in _code_words(image, "u2"):
        word = half[:-1] | half[1:] << 16
        found = np.flatnonzero((word[:-2] & 0xFFF == 0x197) & (word[2:] & 0xFFFFF == 0x18193))
        votes.append(start + 2 * found + signed(word[found] & ~0xFFF, 32) + signed(word[found + 2] >> 20, 12))
    image.global_pointer = _commonest(votes)


def _read_sh4(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    if _Tag.PLTGOT in tags:
        image.global_pointer = image.offset(tags[_Tag.PLTGOT])


READERS: dict[str, Callable[[Image, Any, dict[Any, int]], None]] = {
    "x86": _read_x86,
    "arm": _read_arm,
    "arm64": _read_arm64,
    "mips": _read_mips,
    "mips64": _read_mips,
    "powerpc": _read_powerpc,
    "powerpc64": _read_powerpc64,
    "riscv32": _read_riscv,
    "riscv64": _read_riscv,
    "sh4": _read_sh4,
}
