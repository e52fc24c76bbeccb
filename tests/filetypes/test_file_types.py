import struct
from pathlib import Path

import pytest
from program_samples import seeds

from kinsift.filetypes.filetype import Role, loaded
from kinsift.filetypes.identify import identify, layout_of, type_to_open, type_within
from kinsift.filetypes.table import FILE_TYPES
from kinsift.inputs.containers.survey import survey
from kinsift.programs.read import read_program


def test_every_row_names_code_that_exists_and_has_what_its_role_needs():
    for type in FILE_TYPES:
        for home in filter(None, (type.test, type.reader, type.opener, type.measure, type.data_format)):
            assert loaded(home), home
        assert bool(type.reader) == (type.role is Role.PROGRAM), type.name
        assert type.title or not type.opener or type.role in (Role.PROGRAM, Role.ARCHIVE), type.name
        assert all(len(marker) >= 4 for marker in type.markers), type.name


@pytest.mark.parametrize(
    ("name", "head", "expected"),
    [
        ("a.pdf", b"MZ" + bytes(100) + b"%PDF-1.4", "pe"),
        ("a.exe", b"junk%PDF-1.4", "pdf"),
        ("a.js", b"\0\1\2\3", "data"),
        ("a.txt", "<?xml version".encode("utf-16"), "xml"),
        ("a.npz", b"PK\3\4", "npz"),
        ("a.exe", b"PK\3\4", "zip"),
        ("a", bytes(0x8000) + b"\1CD001\1", "iso"),
        ("a", b"x^2 is a square", "text"),
    ],
)
def test_bytes_outrank_the_name(name, head, expected):
    assert identify(head, name).name == expected


def test_what_a_data_reader_opens_is_no_archive():
    assert type_to_open(b"\x1f\x8b\x08", "a.exe.gz").name == "gzip"
    assert type_to_open(b"\x1f\x8b\x08", "A.CSV.GZ") is None
    assert type_within("zip", ["[Content_Types].xml", "word/document.xml"]).name == "docx"
    assert type_within("zip", ["word/document.xml"]) is None


@pytest.mark.parametrize("place", [4, 5, 6, 20])
@pytest.mark.parametrize("program", ["compiled", "/bin/ls"])
def test_elf_fields_that_linux_ignores_mislead_neither_reader_nor_survey(program, place):
    data = seeds()["elf64"] if program == "compiled" else Path(program).read_bytes()
    if not data.startswith(b"\x7fELF"):
        pytest.skip("/bin/ls is no ELF file here")
    bent = bytearray(data + b"UnZipSFX %d.%d")
    struct.pack_into("B", bent, place, data[place] % 2 + 1)
    assert layout_of(bytes(bent)) == layout_of(data)
    assert layout_of(data).end == len(data)
    assert read_program(bytes(bent)).addresses.tolist() == read_program(data).addresses.tolist()
    if program == "/bin/ls":  # the compiled one is a library, and so no stub
        assert survey(bytes(bent)).stub.name == "sfx"
