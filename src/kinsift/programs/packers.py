"""Take UPX off, and name the other packers by the section names and marks that they leave."""

from __future__ import annotations

from dataclasses import replace

from kinsift.filetypes.identify import is_type
from kinsift.filetypes.layout import DamagedFile
from kinsift.filetypes.pe import PeHeaders
from kinsift.programs import upx
from kinsift.programs.program import Program, SignOfPacking

_SECTION_PREFIXES = {
    "ASPack": (b".aspack", b".adata"),
    "Enigma": (b".enigma",),
    "kkrunchy": (b"kkrunchy",),
    "MEW": (b"mew\0",),
    "MPRESS": (b".mpress",),
    "NeoLite": (b".neolit",),
    "NsPack": (b".nsp0", b".nsp1", b"nsp0", b"nsp1"),
    "PECompact": (b"pec1", b"pec2"),
    "PELock": (b"pelock",),
    "Petite": (b".petite",),
    "RLPack": (b".rlpack",),
    "Themida": (b".themida", b"themida", b".winlice"),
    "Upack": (b".upack", b".bydwing"),
    "UPX": (b"upx0", b"upx1"),
    "VMProtect": (b".vmp",),
}
_HEADER_MARKS = {"FSG": b"FSG!", "PECompact": b"PEC2", "UPX": b"UPX!"}
_DOTNET_MARKS = {"ConfuserEx": b"ConfusedByAttribute", ".NET Reactor": b".NET Reactor"}


def may_be_packed(data: bytes) -> bool:
    """A quick look that decodes nothing. Where it says no, `take_off_packer` changes nothing."""
    return upx.may_be_packed(data)


def take_off_packer(data: bytes) -> tuple[bytes, str | None]:
    """The original and the packer's name, or else the same bytes and None."""
    original = upx.unpack(data)
    return (data, None) if original is None else (original, "UPX")


def with_packer_named(program: Program, data: bytes) -> Program:
    """A program that starts in a packer's own section is opaque, however ordinary that packer's code looks."""
    if isinstance(program.opaque, SignOfPacking):
        marks, text = (_DOTNET_MARKS, data) if program.format == "dotnet" else (_HEADER_MARKS, data[:4096])
        marked = next((packer for packer, mark in marks.items() if mark in text), None)
        packer = _by_sections(data, entry_only=False) or marked
        reason = f"packed with {packer}: {program.opaque.sign}" if packer else str(program.opaque)
        return replace(program, opaque=reason)
    if (packer := _by_sections(data, entry_only=True)) and packer != "UPX":  # a dump of UPX holds the original
        return replace(program, opaque=f"packed with {packer}")
    return program


def _by_sections(data: bytes, entry_only: bool) -> str | None:
    if not is_type("pe", data):
        return None
    try:
        headers = PeHeaders(data)
    except DamagedFile:
        return None
    sections = [headers.section_of(headers.entry)] if entry_only else headers.sections
    names = [section.name.lower() for section in sections if section]
    found = (packer for packer, prefixes in _SECTION_PREFIXES.items() for name in names if name.startswith(prefixes))
    return next(found, None)
