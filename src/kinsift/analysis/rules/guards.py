"""The tests of header and size, by which a scanner passes over most files at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kinsift.analysis.rules.files import Sample
from kinsift.filetypes.identify import identify
from kinsift.programs.program import Program

GROWTH = 10  # times the largest member's size, for later versions and static builds
_KIB = 1024
_HEADERS = {
    "pe": "uint16(0) == 0x5A4D",
    "elf": "uint32(0) == 0x464C457F",
    "macho": "uint32(0) == 0xFEEDFACF or uint32(0) == 0xFEEDFACE or uint32be(0) == 0xCAFEBABE",
    "dex": "uint32be(0) == 0x6465780A",
    "class": "uint32be(0) == 0xCAFEBABE",
}


class Form(NamedTuple):
    """Of a member's file."""

    type: str
    size: int | None = None
    is_packed: bool = False
    is_wrapped: bool = False


def form_of_file(sample: Sample) -> Form:
    data, origin = sample.data, sample.file.origin
    size = max(len(data), origin.size or 0)  # its padding and what it carried are not among the bytes
    return Form(identify(data, sample.file.name).name, size, bool(origin.packer), origin.wrapped)


def form_of_program(program: Program) -> Form:
    type = "pe" if program.format == "dotnet" else program.format.rstrip("0123456789")
    return Form(type, is_packed=bool(program.packer))


def header_guard(forms: Sequence[Form]) -> str | None:
    """None if any member has no header to test, as a script or a raw dump has none."""
    types = {form.type for form in forms}
    if not types or not types <= _HEADERS.keys():
        return None
    tests = " or ".join(test for type, test in _HEADERS.items() if type in types)
    return f"({tests})" if " or " in tests else tests


def size_guard(forms: Sequence[Form], largest_file: int) -> str | None:
    """`largest_file` is of the members that are only remembered."""
    largest = max([largest_file, *(form.size or 0 for form in forms)])
    if not largest:
        return None
    limit = GROWTH * largest
    return f"filesize < {-(-limit // _KIB**2)}MB" if limit > _KIB**2 // 2 else "filesize < 500KB"
