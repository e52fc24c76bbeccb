"""ELF programs and shared libraries. The symbol table is never read, so stripping changes nothing."""

from __future__ import annotations

import re
import struct
from typing import Any

import lief
import numpy as np

from kinsift._util.arrays import distinct, integers, pairs, sorted_rows, within
from kinsift.programs.dump import read_dump
from kinsift.programs.native.eh_frame import frame_extents
from kinsift.programs.native.extract import extract
from kinsift.programs.native.image import MAX_SPAN, Image, Region, file_part, lay_out, text
from kinsift.programs.program import Program, UnreadableProgram

lief.logging.disable()

_ARCHITECTURES = {3: "x86", 8: "mips", 40: "arm", 62: "x86-64", 183: "arm64"}
_Tag, _Segment, _Section = lief.ELF.DynamicEntry.TAG, lief.ELF.Segment.TYPE, lief.ELF.Section.TYPE
_WRITE, _ALLOC, _EXECUTE, _THREAD_LOCAL = 1, 2, 4, 0x400
_TABLES = (".interp", ".eh_frame", ".gcc_except_table", ".ARM.ex", ".gopclntab", ".go.buildinfo", ".debug", ".MIPS.a")
_STUBS = (".plt", ".iplt", ".MIPS.stubs")
_GOT = (".got", ".toc")
_CONTENT = (_Section.PROGBITS, _Section.INIT_ARRAY, _Section.FINI_ARRAY, _Section.PREINIT_ARRAY)
_RELOCATABLE, _SHARED = 1, 3
_GP_BIAS = 0x7FF0


def read_elf(data: bytes, base_address: int | None = None) -> Program:
    file_part(data, 0, 64)
    order = ">" if data[5] == 2 else "<"
    kind, machine = struct.unpack_from(f"{order}HH", data, 16)
    if machine not in _ARCHITECTURES:
        raise UnreadableProgram(f"unsupported processor: ELF machine {machine}")
    if (_ARCHITECTURES[machine], data[4] == 2) in (("mips", True), ("arm", True)) or (order == ">" and machine != 8):
        raise UnreadableProgram(f"unsupported processor: {_ARCHITECTURES[machine]} of this width or byte order")
    if kind == _RELOCATABLE:
        raise UnreadableProgram("not a linked program: an ELF object file or kernel module")
    if base_address is not None and _is_mapped(data, order):
        return read_dump(data, base_address, _ARCHITECTURES[machine], big_endian=order == ">")
    return extract(_load(data, _ARCHITECTURES[machine], movable=kind == _SHARED), data)


def _load(data: bytes, architecture: str, movable: bool) -> Image:
    config = lief.ELF.ParserConfig()
    config.parse_symtab_symbols = config.parse_notes = config.parse_overlay = config.parse_symbol_versions = False
    binary = lief.ELF.parse(data, config)
    loads = [segment for segment in binary.segments if segment.type == _Segment.LOAD] if binary else []
    if binary is None or not loads:
        raise UnreadableProgram("cut short or damaged: its ELF headers describe nothing to load")

    word = 8 if data[4] == 2 else 4
    base = min(segment.virtual_address for segment in loads)
    image = Image(f"elf{word * 8}", architecture, base, word, [], "big" if data[5] == 2 else "little")
    image.movable = image.relocated = movable
    _map(image, data, binary, loads)
    tags = {entry.tag: entry.value for entry in binary.dynamic_entries}
    _read_symbols(image, binary, tags)
    _read_relocations(image, binary)
    _read_starts(image, binary, tags)
    if image.architecture == "x86" and image.global_pointer is None:
        image.global_pointer = _got_of_thunk_calls(image)
    if image.architecture == "arm":
        _read_arm(image, binary)
    if image.architecture == "mips":
        _read_mips(image, binary, tags)
    return image


def _is_mapped(data: bytes, order: str) -> bool:
    """Memory comes in whole pages, and the section table, which begins with an empty entry, is not loaded."""
    layout = "40xQ12xHH" if data[4] == 2 else "32xI12xHH"
    table, count, names = struct.unpack_from(order + layout, data)
    size = 64 if data[4] == 2 else 40
    kind = data[table + names * size + 4 :][:4]
    return len(data) % 4096 == 0 and not (count and kind == struct.pack(f"{order}I", _Section.STRTAB.value))


