"""macOS and iOS programs. Of a universal file, one slice is read: they hold the same program."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import Any

import lief
import numpy as np

from kinsift._util.arrays import distinct, integers, pairs
from kinsift.filetypes.layout import file_part
from kinsift.filetypes.macho import universal_slices
from kinsift.programs.native.extract import extract
from kinsift.programs.native.image import MAX_SPAN, Image, Region, lay_out, text
from kinsift.programs.program import Program, SignOfPacking, UnreadableProgram, UnsupportedProgram, without_code

lief.logging.disable()

# In order of preference, which must not depend on the order of the slices.
_ARCHITECTURES = {0x1000007: "x86-64", 0x100000C: "arm64", 7: "x86"}
_UNSUPPORTED = {6: "m68k", 12: "32-bit ARM", 18: "PowerPC", 0x1000012: "64-bit PowerPC", 0x200000C: "ARM64_32"}
_INSTRUCTIONS = (lief.MachO.Section.FLAGS.PURE_INSTRUCTIONS, lief.MachO.Section.FLAGS.SOME_INSTRUCTIONS)
_ZERO_FILLED = tuple(
    getattr(lief.MachO.Section.TYPE, kind) for kind in ("ZEROFILL", "GB_ZEROFILL", "THREAD_LOCAL_ZEROFILL")
)
_STUBS = ("__stubs", "__auth_stubs", "__stub_helper", "__symbol_stub", "__objc_stubs")
_TABLES = ("__unwind_info", "__eh_frame", "__gcc_except_tab", "__info_plist", "__gopclntab", "__go_buildinfo")
_OBJECT_FILE = 1


def read_macho(data: bytes, base_address: int | None = None) -> Program:
    data = _slice(data) if data.startswith(b"\xca\xfe") else data
    image, is_encrypted = _load(data)
    if is_encrypted:
        return without_code(image.format, image.architecture, SignOfPacking.of("its code is encrypted"))
    return extract(image, data)


def macho_image(data: bytes) -> Image:
    """Of a file that `read_macho` takes."""
    return _load(_slice(data) if data.startswith(b"\xca\xfe") else data)[0]


def _load(data: bytes) -> tuple[Image, bool]:
    """The image, and whether its code is encrypted, in which case it is empty."""
    processor, _, kind, _, commands_size = struct.unpack("<5I", file_part(data, 4, 20))
    if processor not in _ARCHITECTURES or data[0] == 0xFE:
        raise _unsupported([int.from_bytes(data[4:8], "big" if data[0] == 0xFE else "little")])
    if kind == _OBJECT_FILE:
        raise UnsupportedProgram("not a linked program: a Mach-O object file")
    file_part(data, 28, commands_size)
    config = lief.MachO.ParserConfig()
    config.parse_dyld_rebases = False
    slices = lief.MachO.parse(data, config)
    if slices is None or not slices.size:
        raise UnreadableProgram("cut short or damaged: its Mach-O headers cannot be read")
    binary: Any = slices.at(0)
    word = 8 if data[0] == 0xCF else 4
    image = Image(f"macho{word * 8}", _ARCHITECTURES[processor], binary.imagebase, word, [], movable=word == 8)
    if binary.has_encryption_info and binary.encryption_info.crypt_id:
        return image, True
    _map(image, data, binary)
    _read_symbols(image, binary)
    _read_starts(image, binary)
    return image, False


def _slice(data: bytes) -> bytes:
    rows = universal_slices(data)
    places = {processor: (offset, size) for processor, _, offset, size in sorted(rows, reverse=True)}
    for processor in _ARCHITECTURES:
        if processor in places:
            return bytes(file_part(data, *places[processor]))
    raise _unsupported(places)


def _unsupported(processors: Iterable[int]) -> UnsupportedProgram:
    names = (f"{_UNSUPPORTED.get(number, 'unknown')} (Mach-O CPU type {number:#x})" for number in sorted(processors))
    return UnsupportedProgram(f"unsupported processor: {', '.join(names)}")


def _map(image: Image, data: bytes, binary: Any) -> None:
    regions, stubs = [], []
    for segment in binary.segments:
        whole = file_part(data, segment.file_offset, segment.file_size)
        writable, name = bool(segment.init_protection & 2), text(segment.name)
        if name in ("__DWARF", "__LINKEDIT") or segment.virtual_address < image.base:
            continue
        if not segment.numberof_sections:
            regions.append(
                Region(segment.virtual_address - image.base, whole, bool(segment.init_protection & 4), writable)
            )
        for section in segment.sections:
            start, kind = section.virtual_address - image.base, section.type
            if start < 0:
                continue
            content = file_part(data, section.offset, 0 if kind in _ZERO_FILLED else section.size)
            regions.append(Region(start, content, any(map(section.has, _INSTRUCTIONS)), writable, section.size))
            if section.name in _STUBS:
                stubs.append((start, start + len(content)))
            elif section.name in _TABLES:
                image.metadata.append((start, start + len(content)))
    image.place(lay_out(regions, len(data)))
    image.stubs = pairs(stubs)
    if binary.has_data_in_code:
        image.metadata += [(entry.offset, entry.offset + entry.length) for entry in binary.data_in_code.entries]


def _read_symbols(image: Image, binary: Any) -> None:
    for binding in binary.bindings:
        symbol = binding.symbol
        if symbol is not None and 0 <= binding.address - image.base < MAX_SPAN and not symbol.numberof_sections:
            image.slots[binding.address - image.base] = text(symbol.name).removeprefix("_")
    image.slots = {place: name for place, name in image.slots.items() if name != "dyld_stub_binder"}
    image.exports.update(text(symbol.name).removeprefix("_") for symbol in binary.exported_symbols)
    if binary.header.file_type == lief.MachO.Header.FILE_TYPE.DYLIB:
        addresses = (symbol.value - image.base for symbol in binary.exported_symbols)
        image.exported = integers(address for address in addresses if 0 <= address < MAX_SPAN)
    image.own_names.update(
        text(library.name) for library in binary.libraries if library.command == lief.MachO.LoadCommand.TYPE.ID_DYLIB
    )


def _read_starts(image: Image, binary: Any) -> None:
    """The linker lists every function, and stripping leaves the list."""
    if binary.has_entrypoint and 0 <= binary.entrypoint - image.base < MAX_SPAN:
        image.entry = binary.entrypoint - image.base
    listed = binary.function_starts.functions if binary.has_function_starts else []
    image.starts = distinct(integers(start for start in listed if start < MAX_SPAN), integers([image.entry or -1]))
    image.pointers = _chained_pointers(image) if binary.has_dyld_chained_fixups else image.guessed_pointers()
    if not listed:
        return
    ends = distinct(image.starts, integers(region.end for region in image.regions), integers([MAX_SPAN]))
    starts = image.starts[image.is_code(image.starts)]
    image.extents = np.column_stack([starts, ends[np.searchsorted(ends, starts, "right")]])
    image.complete = True


def _chained_pointers(image: Image) -> np.ndarray:
    """A link of a fix-up chain holds its target, or the target's offset, in 36 bits. The top bit marks an import."""
    rows = [pairs()]
    for region in image.regions:
        if region.writable and region.start % 8 == 0:
            links = image.numbers(region.start, len(region.data) // 8, "i8")
            targets = links & (1 << 36) - 1
            offsets = np.where(targets >= image.base, targets - image.base, targets)
            found = np.flatnonzero((links >> 51 > 0) & (offsets > 0) & (offsets < image.span))
            rows.append(np.column_stack([region.start + 8 * found, offsets[found]]))
    return np.concatenate(rows)
