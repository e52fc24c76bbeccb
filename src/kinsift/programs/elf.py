"""ELF programs and shared libraries. The symbol table is never read, so stripping changes nothing."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import lief
import numpy as np

from kinsift._util.arrays import distinct, integers, pairs, sorted_rows, within
from kinsift.filetypes.elf import NO_BITS, RELOCATABLE, SHARED, ElfHeaders, Segment
from kinsift.filetypes.layout import file_part
from kinsift.filetypes.pe import PAGE
from kinsift.programs.dumps.bare_code import read_dump
from kinsift.programs.elf_processors import READERS
from kinsift.programs.native.eh_frame import frame_extents
from kinsift.programs.native.extract import extract
from kinsift.programs.native.image import MAX_SPAN, Image, Region, lay_out, text
from kinsift.programs.program import FEWEST_EXPORTS_OF_HOST, Program, UnreadableProgram, UnsupportedProgram

lief.logging.disable()

# By machine, for 32-bit and for 64-bit files.
_ARCHITECTURES = {
    2: ("sparc", "sparc"),
    3: ("x86", "x86"),
    4: ("m68k", "m68k"),
    6: ("x86", "x86"),  # the 486, which Linux takes for the same
    8: ("mips", "mips64"),
    18: ("sparc", "sparc"),
    20: ("powerpc", "powerpc"),
    21: ("powerpc64", "powerpc64"),
    40: ("arm", "arm"),
    42: ("sh4", "sh4"),
    43: ("sparc64", "sparc64"),
    62: ("x86-64", "x86-64"),
    183: ("arm64", "arm64"),
    243: ("riscv32", "riscv64"),
}
_UNSUPPORTED = {
    0: "none", 15: "PA-RISC", 22: "IBM S/390", 45: "ARC", 46: "H8/300", 50: "Itanium", 76: "CRIS", 83: "AVR",
    92: "OpenRISC", 93: "ARC", 94: "Xtensa", 105: "MSP430", 106: "Blackfin", 113: "Nios II", 164: "Hexagon",
    189: "MicroBlaze", 190: "CUDA", 191: "TILE-Gx", 195: "ARC", 224: "AMD GPU", 247: "eBPF", 252: "C-SKY",
    258: "LoongArch", 0x9026: "Alpha",
}  # fmt: skip
_Tag, _Segment, _Section = lief.ELF.DynamicEntry.TAG, lief.ELF.Segment.TYPE, lief.ELF.Section.TYPE
_WRITE, _ALLOC, _EXECUTE, _THREAD_LOCAL = 1, 2, 4, 0x400
_TABLES = (".interp", ".eh_frame", ".gcc_except_table", ".ARM.ex", ".gopclntab", ".go.buildinfo", ".debug", ".MIPS.a")
_STUBS = (".plt", ".iplt", ".MIPS.stubs", ".glink")
_MOST_FILLER, _FEW_VALUES = 512, 16  # bytes between two sections, and different ones among them
_HEADER_BYTES = {4: 52, 8: 64}
_GOT = (".got", ".toc")
_CONTENT = (_Section.PROGBITS, _Section.INIT_ARRAY, _Section.FINI_ARRAY, _Section.PREINIT_ARRAY)


def read_elf(data: bytes, base_address: int | None = None) -> Program:
    headers = ElfHeaders(data)
    machine = headers.machine
    if machine not in _ARCHITECTURES:
        name = _UNSUPPORTED.get(machine, "unknown")
        raise UnsupportedProgram(f"unsupported processor: {name} (ELF machine {machine})")
    architecture = _ARCHITECTURES[machine][headers.word == "Q"]
    if headers.type == RELOCATABLE:
        raise UnsupportedProgram("not a linked program: an ELF object file or kernel module")
    # Memory comes in whole pages, and the section table is not loaded.
    if base_address is not None and len(data) % 4096 == 0 and not headers.has_section_names:
        return read_dump(data, base_address, architecture, big_endian=headers.order == ">")
    return extract(elf_image(data), data)


def elf_image(data: bytes) -> Image:
    """Of a file that `read_elf` takes."""
    headers = ElfHeaders(data)
    architecture = _ARCHITECTURES[headers.machine][headers.word == "Q"]
    return _load(_as_loaded(data, headers), architecture, movable=headers.type == SHARED)


def _as_loaded(data: bytes, headers: ElfHeaders) -> bytes:
    """LIEF believes fields that Linux ignores. Where those are false, it gets a copy with true ones."""
    if not headers.is_loadable:
        return data
    segments = [_as_mapped(segment, headers, len(data)) for segment in headers.segments]
    has_false_sections = bool(headers.sections) and not _sections_agree(data, headers)
    if segments == headers.segments and not has_false_sections:
        return data if data[4:7] == headers.identification else data[:4] + headers.identification + data[7:]
    content = bytearray(data)
    headers.append_tables(content, segments, [] if has_false_sections else headers.sections)
    return bytes(content)


def _as_mapped(segment: Segment, headers: ElfHeaders, file_size: int) -> Segment:
    if segment is headers.dynamic and (offset := headers.offset_of(segment.address)) is not None:
        # The dynamic linker goes by its address, and reads up to an empty entry.
        return segment._replace(offset=offset, size=headers.dynamic_size(offset))
    if segment.offset <= file_size < segment.end and file_size // PAGE == (segment.end - 1) // PAGE:
        return segment._replace(size=file_size - segment.offset)  # the rest of the last page is zeros
    return segment


def _is_known(section_kind: int) -> bool:
    """The standard's own kinds, or those of a system or a processor."""
    return 0 < section_kind < 0x20 or section_kind >= 0x60000000