def _offset(image: Image, address: int) -> int:
    return address - image.base if 0 <= address - image.base < MAX_SPAN else -1


def _map(image: Image, data: bytes, binary: Any, loads: list[Any]) -> None:
    """Sections tell code from data best, but the loader ignores them, so they count only where they agree with it."""
    segments = [
        Region(
            segment.virtual_address - image.base,
            file_part(data, segment.file_offset, segment.physical_size),
            bool(segment.raw_flags & 1),
            bool(segment.raw_flags & 2),
            segment.virtual_size,
        )
        for segment in loads
    ]
    image.regions = lay_out(segments, len(data))
    sections, stubs, got = [], [], []
    for section in binary.sections:
        start, name = _offset(image, section.virtual_address), text(section.name)
        if section.flags & _ALLOC and not section.flags & _THREAD_LOCAL and start >= 0:
            content = image.read(start, section.size)
            end = start + len(content)
            executable = bool(section.flags & _EXECUTE)
            size = min(section.size, image.span - start)
            sections.append(Region(start, content, executable, bool(section.flags & _WRITE), size))
            if name.startswith(_GOT):
                got.append((start, start + size))
            if name.startswith(_STUBS):
                stubs.append((start, end))
            elif not executable and (section.type not in _CONTENT or name.startswith(_TABLES)):
                image.metadata.append((start, end))
    entry = _offset(image, binary.header.entrypoint) if binary.header.entrypoint else -1
    image.entry = entry if entry > 0 else None
    code = [section for section in sections if section.executable and len(section.data)]
    if code and (image.entry is None or any(section.start <= entry < section.end for section in code)):
        image.regions, image.stubs, image.got = lay_out(sections, len(data)), pairs(stubs), pairs(got)
        return
    image.stubs = None
    image.metadata = [
        (_offset(image, segment.virtual_address), _offset(image, segment.virtual_address + segment.physical_size))
        for segment in binary.segments
        if segment.type in (_Segment.INTERP, _Segment.NOTE, _Segment.GNU_EH_FRAME, _Segment.DYNAMIC)
    ]
    if loads[0].file_offset == 0:
        image.metadata.append((0, binary.header.header_size + len(binary.segments) * binary.header.program_header_size))


