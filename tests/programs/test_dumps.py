"""Memory dumps and shellcode."""

import gzip
import random
import struct
from pathlib import Path

import compiled
import lief
import numpy as np
import pytest
from dumped import dumps, loaded, without_signatures
from program_samples import SOURCES

from kinsift.filetypes.dump_names import address_in_name
from kinsift.programs.dumps.modules import module_spans
from kinsift.programs.program import UnreadableProgram
from kinsift.programs.read import read_program

WAYS = list(dumps((SOURCES / "Sample.dll").read_bytes()))


def sample(target, family="alder"):
    return (SOURCES / "Sample.dll" if target == "dotnet" else compiled.program(family, 0, target)).read_bytes()


def functions(program):
    return {shapes.tobytes() for shapes in np.split(program.shapes, program.bounds[1:-1])}


def share_found(program, original):
    return len(functions(program) & functions(original)) / len(functions(original))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("target", ["pe32", "pe64", "dotnet"])
def test_a_dump_reads_as_its_file_does(target, way):
    original, dumped = read_program(sample(target)), read_program(dumps(sample(target))[way])
    assert (dumped.format, dumped.imports) == (original.format, original.imports)
    assert share_found(dumped, original) >= 0.9
    assert len(set(original.strings) & set(dumped.strings)) >= 0.9 * len(original.strings)


@pytest.mark.parametrize("wiped", [range(0, 2), range(0, 0x40), range(0x90, 0x1000), range(0x170, 0x1000)])
def test_a_dump_may_have_lost_any_part_of_its_header(wiped):
    memory = bytearray(loaded(sample("pe32")))
    memory[wiped.start : wiped.stop] = bytes(len(wiped))
    assert read_program(bytes(memory)).imports == read_program(sample("pe32")).imports


def test_an_assembly_is_read_without_the_runtimes_header_and_signature():
    data = sample("dotnet")
    header = lief.PE.parse(data).data_directories[14].rva
    memory = bytearray(dumps(data)["wiped"].replace(b"BSJB", bytes(4)))
    memory[header : header + 72] = bytes(72)
    assert functions(read_program(bytes(memory))) == functions(read_program(data))


def test_the_programs_in_one_region_are_told_apart():
    files = [sample("pe32"), sample("pe64", "birch"), sample("pe32", "cedar"), sample("dotnet")]
    ways = ["wiped", "no signatures", "wiped", "file, no signatures"]
    region = b"".join(dumps(data)[way] for data, way in zip(files, ways, strict=True))
    spans = module_spans(region)
    found = [read_program(region[span.start : span.stop]) for span in [range(spans[0].start), *spans]]
    assert [share_found(part, read_program(data)) >= 0.9 for part, data in zip(found, files, strict=True)] == [True] * 4
    assert module_spans(without_signatures(files[0])) == []


def test_a_file_that_is_cut_short_is_not_taken_for_a_dump():
    with pytest.raises(UnreadableProgram, match="cut short"):
        read_program(sample("pe32")[:-1024])


@pytest.mark.parametrize(("target", "architecture"), [("elf32", "x86"), ("elf64", "x86-64")])
def test_a_kilobyte_of_bare_code_is_a_program(target, architecture):
    code = bytes(lief.ELF.parse(sample(target)).get_section(".text").content)
    assert read_program(code[:1100]).architecture == architecture
    assert read_program(bytes(5000) + code + bytes(5000)).opaque is None


def test_shellcode_may_be_half_text():
    code = bytes(lief.ELF.parse(sample("elf32")).get_section(".text").content)
    text = b"Mozilla/5.0 (compatible; an ordinary user agent) http://localhost/some/long/path\0" * 6
    assert read_program(code[:600] + text).architecture == "x86"


def test_data_is_never_code():
    text, chance = Path(random.__file__).read_bytes(), np.random.default_rng(0)
    files = [chance.bytes(size) for size in (1024, 4096, 300_000)]
    files += [
        bytes(999) + text,
        gzip.compress(text)[10:],
        b"\1" + text.decode().encode("utf-16le"),
        b"\x8b\xc1\x74\x02\x89\xd8" * 999,
    ]
    files += [chance.normal(size=9999).astype(kind).tobytes() for kind in ("f4", "f8", "f2")]
    files += [
        chance.integers(low, high, 9999).astype(kind).tobytes() for low, high in ((0, 9), (131, 142)) for kind in "BHI"
    ]
    for data in files:
        with pytest.raises(UnreadableProgram, match="not a program"):
            read_program(data)


def test_what_only_resembles_code_gets_a_hint():
    with pytest.raises(UnreadableProgram, match="--base-address"):
        read_program(b"".join(struct.pack("<BBI", 0x8B, 0x85, number) for number in range(999)))


@pytest.mark.parametrize(
    ("path", "address"),
    [
        ("win.x/2020/" + "a" * 64 + "_dump7_0x002d0000", 0x2D0000),
        ("win.x/" + "a" * 64 + "_unpacked", None),
        ("out/process_412/7ff6a0000000.notepad.exe", 0x7FF6A0000000),
        ("out.zip!process_412\\2d0000.rec.dll", 0x2D0000),
        ("out/process_412/2d0000.dll.tag", None),
        ("2d0000.shc", 0x2D0000),
        ("2d0000.exe", None),
        ("analyses/7/memory/412_0x002d0000", 0x2D0000),
        ("x_dump_0x10000000/a.exe", None),
    ],
)
def test_the_address_in_a_dumps_name(path, address):
    assert address_in_name(path) == address
