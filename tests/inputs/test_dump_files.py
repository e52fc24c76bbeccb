"""Dumps and inflated files on their way from a file to its lines."""

import hashlib
import struct

from compiled import program
from dumped import dumps, loaded
from input_files import zipped

from kinsift.programs.read import read_program


def code(family, target="pe32"):
    return program(family, 0, target).read_bytes()


def imports(*files):
    return [read_program(data).imports for data in files]


def test_each_program_in_a_region_gets_a_line(read):
    files = [code("alder"), code("birch", "pe64"), code("cedar"), code("dogwood")]
    ways = ["wiped", "no signatures", "wiped", "behind a prefix"]
    batch = read("region", b"".join(dumps(data)[way] for data, way in zip(files, ways, strict=True)), "program")
    assert [each.imports for each in batch.samples] == imports(*files)


def test_a_whole_process_gives_up_its_programs(read):
    def stretch(address, content, kind, protection):
        return struct.pack("<QIIII", address, len(content), 0x1000, kind, protection) + content

    image, injected = loaded(code("alder"), 0), dumps(code("birch"))["wiped"]
    memory = stretch(0x10000, bytes(4096), 0x20000, 4)
    memory += stretch(0x10000000, image[:4096], 0x1000000, 2) + stretch(0x10001000, image[4096:], 0x1000000, 0x20)
    memory += stretch(0x105A0000, injected, 0x20000, 0x40)
    batch = read("412.dmp", memory, "program")
    assert [origin.id.partition("!")[2] for origin in batch.origins] == ["412_0x10000000", "412_0x105a0000"]
    assert [each.imports for each in batch.samples] == imports(code("alder"), code("birch"))


def test_a_padded_file_keeps_its_own_hash_and_size(read):
    padded = code("alder") + bytes(20 << 20)
    for batch in read("a.exe", padded, "program"), read("a.zip", zipped({"a.exe": padded}), "program"):
        (origin,) = batch.origins
        assert (origin.sha256, origin.size) == (hashlib.sha256(padded).hexdigest(), len(padded))
        assert [each.imports for each in batch.samples] == imports(code("alder"))
