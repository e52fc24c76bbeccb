"""A PE file as sandboxes and loaders leave it in memory. LIEF does the mapping, apart from the product's own parser."""

from __future__ import annotations

import random
import struct

import lief

PAGE = 4096


def loaded(data: bytes, moved_by: int = 0x5A0000) -> bytes:
    """Mapped, relocated, and with addresses in its import slots."""
    binary = lief.PE.parse(data)
    word = "<Q" if binary.optional_header.magic == lief.PE.PE_TYPE.PE32_PLUS else "<I"
    memory = bytearray(binary.optional_header.sizeof_image)
    memory[: binary.sizeof_headers] = data[: binary.sizeof_headers]
    for section in binary.sections:
        content = bytes(section.content)[: len(memory) - section.virtual_address]
        memory[section.virtual_address : section.virtual_address + len(content)] = content
    for entry in (entry for block in binary.relocations for entry in block.entries if entry.size):
        struct.pack_into(word, memory, entry.address, struct.unpack_from(word, memory, entry.address)[0] + moved_by)
    system = 0x7FFA12340000 if word == "<Q" else 0x76A40000
    for number, entry in enumerate(entry for library in binary.imports for entry in library.entries):
        struct.pack_into(word, memory, entry.iat_address, system + 0x130 * number)
    return bytes(memory)


def without_signatures(data: bytes, instead: bytes = b"\0\0") -> bytes:
    place = int.from_bytes(data[0x3C:0x40], "little")
    return instead + data[2:place] + instead + data[place + 2 :]


def dumps(data: bytes, seed: int = 0) -> dict[str, bytes]:
    memory, chance = loaded(data), random.Random(seed)
    prefix = chance.randbytes(chance.randrange(100, 5000))
    headers = lief.PE.parse(data).sizeof_headers
    return {
        "wiped": bytes(PAGE) + memory[PAGE:],
        "no header page": memory[PAGE:],
        "no signatures": without_signatures(memory),
        "file, no signatures": without_signatures(data, b"XY"),
        "behind a prefix": prefix + memory,
        "only MZ": b"MZ" + bytes(PAGE - 2) + memory[PAGE:],
        "wiped, behind a prefix": prefix + bytes(PAGE) + memory[PAGE:],
        "file, wiped": bytes(headers) + data[headers:],
    }
