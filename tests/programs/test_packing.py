import random
import struct

import compiled
import lief
import pytest

from kinsift.programs.read import read_program

NOISE = ",".join(map(str, random.Random(0).randbytes(150_000)))


def test_a_program_with_next_to_no_code_is_opaque():
    path = compiled.build("EXPORT int start(void) { return 1; }", "elf64", "-O2", "-fomit-frame-pointer")
    assert read_program(path.read_bytes()).opaque == "too little code: 2 instructions"


@pytest.mark.parametrize("target", ["pe32", "elf64"])
def test_compressed_data_makes_a_program_opaque_only_if_it_could_run_it(target):
    source = f"{compiled.family_source('alder', functions=6)}\nEXPORT const unsigned char blob[] = {{{NOISE}}};"
    data = compiled.build(source, target, "-O2").read_bytes()
    program = read_program(data)
    assert program.opaque is None
    name = max(program.imports, key=len).encode()
    loader = data.replace(name + b"\0", b"mprotect".ljust(len(name) + 1, b"\0"))
    assert read_program(loader).opaque == "packed: a little code beside much compressed or encrypted data"


def test_an_encrypted_code_section_is_opaque():
    data = bytearray(compiled.program("alder", 0, "pe32").read_bytes())
    text = lief.PE.parse(bytes(data)).get_section(".text")
    data[text.offset : text.offset + text.size] = random.Random(0).randbytes(text.size)
    assert read_program(bytes(data)).opaque.startswith("packed")


def test_the_layout_of_an_unpacking_stub_is_opaque_whatever_its_names():
    data = bytearray(compiled.program("alder", 0, "pe32").read_bytes())
    text, last = data.index(b".text\0"), data.index(b".reloc\0")
    struct.pack_into("<I", data, struct.unpack_from("<I", data, 0x3C)[0] + 40, 0x1000)  # the entry point
    struct.pack_into("<I", data, text + 36, 0xE0000020)
    assert read_program(bytes(data)).opaque is None
    struct.pack_into("<I4xII12xI", data, last + 8, 0x10000, 0, 0, 0xE0000080)
    struct.pack_into("<I", data, last + 12, 0x10000)
    assert read_program(bytes(data)).opaque == "packed: its code unpacks into an empty section"
