"""Name the packers that are not taken off, by the section names and marks that they leave."""

from __future__ import annotations

import struct
from dataclasses import replace

from kinsift.programs.program import Program, UnreadableProgram
from kinsift.programs.upx.pe_headers import PeHeaders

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


def with_packer_named(program: Program, data: bytes) -> Program:
    """A program that starts in a packer's own section is opaque, however ordinary that packer's code looks."""
    looks_packed = (program.opaque or "").startswith("packed:")
    if looks_packed:
        marks, text = (_DOTNET_MARKS, data) if program.format == "dotnet" else (_HEADER_MARKS, data[:4096])
        marked = next((packer for packer, mark in marks.items() if mark in text), None)
        if packer := _by_sections(data, entry_only=False) or marked:
            return replace(program, opaque=(program.opaque or "").replace("packed:", f"packed with {packer}:"))
    elif (packer := _by_sections(data, entry_only=True)) and packer != "UPX":  # a dump of UPX holds the original
        return replace(program, opaque=f"packed with {packer}")
    return program


def _by_sections(data: bytes, entry_only: bool) -> str | None:
    if not data.startswith(b"MZ"):
        return None
    try:
        headers = PeHeaders(data)
    except (UnreadableProgram, struct.error):
        return None
    sections = [headers.section_of(headers.entry)] if entry_only else headers.sections
    names = [section.name.lower() for section in sections if section]
    found = (packer for packer, prefixes in _SECTION_PREFIXES.items() for name in names if name.startswith(prefixes))
    return next(found, None)
