"""Programs that are odd but ordinary: disarmed, mislabelled, dumped or for a processor that is not read."""

import hashlib
import json
import random
import struct

import compiled
import lief
import numpy as np
import pytest
from program_samples import exports, mapped

from kinsift.programs.description import Operation
from kinsift.programs.dumps.base_address import infer_base_address
from kinsift.programs.program import UnsupportedProgram
from kinsift.programs.read import read_program

SOURCE = compiled.family_source("alder")


def sample(target):
    return bytearray(compiled.program("alder", 0, target).read_bytes())


def assert_same(program, expected):
    assert program.architecture == expected.architecture
    assert np.array_equal(program.shapes, expected.shapes)
    assert (program.imports, program.strings) == (expected.imports, expected.strings)


@pytest.mark.parametrize("target", ["pe32", "pe64"])
def test_a_pe_file_with_machine_and_subsystem_zeroed(target):
    data = sample(target)
    header = int.from_bytes(data[0x3C:0x40], "little")
    data[header + 4 : header + 6] = data[header + 92 : header + 94] = bytes(2)
    assert_same(read_program(bytes(data)), read_program(bytes(sample(target))))


@pytest.mark.parametrize("identification", [b"\0\0\0", b"\1\1\1", b"\2\2\1", b"\1\2\7", b"\xff\xff\xff"])
@pytest.mark.parametrize("target", ["elf32", "elf64", "elf-mips"])
def test_an_elf_file_with_wrong_identification_bytes(target, identification):
    data = sample(target)
    data[4:16] = identification + b"\x61" * 9
    assert_same(read_program(bytes(data)), read_program(bytes(sample(target))))


def test_an_elf_file_whose_section_table_is_nonsense():
    data = sample("elf32")
    struct.pack_into("<I", data, 32, 0xFFFF)
    struct.pack_into("<HH", data, 48, 0xFFFF, 0xFFFF)
    assert read_program(bytes(data)).imports == read_program(bytes(sample("elf32"))).imports


@pytest.mark.parametrize(("library", "name"), [(b"WS2_32.dll", "socket"), (b"other.dll", "other#23")])
def test_a_well_known_ordinal_has_its_name(library, name):
    data = sample("pe32")
    binary = lief.PE.parse(bytes(data))
    (imported,) = binary.imports
    for table in (imported.import_lookup_table_rva, imported.import_address_table_rva):
        struct.pack_into("<I", data, binary.rva_to_offset(table), 0x80000000 | 23)
    place = data.index(b"host.dll")
    data[place : place + len(library) + 1] = library + b"\0"
    assert name in read_program(bytes(data)).imports


@pytest.mark.parametrize(
    ("target", "place", "machine", "words"),
    [
        ("elf64", 18, 258, "LoongArch"),
        ("elf32", 18, 93, "ARC"),
        ("pe32", None, 0x1C4, "32-bit ARM"),
        ("macho64", 4, 18, "PowerPC"),
    ],
)
def test_an_unsupported_processor_is_named(target, place, machine, words):
    data = sample(target)
    struct.pack_into("<H", data, place or int.from_bytes(data[0x3C:0x40], "little") + 4, machine)
    with pytest.raises(UnsupportedProgram, match=f"unsupported processor: (64-bit )?{words}"):
        read_program(bytes(data))


@pytest.mark.parametrize("base", [0x2D0000, 0x6A010000])
def test_a_dumps_base_address_is_inferred(base):
    data = bytes(sample("pe32"))
    memory = mapped(data, base)
    assert infer_base_address(bytes(4096) + memory[4096:]) == base
    dumped, on_disk = read_program(memory), read_program(data)
    assert np.array_equal(dumped.addresses - base, on_disk.addresses - 0x10000000)
    assert_same(dumped, on_disk)


def test_data_has_no_base_address():
    counting = np.arange(0x400000, 0x480000, dtype="<u4").tobytes()
    for data in (b"", b"\xe8" * 9999, random.Random(0).randbytes(2_000_000), SOURCE.encode() * 9, counting):
        assert infer_base_address(data) is None


def test_exports_carry_their_samples_hash_and_description():
    path = compiled.build(SOURCE, "pe64", "-O0", "-fno-jump-tables", strip=False)
    itself = read_program(path.read_bytes()).description
    for data in exports(path).values():
        program = read_program(data)
        assert program.sample_sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
        assert program.description.constants[:, 1].tolist() == itself.constants[:, 1].tolist()
        assert len(program.description.branches) == len(itself.branches)
        assert (program.description.operations == Operation.CALL).sum() > 20


def test_an_smda_report_lacks_strings_unless_it_has_some():
    report = {"sha256": "AB" * 32, "xcfg": {"4096": {}, "4200": {}}}
    bare = read_program(json.dumps(report).encode())
    assert (bare.strings, bare.sample_sha256) == ((), "ab" * 32)
    report["xcfg"]["4200"]["stringrefs"] = [{"string": "some text"}]
    program = read_program(json.dumps(report | {"sha256": "not a hash"}).encode())
    assert (program.strings, program.string_uses.tolist(), program.sample_sha256) == (("some text",), [[1, 0]], None)


def test_an_ida_listing_says_which_function_uses_a_string():
    lines = [
        ".text:00401000 f proc near",
        ".text:00401000 C3 retn",
        ".text:00401000 f endp",
        ".text:00401001 g proc near",
        '.text:00401001 68 08 30 40 00 push offset aSecond ; "second"',
        ".text:00401006 C3 retn",
        ".text:00401006 g endp",
        ".data:00403000 aFirst db 'first',0",
        ".data:00403008 aSecond db 'second',0",
    ]
    program = read_program("\n".join(lines).encode())
    assert (program.strings, program.string_uses.tolist()) == (("first", "second"), [[1, 1]])
