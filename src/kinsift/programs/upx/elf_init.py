"""Give a library its first initialiser back, in whose place UPX put its stub."""

from __future__ import annotations

import struct

from kinsift.filetypes.elf import ElfHeaders

_END, _SYMBOLS, _INIT, _INIT_ARRAY = 0, 6, 12, 25


def restore_init(image: bytearray, original: ElfHeaders, data: bytes, packed: ElfHeaders) -> None:
    if original.dynamic is None:
        return
    word = struct.Struct(original.order + original.word)
    values = {}  # by tag, the place of its value
    for place in range(original.dynamic.offset, original.dynamic.end, 2 * word.size):
        (tag,) = word.unpack_from(image, place)
        values[tag] = place + word.size
        if tag == _END:
            break

    def value(tag: int) -> int:
        return word.unpack_from(image, values[tag])[0] if tag in values else 0

    stub = packed.offset_of((value(_INIT) or packed.entry) & ~1)
    if stub is None:
        return
    (initialiser,) = struct.unpack_from(f"{packed.order}I", data, stub - 12)  # in a table before the stub's code
    if _INIT in values:
        word.pack_into(image, values[_INIT], initialiser)
    elif (slot := original.offset_of(value(_INIT_ARRAY))) and (saved := original.offset_of(value(_SYMBOLS))):
        # The slot's relocation was changed. The unused first symbol holds its copy, and the last tag its place.
        size = (3 if original.word == "Q" else 2) * word.size
        if relocation := original.offset_of(value(_END)):
            image[relocation : relocation + size] = image[saved : saved + size]
            image[saved : saved + size] = bytes(size)
        word.pack_into(image, slot, initialiser)