def _read_symbols(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    starts = []
    for symbol in binary.dynamic_symbols:
        name = text(symbol.name)
        if symbol.shndx == 0 and name:
            image.imports.append(name)
        elif symbol.shndx:
            image.exports.add(name)
            if symbol.is_function:
                starts.append(_offset(image, symbol.value))
    image.starts = integers(starts)
    if _Tag.SONAME in tags or not binary.has_interpreter:
        image.exported = image.starts & ~1 if image.architecture == "arm" else image.starts.copy()
    if _Tag.SONAME in tags:
        image.own_names.add(text(binary.get(_Tag.SONAME).name))
    # Linkers put the symbols, their names and versions, and the relocations in one stretch.
    sized = [(_Tag.STRTAB, _Tag.STRSZ), (_Tag.RELA, _Tag.RELASZ), (_Tag.REL, _Tag.RELSZ), (_Tag.JMPREL, _Tag.PLTRELSZ)]
    tables = [(_offset(image, tags[start]), tags.get(size, 0) % MAX_SPAN) for start, size in sized if start in tags]
    image.metadata += [(start, start + size) for start, size in tables if start >= 0]
    if _Tag.PLTGOT in tags and image.architecture == "x86":
        image.global_pointer = _offset(image, tags[_Tag.PLTGOT])


def _read_relocations(image: Image, binary: Any) -> None:
    pointers, in_place = [], []
    for relocation in binary.relocations:
        place, symbol = _offset(image, relocation.address), relocation.symbol
        if place < 0:
            continue
        if symbol is not None and symbol.shndx:
            pointers.append((place, _offset(image, symbol.value + relocation.addend)))
        elif symbol is not None and symbol.name:
            image.slots[place] = text(symbol.name)
        elif relocation.is_rela:
            pointers.append((place, _offset(image, relocation.addend)))
        else:
            in_place.append(place)
    stored = image.stored_pointers(integers(in_place)) if image.movable else image.guessed_pointers()
    image.pointers = sorted_rows(np.concatenate([pairs(pointers), stored]))


def _read_starts(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    hooks = [_offset(image, tags[tag]) for tag in (_Tag.INIT, _Tag.FINI) if tag in tags]
    arrays = [(_Tag.INIT_ARRAY, _Tag.INIT_ARRAYSZ), (_Tag.FINI_ARRAY, _Tag.FINI_ARRAYSZ)]
    spans = [(_offset(image, tags[start]), tags.get(size, 0) % MAX_SPAN) for start, size in arrays if start in tags]
    listed = image.pointers[within(pairs((start, start + size) for start, size in spans), image.pointers[:, 0]), 1]
    image.starts = distinct(image.starts, listed, integers([*hooks, image.entry or -1]))
    frames, header = binary.get_section(".eh_frame"), binary.get(_Segment.GNU_EH_FRAME)
    if frames is not None and image.stubs is not None:
        start, size = _offset(image, frames.virtual_address), frames.size
    elif header is not None:
        # The header's second word points to the records, counting from itself.
        place = _offset(image, header.virtual_address) + 4
        start, size = place + int(image.gather(integers([place]), "i4")[0]), MAX_SPAN
    else:
        return
    image.extents, end = frame_extents(image, start, size)
    image.metadata.append((start, end))


def _got_of_thunk_calls(image: Image) -> int | None:
    """Position-independent x86 code calls a thunk for its own address, and then adds its distance from the GOT."""
    for region in image.regions:
        calls = re.finditer(rb"\xe8....\x81[\xc0-\xc7]", region.data[: 1 << 18], re.DOTALL) if region.executable else ()
        ends = region.start + integers(call.end() for call in calls)
        places, votes = np.unique(ends - 2 + image.gather(ends, "i4"), return_counts=True)
        if len(votes) and votes.max() > 2:
            return int(places[votes.argmax()])
    return None


def _read_arm(image: Image, binary: Any) -> None:
    """The lowest bit of a code address says that the code is Thumb. The unwind index lists functions."""
    image.modes = np.column_stack([image.starts & ~1, image.starts & 1])
    thumb = image.is_code(image.pointers[:, 1])
    image.pointers[thumb, 1] &= ~1
    image.starts &= ~1
    if (index := binary.get(_Segment.ARM_EXIDX)) is not None:
        start = _offset(image, index.virtual_address)
        distances = image.numbers(start, index.virtual_size // 4, "u4")[::2]
        listed = start + 8 * np.arange(len(distances)) + ((distances & 0x7FFFFFFF ^ 0x40000000) - 0x40000000)
        # The last entry may only mark the end of the code.
        image.starts = distinct(image.starts, listed[:-1] & ~1)
        image.metadata.append((start, start + 8 * len(distances)))


def _read_mips(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    """The GOT has no relocations: local addresses come first, then a slot for each of the last dynamic symbols."""
    section = binary.get_section(".got")
    if _Tag.PLTGOT in tags:
        got = _offset(image, tags[_Tag.PLTGOT])
    elif section is not None:
        got = _offset(image, section.virtual_address)
    else:
        got = _got_of_prologues(image)
    if got < 0:
        return
    image.global_pointer = got + _GP_BIAS
    if not len(image.got):
        image.got = pairs([(got, image.global_pointer + 0x8000)])
    local = tags.get(_Tag.MIPS_LOCAL_GOTNO, 0) % MAX_SPAN
    symbols = list(binary.dynamic_symbols)[tags.get(_Tag.MIPS_GOTSYM, MAX_SPAN) :]
    for index, symbol in enumerate(symbols, local):
        if not symbol.shndx:
            image.slots[got + 4 * index] = text(symbol.name)
    if image.movable:
        stored = image.stored_pointers(got + 4 * np.arange(len(image.numbers(got, local + len(symbols), "u4"))))
        image.pointers = sorted_rows(np.concatenate([image.pointers, stored]))


def _got_of_prologues(image: Image) -> int:
    """Position-independent functions begin by adding their distance from $gp to their own address."""
    for region in image.regions:
        word = image.numbers(region.start, len(region.data) // 4 * region.executable, "u4")
        found = np.flatnonzero((word[:-2] >> 16 == 0x3C1C) & (word[1:-1] >> 16 == 0x279C) & (word[2:] == 0x0399E021))
        if len(found):
            distance = (word[found] << 16).astype(np.int32) + word[found + 1].astype(np.int16)
            return int(np.median(region.start + 4 * found + distance)) - _GP_BIAS
    return -1