def _sections_agree(data: bytes, headers: ElfHeaders) -> bool:
    """Whether they lie where the segments put them, apart from each other, and leave out only filler."""
    loaded = [each for each in headers.sections if each.flags & _ALLOC and each.size and each.kind != NO_BITS]
    if any(headers.offset_of(each.address) != each.offset or not _is_known(each.kind) for each in loaded):
        return False
    spans = sorted((each.offset, each.offset + each.size) for each in loaded)
    if any(earlier[1] > later[0] for earlier, later in pairwise(spans)):
        return False
    # patchelf leaves its old tables before the first section, and in writable segments.
    gaps = [(earlier[1], later[0]) for earlier, later in pairwise([*spans, (len(data), 0)])]
    for load in (load for load in headers.loads if not load.writable):
        for start, end in gaps:
            left_out = data[max(start, load.offset) : min(end, load.end)]
            if len(left_out) - left_out.count(0) > _MOST_FILLER and len(set(left_out[:PAGE])) > _FEW_VALUES:
                return False
    return True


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
    if architecture in READERS:
        READERS[architecture](image, binary, tags)
    return image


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
    image.place(lay_out(segments, len(data)))
    sections, stubs, got = [], [], []
    for section in binary.sections:
        start, name = image.offset(section.virtual_address), text(section.name)
        if section.flags & _ALLOC and not section.flags & _THREAD_LOCAL and start >= 0:
            content = image.read(start, section.size)
            end = start + len(content)
            executable = bool(section.flags & _EXECUTE)
            size = min(section.size, image.span - start)
            sections.append(Region(start, content, executable, bool(section.flags & _WRITE), size))
            if name.startswith(_GOT) or (name.startswith(_STUBS) and not executable):
                got.append((start, start + size))
            if name.startswith(_STUBS):
                stubs.append((start, end))
            elif not executable and (section.type not in _CONTENT or name.startswith(_TABLES)):
                image.metadata.append((start, end))
    entry = image.offset(binary.header.entrypoint) if binary.header.entrypoint else -1
    image.entry = entry if entry > 0 else None
    code = [section for section in sections if section.executable and len(section.data)]
    # The entry point of a 64-bit PowerPC program may be a descriptor, which is data.
    entered = sections if image.architecture == "powerpc64" else code
    if code and (image.entry is None or any(section.start <= entry < section.end for section in entered)):
        image.place(lay_out(sections, len(data)))
        image.stubs, image.got = pairs(stubs), pairs(got)
        return
    image.stubs = None
    tables = [
        (image.offset(segment.virtual_address), segment.physical_size)
        for segment in binary.segments
        if segment.type in (_Segment.INTERP, _Segment.NOTE, _Segment.GNU_EH_FRAME, _Segment.DYNAMIC)
    ]
    image.metadata = [(start, start + size) for start, size in tables if _is_possible(image, start, size, [])]
    if loads[0].file_offset == 0:
        image.metadata.append((0, _HEADER_BYTES[image.word] + len(binary.segments) * binary.header.program_header_size))


def _read_symbols(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    starts = []
    for symbol in binary.dynamic_symbols:
        name = text(symbol.name)
        if symbol.shndx == 0 and name:
            image.imports.append(name)
        elif symbol.shndx:
            image.exports.add(name)
            if symbol.is_function:
                starts.append(image.offset(symbol.value))
    image.starts = integers(starts)
    if _Tag.SONAME in tags or not binary.has_interpreter or len(starts) >= FEWEST_EXPORTS_OF_HOST:
        image.exported = image.starts & ~1 if image.architecture == "arm" else image.starts.copy()
    if _Tag.SONAME in tags:
        image.own_names.add(text(binary.get(_Tag.SONAME).name))
    # Linkers put the symbols, their names and versions, and the relocations in one stretch.
    sized = [(_Tag.STRTAB, _Tag.STRSZ), (_Tag.RELA, _Tag.RELASZ), (_Tag.REL, _Tag.RELSZ), (_Tag.JMPREL, _Tag.PLTRELSZ)]
    tables = [(image.offset(tags[start]), tags.get(size, 0) % MAX_SPAN) for start, size in sized if start in tags]
    # The dynamic linker ignores the size of the names, so one that reaches into code is false.
    tables = [(start, size) for start, size in tables if start >= 0 and _is_possible(image, start, size, starts)]
    image.metadata += [(start, start + size) for start, size in tables]
    unsized = [image.offset(tags[tag]) for tag in (_Tag.HASH, _Tag.GNU_HASH, _Tag.SYMTAB) if tag in tags]
    if image.stubs is None and unsized and tables:
        first, end = min(unsized), max(start + size for start, size in tables)
        if first >= 0 and end <= min([*starts, image.entry or MAX_SPAN]):
            image.metadata.append((first, end))


def _is_possible(image: Image, start: int, size: int, functions: list[int]) -> bool:
    return start + size <= image.span and not any(
        start <= place < start + size for place in [*functions, image.entry or -1]
    )


def _read_relocations(image: Image, binary: Any) -> None:
    pointers, in_place = [], []
    for relocation in binary.relocations:
        place, symbol = image.offset(relocation.address), relocation.symbol
        if place < 0:
            continue
        if symbol is not None and symbol.shndx:
            pointers.append((place, image.offset(symbol.value + relocation.addend)))
        elif symbol is not None and symbol.name:
            image.slots[place] = text(symbol.name)
        elif relocation.is_rela:
            pointers.append((place, image.offset(relocation.addend)))
        else:
            in_place.append(place)
    stored = image.stored_pointers(integers(in_place)) if image.movable else image.guessed_pointers()
    image.pointers = sorted_rows(np.concatenate([pairs(pointers), stored]))


def _read_starts(image: Image, binary: Any, tags: dict[Any, int]) -> None:
    hooks = [image.offset(tags[tag]) for tag in (_Tag.INIT, _Tag.FINI) if tag in tags]
    arrays = [(_Tag.INIT_ARRAY, _Tag.INIT_ARRAYSZ), (_Tag.FINI_ARRAY, _Tag.FINI_ARRAYSZ)]
    spans = [(image.offset(tags[start]), tags.get(size, 0) % MAX_SPAN) for start, size in arrays if start in tags]
    listed = image.pointers[within(pairs((start, start + size) for start, size in spans), image.pointers[:, 0]), 1]
    image.starts = distinct(image.starts, listed, integers([*hooks, image.entry or -1]))
    frames, header = binary.get_section(".eh_frame"), binary.get(_Segment.GNU_EH_FRAME)
    if frames is not None and image.stubs is not None:
        start, size = image.offset(frames.virtual_address), frames.size
    elif header is not None:
        # The header's second word points to the records, counting from itself.
        place = image.offset(header.virtual_address) + 4
        start, size = place + int(image.gather(integers([place]), "i4")[0]), MAX_SPAN
    else:
        return
    image.extents, end = frame_extents(image, start, size)
    image.metadata.append((start, end))
